"""Which rows make one curve, what it is called, and how it looks."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from kbench.report.wording import captions
from kbench.results.records import SYNTHETIC
from kbench.results.rows import Row, by, grouped, route_set
from kbench_plot import theme

# The five route sets, in the order of their colours: a name, and what it means.
_FULL_VIEW = "full view", "If a full view is cut down, its routes are chosen at random."
ROUTE_SETS = {
    "ipv4-full": _FULL_VIEW,
    "ipv4-32": ("/32s", "The /32s are generated host routes."),
    "ipv6-full": _FULL_VIEW,
    "ipv6-48": ("/48s", "The /48s are generated, and evenly spaced."),
    "ipv6-128": ("/128s", "The /128s are generated host routes."),
}
_MODEL = "The synthetic full view is a model of the Internet's table."
_DENSITY = "Density is the share of the slots in their range that hold a route."
_MARKS = [("o", "-"), ("s", "--"), ("^", "-."), ("D", ":"), ("v", "-"), ("X", "--"), ("P", "-.")]
_PALEST = 0.45


@dataclass(frozen=True)
class Curve:
    label: str
    rows: list[Row]  # of all metrics
    look: dict[str, Any]
    series: str = ""  # the label of the curves that differ from it in density alone


def colour(scenario: str) -> str:
    return theme.colour([*ROUTE_SETS].index(scenario) if scenario in ROUTE_SETS else 0)


def look(number: int) -> dict[str, Any]:
    """Return the colour, marker and line style of the curve with this number."""
    marker, linestyle = _MARKS[number % len(_MARKS)]
    return {"color": theme.colour(number), "marker": marker, "linestyle": linestyle}


def name(row: Row, *but: str) -> str:
    """Name a row's route set, for a graph of one family."""
    stem = ROUTE_SETS[row.scenario][0] if row.scenario in ROUTE_SETS else row.scenario
    is_generated = row.table == SYNTHETIC and stem.startswith("/")
    routes = stem if is_generated else f"{stem} ({row.table})"
    return captions.printable(", ".join([routes, *captions.settings(row, *but)]))


def meanings(rows: list[Row]) -> str:
    """Return sentences that explain the names of the rows' route sets."""
    found = [ROUTE_SETS[name][1] for name in by(rows, "scenario") if name in ROUTE_SETS]
    views = [r for r in rows if ROUTE_SETS.get(r.scenario) == _FULL_VIEW]
    if any(row.table == SYNTHETIC for row in views):
        found.insert(0, _MODEL)
    if any("density" in row.params for row in rows):
        found.append(_DENSITY)
    return " ".join(dict.fromkeys(found))


def of_route_sets(rows: list[Row]) -> list[Curve]:
    """Return a curve for each route set. A built-in set has a fixed colour, paler if sparser."""
    found: list[Curve] = []
    all_series = grouped(rows, lambda row: (row.scenario, row.table, row.params.without("density")))
    earlier: Counter[str] = Counter()
    for number, ((scenario, *_), series) in enumerate(all_series.items()):
        sets, series_look = grouped(series, route_set).values(), look(number)
        if scenario in ROUTE_SETS:
            series_look |= {
                "color": colour(scenario),
                "linestyle": look(earlier[scenario])["linestyle"],
            }
            earlier[scenario] += 1
        for place, of_set in enumerate(sets):
            pale = _PALEST * place / max(len(sets) - 1, 1)
            shade = (
                {"color": theme.faded(series_look["color"], pale), "linestyle": "--"}
                if place
                else {}
            )
            found.append(
                Curve(name(of_set[0]), of_set, series_look | shade, name(series[0], "density"))
            )
    return found
