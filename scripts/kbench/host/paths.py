"""Where kbench finds its own data and keeps its cache."""

import errno
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs

from kbench.errors import DiskFull, InputError
from kbench.host import reaper

PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the module's source and routes/ inside the package; a checkout has them on top.
DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent.parent
MODULE_SOURCE = DATA / "kbench_mod"
ROUTES = DATA / "routes"

_LEAST_FREE_BYTES = 256 << 10
_UNLOCKED_S = 10  # a new folder is nearly always locked within this


def cache(*parts: str) -> Path:
    """Return a path in the cache, which need not exist."""
    root = os.environ.get("KBENCH_CACHE") or platformdirs.user_cache_dir("kbench")
    return Path(root).resolve().joinpath(*parts)


def digest(*parts: str | bytes) -> str:
    """Return a hash of these inputs, as 16 hexadecimal digits."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def typed(text: str) -> Path:
    """Return a path that was typed inside an option, where the shell does not expand ~."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises on an unknown user)


def _sweep(parent: Path, prefix: str) -> None:
    """Remove the folders of a kbench that died with its reaper. A live kbench locks its own."""
    for folder in parent.glob(f"{prefix}*"):
        with suppress(OSError), _locked(folder, fcntl.LOCK_NB):
            facts = folder.lstat()
            if facts.st_uid == os.geteuid() and time.time() - facts.st_mtime > _UNLOCKED_S:
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    """Lock a folder. Some network file systems cannot, and there nothing is swept."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(handle)


def _is_full(folder: Path) -> bool:
    try:
        facts = os.statvfs(folder)
    except OSError:
        return False
    no_bytes = facts.f_blocks and facts.f_bavail * facts.f_frsize < _LEAST_FREE_BYTES
    return bool(no_bytes or (facts.f_files and not facts.f_favail))


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    """Turn any failure into DiskFull if this folder's disk is full. Few tools would say so."""
    try:
        yield
    except DiskFull:
        raise
    except Exception as error:
        over_quota = isinstance(error, OSError) and error.errno == errno.EDQUOT
        if over_quota or _is_full(folder):
            raise DiskFull(folder.absolute()) from error
        raise


@contextmanager
def scratch(parent: Path | None = None, prefix: str = "kbench-scratch-") -> Iterator[Path]:
    """Yield a temporary folder that is removed afterwards, even if kbench is killed."""
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    _sweep(parent, prefix)
    with ExitStack() as stack:
        folder = None
        # If the machine stalls before a new folder is locked, another's sweep may take it.
        while not (folder and folder.exists()):
            with filling(parent):
                folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            stack.enter_context(reaper.undoing("rm", "-rf", str(folder)))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            with suppress(OSError):  # it waits, since that sweep may be looking at the folder
                stack.enter_context(_locked(folder))
        with filling(parent):  # before the folder goes, and frees some room
            yield folder


def require_own(file: Path, is_own: Callable[[bytes], object]) -> None:
    """Raise if `file` exists, unless `is_own` knows its content as kbench's."""
    if file.is_symlink() or (file.exists() and not (file.is_file() and is_own(file.read_bytes()))):
        raise InputError(
            f"{file} is in the way, and kbench did not make it", "Move it, or use another folder."
        )


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a path to make a file or a folder at; it becomes `target` whole, or not at all."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with scratch(target.parent, ".kbench-partial-") as folder:
        yield folder / target.name
        (folder / target.name).replace(target)
