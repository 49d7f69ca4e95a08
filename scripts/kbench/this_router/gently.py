"""Working on a router that is in service, without getting in its way."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbench.errors import InputError, LabError
from kbench.linux import Failure, bpf, namespaces

_SLICE_S, _REST_S = 0.005, 0.001
_NAMESPACES = Path("/run/netns")
_POWERLESS = "This root lacks that, as in a container: run it on the machine itself."


class OutOfTime(Exception):
    pass


class Pace:
    """Called between system calls. It leaves the CPU after each slice, and keeps the limit."""

    def __init__(self, limit_s: int) -> None:
        self._rested = time.monotonic()
        self._end = self._rested + limit_s

    def __call__(self) -> None:
        if (now := time.monotonic()) > self._end:
            raise OutOfTime
        if now - self._rested > _SLICE_S:
            time.sleep(_REST_S)
            self._rested = time.monotonic()


@contextmanager
def entered(netns: str) -> Iterator[None]:
    """Work in a namespace of `ip netns`, or in this one, and explain what the kernel refuses."""
    if netns and not (re.fullmatch(r"[^/\0]+", netns) and (_NAMESPACES / netns).is_file()):
        raise InputError(f"there is no network namespace {netns!r}", "`ip netns` lists them.")
    if os.geteuid():
        raise LabError("reading a router needs root", "Run it with sudo.")
    Path("/proc/self/oom_score_adj").write_text("1000")  # so that no routing daemon goes first
    try:
        if netns:
            with (_NAMESPACES / netns).open("rb") as file:
                try:
                    namespaces.enter(file.fileno())
                except Failure as error:
                    cause = f"entering {netns} needs root, with CAP_SYS_ADMIN"
                    raise LabError(cause, _POWERLESS) from error
        yield
    except Failure as error:
        remedy = "Use `kbench run --routes` instead."
        if isinstance(error, bpf.Forbidden):
            remedy = f"{_POWERLESS} Before Linux 5.11 it also needs `ulimit -l unlimited`."
        raise LabError(str(error), remedy) from error
