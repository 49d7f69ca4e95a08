"""Line graphs. Lines that coincide are drawn once, and each is named at its end."""

import textwrap
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording.figures import listed
from kbench.results.rows import Row, grouped, lookup_key, pick
from kbench_plot import curves, style, theme
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph

_COINCIDE = 0.012  # of the axis
_LOG_SPAN = 10
_WHISKER_REACH = 1.6  # times the highest value. A frame that grew further would flatten the curves
_MOST_SHADED, _MOST_NAMED = 2, 24
_LABEL_POINTS, _LABEL_LINE_INCHES, _LABEL_CHARACTERS_PER_INCH = 9.5, 0.165, 2.6  # of the graph
_MARGIN_INCHES = 1.0  # the title and the x axis
_MERGED = "Series that coincide are drawn as one line, which bears all their names."
_CROWDED = "Of {:,} series, those that end lowest, in the middle and highest are named. "
_BAND = "A band spans the densities {}."
_CUT = "An arrowhead at the frame marks a whisker that goes on."
_SHADED = "The shading is ± the MAD, the spread between batches of lookups, and not an error bar."


@dataclass(frozen=True)
class Line:
    label: str
    places: Sequence[float]
    rows: list[Row]
    look: dict[str, Any]
    scales: Sequence[float]  # that each row's figure is divided by
    series: str = ""
    remark: str = ""
    spreads: list[Row] = field(default_factory=list)  # each row's MAD
    breaks: Container[float] = ()  # the places that are not joined to the one before

    @cached_property
    def values(self) -> list[float]:
        return [row.figure / scale for row, scale in zip(self.rows, self.scales, strict=True)]

    @cached_property
    def whiskers(self) -> list[tuple[float, float, float]]:
        """The place and the two ends of each interval."""
        return [
            (place, row.interval[0] / scale, row.interval[1] / scale)
            for place, row, scale in zip(self.places, self.rows, self.scales, strict=True)
            if row.interval
        ]

    @property
    def shading(self) -> tuple[Any, Any]:
        """The lower and the upper edge of the band of one MAD around the line."""
        mads = np.array([row.figure for row in self.spreads])
        return self.values - mads, self.values + mads


def of_curve(curve: Curve, places: Sequence[float], rows: list[Row], scale: float = 1) -> Line:
    mads = {(row.kernel, lookup_key(row)): row for row in pick(curve.rows, metric="lookup_mad")}
    medians = ((row.kernel, lookup_key(row)) for row in rows if row.metric == "lookup")
    spreads = [mads[median] for median in medians if median in mads]
    scales = [scale] * len(rows)
    if len(spreads) != len(rows):
        spreads = []
    return Line(curve.label, places, rows, curve.look, scales, curve.series, "", spreads)


@dataclass(frozen=True)
class Panel:
    axis: str
    lines: list[Line]
    may_be_logarithmic: bool = False  # where a linear axis would flatten the low values

    @property
    def values(self) -> list[float]:
        return [value for line in self.lines for value in line.values]

    @cached_property
    def logarithmic(self) -> bool:
        return self.may_be_logarithmic and 0 < _LOG_SPAN * min(self.values) < max(self.values)

    @property
    def shaded(self) -> bool:
        return len(self.lines) <= _MOST_SHADED and all(line.spreads for line in self.lines)

    @cached_property
    def limits(self) -> tuple[float, float]:
        low, high = min(self.values), max(self.values)
        low, high = (low / 1.3, high * 1.3) if self.logarithmic else (min(low, 0), high * 1.12 or 1)
        edges = [1.02 * line.shading[1].max() for line in self.lines if self.shaded]
        reach = _WHISKER_REACH * max(self.values)
        ends = [1.02 * end for line in self.lines for *_, end in line.whiskers if end < reach]
        return low, max([high, *edges, *ends])

    def heights(self, values: Sequence[float]) -> Any:
        """Convert values to shares of the y axis."""
        low, high, *scaled = (np.log if self.logarithmic else np.array)([*self.limits, *values])
        return (np.array(scaled) - low) / (high - low)

    @cached_property
    def series(self) -> list[list[Line]]:
        """The lines, with those that differ only in density together."""
        found: dict[str | int, list[Line]] = {}
        for number, line in enumerate(self.lines):
            found.setdefault(line.series or number, []).append(line)
        return list(found.values())

    @property
    def crowded(self) -> bool:
        return len(self.series) > _MOST_NAMED

    def coincide(self, lines: list[Line]) -> bool:
        if len({tuple(line.places) for line in lines}) > 1:
            return False
        return bool(
            np.ptp([self.heights(line.values) for line in lines], axis=0).max() <= _COINCIDE
        )

    @cached_property
    def named(self) -> list[list[Line]]:
        """The lines that get a label, with those that coincide together."""
        if self.crowded:
            ranked = sorted(self.lines, key=lambda line: line.values[-1])
            chosen = enumerate(ranked[rank] for rank in (0, len(ranked) // 2, -1))
            return [[replace(line, look=curves.look(number))] for number, line in chosen]
        found: list[list[Line]] = []
        for series in self.series:
            alike = series[1:] and self.coincide(series)
            shown = (
                [replace(series[0], label=f"{series[0].series}, any density")] if alike else series
            )
            # Of many densities, the two extremes stand for all.
            for line in shown[:: max(len(shown) - 1, 1)]:
                if same := next((s for s in found if self.coincide([*s, line])), None):
                    same.append(line)
                else:
                    found.append([line])
        return found

    @cached_property
    def colours(self) -> dict[Row, str]:
        """The colour of the line that each row is seen on, which is another's if two coincide."""
        groups = [*([line] for line in self.lines), *self.named]
        return {row: same[0].look["color"] for same in groups for line in same for row in line.rows}


def _label(same: list[Line]) -> str:
    """Return the label of lines that coincide. It wraps at commas, so that names stay whole."""
    width, lines = int(style.inches()[0] * _LABEL_CHARACTERS_PER_INCH), []
    for number, line in enumerate(same):
        first, *parts = (f"= {line.label}" if number else line.label).split(", ")
        lines.append(first)
        for part in parts:
            fits = len(lines[-1]) + len(part) < width
            lines[-1:] = [f"{lines[-1]}, {part}"] if fits else [f"{lines[-1]},", part]
    lines = [piece for text in lines for piece in textwrap.wrap(text, 3 * width)]
    return "\n".join(filter(None, [*lines, same[0].remark]))


def _apart(wanted: list[float], sizes: list[float]) -> list[float]:
    """Return the nearest centres, from 0 to 1, at which labels of these sizes do not overlap."""
    below = np.cumsum(sizes) - np.array(sizes) / 2
    blocks: list[list[float]] = []  # neighbours that push each other, and so move as one
    for shift in np.array(wanted) - below:
        blocks.append([shift])
        while blocks[1:] and np.mean(blocks[-2]) > np.mean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    shifts = [np.clip(np.mean(block), 0, max(1 - sum(sizes), 0)) for block in blocks for _ in block]
    return list(below + shifts)


def _label_inches(same: list[Line]) -> float:
    return (len(_label(same).splitlines()) + 0.35) * _LABEL_LINE_INCHES


def _name_ends(axes: Axes, panel: Panel, inches: float) -> None:
    named = sorted(filter(_label, panel.named), key=lambda same: same[0].values[-1])
    ends = [(same[0].places[-1], same[0].values[-1]) for same in named]
    sizes = [_label_inches(same) / inches for same in named]
    for same, end, height in zip(
        named, ends, _apart(panel.heights([y for _, y in ends]), sizes), strict=True
    ):
        leader = {"arrowstyle": "-", "color": same[0].look["color"], "relpos": (0, 0.5)}
        leader |= {"linewidth": 0.9, "linestyle": (0, (1, 2))}
        leader |= {"shrinkA": 1, "shrinkB": 4, "patchA": None}
        place = {"xytext": (1.025, height), "textcoords": "axes fraction", "va": "center"}
        axes.annotate(_label(same), end, size=_LABEL_POINTS, arrowprops=leader, **place)  # type: ignore[arg-type]


def _draw_band(axes: Axes, series: list[Line]) -> None:
    at = grouped(
        (pair for line in series for pair in zip(line.places, line.values, strict=True)),
        lambda p: p[0],
    )
    places = sorted(at)
    low, high = ([most(value for _, value in at[x]) for x in places] for most in (min, max))
    axes.fill_between(places, low, high, color=series[0].look["color"], alpha=0.17, linewidth=0)


def _draw_line(axes: Axes, line: Line, panel: Panel) -> None:
    gaps = [number for number, place in enumerate(line.places) if place in line.breaks]

    def broken(values: Any) -> Any:
        return np.insert(np.array(values, float), gaps, np.nan)

    axes.plot(broken(line.places), broken(line.values), **line.look)
    colour = line.look["color"]
    if panel.shaded:
        edges = map(broken, line.shading)
        axes.fill_between(broken(line.places), *edges, linewidth=0, color=colour, alpha=0.16)
    if line.whiskers:
        axes.vlines(*np.transpose(line.whiskers), linewidth=1, color=colour, alpha=0.5)
    bottom, top = map(float, panel.limits)
    arrow: dict[str, Any] = {"color": colour, "clip_on": False, "markersize": 5, "in_layout": False}
    for place, low, high in line.whiskers:  # an arrowhead shows that one goes on past the frame
        if high > top:
            axes.plot(place, top, marker="^", **arrow)
        if low < bottom:
            axes.plot(place, bottom, marker="v", **arrow)


def _notes(panel: Panel) -> list[str]:
    if panel.crowded:
        return [style.CHOOSE]
    merged = any(same[1:] or same[0] not in panel.lines for same in panel.named)
    ends = [end for line in panel.lines for *_, end in line.whiskers]
    is_cut = max(ends, default=0) > float(panel.limits[1])
    applies = {_MERGED: merged, _SHADED: panel.shaded, _CUT: is_cut}
    return [note for note in applies if applies[note]]


def _banded(panel: Panel) -> list[list[Line]]:
    return [
        series
        for series in panel.series
        if series[2:] and not (panel.crowded or panel.coincide(series))
    ]


def _draw(axes: Axes, panel: Panel, inches: float) -> None:
    if panel.crowded:
        paths = [np.column_stack([line.places, line.values]) for line in panel.lines]
        axes.add_collection(LineCollection(paths, colors=theme.faint(), linewidths=0.5, alpha=0.3))
        x, y = np.concatenate(paths).T
        axes.scatter(x, y, s=2, color=theme.faint(), alpha=0.3, linewidths=0)
    for series in _banded(panel):
        _draw_band(axes, series)
    for same in panel.named:
        _draw_line(axes, same[0], panel)
    axes.set(ylabel=panel.axis, yscale="log" if panel.logarithmic else "linear", ylim=panel.limits)
    if panel.logarithmic:
        style.log_scale(axes, "y", lambda value, _: f"{value:,g}")
    else:
        whole = all(value == int(value) for value in panel.values)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    _name_ends(axes, panel, inches)


def graph(
    dataset: Dataset,
    name: str,
    title: str,
    note: str,
    *panels: Panel,
    width: float = 0,
    warning: str = "",
) -> Graph:
    """Draw panels one above another. The caller then sets the x axis, which they share."""
    rows = [row for panel in panels for line in panel.lines for row in line.rows]
    densities = [
        f"{line.rows[0].params['density']:g}"
        for p in panels
        for band in _banded(p)
        for line in band
    ]
    notes = [note, _BAND.format(listed(densities))] if densities else [note]
    notes += [*dict.fromkeys(n for p in panels for n in _notes(p)), style.whiskers_note(rows)]
    shading = [row for p in panels if p.shaded for line in p.lines for row in line.spreads]
    labels = max(sum(map(_label_inches, panel.named)) for panel in panels)
    each = max((style.inches()[1] - _MARGIN_INCHES) / len(panels) ** 0.6, labels)
    height = _MARGIN_INCHES + each * len(panels)
    if panels[0].crowded:
        warning += _CROWDED.format(len(panels[0].lines))
    figure, all_axes = style.canvas(
        dataset.only(rows + shading), title, " ".join(notes), len(panels), height, width, warning
    )
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw(axes, panel, each)
    spreads = [row for panel in panels for line in panel.lines for row in line.spreads]
    return Graph(name, title, rows + spreads, figure)
