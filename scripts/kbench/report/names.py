"""Names for figures that stand in one table: what they share is said once, and the rest in each."""

from collections.abc import Iterator, Sequence

from kbench.report import captions
from kbench.report.figures import listed
from kbench.results.records import SYNTHETIC, word
from kbench.results.rows import Row, by, grouped


def _size(routes: int) -> str:
    """Write a size briefly, so that a name and its figures fit on a line of a commit message."""
    if routes == 1:
        return "1 route"
    return f"{routes:,} routes" if routes % 1000 else f"{routes // 1000:,}k routes"


def _facets(row: Row) -> dict[str, str]:
    """Return the words that identify a row within its scenario, apart from its metric."""
    return {
        "family": "" if row.scenario.startswith(row.family) else captions.family(row.family),
        "table": row.table,
        **{key: f"{key}={word(value)}" for key, value in row.params.items()},
        "routes": _size(row.routes) if row.table else row.size_words,
        "function": row.function and f"{row.function}()",
        "pattern": row.pattern,
    }


class Names:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._varying: dict[str, set[str]] = {}
        for scenario, own in by(rows, "scenario").items():
            varying = {"family"} if len(by(own, "family")) > 1 else set()
            # What goes with the family, as a function and a whole table's size do, is not repeated.
            for half in by(own, "family").values():
                facets = [_facets(row) for row in half]
                varying |= {
                    key
                    for key in set().union(*facets)
                    if len({facet.get(key, "default") for facet in facets} - {""}) > 1
                }
            self._varying[scenario] = varying

    def point(self, row: Row, *but: str) -> str:
        shown = self._varying[row.scenario] - set(but)
        words = [text for key, text in _facets(row).items() if key in shown and text]
        return ", ".join([row.scenario, *words])

    def of(self, row: Row, *but: str) -> str:
        """Return a name that no other figure has, unless the two differ only by a key in `but`."""
        point = self.point(row, *but)
        return f"{point}{':' * (point != row.scenario)} {row.metric}"

    def _shared(self, row: Row) -> str:
        fixed = {k: v for k, v in _facets(row).items() if k not in self._varying[row.scenario]}
        size = f"{row.routes:,} " * ("routes" in fixed)
        origin = "synthetic routes" if row.table == SYNTHETIC else f"routes of {row.table}"
        settings = [fixed[key] for key in row.params if key in fixed]
        if not row.table:
            return ", ".join([*[row.size_words] * bool(size), *settings]) or "routes"
        return ", ".join([size + (origin if "table" in fixed else "routes"), *settings])

    def sentences(self) -> Iterator[str]:
        """Yield sentences that state what the figures share, which their names leave out."""
        sets = []
        for scenario, own in by(self._rows, "scenario").items():
            halves = {name: self._shared(half[0]) for name, half in by(own, "family").items()}
            alike = len(set(halves.values())) == 1
            for name, shared in halves.items():
                both = scenario.startswith(name) or (alike and len(halves) > 1)
                sets.append((scenario if both else f"{scenario} ({captions.family(name)})", shared))
        for shared, same in grouped(sets, lambda entry: entry[1]).items():
            names = list(dict.fromkeys(name for name, _ in same))
            if shared != "routes":
                yield f"{listed(names)} {'have' if names[1:] else 'has'} {shared}."
        if functions := [f"{row.function}()" for row in self._rows if row.function]:
            patterns = [row.pattern for row in self._rows if row.pattern]
            destinations = f", with {listed(patterns)} destinations" if patterns else ""
            yield f"The lookups are {listed(functions)}{destinations}."
