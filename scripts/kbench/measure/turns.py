"""Labs that are alive together take turns, so that the machine's drift falls on all alike.

worker/turns.py has the labs' side. A lab that waits is stopped, so that not even its tick runs.
"""

import os
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench.worker import ASKS, GO, HEARTBEAT

_POLL_S, _UNTIMED_POLL_S = 0.0003, 0.01


def _is_timed(position: float) -> bool:
    return int(position) % 2 == 1


class Seat:
    """One lab's place among the others. It starts in stage 0, and running."""

    def __init__(self, turns: "Turns") -> None:
        self._turns = turns
        self.position = 0.0
        self.running = threading.Event()
        self.running.set()
        self._ended = threading.Event()

    def _serve(self, folder: Path, pid: int) -> None:
        with (folder / ASKS).open("rb") as asks, suppress(ProcessLookupError):
            asked, line = 0, b""
            while not self._ended.wait(_POLL_S if _is_timed(self.position) else _UNTIMED_POLL_S):
                if not (line := line + asks.readline()).endswith(b"\n"):
                    continue
                os.kill(pid, signal.SIGSTOP)
                self._turns.ask(self, float(line))
                while not self.running.wait(1) and not self._ended.is_set():
                    os.utime(folder / HEARTBEAT)
                asked, line = asked + 1, b""
                (folder / f"{GO}{asked}").touch()
                os.kill(pid, signal.SIGCONT)

    def announce(self, folder: Path) -> None:
        """Before the lab starts: this file tells its worker that it is not alone."""
        (folder / ASKS).touch()

    @contextmanager
    def taken(self, folder: Path, pid: int) -> Iterator[None]:
        """While the lab runs, as the process `pid`."""
        server = threading.Thread(target=self._serve, args=(folder, pid))
        server.start()
        try:
            yield
        finally:
            self._ended.set()
            server.join()

    def leave(self) -> None:
        """The others no longer wait for this lab."""
        self._turns.remove(self)


class Turns:
    def __init__(self, labs: int, seed: object) -> None:
        self._lock, self._chance = threading.Lock(), random.Random(repr(seed))
        self.seats = [Seat(self) for _ in range(labs)]
        self._present = list(self.seats)

    def _grant(self) -> None:
        """No lab enters a stage until all have left the last. A timed one has room for one."""
        first = min((seat.position for seat in self._present), default=0)
        due = [seat for seat in self._present if seat.position == first]
        if _is_timed(first):
            busy = any(seat.running.is_set() for seat in self._present)
            due = [] if busy else [self._chance.choice(due)]
        for seat in due:
            seat.running.set()

    def ask(self, seat: Seat, position: float) -> None:
        with self._lock:
            seat.position = position
            seat.running.clear()
            self._grant()

    def remove(self, seat: Seat) -> None:
        with self._lock:
            self._present = [other for other in self._present if other is not seat]
            self._grant()
