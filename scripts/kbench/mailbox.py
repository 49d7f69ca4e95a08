"""Files in a piece of memory that kbench and a sealed lab share.

The memory starts with the offset at which the last whole file ends. Each file is the lengths of
its name and of its content, and then those two. A later file replaces an earlier of its name.
"""

import mmap
import struct
from collections.abc import Iterator

_END, _LENGTHS = struct.Struct("=Q"), struct.Struct("=QQ")


class Mailbox:
    def __init__(self, memory: mmap.mmap, start: int, size: int) -> None:
        self._memory, self._start, self._limit = memory, start, start + size
        self._read_to = self._written_to = start + _END.size

    def put(self, name: str, content: bytes) -> None:
        parts = _LENGTHS.pack(len(name.encode()), len(content)), name.encode(), content
        if self._written_to + sum(map(len, parts)) > self._limit:
            raise MemoryError(f"{name} does not fit in the lab's mailbox")
        for part in parts:
            self._memory[self._written_to : self._written_to + len(part)] = part
            self._written_to += len(part)
        _END.pack_into(self._memory, self._start, self._written_to)

    def take(self) -> Iterator[tuple[str, bytes]]:
        """Yield the files that have come since the last call."""
        (end,) = _END.unpack_from(self._memory, self._start)
        while self._read_to < min(end, self._limit):
            name_length, length = _LENGTHS.unpack_from(self._memory, self._read_to)
            name_at = self._read_to + _LENGTHS.size
            content_at = name_at + name_length
            self._read_to = content_at + length
            yield (
                self._memory[name_at:content_at].decode(),
                self._memory[content_at : self._read_to],
            )


def both(memory: mmap.mmap) -> tuple[Mailbox, Mailbox]:
    """Return the mailbox that leads into the lab, and the one that leads out."""
    half = len(memory) // 2
    return Mailbox(memory, 0, half), Mailbox(memory, half, half)
