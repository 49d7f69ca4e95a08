"""Telling a change in a count or a size from chance.

A sealed lab, which is an emulated one that sees none of this machine's files, repeats exactly.
Both kernels get the same random numbers there, so one pair of boots shows the difference that the
patch makes. If that difference depends on the random numbers, boots with further seeds show how
much it varies.
"""

import math
import statistics

from scipy.special import stdtrit

from kbench.judge.change import Change
from kbench.results import growth, metrics
from kbench.results.records import INSTRUCTIONS
from kbench.results.rows import Row
from kbench.results.summary import MIN_BOOTS

ALPHA = 0.01  # the chance of a false verdict: for one count, or for any among a family of times

# So many misses can happen once in a whole sample, as when a larger frame reaches lines of the
# stack that the warm-up did not. They are no cost of each call.
_COLD_MISSES = 8


def _cold_misses_for_each(row: Row) -> float:
    """Return what cold misses could add to the figure of one lookup, packet or call."""
    if metrics.of_lookup(row.metric) not in metrics.MISSES:
        return 0
    point, _ = row.readings[0]
    for value in point.values:
        if (value.function, value.pattern) == (row.function, row.pattern) and value.samples:
            return _COLD_MISSES / (value.samples * (value.batch or 1))
    return 0


def resolution(row: Row) -> float:
    """Return the smallest difference in this figure that a verdict reports."""
    stored = (value.resolution for _, value in row.readings)
    if row.unit == metrics.TICKS:
        return next(stored) or 0
    if row.unit == metrics.BYTES:
        return max(1024, abs(row.least) / 1000)
    if row.metric.endswith(metrics.HOLD):
        return abs(row.least) / 100
    if operation := metrics.operation_of(row.metric):
        is_cost = row.metric in operation.costs
        return (
            0
            if row.metric.endswith("_waits")
            else max(growth.size(row) / 2, 0 if is_cost else abs(row.least) / 100)
        )
    if row.function:
        shown = {INSTRUCTIONS: 0.05, metrics.COUNT: 0.005}.get(row.unit, 0.5)
        return max(shown, _cold_misses_for_each(row))
    return 0


def differences(change: Change) -> list[float]:
    """Return the difference under each seed that both sides were booted with."""
    before, after = (
        {point.boot: value.value for point, value in row.readings}
        for row in (change.base, change.row)
    )
    pairs = ((before[boot], after[boot]) for boot in before.keys() & after.keys())
    return [new - old for old, new in pairs if old is not None and new is not None]


def is_exact(change: Change) -> bool:
    """Return whether every boot of both sides would give the same figures with the same seed."""
    return all(point.exact for row in (change.base, change.row) for point, _ in row.readings)


def _by_margins(change: Change) -> float | None:
    """Return the noise by the fixed margins that a run without seeds gets, or None for another."""
    sides = [[value for _, value in row.readings] for row in (change.base, change.row)]
    if (margin := sides[0][0].margin) is None:
        return None
    spread = sum(max(row.values) - min(row.values) for row in (change.base, change.row))
    before, after = (statistics.fmean(value.slack or 0 for value in side) for side in sides)
    return margin + max(spread, abs(after - before), sides[0][0].least_spread)


def _by_seeds(change: Change) -> float | None:
    """Return how far chance may have moved the difference, or None if there are too few boots.

    It also sets the change's `before` to the base's first boot, and `after` to that plus the mean
    difference.
    """
    found = differences(change)
    change.pairs = len(found)
    if not found or (any(found) and len(found) < MIN_BOOTS and not is_exact(change)):
        return None
    first_boot = min(point.boot for point, _ in change.base.readings)
    change.before = next(v.value or 0 for p, v in change.base.readings if p.boot == first_boot)
    change.after = change.before + (statistics.fmean(found) if len(set(found)) > 1 else found[0])
    if len(found) == 1 or (is_exact(change) and max(found) - min(found) <= resolution(change.base)):
        return 0
    error = statistics.stdev(found) / math.sqrt(len(found))
    return float(stdtrit(len(found) - 1, 1 - ALPHA / 2)) * error


def judge(change: Change, threshold: float) -> None:
    """Give a change in a count or a size its verdict, or note why it can have none."""
    if (noise := _by_margins(change)) is None:
        if (by_seeds := _by_seeds(change)) is None:
            change.obstacle = f"these labs do not repeat exactly, and so need --repeat {MIN_BOOTS}"
            return
        noise = max(by_seeds, resolution(change.base))
    change.decide(abs(change.difference) > noise, threshold)
    change.smallest = noise / abs(change.before) if change.before else None
    change.noise = noise
