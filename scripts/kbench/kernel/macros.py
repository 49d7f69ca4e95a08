"""The macros that a patch changes, and the lines that use them."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from kbench.host import process
from kbench.kernel.objects import Frame
from kbench.kernel.source_diff import FileDiff
from kbench.results.records import Hunk

_DEFINITION = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)", re.MULTILINE)
_HEADERS = ("include", "arch/x86/include", "net")


def definitions(lines: list[str]) -> Iterator[tuple[str, range, str]]:
    """Yield each macro's name, the numbers of its lines, and its text."""
    text, number, position = "\n".join(lines), 1, 0
    for found in _DEFINITION.finditer(text):
        number += text.count("\n", position, position := found.start())
        yield found[1], range(number, number + found[0].count("\n") + 1), found[2]


def has(diff: FileDiff, hunk: Hunk) -> bool:
    """Return whether a hunk starts within the definition of a macro."""
    return any(hunk.new_start in numbers for _, numbers, _ in definitions(diff.after))


def edited(diff: FileDiff) -> set[str]:
    sides = [
        (diff.before, {line for hunk in diff.code_hunks for line in hunk.removed}),
        (diff.after, {line for hunk in diff.code_hunks for line in hunk.added}),
    ]
    return {
        name
        for lines, changed in sides
        for name, numbers, _ in definitions(lines)
        if changed.intersection(numbers)
    }


def _mentions(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", text))


def _lines(file: Path) -> list[str]:
    return file.read_text(errors="replace").split("\n") if file.is_file() else []


def _headers_with(source: Path, names: set[str]) -> list[str]:
    folders = [folder for folder in _HEADERS if (source / folder).is_dir()]
    grep = ["grep", "-rlwF", "--include=*.h", "--file=-", *folders]
    try:
        return process.output(grep, "\n".join(names).encode(), cwd=source).split()
    except subprocess.CalledProcessError:  # which means that it found none
        return []


def uses(source: Path, diffs: Iterable[FileDiff], frames: set[Frame]) -> set[tuple[str, int]]:
    """Return the lines among `frames` that use a changed macro, also by way of other macros."""
    found = newest = {name for diff in diffs for name in edited(diff)}
    texts = {file: _lines(source / file) for file in {f.file for f in frames}} if found else {}
    while newest:
        texts |= {file: _lines(source / file) for file in _headers_with(source, newest)}
        defined = (macro for lines in texts.values() for macro in definitions(lines))
        newest = {name for name, _, text in defined if _mentions(text, newest)} - found
        found = found | newest
    return {
        (frame.file, frame.line)
        for frame in frames
        if _mentions("".join(texts.get(frame.file, [])[frame.line - 1 : frame.line]), found)
    }
