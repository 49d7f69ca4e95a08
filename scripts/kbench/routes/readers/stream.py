"""A file's bytes, decompressed by content, with a guard against cuts and bombs."""

import io
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from kbench.errors import InputError
from kbench.host import paths
from kbench.routes.readers.collector import Unreadable

MAX_EXPANSION = 500
_FREE_BYTES = 16 << 20  # a small file may expand by any factor
_SIP_BYTES = 128 << 10
_AGAIN = "Download or copy it again."
_PACKERS = {b"\x1f\x8b": "gzip", b"BZ": "bzip2", b"\xfd7": "xz", b"\x28\xb5": "zstd"}


class _Counted(io.RawIOBase):
    """Counts the bytes read, and hides the name from xopen, which trusts a suffix over content."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self.count += len(data)
        return len(data)


class _Sipped(io.BufferedReader):
    """Limits each read. A decompressor that read far ahead would raise a bomb's allowance early."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size if size is None else min(size, _SIP_BYTES))

    def readinto(self, buffer: Any, /) -> int:
        return super().readinto(memoryview(buffer)[:_SIP_BYTES])


class _Guarded(_Counted):
    def __init__(self, file: IO[bytes], source: _Counted) -> None:
        super().__init__(file)
        self._source = source

    def readinto(self, buffer: Any) -> int:
        try:
            size = super().readinto(buffer)
        except EOFError as error:
            raise self._refusal("the compressed data is cut short", _AGAIN) from error
        except Exception as error:  # each decompressor has a class of its own
            raise self._refusal(f"the data is damaged ({error})", _AGAIN) from error
        # bzip2 and xz stop without a word at a later stream whose start is damaged.
        if not size and self._source.read(1):
            raise self._refusal("the data is damaged: it goes on past its end", _AGAIN)
        if self.count > max(_FREE_BYTES, MAX_EXPANSION * self._source.count):
            cause = f"it expands more than {MAX_EXPANSION} times, which is the limit"
            raise self._refusal(cause, "If it really is a table, decompress it first.")
        return size

    def _refusal(self, cause: str, remedy: str) -> Unreadable:
        return Unreadable(cause, remedy, f"offset {self._source.count}")


def _extraction(extractor: str, file: Path | None, magic: bytes) -> str:
    """Return a command line that filters a file. It writes no file, so it can replace none."""
    stages = [f"{_PACKERS[magic]} -dc"] if magic in _PACKERS else []
    stages.append(extractor)
    if file:
        stages[0] += f" < {shlex.quote(str(file))}"
    return " | ".join(stages)


@contextmanager
def opened(path: str, peek_bytes: int, shown_as: str = "") -> Iterator[io.BufferedReader]:
    """Open a file, or stdin for `-`, decompressed. A first peek() gives `peek_bytes`, or all.

    Whatever goes wrong within becomes an InputError that names the file.
    """
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else paths.typed(path).open("rb") as file:
            source = _Counted(file)
            packed = _Sipped(source)
            magic = packed.peek(2)[:2]
            with xopen(packed, "rb", threads=0) as plain:
                yield io.BufferedReader(_Guarded(plain, source), peek_bytes)
    except Unreadable as error:
        place = ", ".join(filter(None, [shown_as or path, error.where]))
        remedy = error.remedy
        if error.extractor:
            kept = None if path == "-" or shown_as else paths.typed(path)
            remedy += f"\n    {_extraction(error.extractor, kept, magic)}"
        raise InputError(f"{place}: {error.cause}", remedy) from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}", "Name a file that you can read.") from error


def decoded(file: io.BufferedReader | io.BytesIO) -> io.TextIOWrapper:
    """Return the file as text, with no byte-order mark, and any line ending as a newline."""
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="replace")
