"""Building the full verdict from a comparison of kernels and the ruling on it."""

import re
from collections.abc import Iterator

from kbench.judge.change import SAME
from kbench.judge.compare import Comparison, Pair
from kbench.judge.ruling import Outcome, Ruling
from kbench.report.verdict import code, conclusion, data, method, repeat, rows, subjects
from kbench.report.verdict.model import Step, Verdict
from kbench.report.verdict.names import Names
from kbench.report.verdict.subjects import Subject
from kbench.report.wording import captions, figures
from kbench.report.wording.figures import listed
from kbench.results import checks, metrics
from kbench.results.records import INSTRUCTIONS, SYNTHETIC, Fault, FaultKind, KernelFacts, Mode


def _of_commit(pair: Pair, ruling: Ruling) -> str:
    """Name a commit of a series, with "Worse from" or "Better from" if it changed the result."""
    commit = pair.new.commit if pair.new.commit.startswith(pair.new.label) else pair.new.label
    changes = [*pair.changes, *pair.times]
    if any(map(ruling.is_worse, changes)):
        return f"Worse from {commit}"
    is_broken = any(fault.kernel == pair.new.label for fault in ruling.faults)
    if not is_broken and any(change in ruling.better for change in changes):
        return f"Better from {commit}"
    return commit


def _title(pair: Pair, comparison: Comparison, ruling: Ruling) -> str:
    if pair.cases:
        return " to ".join(str(case) or "the defaults" for case in pair.cases)
    if comparison.manifest.mode is Mode.SERIES:
        return _of_commit(pair, ruling)
    if comparison.manifest.mode.of_commits:
        return ""
    if comparison.runs[1:]:
        return f"{pair.base.label} in the first run to {pair.new.label} in the second"
    return f"{pair.base.label} to {pair.new.label}"


def _remarks(pair: Pair, ruling: Ruling) -> Iterator[str]:
    if pair.untimed and (ruling.outcome is not Outcome.PARTLY_JUDGED or ruling.partly_ran):
        yield f"It was not timed, since {pair.untimed}."
    if ruling.untimed and ruling.outcome is Outcome.PARTLY_JUDGED and (pair.untimed or pair.times):
        if ruling.partly_ran and not pair.untimed:
            yield f"Also, {conclusion.untimed(ruling.untimed[0])}."
        yield "--no-time goes by the counts alone."
    if coverage := pair.coverage:
        if not (coverage.code.changes_code or coverage.code.unbuilt):
            yield "It changes no machine code."
        if coverage.is_unknown:
            yield "Some work could not be followed, so it is unknown whether all changed code ran."
    yield from captions.timed_shares(
        [c.row for c in pair.changes if not method.is_nearly_all_timed(c.row)]
    )
    left_out = [
        row.figure for _, row in pair.details if row.metric == metrics.LEFT_OUT and row.is_users
    ]
    if left_out:
        most = figures.amount(max(left_out), INSTRUCTIONS)
        yield f"The script's count leaves out {most}, which start programs and read files."


def _of_pair(pair: Pair, title: str, shown: list[Subject], ruling: Ruling) -> Step:
    # The figures say nothing of a patch that has no code, or whose code did not run.
    coverage = pair.coverage
    counts_unchanged = not coverage or (
        coverage.code.changes_code and not coverage.nothing_changed_ran
    )
    in_rows = {change for subject in shown for change in subject.changes}
    unchanged = [c for c in pair.changes if c.verdict == SAME and c not in in_rows]
    return Step(
        title=title,
        rows=list(rows.of(pair, shown, ruling)),
        unchanged_figures=len(unchanged) if counts_unchanged else 0,
        remarks=list(_remarks(pair, ruling)),
        lists=list(code.gaps(pair.coverage)) if pair.coverage else [],
        data=list(data.sentences(pair.data)) if pair.data else [],
        size=data.size(pair.coverage.code.bloat) if pair.coverage else [],
    )


def _of_fault(fault: Fault, title: str) -> Step:
    """Describe a kernel that failed. It gets no figures, since a leak could look like a gain."""
    remarks = [f"It {conclusion.broken(fault)}."] if title else []
    if fault.log:
        what = "compiler's output" if fault.kind is FaultKind.BUILD else "console"
        remarks.append(f"The run's folder has the {what} in {fault.log}.")
    return Step(title, remarks=remarks)


def _steps(comparison: Comparison, ruling: Ruling, found: list[list[Subject]]) -> Iterator[Step]:
    runs = [*comparison.runs, *comparison.runs[-1].timed.values()]
    if wrong := [text for run in runs for text in checks.wrong_answers(run)]:
        yield Step("", remarks=wrong)
    first_faults = {fault.kernel: fault for fault in reversed(ruling.faults)}
    for pair, shown in zip(comparison.pairs, found, strict=True):
        if fault := first_faults.get(pair.new.label):
            yield _of_fault(fault, _title(pair, comparison, ruling))
        elif ruling.outcome is not Outcome.NO_CHANGE:
            yield _of_pair(pair, _title(pair, comparison, ruling), shown, ruling)
    for label, cause in comparison.manifest.left_out.items():
        if label in first_faults:
            is_one_patch = len(comparison.manifest.labels) == 2
            yield _of_fault(first_faults[label], "" if is_one_patch else label)
        else:
            yield Step(label, remarks=[f"Not judged: {cause}."])


def _compiler(kernel: KernelFacts) -> str:
    """Shorten a compiler's version line to a name and a version, such as "gcc 12.2"."""
    name = kernel.compiler.partition(" (")[0].partition(" version")[0]
    versions = re.findall(r"\d+\.\d+", re.sub(r"\(.*?\)", "", kernel.compiler))
    return " ".join([name, *versions[:1]])


def _footer(comparison: Comparison) -> str:
    """Say which kbench and engine measured which kernel, and with which routes."""
    manifest, kernels = comparison.manifest, comparison.kernels
    how = manifest.engine.name
    if manifest.engine.timed:
        how += f" on {captions.cpu(manifest)}"
        if (pairs := max((change.pairs for change in comparison.changes), default=0)) > 1:
            how += f", {pairs} pairs of boots"
    verb = "Timed" if manifest.engine.timed else "Counted"
    if comparison.times:
        timed, verb = comparison.times[0].row.manifest, "Counted and timed"
        how += f", {timed.engine.name}, {captions.cpu(timed)}"
    opening = f"{verb} by kbench {manifest.kbench} ({how})"
    if not any(run.points or run.manifest.faults for run in comparison.runs):
        opening = f"Built by kbench {manifest.kbench}"
    tables = [point.table for run in comparison.runs for point in run.points if point.table]
    if tables:
        names = [f"{table} routes" if table == SYNTHETIC else table for table in tables]
        opening += f" with {listed(names)}"
    facts = [
        f"Linux {listed([kernel.release for kernel in kernels])}",
        "x86-64",
        f"{listed([kernel.config for kernel in kernels])} config",
        listed(list(map(_compiler, kernels))),
    ]
    base = re.match(r"[0-9a-f]{12}\b", kernels[0].commit)
    if base and f" {base[0]}.." not in " ".join(manifest.public_command):
        facts.append(f"base {base[0]}")
    return f"{opening}, on {', '.join(facts)}"


def verdict(comparison: Comparison, ruling: Ruling) -> Verdict:
    every_row = [row for change in comparison.changes for row in (change.row, change.base)]
    named = Names(every_row)
    found = [
        subjects.of(pair, ruling, Names(every_row, pair.keys) if pair.cases else named)
        for pair in comparison.pairs
    ]
    return Verdict(
        outcome=ruling.outcome,
        conclusion=""
        if comparison.of_cases
        else conclusion.sentence(comparison, ruling, found, named),
        steps=list(_steps(comparison, ruling, found)),
        method=list(method.paragraphs(comparison)),
        footer=_footer(comparison),
        commands=list(repeat.commands(comparison, ruling.gate)),
    )
