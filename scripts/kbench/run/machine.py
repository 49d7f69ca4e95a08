"""The machine that a run is made on, and what else it was doing."""

import os
import platform
import re
import threading
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.host import cpus, process
from kbench.results import records


def _is(name: str, value: str) -> bool | None:
    """Return whether a CPU setting in sysfs has this value, or None if it does not exist."""
    text = cpus.setting(name)
    return None if text is None else text == value


def _huge_pages() -> str | None:
    """Return the policy for transparent huge pages, which its file shows in brackets."""
    file = cpus.ROOT / "sys/kernel/mm/transparent_hugepage/enabled"
    return file.read_text().partition("[")[2].partition("]")[0] if file.exists() else None


def describe(cpu: int) -> records.Machine:
    flags = cpus.flags()
    boost = _is("cpufreq/boost", "1")
    return records.Machine(
        cpu=cpus.info("model name") or "unknown CPU",
        cpus=os.cpu_count(),
        pinned_to=cpu,
        core_type=cpus.core_type(cpu),
        emulated=cpus.emulated(),
        governor=cpus.setting(f"cpu{cpu}/cpufreq/scaling_governor"),
        boost=_is("intel_pstate/no_turbo", "0") if boost is None else boost,
        smt=_is("smt/active", "1"),
        invariant_tsc={"constant_tsc", "nonstop_tsc"} <= flags,
        virtual="hypervisor" in flags,
        caches=cpus.caches(cpu),
        host_kernel=platform.release(),
        huge_pages=_huge_pages(),
    )


def _ticks() -> dict[str, NDArray[np.int64]]:
    """Return each CPU's times from /proc/stat, from user to steal."""
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return {row[0]: np.array(row[1:9], np.int64) for row in rows if re.match(r"cpu\d", row[0])}


class Load:
    """Measures the machine's other load and its pauses, in the spans from `start` to `stop`."""

    def __init__(self, lab_cpus: list[int]) -> None:
        self._lab_cpus = {f"cpu{cpu}" for cpu in lab_cpus}
        self._spent: dict[str, NDArray[np.int64]] = {}
        self._wall_s = self._kbench_s = self._paused_s = 0.0
        self._paused_before_s: float | None = None  # None unless a span is open
        self._lock = threading.Lock()

    def start(self) -> None:
        self._started = _ticks(), time.monotonic(), time.process_time()
        self._paused_before_s = process.stopwatch().read()[1]

    def stop(self) -> None:
        with self._lock:
            self._paused_s, self._paused_before_s = self._pauses_s(), None
        ticks, wall_s, kbench_s = self._started
        self._wall_s += time.monotonic() - wall_s
        self._kbench_s += time.process_time() - kbench_s
        for name, now in _ticks().items():
            self._spent[name] = self._spent.get(name, 0) + now - ticks.get(name, now)

    def _pauses_s(self) -> float:
        if (before_s := self._paused_before_s) is None:
            return self._paused_s
        return self._paused_s + process.stopwatch().read()[1] - before_s

    def paused_s(self) -> float:
        """Return how long the machine has stood still in the spans so far."""
        with self._lock:
            return self._pauses_s()

    def shares(self) -> records.Load:
        """Return the other CPUs' load, less kbench's own, and the most steal on the labs' CPUs."""
        others, steal = -self._kbench_s / (self._wall_s or 1), 0.0
        for name, spent in self._spent.items():
            if total := int(spent.sum()):
                if name in self._lab_cpus:
                    steal = max(steal, int(spent[7]) / total)
                else:
                    others += 1 - int(spent[3] + spent[4]) / total  # idle and iowait
        return records.Load(round(max(others, 0), 2), round(steal, 3))
