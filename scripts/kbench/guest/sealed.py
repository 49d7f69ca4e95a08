"""The program of a sealed lab, which sees no file of the machine and so repeats exactly.

It starts once for each kernel, and then has QEMU stop and save it. Each point goes on from there,
with its job in the mailbox.
"""

import mmap
import os
from pathlib import Path

from kbench import mailbox
from kbench.guest import debugfs, main, teardown
from kbench.guest.lab import LATEST_FREE_S
from kbench.protocol import ADDRESSES, SEALED_IN, SEALED_OUT, STATUS

_MAILBOX, _BELL = ("0x1110", 2), ("0x0011", 0)  # QEMU's ivshmem and pvpanic, each with its BAR


def _memory_of(identity: str, bar: int) -> tuple[mmap.mmap, str]:
    """Return a device's memory, and its physical address."""
    devices = Path("/sys/bus/pci/devices").iterdir()
    device = next(path for path in devices if (path / "device").read_text().strip() == identity)
    (device / "enable").write_text("1")
    address = (device / "resource").read_text().splitlines()[bar].split()[0]
    with (device / f"resource{bar}").open("r+b") as file:
        return mmap.mmap(file.fileno(), 0), address


class _Exporter:
    """Sends kbench each file of the lab's folder that has changed."""

    def __init__(self, outbox: mailbox.Mailbox) -> None:
        self._outbox = outbox
        self._sent: dict[str, int] = {}

    def __call__(self, *names: str) -> None:
        for name in names or sorted(os.listdir(SEALED_OUT)):  # noqa: PTH208
            content = Path(SEALED_OUT, name).read_bytes()
            if names or self._sent.get(name) != hash(content):
                self._sent[name] = hash(content)
                self._outbox.put(name, content)


def _run_unpreempted() -> None:
    """Let the real-time priority that this program inherits hold however long it runs."""
    Path("/proc/sys/kernel/sched_rt_runtime_us").write_text("-1")


def _keep_slabs_local() -> None:
    """The slab allocator tosses a coin, by the TSC, on whether to look at other NUMA nodes."""
    for ratio in Path("/sys/kernel/slab").glob("*/remote_node_defrag_ratio"):
        ratio.write_text("0")


def serve() -> None:
    _run_unpreempted()
    _keep_slabs_local()
    (bell, _), (shared, address) = _memory_of(*_BELL), _memory_of(*_MAILBOX)
    print(ADDRESSES, Path("/proc/modules").read_text().split()[5], address, flush=True)
    allocations = teardown.allocations(debugfs.Folder("ipv4", [0]), LATEST_FREE_S)
    bell[0] = 1  # QEMU stops here

    inbox, outbox = mailbox.both(shared)
    for name, content in inbox.take():
        Path(SEALED_IN, name).write_bytes(content)
    export = _Exporter(outbox)
    main.perform(Path(SEALED_IN), Path(SEALED_OUT), export, allocations)
    export()
    outbox.put(STATUS, b"0")
    bell[0] = 1
