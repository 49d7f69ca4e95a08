"""Bar graphs: groups of bars that lie down, each with its name and its figure."""

import textwrap
from dataclasses import dataclass
from typing import Any

from kbench.report import captions, figures
from kbench.report.datasets import Dataset
from kbench.results.rows import Row
from kbench_plot import style, theme
from kbench_plot.graph import Graph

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


def graph(
    dataset: Dataset,
    name: str,
    title: str,
    note: str,
    groups: dict[str, list[Bar]],
    axis: str,
    scale: float = 1,
) -> Graph:
    bars = [bar for group in groups.values() for bar in group]
    rows, width = [bar.row for bar in bars], style.inches()[0]
    folded = {
        bar.name: textwrap.wrap(
            captions.printable(bar.name),
            int(width * _NAME_CHARACTERS_PER_INCH),
            max_lines=4,
            placeholder=" …",
        )
        for bar in bars
    }
    pitch = max(1, 0.62 * max(map(len, folded.values())) + 0.2)
    height = 1.2 + _ROW_INCHES * (pitch * len(bars) + 1.3 * len(groups))
    note += style.whiskers_note(rows)
    figure, (axes,) = style.canvas(dataset.only(rows), title, note, height=height)
    ticks, place = [], 0.0
    beside: dict[str, Any] = {
        "xytext": (5, 0),
        "textcoords": "offset points",
        "va": "center",
        "size": 9.5,
    }
    for heading, group in groups.items():
        axes.annotate(
            captions.printable(heading), (0, place), weight="bold", **beside
        ).set_in_layout(False)
        for bar in group:
            ticks.append(place + (1 + pitch) / 2)
            place += pitch
            axes.barh(ticks[-1], (bar.row.value or 0) / scale, 0.72, color=bar.colour)
            if bar.row.interval:
                low, high = (bound / scale for bound in bar.row.interval)
                axes.hlines(ticks[-1], low, high, color=theme.ink(), linewidth=1)
            axes.annotate(bar.words(scale), (bar.reach / scale, ticks[-1]), **beside).set_in_layout(
                False
            )
        place += 1.3
    axes.set_yticks(ticks, ["\n".join(folded[bar.name]) for bar in bars], size=9.5)
    room = (
        width
        - 0.4
        - _CHARACTER_INCHES * max((len(t) for lines in folded.values() for t in lines), default=0)
    )
    shares = [max(1 - _CHARACTER_INCHES * (len(bar.words(scale)) + 2) / room, 0.2) for bar in bars]
    axes.set_xlim(
        0, max(bar.reach / scale / share for bar, share in zip(bars, shares, strict=True)) or 1
    )
    axes.set(ylim=(place - 0.5, -0.7), xlabel=axis)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.grid(visible=False, axis="y")
    axes.tick_params(axis="y", length=0)
    return Graph(name, title, rows, figure)
