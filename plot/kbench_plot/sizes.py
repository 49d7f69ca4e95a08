"""Graphs against the number of routes, for one kernel and one family.

What grows with a table is drawn for each route, where curves can be told apart. The articles'
suite gets their metrics, their totals and their linear axes, to be laid beside theirs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kbench.report.graphs import datasets, fits
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions, figures, totals
from kbench.results import metrics
from kbench.results.rows import Row, columns, pick
from kbench_plot import curves, lines, style, theme, y_axes
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph
from kbench_plot.lines import Line, Panel
from kbench_plot.y_axes import YAxis

_FIT = "Where a straight line fits, the label has its slope."
_TOTALS = "Each label has the total for its largest table."
_OUTGROWS = "A dashed line marks where the memory of the {} outgrows a cache."


def _by_size(curve: Curve, metric: str, **of: str) -> list[Row]:
    return sorted(pick(curve.rows, metric=metric, **of), key=lambda row: row.routes)


def _total(row: Row) -> str:
    scale = figures.scale([row.figure], row.unit)
    is_whole = row.unit == metrics.COUNT or row.figure >= 100 * scale.size
    amount = f"{row.figure / scale.size:,.{0 if is_whole else 1}f}"
    return f"{amount} {scale.unit}".strip() + " in all"


def _panel(found: list[Curve], y_axis: YAxis, articles: bool, **of: str) -> Panel:
    measured = [(curve, _by_size(curve, y_axis.metric, **of)) for curve in found]
    large = {
        row.routes for _, rows in measured for row in rows if row.routes >= y_axis.least_routes
    }
    per_route = y_axis.per_route if len(large) > 1 else None
    axis, scale = per_route or (y_axis.axis, y_axis.scale)
    drawn: list[Line] = []
    for curve, rows in measured:
        if not (rows := [row for row in rows if not per_route or row.routes in large]):
            continue
        line = lines.of_curve(curve, [row.routes for row in rows], rows, scale)
        if per_route:
            line = replace(
                line, scales=[scale * row.routes for row in rows], remark=_total(rows[-1])
            )
        elif articles and y_axis is not y_axes.DEPTH and not y_axis.of_lookup:
            line = replace(line, remark=fits.per_route(rows))
        drawn.append(line)
    return Panel(axis, drawn, may_be_logarithmic=not articles and y_axis not in y_axes.MISSES)


def _caches(dataset: Dataset, y_axis: YAxis) -> dict[str, int]:
    if y_axis in y_axes.MISSES:
        return metrics.MODEL_CACHES
    is_timed_lookup = y_axis.metric == "lookup" and dataset.unit == "ns"
    return dataset.manifest.machine.caches if is_timed_lookup else {}


def _graph(
    dataset: Dataset, found: list[Curve], suffix: str, *shown: YAxis, **of: str
) -> Iterator[Graph]:
    articles = dataset.sort == datasets.ARTICLES
    panels = {y: panel for y in shown if (panel := _panel(found, y, articles, **of)).lines}
    if not panels:
        return
    (y_axis, panel), *others = panels.items()
    row, remarks = panel.lines[0].rows[0], any(line.remark for line in panel.lines)
    marks = fits.routes_filling_caches(
        _by_size(found[0], "memory_after_lookups"), _caches(dataset, y_axis)
    )
    on_remarks = _FIT if articles else _TOTALS
    notes = [
        y_axis.note,
        style.lookup_words(row) if of else "",
        curves.meanings([line.rows[0] for line in panel.lines]),
        on_remarks if remarks else "",
        _OUTGROWS.format(found[0].label) if marks else "",
    ]
    name, title = y_axis.name, y_axis.title
    if others:
        name = "-".join(y.name for y in panels)
        title = f"{title.partition(' the ')[0]} and to delete the routes"
        panels = {
            y: replace(p, axis=f"{y.name.capitalize()}:\n{p.axis}") for y, p in panels.items()
        }
    title = f"{captions.family(row.family)}: {title}, by table size"
    if articles:
        title += ", the articles' way"
    graph = lines.graph(
        dataset, f"{row.family}-{name}{suffix}", title, " ".join(notes), *panels.values()
    )
    style.log_scale(graph.figure.axes[-1], "x")
    graph.figure.axes[-1].set_xlabel("Routes in the table")
    look = {"ha": "center", "va": "bottom", "color": theme.faint()}
    for words, routes in marks.items():  # above the plot, where no curve can cross the words
        style.upright_line(graph.figure.axes[0], routes, 1.005, words, **look)
    yield graph


def graphs(dataset: Dataset) -> Iterator[Graph]:
    """Yield the graphs of a dataset that has one kernel and one family."""
    rows = totals.with_two_caches(dataset.rows)
    found, others = curves.of_route_sets(rows), list(y_axes.of_other_metrics(rows))
    of_lookups = [y_axes.lookup(dataset.unit), *y_axes.MISSES, *(y for y in others if y.of_lookup)]
    for suffix, like in datasets.lookups(rows).items():
        for y_axis in of_lookups:
            yield from _graph(
                dataset, found, suffix, y_axis, **columns(like[0], "function", "pattern")
            )
    articles = dataset.sort == datasets.ARTICLES
    memory, used = ([row.value for row in pick(rows, metric=m)] for m in metrics.TABLE_MEMORY)
    for y_axis in y_axes.OF_THE_ARTICLES if articles else y_axes.OF_TABLES:
        if not (
            y_axis is y_axes.USED_MEMORY
            and len(used) == len(memory)
            and np.allclose(np.array(used), np.array(memory), 0.02, 2**16)
        ):
            yield from _graph(dataset, found, "", y_axis)
    if not articles:
        yield from _graph(dataset, found, "", *y_axes.DUMP, *y_axes.DELETE)
    for y_axis in (other for other in others if not other.of_lookup):
        yield from _graph(dataset, found, "", y_axis)
