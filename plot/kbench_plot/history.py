"""The articles' progression graphs: one family across kernel versions."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from matplotlib.axes import Axes

from kbench.judge.change import UNJUDGED, Change
from kbench.report.graphs import datasets
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.kernel_releases import version_order
from kbench.results.records import KernelFacts
from kbench.results.rows import Row, by, columns, grouped, largest, lookup_key, pick
from kbench_plot import curves, lines, steps, style, theme, y_axes
from kbench_plot.graph import Graph
from kbench_plot.y_axes import YAxis

_LABELLED_STEPS = 8  # the largest; fifty versions would bury the curves otherwise
_MOST_TICKS, _TICK_CHARACTERS, _VERSION_INCHES, _MOST_INCHES = 60, 60, 0.27, 17
_JUDGED = (
    "An outlined triangle marks a significant change from the version before. "
    "A percentage is that of the curve with its colour."
)
_NAMED = "Dashed lines mark the changes that Vincent Bernat's articles name. {}"
_BREAK = "A line breaks where the compiler or the config changes. That step is not Linux's alone."
_UNJUDGED = "The steps are not judged, and may be noise."


def _build(kernel: KernelFacts) -> tuple[str, str]:
    return kernel.compiler, kernel.config


def _once_each(dataset: Dataset, rows: list[Row]) -> list[Row]:
    """Where two runs have one release, built alike, keep the later run's figure for both."""
    kernels = {kernel.label: kernel for kernel in dataset.kernels}

    def figure(row: Row) -> object:
        facts = kernels[row.kernel]
        return facts.release, _build(facts), tuple(facts.changes), lookup_key(row), row.metric

    twins = grouped(rows, figure).values()
    return [row for same in twins for row in same if row.manifest is same[-1].manifest]


class _Timeline:
    """The versions that have a figure for one graph."""

    def __init__(self, dataset: Dataset, family: str, y_axis: YAxis, **of: str) -> None:
        self._dataset, self._family, self._y_axis, self._of = dataset, family, y_axis, of
        at_largest = largest(pick(dataset.rows, family=family))
        self._rows = _once_each(dataset, at_largest)
        labels = {row.kernel for row in pick(self._rows, metric=y_axis.metric, **of)}
        kernels = (kernel for kernel in dataset.kernels if kernel.label in labels)
        ordered = sorted(kernels, key=lambda kernel: version_order(kernel.release))
        self._places = {kernel.label: place for place, kernel in enumerate(ordered)}
        steps_between = list(enumerate(pairwise(ordered), 1))
        self._breaks = {
            n for n, (earlier, later) in steps_between if _build(earlier) != _build(later)
        }
        self._named = {
            place - 0.5: found
            for place, (earlier, later) in steps_between
            if (found := steps.between(family, earlier.release, later.release))
        }

    def _lines(self) -> Iterator[lines.Line]:
        for curve in curves.of_route_sets(self._rows):
            rows = pick(curve.rows, metric=self._y_axis.metric, **self._of)
            if rows := sorted(rows, key=lambda row: self._places[row.kernel]):
                places = [self._places[row.kernel] for row in rows]
                line = lines.of_curve(curve, places, rows, self._y_axis.scale)
                yield replace(line, breaks=self._breaks)

    def _versions_axis(self, axes: Axes) -> None:
        count = len(self._places)
        labels = [re.sub(r"^debian:| \(run \d+\)$", "", label)[:24] for label in self._places]
        crowded = count * (max(map(len, labels)) + 2) > _TICK_CHARACTERS
        every = math.ceil(count / _MOST_TICKS)
        axes.set_xticks(range(0, count, every), labels[::every], rotation=90 if crowded else 0)
        axes.set(xlabel="Linux version", xlim=(-0.3, count - 0.7))

    def _mark_steps(
        self, axes: Axes, panel: lines.Panel, changes: list[Change], scale: float
    ) -> None:
        top = axes.get_ylim()[1]
        taken: list[tuple[int, float]] = []
        for change in sorted(changes, key=lambda step: -abs(step.change)):
            place, value = self._places[change.row.kernel], change.row.figure / scale
            look = {"color": panel.colours[change.row], "markeredgecolor": theme.ink()}
            axes.plot(place, value, "^" if change.difference > 0 else "v", markersize=9, **look)  # type: ignore[arg-type]
            reach = len(self._places) / 15
            clear = all(abs(place - x) > reach or abs(value - y) > 0.05 * top for x, y in taken)
            if clear and len(taken) < _LABELLED_STEPS:
                taken.append((place, value))
                words = f"{change.change:+.{0 if abs(change.change) >= 0.1 else 1}%}"
                axes.annotate(
                    words,
                    (place, value),
                    (-6, 6 if change.difference > 0 else -14),  # clear of the line that arrives
                    textcoords="offset points",
                    ha="right",
                    color=look["color"],
                    weight="bold",
                    size=9,
                    bbox={"facecolor": axes.get_facecolor(), "linewidth": 0, "pad": 1},
                    zorder=1.8,  # over the grid and the dashed lines, and under the curves
                )

    def graph(self, suffix: str = "") -> Iterator[Graph]:
        y_axis, of, drawn = self._y_axis, self._of, list(self._lines())
        if len(self._places) < min(len(self._dataset.kernels), 2):
            return
        rows = [row for line in drawn for row in line.rows]
        shown = set(rows)
        changes = [c for c in self._dataset.changes if c.row in shown and c.verdict != UNJUDGED]
        sizes = by(rows, "routes")
        if len(sizes) > 1:
            drawn = [replace(line, remark=f"{line.rows[0].routes:,} routes") for line in drawn]
        notes = [y_axis.note, style.lookup_words(rows[0]) if of else "", curves.meanings(rows)]
        notes.append(_JUDGED if changes else _UNJUDGED)
        named = self._named if of else {}
        sentences = (
            f"In {step.release}, {step.words}." for found in named.values() for step in found
        )
        notes.append(_NAMED.format(" ".join(sentences)) if named else "")
        size = f", {rows[0].routes:,} routes" if len(sizes) == 1 else ""
        panel = lines.Panel(y_axis.axis, drawn)
        graph = lines.graph(
            self._dataset,
            f"{self._family}-history-{y_axis.name}{suffix}",
            f"{captions.family(self._family)}{size}: {y_axis.title}, by kernel version",
            " ".join(notes),
            panel,
            width=min(max(style.inches()[0], len(self._places) * _VERSION_INCHES), _MOST_INCHES),
            warning=_BREAK if self._breaks else "",
        )
        self._versions_axis(axes := graph.figure.axes[0])
        for place, found in named.items():  # above the plot, where no curve can cross the words
            releases = ", ".join(step.release for step in found)
            style.upright_line(axes, place, 1.005, releases, ha="center", va="bottom")
        places = self._places
        next_to = [c for c in changes if places[c.row.kernel] - 1 == places.get(c.base.kernel)]
        next_to = [c for c in next_to if places[c.row.kernel] not in self._breaks]
        self._mark_steps(axes, panel, [c for c in next_to if c.changed], y_axis.scale)
        yield graph


def _spans(dataset: Dataset, family: str) -> dict[str, Dataset]:
    """Return the whole history and, if it differs, its recent part, each under a name suffix."""
    late = {k.label for k in dataset.kernels if steps.reached(k.release, steps.RECENT[family])}
    if not 1 < len(late) < len(dataset.kernels):
        return {"": dataset}
    recent = dataset.only([row for row in dataset.rows if row.kernel in late])
    changes = [change for change in dataset.changes if change.base.kernel in late]
    return {"": dataset, "-recent": replace(recent, changes=changes)}


def graphs(dataset: Dataset) -> Iterator[Graph]:
    for family in sorted(by(dataset.rows, "family")):
        for suffix, medians in datasets.lookups(largest(pick(dataset.rows, family=family))).items():
            of = columns(medians[0], "function", "pattern")
            for span, part in _spans(dataset, family).items():
                yield from _Timeline(part, family, y_axes.lookup(dataset.unit), **of).graph(
                    suffix + span
                )
            for y_axis in y_axes.MISSES:
                yield from _Timeline(dataset, family, y_axis, **of).graph(suffix)
        for y_axis in (*y_axes.INSERTION, y_axes.MEMORY):
            yield from _Timeline(dataset, family, y_axis).graph()
