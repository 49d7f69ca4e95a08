"""Judging the times that `kbench check` takes of the lookups and packets that run a patch's code.

Any patch moves code, and that alone changes a time. So a time is worse or better only if its whole
interval lies beyond a margin. Rounds are added until that is settled.
"""

import math

from scipy.special import stdtrit

from kbench.judge import noise
from kbench.judge.chance import ALPHA
from kbench.judge.change import Change
from kbench.results import metrics
from kbench.results.rows import LookupKey, lookup_key

# It is set from patches that only move code. docs/check.md has their figures.
MARGIN = 0.05
UNFINISHED = "the timed run did not finish"
_TOO_NOISY = "the machine is too noisy, or the change too near the margin"

# What a kernel that is not SMP, and has no mitigations, gets for less than a router does.
_CHEAP_IF_BLIND = ("lookup_atomics", "lookup_fences", "lookup_indirect_calls")
_ALIKE = 0.01  # two estimates that rose by no more than this apart rose alike

Lookups = dict[LookupKey, list[Change]]  # the counts of each, by its key


def judge(change: Change, threshold: float) -> None:
    """Give a time its verdict, unless its rounds have not yet settled one.

    It is the same if it reads within the margin, and is surely within twice that.
    """
    if not (error := noise.t_test(change)):
        change.obstacle = UNFINISHED
        return
    margin, middle = math.log1p(max(MARGIN, threshold)), abs(math.log1p(change.change))
    half = float(stdtrit(change.pairs - 1, 1 - ALPHA / 2)) * error
    if middle - half > margin:
        change.decide(True, threshold)
    elif middle < margin and middle + half < 2 * margin:
        change.decide(False, threshold)
        change.smallest = math.expm1(middle + half)
    else:
        change.obstacle = _TOO_NOISY


def is_faster(time: Change) -> bool:
    return time.changed and not time.is_dearer


def _estimate_change(counts: list[Change]) -> float:
    estimates = (c for c in counts if metrics.of_lookup(c.row.metric) == metrics.ESTIMATE)
    return next((estimate.change for estimate in estimates), math.inf)


def _standing_for(counts: list[Change], every: Lookups, times: list[Change]) -> list[Change]:
    """Return the times that speak for a lookup: its own, or for two CPUs those of one.

    A lookup beside another CPU is never timed. It goes by the same function on one CPU, unless
    its estimate rose by more than that one's did.
    """
    row = counts[0].row
    if all(metrics.of_lookup(count.row.metric) != metrics.TRANSFERS for count in counts):
        return [time for time in times if lookup_key(time.row) == lookup_key(row)]
    alike = [t for t in times if (t.row.family, t.row.function) == (row.family, row.function)]
    rises = [_estimate_change(every[lookup_key(time.row)]) for time in alike]
    return alike if rises and _estimate_change(counts) <= max(rises) + _ALIKE else []


def outranked(counts: list[Change], every: Lookups, times: list[Change]) -> list[Change]:
    """Return those of one lookup's counts in whose place a surely better time decides.

    No time outranks a transfer, or a cost that the timed kernel does not pay in full.
    """
    named = {metrics.of_lookup(count.row.metric): count for count in counts}
    own = _standing_for(counts, every, times)
    if not (own and all(map(is_faster, own))):
        return []
    rose = any(named[name].is_dearer for name in _CHEAP_IF_BLIND if name in named)
    if rose and own[0].row.manifest.engine.blind_to:
        return []
    costs = {*metrics.LOOKUP_COSTS, *metrics.COUNTERS, metrics.ESTIMATE} - {metrics.TRANSFERS}
    return [change for name, change in named.items() if name in costs]
