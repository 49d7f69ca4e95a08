"""The steps that a workload can ask of a lab. guest/main.py performs them."""

from collections.abc import Iterable

from kbench.linux import encode, uapi
from kbench.protocol import Step
from kbench.routes.addresses import Family


def step(action: str, **arguments: object) -> Step:
    return {"do": action, **arguments}


def request(messages: Iterable[bytes], what: str) -> Step:
    """Send a few netlink messages, one by one. `what` names them in an error."""
    return step("request", messages=[message.hex() for message in messages], what=what)


def program(name: str, command: list[str], file: str = "", may_fail: bool = False) -> Step:
    """Run one of this machine's programs on a file. It leaves NAME.out and NAME.err."""
    return step("program", name=name, command=command, file=file, may_fail=may_fail)


# Each of the next can be measured.


def send(file: str, withdraw: bool = False, in_turns: bool = False) -> Step:
    """Send a file of netlink messages of one size, or those that undo them.

    `in_turns` lets other labs run after each tenth.
    """
    return step("send", file=file, withdraw=withdraw, in_turns=in_turns)


def fill(file: str, writers: int, in_tenths: bool = False, detailed: bool = False) -> Step:
    """Insert routes, with an equal share on each CPU.

    A lone writer lets other labs run between the tenths. `detailed` keeps the time of each tenth,
    and the system time.
    """
    return step("fill", file=file, writers=writers, in_tenths=in_tenths, detailed=detailed)


def dump(kind: int, body: bytes) -> Step:
    """Ask for a netlink dump, and count its replies. The counting is no part of the cost."""
    return step("dump", kind=kind, body=body.hex())


def dump_routes(family: Family, table: int) -> Step:
    return dump(
        uapi.RTM_GETROUTE, encode.route_header(family.af) + encode.u32(uapi.RTA_TABLE, table)
    )


def write(path: str, text: str) -> Step:
    return step("write", path=path, text=text)


# The rest check. A `count` is a dump, or one of the next three.


def count_routes(table: int) -> Step:
    """Read the kernel's own count of routes. IPv6's is of all its tables."""
    return step("count_routes", table=table)


def count_replies(messages: Iterable[bytes], having: bytes) -> Step:
    """Send netlink requests that get one reply each, and count those that hold an attribute."""
    return step("count_replies", messages=[m.hex() for m in messages], having=having.hex())


def replies(operation: str) -> Step:
    """Give the number of replies to the dump that an operation measured."""
    return step("kept", label=operation)


def keep(label: str, count: Step) -> Step:
    return step("keep", label=label, count=count)


def expect(count: Step, wanted: int, what: str, since: str = "", at_least: bool = False) -> Step:
    """Call the kernel wrong unless it holds `wanted`, beyond any count kept as `since`."""
    return step("expect", count=count, wanted=wanted, what=what, since=since, at_least=at_least)
