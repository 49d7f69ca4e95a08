"""A writer on another CPU, which changes the table at a given rate or between batches."""

import functools
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kbench.guest import children, debugfs
from kbench.linux import netlink

_CHURN_BURST, _CHURN_PAUSE_S = 100, 0.001


def _churn(sock: socket.socket, messages: bytes, rate: int, wait: children.Wait) -> float:
    """Withdraws the routes and announces them again, until called. Returns updates a second."""
    cycle = memoryview(netlink.withdrawals(messages) + messages)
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
def writer(messages: bytes, rate: int, cpu: int) -> Iterator[dict[str, str]]:
    """Run the writer. On exit the table is restored, and the yielded value holds the rate."""
    reached: dict[str, str] = {}
    with netlink.connect() as sock:
        work = functools.partial(_churn, sock, messages, rate)
        with children.child(cpu, work) as child:
            yield reached
            child.call()
            reached["churn_rate"] = f"{child.result():.1f}"


def _take_turns(module: debugfs.Folder, cycle: list[bytes], wait: children.Wait) -> None:
    """Send a message in each turn, and then the rest of the cycle, which restores the table."""
    sent = 0
    with netlink.connect() as sock, module.turns() as turns:
        wait(0)
        while turns.read(1):
            netlink.send(sock, cycle[sent % len(cycle)])
            sent += 1
        for message in cycle[sent % len(cycle) or len(cycle) :]:
            netlink.send(sock, message)


@contextmanager
def taking_turns(module: debugfs.Folder, changes: list[str], cpu: int) -> Iterator[None]:
    """Run a writer for one of the module's runs. `changes` are hexadecimal netlink messages."""
    work = functools.partial(_take_turns, module, list(map(bytes.fromhex, changes)))
    with children.child(cpu, work) as child:
        yield
        child.result()
