"""People send each other snapshots, so nothing in one may lead outside its own folder."""

import os
import re
import shlex
from pathlib import Path

from kbench.errors import InputError

_IN_EVERY_SNAPSHOT = ("about.txt", "links.txt")
# nft reads quoted text and comments in this way, and takes a file's name only in quotes.
_TOKEN = re.compile(r'"[^"]*"|#.*|(?P<include>include)(?=[\s\\]*")')


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # pathlib's own raises on a loop of links


def _as_written(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def folder_around(file: Path) -> Path | None:
    """Return the folder of the snapshot in which `file` lies or to which it leads, if any."""
    for folder in (*_as_written(file).parents, *_real(file).parents):
        if all(os.path.lexists(folder / name) for name in _IN_EVERY_SNAPSHOT):
            return folder
    return None


def passes_through(folder: Path, path: Path) -> bool:
    """Return whether the way to `path` leads through `folder`, whose links may then steer it."""
    return _real(folder) in map(_real, path.absolute().parents)


def inside(folder: Path, path: Path) -> Path:
    """Return `path`, unless it leads out of the snapshot in `folder`, or to a device or a pipe."""
    if not _real(path).is_relative_to(_real(folder)):
        raise InputError(
            f"{path} leads out of the snapshot {folder}, which may read only its own files",
            "Copy the file into that folder, or name it in a scenario of your own, outside it.",
        )
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is not a plain file", "Copy the snapshot again.")
    return path


def require_readable(folder: Path) -> None:
    """A snapshot is made for its owner's eyes alone."""
    for path in (folder, *(folder / name for name in _IN_EVERY_SNAPSHOT)):
        if os.path.exists(path) and not os.access(path, os.R_OK):  # noqa: PTH110 (pathlib's raises)
            remedy = f"Make it yours: sudo chown -R $USER {shlex.quote(str(folder))}"
            raise InputError(f"only its owner may read the snapshot {folder}", remedy)


def require_no_include(file: Path, ruleset: str) -> None:
    for token in _TOKEN.finditer(ruleset):
        if token["include"]:
            line = ruleset.count("\n", 0, token.start()) + 1
            raise InputError(
                f"{file}:{line}: a snapshot's ruleset may include no other file",
                "Put that file's text in its place, as `nft list ruleset` does.",
            )
