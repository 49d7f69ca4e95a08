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

# It is set from patches that only move code. docs/check.md has their figures.
MARGIN = 0.03
TOO_NOISY = "the machine is too noisy, or the change too near the margin"

# What a kernel that is not SMP, and has no mitigations, gets for less than a router does.
_CHEAP_IF_BLIND = ("lookup_atomics", "lookup_indirect_calls")


def judge(change: Change, threshold: float) -> None:
    """Give a time its verdict, unless its rounds have not yet settled one.

    It is the same if it reads within the margin, and is surely within twice that.
    """
    if not (error := noise.t_test(change)):
        return
    margin, middle = math.log1p(max(MARGIN, threshold)), abs(math.log1p(change.change))
    half = float(stdtrit(change.pairs - 1, 1 - ALPHA / 2)) * error
    if middle - half > margin:
        change.decide(True, threshold)
    elif middle < margin and middle + half < 2 * margin:
        change.decide(False, threshold)
        change.smallest = math.expm1(middle + half)
    else:
        change.obstacle = TOO_NOISY


def is_faster(time: Change) -> bool:
    return time.changed and not time.is_dearer


def outranked(counts: list[Change], times: list[Change]) -> list[Change]:
    """Return those of one lookup's counts in whose place a surely better time decides.

    A lookup beside another CPU is never timed, so it goes by the times of its function on one.
    No time outranks a transfer, or a cost that the timed kernel does not pay in full.
    """
    row, named = counts[0].row, {metrics.of_lookup(c.row.metric): c for c in counts}
    own = [t for t in times if (t.row.family, t.row.function) == (row.family, row.function)]
    if metrics.TRANSFERS not in named:
        own = [t for t in own if (t.row.point_key, t.row.pattern) == (row.point_key, row.pattern)]
    if not (own and all(map(is_faster, own))):
        return []
    rose = any(named[name].is_dearer for name in _CHEAP_IF_BLIND if name in named)
    if rose and own[0].row.manifest.engine.blind_to:
        return []
    costs = {*metrics.LOOKUP_COSTS, *metrics.COUNTERS, metrics.ESTIMATE} - {metrics.TRANSFERS}
    return [change for name, change in named.items() if name in costs]
