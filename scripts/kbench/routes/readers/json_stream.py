"""JSON of any size, as a stream of pieces that are small enough to decode whole."""

import json
import re
from collections.abc import Iterator
from typing import Any

from kbench.routes.readers.collector import Unreadable
from kbench.routes.readers.lines import MAX_LINE, PREFIX, Lines, as_seen

# Not a prompt such as [root@r1 ~]#, nor a title in brackets.
START = re.compile(r'[ \t]*(?:\{\s*["}]|\[\s*[{\]"\[])')
_SPACE = re.compile(r"\s*")
_MAX_DEPTH = 32

Piece = tuple[tuple[str, ...], Any]


class Pieces:
    """Yields (keys from the top, value), all in lower case. Text between values is passed over."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._text = ""
        self._at = 0
        self._lines_dropped = 0
        # Of a key that comes twice the first counts: iproute2 calls a tunnel's far end "dst" too.
        self._decode = json.JSONDecoder(
            object_pairs_hook=lambda p: dict(p) | dict(p[::-1])
        ).raw_decode

    @property
    def line(self) -> int:
        return self._lines_dropped + self._text.count("\n", 0, self._at) + 1

    def _next_character(self) -> str:
        """Skip white space and return the next character, keeping MAX_LINE of text buffered."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if len(self._text) - self._at > MAX_LINE or not (
                more := self._lines.file.read(4 * MAX_LINE)
            ):
                return self._text[self._at : self._at + 1]
            self._lines_dropped = self.line - 1
            self._text, self._at = as_seen(self._text[self._at :] + more.lower()), 0

    def _malformed(self) -> Unreadable:
        rest = self._text[self._at : self._at + 40]
        cut = len(self._text) - self._at < 200 and "\n" not in self._text[self._at :].strip()
        cause = "the JSON is cut short" if cut else f"the JSON is malformed at {rest!r}"
        return Unreadable(cause, "Save the output again, whole.", f"line {self.line}")

    def _take(self, characters: str) -> str:
        if not (character := self._next_character()) or character not in characters:
            raise self._malformed()
        self._at += 1
        return character

    def _value(self, path: tuple[str, ...], depth: int) -> Iterator[Piece]:
        opening = self._next_character()
        try:
            value, self._at = self._decode(self._text, self._at)
        except (ValueError, RecursionError):
            # Too big for the text at hand, or wrong somewhere inside: going in tells which.
            if depth > _MAX_DEPTH:
                raise self._malformed() from None
        else:
            yield path, value
            return
        closing = {"[": "]", "{": "}"}[self._take("[{")]
        while True:
            inner = path
            if opening == "{":
                if self._next_character() != '"':
                    raise self._malformed()
                inner = (*path, next(self._value(path, _MAX_DEPTH + 1))[1])
                self._take(":")
            yield from self._value(inner, depth + 1)
            if self._take("," + closing) == closing:
                return

    def __iter__(self) -> Iterator[Piece]:
        while first := self._next_character():
            if first == "{" or START.match(self._text, self._at):
                yield from self._value((), 0)
                continue
            end = self._text.find("\n", self._at)
            line = self._text[self._at : end if end >= 0 else None]
            if (
                first in '",:]}'
                or (first == "[" and PREFIX.search(line[:60]))
                or len(line) > MAX_LINE
            ):
                raise self._malformed()
            self._lines.number = self.line - 1
            for text in self._lines.split(line + "\n"):
                self._lines.pass_over(text)
            self._at += len(line)
