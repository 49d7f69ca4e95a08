"""What a comparison says, as sentences and lines of a table. `formats` lays them out."""

from collections.abc import Iterator
from dataclasses import dataclass

from kbench.judge import noise
from kbench.judge.change import SAME, UNJUDGED, Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.ruling import Gate
from kbench.report import brief, captions, code, conclusion, counters, figures, findings, repeat
from kbench.report.figures import listed
from kbench.report.names import Names
from kbench.results import checks, metrics
from kbench.results.records import KernelFacts, Mode
from kbench.results.rows import by, grouped
from kbench.workloads.base import SCRIPT
from kbench.workloads.registry import USUAL

HEADINGS = ("", "before", "after", "", "change", "", "95% interval")


@dataclass(frozen=True)
class Step:
    before: str
    after: str
    lines: list[list[str]]  # under HEADINGS
    unchanged: str
    remarks: list[str]
    functions: tuple[str, list[list[str]]]  # a sentence, and lines under counters.HEADINGS


@dataclass(frozen=True)
class Verdict:
    opening: list[str]  # the conclusion, and each wrong answer
    subject: str
    steps: list[Step]
    closing: list[str]
    commands: list[list[str]]


def _kernel(kernel: KernelFacts) -> str:
    changes = [change for change in kernel.changes if change not in kernel.label]
    config = f"{captions.config(kernel)}, {'SMP' if kernel.smp else 'not SMP'}"
    label = f"{kernel.label}: " * (not kernel.commit.startswith(f"{kernel.label} "))
    return ", ".join([label + kernel.commit, *changes, kernel.release, config])


def _subject(comparison: Comparison, names: Names) -> Iterator[str]:
    manifest = comparison.manifest
    engine, kbench = manifest.engine, f"kbench {manifest.kbench}"
    if not engine.timed:
        yield f"{kbench} counted instructions (insns) in QEMU, with its {engine.name} engine."
    else:
        pairs = max((change.pairs for change in comparison.changes), default=0)
        boots = f", over {pairs} pairs of boots" * (pairs > 1)
        where = f"its {engine.name} engine on {captions.cpu(manifest)}"
        yield f"{kbench} took these times with {where}{boots}."
    if comparison.of_cases:
        yield f"The kernel is {_kernel(comparison.pairs[0].new)}."
    yield from names.sentences()
    yield from captions.timed_shares([change.row for change in comparison.changes])


def _line(change: Change, name: str) -> list[str]:
    scale = figures.scale([change.before, change.after], change.row.unit)
    bounds = [f"{bound:+.0%}" for bound in (change.low, change.high) if bound is not None]
    sides = (change.base, change.before), (change.row, change.after)
    cells = [figures.over(row, scale) if row.over else scale(figure) for row, figure in sides]
    percent = "" if change.base.over or change.row.over else figures.percent(change.change)
    return [name, *cells, scale.unit, percent, change.verdict, " to ".join(bounds)]


def _limit(fraction: float) -> str:
    return f"{fraction * 100:.2g}%" if fraction < 0.1 else f"{fraction:,.0%}"


def _hidden(changes: list[Change]) -> str:
    """Write the largest change that could go unreported. For a count near 0 it is an amount."""
    metric = changes[0].metric
    may_be_tiny = metric.unit == metrics.COUNT or metric.name.endswith(metrics.HOLD)
    least = 10 * metric.noise.amount if may_be_tiny or metric.operation == SCRIPT else 0
    large = [c.smallest or 0 for c in changes if c.before > least]
    small = [
        (c.smallest or 0) * c.before or metric.noise.amount for c in changes if c.before <= least
    ]
    shares = [_limit(max(large))] if any(large) else []
    amounts = [f"{float(f'{max(small):.2g}'):,g}"] if any(small) else []
    return " or ".join(shares + amounts)


def _kind(change: Change) -> str:
    """Return the name to list a figure under. All operations' lesser counts share names."""
    name = change.row.metric
    if not (operation := metrics.operation_of(name)) or name in operation.costs:
        return name
    if name.endswith(metrics.HOLD):
        return "an operation's longest hold of RTNL"
    return f"an operation's {'RCU waits' if name.endswith('waits') else name.rpartition('_')[2]}"


def _unchanged(changes: list[Change], others: bool) -> str:
    """Sum up the unchanged figures, with the largest change that each metric could hide."""
    if not changes:
        return ""
    own = grouped(sorted(changes, key=lambda c: metrics.rank(c.row.metric)), _kind)
    limits = {name: limit for name in own if (limit := _hidden(own[name]))}
    groups = grouped(limits, limits.__getitem__).items()
    which = f"None of the {'other ' * others}{len(changes):,} figures changed"
    if not changes[1:]:
        which = f"The {'other ' * others}figure did not change"
    under = "; ".join(f"under {limit} in {listed(names)}" for limit, names in groups)
    return f"{which}." + f" A change would have gone unreported if it was {under}." * bool(under)


def _followers(changes: list[Change]) -> Iterator[Change]:
    """Yield each lesser count of an operation whose cost changed in the same direction."""
    moved = {(c.row.point_key, c.row.metric, c.is_dearer) for c in changes if c.differs}
    for change in changes:
        row, operation = change.row, metrics.operation_of(change.row.metric)
        costs = operation.costs if operation and not change.metric.operation else ()
        if any((row.point_key, cost, change.is_dearer) in moved for cost in costs):
            yield change


def _step(pair: Pair, comparison: Comparison, gate: Gate, names: Names) -> Step:
    """Describe one pair: its changes, and any figure that was asked about but not judged."""
    asked = {id(change) for change in pair.changes if gate.covers(change.row, comparison)}
    shown = [c for c in pair.changes if c.differs or (c.verdict == UNJUDGED and id(c) in asked)]
    # Where only the instructions moved, the estimate would say the same again.
    moved = {metrics.of_lookup(change.row.metric) for change in shown}
    if "lookup_mean" in moved and moved.isdisjoint(metrics.COUNTERS):
        named = asked if gate.names else set()
        shown = [c for c in shown if not c.row.metric.endswith("_estimate") or id(c) in named]
    # An operation's misses and atomics mostly follow its instructions.
    hidden = set(map(id, _followers(pair.changes))) - asked
    shown = [c for c in shown if id(c) not in hidden]
    same = [change for change in pair.changes if change.verdict == SAME]
    sides = [_kernel(pair.base), _kernel(pair.new)]
    before, after = [str(case) or "the defaults" for case in pair.cases or ()] or sides
    lines = [_line(change, names.of(change.row, *pair.keys)) for change in shown]
    unchanged = _unchanged(same, bool(lines))
    remarks = [*counters.trade_offs(pair, names), *counters.operations(pair, names)]
    remarks += [
        *counters.sources(pair, names),
        *(code.gaps(pair.coverage) if pair.coverage else ()),
    ]
    return Step(before, after, lines, unchanged, remarks, counters.function_table(pair, names))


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
    if any(pair.coverage and any(code.gaps(pair.coverage)) for pair in comparison.pairs):
        found.append("the changed code that did not run")
    if not all(run.complete or run.manifest.left_out for run in comparison.runs):
        found.append("the boots that are missing from the run")
    found += [
        f"{label}, whose own change shows in the next kernel's ({cause})"
        if manifest.mode.stepwise
        else f"{label} ({cause})"
        for label, cause in manifest.left_out.items()
    ]
    return found


def _culprits(comparison: Comparison) -> Iterator[str]:
    for worse in (True, False):
        for pair in comparison.pairs:
            moved = [c for c in pair.changes if c.changed and c.worse == worse]
            if moved:
                which = listed([change.row.metric for change in moved])
                yield f"{'Worse' if worse else 'Better'} from {pair.new.commit}: {which}."


def _closing(comparison: Comparison) -> Iterator[str]:
    if comparison.manifest.mode is Mode.SERIES:
        yield from _culprits(comparison)
    for own in by(comparison.changes, "row.scenario", "row.family", "row.metric").values():
        if any(change.changed for change in own):
            yield from findings.steep(list({row: 0 for c in own for row in (c.base, c.row)}))
    engine = comparison.manifest.engine
    blind = f" The {engine.name} engine is blind to {engine.blind_to}." * bool(engine.blind_to)
    spared = "; ".join(not_judged(comparison))
    yield (f"Not judged: {spared}." if spared else "No measurement was left out.") + blind
    if any(change.row.metric == metrics.ESTIMATE for change in comparison.changes):
        weights = counters.weights({change.row.metric for change in comparison.changes})
        yield f"Misses are those of a model with 32 KiB of L1 and 1 MiB of L2. {weights}"
    if any(change.p_value is not None for change in comparison.changes):
        yield (
            "A time counts as changed if a paired t-test says so, with Holm's correction at "
            f"{noise.ALPHA:.0%}."
        )
    kernels = [kernel for pair in comparison.pairs for kernel in (pair.base, pair.new)]
    kernels = kernels or comparison.manifest.kernels
    yield f"Compiler: {listed([kernel.compiler for kernel in kernels])}."


def verdict(comparison: Comparison, gate: Gate) -> Verdict:
    names = Names([row for change in comparison.changes for row in (change.row, change.base)])
    judged = not comparison.of_cases
    concluded = conclusion.sentence(gate.rule(comparison), comparison, names) if judged else ""
    if comparison.manifest.chose_points:
        concluded = brief.first_sentence(comparison, gate.rule(comparison))
    return Verdict(
        [concluded] * judged
        + [text for run in comparison.runs for text in checks.wrong_answers(run)],
        " ".join(_subject(comparison, names)),
        [_step(pair, comparison, gate, names) for pair in comparison.pairs],
        list(_closing(comparison)),
        list(repeat.commands(comparison, gate)),
    )
