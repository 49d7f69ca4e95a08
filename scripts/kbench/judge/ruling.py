"""The one place that turns a comparison into an outcome, and so into an exit status."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from kbench.errors import InputError, unknown
from kbench.judge import faults
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Comparison, Pair
from kbench.results import metrics
from kbench.results.metrics import Metric
from kbench.results.records import Fault
from kbench.results.rows import Row, grouped, lookup_key
from kbench.workloads.registry import OPERATIONS

PASSED, FAILED, NOT_JUDGED = 0, 1, 3  # exit statuses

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


class Outcome(Enum):
    """The words that a verdict opens with."""

    BROKEN = "Broken"
    WRONG = "Wrong"
    WORSE = "Worse"
    NOT_JUDGED = "Not judged"
    PARTLY_JUDGED = "Partly judged"
    NO_WORSE = "No worse"
    NO_CHANGE = "No change"

    @property
    def status(self) -> int:
        if self in (Outcome.BROKEN, Outcome.WRONG, Outcome.WORSE):
            return FAILED
        return NOT_JUDGED if self in (Outcome.NOT_JUDGED, Outcome.PARTLY_JUDGED) else PASSED


@dataclass(frozen=True)
class Ruling:
    """What broke, the figures that set the exit status, and what is missing from them."""

    deciding: list[Change] = field(default_factory=list)
    one_sided: list[Row] = field(default_factory=list)  # that would decide, if both sides had them
    unmeasured: list[str] = field(default_factory=list)  # metrics or operations that were asked for
    faults: list[Fault] = field(default_factory=list)  # that a kernel has, and its base has not
    is_wrong: bool = False
    is_whole: bool = True  # no boot is missing, and the base gave no wrong answer
    changes_no_code: bool = False  # so that nothing was booted
    never_ran: list[Pair] = field(default_factory=list)  # of whose changed code nothing ran
    # These two count only where kbench chose the points, and so had all the code to run.
    partly_ran: list[Pair] = field(default_factory=list)
    unfollowed: list[Pair] = field(default_factory=list)  # of which it is unknown what ran

    @property
    def worse(self) -> list[Change]:
        return [change for change in self.deciding if change.worse]

    @property
    def unjudged(self) -> list[Change]:
        return [change for change in self.deciding if change.verdict == UNJUDGED]

    @property
    def outcome(self) -> Outcome:
        if self.faults:
            return Outcome.BROKEN
        if self.is_wrong:
            return Outcome.WRONG
        if self.worse:
            return Outcome.WORSE
        lacks_figures = self.unjudged or self.one_sided or self.unmeasured or not self.is_whole
        if lacks_figures or self.never_ran or self.unfollowed:
            return Outcome.NOT_JUDGED
        if self.partly_ran:
            return Outcome.PARTLY_JUDGED
        return Outcome.NO_CHANGE if self.changes_no_code else Outcome.NO_WORSE

    @property
    def status(self) -> int:
        return self.outcome.status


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
        booted = any(run.points for run in comparison.runs)
        rows = [change.row for change in deciding] + alone
        traced = [(pair, pair.coverage) for pair in comparison.pairs if pair.coverage]
        chosen = traced if comparison.manifest.chose_points else []
        return Ruling(
            deciding=deciding,
            one_sided=alone,
            unmeasured=self._unmeasured(comparison, rows) if booted else [],
            faults=[] if comparison.runs[1:] else faults.only_patched(comparison.runs[0]),
            is_wrong=bool(comparison.wrong),
            is_whole=is_whole,
            changes_no_code=not booted,
            never_ran=[pair for pair, coverage in traced if coverage.nothing_changed_ran],
            partly_ran=[pair for pair, coverage in chosen if coverage.has_gaps],
            unfollowed=[pair for pair, coverage in chosen if coverage.is_unknown],
        )

    def _of_cases(self, changes: list[Change], is_whole: bool) -> Ruling:
        """Rule on cases, which are meant to differ: only a metric that was named can regress."""
        judged = [change for change in changes if self.names and change.verdict != UNJUDGED]
        ruling = Ruling(judged, is_whole=is_whole)
        for name in self.names if ruling.status == PASSED else ():
            if not any(change.metric in _named(name) for change in judged):
                cause = f"--metric {name}: no such figure could be judged in this run"
                raise InputError(cause, "Name another metric, or measure again.")
        return ruling

    def require_measured(self, measures: Callable[[Metric], bool], engine: str) -> None:
        for name in self.names:
            if not any(map(measures, _named(name))):
                cause = f"the {engine} engine does not measure {name}"
                raise InputError(cause, "Name another --metric, or another --engine.")
