"""The one place that turns a comparison into an outcome, and so into an exit status."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from kbench.errors import InputError
from kbench.judge import faults, times
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.gate import Gate, selected_by
from kbench.results import metrics
from kbench.results.records import Fault
from kbench.results.rows import Row, grouped, lookup_key
from kbench.workloads.registry import OPERATIONS

PASSED, FAILED, NOT_JUDGED = 0, 1, 3  # exit statuses


class Outcome(Enum):
    """The words that a verdict opens with."""

    BROKEN = "Broken"
    WRONG = "Wrong"
    WORSE = "Worse"
    NOT_JUDGED = "Not judged"
    PARTLY_JUDGED = "Partly judged"
    BETTER = "Better"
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

    gate: Gate
    asked_about: frozenset[Change]  # those that --metric selects, or else the default ones
    deciding: list[Change]  # those of them that can set the exit status
    one_sided: list[Row] = field(default_factory=list)  # would decide, but one side lacks them
    unmeasured: list[str] = field(default_factory=list)  # asked for, but with no figure at all
    faults: list[Fault] = field(default_factory=list)  # those that a kernel's base does not have
    is_wrong: bool = False  # a new kernel gave a wrong answer
    is_whole: bool = True  # no boot is missing, and the base gave no wrong answer
    changes_no_code: bool = False  # the patch changes no machine code, so nothing was booted
    never_ran: list[Pair] = field(default_factory=list)  # none of the changed code ran
    # The next two are filled only if kbench chose the points, with the aim of running all of it.
    partly_ran: list[Pair] = field(default_factory=list)
    unfollowed: list[Pair] = field(default_factory=list)  # it is unknown what ran
    untimed: list[str] = field(default_factory=list)  # why a time that was needed has no verdict

    @cached_property
    def _deciding(self) -> frozenset[Change]:
        return frozenset(self.deciding)

    def decides(self, change: Change) -> bool:
        return change in self._deciding

    def was_asked_about(self, change: Change) -> bool:
        return change in self.asked_about

    def was_named(self, change: Change) -> bool:
        return self.gate.selects(change.metric)

    def is_worse(self, change: Change) -> bool:
        """Return whether a change makes the outcome Worse."""
        return change.worse and self.decides(change)

    @cached_property
    def better(self) -> frozenset[Change]:
        """Return the improvements. One under the threshold counts only if no cost rose at all."""
        moved = [change for change in self.deciding if change.differs]
        any_dearer = any(change.is_dearer for change in moved)
        return frozenset(c for c in moved if not c.is_dearer and (c.changed or not any_dearer))

    @property
    def unjudged(self) -> list[Change]:
        return [change for change in self.deciding if change.verdict == UNJUDGED]

    @cached_property
    def outcome(self) -> Outcome:
        if self.faults:
            return Outcome.BROKEN
        if self.is_wrong:
            return Outcome.WRONG
        if any(change.worse for change in self.deciding):
            return Outcome.WORSE
        lacks_figures = self.unjudged or self.one_sided or self.unmeasured or not self.is_whole
        if lacks_figures or self.never_ran or self.unfollowed:
            return Outcome.NOT_JUDGED
        if self.partly_ran or self.untimed:
            return Outcome.PARTLY_JUDGED
        if self.changes_no_code:
            return Outcome.NO_CHANGE
        return Outcome.BETTER if self.better else Outcome.NO_WORSE

    @property
    def status(self) -> int:
        return self.outcome.status


def _traded(counts: list[Change]) -> list[Change]:
    """Return the counts of a lookup if it trades one cost for another.

    It may run more instructions but miss the cache less, for example. Its estimate, which is a
    weighted sum of those counts, then sets the exit status in their place. Transfers are never
    traded, since what they cost grows with the number of CPUs.
    """
    named = {metrics.of_lookup(change.row.metric): change for change in counts}
    instructions, others = (
        [named[name] for name in names if name in named and named[name].differs]
        for names in (metrics.LOOKUP_COSTS, metrics.COUNTERS)
    )
    moved = instructions + others
    if others and len({change.is_dearer for change in moved}) > 1 and metrics.ESTIMATE in named:
        return [change for change in moved if change is not named.get(metrics.TRANSFERS)]
    return []


def _spent_to_sleep_less(counts: list[Change]) -> Iterator[Change]:
    """Yield an operation's instructions, or its hold's, if it saves more sleep than that.

    An expedited wait for RCU is such a trade. The lab's clock, which has both, then decides.
    """
    named = {change.row.metric: change for change in counts}
    for name, change in named.items():
        elapsed = named.get(name.removesuffix("_instructions") + "_elapsed")
        if elapsed and elapsed.changed and -elapsed.difference > change.after > change.before:
            yield change


def _overruled(pair: Pair) -> Iterator[Change]:
    """Yield the counts in whose place a time, an estimate or the lab's clock sets the status."""
    lookups = grouped(pair.changes, lambda change: lookup_key(change.row))
    for counts in lookups.values():
        yield from times.outranked(counts, lookups, pair.times) or _traded(counts)
        yield from _spent_to_sleep_less(counts)


def _untimed(comparison: Comparison, gate: Gate, asked: list[Change]) -> list[str]:
    """Return each reason why a time that `check` needed has no verdict."""
    reasons = [pair.untimed for pair in comparison.pairs if gate.wants_times]
    reasons += [time.obstacle for time in asked if time.verdict == UNJUDGED]
    return list(dict.fromkeys(filter(None, reasons)))


def _is_asked_about(row: Row, comparison: Comparison, gate: Gate) -> bool:
    """Return whether the comparison is about this figure.

    --metric says so if it is given. Otherwise every cost counts between kernels. Between cases,
    only whole packets and the operations that the scenario was written for do.
    """
    metric = metrics.find(row.metric)
    if gate.names:
        return gate.selects(metric)
    if comparison.of_cases:
        about = row.manifest.operations.get(row.scenario, [metrics.LOOKUP])
        return metric.operation in (*about, metrics.PACKET, metrics.CALL)
    return metric.decides


def _unmeasured(comparison: Comparison, gate: Gate, rows: list[Row]) -> list[str]:
    """Return the metrics that were named, or the scenarios' operations, that have no figure."""
    if gate.names:
        present = {metrics.find(row.metric) for row in rows}
        return [name for name in gate.names if present.isdisjoint(selected_by(name))]
    if not rows:
        return [metrics.LOOKUP]
    found = {(row.scenario, metrics.find(row.metric).operation) for row in rows}
    booted = {point.scenario for point in comparison.runs[-1].points}
    return [
        name
        for scenario, names in comparison.manifest.operations.items()
        for name in names
        if name in OPERATIONS and scenario in booted and (scenario, name) not in found
    ]


def _of_cases(asked: list[Change], gate: Gate, is_whole: bool) -> Ruling:
    """Rule on cases, which are meant to differ: only a metric that was named can regress."""
    judged = [change for change in asked if gate.names and change.verdict != UNJUDGED]
    ruling = Ruling(gate, frozenset(asked), judged, is_whole=is_whole)
    for name in gate.names if ruling.status == PASSED else ():
        if not any(change.metric in selected_by(name) for change in judged):
            cause = f"--metric {name}: no such figure could be judged in this run"
            raise InputError(cause, "Name another metric, or measure again.")
    return ruling


def rule(comparison: Comparison, gate: Gate) -> Ruling:
    """Gather the changes, faults and gaps from which a comparison's outcome follows."""
    is_whole = all(run.complete and not run.wrong for run in comparison.runs)
    asked = [c for c in comparison.changes if _is_asked_about(c.row, comparison, gate)]
    if comparison.of_cases:
        return _of_cases(asked, gate, is_whole)
    overruled = set() if gate.names else {c for pair in comparison.pairs for c in _overruled(pair)}
    timed = [time for time in comparison.times if _is_asked_about(time.row, comparison, gate)]
    deciding = [change for change in asked if change not in overruled]
    deciding += [time for time in timed if time.verdict != UNJUDGED]
    one_sided = [
        row
        for pair in comparison.pairs
        for row in pair.one_sided
        if _is_asked_about(row, comparison, gate)
    ]
    booted = any(run.points for run in comparison.runs)
    rows = [change.row for change in deciding] + one_sided
    traced = [(pair, pair.coverage) for pair in comparison.pairs if pair.coverage]
    chosen = traced if comparison.manifest.chose_points else []
    return Ruling(
        gate=gate,
        asked_about=frozenset(asked + timed),
        deciding=deciding,
        one_sided=one_sided,
        unmeasured=_unmeasured(comparison, gate, rows) if booted else [],
        faults=[] if comparison.runs[1:] else faults.only_patched(comparison.runs[0]),
        is_wrong=bool(comparison.wrong),
        is_whole=is_whole,
        changes_no_code=not booted,
        never_ran=[pair for pair, coverage in traced if coverage.nothing_changed_ran],
        partly_ran=[pair for pair, coverage in chosen if coverage.has_gaps],
        unfollowed=[pair for pair, coverage in chosen if coverage.is_unknown],
        untimed=_untimed(comparison, gate, timed),
    )
