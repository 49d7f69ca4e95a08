"""Grouping a run's rows into cases: the router as it is, and each variation of it."""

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
    """One kind of traffic: a family, and a direction if the router came from a snapshot."""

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
    """Prefer the row of packets that were received in lists, as drivers hand them over."""
    return max(rows, key=lambda row: row.function.endswith("_list"))


@dataclass(frozen=True)
class Case:
    """One configuration of a router on one kernel, with the rows of both families."""

    rows: list[Row]

    @cached_property
    def families(self) -> dict[str, list[Row]]:
        """Return each family's rows, of one direction only, so that each table counts once."""
        return by(router_facts.one_direction(self.rows), "family")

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
        """Return the kernel, scenario, table and parameters, which tell one case from another."""
        row = self.first
        params = row.params.without(DIRECTION)
        return {"kernel": row.kernel, "scenario": row.scenario, "table": row.table, **params}

    def costs(self, way: Way) -> list[Row]:
        """Return the times of a packet, or of a lookup in a live run, for up to two patterns.

        A trace or zipf comes first. Random destinations, which are hardest on the caches, come
        last.
        """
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
        """Return the row for the first packet of a new flow, if that was measured."""
        rows = pick(self.rows, family=family, metric=metrics.PACKET, unit=NS, pattern=NEW_FLOWS)
        return rows[0] if rows else None

    @property
    def all_costs(self) -> list[Row]:
        return [row for way in self.ways for row in self.costs(way)]

    def differences(self, base: "Case") -> list[str]:
        """Return the names of the facts in which this case differs from `base`."""
        return [
            key for key in base.facts | self.facts if base.facts.get(key) != self.facts.get(key)
        ]

    def words(self, key: str) -> str:
        """Describe one of this case's facts, in words that can follow "with"."""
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
    """Return the timed cases of the dataset's first run. The router as it is comes first."""
    rows = [row for row in dataset.rows if row.manifest is dataset.manifest]
    biggest = {row.point_key for row in largest(rows)}

    def case(row: Row) -> tuple[str, str, str, Params]:
        params = Params() if row.scenario == LIVE else row.params.without(DIRECTION)
        return row.kernel, row.scenario, row.table, params

    found = grouped((row for row in rows if row.point_key in biggest), case).values()
    cases = [candidate for each in found if (candidate := Case(each)).all_costs]
    return sorted(cases, key=lambda candidate: "what_if" in candidate.facts)
