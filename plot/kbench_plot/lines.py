"""Line graphs. Lines that coincide are drawn once, and each is named at its end."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kbench.report.datasets import Dataset
from kbench.report.figures import listed
from kbench.results.rows import LOOKUP, Row, columns, grouped, pick
from kbench_plot import style, theme
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph

_COINCIDE = 0.012  # of the axis
_LOG_SPAN = 10
_MOST_SHADED = 2
_LABEL_POINTS, _LABEL_LINE_INCHES, _LABEL_CHARACTERS_PER_INCH = 9.5, 0.165, 2.6  # of the graph
_MARGIN_INCHES = 1.0  # the title and the x axis
_MERGED = "Series that coincide are drawn as one line, which bears all their names."
_BAND = "A band spans the densities {}."
_SHADED = "The shading is ± the MAD, the spread between batches of lookups, and not an error bar."


@dataclass(frozen=True)
class Line:
    label: str
    places: Sequence[float]
    rows: list[Row]
    look: dict[str, Any]
    scales: Sequence[float]  # that each row's figure is divided by
    kin: str = ""
    remark: str = ""
    spreads: list[Row] = field(default_factory=list)  # each row's MAD

    @property
    def values(self) -> list[float]:
        return [row.figure / scale for row, scale in zip(self.rows, self.scales, strict=True)]

    @property
    def shading(self) -> tuple[Any, Any]:
        """Its lower and its upper edge."""
        mads = np.array([row.figure for row in self.spreads])
        return self.values - mads, self.values + mads


def line(curve: Curve, places: Sequence[float], rows: list[Row], scale: float = 1) -> Line:
    medians = [row for row in rows if row.metric == "lookup"]
    spreads = [
        spread
        for row in medians
        for spread in pick(curve.rows, metric="lookup_mad", **columns(row, "kernel", *LOOKUP))
    ]
    scales = [scale] * len(rows)
    whole = len(spreads) == len(rows)
    return Line(curve.label, places, rows, curve.look, scales, curve.kin, "", spreads * whole)


@dataclass(frozen=True)
class Panel:
    axis: str
    lines: list[Line]
    may_be_logarithmic: bool = False  # where a linear axis would flatten the low values

    @property
    def values(self) -> list[float]:
        return [value for one in self.lines for value in one.values]

    @property
    def logarithmic(self) -> bool:
        return self.may_be_logarithmic and 0 < _LOG_SPAN * min(self.values) < max(self.values)

    @property
    def shaded(self) -> bool:
        return len(self.lines) <= _MOST_SHADED and all(one.spreads for one in self.lines)

    @property
    def limits(self) -> tuple[float, float]:
        low, high = min(self.values), max(self.values)
        low, high = (low / 1.3, high * 1.3) if self.logarithmic else (min(low, 0), high * 1.12 or 1)
        edges = [1.02 * one.shading[1].max() for one in self.lines if self.shaded]
        return low, max([high, *edges])

    def heights(self, values: Sequence[float]) -> Any:
        """As shares of the axis."""
        low, high, *scaled = (np.log if self.logarithmic else np.array)([*self.limits, *values])
        return (np.array(scaled) - low) / (high - low)

    @property
    def kins(self) -> list[list[Line]]:
        return list(grouped(self.lines, lambda one: one.kin or id(one)).values())

    def coincide(self, lines: list[Line]) -> bool:
        if len({tuple(one.places) for one in lines}) > 1:
            return False
        return bool(np.ptp([self.heights(one.values) for one in lines], axis=0).max() <= _COINCIDE)

    def named(self) -> list[list[Line]]:
        """Those that share a line. Of many densities, the two extremes stand for all."""
        found: list[list[Line]] = []
        for kin in self.kins:
            alike = kin[1:] and self.coincide(kin)
            shown = [replace(kin[0], label=f"{kin[0].kin}, any density")] if alike else kin
            for one in shown[:: max(len(shown) - 1, 1)]:
                if same := next((s for s in found if self.coincide([*s, one])), None):
                    same.append(one)
                else:
                    found.append([one])
        return found

    def colour(self, row: Row) -> str:
        """Of the line on which it is seen, which is another's if the two coincide."""
        own = next(one for one in self.lines if row in one.rows)
        seen = (same[0] for same in self.named() if any(row in one.rows for one in same))
        return str(next(seen, own).look["color"])


def _label(same: list[Line]) -> str:
    """Broken after commas only, so that a user's name stays whole."""
    width, lines = int(style.inches()[0] * _LABEL_CHARACTERS_PER_INCH), []
    for number, one in enumerate(same):
        first, *parts = ("= " * bool(number) + one.label).split(", ")
        lines.append(first)
        for part in parts:
            fits = len(lines[-1]) + len(part) < width
            lines[-1:] = [f"{lines[-1]}, {part}"] if fits else [f"{lines[-1]},", part]
    lines = [piece for text in lines for piece in textwrap.wrap(text, 3 * width)]
    return "\n".join(filter(None, [*lines, same[0].remark]))


def _apart(wanted: list[float], sizes: list[float]) -> list[float]:
    """The nearest middles, from 0 to 1, at which things of these sizes do not overlap."""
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
    named = sorted(filter(_label, panel.named()), key=lambda same: same[0].values[-1])
    ends = [(same[0].places[-1], same[0].values[-1]) for same in named]
    sizes = [_label_inches(same) / inches for same in named]
    for same, end, height in zip(
        named, ends, _apart(panel.heights([y for _, y in ends]), sizes), strict=True
    ):
        leader = {"arrowstyle": "-", "color": same[0].look["color"], "relpos": (0, 0.5)}
        leader |= {
            "linewidth": 0.9,
            "linestyle": (0, (1, 2)),
            "shrinkA": 1,
            "shrinkB": 4,
            "patchA": None,
        }
        place = {"xytext": (1.025, height), "textcoords": "axes fraction", "va": "center"}
        axes.annotate(_label(same), end, size=_LABEL_POINTS, arrowprops=leader, **place)  # type: ignore[arg-type]


def _draw_band(axes: Axes, kin: list[Line]) -> None:
    at = grouped(
        (pair for one in kin for pair in zip(one.places, one.values, strict=True)), lambda p: p[0]
    )
    places = sorted(at)
    low, high = ([most(value for _, value in at[x]) for x in places] for most in (min, max))
    axes.fill_between(places, low, high, color=kin[0].look["color"], alpha=0.17, linewidth=0)


def _draw_line(axes: Axes, one: Line, shaded: bool) -> None:
    axes.plot(one.places, one.values, **one.look)
    pale = {"color": one.look["color"], "alpha": 0.16}
    if shaded:
        axes.fill_between(one.places, *one.shading, linewidth=0, **pale)
    for place, row, scale in zip(one.places, one.rows, one.scales, strict=True):
        if row.interval:
            low, high = (bound / scale for bound in row.interval)
            axes.vlines(place, low, high, linewidth=1, color=pale["color"], alpha=0.5)


def _notes(panel: Panel) -> list[str]:
    merged = any(same[1:] or same[0] not in panel.lines for same in panel.named())
    return [_MERGED] * merged + [_SHADED] * panel.shaded


def _banded(panel: Panel) -> list[list[Line]]:
    return [kin for kin in panel.kins if kin[2:] and not panel.coincide(kin)]


def _draw(axes: Axes, panel: Panel, inches: float) -> None:
    for kin in _banded(panel):
        _draw_band(axes, kin)
    for same in panel.named():
        _draw_line(axes, same[0], panel.shaded)
    axes.set(ylabel=panel.axis, yscale="log" if panel.logarithmic else "linear", ylim=panel.limits)
    if panel.logarithmic:
        style.log_scale(axes, "y", lambda value, _: f"{value:,g}")
    else:
        whole = all(value == int(value) for value in panel.values)
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    _name_ends(axes, panel, inches)


def graph(
    dataset: Dataset, name: str, title: str, note: str, *panels: Panel, width: float = 0
) -> Graph:
    """The caller then sets the x axis, which the panels share."""
    rows = [row for panel in panels for one in panel.lines for row in one.rows]
    densities = [
        f"{o.rows[0].params['density']:g}" for p in panels for kin in _banded(p) for o in kin
    ]
    notes = [note, _BAND.format(listed(densities))] if densities else [note]
    notes += [
        *dict.fromkeys(n for panel in panels for n in _notes(panel)),
        style.whiskers_note(rows),
    ]
    labels = max(sum(map(_label_inches, panel.named())) for panel in panels)
    each = max((style.inches()[1] - _MARGIN_INCHES) / len(panels) ** 0.6, labels)
    height = _MARGIN_INCHES + each * len(panels)
    figure, all_axes = style.canvas(
        dataset.only(rows), title, " ".join(notes), len(panels), height, width
    )
    for axes, panel in zip(all_axes, panels, strict=True):
        _draw(axes, panel, each)
    spreads = [row for panel in panels for one in panel.lines for row in one.spreads]
    return Graph(name, title, rows + spreads, figure)


def mark(axes: Axes, place: float, words: str) -> None:
    """A dashed upright line, with its words along it."""
    axes.axvline(place, color=theme.faint(), linewidth=0.8, linestyle=(0, (5, 4)), zorder=1)
    where = axes.get_xaxis_transform()
    axes.text(
        place,
        0.99,
        f"{words} ",
        transform=where,
        rotation=90,
        ha="right",
        va="top",
        size=9,
        color=theme.faint(),
    )
