"""Bar graphs: patterns side by side, and kernels side by side."""

import textwrap
from collections.abc import Callable, Iterator

from kbench.present import captions
from kbench.results.rows import LOOKUP, Row, by, grouped, largest, pick
from kbench_plot import style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph

_ROW_INCHES = 0.27


def _draw(
    dataset: Dataset,
    name: str,
    title: str,
    note: str,
    groups: dict[str, list[Row]],
    column: str,
    remark: Callable[[Row], str],
) -> Graph:
    """Each group has a heading, then a bar for each value of the `column`."""
    rows = [row for group in groups.values() for row in group]
    height = 1.3 + _ROW_INCHES * (len(rows) + 1.3 * len(groups))
    figure, (axes,) = style.canvas(
        dataset.only(rows), title, note + style.whiskers_note(rows), height=height
    )
    ticks, place = [], 0.0
    for heading, group in groups.items():
        axes.annotate(
            heading,
            (0, place),
            (4, 0),
            textcoords="offset points",
            va="center",
            weight="bold",
            size=9,
        )
        for row in group:
            place += 1
            ticks.append(place)
            axes.barh(place, row.figure, 0.72, color=style.colour(row.scenario), alpha=0.85)
            if row.interval:
                axes.plot(row.interval, [place, place], color=style.INK, linewidth=1)
            end = (style.reach(row), place)
            axes.annotate(
                f"{row.figure:,.1f}{remark(row)}",
                end,
                (5, 0),
                textcoords="offset points",
                va="center",
                size=9,
            )
        place += 1.3
    axes.set_yticks(
        ticks,
        [
            textwrap.shorten(
                captions.printable(getattr(row, column)).replace(",", ", "), 48, placeholder=" …"
            )
            for row in rows
        ],
    )
    longest = max(len(remark(row)) for row in rows)
    axes.set_xlim(0, max(style.reach(row) for row in rows) * (1.1 + 0.014 * longest))
    axes.set_ylim(place - 0.5, -0.7)
    axes.set_xlabel(style.lookup_label(dataset.unit))
    axes.grid(visible=False, axis="y")
    axes.tick_params(axis="y", length=0)
    return Graph(name, title, rows, figure)


def _heading(row: Row) -> str:
    return f"{captions.route_set(row)}, {row.routes:,} routes"


def patterns(dataset: Dataset, family: str) -> Iterator[Graph]:
    """For one kernel."""
    medians = [row for row in pick(dataset.rows, metric="lookup") if row.pattern]
    for number, (function, rows) in enumerate(by(medians, "function").items()):
        if len(by(rows, "pattern")) > 1:
            name = f"{family}-patterns" + f"-{function}" * bool(number)
            title = f"{captions.family(family)} route lookup by traffic pattern: {function}()"
            groups = grouped(largest(rows), _heading)
            yield _draw(dataset, name, title, "Median.", groups, "pattern", lambda _: "")


def kernels(dataset: Dataset) -> Iterator[Graph]:
    """For the points that several kernels have."""
    lookups = by(pick(dataset.rows, metric="lookup"), *LOOKUP).values()
    if not (rows := largest([row for same in lookups if same[1:] for row in same])):
        return

    def remark(row: Row) -> str:
        for change in dataset.changes:
            if change.row is row:
                size = "" if dataset.manifest.engine.timed else f"{change.difference:+.1f}, "
                return f"  ({size}{change.change:+.1%}: {change.verdict})"
        return ""

    variant = dataset.manifest.variant
    title = f"Route lookup: {variant.title}" if variant else "Route lookup by kernel"
    note = "Median, and its change from the first bar." if any(map(remark, rows)) else "Median."
    if variant and variant.x86 and not dataset.manifest.engine.timed:
        title += " (added instructions)"
        note += (
            " This shows added instructions, not their cost in time: only kvm and host can time it."
        )
    groups = grouped(rows, lambda row: f"{_heading(row)}, {captions.lookup(row)}")
    yield _draw(
        dataset, variant.name if variant else "kernels", title, note, groups, "kernel", remark
    )
