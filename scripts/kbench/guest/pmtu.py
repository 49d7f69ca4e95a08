"""IPv6's cached exceptions, made as on a real host: by ICMPv6 "packet too big".

The namespace sends them to itself, over its own loopback link.
"""

import socket
import struct

from kbench.guest.lab import Lab
from kbench.linux import Failure, netlink, procfs

_TOO_BIG, _ECHO_REQUEST, _MTU = 2, 128, 1400


def check_count(wanted: int) -> None:
    if (held := procfs.exception_count()) != wanted:
        raise Failure(f"the kernel holds {held:,} of the {wanted:,} exceptions: use more routes")


def make_exceptions(lab: Lab, file: str, source: str, loopback: list[str]) -> None:
    """Create the exceptions. `loopback` has the messages that take lo up and down."""
    sock, destinations = lab.sock, lab.input(file)
    # The error quotes an echo request, for which the kernel looks for no socket.
    head = struct.pack("!BxxxIIHBx", _TOO_BIG, _MTU, 6 << 28, 8, socket.IPPROTO_ICMPV6)
    head += socket.inet_pton(socket.AF_INET6, source)
    echo = struct.pack("!B7x", _ECHO_REQUEST)
    up, down = map(bytes.fromhex, loopback)
    netlink.send(sock, up)
    with socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6) as icmp:
        icmp.connect(("::1", 0))
        for start in range(0, len(destinations), 16):
            icmp.send(head + destinations[start : start + 16] + echo)
            icmp.recv(1)  # it has arrived, so the queue never overflows
            lab.beat()
    netlink.send(sock, down)  # or ::1 would stay in the local table
    check_count(len(destinations) // 16)
