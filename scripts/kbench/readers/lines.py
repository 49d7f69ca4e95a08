"""What the line formats share: reading lines, and judging those that hold no route."""

import re
from collections.abc import Iterator
from typing import IO

from kbench.readers.collector import Collector, Unreadable

MAX_LINE = 256 << 10  # characters

# Loose on purpose: what matches is then parsed strictly, and refused if it is wrong.
IPV4 = r"\d{1,3}\.\d{1,4}\.\d{1,4}\.\d{1,4}"
ADDRESS = rf"(?:{IPV4}|[0-9a-f]{{0,4}}:[0-9a-f]{{0,4}}:[0-9a-f:.]{{0,41}})"
PREFIX = re.compile(rf"{ADDRESS}/\d", re.IGNORECASE)

_STARTS_LIKE_A_ROUTE = re.compile(
    r"""["']?(?: \d{1,3}\.\w+\.\w*\. | \d{1,3}\.[\d.]*$ | \d+\.[\w.]*/
              | \d{1,3}/\d{1,2}(?![\w/]) | default(?:$|\s+\S*\d[.:])
              | [0-9a-f]*::  | \w*:[\w:]*/\d | [0-9a-f]{4}:[0-9a-f:]*$ )""",
    re.IGNORECASE | re.VERBOSE,
)
# What ip, birdc and ssh print when they give up part-way.
_GAVE_UP = re.compile(
    r"dump (?:terminated|was interrupted)|stopped due to reconfiguration"
    r"|connection (?:closed by server|reset by)",
    re.IGNORECASE,
)
_COMMENT = re.compile(r"[#;!]|//")
_PROMPT = re.compile(r"(?:\[[^\]]{1,80}\]|[\w@:~/.()-]{0,80} ?)[#$>%](?:\s|$|[a-z])", re.IGNORECASE)
FORMATS = "docs/routes.md lists the formats"


class Lines:
    def __init__(self, file: IO[str], found: Collector) -> None:
        self.file = file
        self.found = found
        self.number = 0
        self._line = ""

    def chunks(self) -> Iterator[str]:
        """Many whole lines at a time. The caller keeps `number` up, or uses `split`."""
        while chunk := self.file.read(MAX_LINE):
            if not chunk.endswith("\n"):
                chunk += self.file.readline(MAX_LINE + 1)
            last = chunk[chunk.rfind("\n", 0, -1) + 1 :]
            if len(last.rstrip("\n")) > MAX_LINE:
                cause = f"the line is longer than {MAX_LINE:,} characters, which is the limit"
                where = f"line {self.number + chunk.count(chr(10), 0, -1) + 1}"
                raise Unreadable(cause, "Put one route on each line.", where)
            if not chunk.endswith("\n"):
                if last.strip() and not _PROMPT.match(last.strip()):
                    warning = "its last line has no end: check that the file was not cut"
                    self.found.table.warnings.append(warning)
                chunk += "\n"
            yield chunk

    def split(self, chunk: str) -> Iterator[str]:
        """The lines of a chunk that are not blank."""
        for line in chunk.split("\n")[:-1]:
            self.number += 1
            if line and not line.isspace():
                self._line = line
                yield line

    def __iter__(self) -> Iterator[str]:
        for chunk in self.chunks():
            yield from self.split(chunk)

    def refusal(self, cause: str, remedy: str = "Correct or remove the line.") -> Unreadable:
        return Unreadable(f"{cause}: {self._line.strip()[:80]!r}", remedy, f"line {self.number}")

    def add(self, address: str, length: str | None) -> None:
        try:
            self.found.add_text(address, length)
        except ValueError as error:
            raise self.refusal(f"this is no route, since {error}") from None

    def check_total(self, declared: int) -> None:
        """A footer's count. Only a warning, since the user may have filtered the output."""
        if declared > self.found.entries:
            warning = f"line {self.number} counts {declared:,} routes, and {self.found.entries:,}"
            self.found.table.warnings.append(f"{warning} were read: check that none was lost")

    def refuse_if_route_like(self, text: str) -> None:
        if _STARTS_LIKE_A_ROUTE.match(text):
            raise self.refusal("this looks like a route but is none")

    def pass_over(self, line: str) -> None:
        """A line that the format has no use for: skipped, unless a route may be lost with it."""
        text = line.strip()
        if "--more--" in text.lower() or "(more" in text.lower()[:12]:
            remedy = "Save the output again with paging off (terminal length 0)."
            raise self.refusal("a pager broke into the output", remedy)
        if _COMMENT.match(text):
            return self.found.skip("comments")
        if _GAVE_UP.search(text):
            raise self.refusal("the output was broken off", "Save it again.")
        if "\x1b[" in text and PREFIX.search(text):
            raise self.refusal("the line has colour codes", "Save it with ip -color=never.")
        if _PROMPT.match(text) and not PREFIX.match(re.split(r"[#$>%]\s*", text, maxsplit=1)[1]):
            return self.found.skip("prompts")
        self.refuse_if_route_like(text)
        if PREFIX.search(text):
            # One title may name a prefix. More such lines are routes in an unknown layout.
            if self.found.entries or self.found.table.skipped["titles that name a prefix"]:
                remedy = f"Remove the line, or give one prefix a line; {FORMATS}."
                raise self.refusal("there is a prefix where this format has none", remedy)
            self.found.table.warnings.append(
                f"line {self.number} was taken for a title: {text[:80]!r}"
            )
            return self.found.skip("titles that name a prefix")
        return self.found.skip("lines with no route (titles, headings, legends)")
