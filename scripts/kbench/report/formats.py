"""A comparison as text for a commit message, as Markdown and as JSON."""

import json
import math
from collections.abc import Iterator

import msgspec

from kbench.errors import KbenchError
from kbench.judge import causes, functions
from kbench.judge.change import Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.coverage import Coverage
from kbench.judge.ruling import FAILED, Gate
from kbench.report import captions, counters, repeat
from kbench.report.layout import WIDTH, aligned, escaped, used, wrap
from kbench.report.verdict import HEADINGS, not_judged, verdict
from kbench.results.records import encode_params
from kbench.results.rows import Row, columns

_ALIGNED: dict[tuple[str, ...], str] = {
    HEADINGS: "<>><><>",
    counters.HEADINGS: "<".ljust(len(counters.HEADINGS), ">"),
}


def _text_table(headings: tuple[str, ...], lines: list[list[str]]) -> Iterator[str]:
    return (line for own in aligned([list(headings), *lines], _ALIGNED[headings]) for line in own)


def as_text(comparison: Comparison, gate: Gate) -> str:
    said = verdict(comparison, gate)
    blocks, last = list(map(wrap, [*said.opening, said.subject])), ""
    for step in said.steps:
        sides = [("before: ", step.before)] * (step.before != last) + [("after:  ", step.after)]
        blocks.append("\n".join(wrap(text, side, " " * len(side)) for side, text in sides))
        blocks += ["\n".join(_text_table(HEADINGS, step.lines))] if step.lines else []
        blocks += map(wrap, step.remarks)
        if lines := step.functions[1]:
            blocks += [wrap(step.functions[0]), "\n".join(_text_table(counters.HEADINGS, lines))]
        blocks += [wrap(step.unchanged)] if step.unchanged else []
        last = step.after if comparison.manifest.mode.stepwise else ""
    commands = (line for words in said.commands for line in repeat.folded(words, WIDTH - 2))
    blocks.append("\n".join(map(wrap, said.closing)))
    blocks[-1] += "\nTo repeat it:" + "".join(f"\n  {captions.printable(c)}" for c in commands)
    return "\n\n".join(blocks)


def _markdown_table(headings: tuple[str, ...], lines: list[list[str]]) -> Iterator[str]:
    if shown := used(lines):
        rule = ["--:" if side == ">" else "---" for side in _ALIGNED[headings]]
        table = [headings, rule, *(list(map(escaped, line)) for line in lines)]
        yield "\n".join(f"|{'|'.join(line[n] for n in shown)}|" for line in table)


def as_markdown(comparison: Comparison, gate: Gate) -> str:
    said = verdict(comparison, gate)
    blocks = list(map(escaped, [*said.opening, said.subject]))
    for step in said.steps:
        blocks.append(f"- before: {escaped(step.before)}\n- after: {escaped(step.after)}")
        blocks += [*_markdown_table(HEADINGS, step.lines), *map(escaped, step.remarks)]
        if lines := step.functions[1]:
            blocks += [escaped(step.functions[0]), *_markdown_table(counters.HEADINGS, lines)]
        blocks += [escaped(step.unchanged)] if step.unchanged else []
    commands = (line for words in said.commands for line in repeat.folded(words, WIDTH))
    code = "\n".join(f"    {captions.printable(line)}" for line in commands)
    return "\n\n".join([*blocks, *map(escaped, said.closing), "To repeat it:", code])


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
        "decides": decides and not (change.differs and change.is_slight),
        "causes": causes.of(pair, change),
        **(columns(change.row, "timed_share") if change.row.timed_part else {}),
    }


def _code(coverage: Coverage) -> dict[str, object]:
    code = coverage.code
    names = {"functions": list(code.functions), "data": list(code.data), "unbuilt": code.unbuilt}
    gaps = {"never_ran": coverage.never_ran + coverage.unused, "missed": coverage.missed}
    gaps |= {"hardly_ran": coverage.hardly_ran}
    return columns(code, "base", "kernel") | names | {"followed": coverage.ran is not None} | gaps


def failure(error: KbenchError, form: str) -> str:
    """Return the verdict of a command that failed before it had a run to judge."""
    sentence = f"Not judged: {error.cause}."
    if form == "json":
        found = {"conclusion": sentence, "status": error.status, "regression": False}
        return json.dumps(found | {"faults": [], "wrong": [], "changes": []}, indent=1)
    if form == "b4":
        return f"WARNING: {captions.printable(f'{sentence} {error.remedy}')}"
    return escaped(sentence) if form == "markdown" else wrap(sentence)


def document(comparison: Comparison, gate: Gate) -> dict[str, object]:
    ruling = gate.rule(comparison)
    deciding = set(map(id, ruling.deciding))
    kernels = [kernel for pair in comparison.pairs for kernel in (pair.base, pair.new)]
    found = {
        "conclusion": None if comparison.of_cases else verdict(comparison, gate).opening[0],
        "status": ruling.status,
        "faults": ruling.faults,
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
        "regression": ruling.status == FAILED,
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
        "code": [_code(pair.coverage) for pair in comparison.pairs if pair.coverage],
        "not_judged": not_judged(comparison),
    }
    return dict(msgspec.to_builtins(found, enc_hook=encode_params))


def as_json(comparison: Comparison, gate: Gate) -> str:
    return json.dumps(document(comparison, gate), indent=1)
