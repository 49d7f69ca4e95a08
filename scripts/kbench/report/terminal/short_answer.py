"""The summary that a quick run prints: a full Internet table's costs, now and in 2017."""

import textwrap
from collections.abc import Iterator

from kbench.report.wording import captions, figures
from kbench.report.wording.layout import aligned
from kbench.results import metrics, summary
from kbench.results.rows import Row, by, largest
from kbench.results.store import Run

_WIDTH = 80
# What Vincent Bernat's articles found.
_ROUTES_THEN = {"ipv4": "500,000", "ipv6": "40,000"}
_LINES = [
    ("lookup", (metrics.LOOKUP,), {"ipv4": "50 ns", "ipv6": "450 ns"}),
    ("greatest depth", ("depth_max",), {"ipv4": "6", "ipv6": "40"}),
    ("insertion", ("insert", "insert_instructions"), {"ipv4": "2M in 10 s", "ipv6": "under 2 s"}),
    ("memory", ("memory",), {"ipv4": "64 MiB", "ipv6": "20 MiB"}),
]
_WHY = "The articles swept a few cached prefixes, and counted only a part of the memory."


def _cell(row: Row | None) -> str:
    if not row or row.value is None:
        return "not measured"
    if row.unit == metrics.COUNT:
        return f"{row.figure:,.0f}"
    scale = figures.scale([row.figure], row.unit)
    figure = f"{scale(row.figure)} {scale.unit}"
    if row.interval and metrics.is_timed(row.unit):
        return f"{figure} ({' to '.join(map(scale, row.interval))})"
    return figure


def _of_family(family: str, rows: list[Row]) -> Iterator[list[str]]:
    routes = f"{rows[0].routes:,} ({rows[0].table})"
    yield [f"{captions.family(family)} routes", routes, _ROUTES_THEN[family]]
    for name, named, then in _LINES:
        row = next((row for row in rows if row.metric in named), None)
        pattern = f", {row.pattern}" if row and row.pattern else ""
        yield [f"  {name}{pattern}", _cell(row), then[family]]


def text(run: Run) -> str:
    """Return the summary, or "" if the run measured no full Internet table."""
    rows = [row for row in summary.rows(run) if row.scenario == f"{row.family}-full"]
    views = by(largest(rows), "family", "table").items()
    if not (lines := [line for (family, _), view in views for line in _of_family(family, view)]):
        return ""
    table = aligned([["A full view", "now", "in 2017"], *lines], "<>>")
    where = captions.caption(run.kernels, [run.manifest])
    if run.manifest.engine.timed and any(row.interval for row in rows):
        where += f" Brackets hold the 95% interval of {rows[0].boots} boots."
    notes = (textwrap.fill(captions.printable(note), _WIDTH) for note in (_WHY, where))
    return "\n\n".join(["\n".join(part for line in table for part in line), *notes])
