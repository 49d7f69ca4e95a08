"""What a whole packet costs, beside the lookup that routes it."""

import functools
from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import Row, by, grouped, pick
from kbench_plot import bars, curves, variables
from kbench_plot.bars import Bar
from kbench_plot.graph import Graph

_NOTE = (
    "A packet goes from the receive path to the outgoing link, with no driver. "
    "The values are medians."
)


def _heading(shared: list[str], row: Row) -> str:
    words = [
        captions.family(row.family),
        f"{row.routes:,} routes",
        *captions.settings(row, *shared),
    ]
    return ", ".join(words)


def _bar(row: Row, name: str) -> Bar:
    name = name or captions.HANDOVERS.get(row.function, "the lookup alone")
    rate = f"{1e3 / row.figure:.2f} Mpps" if row.level == "packet" and row.unit == "ns" else ""
    return Bar(name, row, curves.colour(f"{row.family}-full"), rate)


def graphs(dataset: Dataset) -> Iterator[Graph]:
    rows = [
        *pick(dataset.rows, metric="packet"),
        *pick(dataset.rows, metric="lookup", level="input"),
    ]
    for (scenario, table, pattern), measured in by(rows, "scenario", "table", "pattern").items():
        usual = next(row for row in rows if row.scenario == scenario)
        defaults = [(scenario, "forwarding"), (table, usual.table), (pattern, usual.pattern)]
        name = ["forwarding", *(word for word, default in defaults if word != default)]
        if pick(measured, metric="packet") and not any(variables.swept_keys(measured)):
            timed, shared = dataset.unit == "ns", captions.shared_keys(measured)
            same = captions.settings(measured[0], *set(measured[0].params) - set(shared))
            which = ", ".join(dict.fromkeys((scenario, table, *same), 0))
            # With one function, the cases are the bars.
            by_case = len(by(measured, "function")) == 1 < len(by(measured, "params"))
            named = [key for row in measured for key in row.params] if by_case else shared
            groups = grouped(measured, functools.partial(_heading, named))
            names = {
                r: ", ".join(captions.settings(r, *shared)) or "as it is"
                for r in measured
                if by_case
            }
            yield bars.graph(
                dataset,
                "-".join(name),
                f"{'Time' if timed else 'Instructions'} to forward a packet",
                f"{_NOTE} Scenario: {which}. Destinations: {pattern}.",
                {
                    words: [_bar(row, names.get(row, "")) for row in group]
                    for words, group in groups.items()
                },
                "Time per packet (ns)" if timed else "Instructions per packet",
            )
