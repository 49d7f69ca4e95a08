"""Work in other processes, each pinned to a CPU."""

import json
import os
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kbench.linux import Failure

# Waits up to so many seconds, or for ever, and says whether the parent has called.
Wait = Callable[[float | None], bool]


class Child:
    def __init__(self, call_fd: int, result_fd: int) -> None:
        self._call_fd, self._result_fd = call_fd, result_fd

    def call(self) -> None:
        os.write(self._call_fd, b".")

    def result(self) -> Any:
        """Return what its work returned, or raise why that failed."""
        if not (text := os.read(self._result_fd, select.PIPE_BUF)):
            raise Failure("a writer died: the lab may be out of memory")
        value, error = json.loads(text)
        if error:
            raise Failure(f"in a writer, {error}")
        return value


def _live(
    cpu: int, work: Callable[[Wait], Any], call_fd: int, result_fd: int, ready_fd: int
) -> None:
    is_ready = False

    def wait(seconds: float | None) -> bool:
        nonlocal is_ready
        if not is_ready:
            is_ready = bool(os.write(ready_fd, b"."))
        return bool(select.select([call_fd], [], [], seconds)[0])

    try:
        os.sched_setaffinity(0, [cpu])
        result = work(wait), ""
    except (Failure, OSError) as error:
        result = None, str(error)
    os.write(result_fd, json.dumps(result).encode())


@contextmanager
def child(cpu: int, work: Callable[[Wait], Any]) -> Iterator[Child]:
    """Yields once `work` first waits, so that a new process's page faults are behind it."""
    (call_in, call_out), (result_in, result_out), (ready_in, ready_out) = (
        os.pipe() for _ in range(3)
    )
    if not (pid := os.fork()):
        try:
            _live(cpu, work, call_in, result_out, ready_out)
        finally:
            os._exit(0)
    os.close(result_out)
    os.close(ready_out)
    try:
        os.read(ready_in, 1)
        yield Child(call_out, result_in)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        for fd in (call_in, call_out, result_in, ready_in):
            os.close(fd)
