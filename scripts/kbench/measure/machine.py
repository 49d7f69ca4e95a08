"""The machine that a run is made on, and what else it was doing."""

import os
import platform
import re
from pathlib import Path

from kbench import cpus, records


def _is(name: str, value: str) -> bool | None:
    text = cpus.setting(name)
    return None if text is None else text == value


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
    )


class Load:
    """What the rest of the machine does, from its creation until `shares`."""

    def __init__(self, own: list[int]) -> None:
        self._own = {f"cpu{cpu}" for cpu in own}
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
