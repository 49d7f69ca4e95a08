"""Like for like: both families at each level of the stack."""

from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import Row, by, grouped, pick
from kbench_plot import bars, curves, y_axes
from kbench_plot.bars import Bar
from kbench_plot.graph import Graph

_OVERLAP = (
    "Bare table lookups overlap in the CPU, and those of the forwarding path do not. That, more "
    "than any further work, makes the gap between them in a large table."
)


def _sizes(rows: list[Row]) -> list[list[Row]]:
    """Return the rows at the largest size that the families share, then at each one's largest."""
    families = by(rows, "family").values()
    shared = set.intersection(*({row.routes for row in of_family} for of_family in families))
    wholes = [
        r for of_family in families for r in by(of_family, "routes")[max(by(of_family, "routes"))]
    ]
    equal = [row for row in rows if shared and row.routes == max(shared)]
    return [equal, wholes] if equal and len(by(wholes + equal, "routes")) > 1 else [wholes]


def _groups(rows: list[Row]) -> Iterator[tuple[str, list[Bar]]]:
    def bar(row: Row) -> Bar:
        ipv4 = pick(rows, family="ipv4", level=row.level) if row.family == "ipv6" else []
        ratio = f"{row.value / ipv4[0].figure:.1f} times IPv4" if ipv4 and row.value else ""
        return Bar(captions.LEVELS[row.level], row, curves.colour(f"{row.family}-full"), ratio)

    for (family, routes), group in sorted(by(rows, "family", "routes").items()):
        group.sort(key=lambda row: [*captions.LEVELS].index(row.level))
        yield f"{captions.family(family)}, {routes:,} routes", list(map(bar, group))


def graphs(dataset: Dataset) -> Iterator[Graph]:
    def stem(row: Row) -> str:
        return str(row.scenario.removeprefix(f"{row.family}-"))

    y_axis = y_axes.lookup(dataset.unit)
    medians = [r for r in dataset.rows if r.metric == "lookup" and r.level in captions.LEVELS]
    sets = grouped(medians, lambda row: (stem(row), row.table, row.pattern))
    for (name, table, pattern), rows in sets.items():
        one_family = by(rows, "family").values()
        several = any(len(by(of_family, "level")) > 1 for of_family in one_family)
        if not several or len(by(rows, "params")) > 1:  # a sweep has graphs of its own
            continue
        functions = " ".join(
            f"The {captions.LEVELS[level]} is "
            + " or ".join(of[0].function + "()" for of in by(of_level, "family").values())
            + "."
            for level, of_level in by(rows, "level").items()
        )
        scenario = ", ".join([*by(rows, "scenario"), table, *captions.settings(rows[0])])
        yield bars.graph(
            dataset,
            "levels" if name == "levels" else f"levels-{name}",
            f"{y_axis.title.capitalize()} at each level of the stack",
            f"{y_axis.note} {functions} Scenario: {scenario}. Destinations: {pattern}.",
            dict(group for shown in _sizes(rows) for group in _groups(shown)),
            y_axis.axis,
            warning=_OVERLAP if dataset.unit == "ns" and pattern != "dependent" else "",
        )
