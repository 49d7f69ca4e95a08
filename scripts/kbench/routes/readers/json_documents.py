"""The JSON documents of a file of any size, which may have prompts and titles between them.

ijson parses them. It knows no line numbers and takes nothing but JSON, so it is fed one piece
at a time, and a piece ends at each bracket that might end a document or a line.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import ijson

from kbench.routes.readers.collector import Unreadable
from kbench.routes.readers.lines import MAX_LINE, PREFIX, Lines

# Not a prompt such as [root@r1 ~]#, nor a title in brackets.
START = re.compile(r'[ \t]*(?:\{\s*["}]|\[\s*[{\]"\[])')
_OPENING = re.compile(r'\{|\[\s*(?:[{\]"\[]|\Z)')  # the same, in a file that is known to be JSON
_PIECE_END = re.compile(r"[}\]](?![}\]]|, ?\S)")  # unless more of its document follows on the line
_NOT_SPACE = re.compile(r"\S")
_BRACKETS = {"start_map", "end_map", "start_array", "end_array"}
_PIECE_CHARACTERS = 1000  # the events of a much longer piece keep the garbage collector busy
_MAX_DEPTH = 100
_ERROR_COLUMN = 40  # ijson quotes the text around an error, with the error in this column
# A number of thousands of digits, or a huge exponent, raises one of the last three.
_PARSING_ERRORS = (ijson.JSONError, ValueError, ArithmeticError, SystemError)

Keys = tuple[str, ...]


class Documents:
    """Calls `visit` with each document, in lower case, and with the keys that lead to it.

    An array or an object that is longer than MAX_LINE is visited a few members at a time.
    """

    def __init__(self, lines: Lines, visit: Callable[[Keys, Any], None]) -> None:
        self._lines, self._visit = lines, visit
        self._block, self._at, self._lines_before = "", 0, 0
        self._parsed = 0  # characters
        # Each array and object that has not ended: its keys, its members, and where it began.
        self._open: list[tuple[Keys, list[Any] | dict[str, Any], int]] = []
        self._events = self._parse()

    @property
    def line(self) -> int:
        return self._lines_before + self._block.count("\n", 0, self._at) + 1

    def read(self) -> None:
        for event, _ in self._events:
            self._visit((), self._container(event, ()))

    def _container(self, opening: str, keys: Keys) -> list[Any] | dict[str, Any]:
        """Read an array or an object to its end. Return the members that are not yet visited."""
        if len(self._open) == _MAX_DEPTH:
            raise self._refusal(f"the JSON is nested over {_MAX_DEPTH} deep, which is the limit")
        members: Any = {} if opening == "start_map" else []
        self._open.append((keys, members, self._parsed))
        key = None
        for event, value in self._events:
            if event == "map_key":
                key = value
                continue
            if event in _BRACKETS:
                if event in ("end_map", "end_array"):
                    break
                value = self._container(event, keys if key is None else (*keys, key))
            if key is None:
                members.append(value)
            elif key not in members:  # iproute2 calls a tunnel's far end "dst" too
                members[key] = value
        self._open.pop()
        return members  # type: ignore[no-any-return]

    def _visit_long_containers(self) -> None:
        for keys, members, began in self._open:
            if self._parsed - began <= MAX_LINE:
                return
            if isinstance(members, list):
                for member in members:
                    self._visit(keys, member)
            elif members:
                self._visit(keys, members)
            members.clear()

    def _parse(self) -> Iterator[tuple[str, Any]]:
        """Yield ijson's events for the whole file."""
        events = ijson.sendable_list()
        parser = ijson.basic_parse_coro(events, multiple_values=True)
        unfinished = 0  # the characters of a string that has not ended
        for block in self._lines.blocks():
            self._lines_before, self._block, self._at = self.line - 1, block.lower(), 0
            while self._at < len(self._block) and (self._open or self._skip_to_document()):
                piece = self._next_piece(unfinished)
                try:
                    parser.send(piece.encode())
                except _PARSING_ERRORS as error:
                    raise self._malformed(piece, error) from None
                unfinished = 0 if events else unfinished + len(piece)
                if unfinished > MAX_LINE:
                    size = f"over {MAX_LINE:,} characters, which is the limit"
                    raise self._refusal(f"a run of blanks or a JSON string is {size}")
                self._at += len(piece)
                self._parsed += len(piece)
                yield from events
                events.clear()
                self._visit_long_containers()
        if self._open:
            self._at = len(self._block.rstrip())
            raise self._refusal("the JSON is cut short")

    def _next_piece(self, unfinished: int) -> str:
        # ijson reads an unfinished string anew with each piece, so the pieces must grow with it.
        earliest = self._at + unfinished // 64
        end = _PIECE_END.search(self._block, earliest, earliest + _PIECE_CHARACTERS)
        return self._block[self._at : end.end() if end else earliest + _PIECE_CHARACTERS]

    def _skip_to_document(self) -> bool:
        """Pass over lines of other text. Return False if no document starts in this block."""
        while first := _NOT_SPACE.search(self._block, self._at):
            self._at = first.start()
            if _OPENING.match(self._block, self._at):
                return True
            end = self._block.find("\n", self._at)
            line = self._block[self._at : end if end >= 0 else None]
            is_json = line[0] in '",:]}' or (line[0] == "[" and PREFIX.search(line[:60]))
            if is_json or len(line) > MAX_LINE:
                raise self._refusal(f"the JSON is malformed at {line[:40]!r}")
            self._lines.number = self.line - 1
            for text in self._lines.split(line + "\n"):
                self._lines.pass_over(text)
            self._at += len(line)
        self._at = len(self._block)
        return False

    def _malformed(self, piece: str, error: Exception) -> Unreadable:
        """Return the refusal for an error in a piece, at the place that the error quotes."""
        quoted = "".join(str(error).split("\n")[1:2])
        start = piece.replace("\n", " ").find(quoted.strip())
        before = quoted[:_ERROR_COLUMN].lstrip()
        if start >= 0 and before:
            self._at += start + len(before) - 1
        else:
            self._at += len(piece) - len(piece.lstrip())
        if piece[-1].isspace() and not self._block[self._at + 1 :].strip():
            return self._refusal("the JSON is cut short")
        line_start = self._block.rfind("\n", 0, self._at) + 1
        near = self._block[max(line_start, self._at - 30) : self._at + 30].partition("\n")[0]
        return self._refusal(f"the JSON is malformed at {near.strip()!r}")

    def _refusal(self, cause: str) -> Unreadable:
        return Unreadable(cause, "Save the output again, whole.", f"line {self.line}")
