"""The operations on many namespaces, and on many rules."""

import os
import resource
import struct

from kbench.guest.lab import enter_namespace
from kbench.guest.operations import Clock, OnTheTable, cost, require
from kbench.linux import netlink
from kbench.protocol import Cost

_RTM_GETRULE = 34
# Theirs are in one row, so that one system call closes them all. Each slab cache has one below it.
_FIRST_FD = 2048


def _open_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


class _OnNamespaces(OnTheTable):
    @property
    def _fds(self) -> range:
        return range(_FIRST_FD, _FIRST_FD + self.lab.orders["namespaces"])


class Create(_OnNamespaces):
    """Each gets the links, rules and routes that the lab's own had."""

    name = "namespace_create"

    def prepare(self) -> None:
        orders = self.lab.orders
        most = max(self._fds.stop, *resource.getrlimit(resource.RLIMIT_NOFILE))
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._batches = netlink.batches(orders["links"] + orders["policy"])
        self._home = _open_namespace()

    def do(self, clock: Clock) -> Cost:
        started = clock()
        for fd in self._fds:
            enter_namespace()
            os.dup2(opened := _open_namespace(), fd)
            os.close(opened)
            with netlink.connect() as sock:
                for batch in self._batches:
                    netlink.send(sock, batch)
                netlink.send_all(sock, self.lab.routes, self.lab.beat)
        enter_namespace(self._home)
        return cost(clock() - started)

    def check(self) -> None:
        for fd in self._fds:
            self.lab.beat()
            enter_namespace(fd)
            self.require_routes(self.lab.table, netlink.count(self.lab.routes), "in a namespace")
        enter_namespace(self._home)


class Delete(_OnNamespaces):
    """All at once, until the kernel's worker has torn the last one down."""

    name = "namespace_delete"

    def prepare(self) -> None:
        self._before = self.lab.module.namespaces()

    def do(self, clock: Clock) -> Cost:
        started = clock()
        os.closerange(self._fds.start, self._fds.stop)
        self._after = self.lab.module.namespaces()
        return cost(clock() - started)

    def check(self) -> None:
        require(self._after, self._before - len(self._fds), "namespaces")


class AddRules(OnTheTable):
    name, sign = "rule_add", 1

    def _count(self) -> int:
        return netlink.dump(_RTM_GETRULE, struct.pack("=B11x", self.af), self.lab.beat)[0]

    def prepare(self) -> None:
        rules = self.lab.input("extra-rules")
        self._messages = rules if self.sign > 0 else netlink.withdrawals(rules)
        self._before = self._count()

    def do(self, clock: Clock) -> Cost:
        return self.sending(clock, self._messages)

    def check(self) -> None:
        require(self._count(), self._before + self.sign * netlink.count(self._messages), "rules")


class DeleteRules(AddRules):
    name, sign = "rule_delete", -1
