"""The paragraphs that end a whole verdict: what was compared, how, and what could have hidden."""

from collections.abc import Iterator

from kbench.judge import chance, times
from kbench.judge.change import SAME, UNJUDGED, Change
from kbench.judge.compare import Comparison
from kbench.report.wording import captions, findings
from kbench.report.wording.figures import listed
from kbench.results import metrics
from kbench.results.records import KernelFacts
from kbench.results.rows import Row, by, grouped
from kbench.workloads.registry import USUAL

_NEARLY_ALL = 0.95


def is_nearly_all_timed(row: Row) -> bool:
    """Return whether so few destinations were left out that only the method need say so."""
    return row.timed_share >= _NEARLY_ALL


def _kernel(kernel: KernelFacts) -> str:
    origin = kernel.commit
    if not origin.startswith(f"{kernel.label} "):
        origin = f"{kernel.label}: {origin}"
    changes = [change for change in kernel.changes if change not in kernel.label]
    smp = "SMP" if kernel.smp else "not SMP"
    return ", ".join([origin, *changes, kernel.release, captions.config(kernel), smp]) + "."


def _lookups(comparison: Comparison) -> Iterator[str]:
    rows = [change.row for change in comparison.changes if change.row.function]
    if rows:
        functions = listed([f"{row.function}()" for row in rows])
        patterns = [row.pattern for row in rows if row.pattern]
        destinations = f", with {listed(patterns)} destinations" if patterns else ""
        yield f"The lookups are {functions}{destinations}."


def _percent(fraction: float) -> str:
    return f"{fraction * 100:.2g}%" if fraction < 0.1 else f"{fraction:,.0%}"


def _largest_unseen(changes: list[Change]) -> str:
    """Write the largest change that could go unreported. For a figure near 0 it is an amount."""
    shares = [c.smallest for c in changes if c.smallest and c.before >= 10 * c.noise]
    amounts = [c.noise for c in changes if c.before < 10 * c.noise]
    found = [_percent(max(shares))] if shares else []
    if amounts:
        found.append(f"{float(f'{max(amounts):.2g}'):,.12g}")
    return " or ".join(found)


def _kind(change: Change) -> str:
    """Return the name to list a figure under. All operations' lesser counts share names."""
    name = change.row.metric
    if not (operation := metrics.operation_of(name)) or name in operation.costs:
        return name
    if name.endswith(metrics.HOLD):
        return "an operation's longest hold of RTNL"
    if name.endswith("_elapsed"):
        return "an operation's ticks"
    return f"an operation's {'RCU waits' if name.endswith('waits') else name.rpartition('_')[2]}"


def _detection_limits(changes: list[Change]) -> Iterator[str]:
    """Say, for the figures that did not change, how large a change each metric could hide."""
    unchanged = [change for change in changes if change.verdict == SAME]
    own = grouped(sorted(unchanged, key=lambda change: metrics.rank(change.row.metric)), _kind)
    limits = {name: limit for name in own if (limit := _largest_unseen(own[name]))}
    groups = grouped(limits, limits.__getitem__).items()
    if under := "; ".join(f"under {limit} in {listed(names)}" for limit, names in groups):
        yield f"A change would have gone unreported if it was {under}."


def not_judged(comparison: Comparison) -> list[str]:
    """Return a phrase for each thing that lacks a verdict, with the reason."""
    changes, manifest = comparison.changes, comparison.manifest
    obstacles = grouped([c for c in changes if c.verdict == UNJUDGED], lambda c: c.obstacle)
    found = [
        f"{listed([c.row.metric for c in own])}, since {why}" for why, own in obstacles.items()
    ]
    alone = [row for pair in comparison.pairs for row in pair.one_sided]
    if alone:
        where = listed([row.scenario for row in alone])
        found.append(f"{listed([r.metric for r in alone])} in {where}, where a side has no figure")
    present = {metrics.find(row.metric).operation for row in alone + [c.row for c in changes]}
    if absent := [name for name in (metrics.LOOKUP, *USUAL) if name not in present]:
        found.append(f"{listed(absent)}, which this run did not measure")
    if any(
        pair.coverage and (pair.coverage.has_gaps or pair.coverage.is_unknown)
        for pair in comparison.pairs
    ):
        found.append("the changed code that did not run")
    found += [f"the time, since {pair.untimed}" for pair in comparison.pairs if pair.untimed]
    if not all(run.complete or run.manifest.left_out for run in comparison.runs):
        found.append("the boots that are missing from the run")
    found += [
        f"{label}, whose own change shows in the next kernel's ({cause})"
        if manifest.mode.stepwise
        else f"{label} ({cause})"
        for label, cause in manifest.left_out.items()
    ]
    return found


def _estimate(measured: set[str]) -> str:
    """Return the formula of a lookup's estimate, with the counts that the run has.

    Cache lines taken from another CPU are always named, though a run with one CPU stores none.
    """
    terms = ["instructions"] + [
        f"{weight} x {metrics.find(name).heading}"
        for name, weight in metrics.COUNTERS.items()
        if name != metrics.COUNTED_INSTRUCTIONS and name in {*measured, metrics.TRANSFERS}
    ]
    return f"The estimate is a score, and not a time: {' + '.join(terms)}."


def _steep_growth(comparison: Comparison) -> Iterator[str]:
    for own in by(comparison.changes, "row.scenario", "row.family", "row.metric").values():
        if any(change.changed for change in own):
            rows = dict.fromkeys(row for change in own for row in (change.base, change.row))
            yield from findings.steep(list(rows))


def _of_times(comparison: Comparison) -> Iterator[str]:
    """Say how the times that `check` took beside its counts were judged."""
    if not (taken := comparison.times):
        return
    engine, margin = taken[0].row.manifest.engine, max(times.MARGIN, comparison.threshold)
    rounds = sorted({time.pairs for time in taken})
    pairs = " to ".join(map(str, dict.fromkeys([rounds[0], rounds[-1]])))
    yield (
        f"Each time is a median, from {pairs} pairs of boots side by side on {engine.name}. Its "
        f"95% interval follows +-. It counts as changed only if its {1 - chance.ALPHA:.0%} "
        f"interval lies beyond {_percent(margin)}, since moving code changes a time too. "
        "Lookups and packets that have no row of time were only counted."
    )
    if unseen := [time.smallest for time in taken if time.verdict == SAME and time.smallest]:
        yield f"A time that counts as unchanged is within {_percent(max(unseen))} of its base's."
    if unsettled := sum(time.verdict == UNJUDGED for time in taken):
        yield f"No verdict was settled on {unsettled} of the {len(taken)} times."
    if engine.blind_to:
        yield f"The {engine.name} engine is blind to {engine.blind_to}."


def paragraphs(comparison: Comparison) -> Iterator[str]:
    changes, engine = comparison.changes, comparison.manifest.engine
    yield from dict.fromkeys(map(_kernel, comparison.kernels))
    yield from _lookups(comparison)
    yield from captions.timed_shares([c.row for c in changes if is_nearly_all_timed(c.row)])
    yield from _steep_growth(comparison)
    yield from _detection_limits(changes)
    if spared := "; ".join(not_judged(comparison)):
        yield f"Not judged: {spared}."
    if engine.blind_to:
        yield f"The {engine.name} engine is blind to {engine.blind_to}."
    if metrics.ESTIMATE in (measured := {metrics.of_lookup(c.row.metric) for c in changes}):
        yield "Misses are those of a model with 32 KiB of L1 and 1 MiB of L2."
        yield _estimate(measured)
    if any(change.row.unit == metrics.TICKS and change.differs for change in changes):
        yield "The lab's clock moves by a tick for each instruction, and 10^9 for a second's sleep."
    if any(change.p_value is not None for change in changes):
        yield (
            "A time counts as changed if a paired t-test says so, with Holm's correction at "
            f"{chance.ALPHA:.0%}. Its 95% interval follows +-."
        )
    yield from _of_times(comparison)
    yield f"Compiler: {listed([kernel.compiler for kernel in comparison.kernels])}."
