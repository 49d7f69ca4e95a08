"""The operations on routes."""

import functools
import resource
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from kbench.guest import FIRST_OWN_TABLE, Wrong, children
from kbench.guest.operations import Clock, OnTheTable, cost, require
from kbench.linux import netlink, procfs
from kbench.protocol import Cost

_TENTHS = 10
_IPV6_ROUTE = Path("/proc/sys/net/ipv6/route")
_SOME_TICKS_S = 0.03


class _InTenths(OnTheTable):
    """One that sends a message for each route."""

    sign: int  # of its change to the kernel's count of routes

    @property
    def _takes_turns(self) -> bool:
        """Not beside other writers, nor in a table so small that a tenth is less than one send."""
        orders = self.lab.orders
        large = orders["entries"] >= _TENTHS * netlink.MESSAGES_PER_SEND
        return large and orders["writers"] == 1 and self.name not in orders["limited"]

    def _give_way(self, tenth: int) -> None:
        if tenth and self._takes_turns:
            self.lab.turns.give_way(tenth / _TENTHS)

    def _send_in_turns(self, clock: Clock, messages: netlink.Messages) -> Cost:
        tenths = netlink.split(memoryview(messages), _TENTHS if self._takes_turns else 1)
        started = clock()
        for number, tenth in enumerate(tenths):
            self._give_way(number)
            netlink.send_all(self.lab.sock, tenth, self.lab.after_send)
        return cost(clock() - started)

    def prepare(self) -> None:
        self._before = procfs.route_count(self.lab.family, self.lab.table)

    def check(self) -> None:
        lab, entries = self.lab, self.lab.orders["entries"]
        others = self._before - (entries if self.sign <= 0 else 0)
        procfs.check_count(lab.family, others, entries if self.sign >= 0 else 0, lab.table)


def _system_s() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_stime


class Insert(_InTenths):
    """A writer on each CPU takes an equal share. A tenth lasts until the slowest has sent its."""

    name, sign = "insert", 1

    def _shares(self) -> list[memoryview]:
        return netlink.split(memoryview(self.lab.routes), self.lab.orders["writers"])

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
        own, *shares = self._shares()
        with ExitStack() as stack:
            helpers = [
                stack.enter_context(children.child(cpu, functools.partial(self._write, clock, one)))
                for cpu, one in zip(self.lab.cpus[1:], shares, strict=False)
            ]
            for helper in helpers:
                helper.call()
            writers = [self._write(clock, own, lambda _: True), *(one.result() for one in helpers)]
        starts, *ends = zip(*(moments for moments, _ in writers), strict=True)
        moments = [min(starts), *map(max, ends)]
        found = cost(moments[-1] - moments[0])
        if self.name == Insert.name:
            found["tenths"] = [end - start for start, end in pairwise(moments)]
            found["system"] = None if self.lab.listeners else sum(own for _, own in writers)
        return found

    def check(self) -> None:
        super().check()
        self.lab.listeners.check(netlink.count(self.lab.routes))


class InsertInOwnTables(Insert):
    name = "tables_insert"

    def prepare(self) -> None:
        self._messages = self.lab.input("own-tables")

    def _shares(self) -> list[memoryview]:
        return netlink.split(memoryview(self._messages), self.lab.orders["table_writers"])

    def check(self) -> None:
        for number in range(self.lab.orders["table_writers"]):
            wanted = netlink.count(self.lab.routes)
            self.require_routes(FIRST_OWN_TABLE + number, wanted, "in a writer's table")


class Dump(OnTheTable):
    """The cost is that of asking and receiving. Counting the routes is left out of it."""

    name = "dump"

    def do(self, clock: Clock) -> Cost:
        self._routes, spent = self.dump(self.lab.table, clock)
        return cost(spent)

    def check(self) -> None:
        if self._routes < (sent := netlink.count(self.lab.routes)):
            raise Wrong(f"the kernel dumped {self._routes:,} of the {sent:,} routes")


class Replace(_InTenths):
    """Each route moves to the next gateway."""

    name, sign = "replace", 0

    def prepare(self) -> None:
        super().prepare()
        self._messages = self.lab.input("replacements")

    def do(self, clock: Clock) -> Cost:
        return self._send_in_turns(clock, self._messages)

    def check(self) -> None:
        super().check()
        self.keep_answers()
        self.lab.held = self._messages


class Delete(_InTenths):
    """One by one, in the order that they came in."""

    name, sign = "delete", -1

    def prepare(self) -> None:
        super().prepare()
        self._messages = netlink.withdrawals(self.lab.held)

    def do(self, clock: Clock) -> Cost:
        return self._send_in_turns(clock, self._messages)


class Expire(OnTheTable):
    """One pass of IPv6's garbage collector, which a write to `flush` runs at once."""

    name = "expire"

    def prepare(self) -> None:
        (_IPV6_ROUTE / "gc_interval").write_text("3600")  # or its timer could come first
        self._before, self._lasting = procfs.route_count("ipv6"), self.lab.input("lasting")
        self.send(self.lab.input("expired"))
        self.send(self._lasting)
        time.sleep(_SOME_TICKS_S)

    def do(self, clock: Clock) -> Cost:
        with (_IPV6_ROUTE / "flush").open("wb", buffering=0) as file:
            started = clock()
            file.write(b"0")
            return cost(clock() - started)

    def check(self) -> None:
        left = procfs.route_count("ipv6") - self._before
        require(left, netlink.count(self._lasting), "routes that can expire")
        self.send(netlink.withdrawals(self._lasting))


class Failover(OnTheTable):
    name = "failover"

    def prepare(self) -> None:
        self._messages = self.lab.input("repair")

    def do(self, clock: Clock) -> Cost:
        with self.lab.module.sampling_rtnl() as samples:
            found = self.sending(clock, self._messages)
        found["rtnl"] = samples
        return found

    def check(self) -> None:
        self.keep_answers()
