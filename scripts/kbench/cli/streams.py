"""Standard output and error that outlast their readers."""

import io
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Pipe(io.FileIO):
    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def outlast_readers() -> None:
    """After `| head`, a command still ends with its own status. Libraries would make it 1."""
    for name in ("stdout", "stderr"):
        if old := getattr(sys, name):
            buffer = io.BufferedWriter(_Pipe(old.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(buffer, old.encoding, old.errors, None, True))
