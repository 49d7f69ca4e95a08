"""Wrapping and aligning text to fit a commit message, and escaping it for Markdown."""

import re
import textwrap
from collections.abc import Iterator

from kbench.report.wording import captions

WIDTH = 72


def wrap(text: str, first: str = "", rest: str = "") -> str:
    """Wrap a paragraph. `first` indents its first line, and `rest` the others."""
    return textwrap.fill(
        captions.printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_on_hyphens=False,
    )


def used(lines: list[list[str]]) -> list[int]:
    """Return the numbers of the columns that are not empty."""
    return [n for n, cells in enumerate(zip(*lines, strict=True)) if any(cells)]


def aligned(table: list[list[str]], sides: str, width: int = WIDTH) -> Iterator[list[str]]:
    """Align a table whose first row is its headings, and yield the lines of each row.

    `sides` has "<" or ">" for each column. A first cell that is too long gets lines of its own
    above the other cells.
    """
    columns = [n for n in used(table[1:] or table) if n]
    widths = {n: max(len(line[n]) for line in table) for n in columns}
    gaps = {n: "  " if sides[n] == ">" else " " for n in columns}
    cells = [
        "".join(f"{gaps[n]}{line[n]:{sides[n]}{widths[n]}}" for n in columns) for line in table
    ]
    room = max(min(width - len(cells[0]), max(len(line[0]) for line in table)), 0)
    for (name, *_), figures in zip(table, cells, strict=True):
        *above, last = wrap(name, rest="  ").splitlines() or [""]
        # A name may reach into the blanks in front of its own first figure.
        if figures.strip() and len(last) + 2 + len(figures.lstrip()) > room + len(figures):
            above, last = [*above, last], ""
        yield [*above, (last + figures.lstrip().rjust(room + len(figures) - len(last))).rstrip()]


def escaped(text: str) -> str:
    """Escape the characters that Markdown would take for formatting."""
    return re.sub(r"([\\`*_\[\]<>|&~@#$])", r"\\\1", captions.printable(text))
