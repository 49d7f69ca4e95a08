"""The operations that a scenario asks for: each one's cost against its size, or else as bars."""

from collections.abc import Iterator
from dataclasses import replace

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions, figures
from kbench.results import growth, metrics
from kbench.results.rows import Row, by, grouped
from kbench.workloads.base import ROUTES
from kbench.workloads.registry import USUAL
from kbench_plot import bars, curves, lines, style
from kbench_plot.bars import Bar
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph

_SLOPE = "The exponent is that of a power law through the largest sizes: 1 is linear."
_COUNTED = "The count is the kernel's alone, with the work that it defers."


def _names(row: Row, key: str) -> list[str]:
    names = [row.scenario]
    if row.table:
        size = "" if key == ROUTES else f"{row.routes:,} "
        names.append(f"{size}{row.table} routes")
    if "repair" in row.params:
        names.append(captions.REPAIRS[str(row.params["repair"])])
    return [*names, *captions.settings(row, key, "repair")]


def _remark(curve: growth.Curve) -> str:
    over = [row for row in curve.rows if row.over]
    words = [f"{figures.cost(row)} at {growth.size(row):,}" for row in over[:1]]
    if curve.exponent is not None:
        words.append(f"exponent {'≥ ' if over else ''}{curve.exponent:.1f}")
    return "\n".join(words)


def _graph(dataset: Dataset, found: list[growth.Curve]) -> Graph:
    operation, first = found[0].operation, found[0].rows[0]
    timed = first.unit == metrics.SECONDS
    axis, scale = ("Wall time (ms)", 1e-3) if timed else ("Million instructions", 1e6)
    names = [_names(curve.rows[0], operation.sized_by) for curve in found]
    shared = [word for word in names[0] if all(word in other for other in names)]
    labels = [", ".join(word for word in words if word not in shared) for words in names]
    name = f"{first.family}-{operation.name.replace('_', '-')}"
    title = f"{captions.family(first.family)}: {'time' if timed else 'instructions'} to "
    title += operation.description
    note = f"Scenario: {', '.join(shared)}. {'' if timed else _COUNTED}"
    if not all(len([row for row in curve.rows if row.value]) > 1 for curve in found):
        groups = grouped(
            (
                Bar(label or operation.name, row, curves.look(number)["color"])
                for number, (label, curve) in enumerate(zip(labels, found, strict=True))
                for row in curve.rows
            ),
            lambda bar: operation.of_size(growth.size(bar.row)),
        )
        return bars.graph(dataset, name, title, note, groups, axis, scale)
    drawn = []
    for number, (label, curve) in enumerate(zip(labels, found, strict=True)):
        rows = [row for row in curve.rows if row.value]
        line = lines.of_curve(
            Curve(label, rows, curves.look(number)), list(map(growth.size, rows)), rows, scale
        )
        drawn.append(replace(line, label=label or operation.name, remark=_remark(curve)))
    panel = lines.Panel(axis, drawn, may_be_logarithmic=True)
    if any(curve.exponent is not None for curve in found):
        note += f" {_SLOPE}"
    graph = lines.graph(dataset, name, title, note, panel)
    style.log_scale(graph.figure.axes[0], "x")
    graph.figure.axes[0].set_xlabel(operation.noun.capitalize())
    return graph


def _is_asked(curve: growth.Curve) -> bool:
    """Return whether the operation gets its own graph, which a route set's usual ones do not."""
    row, name = curve.rows[0], curve.operation.name
    about = row.manifest.operations.get(row.scenario, [metrics.LOOKUP])
    return name not in USUAL or (name in about and metrics.LOOKUP not in about)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    for rows in by(dataset.rows, "family", "scenario").values():
        asked = filter(_is_asked, growth.curves(rows))
        yield from (
            _graph(dataset, of_operation) for of_operation in by(asked, "operation").values()
        )
