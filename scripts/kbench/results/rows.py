"""A row, which is one metric of one point over all its boots, and ways to choose among rows."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from kbench.results.records import Manifest, Number, Params, PointKey, Record, Value

POINT = ("scenario", "family", "table", "params", "routes")
LOOKUP = (*POINT, "function", "pattern")

_Item = TypeVar("_Item")


class LookupKey(NamedTuple):
    """Which lookup, packet or call of a point something is of."""

    point: PointKey
    function: str
    pattern: str


class Row(PointKey, frozen=True, kw_only=True, eq=False):
    kernel: str
    engine: str
    function: str
    pattern: str
    metric: str
    value: Number | None  # None is unavailable
    interval: tuple[Number, Number] | None  # 95%
    unit: str
    readings: list[tuple[Record, Value]]  # one for each boot
    manifest: Manifest  # of the run that it is from

    @property
    def figure(self) -> Number:
        """Return the value of a row that is known to have one, such as a row from `pick`."""
        if self.value is None:
            raise LookupError(f"{self.metric} of {self.point_name} is unavailable")
        return self.value

    @property
    def over(self) -> Number | None:
        """Return the limit that an operation passed in some boot, which leaves it no value."""
        return next((value.over for _, value in self.readings if value.over), None)

    @property
    def timed_part(self) -> tuple[int, int] | None:
        """Return how many destinations were timed, and of how many, unless all were."""
        values = [value for _, value in self.readings if self.value is not None]
        parts = [(value.measured or 0, value.destinations or 0) for value in values]
        return min((part for part in parts if part[0] < part[1]), default=None)

    @property
    def timed_share(self) -> float:
        timed, drawn = self.timed_part or (1, 1)
        return timed / drawn

    @property
    def is_result(self) -> bool:
        """Return whether the row has a value, or a limit that was passed in its place."""
        return self.value is not None or bool(self.over)

    @property
    def least(self) -> Number:
        """Return the value, or else a boot's lowest reading, or else the limit that all passed."""
        return self.value if self.value is not None else min(self.values, default=self.over or 0)

    @property
    def boots(self) -> int:
        return len(self.readings)

    @property
    def values(self) -> list[Number]:
        return [value.value for _, value in self.readings if value.value is not None]

    @property
    def level(self) -> str:
        """Return the level of the row's function, such as table, output, input or control."""
        return self.manifest.levels.get(self.function, "control")

    @property
    def is_users(self) -> bool:
        """Return whether the row's scenario comes from a file of the user's."""
        return self.scenario in self.manifest.own_scenarios


def lookup_key(row: Row) -> LookupKey:
    return LookupKey(row.point_key, row.function, row.pattern)


def grouped(items: Iterable[_Item], key: Callable[[_Item], Any]) -> dict[Any, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by(items: Iterable[_Item], *names: str) -> dict[Any, list[_Item]]:
    """Group items by one column's value, or by a tuple of several."""
    return grouped(items, operator.attrgetter(*names))


def columns(item: object, *names: str) -> dict[str, Any]:
    return {name: getattr(item, name) for name in names}


def ranks(items: Iterable[_Item]) -> dict[_Item, int]:
    """Number the distinct items from 0, in the order that they first appear."""
    return {item: rank for rank, item in enumerate(dict.fromkeys(items))}


def pick(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    """Return the rows that have a value, and whose columns are as `wanted`."""
    found = [row for row in rows if row.value is not None]
    for name, value in wanted.items():
        found = [row for row in found if getattr(row, name) == value]
    return found


def route_set(row: PointKey) -> tuple[str, str, str, Params]:
    return row.scenario, row.family, row.table, row.params


def largest(rows: list[Row]) -> list[Row]:
    """Return the rows of each route set at the largest size that it has."""
    sets = grouped(rows, route_set).values()
    return [row for of_set in sets for row in pick(of_set, routes=max(r.routes for r in of_set))]
