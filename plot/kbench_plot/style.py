"""The look that all graphs share."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from kbench.present import captions
from kbench.results.rows import LOOKUP, Row, by, columns, grouped, pick, route_set
from kbench_plot.data import Dataset

RC: Any = {
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans"],  # matplotlib's own, so every machine lays out alike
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
    "svg.fonttype": "none",  # text stays text: small, and searchable
    "svg.hashsalt": "kbench",  # the same run gives the same file
    "text.parse_math": False,  # labels are users' text, and $ is a character
}
INK, FAINT = "#222222", "#666666"
SHADED = "Median; shaded: ± MAD."

# Okabe and Ito's palette, which colour-blind readers can tell apart.
ROUTE_SETS = {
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
_LOG_SPAN = 10
_LEAST_TICK_GAP = 0.085  # of the axis
_CAPTION_CHARACTERS_PER_INCH = 16
_CAPTION_LINE_INCHES = 0.155
_LEGEND_CHARACTERS, _HANDLE_CHARACTERS = 128, 10  # across all the panels; of each


def colour(scenario: str) -> str:
    return ROUTE_SETS.get(scenario, FAINT)


def dashes(number: int) -> dict[str, Any]:
    return dict(zip(("marker", "linestyle"), _VARIANTS[number % len(_VARIANTS)], strict=True))


def look(number: int) -> dict[str, Any]:
    """For curves that no route set's colour tells apart."""
    palette = list(ROUTE_SETS.values())
    return {"color": palette[number % len(palette)], **dashes(number)}


@dataclass(frozen=True)
class Curve:
    label: str
    rows: list[Row]  # of all metrics
    look: dict[str, Any]


def curves(rows: list[Row]) -> list[Curve]:
    """One for each route set. The five plain scenarios keep their colour in every graph."""
    found: list[Curve] = []
    for scenario, of_scenario in by(rows, "scenario").items():
        for number, of_set in enumerate(grouped(of_scenario, route_set).values()):
            plain = scenario in ROUTE_SETS
            own = {"color": colour(scenario), **dashes(number)} if plain else look(len(found))
            found.append(Curve(captions.route_set(of_set[0]), of_set, own))
    return found


class _SteadyLayout(ConstrainedLayoutEngine):
    """The solver's last bit varies from run to run, and an SVG's ids are hashes of every bit."""

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for axes in fig.axes:
            axes.set_position(Bbox(axes.get_position().get_points().round(8)))
            axes.set_in_layout(True)


def canvas(
    dataset: Dataset,
    title: str,
    note: str,
    panels: int = 1,
    height: float = 4.6,
    width: float = _WIDTH_INCHES,
    rows: int = 1,
) -> tuple[Figure, list[Axes]]:
    """A titled figure, with `note` and the dataset's caption at its foot."""
    figure = Figure(figsize=(width, height))
    text = captions.printable(" ".join(f"{note} {dataset.caption}".split()))
    lines = textwrap.wrap(text, int(width * _CAPTION_CHARACTERS_PER_INCH), break_on_hyphens=False)
    foot = (len(lines) + 0.8) * _CAPTION_LINE_INCHES
    figure.set_figheight(height + foot)
    share = foot / (height + foot)
    panel_area = (0.005, share, 0.985, 1 - share - 0.4 / (height + foot))
    figure.set_layout_engine(_SteadyLayout(rect=panel_area, wspace=0.05))
    figure.text(0.01, 0.012, "\n".join(lines), fontsize=8, color=FAINT, va="bottom")
    top = 1 - 0.08 / (height + foot)
    heading = figure.suptitle(
        title, x=0.01, y=top, ha="left", va="top", fontsize=13, fontweight="bold", color=INK
    )
    heading.set_in_layout(False)
    return figure, list(figure.subplots(rows, panels, squeeze=False).flat)


def _folded(label: str, width: int) -> str:
    """Broken after commas only, so that a name stays whole."""
    lines: list[str] = []
    for part in captions.printable(label).split(", "):
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += f", {part}"
        else:
            lines.append(part)
    return ",\n".join(lines)


def legend(axes: Axes, shown: Sequence[Curve], suffixes: Sequence[str] = ()) -> int:
    """Returns how many lines it takes."""
    handles = [Line2D([], [], **curve.look) for curve in shown]
    labels = [curve.label + (suffixes[i] if suffixes else "") for i, curve in enumerate(shown)]
    width = _LEGEND_CHARACTERS // len(axes.figure.axes) - _HANDLE_CHARACTERS
    labels = [_folded(label, width) for label in labels]
    axes.legend(handles, labels, loc="upper left", handlelength=3).set_in_layout(False)
    return sum(len(label.split("\n")) for label in labels)


def short_number(value: float, _position: Any = None) -> str:
    for scale, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= scale and value % (scale / 10) == 0:
            return f"{value / scale:g}{suffix}"
    return f"{value:,.10g}"


def log_scale(axes: Axes, which: str, formatter: Any = short_number, base: int = 10) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    steps = (1, 2, 5) if base == 10 and high < 1000 * low else (1,)
    axis.set_major_locator(LogLocator(base, steps, numticks=20))
    axis.set_major_formatter(FuncFormatter(formatter))
    axis.set_minor_formatter(NullFormatter())
    axes.tick_params(axis=which, which="minor", length=0)  # type: ignore[arg-type]


def sparse_ticks(axes: Axes, places: Sequence[int]) -> None:
    """On the x axis, at those of `places` whose labels have room, the last above all."""
    scaled = axes.xaxis.get_transform().transform(np.array(places, float))
    kept = [len(places) - 1]
    for number in reversed(range(len(places) - 1)):
        if scaled[kept[-1]] - scaled[number] >= _LEAST_TICK_GAP * np.ptp(scaled):
            kept.append(number)
    axes.set_xticks([places[n] for n in kept], [short_number(places[n]) for n in kept])


def log_y(axes: Axes, legend_lines: int, tick: Callable[..., str], base: int = 10) -> None:
    """With room for a legend above the curves."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * max(high / low, 4) ** (0.05 * legend_lines))
    log_scale(axes, "y", tick, base)


def fit_y(axes: Axes, legend_lines: int, logarithmic: bool = False) -> None:
    """From zero, with room for a legend; `logarithmic` where that would flatten the low values."""
    low, high = axes.dataLim.intervaly
    if logarithmic and 0 < _LOG_SPAN * low < high:
        log_y(axes, legend_lines, lambda value, _: f"{value:,g}")
    else:
        from_zero(axes, 1.05 + 0.06 * legend_lines)


def reach(row: Row) -> float:
    """The end of its bar, or of its whisker."""
    return row.interval[1] if row.interval else row.figure


def column(
    axes: Axes, place: float, width: float, row: Row, fill: str, label: str, rotation: int = 0
) -> None:
    """An upright bar, with its whisker and its figure."""
    axes.bar(place, row.figure, width * 0.94, color=fill, alpha=0.9)
    if row.interval:
        axes.plot([place, place], row.interval, color=INK, linewidth=1)
    top = (place, reach(row))
    axes.annotate(
        label, top, (0, 3), textcoords="offset points", ha="center", size=8.5, rotation=rotation
    )


def band(axes: Axes, curve: Curve, places: Sequence[float], medians: list[Row]) -> list[Row]:
    """Lookups with their MAD shaded, and whiskers for any interval. Returns the rows drawn."""
    values = [row.figure for row in medians]
    spreads = [
        pick(curve.rows, metric="lookup_mad", **columns(r, "kernel", *LOOKUP)) for r in medians
    ]
    mads = [found[0].figure if found else 0 for found in spreads]
    lower = [value - mad for value, mad in zip(values, mads, strict=True)]
    upper = [value + mad for value, mad in zip(values, mads, strict=True)]
    if len(places) > 1:
        axes.fill_between(places, lower, upper, color=curve.look["color"], alpha=0.16, linewidth=0)
    else:
        axes.vlines(places, lower, upper, color=curve.look["color"], alpha=0.25, linewidth=12)
    line(axes, curve, places, medians)
    return medians + [row for found in spreads for row in found]


def line(
    axes: Axes, curve: Curve, places: Sequence[float], rows: list[Row], scale: float = 1
) -> None:
    axes.plot(places, [row.figure / scale for row in rows], **curve.look)
    for place, row in zip(places, rows, strict=True):
        if row.interval:
            bounds = [bound / scale for bound in row.interval]
            axes.plot([place, place], bounds, color=curve.look["color"], linewidth=1)


def whiskers_note(rows: list[Row]) -> str:
    boots = {row.boots for row in rows if row.interval}
    if boots:
        return f" Whiskers: 95% interval over {min(boots)} boots."
    noisy = any(row.unit == "ns" and row.boots == 1 for row in rows)
    return " One boot for each point, so some steps are noise." if noisy else ""


def lookup_label(unit: str) -> str:
    return "Lookup time (ns)" if unit == "ns" else "Instructions per lookup"


def from_zero(axes: Axes, headroom: float = 1.05) -> None:
    axes.set_ylim(0, axes.get_ylim()[1] * headroom)
