"""Booting each point of a plan on each kernel, and storing it as it finishes."""

import functools
import itertools
import random
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

from msgspec.structs import replace

from kbench import ui
from kbench.errors import KernelError, LabError
from kbench.host import cpus, process
from kbench.instruments.tracing import Tracer
from kbench.kernel import kbuild
from kbench.kernel.image import Kernel
from kbench.results import store
from kbench.results.records import Failure, Fault, Record
from kbench.run import count_cache, lab, machine
from kbench.run.confirm import Boot
from kbench.run.console import KernelFault
from kbench.run.deadline import Paused
from kbench.run.groups import Groups
from kbench.run.harness import Harness
from kbench.run.interleave import Interleaver, Slot
from kbench.run.job import Job
from kbench.run.job_cache import JobCache
from kbench.run.plan import Plan
from kbench.scenarios.point import Point

_MOST_PARALLEL = 8  # each emulated lab may take gigabytes
_ROUNDING_S, _QUIET_S = 0.01, 300
_MOST_TRIES = 3  # how often a group is booted if the machine is suspended each time


def estimate_s(point: Point, harness: Harness) -> float:
    """Estimate the seconds that one boot of `point` adds to the run."""
    per_route_s = 12e-6 if point.scenario.family.name == "ipv4" else 30e-6
    return (
        (2 + point.size * per_route_s) * (4 if not harness.engine.timed else 1) / workers(harness)
    )


def workers(harness: Harness) -> int:
    """Return how many labs may run at once. Timed labs run alone."""
    return 1 if harness.engine.timed else min(kbuild.cpus(), _MOST_PARALLEL)


def _all(tasks: Iterable[Callable[[], None]], at_once: int) -> None:
    """Run the tasks. If one raises, or Ctrl-C is typed, end the others first."""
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


_Lab = tuple[Point, Kernel]


class Scheduler:
    """Boots every point in each round. A round is made of groups of labs, measured together."""

    def __init__(
        self, plan: Plan, harness: Harness, kernels: list[Kernel], run: store.Writer, tracer: Tracer
    ) -> None:
        self._tracer = tracer
        self._plan, self._harness, self._kernels, self._run = plan, harness, kernels, run
        self._session = uuid.uuid4().hex[:8]
        self._lock = threading.Lock()
        self._total_s = self._done_s = 0.0
        self._started = self._last_printed = time.monotonic()
        self._groups_left: Counter[int] = Counter()  # by round
        self._rounds = 0
        self._only: Collection[Boot] | None = None
        self._says_rounds = True
        self._bar = ui.progress()
        self._task = self._bar.add_task("Measuring")
        self._failed_boots: dict[str, KernelError] = {}
        self._paused = False  # whether the machine was suspended during the current group
        self.unbootable: dict[str, KernelError] = {}
        self.failures: list[Failure] = []
        self._broken: set[str] = set()  # the kernels that get no further point

    def _groups(self) -> Iterator[list[_Lab]]:
        points, kernels = self._plan.points, self._kernels
        if not self._harness.takes_turns:
            yield from ([(point, kernel) for kernel in kernels] for point in points)
            return
        groups = Groups(self._harness.engine)
        if not kernels[1:]:
            yield from ([(p, kernels[0]) for p in group] for group in groups.of_points(points))
        else:
            for point in points:
                for group in groups.of_kernels(point, kernels, self._run.manifest.mode.stepwise):
                    yield [(point, kernel) for kernel in group]

    def _missing(self, boot: int, group: list[_Lab]) -> list[_Lab]:
        """Return the group's labs that are wanted in this round, and have no result yet."""
        return [
            (point, kernel)
            for point, kernel in group
            if not self._run.has(kernel.label, point.point_key, boot)
            if self._only is None or (kernel.label, point.point_key, boot) in self._only
        ]

    def _pending(self, repeat: int) -> list[tuple[int, int, list[_Lab], list[_Lab]]]:
        """List the work left: a round, a group's number, its labs, and the missing ones.

        Times can be compared only if they were taken together. So if one kernel of a timed group
        lacks its result, the others boot again with it.
        """
        order, pending = random.Random(self._plan.seed), []
        paired = self._harness.engine.timed and len(self._kernels) > 1
        for boot, (number, group) in itertools.product(range(repeat), enumerate(self._groups())):
            if missing := self._missing(boot, group):
                labs = group if paired else missing
                if self._harness.engine.timed:
                    labs = order.sample(labs, len(labs))
                pending.append((boot, number, labs, missing))
        return pending

    def _finished(self, point: Point, what: str, record: Record | None) -> None:
        """Advance the progress bar by one boot, and print any wrong answer."""
        self._done_s += estimate_s(point, self._harness)
        self._bar.update(self._task, completed=self._done_s, total=self._total_s)
        if record and record.wrong:
            ui.say(f"{what}: {record.wrong}", "red")

    def _say_progress(self, boot: int) -> None:
        """A log has no bar, so print a line for each round, and now and then in a long one."""
        with self._lock:
            self._groups_left[boot] -= 1
            now, is_done = time.monotonic(), not self._groups_left[boot]
            is_done = is_done and self._rounds > 1 and self._says_rounds
            if ui.console.is_terminal or not (is_done or now - self._last_printed > _QUIET_S):
                return
            self._last_printed, left_s = now, self._total_s - self._done_s
            state = "is done" if is_done else "goes on"
            what = f"Round {boot + 1} of {self._rounds} {state}"
            rate = (now - self._started) / (self._done_s or 1)
            if left_s > _ROUNDING_S:
                what += f", with about {ui.duration(left_s * rate)} left"
            ui.say(what)

    def _is_twin(self, kernel: Kernel) -> bool:
        """Return whether a kernel is compared with itself, for which it must really boot twice."""
        return sum((k.key, k.append) == (kernel.key, kernel.append) for k in self._kernels) > 1

    def _of_base(self, kernel: Kernel, point: Point) -> Record | None:
        """Return the point's first boot on a patched kernel's base, or None if there is none.

        If the base has no such boot, the next of `Mode.bases` that has one stands in for it.
        """
        mode = self._run.manifest.mode
        if not mode.of_commits:
            return None
        with self._lock:
            boots = {
                r.kernel: r
                for r in self._run.points
                if (r.point_key, r.boot) == (point.point_key, 0)
            }
        bases = mode.bases(self._kernels[: self._kernels.index(kernel)])
        return next((boots[base.label] for base in bases if base.label in boots), None)

    def _is_given_up(self, kernel: Kernel) -> bool:
        """Return whether a kernel is broken or unbootable, or is the base of only broken ones."""
        if kernel.label in self._broken or kernel.label in self.unbootable:
            return True
        return bool(self._broken) and all(k.label in self._broken for k in self._kernels[1:])

    def _measure(
        self, boot: int, session: str, job: Job, kernel: Kernel, slot: Slot | None
    ) -> tuple[Record, str]:
        """Boot a lab or reuse its cached counts. A new warning at boot marks the kernel broken."""
        of_base = self._of_base(kernel, job.point)
        is_kept = job.inputs.sealed and not self._is_twin(kernel)
        if is_kept and (kept := count_cache.find(job, kernel, boot)):
            record, cmdline = kept
            record = replace(record, kernel=kernel.label, session=session, reused=True)
        else:
            cpu = self._run.manifest.machine.pinned_to
            base_cpu_s = of_base.cpu_s if of_base and self._harness.has_plugin else 0
            record, cmdline = lab.measure(job, kernel, cpu, boot, session, slot, base_cpu_s)
            if is_kept:
                count_cache.keep(job, kernel, record, cmdline)
        warns = of_base and record.boot_warning and not of_base.boot_warning
        if warns and self._run.manifest.mode.looks_for_faults:
            self._broken.add(kernel.label)
        return record, cmdline

    def _note_failure(self, kernel: Kernel, point: Point, cause: str) -> None:
        self.failures.append(Failure(kernel=kernel.label, point=point.point_key, cause=cause))

    def _failed(self, kernel: Kernel, point: Point, error: LabError) -> None:
        """Note a failed point. A kernel is broken if it has a fault where its base had none."""
        base_is_sound = bool(self._of_base(kernel, point))
        with self._lock:
            self._note_failure(kernel, point, error.cause)
            if isinstance(error, KernelFault):
                fault = Fault(
                    kernel=kernel.label, kind=error.kind, error=error.error, point=point.point_key
                )
                self._run.add_fault(fault, error.console)
                if base_is_sound:
                    self._broken.add(kernel.label)
                    return
            for cause in (error, error.__cause__):
                if isinstance(cause, KernelError):
                    self._failed_boots[kernel.label] = cause

    def _boot(
        self, boot: int, session: str, job: Job, kernel: Kernel, slot: Slot | None = None
    ) -> None:
        """Measure one lab, and store its record or report its failure."""
        point = job.point
        what = point.point_key.point_name
        what += f" on {kernel.label}" if len(self._kernels) > 1 else ""
        record, cmdline = None, ""
        try:
            if not self._is_given_up(kernel):
                record, cmdline = self._measure(boot, session, job, kernel, slot)
                record = self._tracer.traced(kernel, record)
        except Paused as error:
            ui.say(f"{what}: {error.cause}")
            self._paused = True
            return
        except LabError as error:
            ui.report(LabError(f"{what}: {error.cause}", error.remedy, error.detail))
            self._failed(kernel, point, error)
        finally:
            if slot:
                slot.leave()
        with self._lock:
            if record:
                self._run.append(record, job.routes_digest, cmdline)
            self._finished(point, what, record)

    def _give_up(self) -> None:
        """After a group, mark as unbootable each kernel that failed to boot and has no result.

        One that has a result is tried again, since it may only have lacked memory.
        """
        with self._lock:
            for label, error in self._failed_boots.items():
                if not self._run.has_any(label):
                    self.unbootable[label] = error
                    self.failures = [each for each in self.failures if each.kernel != label]

    @property
    def stopped_early(self) -> bool:
        return bool(self._broken)

    def _slots(self, points: list[Point], seed: object) -> list[Slot]:
        """Return a slot for each lab of a group. If any needs several CPUs, none is moved."""
        cpu, most = self._run.manifest.machine.pinned_to, max(point.cpus for point in points)
        usable = cpus.near(cpu) if most == 1 and process.can_move() else [cpu]
        work = [estimate_s(point, self._harness) for point in points]
        return Interleaver(work, usable, machine.Load(cpus.for_lab(cpu)[:most]), seed).slots

    def _together(
        self, jobs: JobCache, boot: int, session: str, labs: list[_Lab], seed: object
    ) -> None:
        """Boot a group's labs: all at once if they take turns, or else one after another."""
        points = [point for point, _ in labs]
        with jobs.of(points) as job_of:
            boots = [
                functools.partial(self._boot, boot, session, job_of[point], kernel)
                for point, kernel in labs
            ]
            if self._harness.takes_turns and labs[1:]:
                _all(map(functools.partial, boots, self._slots(points, seed)), len(labs))
            else:
                _all(boots, 1)

    def _group(
        self, jobs: JobCache, boot: int, number: int, labs: list[_Lab], missing: list[_Lab]
    ) -> None:
        """Measure one group in one round, and repeat it if the machine was suspended meanwhile."""
        if all(self._is_given_up(kernel) for _, kernel in missing):
            return
        for attempt in range(_MOST_TRIES):
            self._paused = False
            session = f"{self._session}-{number}" + "+" * attempt
            self._together(jobs, boot, session, labs, (self._plan.seed, boot, number))
            if not self._paused:
                break
            labs = labs if self._kernels[1:] else self._missing(boot, labs)
        else:
            for point, kernel in self._missing(boot, labs):
                self._note_failure(kernel, point, "the machine was suspended during each try")
        self._give_up()
        self._say_progress(boot)

    def run_only(self, boots: Collection[Boot], says_rounds: bool = False) -> None:
        """Make these boots, and no others. `says_rounds` suits those that make up whole rounds."""
        self._only, self._says_rounds = boots, says_rounds
        self.run(1 + max(boot for _, _, boot in boots))

    def run(self, repeat: int) -> None:
        """Make the boots that the run still lacks of `repeat` rounds."""
        pending, self._rounds = self._pending(repeat), repeat
        if not pending and self._only is None:
            ui.say(
                f"Every point is already in {self._run.folder}; name another -o to measure anew."
            )
        self._total_s = sum(
            estimate_s(p, self._harness) for _, _, labs, _ in pending for p, _ in labs
        )
        self._groups_left.update(boot for boot, *_ in pending)
        self._bar.update(self._task, total=self._total_s)
        several = len(self._plan.points) * len(self._kernels) > 1
        with self._bar, JobCache(self._plan.seed, self._harness, several, repeat > 1) as jobs:
            _all(
                (functools.partial(self._group, jobs, *group) for group in pending),
                workers(self._harness),
            )
