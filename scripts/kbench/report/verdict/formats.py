"""Writing a verdict as text for a commit message, as Markdown, or for `b4 prep --check`."""

from collections.abc import Iterator

from kbench.judge.ruling import FAILED, PASSED
from kbench.report.verdict import repeat
from kbench.report.verdict.model import Row, Step, Verdict
from kbench.report.wording import captions
from kbench.report.wording.figures import listed
from kbench.report.wording.layout import WIDTH, aligned, escaped, wrap

_HEADINGS, _SIDES = ["", "before", "after", "", ""], "<>><>"


def _causes(row: Row) -> Iterator[str]:
    """Yield a line for each cause of a row's change, and one for the rest, so that they add up."""
    parts = [(cause.name, round(cause.amount, row.decimals)) for cause in row.causes]
    rest = round(round(row.difference, row.decimals) - sum(n for _, n in parts), row.decimals)
    if parts and rest:
        parts.append(("the rest", rest))
    for name, amount in parts:
        yield from wrap(f"{name}  {amount:+,.{row.decimals}f}", "  ", "    ").split("\n")


def _cells(row: Row, above: Row | None) -> list[str]:
    if above and above.subject == row.subject:
        name = f"  {row.counted or 'in all'}"
    else:
        name = f"{row.subject}: {row.counted}" if row.counted else row.subject
    return [name, row.before, row.after, row.unit, row.change]


def _table(rows: list[Row]) -> list[str]:
    if not rows:
        return []
    cells = [_cells(row, above) for row, above in zip(rows, [None, *rows], strict=False)]
    lines, *of_rows = aligned([_HEADINGS, *cells], _SIDES)
    for row, row_lines in zip(rows, of_rows, strict=True):
        lines += [*row_lines, *_causes(row)]
    return lines


def _remarks(step: Step) -> str:
    sentences = list(step.data)
    if step.hidden_rows:
        sentences.append(f"{step.hidden_rows:,} more changed: see --verbose.")
    if step.unchanged_figures:
        noun = "figure" if step.unchanged_figures == 1 else "figures"
        other = "other " if step.rows else ""
        sentences.append(f"No change in {step.unchanged_figures:,} {other}{noun}.")
    sentences += step.remarks
    sentences += [f"{heading}: {listed(names)}." for heading, names in step.lists]
    return " ".join(sentences)


def _size(step: Step) -> list[str]:
    return list(map(captions.printable, step.size))


def _commands(verdict: Verdict, indent: str) -> list[str]:
    lines = (line for words in verdict.commands for line in repeat.folded(words, WIDTH - 2))
    return [indent + captions.printable(line) for line in lines]


def _footer(verdict: Verdict) -> str:
    return f"{verdict.footer}:" if verdict.commands else f"{verdict.footer}."


def _paragraph(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def as_text(verdict: Verdict) -> str:
    blocks = [wrap(verdict.conclusion)]
    for step in verdict.steps:
        words = wrap(_remarks(step))
        blocks.append(_paragraph(wrap(step.title), *_table(step.rows), words, *_size(step)))
    blocks.append(_paragraph(*map(wrap, verdict.method)))
    blocks.append(_paragraph(wrap(_footer(verdict)), *_commands(verdict, "  ")))
    return "\n\n".join(filter(None, blocks))


def as_markdown(verdict: Verdict) -> str:
    """Write the verdict as Markdown. Tables are code blocks, since causes go under their rows."""
    blocks = [escaped(verdict.conclusion)]
    for step in verdict.steps:
        if step.title:
            blocks.append(f"**{escaped(step.title)}**")
        blocks.append(_paragraph(*(f"    {line}" for line in _table(step.rows))))
        blocks.append(escaped(_remarks(step)))
        blocks.append(_paragraph(*(f"    {line}" for line in _size(step))))
    blocks += map(escaped, verdict.method)
    blocks += [escaped(_footer(verdict)), _paragraph(*_commands(verdict, "    "))]
    return "\n\n".join(filter(None, blocks))


def for_b4(verdict: Verdict) -> str:
    """Write the verdict as b4 expects a check's output.

    b4 takes no output for a pass, a line with "ERROR:" for a failure, and any other line for a
    warning.
    """
    if verdict.outcome.status == PASSED:
        return ""
    level = "ERROR" if verdict.outcome.status == FAILED else "WARNING"
    lines = [captions.printable(f"{level}: {verdict.conclusion}")]
    for step in verdict.steps:
        lines += [*_table(step.rows), captions.printable(_remarks(step))]
    return _paragraph(*lines)
