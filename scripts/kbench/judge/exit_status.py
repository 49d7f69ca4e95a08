"""Which figures set the exit status, and what that status is."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kbench.errors import InputError, unknown
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Comparison, Pair
from kbench.results import metrics
from kbench.results.metrics import Metric
from kbench.results.rows import Row, grouped, lookup_key
from kbench.workloads.registry import OPERATIONS

NO_WORSE, WORSE, NOT_JUDGED = 0, 1, 3

_ALL = "all"
_INSTRUCTIONS = (metrics.LOOKUP, "lookup_mean")


@functools.cache
def _named(name: str) -> list[Metric]:
    """Return the metrics that a name selects. `insert` also selects `insert_instructions`."""
    return [
        m for m in metrics.judged() if name in (_ALL, m.name) or m.name == f"{name}_instructions"
    ]


def trade_offs(pair: Pair) -> Iterator[tuple[list[Change], Change]]:
    """Yield the counts of each lookup that moved in opposite directions, and its estimate."""
    for own in grouped(pair.changes, lambda change: lookup_key(change.row)).values():
        named = {metrics.of_lookup(change.row.metric): change for change in own}
        instructions, others = (
            [named[name] for name in names if name in named and named[name].differs]
            for names in (_INSTRUCTIONS, metrics.COUNTERS)
        )
        moved = instructions + others
        if others and len({change.is_dearer for change in moved}) > 1 and metrics.ESTIMATE in named:
            yield moved, named[metrics.ESTIMATE]


@dataclass(frozen=True)
class Ruling:
    """The figures that set the exit status, and what is missing from them."""

    deciding: list[Change] = field(default_factory=list)
    one_sided: list[Row] = field(default_factory=list)  # that would decide, if both sides had them
    unmeasured: list[str] = field(default_factory=list)  # metrics or operations that were asked for
    is_wrong: bool = False
    is_whole: bool = True  # no boot is missing, and the base gave no wrong answer
    idle: list[Pair] = field(default_factory=list)  # of whose changed code nothing ran

    @property
    def worse(self) -> list[Change]:
        return [change for change in self.deciding if change.worse]

    @property
    def unjudged(self) -> list[Change]:
        return [change for change in self.deciding if change.verdict == UNJUDGED]

    @property
    def status(self) -> int:
        if self.is_wrong or self.worse:
            return WORSE
        gaps = self.unjudged or self.one_sided or self.unmeasured or self.idle
        return NOT_JUDGED if gaps or not self.is_whole else NO_WORSE


@dataclass(frozen=True)
class Gate:
    names: tuple[str, ...] = ()  # with none, every cost

    @classmethod
    def parse(cls, text: str) -> "Gate":
        names = tuple(dict.fromkeys(text.lower().replace("-", "_").replace(",", " ").split()))
        for name in names:
            if not _named(name):
                raise unknown("judged metric", name, [*(m.name for m in metrics.judged()), _ALL])
        return cls(names)

    def covers(self, row: Row, comparison: Comparison) -> bool:
        """Return whether a figure was asked about. For cases, the scenario's purpose decides."""
        metric = metrics.find(row.metric)
        if self.names:
            return any(metric in _named(name) for name in self.names)
        if comparison.of_cases:
            about = row.manifest.operations.get(row.scenario, [metrics.LOOKUP])
            return metric.operation in (*about, metrics.PACKET)
        return metric.decides

    def _unmeasured(self, comparison: Comparison, rows: list[Row]) -> list[str]:
        if self.names:
            present = {metrics.find(row.metric) for row in rows}
            return [name for name in self.names if present.isdisjoint(_named(name))]
        found = {(row.scenario, metrics.find(row.metric).operation) for row in rows}
        booted = {point.scenario for point in comparison.runs[-1].points}
        wanted = [
            (scenario, name)
            for scenario, names in comparison.manifest.operations.items()
            for name in names
            if name in OPERATIONS and scenario in booted
        ]
        absent = [name for scenario, name in wanted if (scenario, name) not in found]
        return absent if rows else [metrics.LOOKUP]

    def rule(self, comparison: Comparison) -> Ruling:
        is_whole = all(run.complete and not run.wrong for run in comparison.runs)
        deciding = [change for change in comparison.changes if self.covers(change.row, comparison)]
        if comparison.of_cases:
            return self._of_cases(deciding, is_whole)
        if not self.names:
            traded = {id(c) for p in comparison.pairs for moved, _ in trade_offs(p) for c in moved}
            deciding = [change for change in deciding if id(change) not in traded]
        alone = [
            r for pair in comparison.pairs for r in pair.one_sided if self.covers(r, comparison)
        ]
        unmeasured = self._unmeasured(comparison, [c.row for c in deciding] + alone)
        idle = [pair for pair in comparison.pairs if pair.coverage and pair.coverage.is_idle]
        return Ruling(deciding, alone, unmeasured, bool(comparison.wrong), is_whole, idle)

    def _of_cases(self, changes: list[Change], is_whole: bool) -> Ruling:
        """Rule on cases, which are meant to differ: only a metric that was named can regress."""
        judged = [change for change in changes if self.names and change.verdict != UNJUDGED]
        ruling = Ruling(judged, is_whole=is_whole)
        for name in self.names if ruling.status == NO_WORSE else ():
            if not any(change.metric in _named(name) for change in judged):
                cause = f"--metric {name}: no such figure could be judged in this run"
                raise InputError(cause, "Name another metric, or measure again.")
        return ruling

    def require_measured(self, measures: Callable[[Metric], bool], engine: str) -> None:
        for name in self.names:
            if not any(map(measures, _named(name))):
                cause = f"the {engine} engine does not measure {name}"
                raise InputError(cause, "Name another --metric, or another --engine.")
