"""How far a first build has come, and how long the rest will take at the pace so far."""

import time
from collections.abc import Callable

from kbench import ui

_FIRST_WORD_S, _BETWEEN_WORDS_S = 30, 60


class Pace:
    """Prints a build's progress about once a minute, for a log, where no bar is drawn."""

    def __init__(self, what: str, steps: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._what, self._steps, self._clock = what, steps, clock
        self._started = clock()
        self._next = self._started + _FIRST_WORD_S

    def __call__(self, done: int) -> None:
        if (now := self._clock()) < self._next or not done:
            return
        self._next = now + _BETWEEN_WORDS_S
        spent = now - self._started
        if done < self._steps:
            left = ui.duration(spent * (self._steps - done) / done)
            ui.say(f"{self._what}: {done / self._steps:.0%} built, about {left} left")
        else:
            ui.say(f"{self._what}: still building after {ui.duration(spent)}")
