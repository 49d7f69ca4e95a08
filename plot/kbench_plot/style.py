"""What all graphs share: the titled figure with its caption, and its axes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from kbench.report import captions
from kbench.report.datasets import Dataset
from kbench.results.rows import Row
from kbench_plot import theme

_LEAST_TICK_GAP = 0.07  # of the axis
_CAPTION_POINTS, _CAPTION_CHARACTERS_PER_INCH, _CAPTION_LINE_INCHES = 8.5, 15, 0.155
_TITLE_POINTS, _TITLE_CHARACTERS_PER_INCH, _TITLE_LINE_INCHES = 13, 8.6, 0.22


class _SteadyLayout(ConstrainedLayoutEngine):
    """The solver's last bit varies from run to run, and an SVG's ids are hashes of every bit."""

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for axes in fig.axes:
            axes.set_position(Bbox(axes.get_position().get_points().round(8)))
            axes.set_in_layout(True)


def inches() -> tuple[float, float]:
    """Of a graph without its caption."""
    width, height = rcParams["figure.figsize"]
    return width, height


def canvas(
    dataset: Dataset, title: str, note: str, panels: int = 1, height: float = 0, width: float = 0
) -> tuple[Figure, list[Axes]]:
    """A titled figure of panels, one above another, with `note` and the dataset's caption."""
    width, height = width or inches()[0], height or inches()[1]
    text = captions.printable(" ".join(f"{note} {dataset.caption}".split()))
    lines = textwrap.wrap(text, int(width * _CAPTION_CHARACTERS_PER_INCH), break_on_hyphens=False)
    titles = textwrap.wrap(captions.printable(title), int(width * _TITLE_CHARACTERS_PER_INCH))
    head, foot = 0.18 + len(titles) * _TITLE_LINE_INCHES, (len(lines) + 0.8) * _CAPTION_LINE_INCHES
    whole = height + foot + (len(titles) - 1) * _TITLE_LINE_INCHES
    figure = Figure(figsize=(width, whole))
    panel_area = (0.005, foot / whole, 0.985, 1 - (foot + head) / whole)
    figure.set_layout_engine(_SteadyLayout(rect=panel_area))
    figure.text(
        0.01, 0.06 / whole, "\n".join(lines), size=_CAPTION_POINTS, color=theme.faint(), va="bottom"
    )
    figure.text(
        0.01, 1 - 0.08 / whole, "\n".join(titles), va="top", size=_TITLE_POINTS, weight="bold"
    )
    return figure, list(figure.subplots(panels, squeeze=False, sharex=True).flat)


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


def counts_axis(axes: Axes, places: Sequence[int]) -> None:
    """A logarithmic x axis that also has room for 0."""
    least = min(filter(None, places))
    axes.set_xscale("symlog", linthresh=least, linscale=0.5)
    axes.set_xlim(places[0] / 1.2 or -0.15 * least, places[-1] * 1.2)
    axes.minorticks_off()
    sparse_ticks(axes, places)


def sparse_ticks(axes: Axes, places: Sequence[int]) -> None:
    """On the x axis, at those of `places` whose labels have room, the last above all."""
    scaled = axes.xaxis.get_transform().transform(np.array(places, float))
    kept = [len(places) - 1]
    for number in reversed(range(len(places) - 1)):
        if scaled[kept[-1]] - scaled[number] >= _LEAST_TICK_GAP * np.ptp(scaled):
            kept.append(number)
    axes.set_xticks([places[n] for n in kept], [short_number(places[n]) for n in kept])


def whiskers_note(rows: list[Row]) -> str:
    boots = {row.boots for row in rows if row.interval}
    if boots:
        return f" Whiskers: 95% interval over {min(boots)} boots."
    noisy = any(row.unit == "ns" and row.boots == 1 for row in rows)
    return " One boot for each point, so some steps are noise." if noisy else ""


def lookup_label(unit: str) -> str:
    return "Lookup time (ns)" if unit == "ns" else "Instructions per lookup"


def lookup_words(row: Row) -> str:
    """Which lookup a figure is of, for a note."""
    destinations = f", with {row.pattern} destinations" if row.pattern else ""
    return f"The lookup is {row.function}(){destinations}."
