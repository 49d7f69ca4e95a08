"""Choosing which changes between two kernels get a row, and putting the most serious first."""

from dataclasses import dataclass

from kbench.judge import causes
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Pair
from kbench.judge.ruling import Outcome, Ruling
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
    time: Change | None = None  # that `check` took of it, which is among `changes` too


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
    # Each line that is taken from another CPU is a miss too.
    if name in metrics.MISSES and (taken := others.get(metrics.TRANSFERS)):
        return abs(change.difference - taken.difference) <= abs(taken.difference) / 2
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


def _with_time(kept: list[Change], counts: list[Change], time: Change) -> list[Change]:
    """Put a time after its lookup's instructions, which are shown even if they have not changed."""
    means = (c for c in counts if metrics.of_lookup(c.row.metric) == "lookup_mean")
    whole = [c for c in kept if names.is_whole_cost(c.row)] or list(means)
    if kept and not names.is_whole_cost(kept[0].row):
        return [kept[0], *whole, time, *(c for c in kept[1:] if c not in whole)]
    return [*whole, time, *(c for c in kept if c not in whole)]


def _is_in_changed_code(change: Change, pair: Pair) -> bool:
    """Return whether most of a change lies in the patch's own functions."""
    return bool(pair.coverage) and any(cause.place for cause in causes.of(pair, change)[:1])


def _seriousness(changes: list[Change], pair: Pair, ruling: Ruling) -> tuple[float, ...]:
    """Return a sort key: being worse, having changed, being timed, being a call, and then size.

    Among the changes that are not worse, those in the patch's own code go before larger ones.
    """
    moved = [change for change in changes if change.differs]
    overall = list(filter(is_estimate, changes)) or list(filter(ruling.decides, moved)) or moved
    size = max((min(abs(change.change), 100) for change in overall), default=0)
    is_timed = len({change.row.engine for change in changes}) > 1
    is_worse = any(map(ruling.is_worse, changes))
    is_direct = not is_worse and any(_is_in_changed_code(change, pair) for change in moved)
    return is_worse, bool(moved), is_timed, bool(changes[0].row.function), is_direct, size


def in_conclusion(found: list[Subject], outcome: Outcome) -> Subject | None:
    """Return the subject that a verdict's first sentence is about, if it is about one."""
    if outcome is Outcome.WORSE:
        return next((subject for subject in found if subject.is_worse), None)
    if outcome is Outcome.BETTER:
        return next((subject for subject in found if subject.is_better), None)
    if outcome is Outcome.NO_WORSE:
        return next((s for s in found if any(change.differs for change in s.changes)), None)
    return None


def _repeats_last(found: list[Subject]) -> list[Subject]:
    """Where one lookup changed by the same amount in several points, let one of them lead.

    That is the timed one, or else the largest table. The others follow all the subjects that say
    something new.
    """

    def finding(subject: Subject) -> object:
        row, difference = subject.changes[0].row, subject.changes[0].difference
        if not row.function:
            return subject.name
        return subject.is_worse, row.family, row.function, row.metric, f"{difference:.2g}"

    leaders = [
        max(alike, key=lambda subject: (bool(subject.time), subject.changes[0].row.routes))
        for alike in grouped(found, finding).values()
    ]
    names_of_leaders = {subject.name for subject in leaders}
    return leaders + [subject for subject in found if subject.name not in names_of_leaders]


def of(pair: Pair, ruling: Ruling, named: Names) -> list[Subject]:
    every = [*pair.changes, *pair.times]
    groups = grouped(every, lambda c: (lookup_key(c.row), named.subject(c.row)))
    found = []
    for (_, name), changes in sorted(
        groups.items(), key=lambda g: _seriousness(g[1], pair, ruling), reverse=True
    ):
        time = next((change for change in changes if change in pair.times), None)
        counts = [change for change in changes if change is not time]
        kept = _worth_showing(counts, ruling)
        if kept := _with_time(kept, counts, time) if time else kept:
            is_better = any(change in ruling.better for change in changes)
            found.append(Subject(name, kept, any(map(ruling.is_worse, changes)), is_better, time))
    return found if pair.cases else _repeats_last(found)
