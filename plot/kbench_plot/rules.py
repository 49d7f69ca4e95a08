"""Lookups against the number of rules: on a logarithmic axis, a linear one, and close up."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kbench.present import captions
from kbench.results.rows import Row, pick
from kbench_plot import style, sweeps
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph
from kbench_plot.style import Curve

_CLOSE_UP = 20  # rules


def _between(curve: Curve, least: int, most: float) -> tuple[list[int], list[Row]]:
    rows = [row for row in curve.rows if least <= sweeps.value_of(row, "rules") <= most]
    return sweeps.along(replace(curve, rows=rows), "rules", "lookup")


def _regression(axes: Axes, curve: Curve, unit: str) -> str:
    counts, rows = _between(curve, 1, np.inf)
    if len(rows) < 3:
        return ""
    slope, start = np.polyfit(counts, [row.figure for row in rows], 1)
    ends = np.array([counts[0], counts[-1]])
    axes.plot(ends, start + slope * ends, color=style.INK, linewidth=0.7)
    return f"{slope:.1f} {unit} a rule"


def _mark_first_rule(axes: Axes, curve: Curve, unit: str, number: int) -> None:
    counts, rows = _between(curve, 0, 1)
    if counts == [0, 1]:
        none, one = (row.figure for row in rows)
        doubt = " (one boot)" if unit == "ns" and rows[0].boots == 1 else ""
        axes.annotate(
            f"first rule: {one - none:+.0f} {unit}{doubt}",
            (0.5, (none + one) / 2),
            (0.14, 0.04 + 0.06 * number),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": style.FAINT, "relpos": (0, 0.5)},
            color=curve.look["color"],
            weight="bold",
            size=9,
        )


def _linear(axes: Axes, curves: list[Curve], most: float, heading: str) -> list[Row]:
    drawn = [row for one in curves for row in style.band(axes, one, *_between(one, 0, most))]
    axes.set(title=heading, xlabel="Rules")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    style.from_zero(axes)
    return drawn


def graphs(dataset: Dataset) -> Iterator[Graph]:
    unit = dataset.unit
    for name, note, curves in sweeps.curves(dataset, "rules"):
        rows = [row for curve in curves for row in curve.rows]
        median = pick(rows, metric="lookup")[0]
        counts = sorted({sweeps.value_of(row, "rules") for row in rows})
        has_close_up = counts[1] <= _CLOSE_UP < counts[-1]
        title = f"{captions.family(median.family)}, rules: {median.function}()"
        text = (
            f"Only the last rule matches. {style.SHADED}{style.whiskers_note(rows)} "
            f"Dotted: with no rule. Thin line, given three counts: linear regression. {note}"
        )
        figure, panels = style.canvas(dataset.only(rows), title, text, 2 + has_close_up)
        log, linear = panels[:2]
        drawn, slopes = _linear(linear, curves, np.inf, "Linear"), []
        if has_close_up:
            _linear(panels[-1], curves, _CLOSE_UP, f"Linear, up to {_CLOSE_UP} rules")
        for number, curve in enumerate(curves):
            style.band(log, curve, *_between(curve, 1, np.inf))
            for row in _between(curve, 0, 0)[1]:
                log.axhline(row.figure, color=curve.look["color"], linestyle=":", linewidth=1)
            slope = _regression(linear, curve, unit)
            slopes.append(replace(curve, label=": ".join(filter(None, [curve.label, slope]))))
            _mark_first_rule(panels[-1], curve, unit, number)
        log.set(title="Logarithmic", xlabel="Rules", ylabel=style.lookup_label(unit))
        style.log_scale(log, "x")
        style.fit_y(log, 0, logarithmic=True)
        style.legend(linear, [curve for curve in slopes if curve.label])
        yield Graph(name.format("rules"), title, drawn, figure)
