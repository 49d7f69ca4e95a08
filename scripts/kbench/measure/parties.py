"""Which labs of a round are alive together: those that will be compared, as far as they fit."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kbench.measure import limits
from kbench.results.rows import grouped
from kbench.scenarios import catalogue
from kbench.scenarios.point import Point

_MOST_LABS = 64
_LAB_BYTES = 160 << 20  # that a lab touches beside its routes: the kernel, Python, destinations

_Kernel = TypeVar("_Kernel")


def _bytes(point: Point) -> int:
    return _LAB_BYTES + point.memory_bytes


def _fit(points: Sequence[Point]) -> bool:
    return len(points) <= _MOST_LABS and sum(map(_bytes, points)) <= limits.memory_bytes()


def _graph(point: Point) -> str:
    """The five route sets share their graphs."""
    return "" if point.scenario.name in catalogue.route_sets() else point.scenario.name


def _split(points: list[Point], *keys: Callable[[Point], object]) -> Iterator[list[Point]]:
    if _fit(points):
        yield points
    elif keys:
        for part in grouped(points, keys[0]).values():
            yield from _split(part, *keys[1:])
    else:  # by size, so that the curves of a graph are still right against each other
        party: list[Point] = []
        for point in sorted(points, key=_bytes):
            if party and not _fit([*party, point]):
                yield party
                party = []
            party.append(point)
        yield party


def of_points(points: list[Point]) -> Iterator[list[Point]]:
    """For one kernel: the points of a graph."""
    for part in grouped(points, _graph).values():
        yield from _split(part, lambda point: point.scenario.family.name)


def of_kernels(point: Point, kernels: list[_Kernel], stepwise: bool) -> Iterator[list[_Kernel]]:
    """For one point. Each further party also has the kernel that its first is compared with."""
    room = max(min(limits.memory_bytes() // _bytes(point), _MOST_LABS) - 1, 1)
    for first in range(1, len(kernels), room):
        yield [kernels[first - 1 if stepwise else 0], *kernels[first : first + room]]
