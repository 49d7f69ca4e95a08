"""A workspace: one copy of a kernel's source, and a build folder for each config."""

import fcntl
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from kbench import ui
from kbench.host import paths
from kbench.kernel.source_snapshots import Repository


@functools.cache
def _users(path: Path) -> int:
    """Open the users' lock file once for the process's life, so that it never waits for itself."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT)


@dataclass(frozen=True)
class Workspace:
    name: str
    object_format: str = "sha1"  # that of the repository whose objects it borrows

    @property
    def folder(self) -> Path:
        return paths.cache("trees", self.name)

    @property
    def source(self) -> Path:
        return self.folder / "source"

    def repository(self) -> Repository:
        return Repository(self.folder / "git", self.object_format)

    def lock(self) -> filelock.BaseFileLock:
        """Return the lock that guards the workspace, and the cached kernels built in it."""
        paths.cache("locks").mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(paths.cache("locks", self.name))

    def keep(self) -> None:
        """Stop other processes from pruning this workspace or its kernels until this one ends."""
        fcntl.flock(_users(paths.cache("locks", f"{self.name}.users")), fcntl.LOCK_SH)

    @contextmanager
    def unused(self) -> Iterator[None]:
        """Lock out all other users. Raise BlockingIOError or filelock.Timeout if there is one."""
        with self.lock().acquire(blocking=False):
            users = _users(paths.cache("locks", f"{self.name}.users"))
            try:
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield
            finally:
                self.keep()

    @contextmanager
    def locked(self, doing: str = "working") -> Iterator[None]:
        """Hold the workspace's lock. A kbench that has to wait for it is shown `doing`."""
        lock, note = self.lock(), paths.cache("locks", f"{self.name}.doing")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            ui.say(
                f"Waiting for another kbench: {note.read_text() if note.exists() else self.name}"
            )
            lock.acquire()
        try:
            with paths.filling(paths.cache()):
                note.write_text(f"process {os.getpid()} is {doing}")
                yield
        finally:
            lock.release()
