"""The short verdict of `kbench check`, which is written to be pasted into a commit message."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kbench.judge import causes
from kbench.judge.change import SAME, Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.ruling import Gate, Outcome, Ruling
from kbench.report import captions, code, conclusion, figures, words
from kbench.report.figures import MOST_NAMED
from kbench.report.layout import WIDTH, aligned, wrap
from kbench.report.names import Names
from kbench.report.words import Words
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, Fault, FaultKind, Manifest
from kbench.results.rows import grouped, lookup_key

MOST_LINES = 12

_MOST_CAUSES = 2
_LEAST_TABLE = 3  # lines: the headings, a figure and its cause
_SIDES = "<>><>"


@dataclass(frozen=True)
class Step:
    title: str  # of a commit in a series
    table: list[str]
    remarks: str


@dataclass(frozen=True)
class Brief:
    status: int
    conclusion: str
    footer: list[str]  # what measured it, and the command
    steps: list[Step] = field(default_factory=list)


def _footer(manifest: Manifest, command: str, verb: str) -> list[str]:
    kernel = manifest.kernels[-1]
    name, *_ = kernel.compiler.partition(" (")[0].partition(" version")
    version = re.findall(r"\d+\.\d+", re.sub(r"\(.*?\)", "", kernel.compiler))[:1]
    how = f"kbench {manifest.kbench} ({manifest.engine.name}), Linux {kernel.release}, x86-64"
    return [f"{verb} by {how}, {' '.join([name, *version])}:", command]


def _subject(change: Change) -> object:
    return lookup_key(change.row), words.subject(change.row)


def _telling(pair: Pair, own: list[Change], deciding: set[int]) -> list[Change]:
    """Keep those of one subject's figures that differ, and that do not repeat another."""
    found = {
        metrics.of_lookup(change.row.metric): change
        for change in own
        if change.differs or causes.own_work(pair, change)
    }
    repeats = {"lookup": "lookup_mean", "memory_after_lookups": "memory"}
    spare = {name for name, other in repeats.items() if other in found}
    is_traded = len({change.is_dearer for change in found.values()}) > 1
    if len(found) > 1 and not is_traded:
        spare.add(metrics.ESTIMATE)
    if any(words.is_cost(change.row) and not change.row.function for change in found.values()):
        spare |= {name for name, change in found.items() if id(change) not in deciding}
    kept = (change for name, change in found.items() if name not in spare)
    return sorted(kept, key=lambda change: -_weight(change))


def _weight(change: Change) -> float:
    """Return a change's part in the estimate, or else its own size."""
    weight = metrics.COUNTERS.get(metrics.of_lookup(change.row.metric), 1)
    return 0 if change.row.unit == "points" else weight * abs(change.difference)


def _subjects(pair: Pair, ruling: Ruling) -> list[list[Change]]:
    """Return the figures that differ, by their subject, with the gravest first."""
    deciding, worse = set(map(id, ruling.deciding)), set(map(id, ruling.worse))

    def gravity(own: list[Change]) -> tuple[bool, bool, float]:
        whole = [c for c in own if c.row.unit == "points"] or [c for c in own if c.differs]
        size = max((min(abs(change.change), 100) for change in whole), default=0)
        return any(id(change) in worse for change in own), bool(own[0].row.function), size

    every = sorted(grouped(pair.changes, _subject).values(), key=gravity, reverse=True)
    return [kept for own in every if (kept := _telling(pair, own, deciding))]


def _clause(own: list[Change], named: Words) -> str:
    """Name a subject's weightiest change, and the weightiest that goes the other way."""
    counts = [change for change in own if change.row.unit != "points"] or own
    against = [change for change in counts if change.is_dearer != counts[0].is_dearer]
    return named.clause([counts[0], *against[:1]])


def first_sentence(comparison: Comparison, ruling: Ruling) -> str:
    named = Words([change.row for change in comparison.changes])
    if ruling.outcome not in (Outcome.WORSE, Outcome.NO_WORSE):
        return conclusion.sentence(ruling, comparison, Names([]))
    worse = set(map(id, ruling.worse))
    pairs = [p for p in comparison.pairs if any(id(change) in worse for change in p.changes)]
    for pair in pairs or comparison.pairs:
        for own in _subjects(pair, ruling):
            if not (own := [change for change in own if change.differs]):
                continue
            where = f" in {pair.new.label}" * (len(comparison.pairs) > 1)
            if worse:
                own.sort(key=lambda change: not change.is_dearer)
                return f"Worse{where}: {_clause(own, named)}."
            slight = f" by {comparison.threshold * 100:g}% or more" * own[0].is_dearer
            if any(change.worse for change in own):
                slight = " by the figures that decide"
            return f"No worse{slight}:{where}{',' * bool(where)} {_clause(own, named)}."
    if any(causes.own_work(pair, change) for pair in comparison.pairs for change in pair.changes):
        return "No worse: the patch's own lines change no figure by more than its noise."
    return "No worse: the changed code ran, and no figure changed."


def _cells(change: Change, name: str) -> list[str]:
    scale = figures.scale([change.before, change.after], change.row.unit)
    sides = (change.base, change.before), (change.row, change.after)
    cells = [figures.over(row, scale) if row.over else scale(figure) for row, figure in sides]
    percent = "" if change.base.over or change.row.over else figures.percent(change.change)
    return [name, *cells, scale.unit, percent if change.differs else "in noise"]


def _entries(pair: Pair, ruling: Ruling, named: Words) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each figure's cells, and the lines that name its causes unless those were named."""
    seen: set[str] = set()
    for own in _subjects(pair, ruling):
        for change in own:
            count = words.count(change.row)
            name = named.name(change.row) + f": {count}" * bool(count)
            scale = figures.scale([change.before, change.after], change.row.unit)
            found = causes.of(pair, change)[:_MOST_CAUSES]
            is_named = (
                "RTNL" not in count
                and count
                and any(words.is_cost(c.row) for c in own)
                and change is not own[0]
            )
            new = [
                c for c in found if (c.place or c.function or c.slab) not in seen and not is_named
            ]
            seen |= {cause.place or cause.function or cause.slab for cause in new}
            cells = _cells(change, name if change is own[0] else f"  {count or INSTRUCTIONS}")
            yield cells, [f"  {code.cause(cause, scale)}" for cause in new]


def _table(entries: list[tuple[list[str], list[str]]]) -> list[str]:
    heading, *rows = aligned([["", "before", "after", "", ""], *(c for c, _ in entries)], _SIDES)
    table = list(heading) if entries else []
    for lines, (_, notes) in zip(rows, entries, strict=True):
        table += [*lines, *(line for note in notes for line in wrap(note, rest="    ").split("\n"))]
    return table


def _left_out(pair: Pair) -> list[str]:
    """Say how much of the kernel's work for the user's scripts is in no figure."""
    own = [new for _, new in pair.details if new.metric == metrics.LEFT_OUT]
    if not own:
        return []
    most = figures.amount(max(row.figure for row in own), INSTRUCTIONS)
    return [f"The script's count leaves out {most}, which start programs and read files."]


def _remarks(pair: Pair, shown: int, more: int, most: int | None) -> str:
    same = sum(change.verdict == SAME for change in pair.changes)
    found = [f"{more:,} more changed: see --verbose."] * bool(more)
    found += [f"No change in {same:,} {'other ' * bool(shown)}figures."]
    if pair.coverage and pair.coverage.nothing_changed_ran:
        found = []  # the figures say nothing of code that did not run
    elif pair.coverage and not pair.coverage.code.changes_code:
        found = ["It changes no machine code."]
    found += _left_out(pair)
    return " ".join([*found, *(code.gaps(pair.coverage, most) if pair.coverage else ())])


def _step(pair: Pair, ruling: Ruling, named: Words, title: str, room: int | None) -> Step:
    """Describe one pair in `room` lines, or in as few as its gravest figure needs."""
    entries = list(_entries(pair, ruling, named))
    for shown, causes_of_last in itertools.product(range(len(entries), -1, -1), (True, False)):
        remarks = _remarks(pair, shown, len(entries) - shown, room and MOST_NAMED)
        last = [(cells, notes * causes_of_last) for cells, notes in entries[:shown][-1:]]
        table = _table(entries[:shown][:-1] + last)
        if not room or shown <= 1 or len(table) + len(wrap(remarks).split("\n")) <= room:
            break
    return Step(title, table, remarks)


def _lines(*texts: str) -> int:
    return sum(len(wrap(text).split("\n")) for text in texts)


def brief(comparison: Comparison, gate: Gate, command: str, whole: bool = False) -> Brief:
    """Return the verdict. Unless it is to be `whole`, lesser changes are only counted."""
    ruling = gate.rule(comparison)
    named = Words([change.row for change in comparison.changes])
    said = first_sentence(comparison, ruling)
    footer = _footer(comparison.manifest, command, "Counted" if comparison.changes else "Built")
    room = None if whole else max(MOST_LINES - _lines(said, *footer) - 2, _LEAST_TABLE)
    is_series = comparison.manifest.mode.stepwise
    broken = {fault.kernel: fault for fault in reversed(ruling.faults)}
    steps = []
    for pair in comparison.pairs:
        title = _title(pair) if is_series else ""
        if fault := broken.get(pair.new.label):
            steps.append(_of_fault(fault, title))
        elif ruling.outcome is not Outcome.NO_CHANGE:
            steps.append(_step(pair, ruling, named, title, room))
    for label, cause in comparison.manifest.left_out.items():
        if label in broken:
            steps.append(_of_fault(broken[label], label if is_series else ""))
        else:
            steps.append(Step(label, [], f"Not judged: {cause}."))
    return Brief(ruling.status, said, footer, steps)


def _of_fault(fault: Fault, title: str) -> Step:
    """The figures of a broken kernel are left out: a leak, for one, would read as a gain."""
    remarks = [f"It {conclusion.broken(fault).rstrip('.')}."] if title else []
    if fault.log:
        what = "compiler's output" if fault.kind is FaultKind.BUILD else "console"
        remarks.append(f"The run's folder has the {what} in {fault.log}.")
    return Step(title, [], " ".join(remarks))


def _title(pair: Pair) -> str:
    commit = pair.new.commit
    title = commit if commit.startswith(pair.new.label) else pair.new.label
    return captions.printable(title if len(title) <= WIDTH else f"{title[: WIDTH - 3]}...")
