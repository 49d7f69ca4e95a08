"""The sentence that opens a verdict, and so explains its exit status."""

from collections.abc import Iterator

from kbench.judge.change import Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.ruling import Outcome, Ruling
from kbench.report import captions, figures
from kbench.report.figures import listed, some
from kbench.report.names import Names
from kbench.results import metrics
from kbench.results.records import Fault, FaultKind, Record
from kbench.results.rows import lookup_key


def _wrong(points: list[Record]) -> str:
    kernels, where = listed([p.kernel for p in points]), some([p.scenario for p in points])
    return f"{kernels} gave a wrong answer in {where}"


def _worse(changes: list[Change], comparison: Comparison, names: Names) -> str:
    """Describe the worst change. Lookups and packets rank above all other figures."""
    # An estimate only sums up a lookup's counts, so it is no further figure beside them.
    estimates = {id(c) for c in changes if metrics.of_lookup(c.row.metric) == metrics.ESTIMATE}
    counted = {(c.row.kernel, lookup_key(c.row)) for c in changes if id(c) not in estimates}
    changes = [
        change
        for change in changes
        if id(change) not in estimates or (change.row.kernel, lookup_key(change.row)) not in counted
    ]
    worst = max(changes, key=lambda change: (bool(change.row.function), abs(change.change)))
    before, after = (
        figures.cost(row) if row.over else figures.amount(figure, row.unit)
        for row, figure in ((worst.base, worst.before), (worst.row, worst.after))
    )
    kernel = f" with {worst.row.kernel}" * (len(comparison.pairs) > 1)
    others = len(changes) - 1
    more = f", and {others:,} other figure{'s' * (others > 1)} got worse" * bool(others)
    name = names.of(worst.row).replace(":", ",")
    return f"{name} went from {before} to {after}{kernel}{more}"


def _gaps(ruling: Ruling, comparison: Comparison) -> Iterator[str]:
    """Yield what stands in the way of a judgement, the gravest first."""
    for run in comparison.runs:
        if run.wrong:
            yield f"the baseline {_wrong(run.wrong)}"
    if comparison.differences:
        yield f"the runs differ in {listed(comparison.differences)}"
    for fault in (fault for run in comparison.runs for fault in run.manifest.faults):
        yield f"{fault.kernel} {broken(fault).rstrip('.')}"
    if left_out := [label for run in comparison.runs for label in run.manifest.left_out]:
        yield f"{some(left_out)} could not be measured"
    if not all(run.complete for run in comparison.runs):
        yield "what is missing from the run could hide a regression"
    if unjudged := ruling.unjudged:
        own = [change.row.metric for change in unjudged if change.obstacle == unjudged[0].obstacle]
        yield f"there is no verdict on {some(own)}, since {unjudged[0].obstacle}"
    if alone := ruling.one_sided:
        where = some([row.scenario for row in alone])
        yield f"a side has no figure for {some([row.metric for row in alone])} in {where}"
    if ruling.unmeasured:
        yield f"this run has no figure for {some(ruling.unmeasured)}"
    if ruling.unfollowed:
        yield "it is unknown whether the changed code ran"
    coverages = [pair.coverage for pair in ruling.never_ran if pair.coverage]
    which = _of_kernels(ruling.never_ran, comparison)
    if not any(coverage.code.changes_code for coverage in coverages):
        yield f"this config builds none of the changed code{which}"
    amount = "too little" if any(coverage.partly_run for coverage in coverages) else "none"
    yield f"{amount} of the changed code{which} ran"


def _of_kernels(pairs: list[Pair], comparison: Comparison) -> str:
    """Name the pairs' kernels, where the comparison has several that could be meant."""
    return f" of {some([pair.new.label for pair in pairs])}" if comparison.pairs[1:] else ""


def _how_much_ran(ruling: Ruling, comparison: Comparison) -> str:
    coverages = [pair.coverage for pair in ruling.partly_ran if pair.coverage]
    parts = [part for coverage in coverages for part in coverage.parts.items()]
    are_lines = all(":" in name for name, _ in parts) and not any(c.code.unbuilt for c in coverages)
    share = f"{sum(ran for _, ran in parts):,} of the {len(parts):,}"
    which = _of_kernels(ruling.partly_ran, comparison)
    by = ""
    if any(change.is_dearer for change in ruling.deciding):
        by = f" by {comparison.threshold * 100:g}% or more"
    noun = "lines" if are_lines else "places"
    return f"{share} changed {noun}{which} ran, and no figure is worse{by}"


def broken(fault: Fault) -> str:
    """Say what a kernel did, with the first line of its error."""
    if fault.kind is FaultKind.BUILD:
        return f"does not build: {fault.error}"
    point = fault.point
    where = f"with {point.scenario} ({captions.family(point.family)})" if point else "as it boots"
    if fault.kind is FaultKind.LEAK:
        return f"leaks {where}: {fault.error}"
    verb = {FaultKind.WARNING: "warns", FaultKind.CRASH: "crashes", FaultKind.HANG: "hangs"}
    return f"{verb[fault.kind]} {where}: {fault.error}"


def sentence(ruling: Ruling, comparison: Comparison, names: Names) -> str:
    outcome = ruling.outcome
    if outcome is Outcome.BROKEN:
        fault = ruling.faults[0]
        kernel = "the patched kernel" if len(comparison.manifest.labels) == 2 else fault.kernel
        return f"Broken: {kernel} {broken(fault).rstrip('.')}."
    if outcome is Outcome.WRONG:
        return f"Wrong: {_wrong(comparison.wrong)}."
    if outcome is Outcome.WORSE:
        return f"Worse: {_worse(ruling.worse, comparison, names)}."
    if outcome is Outcome.NOT_JUDGED:
        return f"Not judged: {next(_gaps(ruling, comparison))}."
    if outcome is Outcome.PARTLY_JUDGED:
        return f"Partly judged: {_how_much_ran(ruling, comparison)}."
    if outcome is Outcome.NO_CHANGE:
        return "No change: the patch changes no machine code in this config."
    count = len(ruling.deciding)
    better = sum(change.changed for change in ruling.deciding)
    gain = f", and {better:,} got better" * bool(better)
    if any(change.is_dearer for change in ruling.deciding):
        by = f"by {comparison.threshold * 100:g}% or more"
        return f"No worse: no figure that decides got worse {by}{gain}."
    if count == 1:
        return f"No worse: the one figure that decides {'got better' if better else 'held'}."
    return f"No worse: none of the {count:,} figures that decide got worse{gain}."
