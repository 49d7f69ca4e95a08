"""A point: one route set with its surroundings, which takes one boot."""

from dataclasses import dataclass, field

import numpy as np

from kbench import operations
from kbench.results.records import Params, PointKey
from kbench.routes import addresses, lpm
from kbench.routes.addresses import IPV6, Bytes
from kbench.routes.patterns import Pattern, forwardable
from kbench.routes.readers.collector import Table
from kbench.routes.routeset import RouteSet
from kbench.scenarios import catalogue
from kbench.scenarios.catalogue import SYNTHETIC, Scenario
from kbench.scenarios.setup import Setup
from kbench.workloads.functions import CONTROL, PACKET, Function

# Generous, in bytes: a route with its dst and its message, a further path in a message, a dst on
# a further CPU, and the hash table that a route's first exception brings.
_ROUTE, _PATH, _DST, _EXCEPTION_TABLE = 1500, 120, 300, 17_000
_NAMESPACE, _RULE = 500_000, 1000


@dataclass(frozen=True, eq=False)
class Point:
    scenario: Scenario
    size: int
    density: float | None
    table: Table | None
    case: Params
    functions: list[Function]
    patterns: list[Pattern]
    samples: int
    cpus: int = 1  # of the lab
    settings: dict[str, int] = field(default_factory=dict)  # the module's, over all others
    extra_lookups: int = 0  # that a counted lab makes, only to catch a fault that is rare

    @property
    def setup(self) -> Setup:
        return Setup.of(self.case)

    @property
    def point_key(self) -> PointKey:
        return PointKey(
            scenario=self.scenario.name,
            family=self.scenario.family.name,
            table=self.table.name if self.table else SYNTHETIC,
            routes=self.size,
            params=Params(self.case, density=self.density) if self.density else self.case,
        )

    @property
    def operations(self) -> list[str]:
        """On its table, in order. A failover leaves other routes than were inserted."""
        named = {*self.scenario.operation, *operations.USUAL}
        if self.setup.repair:
            named -= {operations.REPLACE, operations.DELETE}
        return [
            one.name
            for one in operations.TABLE.values()
            if (self.case.get(one.key) if one.key else one.name in named)
        ]

    @property
    def sends_packets(self) -> bool:
        return any(function.level == PACKET for function in self.functions)

    @property
    def has_own_next_hops(self) -> bool:
        """Whether an operation makes a next hop for each route."""
        return any(name.startswith("nexthop_") for name in self.operations)

    @property
    def needs(self) -> list[str]:
        """What an old kernel may not have, by its name in the module's `lacks` file."""
        setup, ipv6 = self.setup, self.scenario.family is IPV6
        needed = {
            "resilient_groups": setup.repair == "resilient_group",
            "objects": setup.objects or self.has_own_next_hops,
            "packets": self.sends_packets,
            "sync_mem": "net.ipv4.fib_sync_mem" in self.case,
            "table_dumps": setup.table_writers,
            "namespaces": setup.namespaces,
            "exceptions": setup.exceptions,
            "l3mdev": setup.vrfs and setup.vrf_by == "l3mdev",
            "expiry": setup.expiring,
            "ipv6_ecmp": ipv6 and setup.paths > 1,
            "bare_lookups": ipv6 and (setup.readers or setup.churn is not None),
            "link_numbers": setup.repair,
        }
        return [name for name, is_needed in needed.items() if is_needed]

    @property
    def _messages(self) -> int:
        setup = self.setup
        prefixes = self.size + len(setup.other_tables) * min(setup.vrf_routes, self.size)
        return prefixes * max(setup.sources, 1)

    @property
    def entries(self) -> int:
        """How many routes the kernel will hold, in all its tables."""
        return self._messages * self.setup.entries_per_message(self.scenario.family.name)

    @property
    def memory_bytes(self) -> int:
        """What its routes may take in the lab."""
        setup = self.setup
        return (
            self.entries * _ROUTE * (1 + setup.table_writers + self.has_own_next_hops)
            + setup.namespaces * (_NAMESPACE + (self.entries + setup.gateways) * _ROUTE)
            + (setup.extra_rules + setup.namespaces * setup.rules) * _RULE
            + setup.expiring * _ROUTE
            + (0 if setup.objects else self._messages * (setup.paths - 1) * _PATH)
            + self.size * _DST * (self.cpus - 1)
            + (setup.gateways * setup.paths + setup.exceptions) * _ROUTE // 2
            + min(setup.exceptions, self.size) * _EXCEPTION_TABLE
        )

    def routes(self, seed: int) -> RouteSet:
        if self.table:
            return catalogue.excerpt(self.table.routes[self.scenario.family.name], self.size, seed)
        return catalogue.synthetic(self.scenario, self.size, seed, self.density)

    def answerable(self, destinations: Bytes) -> Bytes:
        """Only the articles' two functions ask a table about every address."""
        used = [function for function in self.functions if function.level != CONTROL]
        plain = all(function.is_the_articles for function in used)
        if plain and not (self.setup.in_vrf and self.scenario.family is IPV6):
            return destinations
        return forwardable(self.scenario.family, destinations)

    def exception_places(self, routes: RouteSet, seed: int) -> Bytes:
        """The first pattern's distinct hits, in order: the same however many get an exception."""
        drawn = self.patterns[0].destinations(routes, self.scenario, seed)
        drawn = forwardable(routes.family, drawn)
        hits = drawn[np.flatnonzero(lpm.match(routes, drawn) != lpm.MISS)]
        return hits[np.sort(np.unique(addresses.keys(hits), return_index=True)[1])]
