"""What a lab is told, and what it answers. Both go through files, as JSON.

A lab may run emulated, so this imports only the standard library.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypedDict, TypeVar

_Buffer = TypeVar("_Buffer", bytes, memoryview)

JOB = "job.json"
BOOTED, STATUS = "booted", "status"  # written once the module is loaded, and when the command ends
# The files that a lab writes.
HEARTBEAT, READINGS, ERROR = "heartbeat", "readings.json", "error.json"
RUNNING = "running"  # holds the name of an operation that has a time limit, while it runs
SYMBOLS, TREE = "kallsyms", "tree"  # artifacts, which an instrument may ask for
OUTPUT = "output"  # of the user's script that ran last
# To take a turn, a lab adds a line to ASKS, and waits for the file GO with that line's number.
ASKS, GO = "asks", "go-"
# The QEMU plugin writes these, from outside.
COUNTS, PROGRESS, PULSE = "counts", "progress", "pulse"
BEGUN = "The lab begins."  # on the console, after all that booting printed

BPF_FUNCTION = "bpf_fib_lookup"  # the one lookup that is not the module's

# The key, beside "unavailable", of the figures of a lookup whose packets did not get through.
DROPPED = "dropped"
LOST_IN_SETUP = "the set-up drops the packets, or leaves them no route"

# A file in a booted lab's folder, with the names in this machine's /tmp. The lab cannot list them
# itself: QEMU ends a listing early, with no error, if another program deletes an entry meanwhile.
TMP_NAMES = "tmp-names"
# Makes the lab's /run and /tmp writable. What this machine has in /tmp stays in sight.
SCRATCH_MOUNTS = f"""\
mount -t tmpfs tmpfs /run
mkdir -p /run/host-tmp /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount --rbind /tmp /run/host-tmp
(mount -t tmpfs tmpfs /tmp && sed -z 's,^,/run/host-tmp/,' |
    xargs -0r ln -s -t /tmp) <{{folder}}/{TMP_NAMES}
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin; ln -s fd/1 /dev/stdout; ln -s fd/2 /dev/stderr
"""


def joined_file(parts: Iterable[bytes]) -> bytes:
    """Join frames, or sends, into a file, in which each follows its length."""
    return b"".join(len(part).to_bytes(4, "little") + part for part in parts)


def split_file(content: _Buffer) -> Iterator[_Buffer]:
    end = 0
    while end < len(content):
        start = end + 4
        end = start + int.from_bytes(content[end:start], "little")
        yield content[start:end]


Settings = dict[str, str | int]  # by the names of the module's files
Figures = dict[str, str]  # the key=value lines of one of them
# The name of an action under "do", and that action's arguments. workloads/steps.py makes them.
Step = dict[str, Any]


class JobFile(TypedDict):
    """Netlink messages are in hexadecimal here. Those of the routes have files of their own."""

    family: str
    cpus: int
    needs: list[str]  # features, by their names in the module's `lacks` file, and functions
    links: list[str]
    neighbours: list[str]
    sysctls: dict[str, str]
    timed: bool  # if not, an emulator counts, and no other thread may run in the middle of a send
    module: bool  # whether the lab has it
    shared: bool  # other programs run in the lab's kernel
    artifacts: list[str]
    steps: list[Step]


class LookupJob(TypedDict):
    destinations: str  # the file; empty for a control
    settings: Settings
    slices: int  # 0 for one run that nothing interrupts
    may_drop: bool  # if its packets do not get through, that is a reading and not a wrong answer
    changes: list[str]  # netlink messages, of which a writer sends the next before each batch


class Cost(TypedDict):
    """The times of one operation, in seconds."""

    total: float
    tenths: list[float]
    system: float | None
    rtnl: Figures  # the module's samples of that lock, if any were taken
    replies: int  # that a dump received


class Memory(TypedDict):
    """One reading of the kernel's memory, in bytes."""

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
    missing: dict[str, str]  # the features that the kernel lacks, each with the reason
    memory: dict[str, Memory]  # when empty, inserted and looked_up, and around a script
    shape: Figures
    drops: str  # the kernel's counts of the packets that it dropped
    max_size: list[int]  # of IPv6: the kernel's own limit, and what counts against it
    lookups: list[Figures]
    operations: dict[str, Cost]
    jiffy: int  # in ticks of a sealed lab's clock, or 0 in any other lab
    left_over: dict[str, int] | None  # what a counted lab's kernel holds once the namespace is gone


class Error(TypedDict):
    cause: str
    remedy: str
    route: int | None  # the one that the kernel refused
    unavailable: bool  # the cause is why this kernel cannot have the point
    wrong: bool  # the cause is a wrong answer
    alarm: bool  # the cause is a line of the kernel's log


# Holds a set-up's time limit in seconds while it runs, so that the lab can be ended from outside.
SETTING_UP = "setting-up"
MOST_OUTPUT_BYTES = 16 << 20
TOO_MUCH_OUTPUT = (  # the cause, and its remedy
    f"a script printed over {MOST_OUTPUT_BYTES >> 20} MiB, which is the limit",
    "Send its output to /dev/null.",
)


# A sealed lab has these folders. kbench's own scripts are in the last.
SEALED_IN, SEALED_OUT, SEALED_SCRIPTS = "/lab/in", "/lab/out", "/lab/scripts"
ADDRESSES = "The module and the mailbox are at"  # on its console, before those addresses
