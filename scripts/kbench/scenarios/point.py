"""A point: one case of a scenario at one size, which takes one boot."""

from dataclasses import dataclass
from functools import cached_property

from kbench.host import paths
from kbench.results.records import NO_TABLE, SYNTHETIC, Params, PointKey
from kbench.routes.readers.collector import Table
from kbench.routes.routeset import RouteSet
from kbench.scenarios import catalogue
from kbench.scenarios.catalogue import Scenario
from kbench.workloads import registry
from kbench.workloads.base import Parameters


@dataclass(frozen=True, eq=False, kw_only=True)
class Point(Parameters):
    scenario: Scenario
    case: Params
    density: float | None
    table: Table | None

    @cached_property
    def point_key(self) -> PointKey:
        uses_routes = any(workload.uses_routes for workload in registry.of(self))
        return PointKey(
            scenario=self.scenario.name,
            family=self.family.name,
            table=(self.table.name if self.table else SYNTHETIC) if uses_routes else NO_TABLE,
            routes=self.size,
            params=Params(self.case, density=self.density) if self.density else self.case,
        )

    @property
    def operations(self) -> list[str]:
        """Return the names of the point's operations, in order."""
        return [operation.name for workload in registry.of(self) for operation in workload.asked]

    @cached_property
    def memory_bytes(self) -> int:
        """Return the memory that the point's workloads may take in the lab."""
        return sum(workload.memory_bytes for workload in registry.of(self))

    @property
    def foreign_input(self) -> str:
        """Return the name of what the lab runs that kbench did not write, or "" for nothing."""
        for key, script in self.scripts.items():
            if self.scenario.is_users or not script.path.is_relative_to(paths.ROUTES):
                return f"the script {self.case[key]}"
        if self.router and self.router.firewall:
            return f"the firewall of {self.router.snapshot.name}"
        return ""

    def routes(self, seed: int) -> RouteSet:
        if self.table:
            return self.table.routes[self.family.name].excerpt(self.size, seed)
        return catalogue.synthetic(self.scenario, self.size, seed, self.density)
