"""The jobs of a run. One that is small enough is prepared once, for all the rounds."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kbench.host import paths
from kbench.routes.patterns import MIN_DESTINATIONS
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.scenarios.point import Point

_MOST_KEPT = 8_000_000  # destinations, which take about 100 bytes each, in memory and on disk
_MOST_AT_ONCE = 2  # a large job takes a gigabyte while it is prepared


class JobCache(ExitStack):
    def __init__(
        self, seed: int, harness: Harness, several_labs: bool, several_rounds: bool
    ) -> None:
        super().__init__()
        self._seed, self._harness, self._several_labs = seed, harness, several_labs
        self._kept: dict[Point, Job] = {}
        self._room = _MOST_KEPT if several_rounds and harness.engine.timed else 0

    def _folder(self, point: Point, for_now: ExitStack) -> tuple[Path, bool]:
        """Return a new job's folder, and whether there is room to keep it for later rounds."""
        size = max(point.entries, MIN_DESTINATIONS) * len(point.patterns)
        if keep := size <= self._room:
            self._room -= size
        return (self if keep else for_now).enter_context(paths.scratch()), keep

    def _job(self, point: Point, folder: Path, keep: bool) -> Job:
        several = self._several_labs or len(point.functions) * len(point.patterns) > 1
        job = Job(
            point, self._seed, self._harness, folder, sliced=several and self._harness.takes_turns
        )
        if keep:
            self._kept[point] = job
        return job

    @contextmanager
    def of(self, points: list[Point]) -> Iterator[dict[Point, Job]]:
        """Yield the jobs. Several are prepared at once, since numpy does most of that work."""
        with ExitStack() as for_now:
            new = {
                p: self._folder(p, for_now) for p in dict.fromkeys(points) if p not in self._kept
            }
            with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
                prepared = list(pool.map(lambda point: self._job(point, *new[point]), new))
            jobs = self._kept | dict(zip(new, prepared, strict=True))
            yield {point: jobs[point] for point in points}
