"""Booting each point of a plan on each kernel, and storing it as it finishes."""

import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from kbench import paths, process, ui
from kbench.errors import KernelError, LabError
from kbench.kernel import kbuild
from kbench.kernel.image import Kernel
from kbench.measure import lab, reuse
from kbench.measure.job import Job
from kbench.measure.plan import Plan
from kbench.measure.rig import Rig
from kbench.records import Record
from kbench.results import store
from kbench.scenarios.point import Point

_MOST_PARALLEL = 8  # each emulated lab may take gigabytes


def estimate_s(point: Point, rig: Rig) -> float:
    """Roughly how long one boot of `point` takes."""
    per_route_s = 12e-6 if point.scenario.family.name == "ipv4" else 30e-6
    return (
        (2 + point.size * per_route_s) * (4 if rig.engine.counts_instructions else 1) / workers(rig)
    )


def workers(rig: Rig) -> int:
    """A count does not care what else runs; a time does."""
    return 1 if rig.meter.noisy else min(kbuild.cpus(), _MOST_PARALLEL)


class Boots:
    """Rounds of all the points. In a round, a point's kernels boot back to back, shuffled."""

    def __init__(self, plan: Plan, rig: Rig, kernels: list[Kernel], run: store.Writer) -> None:
        self._plan, self._rig, self._kernels, self._run = plan, rig, kernels, run
        self._sitting = uuid.uuid4().hex[:8]
        self._lock = threading.Lock()
        self._total_s = self._done_s = 0.0
        self._started = time.monotonic()
        self._bar = ui.progress()
        self._task = self._bar.add_task("Measuring")
        self.unbootable: dict[str, KernelError] = {}
        self.failed_points: Counter[str] = Counter()

    def _pending(self, repeat: int) -> list[tuple[int, Point, list[Kernel]]]:
        order = random.Random(self._plan.seed)
        pending = []
        for boot in range(repeat):
            for point in self._plan.points:
                shuffled = order.sample(self._kernels, len(self._kernels))
                kernels = [k for k in shuffled if not self._run.has(k.label, point.place, boot)]
                pending += [(boot, point, kernels)] if kernels else []
        return pending

    def _finished(self, point: Point, what: str, record: Record | None) -> None:
        self._done_s += estimate_s(point, self._rig)
        self._bar.update(self._task, completed=self._done_s, total=self._total_s)
        if record:
            rate = (time.monotonic() - self._started) / self._done_s
            lookups = [v for v in record.values if v.metric == "lookup" and v.value]
            figures = ", ".join(f"{v.value:.1f} {v.unit}" for v in lookups)
            figures += ", as counted in an earlier run" * record.reused
            left = ui.duration(max(self._total_s - self._done_s, 0) * rate)
            ui.say(f"{what}: {figures}" + ("" if ui.console.is_terminal else f" ({left} left)"))

    def _is_base(self, kernel: Kernel) -> bool:
        """A kernel that is compared with itself must boot on both sides."""
        first, *others = self._kernels
        twins = any((other.key, other.append) == (first.key, first.append) for other in others)
        return kernel is first and bool(others) and not twins

    def _measure(self, boot: int, job: Job, kernel: Kernel) -> tuple[Record, str]:
        repeatable = not (self._rig.meter.noisy or self._rig.extras or boot)
        if repeatable and self._is_base(kernel) and (kept := reuse.find(job, kernel)):
            record, cmdline = kept
            return replace(record, kernel=kernel.label, sitting=self._sitting, reused=True), cmdline
        cpu = self._run.manifest.machine.pinned_to
        record, cmdline = lab.measure(job, kernel, cpu, boot, self._sitting)
        if repeatable:
            reuse.keep(job, kernel, record, cmdline)
        return record, cmdline

    def _boot(self, boot: int, point: Point, job: Job, kernel: Kernel) -> None:
        what = point.place.point_name
        what += f" on {kernel.label}" if len(self._kernels) > 1 else ""
        record, cmdline = None, ""
        try:
            if kernel.label not in self.unbootable:
                record, cmdline = self._measure(boot, job, kernel)
        except LabError as error:
            ui.report(LabError(f"{what}: {error.cause}", error.remedy, error.detail))
            with self._lock:
                # A kernel that has booted before had bad luck, or too little memory, this once.
                if isinstance(error, KernelError) and not self._run.has_any(kernel.label):
                    self.unbootable[kernel.label] = error
                else:
                    self.failed_points[kernel.label] += 1
        with self._lock:
            if record:
                self._run.append(record, job.routes.digest(), cmdline)
            self._finished(point, what, record)

    def _group(self, boot: int, point: Point, kernels: list[Kernel]) -> None:
        if all(kernel.label in self.unbootable for kernel in kernels):
            return
        with paths.scratch() as scratch:
            job = Job(point, self._plan.seed, self._rig, scratch)
            for kernel in kernels:
                self._boot(boot, point, job, kernel)
            # Times pair up only if taken together, so a latecomer's partners boot once more.
            if self._rig.meter.noisy and any(
                self._run.has(k.label, point.place, boot) for k in kernels
            ):
                for partner in (other for other in self._kernels if other not in kernels):
                    self._total_s += estimate_s(point, self._rig)
                    self._boot(boot, point, job, partner)

    def run(self, repeat: int) -> None:
        pending = self._pending(repeat)
        if not pending:
            ui.say(
                f"Every point is already in {self._run.folder}; name another -o to measure anew."
            )
        self._total_s = sum(estimate_s(p, self._rig) * len(kernels) for _, p, kernels in pending)
        self._bar.update(self._task, total=self._total_s)
        with self._bar, ThreadPoolExecutor(workers(self._rig)) as pool:
            try:
                for future in [pool.submit(self._group, *group) for group in pending]:
                    future.result()
            except BaseException:
                process.interrupted.set()
                pool.shutdown(cancel_futures=True)
                process.interrupted.clear()
                raise
