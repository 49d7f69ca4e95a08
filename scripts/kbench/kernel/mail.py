"""Patches as people send and save them: a diff, a mail, or an mbox of a thread."""

import codecs
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths, process
from kbench.kernel import threads

MAX_BYTES = 64 << 20

_REMEDY = "Give what `git diff`, `git format-patch` or `b4 am` writes."
_DIFF_START = re.compile(rb"(?m)^(diff --git|\+\+\+) ")


def _content(word: str) -> bytes:
    try:
        with sys.stdin.buffer if word == "-" else Path(word).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{word}: {error.strerror}", _REMEDY) from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{word} is over {MAX_BYTES >> 20} MiB, which is the limit", _REMEDY)
    if b"\r" in content and b"\n" not in content:
        raise InputError(f"{word} has only carriage returns to end its lines", _REMEDY)
    return content.removeprefix(codecs.BOM_UTF8)


def _mails(content: bytes, folder: Path) -> Iterator[threads.Mail]:
    """Yield each mail, decoded by git. A plain diff is a mail with no headers."""
    process.output(["git", "mailsplit", "-b", f"-o{folder}"], content, cwd=folder)
    for file in sorted(folder.iterdir(), key=lambda file: int(file.name)):
        decode = ["git", "mailinfo", "-n", "--quoted-cr=strip", "message", "diff"]
        process.output(decode, raw := file.read_bytes(), cwd=folder)
        text, rest = (folder / "message").read_bytes(), (folder / "diff").read_bytes()
        if _DIFF_START.search(rest):
            # An editor may have left out the last newline.
            yield threads.Mail.of(raw, text, rest.removesuffix(b"\n") + b"\n")
        else:
            yield threads.Mail.of(raw, text + rest, b"")


def _require_apart(name: str, mail: threads.Mail) -> None:
    """Raise if another mail follows within this one, whose diff would be taken for its own."""
    start = _DIFF_START.search(mail.diff)
    if start and b"\nSubject: " in mail.diff[start.end() :]:
        cause = f"{name} holds several mails, with no From line between them as an mbox has"
        raise InputError(cause, "Save them as an mbox, or give each in a file of its own.")


def _of_file(word: str) -> list[tuple[str, threads.Mail]]:
    """Return a name and a mail for each patch of the file. A cover letter has none."""
    name, content = "stdin" if word == "-" else Path(word).name, _content(word)
    with paths.scratch() as folder:
        try:
            mails = list(_mails(content, folder))
        except subprocess.CalledProcessError:
            mails = []
        if len(mails) == 1:
            _require_apart(name, mails[0])
        series = threads.series(name, mails, folder)
    if len(series) > 1:
        return [(f"{name}#{number}", mail) for number, mail in enumerate(series, 1)]
    if series:
        return [(name, series[0])]
    # `git format-patch` and `b4 am` put a cover letter among their files.
    if len(mails) == 1 and (mails[0].is_cover or "cover" in name):
        return []
    if re.search(rb"(?m)^\x1b\[[\d;]*mdiff ", content):
        cause = f"{name} has a terminal's colour codes in its diff"
        raise InputError(cause, "Write it with --no-color, or set git's color.ui to auto.")
    raise InputError(f"{name} holds no patch", _REMEDY)


def patches(words: list[str], folder: Path) -> list[Path]:
    """Write each patch of the files to a file of its own in `folder`, and return those.

    The word - stands for standard input.
    """
    found = [patch for word in words for patch in _of_file(word)]
    if not found:
        raise InputError("a cover letter holds no patch", _REMEDY)
    if len(words) > 1:
        found = threads.in_order(found)
    written = []
    for number, (name, mail) in enumerate(found):
        (folder / str(number)).mkdir()
        written.append(folder / str(number) / name)
        written[-1].write_bytes(mail.diff)
    return written
