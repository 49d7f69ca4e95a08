"""The place that operations work in: a fresh namespace, the job's files, and the module."""

import ctypes
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbench.guest import HEARTBEAT, ORDERS, Failure, Lacking, debugfs, quirks
from kbench.guest.interleave import Interleaver
from kbench.guest.listeners import Listeners
from kbench.guest.sysctls import Sysctls
from kbench.linux import bpf_lookup, netlink, procfs
from kbench.protocol import Figures, Memory, Orders

_CLONE_NEWNET = 0x40000000
_GRACE_S = 0.05
_LATEST_FREE_S = 6  # kfree_rcu() holds a batch back for up to five
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter_namespace(fd: int | None = None) -> None:
    """The one that is open as `fd`, or a new one."""
    if _LIBC.unshare(_CLONE_NEWNET) if fd is None else _LIBC.setns(fd, _CLONE_NEWNET):
        raise Failure(f"cannot enter a network namespace: {os.strerror(ctypes.get_errno())}")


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
        self.turns = Interleaver(out)
        self._paused = 0.0
        wanted = self.orders["cpus"]
        self.cpus = sorted(os.sched_getaffinity(0))[:wanted]
        if len(self.cpus) < wanted:
            raise Failure(f"the lab has {len(self.cpus)} of the {wanted} CPUs that it needs")
        os.sched_setaffinity(0, self.cpus[:1])
        folder = debugfs.Folder if self.orders["module"] else debugfs.Absent
        self.module = folder(self.family, self.cpus)
        self.lacks = self.module.lacks() | procfs.lacks()
        if lacking := [self.lacks[name] for name in self.orders["needs"] if name in self.lacks]:
            raise Lacking(lacking[0])
        function = str(self.orders["cover"]["function"])
        if reason := self.module.unavailable().get(function):
            raise Lacking(f"it needs {function}(), and {reason}")
        self.counted = self.orders["counted"] and "counts" not in self.lacks
        sysctls = Sysctls(self.orders["sysctls"], self.orders["shared"])
        netlink.patient = self.family == "ipv6" and "long_sends" in self.lacks
        if "link_numbers" in self.lacks:
            enter_namespace()
            quirks.use_up_numbers(self.orders["links"], self.beat)
        enter_namespace()
        self.route_limit = procfs.route_limit()
        procfs.become_router(self.family)
        self.sock = netlink.connect()
        self.routes = self.held = self.input("routes")  # as inserted, and as they are now
        self.has_next_hops = False  # those of the operations on next hops
        self.other_next_hops: int | None = None
        self.named = 0  # of the plugin's addresses
        self.send(quirks.link_messages(self.orders["links"], self.lacks), "a link or a VRF")
        self.send(self.orders["neighbours"], "a neighbour")
        sysctls.apply()
        self.listeners = Listeners(self.orders["listeners"], "objects" not in self.lacks)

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

    def settle(self) -> None:
        """Let RCU and the workers finish what was left to them."""
        self.module.reset()
        time.sleep(_GRACE_S)
        self.module.reset()

    def outwait_frees(self, always: bool = False) -> None:
        """Sleep until kfree_rcu() has freed all, on a kernel that cannot be told to hurry."""
        if always or ("free_barrier" in self.lacks and "memory" not in self.lacks):
            time.sleep(_LATEST_FREE_S)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """If so ordered. No other thread runs until this one waits, so every boot is the same."""
        if not self.counted:
            yield
            return
        self.settle()
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        self.module.mark_operation(True)
        yield
        self.outwait_frees()
        self.settle()
        self.module.mark_operation(False)
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))

    def after_send(self, _sent: int = 0) -> None:
        """A counted worker lets RCU free here, at the same point in every boot."""
        self.beat()
        if self.counted:
            time.sleep(_GRACE_S)
        if self.listeners:
            started = time.monotonic()
            self.listeners.drain()
            self._paused += time.monotonic() - started

    def clock(self) -> float:
        """It stands still while listeners read, and while other labs have their turns."""
        return time.monotonic() - self._paused - self.turns.waited_s

    def cover(self, destinations: bytes) -> bytes:
        """The answers for an address of every route."""
        if not self.orders["module"]:
            with bpf_lookup.Probe(self.family, self.orders["cover"], self.beat) as probe:
                return probe.answer(bpf_lookup.packed(self.family, destinations))
        debugfs.unspoiled(self.module.run(self.orders["cover"], destinations))
        return self.module.read("answers")

    def forget_clones(self) -> None:
        """Where lookups leave cache entries in the tree, they would be counted as routes."""
        if "bare_lookups" in self.lacks:
            self.module.reset()

    def memory(self) -> Memory:
        if not self.orders["module"] or "memory" in self.lacks:
            return {"slabs": {}, "free_at_hand": 0, "merged": [], "meminfo": {}}
        self.beat()
        self.module.reset()
        return procfs.memory(self.family)

    def shape(self, table: int) -> Figures:
        return procfs.ipv4_shape(table) if self.family == "ipv4" else self.module.tree(table)

    def tree(self) -> str:
        ipv4 = self.family == "ipv4"
        return procfs.ipv4_trie(self.table) if ipv4 else self.module.nodes(self.table)
