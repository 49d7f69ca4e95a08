"""A table's life: inserted in either order and by several writers, dumped, and deleted."""

from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import Row, by, largest, pick
from kbench_plot import bars, curves, lines
from kbench_plot.bars import Bar
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph

_STEPS = {"insert": "Insert", "dump": "Dump", "delete": "Delete"}
_ORDER = "The routes come sorted by address or shuffled, from one process or several."
_NOTE = "One process dumps them, and deletes them in the order of insertion."


def _label(row: Row) -> str:
    params = row.params
    order, writers = params.get("order", "sorted"), params.get("writers", 1)
    others = captions.settings(row, "order", "writers")
    return ", ".join([str(order), "1 writer" if writers == 1 else f"{writers} writers", *others])


def _tenths(curve: Curve) -> lines.Line:
    rows = [row for row in curve.rows if row.metric.startswith("insert_tenth_")]
    return lines.of_curve(curve, range(1, len(rows) + 1), rows, curve.rows[0].routes / 10 / 1e6)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    rows = [row for row in dataset.rows if row.params.keys() & {"order", "writers"}]
    tables = by(largest(rows), "family", "scenario", "table", "routes")
    for (family, _, table, routes), of_table in tables.items():
        if not pick(of_table, metric="delete"):
            continue
        points = by(of_table, "params").values()
        found = [Curve(_label(of[0]), of, curves.look(n)) for n, of in enumerate(points)]
        groups = {
            heading: [Bar(c.label, pick(c.rows, metric=metric)[0], c.look["color"]) for c in found]
            for metric, heading in _STEPS.items()
        }
        start, note = f"{captions.family(family)}: time to insert", f"{_ORDER} Routes: {table}."
        title = f"{start}, dump and delete {routes:,} routes"
        yield bars.graph(
            dataset, f"{family}-life", title, f"{note} {_NOTE}", groups, "Wall time (s)"
        )
        if pick(of_table, metric="insert_tenth_1"):
            panel = lines.Panel("Wall time per route (µs)", list(map(_tenths, found)))
            title = f"{start} a route, as a table fills to {routes:,}"
            graph = lines.graph(dataset, f"{family}-life-tenths", title, note, panel)
            graph.figure.axes[0].set(xlabel="Tenth of the table", xticks=range(1, 11))
            yield graph
