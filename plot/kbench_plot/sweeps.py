"""Graphs against one key of a scenario, with a curve for each choice of the others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from matplotlib.axes import Axes

from kbench.report.graphs import datasets
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results import metrics
from kbench.results.rows import Row, by, columns, grouped, pick
from kbench_plot import curves, lines, style, y_axes
from kbench_plot.curves import Curve
from kbench_plot.graph import Graph
from kbench_plot.lines import Line, Panel
from kbench_plot.y_axes import YAxis

_LEAST_OF_A_USER = 3  # values of a key; fewer are cases, which get bars


@dataclass(frozen=True)
class _Marks:
    """Further marks beside a graph's lines. `draw` returns the further rows that it shows."""

    meaning: str
    draw: Callable[[Axes, Panel, list[Curve]], list[Row]]


def _each_core(axes: Axes, _: Panel, found: list[Curve]) -> list[Row]:
    drawn = []
    for curve in found:
        cores = [row for row in pick(curve.rows) if row.metric.startswith("lookup_reader_")]
        places = [value_of(row, "readers") for row in cores]
        axes.plot(
            places, [row.figure for row in cores], "_", color=curve.look["color"], markersize=16
        )
        drawn += cores
    return drawn


def _ideal_rate(axes: Axes, panel: Panel, _: list[Curve]) -> list[Row]:
    for line in [same[0] for same in panel.named] if panel.crowded else panel.lines:
        ideal = [line.values[0] / line.places[0] * cores for cores in line.places]
        axes.plot(line.places, ideal, ":", color=line.look["color"], linewidth=1)
    return []


@dataclass(frozen=True)
class _Sweep:
    """A key to draw against. The graph of the first y axis that a run has is called `name`."""

    key: str
    name: str
    words: str
    axis: str
    after: tuple[YAxis, ...] = (y_axes.MEMORY,)  # the lookup
    before: tuple[YAxis, ...] = ()
    note: str = ""
    linear: bool = False
    marks: dict[str, _Marks] = field(default_factory=dict)  # by the graph's metric


_RATE = YAxis(
    "rate",
    "lookup_rate",
    "lookups a second",
    "Million lookups a second, of all the cores",
    1e6,
    of_lookup=True,
)
_TRANSFERS = YAxis(
    "transfers",
    metrics.TRANSFERS,
    "cache lines that a lookup takes from another CPU",
    "Lines taken from another CPU, per lookup",
    note="The CPUs take turns, one lookup each, in a model of their caches.",
    of_lookup=True,
)
_REACHED = YAxis("rate", "churn_rate", "updates reached", "Updates a second, as reached")
_PERCENTILES = {
    "lookup": "median",
    "lookup_p99": "99th percentile",
    "lookup_p999": "99.9th percentile",
}
_LOOSE_TRIE = "It includes the pages that a growing trie leaves half empty."
_ROUTES_ALONE = "Next-hop objects are made before the insertion is timed."
_NEXT_HOPS = (*y_axes.INSERTION, y_axes.MEMORY)
_SWEEPS = [
    _Sweep("vrfs", "vrf", "number of virtual routers", "Virtual routers"),
    _Sweep("sources", "source", "number of source-specific routes", "Sources for each prefix"),
    _Sweep(
        "exceptions",
        "pmtu",
        "number of path MTU exceptions",
        "Destinations with an exception",
        note="Every point times the same destinations, of which more and more have an exception.",
    ),
    _Sweep("gateways", "gateways", "number of gateways", "Gateways", _NEXT_HOPS),
    _Sweep("paths", "ecmp", "number of ECMP paths", "Paths of each route", _NEXT_HOPS),
    _Sweep(
        "readers",
        "cores",
        "number of cores",
        "Cores that look routes up",
        (),
        (_RATE, _TRANSFERS),
        linear=True,
        marks={
            "lookup": _Marks("A dash marks each core's own median.", _each_core),
            _RATE.metric: _Marks(
                "A dotted line is one core's rate, multiplied by the number of cores.", _ideal_rate
            ),
        },
    ),
    _Sweep(
        "churn",
        "churn",
        "rate of updates",
        "Updates a second, as asked",
        (_REACHED,),
        note="Another CPU withdraws and announces routes, while single lookups are timed.",
    ),
]


def value_of(row: Row, key: str) -> int:
    return int(row.params[key])


def along(curve: Curve, key: str, metric: str, scale: float = 1) -> Line:
    rows = sorted(pick(curve.rows, metric=metric), key=lambda row: value_of(row, key))
    return lines.of_curve(curve, [value_of(row, key) for row in rows], rows, scale)


def _words(row: Row, key: str) -> tuple[str, ...]:
    return row.scenario, row.table, f"{row.routes:,} routes", *captions.settings(row, key)


def _is_swept(rows: list[Row]) -> bool:
    return len(by(pick(rows, metric="lookup"), "params")) >= (
        _LEAST_OF_A_USER if rows[0].is_users else 2
    )


def swept(dataset: Dataset, key: str) -> Iterator[tuple[str, str, list[Curve]]]:
    """For each family, function and pattern: a name with {} in it, a note, and the curves.

    A curve's label is what sets it apart, and the note has what they share.
    """
    having = [row for row in dataset.rows if key in row.params]
    for family, of_family in by(having, "family").items():
        for suffix, medians in datasets.lookups(of_family).items():
            kind = columns(medians[0], "function", "pattern")
            rows = [r for r in of_family if not r.function or columns(r, *kind) == kind]
            sets = grouped(rows, lambda row: _words(row, key))
            if not (sets := {words: of_set for words, of_set in sets.items() if _is_swept(of_set)}):
                continue
            shared = [word for word in next(iter(sets)) if all(word in other for other in sets)]
            found = [
                Curve(", ".join(w for w in words if w not in shared), of_set, curves.look(number))
                for number, (words, of_set) in enumerate(sets.items())
            ]
            name = f"{family}-{{}}{suffix.replace('{', '').replace('}', '')}"
            yield name, f"Scenario: {', '.join(shared)}.", found


def _lines(sweep: _Sweep, y_axis: YAxis, found: list[Curve]) -> Iterator[Line]:
    for curve in found:
        if y_axis.metric != "lookup" or sweep.key != "churn":
            yield along(curve, sweep.key, y_axis.metric, y_axis.scale)
            continue
        for number, (metric, words) in enumerate(_PERCENTILES.items()):
            label = ", ".join(filter(None, [curve.label, words]))
            look = curves.look(number) | ({"color": curve.look["color"]} if found[1:] else {})
            yield along(replace(curve, label=label, look=look), sweep.key, metric)


def _x_axis(axes: Axes, sweep: _Sweep, drawn: list[Line]) -> None:
    ticks = sorted({int(place) for line in drawn for place in line.places})
    (style.sparse_ticks if sweep.linear else style.counts_axis)(axes, ticks)
    axes.set_xlabel(sweep.axis)


def _graph(
    dataset: Dataset, sweep: _Sweep, y_axis: YAxis, found: list[Curve], name: str, note: str
) -> Graph | None:
    if not (drawn := [line for line in _lines(sweep, y_axis, found) if line.rows]):
        return None
    row = drawn[0].rows[0]
    objects = any(line.rows[0].params.get("objects") for line in drawn)
    notes = [
        "" if sweep.key == "churn" and y_axis.of_lookup else y_axis.note,
        _LOOSE_TRIE if y_axis is y_axes.MEMORY and row.family == "ipv4" else "",
        _ROUTES_ALONE if y_axis in y_axes.INSERTION and objects else "",
        sweep.note,
        style.lookup_words(row) if y_axis.of_lookup else "",
        note,
    ]
    title = f"{captions.family(row.family)}: {y_axis.title}, by the {sweep.words}"
    panel = Panel(y_axis.axis, drawn, may_be_logarithmic=not sweep.linear)
    marks = sweep.marks.get(y_axis.metric)
    key = marks.meaning if marks else ""
    graph = lines.graph(dataset, name, title, " ".join(notes), panel, warning=key)
    _x_axis(axes := graph.figure.axes[0], sweep, drawn)
    return replace(graph, rows=graph.rows + marks.draw(axes, panel, found)) if marks else graph


def graphs(dataset: Dataset) -> Iterator[Graph]:
    for sweep in _SWEEPS:
        for name, note, found in swept(dataset, sweep.key):
            first = True
            for y_axis in (*sweep.before, y_axes.lookup(dataset.unit), *sweep.after):
                graph_name = name.format(sweep.name if first else f"{sweep.name}-{y_axis.name}")
                if graph := _graph(dataset, sweep, y_axis, found, graph_name, note):
                    yield graph
                    first = False
