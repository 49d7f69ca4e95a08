"""Patches as people send and save them: a diff, a mail, or an mbox of a series."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths, process

STANDARD_INPUT = "-"
MAX_BYTES = 64 << 20

_REMEDY = "Give what `git diff`, `git format-patch` or `b4 am` writes."


def _content(word: str) -> bytes:
    try:
        with sys.stdin.buffer if word == STANDARD_INPUT else Path(word).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{word}: {error.strerror}", _REMEDY) from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{word} is over {MAX_BYTES >> 20} MiB, which is the limit", _REMEDY)
    return content


def _diffs(content: bytes) -> Iterator[bytes]:
    """Yield each mail's diff, decoded. A cover letter has none."""
    with paths.scratch() as folder:
        process.output(["git", "mailsplit", "-b", f"-o{folder}"], content, cwd=folder)
        for mail in sorted(folder.iterdir()):
            decode = ["git", "mailinfo", "-n", "--quoted-cr=strip", "message", "diff"]
            process.output(decode, mail.read_bytes(), cwd=folder)
            if re.search(rb"(?m)^(diff --git|\+\+\+) ", diff := (folder / "diff").read_bytes()):
                yield diff.removesuffix(b"\n") + b"\n"  # which an editor may have left out


def patches(words: list[str], folder: Path) -> list[Path]:
    """Write each patch of the files to a file of its own in `folder`, and return those."""
    written: list[Path] = []
    for word in words:
        name = "stdin" if word == STANDARD_INPUT else Path(word).name
        try:
            diffs = list(_diffs(_content(word)))
        except subprocess.CalledProcessError:
            diffs = []
        for number, diff in enumerate(diffs, 1):
            (own := folder / str(len(written))).mkdir()
            written.append(own / (f"{name}#{number}" if diffs[1:] else name))
            written[-1].write_bytes(diff)
        # `git format-patch` puts a cover letter among its files.
        if not diffs and "cover" not in name:
            raise InputError(f"{name} holds no patch", _REMEDY)
    if not written:
        raise InputError("a cover letter holds no patch", _REMEDY)
    return written
