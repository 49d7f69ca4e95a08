"""What is measured. An operation prepares, does its work by a clock that it is given, and checks.

It does not know what the clock counts: the instrument that chose the clock does.
"""

import functools
import resource
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from typing import Generic, TypeVar

from kbench.worker import Failure, children, netlink, procfs
from kbench.worker.lab import Lab
from kbench.worker.protocol import Cost

Clock = Callable[[], float]
_Found = TypeVar("_Found")

_TENTHS = 10
_RTM_GETROUTE, _RTA_TABLE = 26, 15
_NLM_F_REQUEST, _NLM_F_DUMP = 1, 0x300
_NETLINK_GET_STRICT_CHK = 12
_DONE = struct.pack("=IH", 20, 3)  # how NLMSG_DONE starts
_FAMILY_AT = 16


class Operation(ABC, Generic[_Found]):
    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def do(self, clock: Clock) -> _Found: ...

    @abstractmethod
    def check(self) -> None:
        """Raise Failure, or leave the evidence for a check outside the lab."""

    def perform(self, clock: Clock) -> _Found:
        self.lab.beat()
        self.prepare()
        turns = self.lab.turns
        turns.next_stage()
        found = self.do(clock)
        turns.next_stage()
        self.check()
        return found


class _Counted(Operation[Cost]):
    """One that changes the kernel's count of routes."""

    sign: int

    @property
    def _takes_turns(self) -> bool:
        """Not beside other writers, nor in a table so small that a tenth is less than one send."""
        orders = self.lab.orders
        return orders["writers"] == 1 and orders["entries"] >= _TENTHS * netlink.MESSAGES_PER_SEND

    def _give_way(self, tenth: int) -> None:
        if tenth and self._takes_turns:
            self.lab.turns.give_way(tenth / _TENTHS)

    def prepare(self) -> None:
        self._before = procfs.route_count(self.lab.family, self.lab.table)

    def check(self) -> None:
        lab, entries = self.lab, self.lab.orders["entries"]
        others = self._before - (entries if self.sign < 0 else 0)
        procfs.check_count(lab.family, others, entries if self.sign > 0 else 0, lab.table)


def _system_s() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_stime


class Insert(_Counted):
    """A writer on each CPU takes an equal share. A tenth lasts until the slowest has sent its."""

    sign = 1

    def _write(
        self, clock: Clock, messages: memoryview, wait: children.Wait
    ) -> tuple[list[float], float]:
        """When it started and when each tenth was in, and its system time."""
        tenths = netlink.split(messages, _TENTHS)
        with netlink.connect() as sock:
            wait(None)
            system_s, moments = 0.0, [clock()]
            for number, tenth in enumerate(tenths):
                self._give_way(number)
                system_s -= _system_s()
                netlink.send_all(sock, tenth, self.lab.after_send)
                system_s += _system_s()
                moments.append(clock())
            return moments, system_s

    def do(self, clock: Clock) -> Cost:
        cpus = self.lab.cpus[: self.lab.orders["writers"]]
        own, *shares = netlink.split(memoryview(self.lab.routes), len(cpus))
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(children.child(cpu, functools.partial(self._write, clock, one)))
                for cpu, one in zip(cpus[1:], shares, strict=True)
            ]
            for helper in helpers:
                helper.call()
            writers = [self._write(clock, own, lambda _: True), *(one.result() for one in helpers)]
        starts, *ends = zip(*(moments for moments, _ in writers), strict=True)
        moments = [min(starts), *map(max, ends)]
        return {
            "total": moments[-1] - moments[0],
            "tenths": [end - start for start, end in pairwise(moments)],
            "system": sum(system_s for _, system_s in writers),
        }


class Dump(Operation[Cost]):
    """The cost is that of asking and receiving. Counting the routes is left out of it."""

    def prepare(self) -> None:
        self._in_table = struct.pack("=HHI", 8, _RTA_TABLE, self.lab.table)
        flags, family = _NLM_F_REQUEST | _NLM_F_DUMP, self.lab.routes[_FAMILY_AT]
        self._request = struct.pack("=IHH8xB11x", 36, _RTM_GETROUTE, flags, family) + self._in_table
        self._routes = 0

    def do(self, clock: Clock) -> Cost:
        buffer = bytearray(1 << 16)
        with netlink.connect() as sock:
            sock.setsockopt(netlink.SOL_NETLINK, _NETLINK_GET_STRICT_CHK, 1)
            started = clock()
            sock.send(self._request)
            spent = clock() - started
            while True:
                started = clock()
                size = sock.recv_into(buffer)
                spent += clock() - started
                netlink.raise_any_error(buffer[:size])
                self._routes += buffer.count(self._in_table, 0, size)
                if buffer.startswith(_DONE, size - 20):
                    return {"total": spent, "tenths": [], "system": None}
                self.lab.beat()

    def check(self) -> None:
        if self._routes < (sent := netlink.count(self.lab.routes)):
            raise Failure(f"the kernel dumped {self._routes:,} of the {sent:,} routes")


class Delete(_Counted):
    """One by one, in the order that they came in."""

    sign = -1

    def do(self, clock: Clock) -> Cost:
        withdrawals = memoryview(netlink.withdrawals(self.lab.routes))
        tenths = netlink.split(withdrawals, _TENTHS if self._takes_turns else 1)
        with netlink.connect() as sock:
            started = clock()
            for number, tenth in enumerate(tenths):
                self._give_way(number)
                netlink.send_all(sock, tenth, self.lab.after_send)
            return {"total": clock() - started, "tenths": [], "system": None}


# Those that a job can order after its lookups.
BY_NAME: dict[str, type[Operation[Cost]]] = {"dump": Dump, "delete": Delete}
