"""Flame graphs: where each lookup function spends its time, its instructions or its misses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results import parts
from kbench.results.records import Params
from kbench.results.rows import LOOKUP, Row, by, pick
from kbench_plot import style
from kbench_plot.graph import Graph, tooltip_id

_COLOURS = {"walk": "#8ec7ea", "rules": "#f5c15c", "rest": "#d4d4d4"}
_LEAST_PERCENT = 0.3
_CHARACTERS_PER_INCH = 15
_ROW_INCHES, _MOST_PANELS = 0.23, 12
_NOTE = (
    "A frame's width is its share of {}; its callees stand on it, in alphabetical "
    "order. What the compiler inlined counts with its caller."
)

_LOOKUP = ("kernel", "scenario", "table", "routes", "function")
_SAMPLES = "samples"
_COUNTED = {
    "lookup_instructions": "instructions",
    "lookup_l1_misses": "L1 misses",
    "lookup_l2_misses": "L2 misses",
}
_LEAST_COUNT = 0.1  # for each lookup

_Frame = tuple[tuple[str, ...], float, float]  # its stack, where it starts, and its width
_Look = Callable[[tuple[str, ...]], tuple[Any, str]]  # the colour and the tooltip of a stack


def _frames(stacks: Mapping[str, float]) -> list[_Frame]:
    spans: dict[tuple[str, ...], list[float]] = {}
    at, total = 0.0, sum(stacks.values())
    for names, samples in sorted((tuple(stack.split(";")), n) for stack, n in stacks.items()):
        width = 100 * samples / total
        for depth in range(len(names)):
            spans.setdefault(names[: depth + 1], [at, 0])[1] += width
        at += width
    return [(names, at, width) for names, (at, width) in spans.items() if width >= _LEAST_PERCENT]


def _flame(axes: Axes, frames: list[_Frame], depth: int, look: _Look, tooltips: list[str]) -> None:
    for names, start, width in frames:
        colour, tooltip = look(names)
        drawn_as: dict[str, Any] = {"gid": tooltip_id(len(tooltips))}
        tooltips.append(tooltip)
        axes.add_patch(
            Rectangle((start, len(names) - 1), width, 1, fc=colour, ec="white", **drawn_as)
        )
        if (room := int(width * _CHARACTERS_PER_INCH * style.inches()[0] / 100) - 1) > 3:
            label = names[-1] if len(names[-1]) <= room else names[-1][: room - 1] + "…"
            drawn_as |= {"va": "center", "size": 8, "color": "black"}
            axes.text(start + 0.4, len(names) - 0.5, label, **drawn_as)
    axes.set(xlim=(0, 100), ylim=(0, depth), yticks=[])
    axes.grid(visible=False)
    axes.spines["left"].set_visible(False)


@dataclass(frozen=True)
class _Profile:
    row: Row  # says which lookup it is of
    stacks: Mapping[str, float]
    measure: str  # what the stacks count

    def amounts(self, names: tuple[str, ...]) -> tuple[float, float]:
        """Return a frame's amount with its callees, and its own."""
        in_itself = self.stacks.get(stack := ";".join(names), 0)
        return in_itself + sum(
            n for s, n in self.stacks.items() if s.startswith(f"{stack};")
        ), in_itself

    def look(self, names: tuple[str, ...]) -> tuple[Any, str]:
        whole, in_itself = self.amounts(names)
        share, digits = whole / sum(self.stacks.values()), 0 if self.measure == _SAMPLES else 2
        amounts = (
            f"{whole:,.{digits}f} {self.measure} ({share:.1%}), {in_itself:,.{digits}f} of its own"
        )
        return _COLOURS[parts.of(names)], f"{names[-1]}: {amounts}"


def _profiles(dataset: Dataset) -> Iterator[_Profile]:
    for row in pick(dataset.rows):
        point, value = row.readings[0]
        if row.metric == "lookup" and point.stacks:
            yield _Profile(row, point.stacks[row.function], _SAMPLES)
        elif row.metric in _COUNTED and value.stacks and row.figure >= _LEAST_COUNT:
            yield _Profile(row, value.stacks, _COUNTED[row.metric])


def _setting(params: Params) -> str:
    return {Params(rules=0): "No rule", Params(rules=1): "One rule"}.get(params, str(params))


def _graph(dataset: Dataset, rows: list[Row], every: list[_Profile]) -> Graph:
    profiles = every[:_MOST_PANELS]
    row, measure = profiles[0].row, profiles[0].measure
    counted = measure != _SAMPLES
    flames = [_frames(profile.stacks) for profile in profiles]
    depth = max(len(names) for frames in flames for names, _, _ in frames)
    kind = f"flame graph of {measure}" if counted else "flame graph"
    title = f"{captions.family(row.family)} {kind}: {row.function}()"
    note = _NOTE.format(f"the {measure}, as counted" if counted else "perf's samples")
    note += f" {row.routes:,} routes of {row.scenario} ({row.table}); {row.pattern}."
    if every[_MOST_PANELS:]:
        note += f" These are the first {_MOST_PANELS} of {len(every):,} cases. {style.CHOOSE}"
    height = 1.1 + len(profiles) * (0.65 + depth * _ROW_INCHES)
    unshaded = [other for other in rows if other.metric != "lookup_mad"]
    figure, all_axes = style.canvas(dataset.only(unshaded), title, note, len(profiles), height)
    tooltips: list[str] = []
    for axes, profile, frames in zip(all_axes, profiles, flames, strict=True):
        _flame(axes, frames, depth, profile.look, tooltips)
        percents = parts.percents(profile.stacks)
        handles = [
            Patch(color=_COLOURS[part], label=f"{name} {percents[part]:.0f}%")
            for part, name in parts.NAMES.items()
        ]
        spacing: dict[str, Any] = {"ncols": 3, "columnspacing": 1, "handlelength": 1}
        axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 0.97), **spacing)
        setting, total = _setting(profile.row.params), sum(profile.stacks.values())
        amount = (
            f"{profile.row.figure:,.1f} {measure} a lookup" if counted else f"{total:,} samples"
        )
        axes.set_title(f"{setting}: {amount}")
    all_axes[-1].set_xlabel(f"Share of {measure} (%)")
    shown = [profile.row for profile in every] if counted else []
    shown = shown or [share for share in rows if share.metric.startswith("share_")]
    suffix = f"-{row.metric.removeprefix('lookup_')}" if counted else ""
    return Graph(f"{row.family}-flame-{row.function}{suffix}", title, shown, figure, tooltips)


def _differential(dataset: Dataset, base: _Profile, new: _Profile) -> Graph:
    """Draw one graph of two kernels. Each frame has the width of its dearer side."""
    sides = base.stacks, new.stacks
    stacks = {
        stack: max(side.get(stack, 0) for side in sides) for stack in {**sides[0], **sides[1]}
    }
    largest = max(abs(sides[1].get(s, 0) - sides[0].get(s, 0)) for s in stacks)

    def look(names: tuple[str, ...]) -> tuple[Any, str]:
        (before, own_before), (after, own_after) = base.amounts(names), new.amounts(names)
        in_itself = own_after - own_before
        colour = colormaps["coolwarm"](0.5 + 0.4 * in_itself / max(largest, _LEAST_COUNT))
        amounts = f"{before:,.2f} to {after:,.2f} {new.measure}, {in_itself:+,.2f} of its own"
        return colour, f"{names[-1]}: {amounts}"

    row, frames, tooltips = new.row, _frames(stacks), list[str]()
    depth = max(len(names) for names, _, _ in frames)
    title = f"{captions.family(row.family)} change in {new.measure}: {row.function}()"
    note = (
        f"A frame is red if it has more {new.measure} of its own on {row.kernel} than on "
        f"{base.row.kernel}, and blue if it has fewer. Its width is that of its dearer side. "
        f"{row.routes:,} routes of {row.scenario} ({row.table}); {row.pattern}."
    )
    height = 1.75 + depth * _ROW_INCHES
    figure, (axes,) = style.canvas(dataset.only([base.row, row]), title, note, 1, height)
    _flame(axes, frames, depth, look, tooltips)
    amounts = f"{base.row.figure:,.1f} to {row.figure:,.1f} {new.measure} a lookup"
    axes.set(title=f"{_setting(row.params)}: {amounts}", xlabel=f"Share of {new.measure} (%)")
    name = f"{row.function}-{row.metric.removeprefix('lookup_')}-{row.params}"
    return Graph(f"{row.family}-flame-diff-{name}", title, [base.row, row], figure, tooltips)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    rows = by(pick(dataset.rows), *_LOOKUP)
    for key, profiles in by(_profiles(dataset), "measure", *(f"row.{n}" for n in _LOOKUP)).items():
        yield _graph(dataset, rows[key[1:]], profiles)
    counted = (profile for profile in _profiles(dataset) if profile.measure != _SAMPLES)
    for base, *others in by(counted, "measure", *(f"row.{n}" for n in LOOKUP)).values():
        yield from (_differential(dataset, base, new) for new in others)
