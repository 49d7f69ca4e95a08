"""Choosing the unit in which a verdict shows a change, such as instructions for each route."""

import math
import re
from dataclasses import dataclass

from kbench.judge.change import Change
from kbench.report.verdict import names
from kbench.report.wording import figures
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS
from kbench.results.rows import Row

_TIMES = [(1e-9, "ns"), (1e-6, "us"), (1e-3, "ms"), (1, "s")]
_SIGNIFICANT_DIGITS = 3
_MILLION = 1e6
_LEAST_IN_MILLIONS = 1e5  # instructions, since a smaller change would hide behind the decimals
_SHORTER = {"next hop": "hop", "namespace": "netns"}


@dataclass(frozen=True)
class Unit:
    """The unit that a figure is shown in, with the scale that converts a stored value to it."""

    scale: figures.Scale
    each: str = ""  # what an operation's cost is for one of, such as "route"

    @property
    def name(self) -> str:
        return (
            f"{self.scale.unit}/{_SHORTER.get(self.each, self.each)}"
            if self.each
            else self.scale.unit
        )


def items(row: Row) -> tuple[int, str] | None:
    """Return how many things an operation worked on, and a noun for one, such as "route".

    Return None if that is unknown, or if the row is not the total cost of an operation.
    """
    operation = metrics.operation_of(row.metric)
    if not (operation and names.is_whole_cost(row)):
        return None
    if operation.runs_programs:
        text = row.manifest.scripts.get(f"{row.scenario}/{row.params.get(operation.key)}", "")
        return (row.routes, "item") if "KBENCH_SIZE" in text else None
    count = int(row.params.get(operation.sized_by, row.routes))
    return count, re.sub("(?<=ss)es$|s$", "", operation.noun)


def of(change: Change) -> Unit:
    row, sides = change.row, [change.before, change.after]
    if change.base.over or row.over:
        return Unit(figures.scale(sides, row.unit))
    count, each = items(row) or (1, "")
    largest = max(sides) / count
    is_slight = 0 < abs(change.difference) / count < _LEAST_IN_MILLIONS
    if row.unit == INSTRUCTIONS and largest >= _MILLION and is_slight:
        return Unit(figures.Scale(count, "insns", 0), each)
    if not each:
        return Unit(figures.scale(sides, row.unit))
    if row.unit == INSTRUCTIONS:
        size, name = (_MILLION, "M insns") if largest >= _MILLION else (1, "insns")
    else:
        size, name = max((step for step in _TIMES if step[0] <= largest), default=_TIMES[0])
    decimals = 0 if largest / size >= 1000 else 1 if largest / size >= 10 else 2
    return Unit(figures.Scale(size * count, name, decimals), each)


def rounded(number: float) -> str:
    """Write a positive number to at most three significant digits, such as 23, 0.31 or 52,200."""
    if not number:
        return "0"
    decimals = _SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(number))
    text = f"{round(number, decimals):,.{min(max(decimals, 0), 1 if number >= 1 else 3)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text
