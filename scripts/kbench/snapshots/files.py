"""The lines of a snapshot's files. Whatever is wrong in one is named by its file and line."""

import os
import re
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from kbench.errors import InputError

SCRIPT = Path(__file__).with_name("save.sh")
SCENARIO = "scenario.toml"
END = "# end"

_Item = TypeVar("_Item")
_MOST_BYTES = 4 << 30
_BEFORE_NAMES = ("dev", "iif", "oif")
_AGAIN = "Copy it again, or take a new snapshot."


class LeftOut(Exception):
    """The line is sound, but a lab cannot have it. The message names its kind, in the plural."""


class Absent(ValueError):
    """The line names a link or a next hop that the snapshot does not have."""


class Words:
    """The words of a line, as iproute2 prints them. Any fault in them is a ValueError."""

    def __init__(self, line: str) -> None:
        self._words: list[str] = []
        is_name = False
        for word in line.split():
            # With -oneline, a backslash stands for a line break. But a link's name may end in one.
            if kept := word if is_name else word.removesuffix("\\"):
                self._words.append(kept)
            is_name = not is_name and word.lower() in _BEFORE_NAMES
        self._words.reverse()

    def __bool__(self) -> bool:
        return bool(self._words)

    def peek(self) -> str:
        return self._words[-1].lower() if self._words else ""

    def take(self) -> str:
        if not self._words:
            raise ValueError("it ends too early")
        return self._words.pop()

    def keyword(self) -> str:
        return self.take().lower()

    def accept(self, word: str) -> bool:
        return self.peek() == word and bool(self.take())

    def number(self, names: dict[str, int] | None = None, bits: int = 32) -> int:
        return number(self.take(), names, bits)


def number(word: str, names: dict[str, int] | None = None, bits: int = 32) -> int:
    if word.lower() in (names or {}):
        return (names or {})[word.lower()]
    is_number = re.fullmatch(r"\d{1,20}|0[xX][0-9a-fA-F]{1,16}", word, re.ASCII)
    if is_number and not (value := int(word, 16 if "x" in word.lower() else 10)) >> bits:
        return value
    raise ValueError(f"{word[:50]!r} is not a number of up to {bits} bits")


def address(word: str, af: int = 0) -> bytes:
    try:
        return socket.inet_pton(af or (socket.AF_INET6 if ":" in word else socket.AF_INET), word)
    except (OSError, ValueError):
        raise ValueError(f"{word[:50]!r} is not an address of the right family") from None


def prefix(word: str, af: int = 0) -> tuple[bytes, int]:
    start, slash, length = word.partition("/")
    packed = address(start, af)
    if (bits := number(length, bits=8) if slash else 8 * len(packed)) > 8 * len(packed):
        raise ValueError(f"the prefix {word[:50]} is too long")
    return packed, bits


def af_of(packed: bytes) -> int:
    return socket.AF_INET if len(packed) == 4 else socket.AF_INET6


def lines(file: Path, whole: bool = True) -> Iterator[tuple[int, str]]:
    """Yield each line that says something, after its number. A `whole` file has END."""
    if not file.is_file():
        raise InputError(f"the snapshot has no file {file}", _AGAIN)
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file} is over 4 GiB, which is the limit", "Give a part of it.")
    count, has_ended = 0, not whole
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as opened:
        for count, line in enumerate(opened, 1):
            if (bare := line.strip()).startswith("#"):
                has_ended = has_ended or bare.lower() == END
            elif bare and (has_ended or line.endswith("\n")):
                yield count, bare
    if not has_ended:
        raise InputError(f"{file}:{count}: the file is cut, since it has no line {END!r}", _AGAIN)


def text(file: Path) -> str:
    """Return a file that is whole, with its comments. It is empty if it has nothing else."""
    if not sum(1 for _ in lines(file)):
        return ""
    return file.read_text("utf-8-sig", "surrogateescape")


def refusal(file: Path, line: int, cause: object) -> InputError:
    remedy = "Write the line as `ip -Numeric -oneline` prints it, or put # in front of it."
    return InputError(f"{file}:{line}: {cause}", remedy)


def parsed(
    file: Path, parse: Callable[[str], _Item], leave_out: Callable[[str], None], whole: bool = True
) -> Iterator[_Item]:
    for count, line in lines(file, whole):
        try:
            yield parse(line)
        except LeftOut as kind:
            leave_out(str(kind))
        except ValueError as error:
            raise refusal(file, count, error) from None


def name_bytes(name: str) -> bytes:
    """Return a link's name as the kernel takes it."""
    if not 0 < len(packed := os.fsencode(name)) < 16 or re.search(r"[/:\0]|^\.\.?$", name):
        raise ValueError(f"{name[:50]!r} cannot be the name of a link")
    return packed + b"\0"
