"""Things side by side, as bars: a scenario's cases, traffic patterns, and kernels."""

from collections.abc import Callable, Iterator

from kbench.report.graphs import datasets
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import LOOKUP, Row, by, grouped, largest, pick
from kbench_plot import bars, curves, style, y_axes
from kbench_plot.bars import Bar
from kbench_plot.graph import Graph


def _heading(row: Row) -> str:
    return f"{captions.family(row.family)} {curves.name(row)}, {row.routes:,} routes"


def _groups(
    rows: list[Row],
    heading: Callable[[Row], str],
    name: Callable[[Row], str],
    remark: Callable[[Row], str] = lambda _: "",
) -> dict[str, list[Bar]]:
    return {
        words: [Bar(name(row), row, curves.colour(row.scenario), remark(row)) for row in group]
        for words, group in grouped(rows, heading).items()
    }


def _of_cases(dataset: Dataset, y_axis: y_axes.YAxis, rows: list[Row], suffix: str) -> Graph:
    """Draw a bar for each case. The note states what all the cases share."""
    shared = captions.shared_keys(rows)
    one_set = len(by(rows, "scenario", "table")) == 1

    def name(row: Row) -> str:
        distinctive = ", ".join(captions.settings(row, *shared))
        return distinctive if one_set and distinctive else curves.name(row, *shared)

    first = rows[0]
    same = [w for w in captions.settings(first) if w not in captions.settings(first, *shared)]
    notes = [
        y_axis.note,
        style.lookup_words(first) if y_axis.of_lookup else "",
        f"Scenario: {', '.join([first.scenario, first.table, *same])}." if one_set else "",
        f"All have {', '.join(same)}." if same and not one_set else "",
        curves.meanings(rows),
    ]
    of = f"each case of {first.scenario}" if one_set and first.is_users else "each route set"
    title = f"{captions.family(first.family)}: {y_axis.title}, for {of}"
    groups = _groups(sorted(rows, key=lambda r: r.routes), lambda r: f"{r.routes:,} routes", name)
    graph_name = f"{first.family}-{y_axis.name}{suffix}"
    return bars.graph(
        dataset, graph_name, title, " ".join(notes), groups, y_axis.axis, y_axis.scale
    )


def graphs(dataset: Dataset) -> Iterator[Graph]:
    """Yield bar graphs for one kernel and family that have too few sizes for a curve."""
    rows, others = dataset.rows, list(y_axes.of_other_metrics(dataset.rows))
    if len(by(rows, "point_key")) == 1 and len(by(pick(rows, metric="lookup"), "pattern")) > 1:
        return  # each would have one bar, and the graph of the patterns has the lookups
    for suffix, medians in datasets.lookups(rows).items():
        of = {"function": medians[0].function, "pattern": medians[0].pattern}
        for y_axis in [y_axes.lookup(dataset.unit), *y_axes.MISSES, *others]:
            if measured := pick(rows, metric=y_axis.metric, **of):
                yield _of_cases(dataset, y_axis, measured, suffix)
    of_tables = [y_axes.MEMORY, *y_axes.INSERTION, *others]
    if not rows[0].is_users:
        of_tables.append(y_axes.NODES)
    for y_axis in of_tables:
        if measured := pick(rows, metric=y_axis.metric, function=""):
            yield _of_cases(dataset, y_axis, measured, "")


def patterns(dataset: Dataset) -> Iterator[Graph]:
    """Yield bar graphs that compare the traffic patterns of one kernel and family."""
    medians = [row for row in pick(dataset.rows, metric="lookup") if row.pattern]
    y_axis = y_axes.lookup(dataset.unit)
    for number, ((family, function), rows) in enumerate(by(medians, "family", "function").items()):
        if len(by(rows, "pattern")) > 1:
            name = f"{family}-patterns-{function}" if number else f"{family}-patterns"
            title = f"{captions.family(family)}: {y_axis.title}, by traffic pattern"
            note = f"{y_axis.note} The lookup is {function}(). {curves.meanings(rows)}"
            groups = _groups(largest(rows), _heading, lambda row: row.pattern)
            yield bars.graph(dataset, name, title, note, groups, y_axis.axis)


def kernels(dataset: Dataset) -> Iterator[Graph]:
    """Yield a bar graph of the lookups that several kernels have in common."""
    lookups = by(pick(dataset.rows, metric="lookup"), *LOOKUP).values()
    if not (rows := largest([row for same in lookups if same[1:] for row in same])):
        return

    changes = {change.row: change for change in dataset.changes}

    def remark(row: Row) -> str:
        if not (change := changes.get(row)):
            return ""
        size = "" if dataset.manifest.engine.timed else f"{change.difference:+.1f}, "
        return f"{size}{change.change:+.1%}: {change.verdict}"

    variant, y_axis = dataset.manifest.variant, y_axes.lookup(dataset.unit)
    title = f"{y_axis.title.capitalize()}{f': {variant.title}' if variant else ', by kernel'}"
    note = y_axis.note
    if any(map(remark, rows)):
        note += " In brackets is its change from the first bar."
    if variant and variant.x86 and not dataset.manifest.engine.timed:
        note += (
            " This shows added instructions, not their cost in time: only kvm and host can time it."
        )
    groups = _groups(
        rows,
        lambda r: f"{_heading(r)}, {captions.lookup(r)}",
        lambda r: r.kernel.replace(",", ", "),
        remark,
    )
    name = variant.name if variant else "kernels"
    yield bars.graph(dataset, name, title, f"{note} {curves.meanings(rows)}", groups, y_axis.axis)
