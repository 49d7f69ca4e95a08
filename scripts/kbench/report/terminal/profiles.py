"""Printing where a lookup or an operation spends its instructions, by function or by line."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kbench.report.verdict import units
from kbench.report.wording import captions
from kbench.report.wording.layout import aligned
from kbench.results import metrics
from kbench.results.records import Value
from kbench.results.rows import Row, grouped, lookup_key

_LEAST_INSTRUCTIONS = 0.05  # for each lookup, or for each route of an operation
_FURTHER_COLUMNS = {"l1_misses": "L1", "l2_misses": "L2", "mispredictions": "mispredicted"}


@dataclass(frozen=True)
class _Profile:
    """The instructions and other counted events of one kind of lookup, packet or operation."""

    row: Row  # of its instructions
    further: dict[str, Value]  # by their columns' headings

    @property
    def value(self) -> Value:
        return self.row.readings[0][1]

    @property
    def items(self) -> int:
        """Return the number of routes, or other things, that the stored counts are the total of."""
        return (units.items(self.row) or (1, ""))[0]

    @property
    def title(self) -> str:
        row = self.row
        if operation := metrics.operation_of(row.metric):
            what, each = operation.name, (units.items(row) or (1, "run"))[1]
        else:
            what, each = f"{row.function}()", row.metric.partition("_")[0]
        return captions.printable(
            f"{what} in {row.point_name}, on {row.kernel}: "
            f"{row.figure / self.items:,.1f} instructions for each {each}, counted by {row.engine}"
        )


def _profiles(rows: list[Row], operation: str) -> Iterator[_Profile]:
    """Yield the profiles of an operation or, if none is named, of the lookups and packets."""
    for of_lookup in grouped(rows, lambda row: (row.kernel, lookup_key(row))).values():
        named = {metrics.of_lookup(row.metric): row for row in of_lookup if row.value is not None}
        prefix = operation or metrics.LOOKUP
        if instructions := named.get(f"{prefix}_instructions"):
            further = {
                heading: named[f"{prefix}_{counter}"].readings[0][1]
                for counter, heading in _FURTHER_COLUMNS.items()
                if f"{prefix}_{counter}" in named
            }
            yield _Profile(instructions, further)


def function_tables(rows: list[Row], operation: str = "") -> Iterator[str]:
    """Yield a table for each profile, with a line for each kernel function, the dearest first."""
    for profile in _profiles(rows, operation):
        items, calls = profile.items, profile.value.calls or {}
        table = [["function", "calls", "insns", "share", *profile.further]]
        for name, amount in Counter(profile.value.functions).most_common():
            if amount / items < _LEAST_INSTRUCTIONS:
                break
            further = ((value.functions or {}).get(name, 0) for value in profile.further.values())
            table.append(
                [
                    name,
                    f"{calls[name] / items:,.2f}" if name in calls else "",
                    f"{amount / items:,.1f}",
                    f"{amount / profile.row.figure:.1%}",
                    *(f"{count / items:,.2f}" for count in further),
                ]
            )
        lines = aligned(table, "<".ljust(len(table[0]), ">"), width=80)
        yield "\n".join([profile.title, *(line for of_row in lines for line in of_row)])


def annotations(
    rows: list[Row], source: Callable[[str, str], list[str]], operation: str = ""
) -> Iterator[str]:
    """Yield the source of the traced function, with the instructions that each line took.

    `source` is given a kernel's label and a file's path, and returns the lines of that file.
    """
    for profile in _profiles(rows, operation):
        files: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for of_function in (profile.value.lines or {}).values():
            for line, amount in of_function.items():
                file, number = line.rpartition(" ")[0].rsplit(":", 1)
                files[file][int(number)] += amount / profile.items
        for file, amounts in files.items():
            lines, text = [profile.title, f"{'insns':>8}  {file}"], source(profile.row.kernel, file)
            for n in range(min(amounts), max(amounts) + 1):
                shown = f"{amounts[n]:,.1f}" if n in amounts else ""
                lines.append(captions.printable(f"{shown:>8} {n:>5}  {text[n - 1].expandtabs()}"))
            yield "\n".join(line.rstrip() for line in lines)
