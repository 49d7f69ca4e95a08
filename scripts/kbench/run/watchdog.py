"""Ending a counted lab whose kernel hangs, long before the engine's own limit would."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench.host import process
from kbench.protocol import PULSE
from kbench.results.records import FaultKind
from kbench.run import console
from kbench.run.console import KernelFault

# A lab counts as hung if it makes no progress for _MULTIPLE times as long as the base kernel took
# for the whole point, and for at least _LEAST_S.
_MULTIPLE, _LEAST_S = 3, 10
# A kernel that has halted takes no CPU time, so a second on the clock counts as this much of it.
_WORTH_OF_A_SECOND = 0.2


class Watchdog:
    """Detects a hang by the lab's CPU time, so that a busy machine is not taken for one.

    The plugin touches PULSE whenever a system call, a hold of RTNL or a batch of lookups ends.
    """

    def __init__(self, out: Path, base_cpu_s: float) -> None:
        self._out, self._base_cpu_s = out, base_cpu_s
        self._pid = self._pulse = 0
        self.cpu_s = 0.0
        self._last_progress = self._now()

    @contextmanager
    def watching(self, pid: int) -> Iterator[None]:
        self._pid = pid
        yield

    def _now(self) -> tuple[float, float]:
        """Return the lab's CPU time, and the time on the clock."""
        with suppress(OSError):  # it has ended, or not yet begun
            fields = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()
            self.cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return self.cpu_s, process.stopwatch().read()[0]

    def _idle_s(self) -> float:
        """Return for how many seconds of CPU time the lab has made no progress."""
        now, pulse = self._now(), self._out / PULSE
        if pulse.exists() and (touched := pulse.stat().st_mtime_ns) != self._pulse:
            self._pulse, self._last_progress = touched, now
        cpu_s, clock_s = (a - b for a, b in zip(now, self._last_progress, strict=True))
        return max(cpu_s, clock_s * _WORTH_OF_A_SECOND)

    def poll(self) -> None:
        """Raise KernelFault if the kernel hangs, or waits for a link that will never go."""
        idle_s, text = self._idle_s(), console.read(self._out)
        if held := console.held_link(text):
            raise KernelFault(FaultKind.LEAK, held, text)
        if self._base_cpu_s and idle_s > max(_MULTIPLE * self._base_cpu_s, _LEAST_S):
            error = (
                f"no progress in {idle_s:.0f} s, where the base takes "
                f"{self._base_cpu_s:.0f} s for the whole point"
            )
            raise KernelFault(FaultKind.HANG, error, text)
