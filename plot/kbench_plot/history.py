"""The articles' progression graphs: one family across kernel versions."""

import math
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kbench.judge.change import UNJUDGED
from kbench.present import captions
from kbench.results.rows import Row, by, largest, pick
from kbench.versions import version_order
from kbench_plot import data, style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph
from kbench_plot.style import Curve

_MARKS = {"slower": "^", "faster": "v"}
_LABELLED_STEPS = 8  # the largest; fifty versions would bury the curves otherwise
_MOST_TICKS = 60
_OTHERS = [
    ("insertion", "insertion time", "insert", "Wall time for the whole set (s)", 1),
    ("memory", "memory", "memory", "Kernel memory after insertion (MiB)", 2**20),
]


class _Timeline:
    def __init__(self, dataset: Dataset, family: str) -> None:
        self.dataset = dataset
        ordered = sorted(dataset.kernels, key=lambda kernel: version_order(kernel.release))
        self.places = {kernel.label: place for place, kernel in enumerate(ordered)}
        self.rows = largest(pick(dataset.rows, family=family))
        self.curves = style.curves(self.rows)

    def along(self, curve: Curve, **wanted: str) -> tuple[list[int], list[Row]]:
        rows = sorted(pick(curve.rows, **wanted), key=lambda row: self.places[row.kernel])
        return [self.places[row.kernel] for row in rows], rows

    def canvas(self, title: str, note: str, axis: str) -> tuple[Figure, Axes]:
        count = len(self.places)
        figure, (axes,) = style.canvas(self.dataset, title, note, width=min(max(10, count / 4), 15))
        labels = [label.removeprefix("debian:")[:24] for label in self.places]
        crowded = count * (max(map(len, labels)) + 2) > 90
        every = math.ceil(count / _MOST_TICKS)
        axes.set_xticks(range(0, count, every), labels[::every], rotation=90 if crowded else 0)
        axes.set(xlabel="Linux version", ylabel=axis, xlim=(-0.4, count - 0.6))
        return figure, axes

    def finish(self, axes: Axes) -> None:
        """The legend goes above, where no curve can run through it."""
        style.from_zero(axes)
        labels = [f"{curve.label}, {curve.rows[0].routes:,} routes" for curve in self.curves]
        handles = [Line2D([], [], **curve.look) for curve in self.curves]
        axes.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)

    def mark_steps(self, axes: Axes, medians: list[Row]) -> None:
        steps = [
            (change, change.row.figure)
            for change in self.dataset.changes
            if change.row in medians
            and change.verdict in _MARKS
            and self.places[change.row.kernel] - self.places[change.base.kernel] == 1
        ]
        top = axes.get_ylim()[1]
        taken: list[tuple[int, float]] = []
        for change, value in sorted(steps, key=lambda step: -abs(step[0].change)):
            place, colour = self.places[change.row.kernel], style.colour(change.row.scenario)
            axes.plot(
                place,
                value,
                _MARKS[change.verdict],
                color=colour,
                markersize=10,
                markeredgecolor=style.INK,
            )
            reach = len(self.places) / 25
            clear = all(abs(place - x) > reach or abs(value - y) > 0.05 * top for x, y in taken)
            if clear and len(taken) < _LABELLED_STEPS:
                taken.append((place, value))
                axes.annotate(
                    f"{change.change:+.{0 if abs(change.change) >= 0.1 else 1}%}",
                    (place, value),
                    (8, 5),
                    textcoords="offset points",
                    color=colour,
                    weight="bold",
                    size=9,
                )


def _of_family(dataset: Dataset, family: str) -> Iterator[Graph]:
    timeline = _Timeline(dataset, family)
    for suffix, medians in data.lookups(timeline.rows).items():
        function, pattern = medians[0].function, medians[0].pattern
        title = f"{captions.family(family)} route lookup by version: {function}()"
        judged = any(c.verdict != UNJUDGED for c in dataset.changes if c.row.metric == "lookup")
        steps = "Triangles: a significant change from the version before."
        note = (
            f"{style.SHADED}{style.whiskers_note(medians)} "
            f"{steps if judged else 'Steps are not judged, and may be noise.'} "
            f"Destinations: {pattern or 'none'}."
        )
        figure, axes = timeline.canvas(title, note, style.lookup_label(dataset.unit))
        drawn = []
        for curve in timeline.curves:
            drawn += style.band(
                axes,
                curve,
                *timeline.along(curve, metric="lookup", function=function, pattern=pattern),
            )
        timeline.finish(axes)
        timeline.mark_steps(axes, medians)
        yield Graph(f"{family}-history-lookup{suffix}", title, drawn, figure)

    for name, subject, metric, axis, scale in _OTHERS:
        if rows := pick(timeline.rows, metric=metric):
            title = f"{captions.family(family)} routes: {subject} by version"
            figure, axes = timeline.canvas(title, style.whiskers_note(rows), axis)
            for curve in timeline.curves:
                style.line(axes, curve, *timeline.along(curve, metric=metric), scale)
            timeline.finish(axes)
            yield Graph(f"{family}-history-{name}", title, rows, figure)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    for family in sorted(by(dataset.rows, "family")):
        yield from _of_family(dataset, family)
