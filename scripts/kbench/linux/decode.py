"""Taking the kernel's netlink replies apart."""

import struct
from collections.abc import Iterable, Iterator

from kbench.linux import uapi

_HEADER, _ATTRIBUTE = struct.Struct("=IH10x"), struct.Struct("=HH")


def bodies(replies: Iterable[bytes]) -> Iterator[bytes]:
    """Yield what follows the header of each message, but for netlink's own messages."""
    for reply in replies:
        start = 0
        while start < len(reply):
            size, kind = _HEADER.unpack_from(reply, start)
            if kind >= uapi.NLMSG_MIN_TYPE:
                yield reply[start + _HEADER.size : start + size]
            start += size + 3 & ~3


def attributes(body: bytes, start: int) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the value of each attribute from `start` on."""
    while start < len(body):
        size, kind = _ATTRIBUTE.unpack_from(body, start)
        yield kind, body[start + _ATTRIBUTE.size : start + size]
        start += size + 3 & ~3
