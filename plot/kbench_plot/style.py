"""The look that all graphs share."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from kbench_plot import captions, data
from kbench_plot.data import Dataset, Row

RC: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 4.5,
    "svg.hashsalt": "kbench",  # the same run gives the same file
    "text.parse_math": False,  # labels are users' text, and $ is a character
}
INK, FAINT = "#222222", "#666666"

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {
    "ipv4-full": "#0072B2",
    "ipv4-32": "#E69F00",
    "ipv6-full": "#009E73",
    "ipv6-48": "#D55E00",
    "ipv6-128": "#CC79A7",
}
_VARIANTS = [
    ("o", "-"),
    ("s", "--"),
    ("^", "-."),
    ("D", ":"),
    ("v", (0, (6, 2, 1, 2, 1, 2))),
    ("X", (0, (2, 3))),
]
_WIDTH_INCHES = 10
_CAPTION_CHARACTERS_PER_INCH = 16
_CAPTION_LINE_INCHES = 0.155


@dataclass(frozen=True)
class Graph:
    name: str
    title: str
    figure: Figure


def colour(scenario: str) -> str:
    return _COLOURS.get(scenario, FAINT)


@dataclass(frozen=True)
class Curve:
    label: str
    rows: list[Row]  # of all metrics
    look: dict[str, Any]


def curves(rows: list[Row]) -> list[Curve]:
    """One for each route set. Its scenario gives the colour; the rest, the marker and dashes."""
    found = []
    for scenario, of_scenario in data.grouped(rows, lambda row: row["scenario"]).items():
        for number, of_set in enumerate(data.grouped(of_scenario, data.route_set).values()):
            marker, dashes = _VARIANTS[number % len(_VARIANTS)]
            look = {"color": colour(scenario), "marker": marker, "linestyle": dashes}
            found.append(Curve(captions.route_set(of_set[0]), of_set, look))
    return found


def canvas(
    dataset: Dataset,
    title: str,
    note: str,
    panels: int = 1,
    height: float = 4.6,
    width: float = _WIDTH_INCHES,
) -> tuple[Figure, list[Axes]]:
    """A titled figure, with `note` and the dataset's caption at its foot."""
    figure = Figure(figsize=(width, height), layout="constrained")
    text = f"{note} {captions.caption(dataset)}".strip()
    lines = textwrap.wrap(text, int(width * _CAPTION_CHARACTERS_PER_INCH))
    foot = (len(lines) + 0.8) * _CAPTION_LINE_INCHES
    figure.set_figheight(height + foot)
    share = foot / (height + foot)
    figure.set_layout_engine(
        "constrained", rect=(0.005, share, 0.985, 1 - share - 0.4 / (height + foot)), wspace=0.05
    )
    figure.text(0.01, 0.012, "\n".join(lines), fontsize=8, color=FAINT, va="bottom")
    top = 1 - 0.08 / (height + foot)
    heading = figure.suptitle(
        title, x=0.01, y=top, ha="left", va="top", fontsize=13, fontweight="bold", color=INK
    )
    heading.set_in_layout(False)
    return figure, list(figure.subplots(1, panels, squeeze=False)[0])


def legend(axes: Axes, shown: Sequence[Curve], suffixes: Sequence[str] = ()) -> None:
    handles = [Line2D([], [], **curve.look) for curve in shown]
    labels = [curve.label + (suffixes[i] if suffixes else "") for i, curve in enumerate(shown)]
    axes.legend(handles, labels, loc="upper left", handlelength=3)


def short_number(value: float, _position: Any = None) -> str:
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= scale:
            return f"{value / scale:g}{suffix}"
    return f"{value:g}"


def log_scale(axes: Axes, which: str, formatter: Any = short_number, base: int = 10) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    steps = (1, 2, 5) if base == 10 and high < 500 * low else (1,)
    axis.set_major_locator(LogLocator(base, steps, numticks=20))
    axis.set_major_formatter(FuncFormatter(formatter))
    axis.set_minor_formatter(NullFormatter())
    axes.tick_params(axis=which, which="minor", length=0)  # type: ignore[arg-type]


def band(axes: Axes, curve: Curve, places: Sequence[float], medians: list[Row]) -> None:
    """A curve of lookups with its MAD shaded, and whiskers for any interval over boots."""
    values = [row["value"] for row in medians]
    same = ("kernel", "routes", "function", "pattern")
    mads = [
        data.pick(curve.rows, metric="lookup_mad", **{k: row[k] for k in same})[0]["value"]
        for row in medians
    ]
    lower = [value - mad for value, mad in zip(values, mads, strict=True)]
    upper = [value + mad for value, mad in zip(values, mads, strict=True)]
    if len(places) > 1:
        axes.fill_between(places, lower, upper, color=curve.look["color"], alpha=0.16, linewidth=0)
    else:
        axes.vlines(places, lower, upper, color=curve.look["color"], alpha=0.25, linewidth=12)
    line(axes, curve, places, medians)


def line(
    axes: Axes, curve: Curve, places: Sequence[float], rows: list[Row], scale: float = 1
) -> None:
    axes.plot(places, [row["value"] / scale for row in rows], **curve.look)
    for place, row in zip(places, rows, strict=True):
        if row["low"] is not None:
            bounds = [row["low"] / scale, row["high"] / scale]
            axes.plot([place, place], bounds, color=curve.look["color"], linewidth=1)


def whiskers_note(rows: list[Row]) -> str:
    boots = {row["boots"] for row in rows if row["low"] is not None}
    return f" Whiskers: 95% interval over {min(boots)} boots." if boots else ""


def lookup_label(unit: str) -> str:
    return "Lookup time (ns)" if unit == "ns" else "Instructions per lookup"


def from_zero(axes: Axes, headroom: float = 1.05) -> None:
    axes.set_ylim(0, axes.get_ylim()[1] * headroom)
