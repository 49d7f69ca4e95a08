"""Writing numbers in units that are easy to read, and lists of names as prose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS
from kbench.results.rows import Row

# For each unit, what it is written as from each size up: that size, the word, and the decimals.
_STEPS: dict[str, list[tuple[float, str, int]]] = {
    metrics.BYTES: [(2**10, "KiB", 1), (2**20, "MiB", 2)],
    metrics.SECONDS: [(1e-3, "ms", 2), (1, "s", 2)],
    metrics.RATE: [(1, "/s", 0), (1e6, "M/s", 2)],
    metrics.TICKS: [(1, "ticks", 0), (1e6, "M ticks", 1)],
    INSTRUCTIONS: [(1, "insns", 1), (1e6, "M insns", 2)],
}
MOST_NAMED = 3
_LEAST_WHOLE = 50_000  # instructions, which then need no decimal


@dataclass(frozen=True)
class Scale:
    """Writes values in one unit, such as MiB. `size` is that unit in the stored one."""

    size: float
    unit: str
    decimals: int

    def __call__(self, value: float) -> str:
        scaled = value / self.size
        if 0 < abs(scaled) < 10 ** (1 - self.decimals) < 1:  # it would keep under two digits
            return np.format_float_positional(scaled, 2, fractional=False)
        return f"{scaled:,.{self.decimals}f}"


def scale(values: Sequence[float], unit: str) -> Scale:
    """Choose one unit and precision for values that will be shown together."""
    if unit == metrics.COUNT:
        return Scale(1, "", 0 if all(isinstance(value, int) for value in values) else 2)
    largest = max(map(abs, values), default=0)
    if unit == INSTRUCTIONS and _LEAST_WHOLE <= largest < 1e6:
        return Scale(1, "insns", 0)
    first, *larger = _STEPS.get(unit, [(1, unit, 1)])
    return Scale(*[first, *(step for step in larger if step[0] <= largest)][-1])


def amount(value: float, unit: str) -> str:
    """Write one value with the unit that suits it, such as "1.50 MiB"."""
    readable = scale([value], unit)
    return f"{readable(value)} {readable.unit}".strip()


def _boots_over(row: Row) -> str:
    return f" in {row.boots - len(row.values)} of {row.boots} boots" if row.values else ""


def over(row: Row, written: Scale) -> str:
    """Write "over" and the time limit that an operation exceeded, without a unit."""
    return f"over {written(row.over or 0)}{_boots_over(row)}"


def cost(row: Row) -> str:
    """Write a row's value with its unit, or the time limit if the operation exceeded it."""
    if row.over:
        return f"over {amount(row.over, row.unit).replace('.00', '')}{_boots_over(row)}"
    return amount(row.figure, row.unit)


def percent(fraction: float) -> str:
    """Write a relative change as a percentage with a sign."""
    if abs(fraction) == float("inf"):
        return "from 0"
    if 0 < abs(fraction) < 0.0005:
        first_digit = -math.floor(math.log10(abs(fraction) * 100))
        return f"{fraction:+.{max(first_digit, 3)}%}"
    return f"{fraction:+.{1 if abs(fraction) < 10 else 0}%}"


def listed(words: Sequence[str]) -> str:
    """Join the distinct words as `a, b and c`."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def some(words: Sequence[str], most: int | None = MOST_NAMED) -> str:
    """List the first `most` distinct words and count the rest. None lists them all."""
    distinct = list(dict.fromkeys(words))
    if most and len(distinct) > most:
        return listed([*distinct[:most], f"{len(distinct) - most:,} more"])
    return listed(distinct)
