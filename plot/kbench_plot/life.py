"""A table's life: inserted in either order and by several writers, dumped, and deleted."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from kbench.present import captions
from kbench.results.rows import Row, by, largest, pick
from kbench_plot import style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph
from kbench_plot.style import Curve

_STEPS = {"insert": "Insert", "dump": "Dump", "delete": "Delete"}
_NOTE = "Dumping and deleting are by one process, which deletes in the order of insertion."


def _bars(axes: Axes, curves: list[Curve]) -> list[Row]:
    drawn, width = [], 0.8 / len(curves)
    for number, curve in enumerate(curves):
        for place, metric in enumerate(_STEPS):
            (row,) = pick(curve.rows, metric=metric)
            at = place - 0.4 + width * (number + 0.5)
            style.column(axes, at, width, row, curve.look["color"], f"{row.figure:#.3g}", 90)
            drawn.append(row)
    axes.set_xticks(range(len(_STEPS)), list(_STEPS.values()))
    axes.set(title="The whole table", ylabel="Wall time (s)")
    axes.grid(visible=False, axis="x")
    style.fit_y(axes, len(curves) + 2)
    style.legend(axes, curves)
    return drawn


def _tenths(axes: Axes, curves: list[Curve]) -> list[Row]:
    drawn = []
    for curve in curves:
        rows = [row for row in curve.rows if row.metric.startswith("insert_tenth_")]
        style.line(axes, curve, range(1, len(rows) + 1), rows, curve.rows[0].routes / 10 / 1e6)
        drawn += rows
    axes.set(title="Each tenth of the insertion", xlabel="Tenth", ylabel="µs per route")
    axes.set_xticks(range(1, 11))
    style.from_zero(axes)
    return drawn


def _label(row: Row) -> str:
    params = row.params
    order, writers = params.get("order", "sorted"), params.get("writers", 1)
    others = captions.settings(row, "order", "writers")
    return ", ".join([str(order), f"{writers} writer{'s' * (writers != 1)}", *others])


def graphs(dataset: Dataset) -> Iterator[Graph]:
    rows = [row for row in dataset.rows if row.params.keys() & {"order", "writers"}]
    for (family, _, table, routes), own in by(
        largest(rows), "family", "scenario", "table", "routes"
    ).items():
        if not pick(own, metric="delete"):
            continue
        points = by(own, "params").values()
        curves = [Curve(_label(of[0]), of, style.look(n)) for n, of in enumerate(points)]
        title = f"{captions.family(family)}, a table's life: {routes:,} routes"
        panels = [_bars, *[_tenths] * bool(pick(own, metric="insert_tenth_1"))]
        note = f"{_NOTE}{style.whiskers_note(own)} Routes: {table}."
        figure, all_axes = style.canvas(dataset.only(own), title, note, len(panels))
        drawn = [r for draw, axes in zip(panels, all_axes, strict=True) for r in draw(axes, curves)]
        yield Graph(f"{family}-life", title, drawn, figure)
