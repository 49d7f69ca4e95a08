"""Child processes that never outlive the code that started them."""

import functools
import os
import signal
import subprocess
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kbench.errors import KbenchError, LabError
from kbench.host import reaper

Command = Sequence[str | Path]

_LONGEST_GAP_S = 3  # between two looks at the clock, on a machine that is only busy
_TAIL_BYTES = 16 << 10

# Ctrl-C reaches only the main thread, which sets this for the others.
interrupted = threading.Event()


class _Stopwatch:
    """Counts the seconds in which this process ran apart from those in which it was paused."""

    def __init__(self) -> None:
        self._lock, self._last = threading.Lock(), time.clock_gettime(time.CLOCK_BOOTTIME)
        self._awake_s = self._paused_s = 0.0
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while True:
            time.sleep(_LONGEST_GAP_S / 4)
            self.read()

    def read(self) -> tuple[float, float]:
        """Return the seconds awake, and those in which the machine was suspended or we stopped."""
        with self._lock:
            last, self._last = self._last, time.clock_gettime(time.CLOCK_BOOTTIME)
            if (gap := self._last - last) > _LONGEST_GAP_S:
                self._paused_s += gap
            else:
                self._awake_s += gap
            return self._awake_s, self._paused_s


stopwatch = functools.cache(_Stopwatch)


@contextmanager
def group(
    command: Command, grace_s: float = 5, **options: Any
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start `command` in a process group of its own, and end the whole group on the way out."""
    options.setdefault("stdin", subprocess.DEVNULL)
    child = subprocess.Popen(command, start_new_session=True, **options)
    gently = f"kill -TERM -{child.pid} && sleep 0.5; " if grace_s else ""
    with reaper.undoing("sh", "-c", f"{gently}kill -KILL -{child.pid}"):
        try:
            yield child
        finally:
            # SIGTERM first: make deletes its half-written targets, and perf finishes its file.
            for signum, seconds in ((signal.SIGTERM, grace_s), (signal.SIGKILL, 5)):
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(child.pid, signum)
                    child.wait(seconds)


def wait(
    child: "subprocess.Popen[bytes]", keep_waiting: Callable[[], bool], every_s: float = 0.2
) -> int | None:
    """Return the exit status, or None once `keep_waiting`, which is called so often, is false."""
    ended = threading.Thread(target=child.wait, daemon=True)
    ended.start()
    while True:
        ended.join(every_s)
        if not ended.is_alive():
            return child.returncode
        if interrupted.is_set():
            raise KeyboardInterrupt
        if not keep_waiting():
            return None


def output(command: Command, feed: bytes = b"", **options: Any) -> str:
    """Return what `command` prints. If it fails, raise CalledProcessError with its stderr."""
    pipe = subprocess.PIPE
    with group(command, stdin=pipe, stdout=pipe, stderr=pipe, **options) as child:
        out, err = child.communicate(feed)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command, None, os.fsdecode(err))
    return os.fsdecode(out)


def can_move() -> bool:
    """Return whether `move` can find a process's children, which needs CONFIG_PROC_CHILDREN."""
    return Path("/proc/thread-self/children").exists()


def move(pid: int, cpu: int) -> None:
    """Pin a process to `cpu`, with all its threads and descendants."""
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(ProcessLookupError, FileNotFoundError):  # it has ended
            os.sched_setaffinity(int(task.name), [cpu])
            for child in (task / "children").read_text().split():
                move(int(child), cpu)


def explained(error: Exception) -> KbenchError:
    """Return `error` as a KbenchError, with a general remedy if a tool or the system failed."""
    if isinstance(error, subprocess.CalledProcessError):
        remedy = "`kbench doctor` may say why."
        return LabError(f"{error.cmd[0]} failed", remedy, error.stderr or "")
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        remedy = "Check that there is room and permission; `kbench cache prune` frees space."
        return LabError(f"{place}{error.strerror or error}", remedy)
    if isinstance(error, KbenchError):
        return error
    return LabError(
        "kbench has a bug", "Please report it.", "".join(traceback.format_exception(error))
    )


def tail(log: Path, lines: int = 25) -> str:
    """Return the last lines of a log, which may be too large to read whole."""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        end = file.read(_TAIL_BYTES).decode(errors="replace")
    return "\n".join(end.strip().splitlines()[-lines:])
