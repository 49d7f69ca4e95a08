"""Booting each point of a plan on each kernel, and storing it as it finishes."""

import functools
import json
import random
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kbench import process, ui
from kbench.engines.base import Boot, Engine
from kbench.errors import KernelError, LabError
from kbench.kernel import kbuild
from kbench.kernel.image import Kernel
from kbench.measure import machine, metrics, profile
from kbench.measure.job import Job
from kbench.measure.plan import Plan
from kbench.measure.point import Point
from kbench.results import store
from kbench.worker import READINGS

_MOST_PARALLEL = 8  # each emulated lab may take gigabytes


def estimate_s(point: Point, engine: Engine) -> float:
    """Roughly how long one boot of `point` takes."""
    per_route_s = 12e-6 if point.scenario.family.name == "ipv4" else 30e-6
    return (2 + point.size * per_route_s) * (1 if engine.timed else 4 / workers(engine))


def workers(engine: Engine) -> int:
    """A count does not care what else runs; a time does."""
    return 1 if engine.timed else min(kbuild.cpus(), _MOST_PARALLEL)


def _readings(job: Job, out: Path, status: int) -> dict[str, Any]:
    console = process.tail(out / "console.log")
    if status:
        raise LabError(f"the worker ended with status {status}", "Is the disk full?", console)
    readings: dict[str, Any] = json.loads((out / READINGS).read_text())
    if "route" in readings:
        route = job.routes.prefix(readings["route"])
        raise LabError(f"the kernel refused {route}: {readings['error']}", "", console)
    if "error" in readings:
        raise LabError(readings["error"], "", console)
    return readings


def measure_point(job: Job, engine: Engine, kernel: Kernel, cpu: int) -> dict[str, Any]:
    """One boot, its answers checked."""
    with tempfile.TemporaryDirectory(prefix="kbench-") as scratch:
        out, profiled = Path(scratch), job.kind == "profile"
        cpus = machine.lab_cpus(cpu, job.point.cpus)
        pinned_to = cpus if engine.timed else ()
        boot = Boot(
            kernel, out, job.command(out), job.memory_mib, pinned_to, job.point.cpus, heartbeat=True
        )
        if profiled:
            boot = replace(boot, observer=functools.partial(profile.recording, out))
        load = machine.Load(cpus)
        status = engine.run(boot)
        shares = load.shares()
        readings = _readings(job, out, status)
        checked = job.check_answers(out, readings["lookups"])
        pictures = {"tree": readings["tree"]} if "tree" in readings else {}
        values = list(metrics.values(job, engine, readings, checked))
        if profiled:
            timed = [v["function"] for v in values if v["metric"] == "lookup" and v["value"]]
            pictures["stacks"] = profile.stacks(out, timed)
            values += metrics.shares(pictures["stacks"], job.point.patterns[0].name)
    return {
        "answers_checked": sum(one.answers for one in checked.values()),
        "load": shares,
        "tsc_khz": int(readings["clock"]["tsc_khz"]),
        "cmdline": " ".join(arg for arg in readings["cmdline"].split() if scratch not in arg),
        **pictures,
        "values": values,
    }


class Boots:
    """Rounds of all the points. In a round, a point's kernels boot back to back, shuffled."""

    def __init__(
        self, plan: Plan, engine: Engine, kernels: list[Kernel], run: store.Writer
    ) -> None:
        self._plan, self._engine, self._kernels, self._run = plan, engine, kernels, run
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
                kernels = [k for k in shuffled if not self._run.has(k.label, point.columns, boot)]
                pending += [(boot, point, kernels)] if kernels else []
        return pending

    def _finished(self, point: Point, what: str, record: dict[str, Any] | None) -> None:
        self._done_s += estimate_s(point, self._engine)
        self._bar.update(self._task, completed=self._done_s, total=self._total_s)
        if record:
            rate = (time.monotonic() - self._started) / self._done_s
            lookups = [v for v in record["values"] if v["metric"] == "lookup" and v["value"]]
            figures = ", ".join(f"{v['value']:.1f} {v['unit']}" for v in lookups)
            left = ui.duration(max(self._total_s - self._done_s, 0) * rate)
            ui.say(f"{what}: {figures}" + ("" if ui.console.is_terminal else f" ({left} left)"))

    def _boot(self, boot: int, point: Point, job: Job, kernel: Kernel) -> None:
        what = store.point_name(point.columns)
        what += f" on {kernel.label}" if len(self._kernels) > 1 else ""
        record = None
        try:
            if kernel.label not in self.unbootable:
                record = measure_point(job, self._engine, kernel, self._run.cpu)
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
                now = datetime.now(UTC).isoformat(timespec="seconds")
                place = {"kernel": kernel.label, **point.columns, "boot": boot}
                record = place | {"sitting": self._sitting, "time": now} | record
                self._run.append(record, job.routes.digest())
            self._finished(point, what, record)

    def _group(self, boot: int, point: Point, kernels: list[Kernel]) -> None:
        if all(kernel.label in self.unbootable for kernel in kernels):
            return
        with tempfile.TemporaryDirectory(prefix="kbench-") as scratch:
            job = Job(point, self._plan.seed, self._engine, Path(scratch), self._run.kind)
            for kernel in kernels:
                self._boot(boot, point, job, kernel)
            # Times pair up only if taken together, so a latecomer's partners boot once more.
            if self._engine.timed and any(
                self._run.has(k.label, point.columns, boot) for k in kernels
            ):
                for partner in (other for other in self._kernels if other not in kernels):
                    self._total_s += estimate_s(point, self._engine)
                    self._boot(boot, point, job, partner)

    def run(self, repeat: int) -> None:
        pending = self._pending(repeat)
        if not pending:
            ui.say(
                f"Every point is already in {self._run.folder}; name another -o to measure anew."
            )
        self._total_s = sum(estimate_s(p, self._engine) * len(kernels) for _, p, kernels in pending)
        self._bar.update(self._task, total=self._total_s)
        with self._bar, ThreadPoolExecutor(workers(self._engine)) as pool:
            try:
                for future in [pool.submit(self._group, *group) for group in pending]:
                    future.result()
            except BaseException:
                process.interrupted.set()
                pool.shutdown(cancel_futures=True)
                process.interrupted.clear()
                raise
