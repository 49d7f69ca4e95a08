"""Costs against a number that a scenario gives its scripts, such as that of a firewall's rules."""

from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results import metrics
from kbench.results.rows import Row, by, grouped, pick
from kbench.workloads.keys import is_variable
from kbench.workloads.scripts import RUN
from kbench_plot import curves, lines, style, sweeps
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph

_LEAST_VALUES = 3
_COSTS = {
    metrics.PACKET: "forward a packet",
    metrics.LOOKUP: "look a route up",
    **dict.fromkeys(RUN.costs, RUN.description),
}


def swept_keys(rows: list[Row]) -> Iterator[str]:
    """Yield the keys that scripts get and that take enough numbers for a curve."""
    for key in {key: 0 for row in rows for key in row.params if is_variable(key) or key == "flows"}:
        values = {row.params.get(key) for row in rows}
        if len(values) >= _LEAST_VALUES and all(type(value) is int for value in values):
            yield key


def _graph(dataset: Dataset, rows: list[Row], key: str) -> Graph:
    first, shared = rows[0], captions.shared_keys(rows)
    sizes_differ = len(by(rows, "routes")) > 1

    def label(row: Row) -> str:
        words = captions.settings(row, key, *shared)
        return ", ".join([*words, row.size_words] if sizes_differ else words)

    drawn = [
        sweeps.along(Curve(words, of_curve, curves.look(number)), key, first.metric)
        for number, (words, of_curve) in enumerate(grouped(rows, label).items())
    ]
    cost = "time" if metrics.is_timed(first.unit) else "instructions"
    title = f"{captions.family(first.family)}, {first.scenario}: {cost} to {_COSTS[first.metric]}"
    same = captions.settings(first, *set(first.params) - set(shared))
    size = "" if sizes_differ else first.size_words
    which = [first.table, size, *same, first.function, first.pattern]
    axis = f"Time ({first.unit})" if cost == "time" else "Instructions"
    graph = lines.graph(
        dataset,
        f"{first.family}-{first.scenario}-{first.metric.partition('_')[0]}-{key.lower()}",
        f"{title}, by {key}",
        f"Scenario: {', '.join(filter(None, which))}.",
        lines.Panel(axis, drawn, may_be_logarithmic=True),
    )
    axes = graph.figure.axes[0]
    style.counts_axis(axes, sorted({int(place) for line in drawn for place in line.places}))
    axes.set_xlabel(key)
    return graph


def graphs(dataset: Dataset) -> Iterator[Graph]:
    costs = [row for row in pick(dataset.rows) if row.metric in _COSTS]
    for rows in by(costs, "family", "scenario", "table", "metric", "function", "pattern").values():
        yield from (_graph(dataset, rows, key) for key in swept_keys(rows))
