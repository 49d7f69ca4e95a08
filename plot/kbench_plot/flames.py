"""Flame graphs: where each lookup function spends its time."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from kbench.present import captions
from kbench.records import Params
from kbench.results import parts
from kbench.results.rows import grouped, pick
from kbench_plot import style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph

_COLOURS = {"walk": "#8ec7ea", "rules": "#f5c15c", "rest": "#d4d4d4"}
_LEAST_PERCENT = 0.3
_CHARACTERS_PER_PERCENT = 1.5
_ROW_INCHES = 0.23
_NOTE = (
    "A frame's width is its share of perf's samples; its callees stand on it, in alphabetical "
    "order. What the compiler inlined counts with its caller."
)

_Frame = tuple[tuple[str, ...], float, float]  # its stack, where it starts, and its width


def _frames(stacks: dict[str, int]) -> list[_Frame]:
    spans: dict[tuple[str, ...], list[float]] = {}
    at = 0.0
    for names, samples in sorted((tuple(stack.split(";")), n) for stack, n in stacks.items()):
        width = 100 * samples / sum(stacks.values())
        for depth in range(len(names)):
            spans.setdefault(names[: depth + 1], [at, 0])[1] += width
        at += width
    return [(names, at, width) for names, (at, width) in spans.items() if width >= _LEAST_PERCENT]


def _flame(axes: Axes, frames: list[_Frame], depth: int) -> None:
    for names, start, width in frames:
        colour = _COLOURS[parts.of(names)]
        axes.add_patch(Rectangle((start, len(names) - 1), width, 1, fc=colour, ec="white"))
        if (room := int(width * _CHARACTERS_PER_PERCENT) - 1) > 3:
            label = names[-1] if len(names[-1]) <= room else names[-1][: room - 1] + "…"
            axes.text(start + 0.4, len(names) - 0.5, label, va="center", size=8)
    axes.set(xlim=(0, 100), ylim=(0, depth), yticks=[])
    axes.grid(visible=False)
    axes.spines["left"].set_visible(False)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    profiles = [(point, name) for point in dataset.points for name in point.stacks or {}]
    groups = grouped(
        profiles, lambda p: (p[0].kernel, p[0].scenario, p[0].table, p[0].routes, p[1])
    )
    for (kernel, scenario, table, routes, function), found in groups.items():
        points = [point for point, _ in found]
        all_stacks = [(point.stacks or {})[function] for point in points]
        of = {"kernel": kernel, "scenario": scenario, "table": table, "routes": routes}
        own = pick(dataset.rows, **of, function=function)
        shares = [row for row in own if row.metric.startswith("share_")]
        flames = list(map(_frames, all_stacks))
        depth = max(len(names) for frames in flames for names, _, _ in frames)
        family = points[0].family
        title = f"{captions.family(family)} flame graph: {function}()"
        note = f"{_NOTE} {routes:,} routes of {scenario} ({table}); {own[0].pattern}."
        height = 1.1 + len(points) * (0.65 + depth * _ROW_INCHES)
        figure, all_axes = style.canvas(dataset.only(own), title, note, 1, height, rows=len(points))
        for axes, point, stacks, frames in zip(all_axes, points, all_stacks, flames, strict=True):
            _flame(axes, frames, depth)
            percents = parts.percents(stacks)
            handles = [
                Patch(color=_COLOURS[part], label=f"{name} {percents[part]:.0f}%")
                for part, name in parts.NAMES.items()
            ]
            axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 0.97), ncols=3)
            setting = {Params(rules=0): "No rule", Params(rules=1): "One rule"}.get(point.params)
            samples = sum(stacks.values())
            axes.set_title(f"{setting or point.params}: {samples:,} samples")
        all_axes[-1].set_xlabel("Share of samples (%)")
        yield Graph(f"{family}-flame-{function}", title, shares, figure)
