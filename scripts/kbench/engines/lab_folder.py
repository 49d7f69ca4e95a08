"""A lab's own folder, seen from outside. A script in the lab can put anything in its files."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kbench.errors import LabError

_LEAST_FILE_BYTES = 4096
_LONGEST_WORD = 100
_LOOK_EVERY_S = 1


def word(file: Path) -> str:
    """Return the name or the number that a lab wrote in a file, or "" if there is no such file."""
    try:
        with file.open("rb") as content:
            return content.read(_LONGEST_WORD).decode("ascii", "replace").strip()
    except FileNotFoundError:
        return ""


def _hold_over(own: Sequence[Path], limit_bytes: int) -> bool:
    """A file counts by its length, holes and all, since kbench may have to read it."""
    total, folders = 0, list(map(str, own))
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    total += max(entry.stat(follow_symlinks=False).st_size, _LEAST_FILE_BYTES)
                if total > limit_bytes:
                    return True
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return False


class Quota:
    """A lab may write as much as it has memory, which grows with its routes as its answers do."""

    def __init__(self, folders: Sequence[Path], memory_mib: int) -> None:
        self._folders, self._limit_mib = folders, memory_mib
        self._looked = time.monotonic()

    def require_kept(self) -> None:
        self._looked = time.monotonic()
        if _hold_over(self._folders, self._limit_mib << 20):
            raise LabError(
                f"the lab wrote over {self._limit_mib:,} MiB to its console and its folder, "
                "which is the limit",
                "Print less, and keep large files in the lab's /tmp. For a shell, raise --memory.",
            )

    def poll(self) -> None:
        if time.monotonic() - self._looked > _LOOK_EVERY_S:
            self.require_kept()
