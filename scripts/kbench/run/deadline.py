"""Ending a lab whose operation has passed its limit. One system call can last for hours."""

from contextlib import suppress
from pathlib import Path

from kbench.engines import lab_folder
from kbench.errors import LabError
from kbench.host import process
from kbench.protocol import (
    HEARTBEAT,
    MOST_OUTPUT_BYTES,
    OUTPUT,
    PROGRESS,
    RUNNING,
    SETTING_UP,
    TOO_MUCH_OUTPUT,
    Readings,
)
from kbench.results import metrics
from kbench.results.records import Value
from kbench.run.job import Job
from kbench.run.machine import Load
from kbench.workloads.registry import OPERATIONS

# On an emulator a time limit is counted in instructions, so that it is the same on every machine.
# The emulator runs about this many in a second.
INSTRUCTIONS_A_SECOND = 50_000_000
# The plugin does not count a program's own instructions, so a script also gets a limit in time.
_EMULATED_SLOWDOWN = 5
_GRACE_S = 2  # lets the lab end a slow script itself, since it can say more about the cause
_SLOW = "If it was only slow, raise the scenario's time_limit."


class Overdue(Exception):
    """An operation passed its limit. Raising this while the engine polls ends the lab."""


class Paused(LabError):
    """The machine was suspended during a timed boot, whose times are therefore void."""


class Deadline:
    """Enforces a point's time limit from outside its lab, by the files that the lab writes."""

    def __init__(self, job: Job, out: Path, load: Load) -> None:
        self._job, self._out, self._load = job, out, load
        self._name, (self._since, _) = "", process.stopwatch().read()
        self._set_up_since: float | None = None
        self._timed = job.harness.engine.timed
        self._limit = job.point.scenario.time_limit * (1 if self._timed else INSTRUCTIONS_A_SECOND)

    def _text(self, name: str) -> str:
        return lab_folder.word(self._out / name)

    def _number(self, name: str) -> int:
        return int(text) if (text := self._text(name)).isdecimal() else 0

    def _watch_scripts(self, now: float) -> None:
        """Raise if a script prints too much, or a set-up is late and the lab has not ended it."""
        with suppress(FileNotFoundError):
            if (self._out / OUTPUT).stat().st_size > MOST_OUTPUT_BYTES:
                raise LabError(*TOO_MUCH_OUTPUT)
        if not (limit_s := self._number(SETTING_UP)):
            return
        if self._set_up_since is None:
            self._set_up_since = now
        allowed_s = limit_s + _GRACE_S if self._timed else _EMULATED_SLOWDOWN * limit_s
        if now - self._set_up_since > allowed_s:
            raise LabError(f"the set-up did not end within its limit of {limit_s} s", _SLOW)

    def require_unbroken(self) -> float:
        """Return the stopwatch's time, or raise Paused if the machine stood still in a timed stage.

        No other stage counts, since many labs that boot at once can keep kbench itself waiting.
        """
        now, _ = process.stopwatch().read()
        if self._timed and (paused_s := self._load.paused_s()):
            cause = f"the machine stood still for {paused_s:.0f} s, so this boot is not kept"
            raise Paused(cause, "Keep it from suspending while it measures.")
        return now

    def poll(self) -> None:
        """Check the operation's limit, except on the host or in an emulator with no plugin."""
        harness, name, now = self._job.harness, self._text(RUNNING), self.require_unbroken()
        if self._job.point.scripts:
            self._watch_scripts(now)
        if name != self._name:
            self._name, self._since = name, now
        if not name or harness.engine.shared or (not self._timed and not harness.has_plugin):
            return
        (self._out / HEARTBEAT).touch()
        spent = now - self._since if self._timed else self._number(PROGRESS)
        seconds = self._job.point.scenario.time_limit
        if name in OPERATIONS and OPERATIONS[name].runs_programs:
            allowed = self._limit + _GRACE_S if self._timed else self._limit
            if spent > allowed or now - self._since > _EMULATED_SLOWDOWN * seconds:
                raise LabError(f"the {name} did not end within its limit of {seconds} s", _SLOW)
        elif spent > self._limit and self._text(RUNNING) == name:
            raise Overdue

    def values(self, readings: Readings) -> list[Value]:
        """Return the values of the operation that passed the limit, and of any not measured."""
        suffix, found = "" if self._timed else "_instructions", []
        for name in self._job.point.operations:
            if not self._timed and not self._job.harness.has_plugin:
                reason = "this QEMU does not load kbench's plugin"
                found.append(metrics.value(name + suffix, None, reason=reason))
            elif name == self._name and name not in readings["operations"]:
                found.append(metrics.value(name + suffix, None, over=self._limit))
            elif name not in readings["operations"]:
                uncounted = "" if self._timed else readings["missing"].get("counts")
                reason = uncounted or f"{self._name} passed its limit before it"
                found.append(metrics.value(name + suffix, None, reason=reason))
        return found
