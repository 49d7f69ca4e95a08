"""Having the kernel receive frames through the module's wire, and keeping those that it sends."""

import fcntl
import socket
import time
from contextlib import ExitStack

from kbench.guest import work
from kbench.guest.lab import Lab
from kbench.linux import netlink
from kbench.protocol import joined_file, split_file

_LARGEST_FRAME = 1 << 12
_FOR_WORK_S = 0.3


def open_wire(lab: Lab, port: int) -> None:
    """Open a socket as well, to which the ICMP errors that quote its port are given."""
    with ExitStack() as stack:
        lab.wire = stack.enter_context(lab.module.wire())
        family = socket.AF_INET if lab.family == "ipv4" else socket.AF_INET6
        stack.enter_context(socket.socket(family, socket.SOCK_DGRAM)).bind(("", port))
        lab.with_wire = stack.pop_all()


def exchange(lab: Lab, file: str, messages: str, wait_s: float) -> work.Work:
    """Queue the frames. The work sends any netlink messages, has the frames received, and waits."""
    wire, requests = lab.wire, lab.input(messages)
    assert wire
    for frame in split_file(lab.input(file)):
        wire.write(frame)
        lab.beat()

    def do() -> None:
        if requests:
            netlink.send_all(lab.sock, requests)
            time.sleep(_FOR_WORK_S)  # that they leave to a workqueue
        fcntl.ioctl(wire, 0)
        if wait_s:
            time.sleep(wait_s)

    return work.timed(lab, do)


def count_replies(lab: Lab, messages: list[str], having: str) -> int:
    """Send netlink requests, and count the replies that hold some bytes. All are hexadecimal."""
    found = 0
    for message in messages:
        lab.sock.send(bytes.fromhex(message))
        if bytes.fromhex(having) in lab.sock.recv(_LARGEST_FRAME):
            found += 1
    return found


def close_wire(lab: Lab, name: str) -> None:
    wire = lab.wire
    assert wire
    with lab.with_wire:
        lab.outputs[f"{name}.frames"] = joined_file(iter(lambda: wire.read(_LARGEST_FRAME), b""))
