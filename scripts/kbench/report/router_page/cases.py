"""The columns of a router's page: the router as it is, and each case that differs in one thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions, router_facts
from kbench.report.wording.figures import listed
from kbench.results import metrics
from kbench.results.records import LIVE, NS, Params
from kbench.results.rows import Row, by, grouped, largest, pick
from kbench.workloads.flows import DIRECTION, IN, NEW_FLOWS

_WHAT_IFS = {
    "objects": "next-hop objects",
    "inline": "inline next hops",
    "no-firewall": "no firewall",
}


class Way(NamedTuple):
    """A family and a direction. Only a snapshot's flows have a direction."""

    family: str
    direction: str

    @classmethod
    def of(cls, row: Row) -> "Way":
        return cls(row.family, router_facts.direction(row))

    @property
    def words(self) -> str:
        family = captions.family(self.family)
        return f"{self.direction}bound {family}" if self.direction else family

    @property
    def order(self) -> tuple[str, bool]:
        return self.family, self.direction == IN


def _in_lists_if_possible(rows: list[Row]) -> Row:
    """Drivers hand packets over in lists."""
    return max(rows, key=lambda row: row.function.endswith("_list"))


@dataclass(frozen=True)
class Case:
    rows: list[Row]

    @cached_property
    def families(self) -> dict[str, list[Row]]:
        """Return the rows of one point for each family."""
        return by(router_facts.once(self.rows), "family")

    @cached_property
    def ways(self) -> dict[Way, list[Row]]:
        found = grouped(self.rows, Way.of)
        return {way: found[way] for way in sorted(found, key=lambda way: way.order)}

    @property
    def first(self) -> Row:
        return next(iter(self.families.values()))[0]

    @property
    def sizes(self) -> str:
        families = self.families.items()
        return listed([f"{rows[0].routes:,} {captions.family(name)}" for name, rows in families])

    @cached_property
    def facts(self) -> dict[str, object]:
        row = self.first
        params = row.params.without(DIRECTION)
        return {"kernel": row.kernel, "scenario": row.scenario, "table": row.table, **params}

    def costs(self, way: Way) -> list[Row]:
        """Return the times of a packet, or in a live run of a lookup. The harshest is last."""
        metric = metrics.LOOKUP if self.first.scenario == LIVE else metrics.PACKET
        patterns = by(pick(self.ways.get(way, []), metric=metric, unit=NS), "pattern")
        best = {
            p: _in_lists_if_possible(of_pattern)
            for p, of_pattern in patterns.items()
            if p != NEW_FLOWS
        }
        kind = [p for p in best if p.startswith("trace:")] or [p for p in best if p == "zipf"]
        chosen = [*kind[:1], "random"] if "random" in best else kind[:1]
        return [best[p] for p in chosen or list(best)[:1]]

    def new_flows(self, family: str) -> Row | None:
        """Return the time of a flow's first packet."""
        rows = pick(self.rows, family=family, metric=metrics.PACKET, unit=NS, pattern=NEW_FLOWS)
        return rows[0] if rows else None

    @property
    def all_costs(self) -> list[Row]:
        return [row for way in self.ways for row in self.costs(way)]

    def differences(self, base: "Case") -> list[str]:
        return [
            key for key in base.facts | self.facts if base.facts.get(key) != self.facts.get(key)
        ]

    def words(self, key: str) -> str:
        """Return what follows "with", to say what this case has for a key."""
        row, value = self.first, str(self.facts.get(key, ""))
        if key == "kernel":
            return f"the kernel {value}"
        if key == "table":
            return f"{self.sizes} routes" if value.endswith("+grown") else f"the table {value}"
        if key == "what_if":
            return _WHAT_IFS.get(value) or f"the loss of {value.partition(':')[2]}"
        settings = captions.settings(row, *set(row.params) - {key})
        return value if key == "scenario" else "".join(settings) or f"no {key}"


def cases_of(dataset: Dataset) -> list[Case]:
    """Return the cases of the first run that have a time. The first is the router as it is."""
    rows = [row for row in dataset.rows if row.manifest is dataset.manifest]
    biggest = {row.point_key for row in largest(rows)}

    def case(row: Row) -> tuple[str, str, str, Params]:
        params = Params() if row.scenario == LIVE else row.params.without(DIRECTION)
        return row.kernel, row.scenario, row.table, params

    found = grouped((row for row in rows if row.point_key in biggest), case).values()
    cases = [candidate for each in found if (candidate := Case(each)).all_costs]
    return sorted(cases, key=lambda candidate: "what_if" in candidate.facts)
