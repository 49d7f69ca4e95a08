"""Timing work whose cost is known, to test the lab."""

import time

from kbench.guest.debugfs import Folder
from kbench.guest.lab import Lab

_ROUNDS = 5
_SAMPLES = 100
_IDLE_S = 1.1  # the kernel's frequent timers come round within a second
_PARALLEL_SAMPLES = 3000  # for each reader; long enough for a host to spread its threads


def _medians(module: Folder, rounds: int) -> dict[str, list[str]]:
    """Time the two chains in turn, so that a change of clock speed affects both."""
    names = [name for name in module.read("functions").decode().split() if "chain" in name]
    found: dict[str, list[str]] = {name: [] for name in names}
    for name in names * rounds:
        found[name].append(module.run({"function": name, "count": _SAMPLES})["median"])
    return found


def _scaling(module: Folder, cpus: int) -> list[float]:
    """Return, for each round, how many times the work of one CPU all of them did together."""

    def rate(readers: int) -> int:
        count = readers * _PARALLEL_SAMPLES
        return int(
            module.run({"function": "chain_512", "readers": readers, "count": count})["rate"]
        )

    return [rate(cpus) / rate(1) for _ in range(_ROUNDS if cpus > 1 else 0)]


def mark_idling(lab: Lab) -> None:
    """Show the emulator which timers and works run when nothing is asked of the kernel."""
    if not lab.counts_operations:
        return
    lab.settle()
    lab.module.mark_operation(True)
    time.sleep(_IDLE_S)
    lab.module.mark_operation(False)


def measure(lab: Lab) -> None:
    lab.turns.next_stage()
    if lab.job["module"]:
        lab.readings["controls"] = _medians(lab.module, _ROUNDS if lab.job["timed"] else 1)
        lab.readings["scaling"] = _scaling(lab.module, len(lab.cpus)) if lab.job["timed"] else []
    lab.turns.next_stage()
    if lab.job["module"]:
        lab.readings["clock"] = lab.module.run({"function": "chain_256", "count": 1})
