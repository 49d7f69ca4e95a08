"""What the worker is told, and what it answers. Both go through a file, as JSON."""

from typing import TypedDict

Settings = dict[str, str | int]  # by the names of the module's files
Figures = dict[str, str]  # the key=value lines of one of them


class LookupOrder(TypedDict):
    destinations: str  # the file; empty for a control
    settings: Settings
    slices: int  # 0 for one run that nothing interrupts


class Exceptions(TypedDict):
    count: int
    loopback: list[str]  # the messages that take it up, and down
    source: str


class Orders(TypedDict):
    """Netlink messages are in hexadecimal here. Those of the routes have files of their own."""

    family: str
    cpus: int
    needs: list[str]  # by their names in the module's `lacks` file
    links: list[str]
    neighbours: list[str]
    policy: list[str]  # rules and next hops
    table: int
    entries: int  # that the kernel should count, once the routes are in
    writers: int
    churn: int | None
    exceptions: Exceptions | None
    cover: Settings
    lookups: list[LookupOrder]
    extra_lookups: int  # made only to catch a fault that is rare
    operations: list[str]  # done after the lookups
    limited: list[str]  # those of them at which the lab may be ended
    counted: bool  # by an emulator, so no other thread may run in the middle of a send
    module: bool  # whether the lab has it
    shared: bool  # other programs run in the lab's kernel
    sysctls: dict[str, str]
    listeners: int
    namespaces: int
    table_writers: int
    scaling: bool  # whether to time a control on all the CPUs
    artifacts: list[str]


class Cost(TypedDict):
    """Of one operation on the whole table, in seconds."""

    total: float
    tenths: list[float]
    system: float | None
    rtnl: Figures  # the module's samples of that lock, if any were taken


class Memory(TypedDict):
    """In bytes."""

    slabs: dict[str, tuple[int, int]]  # in live objects, and in pages held
    free_at_hand: int
    merged: list[str]
    meminfo: dict[str, int]


class Readings(TypedDict):
    controls: dict[str, list[str]]
    scaling: list[float]
    clock: Figures
    cpus: int
    cmdline: str
    lacks: dict[str, str]
    memory: dict[str, Memory]  # when empty, inserted and looked_up
    shape: Figures
    drops: str  # the kernel's counts of the packets that it dropped
    max_size: list[int]  # of IPv6: the kernel's own limit, and what counts against it
    lookups: list[Figures]
    operations: dict[str, Cost]


class Complaint(TypedDict):
    error: str
    route: int | None  # the one that the kernel refused
    lacking: bool  # the error is the reason why this kernel cannot have the point
    wrong: bool  # the error is a wrong answer
