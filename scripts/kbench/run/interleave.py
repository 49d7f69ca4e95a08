"""Labs that are alive together take turns, so that drift in the machine's speed affects all alike.

A lab's work is a row of numbered stages, of which the odd ones are timed. Its position is its
stage plus the share of that stage which is done. guest/interleave.py has the labs' side.

A waiting lab is stopped with SIGSTOP, so that not even its timer tick runs.
Between the timed stages, each lab works on a CPU of its own, as far as there are any.
"""

import os
import random
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench.host import process
from kbench.protocol import ASKS, GO, HEARTBEAT
from kbench.run.machine import Load

_POLL_S, _UNTIMED_POLL_S = 0.0003, 0.01


def _is_timed(position: float) -> bool:
    return int(position) % 2 == 1


class Slot:
    """One lab's place among the others. It starts in stage 0, and running on the CPU `home`."""

    def __init__(self, interleaver: "Interleaver", home: int) -> None:
        self._interleaver, self.home, self.load = interleaver, home, interleaver.load
        self.position = 0.0
        self.running = threading.Event()
        self.running.set()
        self._ended = threading.Event()

    def _serve(self, folder: Path, pid: int) -> None:
        """Each time that the lab asks for a turn, stop it until that turn comes."""
        with (folder / ASKS).open("rb") as asks, suppress(ProcessLookupError):
            asked, line, cpu = 0, b"", self.home
            while not self._ended.wait(_POLL_S if _is_timed(self.position) else _UNTIMED_POLL_S):
                if not (line := line + asks.readline()).endswith(b"\n"):
                    continue
                os.kill(pid, signal.SIGSTOP)
                if cpu != (due := self._interleaver.cpu if _is_timed(float(line)) else self.home):
                    process.move(pid, cpu := due)
                self._interleaver.ask(self, float(line))
                while not self.running.wait(1) and not self._ended.is_set():
                    os.utime(folder / HEARTBEAT)
                asked, line = asked + 1, b""
                (folder / f"{GO}{asked}").touch()
                os.kill(pid, signal.SIGCONT)

    def announce(self, folder: Path) -> None:
        """Create the file that tells the lab to take turns. Call this before the lab starts."""
        (folder / ASKS).touch()

    @contextmanager
    def taken(self, folder: Path, pid: int) -> Iterator[None]:
        """Serve the lab's requests for turns, in a thread, while it runs as the process `pid`."""
        server = threading.Thread(target=self._serve, args=(folder, pid))
        server.start()
        try:
            yield
        finally:
            self._ended.set()
            server.join()

    def leave(self) -> None:
        """Give up this slot, so that the other labs no longer wait for it."""
        self._interleaver.remove(self)


def _homes(work: Sequence[float], cpus: Sequence[int]) -> list[int]:
    """Return each lab's CPU. From the most work down, each goes to the least loaded CPU so far."""
    given, homes = dict.fromkeys(cpus, 0.0), {}
    for lab in sorted(range(len(work)), key=lambda lab: -work[lab]):
        homes[lab] = min(given, key=given.__getitem__)
        given[homes[lab]] += work[lab]
    return [homes[lab] for lab in range(len(work))]


class Interleaver:
    """Schedules the labs' turns, given each one's rough `work`. All are timed on `cpus[0]`."""

    def __init__(
        self, work: Sequence[float], cpus: Sequence[int], load: Load, seed: object
    ) -> None:
        self._lock, self._random = threading.Lock(), random.Random(repr(seed))
        self.cpu, self.load, self._timing = cpus[0], load, False
        self.slots = [Slot(self, home) for home in _homes(work, cpus)]
        self._present = list(self.slots)

    def _grant(self) -> None:
        """Wake the labs that are furthest behind: all at once, or one at a time if timed."""
        first = min((slot.position for slot in self._present), default=0)
        due = [slot for slot in self._present if slot.position == first]
        if _is_timed(first) != self._timing:
            self._timing = not self._timing
            (self.load.start if self._timing else self.load.stop)()
        if self._timing:
            busy = any(slot.running.is_set() for slot in self._present)
            due = [] if busy else [self._random.choice(due)]
        for slot in due:
            slot.running.set()

    def ask(self, slot: Slot, position: float) -> None:
        """Note that a lab waits at `position`, and wake whichever is next."""
        with self._lock:
            slot.position = position
            slot.running.clear()
            self._grant()

    def remove(self, slot: Slot) -> None:
        with self._lock:
            self._present = [other for other in self._present if other is not slot]
            self._grant()
