"""Working out which table answers a lookup of bpf_fib_lookup(), which does not say.

The lookup is of a UDP packet that came in by one link. Its source, ports, mark and TOS are zero.
"""

import os
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kbench.linux import MAIN_TABLE, Failure, netlink
from kbench.network import paced_dump
from kbench.network.route_dump import Kind, Table
from kbench.routes import addresses, lpm
from kbench.routes.addresses import IPV6, Bytes, Family
from kbench.routes.routeset import RouteSet

LOCAL_TABLE = 255
NO_TABLE, UNKNOWN = 0, -1  # in place of a table's number

_RTM_GETRULE = 34
_RULE = struct.Struct("=xBxBB2xBI")  # of fib_rule_hdr: dst_len, tos, table, action and flags
_LOOKUP, _GOTO, _NOP = 1, 2, 3  # the other actions reject the packet
_INVERT, _UNRESOLVED = 0x2, 0x4
_DST, _IIFNAME, _TARGET, _PRIORITY, _FWMARK, _L3MDEV = 1, 3, 4, 6, 10, 19
_SUPPRESS_IFGROUP, _SUPPRESS_PREFIXLEN, _TABLE, _FWMASK, _UID_RANGE, _IP_PROTO = (
    13,
    14,
    15,
    16,
    20,
    22,
)
# Attributes that select nothing by themselves: also the realm, the protocol, and masks.
_PASSIVE = {_DST, _TARGET, _PRIORITY, _SUPPRESS_IFGROUP, _SUPPRESS_PREFIXLEN, _TABLE, _FWMASK}
_PASSIVE |= {11, 21, 27, 28, 29, 30}


@dataclass(frozen=True)
class Rule:
    table: int
    action: int = _LOOKUP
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


def _rule(family: Family, message: bytes, iif: str, vrf_table: int) -> Rule:
    length, tos, table, action, flags = _RULE.unpack_from(message)
    found = dict(paced_dump.attributes(message, _RULE.size))

    def number(name: int, default: int = 0) -> int:
        return int.from_bytes(found[name][:4], sys.byteorder) if name in found else default

    def selects(name: int) -> bool:
        if name == _IIFNAME:
            return found[name].rstrip(b"\0") == os.fsencode(iif)
        if name == _L3MDEV:
            return bool(vrf_table) or not any(found[name])
        if name == _FWMARK:
            return not number(name) & number(_FWMASK, -1)
        if name == _IP_PROTO:
            return number(name) in (0, socket.IPPROTO_UDP)
        return not number(name) if name == _UID_RANGE else not any(found[name])

    start = np.frombuffer(found.get(_DST, bytes(family.width)), np.uint8) & family.masks[length]
    suppressed = number(_SUPPRESS_PREFIXLEN, -1)
    return Rule(
        table=vrf_table if any(found.get(_L3MDEV, b"")) else number(_TABLE, table),
        action=_NOP if flags & _UNRESOLVED else action,
        priority=number(_PRIORITY),
        target=number(_TARGET),
        selects=not tos and all(map(selects, found.keys() - _PASSIVE)),
        to=RouteSet(family, start[None], np.array([length], np.uint8)) if length else None,
        inverted=bool(flags & _INVERT),
        suppressed_length=suppressed if suppressed <= family.bits else -1,
        suppresses_group=_SUPPRESS_IFGROUP in found,
    )


def dump(family: Family, pause: Callable[[], None]) -> list[bytes]:
    replies: list[bytes] = []
    with suppress(Failure):  # a kernel may be built without rules
        request = struct.pack("=B11x", family.af)
        netlink.dump(_RTM_GETRULE, request, pause, take=lambda part: replies.append(bytes(part)))
    return list(paced_dump.messages(replies))


def read(family: Family, iif: str, pause: Callable[[], None], vrf_table: int = 0) -> list[Rule]:
    """Return the rules that a lookup by `iif` can match, in order."""
    rules = [_rule(family, message, iif, vrf_table) for message in dump(family, pause)]
    if not rules:
        return [Rule(LOCAL_TABLE), Rule(MAIN_TABLE)]
    return [rule for rule in rules if rule.selects or rule.inverted]


def follow(
    rules: list[Rule], tables: dict[int, Table], destinations: Bytes, pause: Callable[[], None]
) -> tuple[NDArray[np.int64], Bytes]:
    """Return the table that answers for each destination, and the kind of its route.

    The table is UNKNOWN where the answer depends on a link's group. So it is where an IPv6 route
    is thrown or suppressed, since the helper may stop at that route though a packet goes on.
    """
    order = np.argsort(addresses.keys(destinations))  # once, which spares each table the sorting
    destinations, back = destinations[order], np.empty_like(order)
    back[order] = np.arange(len(order))
    answers = np.full(len(destinations), NO_TABLE, np.int64)
    kinds = np.full(len(destinations), Kind.REJECTS, np.uint8)
    resume = np.zeros(len(destinations))  # the first priority that each is still to meet
    for rule in rules:
        pause()
        chosen = np.flatnonzero((resume <= rule.priority) & rule.matches(destinations))
        if rule.action not in (_LOOKUP, _NOP):
            resume[chosen] = rule.target if rule.action == _GOTO else np.inf
        if rule.action != _LOOKUP or not len(chosen) or not (table := tables.get(rule.table)):
            continue
        usable = np.flatnonzero(table.kinds != Kind.NEVER_MATCHES)
        found = lpm.match(table.routes[usable], destinations[chosen])
        chosen, routes = chosen[found != lpm.MISS], usable[found[found != lpm.MISS]]
        kind, short = table.kinds[routes], table.routes.lengths[routes].astype(int)
        goes_on = (kind == Kind.THROWS) | (kind != Kind.REJECTS) & (short <= rule.suppressed_length)
        unknown = goes_on & (table.routes.family is IPV6) | rule.suppresses_group
        ends = unknown | ~goes_on
        answers[chosen[ends]] = np.where(unknown, UNKNOWN, rule.table)[ends]
        kinds[chosen[ends]], resume[chosen[ends]] = kind[ends], np.inf
    return answers[back], kinds[back]
