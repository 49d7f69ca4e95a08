"""Telling a change from noise. Times get a t-test here, and chance.py judges counts and sizes."""

import math

import numpy as np
from scipy.special import stdtr, stdtrit

from kbench.judge import chance
from kbench.judge.chance import ALPHA
from kbench.judge.change import Change
from kbench.results import metrics, summary
from kbench.results.records import Value
from kbench.results.rows import Row, grouped
from kbench.results.summary import MIN_BOOTS

POWER = 0.8  # the probability of detecting a change as large as `Change.smallest`

_LEAST_ERROR = 1e-9
_WELL_WITHIN = 0.5  # a figure under this share of its limit is far below it


def _mean(values: list[float]) -> float:
    return summary.estimate(values)[0] or 0


def _paired_means(base: Value, new: Value) -> tuple[float, float]:
    """Return a figure for each of two labs that took turns, each timing a slice of its samples.

    If the machine changes its speed between the two slices of a turn, their ratio is an outlier.
    So the figures are the geometric means of the half of the turns whose ratios lie in the middle.
    """
    sides = base.slice_medians or [], new.slice_medians or []
    if not 0 < len(sides[0]) == len(sides[1]) or np.min(sides) <= 0:
        return base.value or 0, new.value or 0
    logarithms, cut = np.log(sides), len(sides[0]) // 4
    kept = np.argsort(logarithms[1] - logarithms[0])[cut : len(sides[0]) - cut]
    before, after = np.exp(logarithms[:, kept].mean(axis=1))
    return float(before), float(after)


def _pairs(base: Row, new: Row) -> list[tuple[float, float]]:
    """Return both figures of each pair of boots that were measured together, in one round."""
    earlier = {(point.session, point.boot): value for point, value in base.readings}
    both = ((earlier.get((point.session, point.boot)), value) for point, value in new.readings)
    pairs = (_paired_means(a, b) for a, b in both if a)
    return [pair for pair in pairs if min(pair) > 0]


def t_test(change: Change) -> float | None:
    """Run a paired t-test. Return the standard error, or None if there are too few pairs."""
    pairs = _pairs(change.base, change.row)
    change.pairs = count = len(pairs)
    if count < MIN_BOOTS:
        change.obstacle = f"a time needs {MIN_BOOTS} pairs of boots, which --repeat gives"
        return None
    before, after = map(list, zip(*pairs, strict=True))
    change.before, change.after = _mean(before), _mean(after)
    ratios = np.log(after) - np.log(before)
    # Medians move in the TSC's steps, and equal readings must not pass for certainty.
    step = max(value.resolution or 0 for _, value in change.base.readings) / change.before
    error = float(max(ratios.std(ddof=1), step / math.sqrt(6), _LEAST_ERROR) / math.sqrt(count))
    half = stdtrit(count - 1, 0.975) * error
    change.low, change.high = math.expm1(ratios.mean() - half), math.expm1(ratios.mean() + half)
    change.p_value = float(2 * stdtr(count - 1, -abs(ratios.mean()) / error))
    return error


def _holm(changes: list[Change], threshold: float) -> None:
    """Judge times by Holm's method: from the smallest p-value up, until one test fails."""
    tested = [(change, error) for change in changes if (error := t_test(change))]
    passing = True
    for rank, (change, error) in enumerate(sorted(tested, key=lambda test: test[0].p_value or 0)):
        passing = passing and (change.p_value or 0) <= ALPHA / (len(tested) - rank)
        change.decide(passing, threshold)
        bar = stdtrit(change.pairs - 1, [1 - ALPHA / len(tested) / 2, POWER]).sum()
        change.smallest = max(threshold, math.expm1(min(bar * error, 50)))


def _past_the_limit(change: Change, threshold: float) -> None:
    """Call a side slower if most of its boots passed a limit that the other stayed far below."""
    over, within = sorted((change.base, change.row), key=lambda row: not row.over)
    limit = over.over or 0
    if (
        within.over
        or 2 * len(over.values) >= over.boots
        or max(within.values) > _WELL_WITHIN * limit
    ):
        change.obstacle = "it passed its limit, which time_limit raises"
    else:
        change.before, change.after = (row.over or row.figure for row in (change.base, change.row))
        change.decide(True, threshold)


def judge(changes: list[Change], threshold: float, separate_runs: bool) -> None:
    """Give each change its verdict, or note why it can have none."""
    times = []
    for change in changes:
        shared = any(row.manifest.engine.shared for row in (change.base, change.row))
        if change.row.metric in metrics.MEMORY_TOTALS and shared:
            change.obstacle = "other programs use the running kernel's memory too"
        elif (change.base.over or change.row.over) and not (
            separate_runs and metrics.is_timed(change.row.unit)
        ):
            _past_the_limit(change, threshold)
        elif not metrics.is_timed(change.row.unit):
            chance.judge(change, threshold)
        elif separate_runs:
            change.obstacle = (
                "these are separate runs, and the machine may have changed between them; "
                "give both kernels to one `kbench run`"
            )
        else:
            times.append(change)
    # The medians of lookups and packets get a Holm correction of their own, so that measuring
    # more metrics does not make a change in them harder to detect.
    for family in grouped(times, lambda change: change.row.metric in metrics.MEDIANS).values():
        _holm(family, threshold)
