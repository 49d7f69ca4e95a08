"""What a lab does otherwise on an old kernel. The module's `lacks` file says when."""

import socket
import struct
from collections.abc import Callable

from kbench.guest import MAIN_TABLE, Failure
from kbench.linux import netlink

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
    """The index that a message asks for its new link, if it does."""
    kind, flags, index = _LINK.unpack_from(message)
    return int(index) if kind == _NEW_LINK and flags & _CREATE == _CREATE else 0


def link_messages(messages: list[str], lacks: dict[str, str]) -> list[str]:
    """As this kernel can take them. Where links get an address, its route is taken out again."""
    own = list(map(bytes.fromhex, messages))
    if "link_numbers" in lacks:
        own = [one[:20] + bytes(4) + one[24:] if _numbered(one) else one for one in own]
    if "bare_links" in lacks:
        kept = [one for one in own if _NO_LINK_LOCAL not in one]
        route = struct.pack("=BBxxB7x", socket.AF_INET6, 64, MAIN_TABLE)
        route += _attribute(1, socket.inet_pton(socket.AF_INET6, "fe80::"))
        own = kept + [_message(_DELETE_ROUTE, 0, route)] * (len(own) - len(kept))
    return [one.hex() for one in own]


def use_up_numbers(messages: list[str], beat: Callable[[], None]) -> None:
    """So that the first message's link gets the index that it asks for, in a new namespace.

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
