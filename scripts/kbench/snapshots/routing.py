"""Which of a snapshot's routes a packet takes, worked out without a kernel.

It chooses where a lab's packets go. The lab's kernel then says what really becomes of them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kbench.network import rule_lookup
from kbench.network.links import Link
from kbench.network.rule_lookup import Packet
from kbench.network.tables import KINDS, Kind, Table
from kbench.routes import addresses, lpm
from kbench.routes.addresses import Bytes, Indices
from kbench.snapshots import next_hops, shapes
from kbench.snapshots.next_hops import NextHops
from kbench.snapshots.paths import Path
from kbench.snapshots.routes import Routes
from kbench.snapshots.shapes import Shape
from kbench.snapshots.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Tables:
    """The routes of one family, and the next hops that they name."""

    snapshot: Snapshot
    routes: Routes
    next_hops: NextHops

    def paths_of(self, shape: Shape) -> list[Path]:
        paths = (
            next_hops.paths_of(shape.next_hop, self.next_hops) if shape.next_hop else shape.paths
        )
        return list(filter(None, paths))

    def links_of(self, shape: Shape) -> list[Link]:
        return [self.snapshot.links.by_index[path.link] for path in self.paths_of(shape)]

    @cached_property
    def _vrf_tables(self) -> set[int]:
        return {link.number for link in self.snapshot.links.values() if link.kind == "vrf"}

    def vrf_of(self, shape: Shape) -> int:
        """Return the route's table if that is a VRF's, or else 0."""
        return shape.table if shape.table in self._vrf_tables else 0

    def _is_usable(self, shape: Shape, packet: Packet, lost: Link | None) -> bool:
        if shape.tos or not addresses.covers(shape.source, packet.source):
            return False
        if lost and shape.type == shapes.UNICAST and (ways := self.links_of(shape)):
            return not all(lost in self.snapshot.links.stack(way, lost) for way in ways)
        return True

    def _kind(self, shape: Shape) -> Kind:
        if shape.type == shapes.UNICAST and not self.paths_of(shape):
            return Kind.REJECTS
        return KINDS.get(shape.type, Kind.DELIVERS)

    @cached_property
    def _by_preference(self) -> Indices:
        """Return the routes' rows, with those that a lookup prefers among equal prefixes first."""
        routes = self.routes
        ranks = np.array(
            [shape.metric - (shape.source[1] << 32) for shape in routes.shapes], np.int64
        )
        return np.argsort(ranks[routes.shape_numbers], kind="stable")

    def find(self, packet: Packet, destinations: Bytes, lost: Link | None = None) -> Indices:
        """Return the row of the route that forwards each destination, or MISS."""
        routes, family = self.routes, self.routes.prefixes.family
        saved = self.snapshot.rules[family.name] or self.snapshot.default_rules(family)
        rules = rule_lookup.matching(family, [rule.body for rule in saved], packet)
        kinds = np.array(list(map(self._kind, routes.shapes)), np.uint8)[routes.shape_numbers]
        numbers = np.array([shape.table for shape in routes.shapes], np.int64)[routes.shape_numbers]
        usable = routes.having(lambda shape: self._is_usable(shape, packet, lost))
        order = self._by_preference[usable[self._by_preference]]
        rows: dict[int, Indices] = {}
        for number in {rule.table for rule in rules}:
            of_table = order[numbers[order] == number]
            rows[number] = of_table[
                np.unique(routes.prefixes[of_table].keys(), return_index=True)[1]
            ]
        tables = {
            n: Table(routes.prefixes[of_table], kinds[of_table]) for n, of_table in rows.items()
        }
        decisions = rule_lookup.decide(rules, tables, destinations, lambda: None)
        found = np.full(len(destinations), lpm.MISS, np.intp)
        for number, of_table in rows.items():
            answered = (decisions.tables == number) & (decisions.kinds == Kind.FORWARDS)
            found[answered] = of_table[decisions.rows[answered]]
        return found
