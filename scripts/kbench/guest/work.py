"""The actions that can be measured. Each gets ready, and returns a function for its work."""

import os
import resource
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

from kbench.guest import children
from kbench.guest.lab import Lab
from kbench.linux import Failure, namespaces, netlink
from kbench.protocol import Cost, split_file

Work = Callable[[], Cost]

_TENTHS = 10
# The namespaces' descriptors are in one row, so that one system call closes them all. Each slab
# cache has one below that row.
FIRST_NAMESPACE_FD = 2048


def _cost(total: float, replies: int = 0) -> Cost:
    return {"total": total, "tenths": [], "system": None, "rtnl": {}, "replies": replies}


def timed(lab: Lab, do: Callable[[], object]) -> Work:
    def work() -> Cost:
        started = lab.clock()
        do()
        return _cost(lab.clock() - started)

    return work


def send(lab: Lab, file: str, withdraw: bool, in_turns: bool) -> Work:
    messages = memoryview(netlink.withdrawals(lab.input(file)) if withdraw else lab.input(file))

    def do() -> None:
        for number, part in enumerate(netlink.split(messages, _TENTHS if in_turns else 1)):
            if number:
                lab.turns.give_way(number / _TENTHS)
            try:
                netlink.send_all(lab.sock, part, lab.after_send)
            except netlink.Refused as error:
                raise Failure(f"the kernel refused one of {file}: {error.reason}") from error

    return timed(lab, do)


def send_lines(lab: Lab, file: str, origin: str) -> Work:
    """Each send follows its length in the file. A message's number is its line in `origin`."""
    sends = memoryview(lab.input(file))

    def do() -> None:
        for messages in split_file(sends):
            try:
                netlink.send(lab.sock, messages)
            except netlink.Refused as error:
                raise Failure(
                    f"{origin}:{error.index}: the kernel refused it: {error.reason}"
                ) from error
            lab.after_send()

    return timed(lab, do)


def _write_share(
    lab: Lab, parts: list[memoryview], in_turns: bool, wait: children.Wait
) -> tuple[list[float], float]:
    """Return when the writer started and when each part was in, and its system time."""
    with netlink.connect() as sock:
        wait(None)
        system_s, moments = 0.0, [lab.clock()]
        for number, part in enumerate(parts):
            if number and in_turns:
                lab.turns.give_way(number / len(parts))
            system_s -= resource.getrusage(resource.RUSAGE_SELF).ru_stime
            netlink.send_all(sock, part, lab.after_send)
            system_s += resource.getrusage(resource.RUSAGE_SELF).ru_stime
            moments.append(lab.clock())
        return moments, system_s


def fill(lab: Lab, file: str, writers: int, in_tenths: bool, detailed: bool) -> Work:
    first, *shares = (
        netlink.split(share, _TENTHS if in_tenths else 1)
        for share in netlink.split(memoryview(lab.input(file)), writers)
    )

    def work() -> Cost:
        with ExitStack() as stack:
            others = [
                stack.enter_context(children.child(cpu, partial(_write_share, lab, share, False)))
                for cpu, share in zip(lab.cpus[1:], shares, strict=False)
            ]
            for other in others:
                other.call()
            results = [_write_share(lab, first, writers == 1, lambda _: True)]
            results += [other.result() for other in others]
        starts, *ends = zip(*(moments for moments, _ in results), strict=True)
        moments = [min(starts), *map(max, ends)]
        cost = _cost(moments[-1] - moments[0])
        if detailed:
            cost["tenths"] = [end - start for start, end in pairwise(moments)]
            cost["system"] = None if lab.listeners else sum(system_s for _, system_s in results)
        return cost

    return work


def dump(lab: Lab, kind: int, body: str) -> Work:
    def work() -> Cost:
        replies, spent = netlink.dump(kind, bytes.fromhex(body), lab.beat, lab.clock)
        return _cost(spent, replies)

    return work


def write(lab: Lab, path: str, text: str) -> Work:
    file = Path(path).open("wb", buffering=0)  # noqa: SIM115 (opening it is no part of the work)

    def work() -> Cost:
        with file:
            return timed(lab, partial(file.write, text.encode()))()

    return work


def sleep(lab: Lab, seconds: float) -> Work:
    return timed(lab, partial(time.sleep, seconds))


def create_namespaces(lab: Lab, count: int, messages: list[str], file: str) -> Work:
    most = max(FIRST_NAMESPACE_FD + count, *resource.getrlimit(resource.RLIMIT_NOFILE))
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    batches, routes, home = netlink.batches(messages), lab.input(file), namespaces.open_own()

    def do() -> None:
        for fd in range(FIRST_NAMESPACE_FD, FIRST_NAMESPACE_FD + count):
            namespaces.enter()
            os.dup2(opened := namespaces.open_own(), fd)
            os.close(opened)
            with netlink.connect() as sock:
                for batch in batches:
                    netlink.send(sock, batch)
                netlink.send_all(sock, routes, lab.beat)
        namespaces.enter(home)
        os.close(home)

    return timed(lab, do)


def delete_namespaces(lab: Lab, count: int) -> Work:
    def do() -> None:
        os.closerange(FIRST_NAMESPACE_FD, FIRST_NAMESPACE_FD + count)
        lab.module.namespaces()  # which returns once the last is torn down

    return timed(lab, do)
