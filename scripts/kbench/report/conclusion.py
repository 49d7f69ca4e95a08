"""The sentence that opens a verdict, and so explains its exit status."""

from collections.abc import Iterator

from kbench.judge.change import Change
from kbench.judge.compare import Comparison
from kbench.judge.exit_status import NO_WORSE, Ruling
from kbench.report import figures
from kbench.report.figures import listed, some
from kbench.report.names import Names
from kbench.results import metrics
from kbench.results.records import Record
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
    which = f" of {some([pair.new.label for pair in ruling.idle])}"
    grazed = any(pair.coverage and pair.coverage.grazed for pair in ruling.idle)
    amount = "too little" if grazed else "none"
    yield f"{amount} of the changed code{which * (len(comparison.pairs) > 1)} ran"


def sentence(ruling: Ruling, comparison: Comparison, names: Names) -> str:
    if ruling.is_wrong:
        return f"Wrong: {_wrong(comparison.wrong)}."
    if ruling.worse:
        return f"Worse: {_worse(ruling.worse, comparison, names)}."
    if ruling.status != NO_WORSE:
        return f"Not judged: {next(_gaps(ruling, comparison))}."
    count = len(ruling.deciding)
    better = sum(change.changed for change in ruling.deciding)
    gain = f", and {better:,} got better" * bool(better)
    if any(change.is_dearer for change in ruling.deciding):
        by = f"by {comparison.threshold * 100:g}% or more"
        return f"No worse: no figure that decides got worse {by}{gain}."
    if count == 1:
        return f"No worse: the one figure that decides {'got better' if better else 'held'}."
    return f"No worse: none of the {count:,} figures that decide got worse{gain}."
