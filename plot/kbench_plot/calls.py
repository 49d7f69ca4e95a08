"""What a host's calls on its sockets cost."""

from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results import metrics
from kbench.results.rows import Row, by, grouped, pick
from kbench_plot import bars, curves
from kbench_plot.bars import Bar
from kbench_plot.graph import Graph

_NOTE = (
    "A call is made inside the kernel, with no system call and no driver. Both ends of a TCP "
    "connection are on the one machine, and both count. The values are medians."
)


def _heading(row: Row) -> str:
    return ", ".join(
        [captions.family(row.family), f"{row.routes:,} routes", *captions.settings(row)]
    )


def _bars(rows: list[Row]) -> Iterator[Bar]:
    for function, own in by(rows, "function").items():
        for row in own:
            name = captions.CALLS[function] + (f", {row.pattern}" if own[1:] else "")
            yield Bar(name, row, curves.colour(f"{row.family}-full"))


def graphs(dataset: Dataset) -> Iterator[Graph]:
    timed = dataset.unit == "ns"
    for (scenario, table), rows in by(
        pick(dataset.rows, metric=metrics.CALL), "scenario", "table"
    ).items():
        yield bars.graph(
            dataset,
            "sockets" if scenario == "host" else f"sockets-{scenario}",
            f"{'Time' if timed else 'Instructions'} of a call on a socket",
            f"{_NOTE} Scenario: {scenario}, {table} routes.",
            {heading: list(_bars(own)) for heading, own in grouped(rows, _heading).items()},
            "Time per call (ns)" if timed else "Instructions per call",
        )
