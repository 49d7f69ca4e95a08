"""Which labs of a round are alive together: those that will be compared, as far as they fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kbench.engines.base import Engine
from kbench.results.rows import grouped
from kbench.routes import patterns
from kbench.run import limits
from kbench.scenarios import catalogue
from kbench.scenarios.point import Point

_MOST_LABS = 64
_LAB_BYTES = 160 << 20  # what a lab uses besides its routes: the kernel, Python and destinations

_Kernel = TypeVar("_Kernel")


def _graph(point: Point) -> str:
    """Return the name of the point's graph, or "" for the five route sets, which share theirs."""
    return "" if point.scenario.name in catalogue.route_sets() else point.scenario.name


class Groups:
    """Divides labs into groups that fit in this machine's memory."""

    def __init__(self, engine: Engine) -> None:
        self._preallocated = engine.preallocates
        self._room = min(limits.memory_bytes(), engine.room_bytes())

    def _bytes(self, point: Point) -> int:
        """Estimate how much of this machine's memory the point's lab takes."""
        if not self._preallocated:
            return _LAB_BYTES + point.memory_bytes
        lists = 1 + len(point.patterns)
        return limits.lab_bytes(point, lists * max(point.size, patterns.MIN_DESTINATIONS))

    def _fit(self, points: Sequence[Point]) -> bool:
        return len(points) <= _MOST_LABS and sum(map(self._bytes, points)) <= self._room

    def _split(
        self, points: list[Point], *keys: Callable[[Point], object]
    ) -> Iterator[list[Point]]:
        """Yield groups that fit, splitting by each of `keys` in turn and at last by size."""
        if self._fit(points):
            yield points
        elif keys:
            for part in grouped(points, keys[0]).values():
                yield from self._split(part, *keys[1:])
        else:  # similar sizes stay together, so that a graph's curves can still be compared
            group: list[Point] = []
            for point in sorted(points, key=self._bytes):
                if group and not self._fit([*group, point]):
                    yield group
                    group = []
                group.append(point)
            yield group

    def of_points(self, points: list[Point]) -> Iterator[list[Point]]:
        """Yield groups of one kernel's points: those of one graph, split until they fit."""
        for part in grouped(points, _graph).values():
            yield from self._split(part, lambda point: point.scenario.family.name)

    def of_kernels(
        self, point: Point, kernels: list[_Kernel], stepwise: bool
    ) -> Iterator[list[_Kernel]]:
        """Yield groups of kernels for one point. Each starts with the base of its second kernel."""
        room = max(min(self._room // self._bytes(point), _MOST_LABS) - 1, 1)
        for first in range(1, len(kernels), room):
            yield [kernels[first - 1 if stepwise else 0], *kernels[first : first + room]]
