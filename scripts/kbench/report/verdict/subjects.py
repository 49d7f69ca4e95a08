"""Choosing which changes between two kernels get a row, and putting the most serious first."""

from dataclasses import dataclass

from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Pair
from kbench.judge.ruling import Ruling
from kbench.report.verdict import names
from kbench.report.verdict.names import Names
from kbench.results import metrics
from kbench.results.records import NS
from kbench.results.rows import grouped, lookup_key


@dataclass(frozen=True)
class Subject:
    """One thing that was measured, such as a lookup, with those of its changes that get a row."""

    name: str
    changes: list[Change]  # the weightiest first
    is_worse: bool  # by a figure that sets the status
    is_better: bool


def is_estimate(change: Change) -> bool:
    """Return whether a change is of the weighted sum of instructions, misses and other events."""
    return metrics.of_lookup(change.row.metric) == metrics.ESTIMATE


def _repeats(change: Change, others: dict[str, Change], ruling: Ruling) -> bool:
    """Return whether a change adds nothing to `others`, its subject's changes by their metrics."""
    name = metrics.of_lookup(change.row.metric)
    if ruling.was_named(change):
        return False
    if is_estimate(change):  # which matters only where the counts go opposite ways
        return len(others) > 1 and len({other.is_dearer for other in others.values()}) == 1
    if change.row.unit == metrics.TICKS:  # which tell only of waiting, beyond the instructions
        running = others.get(name.replace("elapsed", "instructions"))
        return bool(running and abs(change.difference) < 2 * abs(running.difference))
    # A time is best given by its median, and a count by its mean.
    twins = {"lookup_mean": "lookup"} if change.row.unit == NS else {"lookup": "lookup_mean"}
    twin = others.get((twins | {"memory_after_lookups": "memory"}).get(name, ""))
    if twin and twin.is_dearer == change.is_dearer and (twin.worse or not change.worse):
        return True
    # An operation's misses and atomics mostly follow its instructions.
    costs = (other for other in others.values() if names.is_whole_cost(other.row))
    follows = any(cost is not change and cost.is_dearer == change.is_dearer for cost in costs)
    return follows and not change.row.function and not ruling.decides(change)


def _weight(change: Change) -> float:
    """Return the size of a change, with each kind of event weighted as in the estimate."""
    if is_estimate(change):
        return 0
    return metrics.COUNTERS.get(metrics.of_lookup(change.row.metric), 1) * abs(change.difference)


def _worth_showing(changes: list[Change], ruling: Ruling) -> list[Change]:
    moved = {
        metrics.of_lookup(change.row.metric): change
        for change in changes
        if change.differs or (change.verdict == UNJUDGED and ruling.was_asked_about(change))
    }
    kept = (change for change in moved.values() if not _repeats(change, moved, ruling))
    return sorted(kept, key=_weight, reverse=True)


def _seriousness(changes: list[Change], ruling: Ruling) -> tuple[bool, bool, float]:
    """Return a sort key that ranks what got worse highest, then lookups and packets, then size."""
    overall = list(filter(is_estimate, changes)) or [c for c in changes if c.differs]
    size = max((min(abs(change.change), 100) for change in overall), default=0)
    return any(map(ruling.is_worse, changes)), bool(changes[0].row.function), size


def _repeats_last(found: list[Subject]) -> list[Subject]:
    """Where one lookup changed by the same amount in several points, let the largest table lead.

    The others follow all the subjects that say something new.
    """

    def finding(subject: Subject) -> object:
        row, difference = subject.changes[0].row, subject.changes[0].difference
        if not row.function:
            return subject.name
        return subject.is_worse, row.family, row.function, row.metric, f"{difference:.2g}"

    leaders = [
        max(alike, key=lambda subject: subject.changes[0].row.routes)
        for alike in grouped(found, finding).values()
    ]
    names_of_leaders = {subject.name for subject in leaders}
    return leaders + [subject for subject in found if subject.name not in names_of_leaders]


def of(pair: Pair, ruling: Ruling, named: Names) -> list[Subject]:
    groups = grouped(pair.changes, lambda c: (lookup_key(c.row), named.subject(c.row)))
    found = []
    for (_, name), changes in sorted(
        groups.items(), key=lambda g: _seriousness(g[1], ruling), reverse=True
    ):
        if kept := _worth_showing(changes, ruling):
            is_better = any(change in ruling.better for change in changes)
            found.append(Subject(name, kept, any(map(ruling.is_worse, changes)), is_better))
    return found if pair.cases else _repeats_last(found)
