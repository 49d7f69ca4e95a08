"""Lookups against the number of rules: on logarithmic axes, on linear ones, and close up."""

import math
from collections.abc import Iterator
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kbench.report.graphs import fits
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench_plot import lines, style, sweeps, y_axes
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph
from kbench_plot.lines import Line, Panel

_CLOSE_UP = 20  # rules


def _up_to(curve: Curve, most: float) -> Line:
    rows = [row for row in curve.rows if sweeps.value_of(row, "rules") <= most]
    return sweeps.along(replace(curve, rows=rows), "rules", "lookup")


def _name_first_rule(axes: Axes, line: Line) -> None:
    if words := fits.first_rule(line.rows):
        arrow = {"arrowstyle": "->", "color": line.look["color"], "shrinkB": 5}
        place = {"xytext": (30, -60), "textcoords": "offset points", "size": 9.5}
        axes.annotate(words, (1, line.values[1]), arrowprops=arrow, **place)  # type: ignore[arg-type]


def graphs(dataset: Dataset) -> Iterator[Graph]:
    y_axis = y_axes.lookup(dataset.unit)
    for name, scenario, found in sweeps.swept(dataset, "rules"):
        counts = sorted({sweeps.value_of(row, "rules") for curve in found for row in curve.rows})
        views = [
            ("rules", "", math.inf, fits.per_rule),
            ("rules-linear", ", on linear axes", math.inf, fits.per_rule),
        ]
        if counts[1] <= _CLOSE_UP < counts[-1]:
            views.append(("rules-first", f", up to {_CLOSE_UP}", _CLOSE_UP, fits.first_rule))
        for view, words, most, remark in views:
            cut = (_up_to(curve, most) for curve in found)
            at_end = remark is fits.per_rule
            drawn = [
                replace(line, remark=remark(line.rows) if at_end else "")
                for line in cut
                if line.rows
            ]
            row = drawn[0].rows[0]
            title = f"{captions.family(row.family)}: {y_axis.title}, by the number of rules{words}"
            note = f"{y_axis.note} Only the last rule matches. {style.lookup_words(row)} {scenario}"
            graph = lines.graph(
                dataset, name.format(view), title, note, Panel(y_axis.axis, drawn, not words)
            )
            axes = graph.figure.axes[0]
            for line in () if at_end else drawn:
                _name_first_rule(axes, line)
            axes.set_xlabel("Policy routing rules")
            if words:
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
            else:
                style.counts_axis(axes, counts)
            yield graph
