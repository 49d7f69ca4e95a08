"""A table's life: inserted, dumped, churned and deleted. Times are in seconds."""

import functools
import resource
import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kbench.worker import Failure, children, netlink

_Beat = Callable[..., None]

_TENTHS = 10
_RTM_DELROUTE, _RTM_GETROUTE, _RTA_TABLE = 25, 26, 15
_NLM_F_REQUEST, _NLM_F_DUMP = 1, 0x300
_NETLINK_GET_STRICT_CHK = 12
_DONE = struct.pack("=IH", 20, 3)  # how NLMSG_DONE starts
_FAMILY_AT = 16
_CHURN_BURST, _CHURN_PAUSE_S = 100, 0.001


def _system_s() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_stime


def _write(messages: memoryview, beat: _Beat, wait: children.Wait) -> tuple[list[float], float]:
    """When it started and when each tenth was in, and its system time."""
    with netlink.connect() as sock:
        wait(None)
        system_s, moments = _system_s(), [time.monotonic()]
        for tenth in netlink.split(messages, _TENTHS):
            netlink.send_all(sock, tenth, beat)
            moments.append(time.monotonic())
        return moments, _system_s() - system_s


def insert(messages: bytes, cpus: list[int], beat: _Beat) -> dict[str, Any]:
    """A writer on each CPU takes an equal share. A tenth ends when the last has sent its own."""
    own, *shares = netlink.split(memoryview(messages), len(cpus))
    with ExitStack() as stack:
        helpers = [
            stack.enter_context(children.child(cpu, functools.partial(_write, share, beat)))
            for cpu, share in zip(cpus[1:], shares, strict=True)
        ]
        for helper in helpers:
            helper.call()
        writers = [_write(own, beat, lambda _: True), *(helper.result() for helper in helpers)]
    starts, *ends = zip(*(moments for moments, _ in writers), strict=True)
    return {
        "tenths_at_s": [max(end) - min(starts) for end in ends],
        "system_s": sum(system_s for _, system_s in writers),
    }


def dump(messages: bytes, number: int, beat: _Beat) -> float:
    """The time spent asking and receiving. Counting the routes is left out of it."""
    in_table = struct.pack("=HHI", 8, _RTA_TABLE, number)
    flags = _NLM_F_REQUEST | _NLM_F_DUMP
    request = struct.pack("=IHH8xB11x", 36, _RTM_GETROUTE, flags, messages[_FAMILY_AT]) + in_table
    buffer, routes = bytearray(1 << 16), 0
    with netlink.connect() as sock:
        sock.setsockopt(netlink.SOL_NETLINK, _NETLINK_GET_STRICT_CHK, 1)
        started = time.monotonic()
        sock.send(request)
        spent = time.monotonic() - started
        while True:
            started = time.monotonic()
            size = sock.recv_into(buffer)
            spent += time.monotonic() - started
            netlink.raise_any_error(buffer[:size])
            routes += buffer.count(in_table, 0, size)
            if buffer.startswith(_DONE, size - 20):
                break
            beat()
    if routes < (sent := netlink.count(messages)):
        raise Failure(f"the kernel dumped {routes:,} of the {sent:,} routes")
    return spent


def _withdrawals(messages: bytes) -> bytearray:
    """The same messages, with another type and only NLM_F_REQUEST. x86 is little-endian."""
    count = netlink.count(messages)
    changed, size = bytearray(messages), len(messages) // count
    changed[4::size], changed[7::size] = bytes([_RTM_DELROUTE]) * count, bytes(count)
    return changed


def delete(messages: bytes, beat: _Beat) -> float:
    """One by one, in the order that they came in."""
    withdrawals = _withdrawals(messages)
    with netlink.connect() as sock:
        started = time.monotonic()
        netlink.send_all(sock, withdrawals, beat)
        return time.monotonic() - started


def _churn(sock: socket.socket, messages: bytes, rate: int, wait: children.Wait) -> float:
    """Withdraws the routes and announces them again, until called. Returns updates a second."""
    cycle = memoryview(_withdrawals(messages) + messages)
    length = netlink.count(cycle)
    size, sent, started = len(cycle) // length, 0, time.monotonic()
    while True:
        first = sent % length
        due = min(int(rate * (time.monotonic() - started)) - sent, _CHURN_BURST, length - first)
        netlink.send_all(sock, cycle[first * size : (first + due) * size])
        sent += due
        if wait(0 if due else _CHURN_PAUSE_S):
            break
    reached = sent / (time.monotonic() - started)
    if sent % length:
        netlink.send_all(sock, cycle[sent % length * size :])
    return reached


@contextmanager
def churn(messages: bytes, rate: int, cpu: int) -> Iterator[dict[str, str]]:
    """On the way out the table is whole again, and what was yielded holds the rate reached."""
    reached: dict[str, str] = {}
    with netlink.connect() as sock:
        work = functools.partial(_churn, sock, messages, rate)
        with children.child(cpu, work) as writer:
            yield reached
            writer.call()
            reached["churn_rate"] = f"{writer.result():.1f}"
