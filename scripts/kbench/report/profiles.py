"""A counted profile as text: a table of each lookup's functions, or one function's lines."""

from collections import Counter
from collections.abc import Callable, Iterator

from kbench.report import captions
from kbench.report.layout import aligned
from kbench.results import metrics
from kbench.results.records import Value
from kbench.results.rows import Row

_LEAST_INSTRUCTIONS = 0.05  # for each lookup


def _counted(rows: list[Row]) -> Iterator[tuple[Row, Value]]:
    for row in rows:
        if metrics.of_lookup(row.metric) == metrics.COUNTED_INSTRUCTIONS:
            yield row, row.readings[0][1]


def _title(row: Row) -> str:
    each = row.metric.partition("_")[0]
    return captions.printable(
        f"{row.function}() in {row.point_name}, on {row.kernel}: "
        f"{row.figure:,.1f} instructions for each {each}, counted by {row.engine}"
    )


def function_tables(rows: list[Row]) -> Iterator[str]:
    for row, value in _counted(rows):
        table, calls = [["function", "calls", "insns", "share"]], value.calls or {}
        for name, amount in Counter(value.functions).most_common():
            if amount >= _LEAST_INSTRUCTIONS:
                called = f"{calls[name]:,.2f}" if name in calls else ""
                table.append([name, called, f"{amount:,.1f}", f"{amount / row.figure:.1%}"])
        yield "\n".join([_title(row), *(line for own in aligned(table, "<>>>") for line in own)])


def annotations(rows: list[Row], source: Callable[[str, str], list[str]]) -> Iterator[str]:
    """Yield the traced function's source for each lookup. `source` takes a kernel and a file."""
    for row, value in _counted(rows):
        files: dict[str, Counter[int]] = {}
        for line, amount in (pair for own in (value.lines or {}).values() for pair in own.items()):
            file, number = line.rpartition(" ")[0].rsplit(":", 1)
            files.setdefault(file, Counter())[int(number)] += amount  # type: ignore[assignment]
        for file, amounts in files.items():
            lines, text = [_title(row), f"{'insns':>8}  {file}"], source(row.kernel, file)
            for n in range(min(amounts), max(amounts) + 1):
                shown = f"{amounts[n]:,.1f}" if n in amounts else ""
                lines.append(captions.printable(f"{shown:>8} {n:>5}  {text[n - 1].expandtabs()}"))
            yield "\n".join(line.rstrip() for line in lines)
