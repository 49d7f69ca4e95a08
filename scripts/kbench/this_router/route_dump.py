"""Reading the routes that the calling thread's namespace holds."""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kbench.linux import decode, uapi
from kbench.network import inventory
from kbench.network.tables import KINDS, Kind, Table
from kbench.routes.addresses import Family
from kbench.routes.routeset import RouteSet
from kbench.this_router import paced_dump

# Of rtmsg: the lengths of the prefix and of the source, the TOS, the type and the flags. Both
# families then give RTA_TABLE, and RTA_DST unless the prefix is empty.
_ROUTE, _DST_OFFSET = struct.Struct("=xBBB3xBI4xI"), 24
_PACE = 1000  # messages that are parsed between two pauses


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
            found = dict(decode.attributes(rest, 0))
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
    for number, message in enumerate(decode.bodies(paced_dump.routes(family, pause))):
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
