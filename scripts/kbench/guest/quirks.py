"""Workarounds for kernels older than 5.10. The module's `lacks` file says which are needed."""

import socket
import struct
from collections.abc import Callable

from kbench.linux import MAIN_TABLE, Failure, netlink

_NEW_LINK, _DELETE_ROUTE = 16, 25
_REQUEST, _CREATE = 0x1, 0x600
_HEADER = struct.Struct("=IHH8x")
_LINK = struct.Struct("=4xHH8x4xi")  # a message's type and flags, and its link's index
_NO_LINK_LOCAL = struct.pack("=HHB", 5, 8, 1)  # IFLA_INET6_ADDR_GEN_MODE, set to none


def _message(kind: int, flags: int, body: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags) + body


def _attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def _numbered(message: bytes) -> int:
    """Return the index that a message asks for its new link, or 0."""
    kind, flags, index = _LINK.unpack_from(message)
    return int(index) if kind == _NEW_LINK and flags & _CREATE == _CREATE else 0


def link_messages(messages: list[str], missing: dict[str, str]) -> list[str]:
    """Rewrite messages for this kernel. Where links get an address, remove its route again."""
    own = list(map(bytes.fromhex, messages))
    if "link_numbers" in missing:
        own = [msg[:20] + bytes(4) + msg[24:] if _numbered(msg) else msg for msg in own]
    if "bare_links" in missing:
        kept = [msg for msg in own if _NO_LINK_LOCAL not in msg]
        route = struct.pack("=BBxxB7x", socket.AF_INET6, 64, MAIN_TABLE)
        route += _attribute(1, socket.inet_pton(socket.AF_INET6, "fe80::"))
        own = kept + [_message(_DELETE_ROUTE, 0, route)] * (len(own) - len(kept))
    return [msg.hex() for msg in own]


def use_up_numbers(messages: list[str], beat: Callable[[], None]) -> None:
    """Make links until the next one, in a new namespace, gets the first message's index.

    All namespaces draw on one series. This makes links in the caller's, which is then left.
    """
    wanted = _numbered(bytes.fromhex(messages[0]))
    last = max(index for index, _ in socket.if_nameindex())
    if (spare := wanted - last - 2) < 0:  # the new namespace's loopback takes one
        raise Failure(f"this kernel numbers its links itself, and is already past {wanted}")
    add = _message(_NEW_LINK, _CREATE, bytes(16) + _attribute(18, _attribute(1, b"dummy")))
    with netlink.connect() as sock:
        for _ in range(spare):
            beat()
            netlink.send(sock, add)
