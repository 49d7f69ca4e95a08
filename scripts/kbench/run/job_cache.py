"""The jobs of a run. One that is small enough is prepared once, for all the rounds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kbench.host import paths
from kbench.routes.patterns import MIN_DESTINATIONS
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.scenarios.point import Point

_MOST_KEPT = 8_000_000  # destinations, which take about 100 bytes each, in memory and on disk


class JobCache(ExitStack):
    def __init__(
        self, seed: int, harness: Harness, several_labs: bool, several_rounds: bool
    ) -> None:
        super().__init__()
        self._seed, self._harness, self._several_labs = seed, harness, several_labs
        self._kept: dict[Point, Job] = {}
        self._room = _MOST_KEPT if several_rounds and harness.engine.timed else 0

    def _job(self, point: Point, for_now: ExitStack) -> Job:
        size = max(point.entries, MIN_DESTINATIONS) * len(point.patterns)
        keep = size <= self._room
        folder = (self if keep else for_now).enter_context(paths.scratch())
        several = self._several_labs or len(point.functions) * len(point.patterns) > 1
        job = Job(
            point, self._seed, self._harness, folder, sliced=several and self._harness.takes_turns
        )
        if keep:
            self._kept[point], self._room = job, self._room - size
        return job

    @contextmanager
    def of(self, points: list[Point]) -> Iterator[dict[Point, Job]]:
        with ExitStack() as for_now:
            yield {p: self._kept.get(p) or self._job(p, for_now) for p in dict.fromkeys(points)}
