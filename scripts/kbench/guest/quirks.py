"""Workarounds for kernels older than 5.10. The module's `lacks` file says which are needed."""

import socket
import struct
from collections.abc import Callable

from kbench.linux import MAIN_TABLE, Failure, encode, netlink, uapi

_LINK = struct.Struct("=4xHH8x4xi")  # a message's type and flags, and its link's index


def _numbered(message: bytes) -> int:
    """Return the index that a message asks for its new link, or 0."""
    kind, flags, index = _LINK.unpack_from(message)
    return int(index) if kind == uapi.RTM_NEWLINK and flags & encode.CREATE == encode.CREATE else 0


def link_messages(messages: list[str], missing: dict[str, str]) -> list[str]:
    """Rewrite messages for this kernel. Where links get an address, remove its route again."""
    own = list(map(bytes.fromhex, messages))
    if "link_numbers" in missing:
        own = [msg[:20] + bytes(4) + msg[24:] if _numbered(msg) else msg for msg in own]
    if "bare_links" in missing:
        kept = [msg for msg in own if encode.NO_LINK_LOCAL not in msg]
        route = encode.route_header(socket.AF_INET6, dst_len=64, table=MAIN_TABLE)
        route += encode.attribute(uapi.RTA_DST, socket.inet_pton(socket.AF_INET6, "fe80::"))
        deletion = encode.message(uapi.RTM_DELROUTE, route, encode.REQUEST)
        own = kept + [deletion] * (len(own) - len(kept))
    return [msg.hex() for msg in own]


def use_up_numbers(messages: list[str], beat: Callable[[], None]) -> None:
    """Make links until the next one, in a new namespace, gets the first message's index.

    All namespaces draw on one series. This makes links in the caller's, which is then left.
    """
    wanted = _numbered(bytes.fromhex(messages[0]))
    last = max(index for index, _ in socket.if_nameindex())
    if (spare := wanted - last - 2) < 0:  # the new namespace's loopback takes one
        raise Failure(f"this kernel numbers its links itself, and is already past {wanted}")
    info = encode.attribute(uapi.IFLA_LINKINFO, encode.attribute(uapi.IFLA_INFO_KIND, b"dummy"))
    add = encode.message(uapi.RTM_NEWLINK, encode.link_header() + info)
    with netlink.connect() as sock:
        for _ in range(spare):
            beat()
            netlink.send(sock, add)
