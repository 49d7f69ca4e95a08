"""The columns of a router's page: the router as it is, and each case that differs in one thing."""

from dataclasses import dataclass
from functools import cached_property

from kbench.report import captions
from kbench.report.datasets import Dataset
from kbench.report.figures import listed
from kbench.results import metrics
from kbench.results.records import LIVE, NS, Params
from kbench.results.rows import Row, by, grouped, largest, pick

_WHAT_IFS = {
    "objects": "next-hop objects",
    "inline": "inline next hops",
    "no-firewall": "no firewall",
}


@dataclass(frozen=True)
class Case:
    families: dict[str, list[Row]]

    @property
    def first(self) -> Row:
        return next(iter(self.families.values()))[0]

    @property
    def sizes(self) -> str:
        own = self.families.items()
        return listed([f"{rows[0].routes:,} {captions.family(name)}" for name, rows in own])

    @cached_property
    def facts(self) -> dict[str, object]:
        row = self.first
        return {"kernel": row.kernel, "scenario": row.scenario, "table": row.table, **row.params}

    def costs(self, family: str) -> list[Row]:
        """Return the times of a packet, or in a live run of a lookup. The harshest traffic is last.

        Packets in lists are preferred, since drivers hand them over so.
        """
        rows = self.families.get(family, [])
        metric = metrics.LOOKUP if self.first.scenario == LIVE else metrics.PACKET
        patterns = by(pick(rows, metric=metric, unit=NS), "pattern")
        best = {
            p: max(own, key=lambda r: r.function.endswith("_list")) for p, own in patterns.items()
        }
        kind = [p for p in best if p.startswith("trace:")] or [p for p in best if p == "zipf"]
        return [best[p] for p in kind[:1] + ["random"] * ("random" in best) or list(best)[:1]]

    @property
    def all_costs(self) -> list[Row]:
        return [row for family in self.families for row in self.costs(family)]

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
        own = captions.settings(row, *set(row.params) - {key})
        return value if key == "scenario" else "".join(own) or f"no {key}"


def of(dataset: Dataset) -> list[Case]:
    """Return the cases of the first run that have a time. The first is the router as it is."""
    rows = [row for row in dataset.rows if row.manifest is dataset.manifest]
    biggest = {row.point_key for row in largest(rows)}

    def case(row: Row) -> tuple[str, str, str, Params]:
        return row.kernel, row.scenario, row.table, Params() if row.scenario == LIVE else row.params

    found = grouped((row for row in rows if row.point_key in biggest), case).values()
    cases = [own for each in found if (own := Case(by(each, "family"))).all_costs]
    return sorted(cases, key=lambda own: "what_if" in own.facts)
