"""Reading the links and routes that the calling thread's namespace holds."""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from kbench.linux import uapi
from kbench.network import inventory, paced_dump
from kbench.routes.addresses import Bytes, Family
from kbench.routes.routeset import RouteSet

_IFF_LOOPBACK, _IFF_RUNNING = 0x8, 0x40
# Of rtmsg: the lengths of the prefix and of the source, the TOS, the type and the flags. Both
# families then give RTA_TABLE, and RTA_DST unless the prefix is empty.
_ROUTE, _DST_OFFSET = struct.Struct("=xBBB3xBI4xI"), 24
_PACE = 1000  # messages that are parsed between two pauses


class Kind(IntEnum):
    """What a route does with a packet. One that is read here has no source and no TOS."""

    FORWARDS = 0
    REJECTS = 1
    THROWS = 2
    DELIVERS = 3
    NEVER_MATCHES = 4


# By rtm_type: unicast, blackhole, unreachable, prohibit and throw. The others are for this machine.
KINDS = {1: Kind.FORWARDS, 6: Kind.REJECTS, 7: Kind.REJECTS, 8: Kind.REJECTS, 9: Kind.THROWS}


@dataclass(frozen=True)
class Link:
    name: str
    vrf: str  # the one that it is in
    table: int  # of that VRF, or 0
    receives: bool  # packets from outside, and hands them to no bridge or bond
    addressed: frozenset[int]  # the address families in which it has a global address


@dataclass(frozen=True)
class Table:
    """Each prefix once, with the kind of the route that a lookup would take."""

    routes: RouteSet
    kinds: Bytes


def links() -> list[Link]:
    """Return the links in the order of their indices."""
    from pyroute2 import IPRoute

    with IPRoute() as route:
        found = sorted(route.get_links(), key=lambda link: link["index"])
        addresses = {(a["index"], a["family"]) for a in route.get_addr() if not a["scope"]}
    vrfs = {
        link["index"]: (link.get("ifname"), link.get(("linkinfo", "data", "vrf_table")))
        for link in found
        if link.get(("linkinfo", "kind")) == "vrf"
    }
    return [
        Link(
            link.get("ifname"),
            *vrfs.get(link.get("master"), ("", 0)),
            link["flags"] & (_IFF_LOOPBACK | _IFF_RUNNING) == _IFF_RUNNING
            and link["index"] not in vrfs
            and (not link.get("master") or link.get("master") in vrfs),
            frozenset(af for index, af in addresses if index == link["index"]),
        )
        for link in found
    ]


def _table(family: Family, packed: bytearray) -> Table:
    """Unpack rows of address, length and kind, in which a prefix's best route comes first."""
    rows = np.frombuffer(packed, np.uint8).reshape(-1, family.width + 2)
    rows = rows[np.argsort(rows[:, -1] == Kind.NEVER_MATCHES, kind="stable")]
    routes = RouteSet(family, rows[:, :-2], rows[:, -2])
    first = np.unique(routes.keys(), return_index=True)[1]
    return Table(routes[first], rows[first, -1])


@dataclass
class Census:
    """The routes by their table, their type, and the attributes that follow their prefix."""

    routes: Counter[tuple[int, int, bytes]] = field(default_factory=Counter)

    def sentence(self, family: Family, rules: int) -> str:
        counts, next_hops = Counter[tuple[int, int, bool]](), set()
        for (table, sort, rest), count in self.routes.items():
            found = dict(paced_dump.attributes(rest, 0))
            counts[table, sort, uapi.RTA_MULTIPATH in found] += count
            next_hops.add(found.get(uapi.RTA_NH_ID))
        return inventory.sentence(family, counts, rules, len(next_hops - {None}))


def tables(
    family: Family, pause: Callable[[], None], census: Census | None = None
) -> dict[int, Table]:
    """Return every table that has a route, by its number. It may raise `paced_dump.Busy`."""
    packed: dict[int, bytearray] = defaultdict(bytearray)
    width, never, delivers = family.width, Kind.NEVER_MATCHES, Kind.DELIVERS
    counts = (census or Census()).routes
    for number, message in enumerate(paced_dump.messages(paced_dump.routes(family, pause))):
        if not number % _PACE:
            pause()
        length, source_length, tos, sort, flags, table = _ROUTE.unpack_from(message)
        if flags & uapi.RTM_F_CLONED:
            continue
        address = message[_DST_OFFSET : _DST_OFFSET + width] if length else bytes(width)
        counts[table, sort, message[_DST_OFFSET + width if length else _ROUTE.size :]] += 1
        unusable = source_length or tos or flags & uapi.RTNH_F_DEAD
        kind = never if unusable else KINDS.get(sort, delivers)
        packed[table] += address + bytes((length, kind))
    return {table: _table(family, rows) for table, rows in packed.items()}
