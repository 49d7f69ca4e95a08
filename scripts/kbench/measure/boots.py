"""Booting each point of a plan on each kernel, and storing it as it finishes."""

import functools
import itertools
import random
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from msgspec.structs import replace

from kbench import cpus, metrics, process, ui
from kbench.errors import KernelError, LabError
from kbench.kernel import kbuild
from kbench.kernel.image import Kernel
from kbench.measure import lab, machine, reuse
from kbench.measure.deadline import Paused
from kbench.measure.job import Job
from kbench.measure.jobs import Jobs
from kbench.measure.parties import Parties
from kbench.measure.plan import Plan
from kbench.measure.rig import Rig
from kbench.measure.turns import Seat, Turns
from kbench.records import Record, Value
from kbench.results import store
from kbench.scenarios.point import Point

_MOST_PARALLEL = 8  # each emulated lab may take gigabytes
_ROUNDING_S = 0.01
_MOST_TRIES = 3  # of a boot that a suspend keeps spoiling


def estimate_s(point: Point, rig: Rig) -> float:
    """Roughly how long one boot of `point` takes."""
    per_route_s = 12e-6 if point.scenario.family.name == "ipv4" else 30e-6
    return (
        (2 + point.size * per_route_s) * (4 if rig.engine.counts_instructions else 1) / workers(rig)
    )


def workers(rig: Rig) -> int:
    """A count does not care what else runs; a time does."""
    return 1 if rig.meter.noisy else min(kbuild.cpus(), _MOST_PARALLEL)


def _all(tasks: Iterable[Callable[[], None]], at_once: int) -> None:
    """If one raises, or Ctrl-C is typed, the others are ended first."""
    if at_once == 1:
        for task in tasks:
            task()
        return
    with ThreadPoolExecutor(at_once) as pool:
        try:
            for future in as_completed([pool.submit(task) for task in tasks]):
                future.result()
        except BaseException:
            process.interrupted.set()
            pool.shutdown(cancel_futures=True)
            process.interrupted.clear()
            raise


def _figure(lookup: Value) -> str:
    part = lookup.measured != lookup.destinations
    share = f" for {lookup.measured:,} of {lookup.destinations:,} destinations" if part else ""
    return f"{lookup.value:.1f} {lookup.unit}{share}"


_Lab = tuple[Point, Kernel]


class Boots:
    """Rounds of all the points. A round is made of parties, whose labs are measured together."""

    def __init__(self, plan: Plan, rig: Rig, kernels: list[Kernel], run: store.Writer) -> None:
        self._plan, self._rig, self._kernels, self._run = plan, rig, kernels, run
        self._sitting = uuid.uuid4().hex[:8]
        self._lock = threading.Lock()
        self._total_s = self._done_s = 0.0
        self._started = time.monotonic()
        self._bar = ui.progress()
        self._task = self._bar.add_task("Measuring")
        self._failed_boots: dict[str, KernelError] = {}
        self._paused = False  # in the party that is being timed
        self.unbootable: dict[str, KernelError] = {}
        self.failed_points: Counter[str] = Counter()

    def _parties(self) -> Iterator[list[_Lab]]:
        points, kernels = self._plan.points, self._kernels
        if not self._rig.takes_turns:
            yield from ([(point, kernel) for kernel in kernels] for point in points)
            return
        parties = Parties(self._rig.engine)
        if not kernels[1:]:
            yield from ([(p, kernels[0]) for p in party] for party in parties.of_points(points))
        else:
            for point in points:
                for party in parties.of_kernels(point, kernels, self._run.manifest.mode.stepwise):
                    yield [(point, kernel) for kernel in party]

    def _missing(self, boot: int, party: list[_Lab]) -> list[_Lab]:
        return [(p, k) for p, k in party if not self._run.has(k.label, p.place, boot)]

    def _pending(self, repeat: int) -> list[tuple[int, int, list[_Lab], list[_Lab]]]:
        """Each is a round, a party's number, the labs to boot, and those of them that are missing.

        Times pair up only if taken together, so a latecomer's partners boot once more.
        """
        order, pending = random.Random(self._plan.seed), []
        paired = self._rig.meter.noisy and len(self._kernels) > 1
        for boot, (number, party) in itertools.product(range(repeat), enumerate(self._parties())):
            if missing := self._missing(boot, party):
                labs = party if paired else missing
                pending.append((boot, number, order.sample(labs, len(labs)), missing))
        return pending

    def _finished(self, point: Point, what: str, record: Record | None) -> None:
        self._done_s += estimate_s(point, self._rig)
        self._bar.update(self._task, completed=self._done_s, total=self._total_s)
        if record and record.wrong:
            ui.say(f"{what}: {record.wrong}", "red")
        elif record:
            lookups = [v for v in record.values if v.metric in metrics.MEDIANS and v.value]
            figures = ", ".join(map(_figure, lookups)) or "no lookup was timed"
            figures += ", as counted in an earlier run" * record.reused
            ui.say(f"{what}: {figures}")

    def _say_time_left(self) -> None:
        """For a log, which has no bar. Only the end of a whole party tells the pace."""
        if not ui.console.is_terminal and self._total_s - self._done_s > _ROUNDING_S:
            rate = (time.monotonic() - self._started) / self._done_s
            ui.say(f"About {ui.duration((self._total_s - self._done_s) * rate)} left")

    def _is_base(self, kernel: Kernel) -> bool:
        """A kernel that is compared with itself must boot on both sides."""
        first, *others = self._kernels
        twins = any((other.key, other.append) == (first.key, first.append) for other in others)
        return kernel is first and bool(others) and not twins

    def _measure(
        self, boot: int, sitting: str, job: Job, kernel: Kernel, seat: Seat | None
    ) -> tuple[Record, str]:
        repeatable = not (self._rig.meter.noisy or self._rig.extras or boot)
        if repeatable and self._is_base(kernel) and (kept := reuse.find(job, kernel)):
            record, cmdline = kept
            return replace(record, kernel=kernel.label, sitting=sitting, reused=True), cmdline
        cpu = self._run.manifest.machine.pinned_to
        record, cmdline = lab.measure(job, kernel, cpu, boot, sitting, seat)
        if repeatable:
            reuse.keep(job, kernel, record, cmdline)
        return record, cmdline

    def _boot(
        self, boot: int, sitting: str, job: Job, kernel: Kernel, seat: Seat | None = None
    ) -> None:
        point = job.point
        what = point.place.point_name
        what += f" on {kernel.label}" if len(self._kernels) > 1 else ""
        record, cmdline = None, ""
        try:
            if kernel.label not in self.unbootable:
                record, cmdline = self._measure(boot, sitting, job, kernel, seat)
        except Paused as error:
            ui.say(f"{what}: {error.cause}")
            self._paused = True
            return
        except LabError as error:
            ui.report(LabError(f"{what}: {error.cause}", error.remedy, error.detail))
            with self._lock:
                self.failed_points[kernel.label] += 1
                if isinstance(error, KernelError):
                    self._failed_boots[kernel.label] = error
        finally:
            if seat:
                seat.leave()
        with self._lock:
            if record:
                self._run.append(record, job.routes.digest(), cmdline)
            self._finished(point, what, record)

    def _give_up(self) -> None:
        """After a party. A kernel that has booted at all had bad luck, or too little memory."""
        with self._lock:
            for label, error in self._failed_boots.items():
                if not self._run.has_any(label):
                    self.unbootable[label] = error
                    del self.failed_points[label]

    def _seats(self, points: list[Point], seed: object) -> list[Seat]:
        """A lab of several CPUs stays on them."""
        cpu, most = self._run.manifest.machine.pinned_to, max(point.cpus for point in points)
        usable = cpus.near(cpu) if most == 1 and process.can_move() else [cpu]
        work = [estimate_s(point, self._rig) for point in points]
        return Turns(work, usable, machine.Load(cpus.for_lab(cpu)[:most]), seed).seats

    def _together(
        self, jobs: Jobs, boot: int, sitting: str, labs: list[_Lab], seed: object
    ) -> None:
        points = [point for point, _ in labs]
        with jobs.of(points) as own:
            boots = [
                functools.partial(self._boot, boot, sitting, own[point], kernel)
                for point, kernel in labs
            ]
            if self._rig.takes_turns and labs[1:]:
                _all(map(functools.partial, boots, self._seats(points, seed)), len(labs))
            else:
                _all(boots, 1)

    def _party(
        self, jobs: Jobs, boot: int, number: int, labs: list[_Lab], missing: list[_Lab]
    ) -> None:
        if all(kernel.label in self.unbootable for _, kernel in missing):
            return
        for attempt in range(_MOST_TRIES):
            self._paused = False
            sitting = f"{self._sitting}-{number}" + "+" * attempt
            self._together(jobs, boot, sitting, labs, (self._plan.seed, boot, number))
            if not self._paused:
                break
            labs = labs if self._kernels[1:] else self._missing(boot, labs)
        else:
            self.failed_points.update(kernel.label for _, kernel in self._missing(boot, labs))
        self._give_up()
        self._say_time_left()

    def run(self, repeat: int) -> None:
        pending = self._pending(repeat)
        if not pending:
            ui.say(
                f"Every point is already in {self._run.folder}; name another -o to measure anew."
            )
        self._total_s = sum(estimate_s(p, self._rig) for _, _, labs, _ in pending for p, _ in labs)
        self._bar.update(self._task, total=self._total_s)
        several = len(self._plan.points) * len(self._kernels) > 1
        with self._bar, Jobs(self._plan.seed, self._rig, several, repeat > 1) as jobs:
            _all(
                (functools.partial(self._party, jobs, *one) for one in pending), workers(self._rig)
            )
