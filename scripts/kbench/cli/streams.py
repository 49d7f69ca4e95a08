"""Standard output and error that keep working after their reader closes the pipe."""

import io
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_NAMES = {1: "standard output", 2: "standard error"}


class _Pipe(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes
        except OSError as error:
            with suppress(OSError):  # or Python's last flush would fail in the same way
                os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            raise OSError(error.errno, error.strerror, _NAMES[self.fileno()]) from None


def ignore_broken_pipes() -> None:
    """Make standard output and error ignore a closed pipe.

    Otherwise `kbench ... | head` would exit with 1, which means a regression.
    """
    for name in ("stdout", "stderr"):
        if old := getattr(sys, name):
            buffer = io.BufferedWriter(_Pipe(old.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, old.encoding, old.errors, None, True))
