"""Lists what the cache holds, and prunes it."""

import json
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from kbench import ui
from kbench.errors import InputError
from kbench.host import paths
from kbench.kernel.image import Kernel
from kbench.kernel.workspace import Workspace
from kbench.results.rows import grouped

# Each name that kbench gives holds a digest, or is that of a kernel's download or of a dump.
_OWN = re.compile(r"[0-9a-f]{16}|^linux-(source-|image-)?\d|-(bview|rib)\.\d{8}")
_OTHER_KINDS = ("download", "module", "table", "model", "count", "plugin", "machine", "lab")
# The cache keeps those that were used last: so many kernels of each source, and so many machines.
MOST_KERNELS, MOST_MACHINES = 20, 8
_IN_USE_S = 600  # since it was last started from, in which another run may still need a machine


@dataclass(frozen=True)
class Entry:
    kind: str  # kernel, tree, or one of _OTHER_KINDS
    name: str
    path: Path
    workspace: str = ""  # whose lock guards it
    arch: str = ""

    @property
    def age_days(self) -> float:
        return (time.time() - self.path.stat().st_mtime) / 86400

    def size_bytes(self) -> int:
        total = 0
        for path in [self.path, *self.path.rglob("*")]:
            with suppress(FileNotFoundError):  # a build may be going on
                total += path.lstat().st_blocks * 512
        return total


def _children(folder: str) -> list[Path]:
    """List kbench's entries in a cache folder. Any files of the user's there must stay."""
    return sorted(path for path in paths.cache(folder).glob("[!.]*") if _OWN.search(path.name))


def kernels() -> Iterator[Entry]:
    for path in _children("kernels"):
        facts = json.loads((path / "kernel.json").read_text())
        yield Entry("kernel", facts["name"], path, facts["workspace"], facts["arch"])


def entries() -> Iterator[Entry]:
    built = list(kernels())
    yield from built
    names = {entry.workspace: entry.name.partition(",")[0] for entry in built}
    for path in _children("trees"):
        yield Entry("tree", names.get(path.name, path.name), path, path.name)
    for kind in _OTHER_KINDS:
        yield from (Entry(kind, path.name, path) for path in _children(f"{kind}s"))


def select(names: list[str], everything: bool, older_than_days: int) -> list[Entry]:
    """Return what to prune: the entries named, or else all the trees, or everything."""
    chosen = list(entries())
    if unknown := set(names) - {word for entry in chosen for word in (entry.name, entry.path.name)}:
        raise InputError(f"the cache has no {min(unknown)!r}", "`kbench cache list` shows it.")
    if names:
        chosen = [entry for entry in chosen if {entry.name, entry.path.name} & set(names)]
    elif not everything:
        chosen = [entry for entry in chosen if entry.kind == "tree"]
    return [entry for entry in chosen if entry.age_days >= older_than_days]


def remove(entry: Entry) -> bool:
    """Remove an entry unless another run needs it. It is moved aside first, so no half is left."""
    try:
        with Workspace(entry.workspace or entry.kind).unused():
            aside = entry.path.with_name(f".removed-{entry.path.name}")
            aside.mkdir(exist_ok=True)
            entry.path.rename(aside / str(time.time_ns()))
            shutil.rmtree(aside)
    except (filelock.Timeout, BlockingIOError):
        ui.warn(f"{entry.kind} {entry.name} is in use, so it stays")
        return False
    return True


def drop_tree_of(kernel: Kernel) -> None:
    """Remove the tree that a kernel was built in. Its image and module stay."""
    used = {entry.workspace for entry in kernels() if entry.path.name == kernel.key}
    for entry in entries():
        if entry.kind == "tree" and entry.workspace in used:
            remove(entry)


def _oldest(entries: Iterable[Entry], kept: int) -> list[Entry]:
    return sorted(entries, key=lambda entry: entry.age_days)[kept:]


def keep_within_limits(in_use: list[Kernel]) -> None:
    """Remove the kernels and the saved machines that are past the limits, and that no run uses."""
    own = {kernel.key for kernel in in_use}
    with suppress(FileNotFoundError), ui.silenced(True):  # another run may be doing the same
        for of_source in grouped(kernels(), lambda entry: entry.workspace).values():
            for entry in _oldest(of_source, MOST_KERNELS):
                if entry.path.name not in own:
                    remove(entry)
        machines = (Entry("machine", path.name, path) for path in _children("machines"))
        for entry in _oldest(machines, MOST_MACHINES):
            if entry.age_days * 86400 > _IN_USE_S:
                remove(entry)
