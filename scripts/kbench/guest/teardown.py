"""Removing a counted lab's namespace, and finding what the kernel then still holds."""

import gc
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench.guest import debugfs, processes
from kbench.guest.lab import LATEST_FREE_S, Lab
from kbench.guest.listeners import Listeners
from kbench.linux import namespaces, procfs

_MOST_PASSES = 20
_GRACE_S = 0.2  # for the namespace's last user to let it go
_TIMERS_S = 1.5  # for what a timer or a delayed work frees


def _end_other_processes() -> None:
    """End what a script has left running, which would keep the namespace alive."""
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def _forget_files() -> None:
    """Empty the caches of files. A pass spares what was just used, and a folder that has files."""
    unused = [-2, -1]
    while len(set(unused[-3:])) > 1 and len(unused) < _MOST_PASSES:
        Path("/proc/sys/vm/drop_caches").write_text("3")
        unused.append(int(Path("/proc/sys/fs/dentry-state").read_text().split()[1]))


def allocations(module: debugfs.Folder, sleep_s: float) -> dict[str, int]:
    """Return what the kernel holds, once it has had so long to free what it can."""
    module.reset()
    time.sleep(_GRACE_S)
    module.namespaces()  # which returns once the dead ones are torn down
    others = sum(not process.name.startswith("kworker/") for process in processes.living())
    _forget_files()
    time.sleep(sleep_s)
    module.reset()
    return procfs.allocations() | {"kworkers": processes.count() - others}


@contextmanager
def afterwards(lab: Lab, before: dict[str, int] | None) -> Iterator[None]:
    """Leave the namespace that the block makes, so that its routes and links go with it.

    A sealed lab has read the allocations `before` it was saved.
    """
    if lab.job["timed"] or lab.missing.keys() & {"namespaces", "memory"}:
        yield
        return
    first_namespace, before = (
        namespaces.open_own(),
        before or allocations(lab.module, LATEST_FREE_S),
    )
    yield
    lab.write_outputs()
    lab.beat()
    _end_other_processes()
    lab.module.reset()
    lab.sock.close()
    lab.listeners = Listeners(0, False)
    gc.collect()
    namespaces.enter(first_namespace)
    after = allocations(lab.module, LATEST_FREE_S if "free_barrier" in lab.missing else _TIMERS_S)
    grown = {name: count - before.get(name, 0) for name, count in after.items()}
    lab.readings["left_over"] = {name: count for name, count in grown.items() if count}
