"""A lab's side of taking turns with other labs.

Its work is a row of stages. The odd ones are timed, and there one lab runs at a time. A position
is a stage plus the share of it that is done, and the lab that is furthest behind goes next.
"""

import os
import time
from pathlib import Path

from kbench.protocol import ASKS, GO


class Interleaver:
    """A lab that is alone never waits."""

    def __init__(self, out: Path) -> None:
        self._go = f"{out}/{GO}"
        self._asks = (out / ASKS).open("ab", buffering=0) if (out / ASKS).exists() else None
        self._stage = self._asked = 0
        self.waited_s = 0.0

    def _wait(self, position: float) -> None:
        if not self._asks:
            return
        started = time.monotonic()
        self._asked += 1
        self._asks.write(b"%f\n" % position)
        # The lab is stopped from outside while it waits. A sleep would last for a whole tick.
        while not os.access(f"{self._go}{self._asked}", os.F_OK):
            pass
        self.waited_s += time.monotonic() - started

    def next_stage(self) -> None:
        self._stage += 1
        self._wait(self._stage)

    def give_way(self, done: float) -> None:
        self._wait(self._stage + done)
