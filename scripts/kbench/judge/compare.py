"""Pairing up the figures to compare: those of a run's kernels, of its cases, or of two runs.

A case is one choice of a scenario's parameters, such as the number of rules or of ECMP paths.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from kbench.errors import InputError
from kbench.judge import coverage, noise, times
from kbench.judge.change import Change
from kbench.judge.coverage import Coverage
from kbench.results import metrics, summary
from kbench.results.records import DataChange, KernelFacts, Manifest, Params, Record, unlike
from kbench.results.rows import LOOKUP, Row, by, grouped
from kbench.results.store import Run

DEFAULT_THRESHOLD_PERCENT = 1.0

_FIGURE = (*LOOKUP, "metric")


@dataclass(frozen=True)
class Pair:
    """Two kernels that are compared, or two `cases` on one kernel, with their figures."""

    base: KernelFacts
    new: KernelFacts
    changes: list[Change]
    one_sided: list[Row] = field(default_factory=list)  # the other side has no such figure
    details: list[tuple[Row, Row]] = field(default_factory=list)  # shown, but not judged
    cases: tuple[Params, Params] | None = None  # only the keys that differ
    coverage: Coverage | None = None  # where the run knows what changed in the kernel's code
    data: DataChange | None = None
    times: list[Change] = field(default_factory=list)  # that `check` took beside its counts
    untimed: str = ""  # why times that it needed are missing

    @property
    def keys(self) -> list[str]:
        """Return the keys in which the two cases differ."""
        return [key for case in self.cases or () for key in case]


@dataclass(frozen=True)
class Comparison:
    runs: list[Run]
    pairs: list[Pair]
    threshold: float
    warnings: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)  # what makes two runs incomparable

    @property
    def manifest(self) -> Manifest:
        return self.runs[-1].manifest

    @property
    def changes(self) -> list[Change]:
        return [change for pair in self.pairs for change in pair.changes]

    @property
    def times(self) -> list[Change]:
        return [time for pair in self.pairs for time in pair.times]

    @property
    def kernels(self) -> list[KernelFacts]:
        """Return the compared kernels without repeats or, if there are none, all the run's."""
        compared = (kernel for pair in self.pairs for kernel in (pair.base, pair.new))
        return list({repr(kernel): kernel for kernel in compared}.values()) or self.manifest.kernels

    @property
    def of_cases(self) -> bool:
        """Return whether this compares the cases of one kernel, and not kernels."""
        return bool(self.pairs and self.pairs[0].cases)

    @property
    def wrong(self) -> list[Record]:
        """Return the boots in which a new kernel gave a wrong answer."""
        run = self.runs[-1]
        base = None if self.runs[1:] else run.manifest.kernels[0].label
        timed = [p for label, own in run.timed.items() for p in own.wrong if p.kernel == label]
        return [point for point in run.wrong if point.kernel != base] + timed


def _is_judged(row: Row) -> bool:
    return bool(metrics.find(row.metric).direction)


def _pair(
    kernels: tuple[KernelFacts, KernelFacts], base: list[Row], new: list[Row], *ignore: str
) -> Pair:
    """Match the rows of two sides by every column that names a figure, except `ignore`."""
    key = [name for name in _FIGURE if name not in ignore]
    earlier, later = by(base, *key), by(new, *key)
    both = [
        (earlier[figure][0], row)
        for figure, (row, *twins) in later.items()
        if not twins and len(earlier.get(figure, ())) == 1
        if earlier[figure][0].is_result and row.is_result
    ]
    matched = by([row for _, row in both], *key)
    alone = [rows[0] for figure, rows in (earlier | later).items() if figure not in matched]
    return Pair(
        *kernels,
        [Change(a, b, a.least, b.least) for a, b in both if _is_judged(b)],
        list(filter(_is_judged, alone)),
        [(a, b) for a, b in both if not _is_judged(b)],
    )


def _kernel_warnings(pairs: list[Pair]) -> Iterator[str]:
    for pair in pairs:
        both = f"{pair.base.label} and {pair.new.label}"
        if pair.base.config_digest != pair.new.config_digest:
            yield f"{both} have different configs"
        if pair.base.compiler != pair.new.compiler:
            yield f"{both} have different compilers"


def _with_times(pair: Pair, run: Run, threshold: float) -> Pair:
    """Add the medians of the pair's timed run, each with its verdict, or say why there are none."""
    timing = next((own for own in run.manifest.timings if own.kernel == pair.new.label), None)
    if not (timed := run.timed.get(pair.new.label)):
        return replace(pair, untimed=timing.obstacle or times.UNFINISHED) if timing else pair
    medians = by((r for r in summary.rows(timed) if r.metric in metrics.MEDIANS), "kernel")
    before, after = (medians.get(kernel.label, []) for kernel in (pair.base, pair.new))
    matched = _pair((pair.base, pair.new), before, after)
    for change in matched.changes:
        times.judge(change, threshold)
    untimed = "" if timed.complete else times.UNFINISHED
    if timed.failed_kernels or matched.one_sided:
        untimed = f"a lab on {timed.manifest.engine.name} gave no figure"
    return replace(pair, times=matched.changes, untimed=untimed)


def _kernel_pairs(run: Run, rows: list[Row], threshold: float) -> list[Pair]:
    """Pair each kernel with the first, or in a series or a history with the one before."""
    by_kernel, code = by(rows, "kernel"), {(c.base, c.kernel): c for c in run.manifest.code}
    pairs = []
    for base, new in run.manifest.mode.pairs(run.kernels):
        pair = _pair((base, new), by_kernel.get(base.label, []), by_kernel.get(new.label, []))
        change = code.get((base.label, new.label))
        data = next((own for own in run.manifest.data if own.kernel == new.label), None)
        pair = replace(pair, coverage=coverage.of(run, change) if change else None, data=data)
        pairs.append(_with_times(pair, run, threshold))
    return pairs


def _differing(base: Params, new: Params) -> list[str]:
    """Return the keys whose values differ between two cases."""
    return [key for key in Params({**base, **new}) if base.get(key) != new.get(key)]


def _neighbours(cases: list[Params]) -> Iterator[tuple[Params, Params]]:
    """Pair each case, for each key, with the first case that differs in that key alone.

    A case with no such neighbour is paired with the first of all.
    """
    keys = {key for case in cases for key in case}
    firsts: dict[tuple[str, Params], int] = {}
    for number, case in enumerate(cases):
        near = {firsts.setdefault((key, case.without(key)), number) for key in keys} - {number}
        if number:
            yield from ((cases[base], case) for base in sorted(near) or [0])


def _case_pairs(kernel: KernelFacts, rows: list[Row]) -> list[Pair]:
    """Pair the cases of each route set. Each density counts as a route set of its own."""
    found: dict[tuple[Params, Params], Pair] = {}
    sets = grouped(
        rows, lambda r: (r.scenario, r.family, r.table, r.routes, r.params.get("density"))
    )
    for of_set in sets.values():
        cases: dict[Params, list[Row]] = by(of_set, "params")
        for base, new in _neighbours(list(cases)):
            same = set(new) - set(_differing(base, new))
            sides = base.without(*same), new.without(*same)
            pair = found.setdefault(sides, Pair(kernel, kernel, [], cases=sides))
            matched = _pair((kernel, kernel), cases[base], cases[new], "params")
            pair.changes.extend(matched.changes)
            pair.one_sided.extend(matched.one_sided)
            pair.details.extend(matched.details)
    return list(found.values())


def within(run: Run, threshold: float, rows: list[Row] | None = None) -> Comparison:
    """Compare a run's kernels, or the cases of its one kernel. Pass `rows` if they are at hand."""
    rows = rows or summary.rows(run)
    of_one = len(run.manifest.kernels) + len(run.manifest.left_out) == 1
    pairs = _case_pairs(run.kernels[0], rows) if of_one else _kernel_pairs(run, rows, threshold)
    if of_one and not any(pair.changes for pair in pairs):
        remedy = "Give `kbench run` two --kernel options, or name a second run."
        raise InputError(f"{run.folder} has only one kernel, and one case", remedy)
    comparison = Comparison([run], pairs, threshold, list(_kernel_warnings(pairs)))
    noise.judge(comparison.changes, threshold, separate_runs=False)
    return comparison


def _differences(first: Manifest, second: Manifest, changes: list[Change]) -> Iterator[str]:
    """Yield each difference between two runs, other than the kernel, that could cause a change."""
    for change in changes:
        base, new = change.base, change.row
        if first.route_sets[base.point_name] != second.route_sets[new.point_name]:
            tables = [f"{row.routes:,} of {row.table}" for row in (base, new)]
            yield f"their routes ({' and '.join(tables)})"
        if first.patterns.get(new.pattern) != second.patterns.get(new.pattern):
            yield f"the destinations of {new.pattern}"
    for name in first.scripts.keys() & second.scripts.keys():
        if first.scripts[name] != second.scripts[name]:
            yield f"the text of {name}"
    for name in first.routers.keys() & second.routers.keys():
        if first.routers[name].digest != second.routers[name].digest:
            yield f"the snapshot of {name}"
    sides = [
        {"their seeds": str(run.seed), "their engines": run.engine.name}
        | (run.fingerprint if first.fingerprint and second.fingerprint else {"module": run.module})
        for run in (first, second)
    ]
    yield from unlike(*sides)


def between(first: Run, second: Run, threshold: float) -> Comparison:
    """Compare two runs. Counts get a verdict if only the kernels differ, and times never do."""
    units = [run.manifest.engine.unit for run in (first, second)]
    if units[0] != units[1]:
        cause = f"{first.folder} is in {units[0]} and {second.folder} in {units[1]}"
        raise InputError(cause, "Measure both on one engine.")
    earlier, later = (by(summary.rows(run), "kernel") for run in (first, second))
    pairs, bases = [], by(first.kernels, "label")
    first_base = next(iter(bases.values()))
    for new in second.kernels:
        (base,) = bases.get(new.label, first_base)
        sides = (base, new), earlier.get(base.label, []), later.get(new.label, [])
        # The other run's table may have another name, and another size.
        matches = (_pair(*sides, *ignore) for ignore in ((), ("table",), ("table", "routes")))
        pairs.append(max(matches, key=lambda pair: len(pair.changes)))
    changes = [change for pair in pairs for change in pair.changes]
    if not (changes or first.wrong or second.wrong):
        remedy = "Measure the same scenarios, sizes and patterns; `kbench show` prints any run."
        raise InputError("the runs have different route sets, and no point in common", remedy)
    if differences := list(dict.fromkeys(_differences(first.manifest, second.manifest, changes))):
        pairs = [replace(pair, details=[]) for pair in pairs]
        for change in changes:
            change.obstacle = "the runs differ in more than their kernels"
    else:
        noise.judge(changes, threshold, separate_runs=True)
    warnings = list(_kernel_warnings(pairs))
    if len(cpus := {run.manifest.machine.cpu: 0 for run in (first, second)}) > 1:
        warnings.append(f"the runs have different CPUs: {' and '.join(cpus)}")
    return Comparison([first, second], pairs, threshold, warnings, differences)
