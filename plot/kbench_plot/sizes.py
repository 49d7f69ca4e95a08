"""Graphs against the number of routes, for one kernel and one family.

The articles' suite gets their metrics and their linear axes, to be laid beside theirs.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from msgspec import structs

from kbench import metrics
from kbench.present import captions
from kbench.results.rows import POINT, Row, by, columns, pick
from kbench_plot import data, style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph
from kbench_plot.style import Curve

_FIT_NOTE = (
    "Thin lines: linear regression through the origin, where it fits; the legend has its slope."
)
_LEAST_R_SQUARED = 0.95
_TWO_CACHES = re.compile(r"memory_after_lookups_(fib6_nodes?|ip6_dst_cache)")


def _bytes(value: float, _position: Any = None) -> str:
    power = min(max(int(np.log2(value) // 10), 0), 3)
    return f"{value / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def _seconds(value: float, _position: Any = None) -> str:
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:g} {unit}"


@dataclass(frozen=True)
class _Growth:
    """A graph of metrics that grow with the routes, one panel each."""

    name: str
    title: str
    panels: dict[str, str]
    axis: str
    tick: Callable[..., str]
    slope: Callable[[float], str] | None  # None for what does not grow in proportion
    note: str = ""
    base: int = 10
    linear_scale: float = 0  # if not 0, the y axis is linear, in these units


_NODES, _INSERTION, _MEMORY = (
    _Growth(
        "nodes",
        "tree size",
        {"nodes": "Nodes", "null_pointers": "Null pointers"},
        "Count",
        style.short_number,
        lambda slope: f"{slope:.2g} per route",
    ),
    _Growth(
        "insertion",
        "insertion time",
        {"insert": "Wall time", "insert_system": "System time (where long enough to measure)"},
        "Time for the whole set",
        _seconds,
        lambda slope: f"{slope * 1e6:.1f} µs per route",
    ),
    _Growth(
        "memory",
        "memory",
        {"memory": "After insertion", "memory_after_lookups": "After one CPU has used every route"},
        "Kernel memory",
        _bytes,
        lambda slope: f"{slope:.0f} B per route",
        "Slabs, vmalloc and per-CPU areas together, which grow by whole pages. ",
        base=4,
    ),
)
_GROWTHS = [
    _NODES,
    _INSERTION,
    replace(
        _INSERTION,
        name="dump-delete",
        title="time to dump and to delete",
        panels={"dump": "Dump", "delete": "Delete, one by one"},
    ),
    _MEMORY,
]
_ARTICLES_GROWTHS = [
    replace(_NODES, axis="Thousands", linear_scale=1e3),
    replace(
        _INSERTION,
        panels={"insert_system": ""},
        axis="System time (s)",
        note="Under 50 ms, system time is not measured. ",
        linear_scale=1,
    ),
    replace(
        _MEMORY,
        panels={
            "trie_size": "Total size, in /proc/net/fib_triestat",
            "two_caches": "The fib6_node and ip6_dst_cache slabs, once every route was used",
        },
        axis="Memory (MiB)",
        note="As the articles counted it, which is less than all that the routes cost. ",
        linear_scale=2**20,
    ),
]


def with_two_caches(rows: list[Row]) -> list[Row]:
    """Adds the metric `two_caches`: IPv6 memory as the articles counted it."""
    points = by((r for r in rows if _TWO_CACHES.fullmatch(r.metric)), "kernel", *POINT)
    return rows + [
        structs.replace(
            two[0], metric="two_caches", value=sum(r.figure for r in two), interval=None
        )
        for two in points.values()
        if len(pick(two)) == 2
    ]


_MISSES = _Growth(
    "misses",
    "cache misses of a lookup",
    {"lookup_l1_misses": "L1: 32 KiB", "lookup_l2_misses": "L2: 1 MiB"},
    "Misses per lookup",
    style.short_number,
    None,
    "Counted in a model of the data caches, which are warm. ",
    linear_scale=1,
)
# Those that are drawn elsewhere, or that would only repeat a graph.
_SHOWN_OTHERWISE = {
    *("lookup", "lookup_mean", "lookup_p99", "lookup_p999", "lookup_rate", "paths_reached"),
    *(*metrics.COUNTERS, metrics.ESTIMATE),
    *("depth_avg", "depth_max", "trie_size"),
    *(name for growth in _GROWTHS for name in growth.panels),
}


def _of_other_metrics(rows: list[Row]) -> Iterator[tuple[_Growth, dict[str, str]]]:
    """A graph for each judged metric that has none of its own, and each lookup that it is of."""
    for name, unit, function, pattern in by(rows, "metric", "unit", "function", "pattern"):
        if (metric := metrics.find(name)).way and name not in _SHOWN_OTHERWISE:
            of = f"{function}(), {pattern} destinations" if function else ""
            growth = _Growth(
                "-".join(filter(None, [name, function, pattern])),
                name.replace("_", " "),
                {name: of},
                f"{name} ({unit})",
                style.short_number,
                None if function else lambda slope: f"{slope:,.0f} per route",
                f"{metric.meaning} ",
                linear_scale=1 if function else 0,
            )
            yield growth, {"function": function, "pattern": pattern}


def _title(dataset: Dataset, family: str, subject: str) -> str:
    way = ", the articles' way" if dataset.sort == data.ARTICLES else ""
    return f"{captions.family(family)} {subject}{way}"


def _sizes(rows: list[Row]) -> list[int]:
    return [row.routes for row in rows]


def _by_size(curve: Curve, **wanted: Any) -> list[Row]:
    return sorted(pick(curve.rows, **wanted), key=lambda row: row.routes)


def _routes_axis(axes: Axes) -> None:
    style.log_scale(axes, "x")
    axes.set_xlabel("Routes")


def _regression(axes: Axes, curve: Curve, rows: list[Row], scale: float) -> float | None:
    if len(rows) < 3:
        return None
    x, y = np.array([(row.routes, row.figure) for row in rows], float).T
    slope = float(x @ y / (x @ x))
    if ((y - slope * x) ** 2).sum() >= (1 - _LEAST_R_SQUARED) * ((y - y.mean()) ** 2).sum():
        return None
    span = np.geomspace(max(x[0], x[-1] / 1000), x[-1])
    axes.plot(span, slope * span / scale, color=curve.look["color"], linewidth=0.7, alpha=0.7)
    return slope


def _growth(
    dataset: Dataset, family: str, curves: list[Curve], kind: _Growth, **of: str
) -> Iterator[Graph]:
    def drawable(curve: Curve, metric: str) -> list[Row]:
        return [
            row for row in _by_size(curve, metric=metric, **of) if row.figure > 0 or not kind.slope
        ]

    panels = {m: title for m, title in kind.panels.items() if any(drawable(c, m) for c in curves)}
    if not panels:
        return
    title, scale = _title(dataset, family, f"routes: {kind.title}"), kind.linear_scale or 1
    figure, all_axes = style.canvas(
        dataset, title, kind.note + _FIT_NOTE * bool(kind.slope), len(panels)
    )
    drawn, legend_lines = [], 0
    for axes, (metric, heading) in zip(all_axes, panels.items(), strict=True):
        shown = [curve for curve in curves if drawable(curve, metric)]
        slopes = []
        for curve in shown:
            drawn += (rows := drawable(curve, metric))
            style.line(axes, curve, _sizes(rows), rows, scale)
            slope = _regression(axes, curve, rows, scale) if kind.slope else None
            slopes.append(f": {kind.slope(slope)}" if kind.slope and slope is not None else "")
        axes.set(title=heading, ylabel=kind.axis, xscale="log")
        axes.set_yscale("linear" if kind.linear_scale else "log")
        legend_lines = max(legend_lines, style.legend(axes, shown, slopes))
    # The panels share their scales, so that they can be compared by eye.
    across, up = (np.array([getattr(a, f"get_{n}lim")() for a in all_axes]) for n in "xy")
    for axes in all_axes:
        axes.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
        _routes_axis(axes)
        if kind.linear_scale:
            style.from_zero(axes)
        else:
            style.log_y(axes, legend_lines, kind.tick, kind.base)
    yield Graph(f"{family}-{kind.name}", title, drawn, figure)


def _lookup(dataset: Dataset, curves: list[Curve], name: str, like: list[Row]) -> Graph:
    function, pattern = like[0].function, like[0].pattern
    title = _title(dataset, like[0].family, f"route lookup: {function}()")
    note = f"{style.SHADED}{style.whiskers_note(like)} Destinations: {pattern or 'none'}."
    figure, (cost, depth) = style.canvas(dataset, title, note, panels=2)
    kind = {"metric": "lookup", "function": function, "pattern": pattern}
    drawn, curves = [], [curve for curve in curves if pick(curve.rows, **kind)]
    for curve in curves:
        medians = _by_size(curve, **kind)
        drawn += style.band(cost, curve, _sizes(medians), medians)
        drawn += (depths := _by_size(curve, metric="depth_max"))
        style.line(depth, curve, _sizes(depths), depths)
    cost.set_ylabel(style.lookup_label(dataset.unit))
    depth.set_ylabel("Maximum depth (nodes)")
    depth.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axes in (cost, depth):
        _routes_axis(axes)
    style.from_zero(depth)
    style.fit_y(cost, style.legend(cost, curves), logarithmic=dataset.sort != data.ARTICLES)
    return Graph(name, title, drawn, figure)


def graphs(dataset: Dataset, family: str) -> Iterator[Graph]:
    """`dataset` has that family's rows alone."""
    curves = style.curves(with_two_caches(dataset.rows))
    for suffix, like in data.lookups(dataset.rows).items():
        yield _lookup(dataset, curves, f"{family}-lookup{suffix}", like)
        of = columns(like[0], "function", "pattern")
        note = f"{_MISSES.note}{of['function']}(), {of['pattern'] or 'no'} destinations."
        yield from _growth(
            dataset, family, curves, replace(_MISSES, name=f"misses{suffix}", note=note), **of
        )
    for kind in _ARTICLES_GROWTHS if dataset.sort == data.ARTICLES else _GROWTHS:
        yield from _growth(dataset, family, curves, kind)
    for kind, of in _of_other_metrics(dataset.rows):
        yield from _growth(dataset, family, curves, kind, **of)
