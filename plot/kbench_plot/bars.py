"""Bar graphs: groups of bars that lie down, each with its name and its figure."""

import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions, figures
from kbench.results.rows import Row
from kbench_plot import style, theme
from kbench_plot.graph import Graph

_MOST_BARS, _MOST_GROUPS, _CLOUD_ROWS = 80, 8, 6
_CROWDED = " Each of the {:,} figures is a dot, in the run's order from the top. A few get bars. "
_BOLD_CHARACTER_INCHES, _HEADING_ROWS, _LOG_SPAN = 0.09, 0.7, 100
_ROW_INCHES, _NAME_CHARACTERS_PER_INCH, _CHARACTER_INCHES = 0.27, 4.5, 0.075


@dataclass(frozen=True)
class Bar:
    name: str
    row: Row
    colour: str
    remark: str = ""

    @property
    def reach(self) -> float:
        """The end of the bar, or of its whisker."""
        return self.row.interval[1] if self.row.interval else self.row.value or 0

    def words(self, scale: float) -> str:
        if self.row.value is None:
            return figures.cost(self.row) if self.row.over else "unavailable"
        value = self.row.value / scale
        figure = f"{value:#.3g}" if abs(value) < 10 else f"{value:,.{int(value < 1000)}f}"
        return f"{figure}  ({self.remark})" if self.remark else figure


def _typical(bars: list[Bar]) -> list[Bar]:
    """Return the first, the lowest, the median and the highest bar, each named as such."""
    ranked = sorted((bar for bar in bars if bar.row.is_result), key=lambda bar: bar.row.least)
    chosen = {"first": bars[0]}
    if ranked:
        chosen |= {"lowest": ranked[0], "median": ranked[len(ranked) // 2], "highest": ranked[-1]}
    return [replace(bar, name=f"{role}: {bar.name}") for role, bar in chosen.items()]


def graph(
    dataset: Dataset,
    name: str,
    title: str,
    note: str,
    groups: dict[str, list[Bar]],
    axis: str,
    scale: float = 1,
    warning: str = "",
) -> Graph:
    """Draw each group's bars. If they are too many, draw a dot for each, and a few as bars."""
    rows, width = [bar.row for group in groups.values() for bar in group], style.inches()[0]
    clouds: dict[str, list[float]] = {}
    if len(rows) > _MOST_BARS:
        if len(groups) > _MOST_GROUPS:
            named = (replace(b, name=f"{key}, {b.name}") for key in groups for b in groups[key])
            groups = {"All": list(named)}
        clouds = {
            heading: [np.nan if bar.row.value is None else bar.row.value / scale for bar in group]
            for heading, group in groups.items()
        }
        groups = {heading: _typical(group) for heading, group in groups.items()}
        warning += _CROWDED.format(len(rows))
        note += f" {style.CHOOSE}"
    bars = [bar for group in groups.values() for bar in group]
    wrapper = textwrap.TextWrapper(int(width * _NAME_CHARACTERS_PER_INCH), max_lines=4)
    wrapper.placeholder = " …"
    folded = {bar.name: wrapper.wrap(captions.printable(bar.name)) for bar in bars}
    pitch = max(1, 0.62 * max(map(len, folded.values())) + 0.2)
    longest = max((len(text) for lines in folded.values() for text in lines), default=0)
    room = width - 0.4 - _CHARACTER_INCHES * longest
    fitting = max(int(room / _BOLD_CHARACTER_INCHES), 10)
    headings = {key: textwrap.wrap(captions.printable(key), fitting) or [""] for key in groups}
    above = sum(0.6 + _HEADING_ROWS * len(lines) for lines in headings.values())
    height = 1.2 + _ROW_INCHES * (pitch * len(bars) + above + _CLOUD_ROWS * len(clouds))
    values = [row.value / scale for row in rows if row.value]
    # The short bars would be invisible, and a bar's length means nothing on a logarithmic axis.
    as_dots = bool(values) and not clouds and 0 < _LOG_SPAN * min(values) < max(values)
    note += style.whiskers_note(rows)
    figure, (axes,) = style.canvas(dataset.only(rows), title, note, 1, height, 0, warning)
    ticks, place, start = [], 0.0, min(values) / 3 if as_dots else 0

    def write(words: str, x: float, y: float, **look: Any) -> None:
        look |= {"textcoords": "offset points", "va": "center", "size": 9.5}
        axes.annotate(words, (x, y), (5, 0), **look).set_in_layout(False)

    for heading, group in groups.items():
        for number, words in enumerate(headings[heading]):
            if number:
                place += _HEADING_ROWS
            write(words, start, place, weight="bold")
        if cloud := clouds.get(heading):
            heights = np.linspace(place + 0.8, place + _CLOUD_ROWS, len(cloud))
            axes.scatter(cloud, heights, s=4, color=group[0].colour, linewidths=0)
            place += _CLOUD_ROWS
        for bar in group:
            ticks.append(place + (1 + pitch) / 2)
            place += pitch
            if not as_dots:
                axes.barh(ticks[-1], (bar.row.value or 0) / scale, 0.72, color=bar.colour)
            elif bar.row.value:
                axes.plot(bar.row.value / scale, ticks[-1], "o", color=bar.colour, markersize=8)
            if bar.row.interval:
                low, high = (bound / scale for bound in bar.row.interval)
                axes.hlines(ticks[-1], low, high, color=theme.ink(), linewidth=1)
            write(bar.words(scale), max(bar.reach / scale, start), ticks[-1])
        place += 1.3
    axes.set_yticks(ticks, ["\n".join(folded[bar.name]) for bar in bars], size=9.5)
    shares = [max(1 - _CHARACTER_INCHES * (len(bar.words(scale)) + 2) / room, 0.2) for bar in bars]
    ends = [bar.reach / scale / share for bar, share in zip(bars, shares, strict=True)]
    if as_dots:
        spans = (
            max(bar.reach / scale / start, 1) ** (1 / s)
            for bar, s in zip(bars, shares, strict=True)
        )
        axes.set_xlim(start, start * max(spans))
        style.log_scale(axes, "x")
    else:
        dots = (1.02 * (row.value or 0) / scale for row in rows if clouds)
        axes.set_xlim(0, max(*ends, *dots, 0) or 1)
    axes.set(ylim=(place - 0.5, -0.7), xlabel=axis)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.grid(visible=False, axis="y")
    axes.tick_params(axis="y", length=0)
    return Graph(name, title, rows, figure)
