"""Laying one kernel's rows out as tables of a given width, with a column for each metric."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kbench.report.wording import captions, figures, totals
from kbench.results import metrics
from kbench.results.records import word
from kbench.results.rows import LOOKUP, POINT, Row, by, grouped

GAP = 2
_KEYS_SHARE = 0.55  # of the width; a table with wider keys is split by the widest
_SIZES = ("routes", "size")

_Line = tuple[dict[str, str], list[Row]]  # what says which line it is, and its figures


@dataclass(frozen=True)
class Column:
    heading: str  # a second line is the unit
    cells: list[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        return max(map(len, [*self.heading.split("\n"), *self.cells]))


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Column]

    @property
    def lines(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def _width(columns: list[Column]) -> int:
    return sum(column.width + GAP for column in columns) - GAP


def _keys(row: Row) -> dict[str, str]:
    """Return the cells that identify a row's line, by their headings."""
    keys = {
        "route set": row.scenario,
        "family": "" if row.scenario.startswith(row.family) else captions.family(row.family),
        "table": row.table,
        **{key: word(value) for key, value in row.params.items()},
        "routes" if row.table else "size": f"{row.routes:,}",
        "function": row.function,
        "pattern": row.pattern,
    }
    return {key: captions.printable(text) for key, text in keys.items()}


def _cell(row: Row | None, scale: figures.Scale) -> str:
    if not row:
        return ""
    if row.over:
        return figures.over(row, scale)
    if row.value is None:
        return "unavailable" if row.metric == metrics.LOOKUP else "n/a"
    if row.interval and row.metric in metrics.MEDIANS:
        return f"{scale(row.value)} [{', '.join(map(scale, row.interval))}]"
    return scale(row.value)


def _figure_columns(lines: list[_Line], cpus: int) -> Iterator[Column]:
    """Yield a column for each metric that is shown, and one for the memory on `cpus` CPUs."""
    named = [{row.metric: row for row in rows} for _, rows in lines]
    present = {name: metrics.find(name) for line in named for name in line}
    for name in sorted((n for n in present if present[n].column), key=metrics.rank):
        rows = [line.get(name) for line in named]
        if name.endswith(("_waits", metrics.HOLD)) and not any(row.value for row in rows if row):
            continue
        unit = next(row.unit for row in rows if row)
        scale = figures.scale([row.least for row in rows if row and row.is_result], unit)
        heading = re.sub(r"\bN\b", "".join(re.findall(r"\d+", name)), present[name].column)
        yield Column(f"{heading}\n{scale.unit}".strip(), [_cell(row, scale) for row in rows])
    if "memory" in present:
        projected = [totals.on_cpus(rows, cpus) for _, rows in lines]
        scale = figures.scale(list(filter(None, projected)), metrics.BYTES)
        cells = ["n/a" if size is None else scale(size) for size in projected]
        yield Column(f"on {cpus} CPUs\n{scale.unit}", cells)


def _caption(fixed: dict[str, str]) -> str:
    """Write the values that all the lines of a table share as its caption."""
    forms = {"route set": "{}", "family": "{}", "table": "{} routes", "function": "{}()"}
    forms |= {"pattern": "{} destinations"}
    if fixed.get("table") == fixed.get("route set"):  # A snapshot gives its name to both.
        fixed = fixed | {"table": ""}
    return ", ".join(
        forms.get(key, key + " {}").format(text) for key, text in fixed.items() if text
    )


def _laid_out(lines: list[_Line], cpus: int, width: int) -> Iterator[Table]:
    """Yield as many tables as it takes to fit the width.

    An identifying column that is the same in every line moves into the caption.
    """
    order = ["route set", "family", "table", "", *_SIZES, "function", "pattern"]
    present = dict.fromkeys(name for keys, _ in lines for name in keys)
    # A scenario's keys, such as `rules`, take the place of "" in that order.
    names = sorted(present, key=lambda name: order.index(name if name in order else ""))
    cells = {name: [keys.get(name, "") for keys, _ in lines] for name in names}
    fixed = {n: texts[0] for n, texts in cells.items() if len(set(texts)) == 1 and n not in _SIZES}
    keys = [
        Column(n, texts, n in order and n not in _SIZES)
        for n, texts in cells.items()
        if n not in fixed
    ]
    if keys[1:] and _width(keys) > _KEYS_SHARE * width:
        widest = max((k for k in keys if k.heading not in _SIZES), key=lambda k: k.width).heading
        for part in grouped(lines, lambda line: line[0].get(widest)).values():
            yield from _laid_out(part, cpus, width)
        return
    caption, columns = _caption(fixed), list(keys)
    for column in _figure_columns(lines, cpus):
        if len(columns) > len(keys) and _width([*columns, column]) > width:
            yield Table(caption, columns)
            caption, columns = "", list(keys)
        columns.append(column)
    yield Table(caption, columns)


def tables(rows: list[Row], cpus: int, width: int) -> Iterator[Table]:
    """Yield the tables of one kernel.

    Built-in scenarios with no parameter but the density share tables. Any other has separate ones.
    """
    keyed = {row.scenario for row in rows if row.params.without("density") or row.is_users}
    for group in grouped(rows, lambda row: row.scenario if row.scenario in keyed else "").values():
        calls = [row for row in group if row.function and row.metric != "control"]
        kinds = grouped(calls, lambda row: metrics.call_of(row.function))
        of_calls = [by(kinds.get(kind, []), *LOOKUP) for kind in metrics.MEDIANS]
        points = by([row for row in group if not row.function], *POINT)
        for found in filter(None, (*of_calls, points)):
            yield from _laid_out([(_keys(line[0]), line) for line in found.values()], cpus, width)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _graph_cell(row: Row) -> str:
    if row.value is None:
        return figures.cost(row) if row.over else "unavailable"
    bounds = f" [{', '.join(map(_number, row.interval))}]" if row.interval else ""
    return _number(row.figure) + bounds


def of_graph(rows: list[Row]) -> Table:
    """Return a graph's data, with a line for each point or lookup and a column for each metric."""
    several = len(by([row for row in rows if row.function], "function", "pattern")) > 1
    points = by(rows, "kernel", *(LOOKUP if several else POINT))
    lines, kernels = [], by(rows, "kernel")
    for point in points.values():
        first = point[0]
        place = {"kernel": first.kernel} if len(kernels) > 1 else {}
        place |= {"route set": captions.route_set(first), "routes": f"{first.routes:,}"}
        place |= {"function": first.function, "pattern": first.pattern} if several else {}
        lines.append(place | {f"{row.metric}\n{row.unit}": _graph_cell(row) for row in point})
    headings = list({heading: None for line in lines for heading in line})
    return Table("", [Column(name, [line.get(name, "") for line in lines]) for name in headings])
