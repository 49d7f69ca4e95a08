"""Choosing the points to boot again with another seed, to show that a difference is not chance."""

from collections.abc import Iterator

from kbench.judge import chance, compare, faults
from kbench.judge.change import Change
from kbench.judge.compare import Pair
from kbench.results import metrics
from kbench.results.records import Fault, FaultKind, PointKey
from kbench.results.rows import grouped
from kbench.results.store import Run
from kbench.results.summary import MIN_BOOTS

Boot = tuple[str, PointKey, int]  # a kernel's label, a point, and the number of the seed

MOST_SEEDS = 6


def _moved(pair: Pair) -> list[Change]:
    """Return the costs that differ under some seed: lookups and packets first, then by size."""
    found = [
        change
        for change in pair.changes
        if change.metric.decides and not metrics.is_timed(change.row.unit)
        if any(abs(each) > chance.resolution(change.base) for each in chance.differences(change))
    ]
    return sorted(found, key=lambda c: (bool(c.row.function), abs(c.change)), reverse=True)


def _shows_chance(change: Change) -> bool:
    """Return whether the labs do not repeat exactly, or several seeds show no clear change."""
    found = chance.differences(change)
    return not chance.is_exact(change) or (len(found) > 1 and not change.differs)


def _ran_no_changed_code(change: Change, pair: Pair) -> bool:
    """Return whether an operation's count moved although it entered no function of the patch."""
    operation = metrics.operation_of(change.row.metric)
    if not (pair.coverage and operation and change.row.metric in operation.costs):
        return False
    return not any(value.lines for row in (change.base, change.row) for _, value in row.readings)


def _one_of_each_kind(moved: list[Change], threshold: float) -> Iterator[Change]:
    """Yield the first change, and one for each kind of cost that reaches the threshold.

    A point that is already chosen is preferred, since it needs no further boot.
    """
    large = [change for change in moved if abs(change.change) >= threshold]
    points = {moved[0].row.point_key}
    yield moved[0]
    kinds = grouped(
        large, lambda c: (bool(c.row.function), c.row.unit, c.metric.column, c.difference > 0)
    )
    for of_kind in kinds.values():
        change = next((change for change in of_kind if change.row.point_key in points), of_kind[0])
        points.add(change.row.point_key)
        yield change


def _needs_another_seed(change: Change, pair: Pair, threshold: float) -> bool:
    """Two seeds may share their luck, so a large change with no cause in sight gets a third."""
    seeds = len(chance.differences(change))
    is_unexplained = change.changed and _ran_no_changed_code(change, pair)
    if seeds < (2 if chance.is_exact(change) and not is_unexplained else MIN_BOOTS):
        return True
    return seeds < MOST_SEEDS and not change.differs and abs(change.change) >= threshold


def _for_a_leak(run: Run, pair: Pair, found: list[Fault]) -> set[Boot]:
    """Return the next boots of the point with the largest leak, until several seeds have shown it.

    Two kernels that draw other random numbers can end a few objects apart, as when a workqueue
    starts a thread in only one. That leak is gone under another seed, and the next gets its turn.
    """
    leaks = (
        fault.point
        for fault in found
        if fault.kind is FaultKind.LEAK and fault.kernel == pair.new.label
        if fault not in run.manifest.faults
    )
    if not (point := next(leaks, None)):
        return set()
    seed = sum((boot.kernel, boot.point_key) == (pair.new.label, point) for boot in run.points)
    if seed >= MIN_BOOTS:
        return set()
    return {(kernel.label, point, seed) for kernel in (pair.base, pair.new)}


def wanted(run: Run, threshold: float) -> set[Boot]:
    """Return the boots that are still needed.

    If chance moves a metric in one point, every point in which that metric moved is confirmed.
    So is each operation that moved without running the patch.
    """
    boots, found = set(), faults.only_patched(run)
    for pair in compare.within(run, threshold).pairs:
        boots |= _for_a_leak(run, pair, found)
        if not (moved := _moved(pair)):
            continue
        by_chance = {change.row.metric for change in moved if _shows_chance(change)}
        suspects = [
            change
            for change in moved
            if change.row.metric in by_chance or _ran_no_changed_code(change, pair)
        ]
        for change in [*_one_of_each_kind(moved, threshold), *suspects]:
            if _needs_another_seed(change, pair, threshold):
                seed = len(chance.differences(change))
                boots |= {
                    (kernel.label, change.row.point_key, seed) for kernel in (pair.base, pair.new)
                }
    return boots - {(point.kernel, point.point_key, point.boot) for point in run.points}
