"""Cleans up after a kbench that was killed before it could do so itself.

kbench tells a small second process what would have to be undone, through a pipe. When the pipe
closes, however that comes about, that process undoes what is left. It is this file, run as a
script, so it imports only the standard library.
"""

import functools
import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_numbers = itertools.count()
_lock = threading.Lock()


@functools.cache
def _reaper() -> "subprocess.Popen[bytes]":
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=nowhere,
        stderr=nowhere,
        start_new_session=True,
    )


def _tell(number: int, command: tuple[str, ...]) -> None:
    with _lock, suppress(BrokenPipeError):
        if pipe := _reaper().stdin:
            pipe.write(json.dumps([number, command]).encode() + b"\n")


@contextmanager
def undoing(*command: str) -> Iterator[None]:
    """Have the reaper run `command` if kbench dies in this block. The latest block goes first."""
    _tell(number := next(_numbers), command)
    try:
        yield
    finally:
        _tell(number, ())


def _serve() -> None:
    pending = {}
    for line in sys.stdin:
        with suppress(ValueError):  # the last may be cut
            number, command = json.loads(line)
            pending[number] = command
            if not command:
                del pending[number]
    for command in reversed(pending.values()):
        with suppress(OSError):
            subprocess.call(command)


if __name__ == "__main__":
    _serve()
