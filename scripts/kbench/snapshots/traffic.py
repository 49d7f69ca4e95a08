"""A router's own traffic: flows that hosts on its inside open to destinations on its outside."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kbench.network.links import LOOPBACK, Link
from kbench.network.rule_lookup import Packet
from kbench.routes import addresses, lpm, patterns
from kbench.routes.addresses import IPV6, Bytes, Family
from kbench.routes.routeset import RouteSet, generator
from kbench.snapshots import shapes
from kbench.snapshots.routing import Tables
from kbench.snapshots.shapes import Shape

SOURCE_PORT, DESTINATION_PORT = 49152, 443  # the module's

_SHORTEST_ALLOCATION = 8  # a shorter prefix stands for the Internet, or for a large part of it
_GLOBAL_UNICAST = ("2000::", 3)
_NOT_ON_THE_INTERNET = {
    "ipv4": [
        *(("0.0.0.0", 8), ("10.0.0.0", 8), ("100.64.0.0", 10), ("169.254.0.0", 16)),
        *(("172.16.0.0", 12), ("192.0.0.0", 22), ("192.168.0.0", 16), ("198.18.0.0", 15)),
        *(("198.51.100.0", 24), ("203.0.113.0", 24), ("224.0.0.0", 3)),
    ],
    "ipv6": [
        *(("::", 3), ("2001::", 23), ("2001:db8::", 32), ("2002::", 16), ("3f00::", 8)),
        *(("4000::", 2), ("8000::", 1)),
    ],
}
_LEAST_DRAWN, _MOST_DRAWS = 1000, 8


@dataclass(frozen=True)
class Inside:
    """Where a router's flows come from."""

    link: Link
    hosts: tuple[bytes, ...]  # consecutive addresses
    is_routed_back: bool = True
    mark: int = 0  # that the firewall must give a packet, if one with none has no route
    uplinks: frozenset[int] = frozenset()  # behind NAT, a private prefix elsewhere is inside
    may_turn_back: bool = False  # flows may leave by the link that they came in by


def _internet_for_default(prefixes: RouteSet) -> RouteSet:
    """Nearly all of an IPv6 default route is not allocated."""
    if prefixes.family is not IPV6:
        return prefixes
    start, length = _GLOBAL_UNICAST
    is_wider = (prefixes.lengths < length) & ~prefixes.addresses.any(axis=1)
    starts = np.where(is_wider[:, None], IPV6.parse(start), prefixes.addresses)
    return RouteSet(IPV6, starts, np.where(is_wider, length, prefixes.lengths).astype(np.uint8))


@dataclass(frozen=True, eq=False)
class Traffic:
    tables: Tables
    inside: Inside

    @property
    def family(self) -> Family:
        return self.tables.routes.prefixes.family

    def leads_out(self, shape: Shape) -> bool:
        """Return whether flows take the route. On an Ethernet itself, each would need a host."""
        tables, inside = self.tables, self.inside
        is_subnet = shape.protocol == shapes.KERNEL and shape.is_direct
        if shape.type != shapes.UNICAST or shape.tos or is_subnet:
            return False
        if tables.vrf_of(shape) != tables.snapshot.links.table_of(inside.link):
            return False
        if not addresses.covers(shape.source, inside.hosts[0]):
            return False
        ways = list(zip(tables.paths_of(shape), tables.links_of(shape), strict=True))
        if not all(path.gateway or path.encap or link.is_point_to_point for path, link in ways):
            return False
        live = {link.index for _, link in ways if link.is_live} - {LOOPBACK}
        if inside.link.index in live and not inside.may_turn_back:
            return False
        return bool(live)

    @cached_property
    def outward(self) -> NDArray[np.bool_]:
        """Return which of the routes lead out."""
        routes, uplinks = self.tables.routes, self.inside.uplinks
        found = routes.having(self.leads_out)
        if uplinks:
            by_uplink = routes.having(
                lambda shape: any(path.link in uplinks for path in self.tables.paths_of(shape))
            )
            found &= by_uplink | self._is_public(routes.prefixes.addresses)
        return found

    def _is_public(self, found: Bytes) -> NDArray[np.bool_]:
        return patterns.outside(self.family, found, _NOT_ON_THE_INTERNET[self.family.name])

    @cached_property
    def prefixes(self) -> RouteSet:
        """Return those from which destinations are drawn, whose number is the point's size."""
        return self.tables.routes.prefixes[self.outward].distinct()

    def routes_to(self, destinations: Bytes, lost: Link | None = None) -> NDArray[np.intp]:
        """Return the row of the route that forwards each destination from the inside, or MISS."""
        inside = self.inside
        vrf_table = self.tables.snapshot.links.table_of(inside.link)
        ports = SOURCE_PORT, DESTINATION_PORT
        packet = Packet(inside.link.name, vrf_table, inside.hosts[0], inside.mark, *ports)
        return self.tables.find(packet, destinations, lost)

    def _fit_for_flows(self, drawn: Bytes) -> Bytes:
        drawn = patterns.unicast(self.family, patterns.forwardable(self.family, drawn))
        rows = self.routes_to(drawn)
        drawn, rows = drawn[rows != lpm.MISS], rows[rows != lpm.MISS]
        is_named = self.tables.routes.prefixes.lengths[rows] >= _SHORTEST_ALLOCATION
        fit: Bytes = drawn[self.outward[rows] & (is_named | self._is_public(drawn))]
        return fit

    def destinations(self, count: int, seed: int) -> Bytes:
        """Return up to `count` different ones that lead out, spread evenly over the prefixes."""
        rng, prefixes = generator(seed, "flows"), _internet_for_default(self.prefixes)
        found = np.zeros((0, self.family.width), np.uint8)
        for _ in range(_MOST_DRAWS if len(prefixes) else 0):
            wanted = max(2 * (count - len(found)), _LEAST_DRAWN) if len(found) else count
            which = np.resize(rng.permutation(len(prefixes)), max(wanted, _LEAST_DRAWN))
            more = self._fit_for_flows(patterns.inside(prefixes[which], rng))
            found = np.concatenate([found, more])
            found = found[addresses.firsts(found)]
            if len(found) >= count or not len(more):
                break
        return found[:count]
