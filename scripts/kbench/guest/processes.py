"""The processes of a lab that runs scripts: following them, bounding them, and stopping them."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kbench.guest.lab import Lab, Unavailable

MOST = 500  # that scripts may have at once, with their threads

_PR_SET_CHILD_SUBREAPER = 36
_SPARE = 100  # so that the limit is seen to be passed before a fork fails
_LIBC = ctypes.CDLL(None)


class Process(NamedTuple):
    name: str
    parent: int
    session: int


def count() -> int:
    """Return the number of all threads, the kernel's own among them."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def bound() -> None:
    """Make forks fail soon after the limit. On uml, each is a process of the machine itself."""
    Path("/proc/sys/kernel/threads-max").write_text(str(count() + MOST + _SPARE))


def limit() -> int:
    """Return the `count` that scripts may not pass."""
    return int(Path("/proc/sys/kernel/threads-max").read_text()) - _SPARE


def living() -> list[Process]:
    """List the processes. One that ends meanwhile may have left a child, so that is sought too."""
    found, seen = [], set[str]()
    while new := {name for name in os.listdir("/proc") if name.isdecimal()} - seen:  # noqa: PTH208
        seen |= new
        for pid in sorted(new, key=int):
            with suppress(FileNotFoundError, ProcessLookupError):
                stat = Path("/proc", pid, "stat").read_text(errors="replace")
                name, _, rest = stat.partition("(")[2].rpartition(")")
                state, parent, _, session = rest.split()[:4]
                if state != "Z":
                    found.append(Process(name, int(parent), int(session)))
    return found


@contextmanager
def adopting_orphans() -> Iterator[None]:
    """Become the parent of each descendant that loses its own, so that all can be waited for."""
    if _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise Unavailable("it must wait for a script's background work, which needs Linux 3.4")
    try:
        yield
    finally:
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@contextmanager
def ahead_of_children() -> Iterator[tuple[int, os.sched_param]]:
    """Run before any child, however many are busy. Yield the scheduling that they should get."""
    usual = os.sched_getscheduler(0), os.sched_getparam(0)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(usual[1].sched_priority + 1))
    try:
        yield usual
    finally:
        os.sched_setscheduler(0, *usual)


def stop_all(lab: Lab) -> None:
    """Stop every other program of a booted lab that has failed, so that it can halt.

    They are not killed, since User-mode Linux 6.12 panics if a process dies while it forks.
    """
    assert not lab.job["shared"]
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGSTOP)
    bound()  # the lab's init must fork to halt
