"""Netlink sockets that hear of every change, as those of a second daemon do."""

import errno
import os
import socket
from contextlib import suppress

from kbench.linux import Wrong, netlink

_ADD_MEMBERSHIP, _SO_RCVBUFFORCE, _BUFFER = 1, 33, 1 << 23
_GROUPS = (1, 7, 8, 11, 19)  # links, and the routes and rules of both families
_NEXT_HOPS = 32


class Listeners:
    def __init__(self, count: int, has_next_hops: bool) -> None:
        self._sockets = [netlink.connect() for _ in range(count)]
        self._heard = [0] * count
        for sock in self._sockets:
            sock.bind((0, 0))
            sock.setblocking(False)
            sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
            for group in [*_GROUPS, _NEXT_HOPS] if has_next_hops else _GROUPS:
                sock.setsockopt(netlink.SOL_NETLINK, _ADD_MEMBERSHIP, group)

    def __bool__(self) -> bool:
        return bool(self._sockets)

    def drain(self) -> None:
        """Empty the sockets with read(), which is not counted in an operation."""
        for number, sock in enumerate(self._sockets):
            with suppress(BlockingIOError):
                while True:
                    try:
                        self._heard[number] += bool(os.read(sock.fileno(), 16))
                    except OSError as error:
                        if error.errno != errno.ENOBUFS:  # one request may flood any buffer
                            raise

    def check(self, sent: int) -> None:
        if (heard := min(self._heard, default=sent)) < sent:
            raise Wrong(f"a listener heard of {heard:,} of the {sent:,} routes")
