"""Printing a run as tables, CSV or JSON, for `kbench show`."""

import csv
import io
import json
import statistics
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec

from kbench.report.terminal import tables
from kbench.report.wording import captions, findings, totals
from kbench.results import checks, metrics, summary
from kbench.results.records import Record
from kbench.results.rows import Row, by
from kbench.results.store import Run

COLUMNS = (
    *("kernel", "engine", "scenario", "family", "table", "routes", "params", "function", "pattern"),
    *("metric", "value", "low", "high", "unit", "boots"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
WIDTH = 80
# The footnote that a run gets if it has the metric.
_NOTES = {
    "memory": "The memory is read after the routes are inserted. The memory on {cpus} CPUs is an "
    "estimate, for the case in which each CPU has used every route.",
    "route_slabs": "The column slabs is the size of the caches that hold this family's trees on "
    "the whole machine, which is less than all that the routes cost. It is n/a if the kernel "
    "merges those caches with others.",
    metrics.PACKET: "The column packet is the median cost of one packet from the receive path to "
    "the link, with no driver.",
    metrics.CALL: "The column call is the median cost of one datagram, one connection, or one "
    "request with its response. It leaves out the system call's entry, and any driver.",
    metrics.LEFT_OUT: "The column script has the kernel's networking for the script. The column "
    "left out has all its other work, such as starting programs and reading files.",
    "script": "A script's time includes starting its programs.",
    metrics.ESTIMATE: "Atomic operations and cache events are for one lookup, in a simulated CPU.",
}


def _as_text(cell: Any) -> Any:
    """Quote a cell that starts like a formula, so that a spreadsheet does not run it."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _flat(rows: list[Row]) -> Iterator[tuple[Row, dict[str, object]]]:
    """Yield each row with its columns by name.

    If only some of a row's destinations were timed, a further line gives their percentage.
    """
    for row in rows:
        low, high = row.interval or (row.over and row.least, None)
        written = {"params": str(row.params), "low": low, "high": high}
        line = {name: written[name] if name in written else getattr(row, name) for name in COLUMNS}
        yield row, line
        if row.timed_part:
            name = metrics.TIMED_SHARE.replace(metrics.LOOKUP, row.metric)
            share = {"metric": name, "value": float(f"{100 * row.timed_share:.7g}"), "unit": "%"}
            yield row, line | share | {"low": None, "high": None}


def as_csv(run: Run) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows(map(_as_text, line.values()) for _, line in _flat(summary.rows(run)))


def csv_with_params(rows: list[Row]) -> str:
    """Return the rows as CSV, with a column for each parameter in place of `params`."""
    at, text = COLUMNS.index("params"), io.StringIO()
    keys = sorted({key for row in rows for key in row.params})
    names = [*COLUMNS[:at], *keys, *COLUMNS[at + 1 :]]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_as_text, names))
    writer.writerows(
        [_as_text({**row.params, **line}.get(n)) for n in names] for row, line in _flat(rows)
    )
    return text.getvalue()


def as_json(run: Run) -> None:
    rows = [line for _, line in _flat(summary.rows(run))]
    print(json.dumps({"manifest": msgspec.to_builtins(run.manifest), "rows": rows}, indent=1))


def _live_notes(point: Record) -> Iterator[str]:
    """Yield notes on the routes that `kbench live` could not time, and the tables that answered."""
    family = captions.family(point.family)
    if point.routes_left_out:
        counts = ", and ".join(f"{n:,} {why}" for why, n in point.routes_left_out.items())
        yield f"These {family} routes were not timed: {counts}."
    for value in point.values:
        if value.tables and "+" in str(point.params.get("lookup")):
            counts = ", ".join(f"{name} for {n:,}" for name, n in value.tables.items())
            yield f"Under {value.pattern}, these {family} tables answered: {counts} destinations."


def _on_medians(run: Run) -> str:
    engine = run.manifest.engine
    boots = max(point.boot for point in run.points) + 1
    if boots >= summary.MIN_BOOTS:
        spread = f"The brackets hold its 95% interval over {boots} boots."
    elif engine.timed and any(point.answers_checked for point in run.points):
        spread = f"For a 95% interval, use --repeat {summary.MIN_BOOTS} or more."
    else:
        spread = ""
    unit = "" if engine.timed else ", in instructions (insns)"
    return (
        f"The cost of one lookup or packet is a median{unit}. {spread} The MAD, or "
        "median absolute deviation, is the spread between batches of lookups within a boot, and "
        "is not an error bar."
    )


def footnotes(run: Run, cpus: int) -> list[str]:
    """Return the notes that explain a run's tables, and that say how the run was checked."""
    engine = run.manifest.engine
    notes = [_on_medians(run)] if any(point.table for point in run.points) else []
    notes += [note for point in run.points for note in _live_notes(point)]
    notes += [
        note.format(cpus=cpus) for name, note in _NOTES.items() if any(checks.values_of(run, name))
    ]
    if controls := by(checks.controls(*run.points), "length"):
        medians = (
            statistics.median(control.read for control in same_length)
            for same_length in controls.values()
        )
        notes.append(
            f"As a check of the measurement, loops of {' and '.join(map(str, controls))} "
            f"instructions read {' and '.join(f'{read:.1f}' for read in medians)} {engine.unit}."
        )
    scalings = [value for _, value in checks.values_of(run, "control_scaling")]
    for count, values in by(scalings, "cpus").items():
        median = statistics.median(value.value or 0 for value in values)
        notes.append(f"On {count} CPUs a control loop did {median:.2f} times the work of one.")
    if checked := sum(point.answers_checked for point in run.points):
        notes.append(f"The results of {checked:,} lookups were checked.")
    if any(point.stacks for point in run.points) and engine.timed:
        notes.append("These times are of a kernel with frame pointers, while perf sampled it.")
    return notes


def _wrapped(text: str) -> str:
    return textwrap.fill(captions.printable(" ".join(text.split())), WIDTH, break_on_hyphens=False)


def _text(table: tables.Table) -> str:
    depth = max(column.heading.count("\n") for column in table.columns) + 1
    columns = []
    for column in table.columns:
        width, pad = column.width, str.ljust if column.is_text else str.rjust
        heading = [*column.heading.split("\n"), ""][:depth]
        columns.append([pad(cell, width) for cell in [*heading, "-" * width, *column.cells]])
    lines = [(" " * tables.GAP).join(line).rstrip() for line in zip(*columns, strict=True)]
    if table.caption:
        lines.insert(0, _wrapped(f"{table.caption}:"))
    return "\n".join(lines)


def as_table(run: Run, cpus: int) -> None:
    rows = summary.rows(run)
    blocks = list(map(_wrapped, [*checks.wrong_answers(run), *captions.routers(run.manifest)]))
    of_kernels = by(rows, "kernel")
    for kernel in run.kernels:
        of_kernel = of_kernels.get(kernel.label, [])
        blocks += [
            _wrapped(captions.kernel(kernel)),
            *map(_text, tables.tables(of_kernel, cpus, WIDTH)),
        ]
    blocks.append(_wrapped(" ".join([captions.engine(run.manifest), *footnotes(run, cpus)])))
    sentences = [*findings.sentences(rows), *totals.sentences(rows, cpus)]
    print(*blocks, *map(_wrapped, sentences), sep="\n\n")
