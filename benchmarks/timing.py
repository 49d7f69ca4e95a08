"""Timing whole commands."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

KBENCH = str(Path(sys.executable).with_name("kbench"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mib: float = 0
    cpu_seconds: float = 0


# A child inherits its parent's peak memory, so a small Python stands between and reports.
_WATCHER = """\
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_maxrss / 1024, used.ru_utime + used.ru_stime)
"""


def command(*words: str | Path) -> Cost:
    printed = subprocess.check_output([sys.executable, "-S", "-c", _WATCHER, *words])
    return Cost(*map(float, printed.split()))


def side_by_side(contenders: dict[str, Callable[[], Cost]], rounds: int) -> list[Cost]:
    """They take turns, so that a slow minute falls on all. Prints and returns the medians."""
    turns = [[run() for run in contenders.values()] for _ in range(rounds)]
    medians = []
    for name, costs in zip(contenders, zip(*turns, strict=True), strict=True):
        seconds = [cost.seconds for cost in costs]
        medians.append(Cost(statistics.median(seconds), max(cost.peak_mib for cost in costs)))
        peak = f"{medians[-1].peak_mib:6.0f} MiB" if medians[-1].peak_mib else ""
        spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"  {name:<48}{medians[-1].seconds:7.2f} s {spread:<17}{peak}", flush=True)
    return medians


def target(what: str, value: float, met: bool) -> None:
    print(f"  -> {what}: {value:.2f} ({'met' if met else 'MISSED'})", flush=True)
