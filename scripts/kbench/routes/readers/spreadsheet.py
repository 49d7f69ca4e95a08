"""CSV, with commas, semicolons, tabs or bars. The prefixes' column is found by content."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kbench.routes.readers.lines import ADDRESS, PREFIX, Lines

_CELL = re.compile(rf"({ADDRESS})(?:\s*/\s*([\d.]+))?", re.IGNORECASE)
_WHOLE_ADDRESS = re.compile(r"\.|::|(:\w+){7}")
_PREFIX_TITLE = re.compile(
    r"(ip(v[46])?)?(prefix|cidr|net(work)?|subnet|dest(ination)?|dst|route)(address)?"
)
_LENGTH_TITLE = re.compile(r"(prefix|pfx|p|mask|cidr)?(len(gth)?|bits)|(net|subnet|gen)?mask")
_OTHER_ADDRESS_TITLE = re.compile(r"nexthop|gateway|gw|via|peer\w*|source|src")
_REMARK_TITLE = re.compile(r"comments?|desc(ription)?|notes?|remarks?|parent|aggregate")
_LENGTH = re.compile(r"/?\d+(\.0)?")
_TABLE_TITLE = re.compile(r"(vrf|table)(name)?")


def _has_route(cells: list[str]) -> bool:
    """Return whether a cell has a prefix, or an address that could not be a time or a MAC."""
    matches = filter(None, map(_CELL.fullmatch, cells))
    return any(cell[2] or _WHOLE_ADDRESS.search(cell[1]) for cell in matches)


def delimiter(head: str) -> str | None:
    """Return the delimiter in the first line that has a route, or None if the text is not CSV."""
    previous = ""
    for line in filter(str.strip, head.splitlines()):
        if re.match(r"\s*(#|; )", line) and not PREFIX.search(line):
            previous = line
            continue
        for mark in ",;|\t":
            cells = [cell.strip(" \"'") for cell in line.split(mark)]
            if len(cells) > 1 and _has_route(cells):
                # A list has tabs too, and no header; or a separator that only ends the line.
                headed = previous.count(mark) == line.count(mark)
                listed = _has_route(cells[:1]) and (mark == "\t" or not any(cells[1:]))
                return None if listed and not headed else mark
        if _has_route(line.split()[:1]):
            return None
        previous = line
    return None


@dataclass(frozen=True)
class _Columns:
    prefix: int
    length: int | None
    table: int | None
    guessed: bool  # no header names the length
    others: list[int]  # whose titles say that a prefix in them is no route


def _find_columns(lines: Lines, header: list[str], row: list[str]) -> _Columns:
    titles = [re.sub(r"[\W_]", "", title.lower()) for title in header]

    def titled(pattern: re.Pattern[str]) -> list[int]:
        return [i for i, title in enumerate(titles[: len(row)]) if pattern.fullmatch(title)]

    cells = {i: cell for i, text in enumerate(row) if (cell := _CELL.fullmatch(text))}
    with_length = [i for i, cell in cells.items() if cell[2]]
    others = [i for i in cells if i not in titled(_OTHER_ADDRESS_TITLE) + titled(_LENGTH_TITLE)]
    named = [i for i in titled(_PREFIX_TITLE) if i in cells]
    candidates = named or with_length or [i for i in others if not row[i].startswith("255.")]
    if len(candidates) != 1:
        remedy = "Give it a header in which one column, and only one, is called prefix."
        raise lines.unknown_layout("several columns could hold the prefixes", remedy)
    prefix = candidates[0]
    # In "network,prefix", the second is the length.
    numbers = [i for i in titled(re.compile("prefix|cidr")) if _LENGTH.fullmatch(row[i])]
    length = next(iter(titled(_LENGTH_TITLE) + numbers), None)
    if guessed := prefix not in with_length and length is None:
        following = "".join(row[prefix + 1 : prefix + 2])
        headed = len(header) == len(row) and all(header)
        if headed or not re.fullmatch(r"\d{1,3}(\.0)?|255\.[\d.]+", following):
            remedy = "Write prefixes as ADDRESS/LENGTH, or call a column length or netmask."
            raise lines.refusal("no column gives the prefix length", remedy)
        length = prefix + 1
    no_routes = titled(_OTHER_ADDRESS_TITLE) + titled(_REMARK_TITLE) if named else []
    return _Columns(prefix, length, next(iter(titled(_TABLE_TITLE)), None), guessed, no_routes)


def _rows(lines: Lines, mark: str) -> Iterator[list[str]]:
    # Strict, or a stray quote would swallow the rest of the file as one cell.
    ended = (f"{line}\n" for line in lines)
    try:
        for raw in csv.reader(ended, delimiter=mark, skipinitialspace=True, strict=True):
            row = [cell.strip().strip("'") for cell in raw]
            if any("\n" in cell and PREFIX.search(cell.partition("\n")[2]) for cell in row):
                raise lines.refusal("a quoted cell runs over lines that hold prefixes")
            if any(row):
                yield row
    except csv.Error as error:
        raise lines.refusal(f"the CSV is cut or malformed ({error})") from error


def _take(lines: Lines, columns: _Columns, row: list[str]) -> None:
    cells = dict(enumerate(row))
    if not (route := _CELL.fullmatch(cells.get(columns.prefix, ""))):
        lines.refuse_if_route_like(cells.get(columns.prefix, ""))
        goes_on = not cells.get(columns.prefix) and not any(map(PREFIX.search, row))
        lines.pass_over(" ".join(row), understood=goes_on)  # with a further next hop
        return
    rest = (text for i, text in cells.items() if i != columns.prefix and i not in columns.others)
    if any("/" in text and PREFIX.search(text) for text in rest):
        remedy = "Keep the routes in a column called prefix, and call the other one comment."
        raise lines.unknown_layout("several columns hold prefixes", remedy)
    if not route[2] and columns.length is None:
        raise lines.refusal("the prefix has no length", "Write a host as ADDRESS/32 or /128.")
    lines.add(route[1], route[2] or cells.get(columns.length or 0, "").lstrip("/"))
    if columns.table is not None:
        lines.found.name_table(cells.get(columns.table) or "default")


def read(lines: Lines, mark: str) -> None:
    header: list[str] = []
    columns = None
    for row in _rows(lines, mark):
        if row[0].startswith("#") or not (columns or _has_route(row)):
            header = row
            lines.pass_over(" ".join(row))
        elif row[0].lower() == "default" and not any(map(PREFIX.match, row)) and not columns:
            raise lines.refusal("default has no family", "Write 0.0.0.0/0 or ::/0.")
        else:
            columns = columns or _find_columns(lines, header, row)
            _take(lines, columns, row)
    lines.refuse_prose()
    if columns and columns.guessed:
        lines.refuse_host_bits("the column after the addresses")
