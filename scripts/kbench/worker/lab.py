"""The place that operations work in: a fresh namespace, the job's files, and the module."""

import ctypes
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kbench.worker import HEARTBEAT, ORDERS, Failure, debugfs, netlink, procfs
from kbench.worker.protocol import Figures, Memory, Orders
from kbench.worker.turns import Turns

_CLONE_NEWNET = 0x40000000
_GRACE_S = 0.05


class _Heartbeat:
    """Tells the engine that the lab is alive, too seldom to show in a timing."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT)
        self._last = -float("inf")

    def __call__(self, _sent: int = 0) -> None:
        if time.monotonic() - self._last > 1:
            os.pwrite(self._fd, b".", 0)
            self._last = time.monotonic()


class Lab:
    def __init__(self, inputs: Path, out: Path) -> None:
        self._inputs, self.out = inputs, out
        self.orders: Orders = json.loads((inputs / ORDERS).read_text())
        self.family, self.table = self.orders["family"], self.orders["table"]
        self.beat = _Heartbeat(out / HEARTBEAT)
        self.turns = Turns(out)
        self._clock: Callable[[], float] = getattr(time, self.orders["clock"])
        self._paused = 0.0
        wanted = self.orders["cpus"]
        self.cpus = sorted(os.sched_getaffinity(0))[:wanted]
        if len(self.cpus) < wanted:
            raise Failure(f"the lab has {len(self.cpus)} of the {wanted} CPUs that it needs")
        os.sched_setaffinity(0, self.cpus[:1])
        self.module = debugfs.Folder(self.family, self.cpus)
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
            raise Failure(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        procfs.become_router(self.family)
        self.sock = netlink.connect()
        self.routes = self.input("routes")
        self.send(self.orders["links"], "a link or a VRF")

    def input(self, name: str) -> bytes:
        """One of the job's files. One that the job did not need is empty."""
        return path.read_bytes() if (path := self._inputs / name).is_file() else b""

    def send(self, messages: list[str], what: str) -> None:
        for message in messages:
            self.beat()
            try:
                netlink.send(self.sock, bytes.fromhex(message))
            except netlink.Refused as error:
                raise Failure(f"the kernel refused {what}: {error.reason}") from error

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """If so ordered. A thread that is preempted can lose up to a tick of its CPU time."""
        if self.orders["undisturbed"]:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        yield
        if self.orders["undisturbed"]:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))

    def after_send(self, _sent: int) -> None:
        """An undisturbed worker lets RCU free here, at the same point in every boot."""
        if not self.orders["undisturbed"]:
            self.beat()
            return
        # On waking, a thread is charged for the rest of the turn of the one that it displaces.
        started = self.clock()
        self.beat()
        time.sleep(_GRACE_S)
        self._paused += self.clock() - started

    def clock(self) -> float:
        """The ordered one. It stands still for pauses, and while other labs have their turns."""
        return self._clock() - self._paused - self.turns.waited_s

    def memory(self) -> Memory:
        self.beat()
        self.module.reset()
        return procfs.memory(self.family)

    def shape(self, table: int) -> Figures:
        return procfs.ipv4_shape(table) if self.family == "ipv4" else self.module.tree(table)

    def tree(self) -> str:
        ipv4 = self.family == "ipv4"
        return procfs.ipv4_trie(self.table) if ipv4 else self.module.nodes(self.table)
