"""Like for like: both families at each level of the stack."""

from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kbench.present import captions
from kbench.results.rows import Row, by, grouped
from kbench_plot import style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph

_WIDTH = 0.38
_SIDES = {"ipv4": -_WIDTH / 2, "ipv6": _WIDTH / 2}


def _panel(axes: Axes, rows: list[Row]) -> None:
    at_level = by(rows, "level")
    levels = [name for name in captions.LEVELS if name in at_level]
    labels = []
    for place, name in enumerate(levels):
        firsts = {family: of[0] for family, of in by(at_level[name], "family").items()}
        for family, row in firsts.items():
            at = place + _SIDES[family]
            if row.value is None:
                axes.text(at, 0, " unavailable", rotation=90, ha="center", va="bottom", size=9)
            else:
                colour = style.colour(f"{family}-full")
                style.column(axes, at, _WIDTH, row, colour, f"{row.figure:,.0f}")
        costs = {family: row.figure for family, row in firsts.items() if row.value}
        both = costs.keys() == _SIDES.keys()
        ratio = f"\nIPv6: {costs['ipv6'] / costs['ipv4']:.1f} times IPv4" if both else ""
        labels.append(captions.LEVELS[name].capitalize() + ratio)
    sizes = {family: of[0].routes for family, of in by(rows, "family").items()}
    handles = [
        Patch(
            color=style.colour(f"{family}-full"), label=f"{captions.family(family)}, {n:,} routes"
        )
        for family, n in sorted(sizes.items())
    ]
    axes.set_xticks(range(len(levels)), labels, size=8.5)
    axes.set(ylabel=style.lookup_label(rows[0].unit), xlim=(-0.55, len(levels) - 0.45))
    axes.grid(visible=False, axis="x")
    style.from_zero(axes, 1.25)
    axes.legend(handles=handles, loc="upper left")


def _panels(rows: list[Row]) -> list[list[Row]]:
    """The largest size that the families share, then the largest of each."""
    families = by(rows, "family").values()
    shared = set.intersection(*({row.routes for row in own} for own in families))
    wholes = [r for own in families for r in by(own, "routes")[max(by(own, "routes"))]]
    equal = [row for row in rows if shared and row.routes == max(shared)]
    return [equal, wholes] if equal and len(by(wholes + equal, "routes")) > 1 else [wholes]


def graphs(dataset: Dataset) -> Iterator[Graph]:
    def stem(row: Row) -> str:
        return str(row.scenario.removeprefix(f"{row.family}-"))

    medians = [r for r in dataset.rows if r.metric == "lookup" and r.level != "control"]
    sets = grouped(medians, lambda row: (stem(row), row.table, row.pattern))
    for (name, table, pattern), rows in sets.items():
        one_family = by(rows, "family").values()
        several = any(len(by(own, "level")) > 1 for own in one_family)
        if not several or len(by(rows, "params")) > 1:  # a sweep has graphs of its own
            continue
        panels = _panels(rows)
        title = "Route lookup at each level of the stack"
        functions = " ".join(
            f"{captions.LEVELS[level].capitalize()}: "
            + ", ".join(of[0].function + "()" for of in by(own, "family").values())
            + "."
            for level, own in by(rows, "level").items()
        )
        subject = [*by(rows, "scenario"), table, *captions.settings(rows[0])]
        note = f"Median.{style.whiskers_note(rows)} {functions} Scenario: {', '.join(subject)}. "
        note += f"Destinations: {pattern}."
        figure, all_axes = style.canvas(dataset.only(rows), title, note, len(panels))
        for axes, shown in zip(all_axes, panels, strict=True):
            _panel(axes, shown)
        drawn = [row for shown in panels for row in shown]
        yield Graph("levels" if name == "levels" else f"levels-{name}", title, drawn, figure)
