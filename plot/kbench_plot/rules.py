"""Lookups against the number of rules: on logarithmic axes, on linear ones, and close up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.ticker import MaxNLocator

from kbench.report import captions
from kbench.report.datasets import Dataset
from kbench_plot import lines, style, sweeps, y_axes
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph
from kbench_plot.lines import Line, Panel

_CLOSE_UP = 20  # rules


def _between(curve: Curve, least: int, most: float) -> Line:
    rows = [row for row in curve.rows if least <= sweeps.value_of(row, "rules") <= most]
    return sweeps.along(replace(curve, rows=rows), "rules", "lookup")


def _each_rule(curve: Curve, unit: str) -> str:
    """By linear regression."""
    one = _between(curve, 1, np.inf)
    return f"{np.polyfit(one.places, one.values, 1)[0]:.1f} {unit} a rule" if one.rows[2:] else ""


def _first_rule(curve: Curve, unit: str) -> str:
    one = _between(curve, 0, 1)
    if list(one.places) != [0, 1]:
        return ""
    doubt = " (one boot)" if unit == "ns" and one.rows[0].boots == 1 else ""
    return f"first rule: {one.values[1] - one.values[0]:+.0f} {unit}{doubt}"


def graphs(dataset: Dataset) -> Iterator[Graph]:
    unit, y_axis = dataset.unit, y_axes.lookup(dataset.unit)
    for name, scenario, found in sweeps.swept(dataset, "rules"):
        counts = sorted({sweeps.value_of(row, "rules") for curve in found for row in curve.rows})
        views = [
            ("rules", "", np.inf, _each_rule),
            ("rules-linear", ", on linear axes", np.inf, _each_rule),
        ]
        if counts[1] <= _CLOSE_UP < counts[-1]:
            views.append(("rules-first", f", up to {_CLOSE_UP}", _CLOSE_UP, _first_rule))
        for own, words, most, remark in views:
            drawn = [replace(_between(c, 0, most), remark=remark(c, unit)) for c in found]
            drawn = [one for one in drawn if one.rows]
            row = drawn[0].rows[0]
            title = f"{captions.family(row.family)}: {y_axis.title}, by the number of rules{words}"
            note = f"{y_axis.note} Only the last rule matches. {style.lookup_words(row)} {scenario}"
            graph = lines.graph(
                dataset, name.format(own), title, note, Panel(y_axis.axis, drawn, not words)
            )
            axes = graph.figure.axes[0]
            axes.set_xlabel("Policy routing rules")
            if words:
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
            else:
                style.counts_axis(axes, counts)
            yield graph
