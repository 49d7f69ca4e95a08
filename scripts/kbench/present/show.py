"""A run as a table, CSV or JSON."""

import csv
import json
import statistics
import sys
from collections.abc import Iterator
from typing import Any

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table

from kbench import ui
from kbench.present import captions, totals
from kbench.results import checks, summary
from kbench.results.rows import POINT, Row, by, grouped
from kbench.results.store import Run

COLUMNS = (
    *("kernel", "engine", "scenario", "family", "table", "routes", "params", "function", "pattern"),
    *("metric", "value", "low", "high", "unit", "boots"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_WORDS = ("route set", "function", "pattern", "also")
_TIMES = ("insert", "dump", "delete")
_REMARKS = {
    "lookup_rate": ("{:,.2f}M lookups/s", 1e6),
    "lookup_p99": ("p99 {:,.0f}", 1),
    "lookup_p999": ("p99.9 {:,.0f}", 1),
    "churn_rate": ("{:,.0f} updates/s", 1),
    "paths_reached": ("{:.0f} paths reached", 1),
    "share_walk": ("table walk {:.0f}%", 1),
    "share_rules": ("rules {:.0f}%", 1),
    "share_rest": ("the rest {:.0f}%", 1),
}


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a label that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _flat(row: Row) -> dict[str, object]:
    low, high = row.interval or (None, None)
    written = {"params": str(row.params), "low": low, "high": high}
    return {name: written[name] if name in written else getattr(row, name) for name in COLUMNS}


def as_csv(run: Run) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_as_text, _flat(row).values()) for row in summary.rows(run))


def as_json(run: Run) -> None:
    print(
        json.dumps(
            {
                "manifest": msgspec.to_builtins(run.manifest),
                "rows": list(map(_flat, summary.rows(run))),
            },
            indent=1,
        )
    )


def _figure(row: Row | None, form: str, scale: float = 1) -> str:
    return "n/a" if not row or row.value is None else format(row.value / scale, form)


def _lookup(row: Row) -> str:
    if row.value is None:
        return "unavailable"
    interval = " [{:.1f}, {:.1f}]".format(*row.interval) if row.interval else ""
    return f"{row.value:.1f}{interval}"


def _remarks(metrics: dict[str, Row]) -> str:
    """What only some scenarios measure of a lookup."""
    readers = [_figure(row, ".1f") for name, row in metrics.items() if "_reader_" in name]
    found = [f"each reader {', '.join(readers)}"] if readers else []
    for name, (words, scale) in _REMARKS.items():
        found += [words.format(metrics[name].figure / scale)] if name in metrics else []
    return "; ".join(found)


def _point_lines(rows: list[Row], cpus: int) -> Iterator[dict[str, str]]:
    """One for each function and pattern. The first also has what they share."""
    first, metrics = rows[0], {row.metric: row for row in rows}
    projected, deepest = totals.on_cpus(rows, cpus), _figure(metrics["depth_max"], ".0f")
    shared = {
        "route set": captions.route_set(first),
        "routes": f"{first.routes:,}",
        "depth\navg/max": f"{_figure(metrics['depth_avg'], '.2f')}/{deepest}",
        "nodes": _figure(metrics["nodes"], ",.0f"),
        **{f"{name}\ns": _figure(metrics[name], ".4f") for name in _TIMES if name in metrics},
        "memory\nMiB": _figure(metrics["memory"], ",.2f", 2**20),
        f"on {cpus} CPUs\nMiB": "n/a" if projected is None else f"{projected / 2**20:,.2f}",
    }
    medians = [row for row in rows if row.metric == "lookup"]
    for median in medians:
        of = (median.function, median.pattern)
        own = {r.metric: r for r in rows if (r.function, r.pattern) == of}
        yield shared | {
            "function": median.function,
            "pattern": median.pattern,
            f"lookup\n{median.unit}": _lookup(median),
            f"MAD\n{median.unit}": _figure(own["lookup_mad"], ".1f"),
            "also": _remarks(own),
        }
        shared = {}
    yield from [] if medians else [shared]


def cells(run: Run, rows: list[Row], cpus: int) -> tuple[list[str], list[list[str]]]:
    """The headings and lines of one kernel's table, without the columns that say nothing."""
    unit = run.manifest.engine.unit
    points = by(rows, *POINT).values()
    lines = [line for of_point in points for line in _point_lines(of_point, cpus)]
    headings = ["route set", "routes", "function", "pattern", f"lookup\n{unit}", f"MAD\n{unit}"]
    headings += ["depth\navg/max", "nodes", *(f"{name}\ns" for name in _TIMES)]
    headings += ["memory\nMiB", f"on {cpus} CPUs\nMiB", "also"]
    headings = [name for name in headings if any(line.get(name) for line in lines)]
    return headings, [[line.get(name, "") for name in headings] for line in lines]


def footnotes(run: Run, cpus: int) -> list[str]:
    unit = run.manifest.engine.unit
    read = [checks.controls(point) for point in run.points]
    chains = (f"{statistics.median(one[length] for one in read):.1f}" for length in read[0])
    boots = max(point.boot for point in run.points) + 1
    spread = f"[95% interval] over {boots} boots" if boots >= summary.MIN_BOOTS else "no interval"
    if run.manifest.engine.timed and boots < summary.MIN_BOOTS:
        spread += f" (--repeat {summary.MIN_BOOTS} or more gives one)"
    notes = [
        f"lookup: the median, {spread}. MAD: the spread between batches, not an error.",
        f"memory: after insertion. On {cpus} CPUs: projected, once each has used every route.",
        f"Controls of 256 and 512 instructions: {' and '.join(chains)} {unit}. "
        f"{sum(point.answers_checked for point in run.points):,} answers checked.",
    ]
    scalings = [value for _, value in checks.values_of(run, "control_scaling")]
    for count, values in grouped(scalings, lambda value: value.cpus).items():
        median = statistics.median(value.value or 0 for value in values)
        notes.append(f"On {count} CPUs a control did {median:.2f} times the work of one.")
    if run.manifest.kind == "profile":
        notes.append("These times are of a kernel with frame pointers, while perf sampled it.")
    return notes


def as_table(run: Run, cpus: int) -> None:
    # Wide enough never to cut a figure; the table itself is no wider than it needs.
    console = Console(markup=False, highlight=False, emoji=False, width=1000)
    rows = summary.rows(run)
    for kernel in run.kernels:
        headings, lines = cells(run, [r for r in rows if r.kernel == kernel.label], cpus)
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in headings:
            table.add_column(heading, justify="left" if heading in _WORDS else "right")
        for line in lines:
            table.add_row(*map(ui.printable, line))
        console.print(ui.printable(captions.kernel(kernel)), table)
    console.print(captions.engine(run.manifest), *footnotes(run, cpus), sep="\n")
    for sentence in totals.sentences(rows, cpus):
        console.print(ui.printable(sentence))
