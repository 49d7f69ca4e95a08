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

from kbench.report.graphs import short_caption
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import Row
from kbench_plot import theme

CHOOSE = "The data has them all, and `kbench plot --series` chooses among them."

_LEAST_TICK_GAP = 0.07  # of the axis
_CAPTION_POINTS, _CAPTION_CHARACTERS_PER_INCH, _CAPTION_LINE_INCHES = 8.5, 15, 0.155
_WARNING_POINTS, _WARNING_LINE_INCHES = 9.5, 0.17
_TITLE_POINTS, _TITLE_CHARACTERS_PER_INCH, _TITLE_LINE_INCHES = 13, 8.6, 0.22


class _SteadyLayout(ConstrainedLayoutEngine):
    """Rounds the layout, whose last bit varies between runs and would change an SVG's ids."""

    def execute(self, fig: Figure) -> None:
        super().execute(fig)
        for axes in fig.axes:
            axes.set_position(Bbox(axes.get_position().get_points().round(8)))
            axes.set_in_layout(True)


def inches() -> tuple[float, float]:
    """Return the width and height of a graph without its caption."""
    width, height = rcParams["figure.figsize"]
    return width, height


def canvas(
    dataset: Dataset,
    title: str,
    note: str,
    panels: int = 1,
    height: float = 0,
    width: float = 0,
    warning: str = "",
) -> tuple[Figure, list[Axes]]:
    """A titled figure of panels, one above another, with a caption of two lines.

    Its label is the whole caption, with `note`. What a reader must not miss stands under the title.
    """
    width, height = width or inches()[0], height or inches()[1]
    room = int(width * _CAPTION_CHARACTERS_PER_INCH)
    lines = short_caption.lines(dataset, room)
    titles = textwrap.wrap(captions.printable(title), int(width * _TITLE_CHARACTERS_PER_INCH))
    warning = f"{warning} {short_caption.warning(dataset.rows)}".strip()
    warnings = textwrap.wrap(warning, int(room * _CAPTION_POINTS / _WARNING_POINTS))
    below = 0.18 + len(titles) * _TITLE_LINE_INCHES
    head, foot = (
        below + len(warnings) * _WARNING_LINE_INCHES,
        (len(lines) + 0.8) * _CAPTION_LINE_INCHES,
    )
    whole = height + foot + head - 0.18 - _TITLE_LINE_INCHES
    figure = Figure(figsize=(width, whole))
    figure.set_label(captions.printable(" ".join(f"{warning} {note} {dataset.caption}".split())))
    panel_area = (0.005, foot / whole, 0.985, 1 - (foot + head) / whole)
    figure.set_layout_engine(_SteadyLayout(rect=panel_area))
    figure.text(
        0.01, 0.06 / whole, "\n".join(lines), size=_CAPTION_POINTS, color=theme.faint(), va="bottom"
    )
    figure.text(
        0.01, 1 - 0.08 / whole, "\n".join(titles), va="top", size=_TITLE_POINTS, weight="bold"
    )
    if warnings:
        figure.text(
            0.01, 1 - (below - 0.06) / whole, "\n".join(warnings), va="top", size=_WARNING_POINTS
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
    """Make the x axis logarithmic, with room for 0."""
    least = min(filter(None, places))
    axes.set_xscale("symlog", linthresh=least, linscale=0.5)
    axes.set_xlim(places[0] / 1.2 or -0.15 * least, places[-1] * 1.2)
    axes.minorticks_off()
    sparse_ticks(axes, places)


def sparse_ticks(axes: Axes, places: Sequence[int]) -> None:
    """Put ticks on the x axis at the last of `places`, and at each other that has room."""
    scaled = axes.xaxis.get_transform().transform(np.array(places, float))
    kept, gap = [len(places) - 1], _LEAST_TICK_GAP * np.ptp(scaled)
    for number in reversed(range(len(places) - 1)):
        if scaled[kept[-1]] - scaled[number] >= gap:
            kept.append(number)
    axes.set_xticks([places[n] for n in kept], [short_number(places[n]) for n in kept])


def upright_line(axes: Axes, place: float, height: float, words: str, **look: Any) -> None:
    """Draw a dashed upright line, with `words` at that share of its height."""
    axes.axvline(place, color=theme.faint(), linewidth=0.8, linestyle=(0, (5, 4)), zorder=1)
    axes.text(place, height, words, transform=axes.get_xaxis_transform(), size=9, **look)


def whiskers_note(rows: list[Row]) -> str:
    boots = {row.boots for row in rows if row.interval}
    if boots:
        return f" Whiskers: 95% interval over {min(boots)} boots."
    noisy = any(row.unit == "ns" and row.boots == 1 for row in rows)
    return " One boot for each point, so some steps are noise." if noisy else ""


def lookup_words(row: Row) -> str:
    """Return a sentence that says which lookup a row is of."""
    destinations = f", with {row.pattern} destinations" if row.pattern else ""
    return f"The lookup is {row.function}(){destinations}."
