"""The machine that a run is made on, and what else it was doing."""

import os
import platform
import re
from pathlib import Path

from kbench import packages, records
from kbench.errors import InputError

_CPU = Path("/sys/devices/system/cpu")


def lab_cpu(asked: int | None) -> int:
    """By default the last, since interrupts and daemons favour the first."""
    allowed = os.sched_getaffinity(0)
    if asked is not None and asked not in allowed:
        raise InputError(f"CPU {asked} is not available", f"Use one of {sorted(allowed)}.")
    return max(allowed) if asked is None else asked


def lab_cpus(first: int, count: int) -> list[int]:
    """`first`, then the last of the others."""
    return [first, *sorted(os.sched_getaffinity(0) - {first}, reverse=True)][:count]


def _read(name: str) -> str | None:
    return (_CPU / name).read_text().strip() if (_CPU / name).exists() else None


def _is(name: str, value: str) -> bool | None:
    text = _read(name)
    return None if text is None else text == value


def describe(cpu: int) -> records.Machine:
    flags = packages.cpu_flags()
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    boost = _is("cpufreq/boost", "1")
    return records.Machine(
        cpu=model[1].strip() if model else "unknown CPU",
        cpus=os.cpu_count(),
        pinned_to=cpu,
        governor=_read(f"cpu{cpu}/cpufreq/scaling_governor"),
        boost=_is("intel_pstate/no_turbo", "0") if boost is None else boost,
        smt=_is("smt/active", "1"),
        invariant_tsc={"constant_tsc", "nonstop_tsc"} <= flags,
        virtual="hypervisor" in flags,
        host_kernel=platform.release(),
    )


class Load:
    """What the rest of the machine does, from its creation until `shares`."""

    def __init__(self, cpus: list[int]) -> None:
        self._own = {f"cpu{cpu}" for cpu in cpus}
        self._before = self._ticks()

    @staticmethod
    def _ticks() -> dict[str, list[int]]:
        rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        return {row[0]: list(map(int, row[1:9])) for row in rows if re.match(r"cpu\d", row[0])}

    def shares(self) -> records.Load:
        others = steal = 0.0
        for name, now in self._ticks().items():
            spent = [a - b for a, b in zip(now, self._before.get(name, now), strict=True)]
            if total := sum(spent):
                if name in self._own:
                    steal = max(steal, spent[7] / total)
                else:
                    others += 1 - (spent[3] + spent[4]) / total  # idle and iowait
        return records.Load(round(others, 2), round(steal, 3))
