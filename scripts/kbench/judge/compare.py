"""Did one kernel change what another measured? The statistics of `kbench compare`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from kbench.errors import InputError
from kbench.records import KernelFacts, Manifest
from kbench.results import summary
from kbench.results.rows import LOOKUP, Row
from kbench.results.store import Run
from kbench.results.summary import MIN_BOOTS

ALPHA = 0.01  # the chance of any false verdict in a whole table
POWER = 0.8  # with which the "smallest change" would have been seen
DEFAULT_THRESHOLD_PERCENT = 1.0

SLOWER, FASTER, SAME, UNJUDGED = "slower", "faster", "no significant change", "no verdict"


@dataclass
class Change:
    """One point on two kernels. Changes are fractions: 0.05 is 5% more."""

    base: Row
    row: Row
    before: float
    after: float
    pairs: int = 0
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    smallest: float | None = None
    verdict: str = UNJUDGED
    error: float = field(default=0, repr=False)  # the standard error of the log-ratio

    @property
    def change(self) -> float:
        return self.after / self.before - 1

    @property
    def difference(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Pair:
    base: KernelFacts
    new: KernelFacts
    changes: list[Change]


@dataclass(frozen=True)
class Comparison:
    manifest: Manifest
    pairs: list[Pair]
    threshold: float
    separate: bool = False  # two runs
    warnings: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [change for pair in self.pairs for change in pair.changes]

    @property
    def regressed(self) -> bool:
        return any(change.verdict == SLOWER for change in self.changes)


def _mean(values: list[float]) -> float:
    return summary.estimate(values)[0] or 0


def _paired(base: Row, new: Row) -> Change:
    """Only boots of one round in one sitting pair up: they ran back to back."""
    earlier = {(point.sitting, point.boot): value.value or 0 for point, value in base.readings}
    rounds = (((point.sitting, point.boot), value.value or 0) for point, value in new.readings)
    pairs = [(earlier[key], value) for key, value in rounds if key in earlier]
    if len(pairs) < MIN_BOOTS:
        return Change(base, new, _mean(base.values), _mean(new.values), len(pairs))
    before, after = map(list, zip(*pairs, strict=True))
    change = Change(base, new, _mean(before), _mean(after), len(pairs))
    ratios = np.log(after) - np.log(before)
    # Medians move in the TSC's steps, and equal readings must not pass for certainty.
    step = max(value.resolution or 0 for _, value in base.readings) / change.before
    change.error = max(ratios.std(ddof=1), step / math.sqrt(6)) / math.sqrt(len(pairs))
    half = stdtrit(len(pairs) - 1, 0.975) * change.error
    change.low, change.high = math.expm1(ratios.mean() - half), math.expm1(ratios.mean() + half)
    change.p_value = float(2 * stdtr(len(pairs) - 1, -abs(ratios.mean()) / change.error))
    return change


def _direction(change: Change, threshold: float) -> str:
    if abs(change.change) < threshold or change.after == change.before:
        return SAME
    return SLOWER if change.change > 0 else FASTER


def _judge_times(changes: list[Change], threshold: float) -> None:
    """Holm: from the smallest p-value up, each must pass a looser bar, until one fails."""
    tested = sorted((c for c in changes if c.p_value is not None), key=lambda c: c.p_value or 0)
    passing = True
    for rank, change in enumerate(tested):
        passing = passing and (change.p_value or 0) <= ALPHA / (len(tested) - rank)
        change.verdict = _direction(change, threshold) if passing else SAME
        bar = stdtrit(change.pairs - 1, [1 - ALPHA / len(tested) / 2, POWER]).sum()
        change.smallest = max(threshold, math.expm1(min(bar * change.error, 50)))


def _judge_counts(changes: list[Change], threshold: float) -> None:
    for change in changes:
        change.verdict = _direction(change, threshold)
        change.smallest = threshold


def _lookups(run: Run, rows: list[Row] | None = None) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {kernel.label: [] for kernel in run.kernels}
    for one in rows or summary.rows(run):
        if one.metric == "lookup" and min(one.values, default=0) > 0:
            found[one.kernel].append(one)
    return found


def _matches(
    base: list[Row], new: list[Row], ignore: tuple[str, ...] = ()
) -> list[tuple[Row, Row]]:
    def key(one: Row) -> tuple[Any, ...]:
        return tuple(getattr(one, name) for name in LOOKUP if name not in ignore)

    by_key = {key(one): one for one in base}
    if len(by_key) < len(base):
        return []
    return [(by_key[key(one)], one) for one in new if key(one) in by_key]


def _unpaired(base: Row, new: Row) -> Change:
    return Change(base, new, _mean(base.values), _mean(new.values))


def _kernel_warnings(pairs: list[Pair]) -> Iterator[str]:
    for pair in pairs:
        for key, what in (("config_digest", "configs"), ("compiler", "compilers")):
            if getattr(pair.base, key) != getattr(pair.new, key):
                yield f"{pair.base.label} and {pair.new.label} have different {what}"


def within(run: Run, threshold: float, rows: list[Row] | None = None) -> Comparison:
    """Each kernel against the first; in a series or a history, against the one before."""
    kernels = run.kernels
    if len(kernels) < 2:
        remedy = "Give `kbench run` two --kernel options, or name a second run."
        raise InputError(f"{run.folder} has only one kernel", remedy)
    stepwise = run.manifest.mode.stepwise
    lookups = _lookups(run, rows)
    change = _paired if run.manifest.engine.timed else _unpaired
    pairs = [
        Pair(
            base,
            new,
            [change(*both) for both in _matches(lookups[base.label], lookups[new.label])],
        )
        for base, new in (pairwise(kernels) if stepwise else ((kernels[0], k) for k in kernels[1:]))
    ]
    comparison = Comparison(run.manifest, pairs, threshold, warnings=list(_kernel_warnings(pairs)))
    if not comparison.changes:
        raise InputError(f"no point of {run.folder} has two kernels", "Resume the run.")
    (_judge_times if run.manifest.engine.timed else _judge_counts)(comparison.changes, threshold)
    return comparison


def _run_warnings(first: Run, second: Run, matched: list[tuple[Row, Row]]) -> Iterator[str]:
    for section, key, what in (("machine", "cpu", "CPUs"), ("engine", "name", "engines")):
        values = [getattr(getattr(run.manifest, section), key) for run in (first, second)]
        if values[0] != values[1]:
            yield f"the runs have different {what}: {values[0]} and {values[1]}"
    if first.manifest.module != second.manifest.module:
        yield "the runs used different versions of the module"
    sets = [run.manifest.route_sets for run in (first, second)]
    if any(sets[0][a.point_name] != sets[1][b.point_name] for a, b in matched):
        yield "the runs have different route sets"
    elif any(
        getattr(first.manifest, key) != getattr(second.manifest, key)
        for key in ("seed", "patterns")
    ):
        yield "the runs have different seeds or patterns, so their destinations may differ"


def between(first: Run, second: Run, threshold: float) -> Comparison:
    """Counts get a verdict. Times do not: the machine may have changed between the runs."""
    units = [run.manifest.engine.unit for run in (first, second)]
    if units[0] != units[1]:
        cause = f"{first.folder} is in {units[0]} and {second.folder} in {units[1]}"
        raise InputError(cause, "Measure both on one engine.")
    earlier, later = _lookups(first), _lookups(second)
    pairs, matched = [], []
    for new in second.kernels:
        base = next((k for k in first.kernels if k.label == new.label), first.kernels[0])
        a, b = earlier[base.label], later[new.label]
        both = _matches(a, b, ("table",)) or _matches(a, b)
        pairs.append(Pair(base, new, [_unpaired(*two) for two in both]))
        matched += both
    if not matched:
        remedy = "Measure the same scenarios, sizes and patterns; `kbench show` prints any run."
        raise InputError("the runs have different route sets, and no point in common", remedy)
    warnings = [*_run_warnings(first, second, matched), *_kernel_warnings(pairs)]
    comparison = Comparison(second.manifest, pairs, threshold, True, warnings)
    if not first.manifest.engine.timed:
        _judge_counts(comparison.changes, threshold)
    return comparison
