"""The options of `kbench plot`: the graphs and series, and their size, form and style."""

import fnmatch
import re
from dataclasses import dataclass, replace

from kbench.errors import InputError, unknown
from kbench.report.graphs.datasets import Run
from kbench.results.records import word
from kbench.results.rows import Row
from kbench_plot.graph import FORMS

_LEAST_INCHES, _MOST_INCHES = (4, 2.5), (40, 40)


def _words(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.lower().split(",")))))


def _inches(text: str) -> tuple[float, float]:
    found = re.fullmatch(r"\s*(\d{1,4}(?:\.\d+)?)\s*x\s*(\d{1,4}(?:\.\d+)?)\s*", text.lower())
    width, height = map(float, found.groups()) if found else (0, 0)
    if not (
        _LEAST_INCHES[0] <= width <= _MOST_INCHES[0]
        and _LEAST_INCHES[1] <= height <= _MOST_INCHES[1]
    ):
        remedy = "Give the width and the height in inches, from 4x2.5 to 40x40, such as 8x4.6."
        raise InputError(f"--size {text} is no size of a graph", remedy)
    return width, height


def _facets(row: Row) -> dict[str, str]:
    """The words that can choose a row, by the column that each is of."""
    named = ("scenario", "family", "table", "kernel", "function", "pattern")
    found = {name: getattr(row, name) for name in named if row.metric != "control"}
    found |= {key: f"{key}={word(value)}" for key, value in row.params.items()}
    return {name: text.lower() for name, text in found.items() if text}


@dataclass(frozen=True)
class Choice:
    graphs: tuple[str, ...] = ()  # names, which may hold *
    series: str = ""
    forms: tuple[str, ...] = ("svg", "png")
    style: str = "light"
    inches: tuple[float, float] | None = None

    @classmethod
    def parse(cls, graphs: str, series: str, forms: str, style: str, size: str) -> "Choice":
        for form in _words(forms) or [forms]:
            if form not in FORMS:
                raise unknown("format", form, FORMS)
        return cls(_words(graphs), series, _words(forms), style, _inches(size) if size else None)

    def wanted(self, names: list[str]) -> set[str]:
        for pattern in self.graphs:
            if not any(fnmatch.fnmatch(name.lower(), pattern) for name in names):
                raise unknown("graph", pattern, names)
        return {n for n in names if any(fnmatch.fnmatch(n.lower(), p) for p in self.graphs)}

    def narrowed(self, runs: list[Run]) -> list[Run]:
        """Keep the rows that --series names. A word filters only the rows that have its column."""
        if not _words(self.series):
            return runs
        known = {
            text: name for run in runs for row in run.rows for name, text in _facets(row).items()
        }
        # A kernel's label may hold commas.
        rest, words = f",{self.series.lower()},", set()
        for text in sorted(known, key=len, reverse=True):
            rest, found = re.subn(rf",\s*{re.escape(text)}\s*(?=,)", "", rest)
            words |= {text} if found else set()
        if strays := _words(rest):
            raise unknown("series", strays[0], sorted(known))
        columns = {known[text] for text in words}

        def keeps(row: Row) -> bool:
            return all(text in words for name, text in _facets(row).items() if name in columns)

        kept = [
            replace(
                run,
                rows=[row for row in run.rows if row.metric != "control" and keeps(row)],
                changes=[c for c in run.changes if keeps(c.row) and keeps(c.base)],
            )
            for run in runs
        ]
        if not (kept := [run for run in kept if run.rows]):
            raise InputError(f"no figure is of all of {self.series}", "Name fewer series.")
        return kept
