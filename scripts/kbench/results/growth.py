"""How the cost of an operation on the table grows with its size."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kbench.results import metrics
from kbench.results.rows import Row, grouped
from kbench.workloads.base import ROUTES, Operation
from kbench.workloads.registry import OPERATIONS

_SIZES_FITTED = 3  # the largest; in small ones the fixed costs hide the rest
_LEAST_SPAN = 5
# A tree's depth adds a little to a linear count. To a time, outgrowing the caches adds more.
_STEEP_COUNT, _STEEP_TIME = 1.25, 1.4
_LEAST_SECONDS = 0.1  # at the largest size; a shorter time may be one preemption


def size(row: Row) -> int:
    operation = metrics.operation_of(row.metric)
    key = operation.sized_by if operation else ROUTES
    return row.routes if key == ROUTES else int(row.params[key])


@dataclass(frozen=True)
class Curve:
    operation: Operation
    rows: list[Row]  # by size

    @property
    def fitted(self) -> list[Row]:
        """Return the largest sizes, up to the first over the limit, which is a lower bound."""
        end = next((n + 1 for n, row in enumerate(self.rows) if row.over), len(self.rows))
        return [row for row in self.rows[:end] if row.least > 0][-_SIZES_FITTED:]

    @property
    def exponent(self) -> float | None:
        """Return the exponent of the best-fitting power law, or None for too few data."""
        rows = self.fitted
        if not rows or size(rows[-1]) < _LEAST_SPAN * size(rows[0]):
            return None
        if rows[-1].unit == metrics.SECONDS and rows[-1].least < _LEAST_SECONDS:
            return None
        sizes, costs = np.log([(size(row), row.least) for row in rows]).T
        return float(np.polyfit(sizes, costs, 1)[0])

    @property
    def is_steep(self) -> bool:
        timed = self.rows[0].unit == metrics.SECONDS
        return (self.exponent or 0) >= (_STEEP_TIME if timed else _STEEP_COUNT)


def curves(rows: list[Row]) -> Iterator[Curve]:
    """Yield each operation's time or instructions against its size, for each case."""
    for operation in OPERATIONS.values():
        costs = [r for r in rows if r.metric in operation.costs and r.is_result]
        same = grouped(costs, functools.partial(_but_size, operation.sized_by))
        yield from (Curve(operation, sorted(found, key=size)) for found in same.values())


def _but_size(key: str, row: Row) -> tuple[object, ...]:
    routes = key != ROUTES and row.routes
    return row.kernel, row.scenario, row.family, row.table, row.params.without(key), routes
