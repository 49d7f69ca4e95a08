"""The first sentence of a verdict, which gives the reason for its exit status."""

from collections.abc import Iterator

from kbench.judge.change import Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.ruling import Outcome, Ruling
from kbench.report.verdict import names, units
from kbench.report.verdict.names import Names
from kbench.report.verdict.subjects import Subject, in_conclusion, is_estimate
from kbench.report.wording import captions, figures
from kbench.report.wording.figures import listed, some
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, Failure, Fault, FaultKind, Record

_VERBS = {
    FaultKind.WARNING: "warns",
    FaultKind.CRASH: "crashes",
    FaultKind.HANG: "hangs",
    FaultKind.LEAK: "leaks",
}


def _wrong(points: list[Record]) -> str:
    kernels, where = listed([p.kernel for p in points]), some([p.scenario for p in points])
    return f"{kernels} gave a wrong answer in {where}"


def _singular(noun: str) -> str:
    noun = noun.replace("waits ", "wait ")
    return noun.removesuffix("es") if noun.endswith("misses") else noun.removesuffix("s")


def _amount(change: Change) -> str:
    """Say by how much a figure changed, such as "23 more instructions" or "9.4% longer"."""
    row, size, rose = change.row, abs(change.difference), change.difference > 0
    if row.unit == metrics.RATE:
        return f"{abs(change.change):.1%} {'less' if rose else 'more'} time"
    if metrics.is_timed(row.unit):
        return f"{abs(change.change):.1%} {'more' if rose else 'less'} time"
    if row.unit == metrics.BYTES:
        return f"{figures.amount(size, row.unit)} {'more' if rose else 'less'} memory"
    if row.unit == metrics.TICKS:
        where = (
            "in one hold of RTNL" if row.metric.endswith("_rtnl_elapsed") else "of the lab's clock"
        )
        return f"{units.rounded(size / 1e6)} million {'more' if rose else 'fewer'} ticks {where}"
    count, each = units.items(row) or (1, "")
    number = units.rounded(size / count)
    noun = "points in the estimate" if is_estimate(change) else names.counted(row) or INSTRUCTIONS
    if row.metric.endswith(metrics.HOLD):
        noun = "instructions in one hold of RTNL"
    elif number == "1":
        noun = _singular(noun)
    if metrics.of_lookup(row.metric) == metrics.TRANSFERS:
        noun = f"cache {'line' if number == '1' else 'lines'} from another CPU"
    amount = f"{number} {'more' if rose else 'fewer'} {noun}"
    return f"{amount} for each {each}" if each else amount


def _clause(changes: list[Change], named: Names) -> str:
    """Say how one lookup or operation changed.

    The clause gives the first figure, and also one that moved the other way if there is one.
    """
    counts = [change for change in changes if not is_estimate(change)] or changes
    against = [change for change in counts if change.is_dearer != counts[0].is_dearer]
    row, amounts = counts[0].row, " but ".join(map(_amount, [counts[0], *against[:1]]))
    setting, family = named.setting(row), captions.family(row.family)
    if operation := metrics.operation_of(row.metric):
        if row.over or counts[0].base.over:
            amounts = "over its limit" if row.over else "no longer over its limit"
        who = family if named.has_family(row) else "the kernel"
        return f"with {setting}, {who} takes {amounts} to {operation.description}"
    if row.function:
        return f"with {setting}, {names.call_in_a_sentence(row)} takes {amounts}"
    return f"with {setting}, the {family} table has {amounts}"


def _failed(failure: Failure, points: list[Record]) -> str:
    """Say which point failed on which kernel, and whether another kernel got through it."""
    point, kernel = failure.point, failure.kernel
    sound = {record.kernel for record in points if record.point_key == point}
    where = f"{point.scenario} ({captions.family(point.family)}) failed on {kernel}"
    if kernel in sound:
        where += " in some of its boots"
    elif sound:
        where += f", and not on {some(sorted(sound))}"
    return f"{where}: {failure.cause.rstrip('.')}"


def _gaps(ruling: Ruling, comparison: Comparison) -> Iterator[str]:
    """Yield each reason why the comparison cannot be judged, the most serious first."""
    for run in comparison.runs:
        if run.wrong:
            yield f"the baseline {_wrong(run.wrong)}"
    if comparison.differences:
        yield f"the runs differ in {listed(comparison.differences)}"
    for fault in (fault for run in comparison.runs for fault in run.manifest.faults):
        yield f"{fault.kernel} {broken(fault)}"
    if left_out := [label for run in comparison.runs for label in run.manifest.left_out]:
        yield f"{some(left_out)} could not be measured"
    for run in comparison.runs:
        yield from (_failed(failure, run.points) for failure in run.manifest.failures)
    if not all(run.complete for run in comparison.runs):
        yield "what is missing from the run could hide a regression"
    if unjudged := ruling.unjudged:
        metric_names = [
            change.row.metric for change in unjudged if change.obstacle == unjudged[0].obstacle
        ]
        yield f"there is no verdict on {some(metric_names)}, since {unjudged[0].obstacle}"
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
    """Return " of" and the names of the pairs' new kernels, or "" if only one pair was compared."""
    return f" of {some([pair.new.label for pair in pairs])}" if comparison.pairs[1:] else ""


def _how_much_ran(ruling: Ruling, comparison: Comparison) -> str:
    """Say how many of the changed lines ran, for a patch that was only partly judged."""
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


def untimed(reason: str) -> str:
    return f"the time has no verdict, since {reason}"


def broken(fault: Fault) -> str:
    """Say how a kernel failed, such as by a crash, with the first line of its error."""
    error, point = fault.error.rstrip("."), fault.point
    if fault.kind is FaultKind.BUILD:
        return f"does not build: {error}"
    where = f"with {point.scenario} ({captions.family(point.family)})" if point else "as it boots"
    return f"{_VERBS[fault.kind]} {where}: {error}"


def _of_figures(
    comparison: Comparison, ruling: Ruling, subjects: list[list[Subject]], named: Names
) -> str:
    """Return the sentence for a comparison that was fully judged.

    `subjects` has a list for each pair of kernels.
    """
    outcome = ruling.outcome
    for pair, of_pair in zip(comparison.pairs, subjects, strict=True):
        if subject := in_conclusion(of_pair, outcome):
            changes = [change for change in subject.changes if change.differs]
            if outcome is Outcome.WORSE:
                changes.sort(key=lambda change: (not change.is_dearer, not ruling.is_worse(change)))
            elif outcome is Outcome.BETTER:
                changes.sort(key=lambda change: (change.is_dearer, change is not subject.time))
            opening = outcome.value
            if outcome is Outcome.NO_WORSE and any(change.worse for change in changes):
                opening += " by the figures that decide"
            elif outcome is Outcome.NO_WORSE and changes[0].is_dearer:
                opening += f" by {comparison.threshold * 100:g}% or more"
            if comparison.pairs[1:]:
                opening += f" in {pair.new.label}"
            return f"{opening}: {_clause(changes, named)}."
    if comparison.manifest.chose_points:
        return "No worse: the changed code ran, and no figure changed."
    return "No worse: no figure changed."


def sentence(
    comparison: Comparison, ruling: Ruling, subjects: list[list[Subject]], named: Names
) -> str:
    outcome = ruling.outcome
    if outcome is Outcome.BROKEN:
        fault = ruling.faults[0]
        kernel = "the patched kernel" if len(comparison.manifest.labels) == 2 else fault.kernel
        return f"Broken: {kernel} {broken(fault)}."
    if outcome is Outcome.WRONG:
        return f"Wrong: {_wrong(comparison.wrong)}."
    if outcome is Outcome.NOT_JUDGED:
        return f"Not judged: {next(_gaps(ruling, comparison))}."
    if outcome is Outcome.PARTLY_JUDGED and not ruling.partly_ran:
        return f"Partly judged: no count is worse, but {untimed(ruling.untimed[0])}."
    if outcome is Outcome.PARTLY_JUDGED:
        return f"Partly judged: {_how_much_ran(ruling, comparison)}."
    if outcome is Outcome.NO_CHANGE:
        return "No change: the patch changes no machine code in this config."
    return _of_figures(comparison, ruling, subjects, named)
