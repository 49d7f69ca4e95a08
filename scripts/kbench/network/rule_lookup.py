"""Working out which table and which route answer a lookup, by following the rules.

The lookup is of a UDP packet whose TOS is zero.
"""

import os
import socket
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kbench.linux import LOCAL_TABLE, MAIN_TABLE, decode, uapi
from kbench.network.tables import Kind, Table
from kbench.routes import addresses, lpm
from kbench.routes.addresses import IPV6, Bytes, Family, Indices
from kbench.routes.routeset import RouteSet

NO_TABLE, UNKNOWN = 0, -1  # in place of a table's number

_RULE = struct.Struct("=xBBBB2xBI")  # of fib_rule_hdr: dst_len, src_len, tos, table, action, flags
# The attributes that select nothing by themselves. The destination is matched apart from them.
_PASSIVE = {
    *(uapi.FRA_DST, uapi.FRA_GOTO, uapi.FRA_PRIORITY, uapi.FRA_TABLE, uapi.FRA_FLOW),
    *(uapi.FRA_SUPPRESS_IFGROUP, uapi.FRA_SUPPRESS_PREFIXLEN, uapi.FRA_PROTOCOL, uapi.FRA_FWMASK),
    *(uapi.FRA_FLOWLABEL_MASK, uapi.FRA_SPORT_MASK, uapi.FRA_DPORT_MASK, uapi.FRA_DSCP_MASK),
}


@dataclass(frozen=True)
class Packet:
    """What the rules see of a packet, apart from its destination. No source is one of zeros."""

    iif: str
    vrf_table: int = 0
    source: bytes = b""
    mark: int = 0
    source_port: int = 0
    destination_port: int = 0


class Decisions(NamedTuple):
    """What the rules come to for each destination."""

    tables: NDArray[np.int64]  # the one that answers, or NO_TABLE
    rows: Indices  # of the route in that table
    kinds: Bytes
    passed_over: NDArray[np.bool_]  # an earlier table's route was thrown or suppressed
    by_group: NDArray[np.bool_]  # a rule may have suppressed a route for its link's group


@dataclass(frozen=True)
class Rule:
    table: int
    action: int = uapi.FR_ACT_TO_TBL
    priority: int = 0
    target: int = 0  # the priority that a goto leads to
    selects: bool = True  # whether its selectors match, the destination aside
    to: RouteSet | None = None
    inverted: bool = False
    suppressed_length: int = -1
    suppresses_group: bool = False

    def matches(self, destinations: Bytes) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = np.full(len(destinations), self.selects)
        if self.selects and self.to:
            found &= np.all(destinations & self.to.masks == self.to.addresses, axis=1)
        return found ^ self.inverted


def _rule(family: Family, message: bytes, packet: Packet) -> Rule:
    length, source_length, tos, table, action, flags = _RULE.unpack_from(message)
    found = dict(decode.attributes(message, _RULE.size))
    ports = {
        uapi.FRA_SPORT_RANGE: packet.source_port,
        uapi.FRA_DPORT_RANGE: packet.destination_port,
    }

    def number(name: int, default: int = 0) -> int:
        return int.from_bytes(found[name][:4], sys.byteorder) if name in found else default

    def selects(name: int) -> bool:
        if name == uapi.FRA_IIFNAME:
            return found[name].rstrip(b"\0") == os.fsencode(packet.iif)
        if name == uapi.FRA_SRC:
            return addresses.covers((found[name], source_length), packet.source)
        if name in ports and any(found[name]):
            low, high = struct.unpack("=HH", found[name])
            return bool(low <= ports[name] <= high)
        if name == uapi.FRA_L3MDEV:
            return bool(packet.vrf_table) or not any(found[name])
        if name == uapi.FRA_FWMARK:
            return not (number(name) ^ packet.mark) & number(uapi.FRA_FWMASK, -1)
        if name == uapi.FRA_IP_PROTO:
            return number(name) in (0, socket.IPPROTO_UDP)
        return not number(name) if name == uapi.FRA_UID_RANGE else not any(found[name])

    start = (
        np.frombuffer(found.get(uapi.FRA_DST, bytes(family.width)), np.uint8) & family.masks[length]
    )
    suppressed = number(uapi.FRA_SUPPRESS_PREFIXLEN, -1)
    return Rule(
        table=packet.vrf_table
        if any(found.get(uapi.FRA_L3MDEV, b""))
        else number(uapi.FRA_TABLE, table),
        action=uapi.FR_ACT_NOP if flags & uapi.FIB_RULE_UNRESOLVED else action,
        priority=number(uapi.FRA_PRIORITY),
        target=number(uapi.FRA_GOTO),
        selects=not tos and all(map(selects, found.keys() - _PASSIVE)),
        to=RouteSet(family, start[None], np.array([length], np.uint8)) if length else None,
        inverted=bool(flags & uapi.FIB_RULE_INVERT),
        suppressed_length=suppressed if suppressed <= family.bits else -1,
        suppresses_group=uapi.FRA_SUPPRESS_IFGROUP in found,
    )


def matching(family: Family, messages: list[bytes], packet: Packet) -> list[Rule]:
    """Return the rules that the packet can match, in order, from the bodies of their messages."""
    if not messages:
        return [Rule(LOCAL_TABLE), Rule(MAIN_TABLE)]
    rules = (_rule(family, message, packet) for message in messages)
    return [rule for rule in rules if rule.selects or rule.inverted]


def decide(
    rules: list[Rule], tables: dict[int, Table], destinations: Bytes, pause: Callable[[], None]
) -> Decisions:
    order = np.argsort(addresses.keys(destinations))  # once, which spares each table the sorting
    destinations, count = destinations[order], len(order)
    decisions = Decisions(
        tables=np.full(count, NO_TABLE, np.int64),
        rows=np.full(count, lpm.MISS, np.intp),
        kinds=np.full(count, Kind.REJECTS, np.uint8),
        passed_over=np.zeros(count, bool),
        by_group=np.zeros(count, bool),
    )
    resume = np.zeros(count)  # the first priority that each is still to meet
    for rule in rules:
        pause()
        chosen = np.flatnonzero((resume <= rule.priority) & rule.matches(destinations))
        if rule.action not in (uapi.FR_ACT_TO_TBL, uapi.FR_ACT_NOP):
            resume[chosen] = rule.target if rule.action == uapi.FR_ACT_GOTO else np.inf
        if (
            rule.action != uapi.FR_ACT_TO_TBL
            or not len(chosen)
            or not (table := tables.get(rule.table))
        ):
            continue
        usable = np.flatnonzero(table.kinds != Kind.NEVER_MATCHES)
        found = lpm.match(table.routes[usable], destinations[chosen])
        chosen, routes = chosen[found != lpm.MISS], usable[found[found != lpm.MISS]]
        kind, short = table.kinds[routes], table.routes.lengths[routes].astype(int)
        goes_on = (kind == Kind.THROWS) | (kind != Kind.REJECTS) & (short <= rule.suppressed_length)
        decisions.passed_over[order[chosen[goes_on]]] = True
        decisions.by_group[order[chosen]] |= rule.suppresses_group
        resume[chosen[~goes_on]] = np.inf
        ended = order[chosen[~goes_on]]
        decisions.tables[ended], decisions.rows[ended] = rule.table, routes[~goes_on]
        decisions.kinds[ended] = kind[~goes_on]
    return decisions


def follow(
    rules: list[Rule], tables: dict[int, Table], destinations: Bytes, pause: Callable[[], None]
) -> tuple[NDArray[np.int64], Bytes]:
    """Return the table that answers bpf_fib_lookup() for each destination, and its route's kind.

    The table is UNKNOWN where the answer depends on a link's group. So it is where an IPv6 route
    is thrown or suppressed, since the helper may stop at that route though a packet goes on.
    """
    decisions = decide(rules, tables, destinations, pause)
    is_ipv6 = destinations.shape[1] == IPV6.width
    unknown = decisions.by_group | (decisions.passed_over & is_ipv6)
    return np.where(unknown, UNKNOWN, decisions.tables), decisions.kinds
