"""A comparison as text for a commit message, as Markdown and as JSON."""

import json
import math
import re
import textwrap
from collections.abc import Iterator

import msgspec

from kbench.judge import functions
from kbench.judge.change import Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.exit_status import WORSE, Gate
from kbench.report import captions, counters, repeat
from kbench.report.verdict import HEADINGS, not_judged, verdict
from kbench.results.rows import Row, columns

WIDTH = 72
_ALIGNED: dict[tuple[str, ...], str] = {HEADINGS: "<>><><>", counters.HEADINGS: "<>>>>>>"}


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        captions.printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )


def _used(lines: list[list[str]]) -> list[int]:
    return [n for n, cells in enumerate(zip(*lines, strict=True)) if any(cells)]


def _text_table(headings: tuple[str, ...], lines: list[list[str]]) -> Iterator[str]:
    """Yield the lines of a table. A name too long for its column goes above its figures."""
    table, used, sides = [list(headings), *lines], _used(lines)[1:], _ALIGNED[headings]
    widths = {n: max(len(line[n]) for line in table) for n in used}
    cells = [
        "".join(f"{' ' * (1 + (sides[n] == '>'))}{line[n]:{sides[n]}{widths[n]}}" for n in used)
        for line in table
    ]
    room = min(WIDTH - len(cells[0]), max(len(line[0]) for line in table))
    for (name, *_), figures in zip(table, cells, strict=True):
        *above, last = _wrap(name, rest="  ").splitlines() or [""]
        yield from [*above, last] if len(last) > room else above
        yield f"{last if len(last) <= room else '':<{max(room, 0)}}{figures}".rstrip()


def as_text(comparison: Comparison, gate: Gate) -> str:
    said = verdict(comparison, gate)
    blocks, last = list(map(_wrap, [*said.opening, said.subject])), ""
    for step in said.steps:
        sides = [("before: ", step.before)] * (step.before != last) + [("after:  ", step.after)]
        blocks.append("\n".join(_wrap(text, side, " " * len(side)) for side, text in sides))
        blocks += ["\n".join(_text_table(HEADINGS, step.lines))] if step.lines else []
        blocks += map(_wrap, step.remarks)
        if lines := step.functions[1]:
            blocks += [_wrap(step.functions[0]), "\n".join(_text_table(counters.HEADINGS, lines))]
        blocks += [_wrap(step.unchanged)] if step.unchanged else []
        last = step.after if comparison.manifest.mode.stepwise else ""
    commands = (line for words in said.commands for line in repeat.folded(words, WIDTH - 2))
    blocks.append("\n".join(map(_wrap, said.closing)))
    blocks[-1] += "\nTo repeat it:" + "".join(f"\n  {captions.printable(c)}" for c in commands)
    return "\n\n".join(blocks)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~@#$])", r"\\\1", captions.printable(text))


def _markdown_table(headings: tuple[str, ...], lines: list[list[str]]) -> Iterator[str]:
    if used := _used(lines):
        rule = ["--:" if side == ">" else "---" for side in _ALIGNED[headings]]
        table = [headings, rule, *(list(map(_escaped, line)) for line in lines)]
        yield "\n".join(f"|{'|'.join(line[n] for n in used)}|" for line in table)


def as_markdown(comparison: Comparison, gate: Gate) -> str:
    said = verdict(comparison, gate)
    blocks = list(map(_escaped, [*said.opening, said.subject]))
    for step in said.steps:
        blocks.append(f"- before: {_escaped(step.before)}\n- after: {_escaped(step.after)}")
        blocks += [*_markdown_table(HEADINGS, step.lines), *map(_escaped, step.remarks)]
        if lines := step.functions[1]:
            blocks += [_escaped(step.functions[0]), *_markdown_table(counters.HEADINGS, lines)]
        blocks += [_escaped(step.unchanged)] if step.unchanged else []
    commands = (line for words in said.commands for line in repeat.folded(words, WIDTH))
    code = "\n".join(f"    {captions.printable(line)}" for line in commands)
    return "\n\n".join([*blocks, *map(_escaped, said.closing), "To repeat it:", code])


def _location(pair: Pair, row: Row) -> dict[str, object]:
    sides = {"base": pair.base.label, "kernel": pair.new.label}
    return (
        sides | row.key_fields | {"params": str(row.params), **columns(row, "function", "pattern")}
    )


def _entry(pair: Pair, change: Change, decides: bool) -> dict[str, object]:
    return {
        **_location(pair, change.row),
        **({"base_params": str(change.base.params)} if pair.cases else {}),
        **columns(change.row, "metric", "unit"),
        **columns(change, "before", "after"),
        "change": change.change if math.isfinite(change.change) else None,
        **columns(change, "low", "high", "smallest", "p_value", "pairs", "verdict", "difference"),
        "decides": decides,
        **(columns(change.row, "timed_share") if change.row.timed_part else {}),
    }


def as_json(comparison: Comparison, gate: Gate) -> str:
    ruling = gate.rule(comparison)
    deciding = set(map(id, ruling.deciding))
    kernels = [kernel for pair in comparison.pairs for kernel in (pair.base, pair.new)]
    document = {
        "conclusion": None if comparison.of_cases else verdict(comparison, gate).opening[0],
        "status": ruling.status,
        "wrong": [
            {"kernel": point.kernel, **point.key_fields, "params": str(point.params)}
            | {"boot": point.boot, "reason": point.wrong}
            for run in comparison.runs
            for point in run.wrong
        ],
        "engine": comparison.manifest.engine,
        "kernels": list({repr(kernel): kernel for kernel in kernels}.values()),
        "left_out": comparison.manifest.left_out,
        "threshold": comparison.threshold,
        "regression": ruling.status == WORSE,
        "warnings": comparison.warnings,
        "changes": [
            _entry(pair, change, id(change) in deciding)
            for pair in comparison.pairs
            for change in pair.changes
        ],
        "functions": [
            _location(pair, moved.row)
            | columns(moved, "name", "code_bytes")
            | {"differences": moved.amounts}
            for pair in comparison.pairs
            for moved in functions.moved(pair)
        ],
        "not_judged": not_judged(comparison),
    }
    return json.dumps(msgspec.to_builtins(document), indent=1)
