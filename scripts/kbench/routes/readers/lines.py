"""What the line formats share: reading lines, and judging those that hold no route."""

import ipaddress
import re
from collections.abc import Iterator
from typing import IO

from kbench.routes.readers.collector import Collector, UnknownLayout, Unreadable

MAX_LINE = 256 << 10  # characters

# Loose on purpose: what matches is then parsed strictly, and refused if it is wrong.
IPV4 = r"\d{1,3}\.\d{1,4}\.\d{1,4}\.\d{1,4}"
ADDRESS = rf"(?:{IPV4}|[0-9a-f]{{0,4}}:[0-9a-f]{{0,4}}:[0-9a-f:.]{{0,41}})"
PREFIX = re.compile(rf"{ADDRESS}/\d", re.IGNORECASE)
# Within other text, where a time of day or a MAC address must not pass for one.
ANY_ADDRESS = re.compile(
    rf"(?<![\d.]){IPV4}|[0-9a-f]::|::[0-9a-f]|(?:[0-9a-f]{{1,4}}:){{7}}", re.IGNORECASE
)
MAX_OTHER_LINES = 100_000  # beyond one for each route
_LONGEST_TITLE = 5  # lines

_STARTS_LIKE_A_ROUTE = re.compile(
    r"""["']?(?: \d{1,3}\.\w+\.\w*\. | \d{1,3}\.[\d.]*$ | \d+\.[\w.]*/
              | \d{1,3}/\d{1,2}(?![\w/]) | default(?:$|\s+\S*\d[.:]|\s\s|\t|\s(?:via|dev|[-*]))
              | [0-9a-f]*::  | \w*:[\w:]*/\d | [0-9a-f]{4}:[0-9a-f:]*$ )""",
    re.IGNORECASE | re.VERBOSE,
)
# What ip, birdc and ssh print when they give up part-way.
_GAVE_UP = re.compile(
    r"dump (?:terminated|was interrupted)|stopped due to reconfiguration"
    r"|connection (?:closed by server|reset by)",
    re.IGNORECASE,
)
_WHOLE_PREFIX = re.compile(rf"{ADDRESS}/\d+(?![\w./])", re.IGNORECASE)
_ENDS_IN_LENGTH = re.compile(rf"(?:^|\s)({ADDRESS})[/\t](\d{{1,2}})$", re.IGNORECASE)
_HOST_AFTER_PREFIX = re.compile(rf"^{ADDRESS}/\d.*\n{ADDRESS}\Z", re.IGNORECASE | re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}m")
_CUT_COLOUR = re.compile(r"\x1b\[?[\d;]{0,40}\Z")
_COMMENT = re.compile(r"[#;!]|//")
_PROMPT = re.compile(r"(?:\[[^\]]{1,80}\]|[\w@:~/.()-]{0,80} ?)[#$>%](?:\s|$|[a-z])", re.IGNORECASE)
# The headings by which routers tell one table or VRF from the next.
_TABLE = re.compile(
    r"""\[?vrf(?:\ name)?\ ?:\ *(\S+?)\]?$ | (?:ipv[46]\ \w+\ )?vrf\ (\S+(?:\ table\ \d+)?):$
      | (?:ip(?:v[46])?\ )?rout(?:e|ing)\ table
        (?:\ for\ vrf[\ =]|:\ |\ -\ (?!\d+\ entries))"?([^\s"]+)
      | (?:ipv6\ )?route\ table\ \((\w+:\ [^)]+)\) | (\S+):\ \d+\ destinations
      | virtual\ router:\ (\S+) | ipv[46]\ routes\ for\ table\ ([^\s/]+) | (netns:\ \S+)$""",
    re.IGNORECASE | re.VERBOSE,
)
_FOOTER = re.compile(
    r"""(?:total|no\.)(?:\ number)?(?:\ of)?(?:\ (?:routes|prefixes|entries))?\ ?[:=]?\ *(\d{1,9})
        (?:\ (?:routes?|prefix(?:es)?|entr(?:y|ies)))?\.?
      | (\d{1,9})\ (?:routes?|prefix(?:es)?|entr(?:y|ies))(?:\ (?:in\ )?total|\ found)?\.?""",
    re.IGNORECASE | re.VERBOSE,
)
FORMATS = "docs/routes.md lists the formats"
NO_ROUTE = "lines with no route (titles, headings, legends)"


def as_seen(text: str) -> str:
    """Remove a terminal's colours, and replace the no-break spaces of text from a web page."""
    return (_COLOUR.sub("", text) if "\x1b" in text else text).replace("\xa0", " ")


def _ends_inside_a_prefix(text: str) -> bool:
    """Return whether a text with no final newline ends in a prefix whose length was cut."""
    tail = text[-500:]
    if not (end := _ENDS_IN_LENGTH.search(tail)):
        return bool(_HOST_AFTER_PREFIX.search(tail))
    try:
        ipaddress.ip_network(f"{end[1]}/{end[2]}")
    except ValueError:
        return True
    return False


class Lines:
    def __init__(self, file: IO[str], found: Collector) -> None:
        self.file = file
        self.found = found
        self.number = 0
        self._line = ""
        self._others = self._titles = 0
        self._footers = self._footer_line = 0

    def chunks(self) -> Iterator[str]:
        """Yield many whole lines at a time. The caller updates `number`, or uses `split`."""
        while chunk := self.file.read(MAX_LINE):
            if not chunk.endswith("\n"):
                chunk += self.file.readline(MAX_LINE + 1)
            last = chunk[chunk.rfind("\n", 0, -1) + 1 :]
            if len(last.rstrip("\n")) > MAX_LINE:
                cause = f"the line is longer than {MAX_LINE:,} characters, which is the limit"
                where = f"line {self.number + chunk.count(chr(10), 0, -1) + 1}"
                raise Unreadable(cause, "Put one route on each line.", where)
            if not chunk.endswith("\n"):
                if _ends_inside_a_prefix(as_seen(chunk)):
                    raise Unreadable(
                        f"it seems to be cut short, inside a prefix: {last[-80:]!r}",
                        "Save it again. If it is whole, end its last line with a newline.",
                        f"line {self.number + chunk.count(chr(10)) + 1}",
                    )
                if (end := as_seen(last).strip()) and not _PROMPT.match(end):
                    warning = "its last line has no end: check that the file was not cut"
                    self.found.table.warnings.append(warning)
                chunk += "\n"
            yield as_seen(chunk)

    def blocks(self) -> Iterator[str]:
        """Yield the text of a format whose lines have no limit. Only a long line is divided."""
        cut_colour = ""
        while block := self.file.read(MAX_LINE // 4):
            block = cut_colour + block + self.file.readline(MAX_LINE + 1)
            cut_colour = "".join(_CUT_COLOUR.findall(block[-50:]))
            yield as_seen(block.removesuffix(cut_colour))

    def split(self, chunk: str) -> Iterator[str]:
        """Yield the lines of a chunk that are not blank, and update `number`."""
        if chunk.isspace():
            self.number += chunk.count("\n")
            return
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

    def unknown_layout(self, cause: str, remedy: str = "") -> UnknownLayout:
        error = self.refusal(cause, remedy or f"Give one prefix a line; {FORMATS}.")
        return UnknownLayout(error.cause, error.remedy, error.where)

    def add(self, address: str, length: str | None) -> None:
        try:
            self.found.add_text(address, length)
        except ValueError as error:
            raise self.refusal(f"this is no route, since {error}") from None

    def check_total(self, declared: int) -> None:
        """Warn if a router's total exceeds the routes read. The output is whole, but filtered."""
        if declared > self.found.entries:
            warning = f"line {self.number} counts {declared:,} routes, and {self.found.entries:,}"
            self.found.table.warnings.append(f"{warning} were read: check that none was lost")

    def check_footers(self) -> None:
        """Raise if the footers' count is off. It may count a prefix once, or once a next hop."""
        if not self._footer_line:
            return
        distinct = sum(map(len, self.found.finish().routes.values()))
        if not distinct <= self._footers <= self.found.entries:
            raise Unreadable(
                f"its footer counts {self._footers:,} routes, and {self.found.entries:,} were read",
                "Save it again, whole. If you filtered it, or the footer sums something else, "
                "remove the footer.",
                f"line {self._footer_line}",
            )

    def refuse_prose(self) -> None:
        """Raise if most lines are text. This guards the formats that no heading identifies."""
        others = self.found.table.skipped[NO_ROUTE]
        if self.found.entries and others > 2 * self.found.entries + _LONGEST_TITLE:
            cause = f"it is no table: {others:,} of its lines are text, and few hold a prefix"
            raise UnknownLayout(cause, f"Save the table alone; {FORMATS}.")

    def refuse_host_bits(self, column: str) -> None:
        """Raise if lengths guessed from their column leave host bits set, as a metric would."""
        if masked := self.found.finish().host_bits_masked:
            raise Unreadable(
                f"{column} cannot be a prefix length: in {masked:,} lines it leaves host bits set",
                "If this is a table, write each prefix as ADDRESS/LENGTH. "
                "Otherwise save `ip route`, `show ip route` or `show ip bgp`.",
            )

    def refuse_if_route_like(self, text: str) -> None:
        if _STARTS_LIKE_A_ROUTE.match(text):
            cause = "this looks like a route but is none"
            if _WHOLE_PREFIX.match(text):
                raise self.unknown_layout(cause)
            raise self.refusal(cause)

    def _note_heading(self, text: str) -> bool:
        if table := _TABLE.match(text):
            name = next(filter(None, table.groups()))
            self.found.enter_table(re.sub(r"\binet6\b", "inet", name))  # Junos has one for each
        elif self.found.entries and (footer := _FOOTER.fullmatch(text)):
            self._footers += int(footer[1] or footer[2])
            self._footer_line = self.number
        else:
            return False
        return True

    def _refuse_addresses(self, text: str) -> None:
        """Raise if a skipped line has an address. One title above the routes may name a router."""
        if addresses := ANY_ADDRESS.findall(text):
            self._titles += 1
            if self.found.entries or addresses[1:] or self._titles > 1:
                remedy = f"Save the table alone, with its headings; {FORMATS}."
                raise self.unknown_layout("this line holds an address, and is no route", remedy)

    def pass_over(self, line: str, understood: bool = False) -> None:
        """Skip a line that the format has no use for, or raise if a route may be lost with it.

        One that is `understood` is a heading of the format, which may hold an address.
        """
        text = line.strip()
        self._others += 1
        if self._others > MAX_OTHER_LINES + self.found.entries:
            cause = f"over {MAX_OTHER_LINES:,} of its lines hold no route, which is the limit"
            raise Unreadable(cause, "Save the table alone.", f"line {self.number}")
        if "--more--" in text.lower() or "(more" in text.lower()[:12]:
            remedy = "Save the output again with paging off (terminal length 0)."
            raise self.refusal("a pager broke into the output", remedy)
        if _COMMENT.match(text):
            return self.found.skip("comments")
        if _GAVE_UP.search(text):
            raise self.refusal("the output was broken off", "Save it again.")
        if "\x1b[" in text and PREFIX.search(text):
            raise self.refusal("the line has a terminal's control codes", "Save it with `> FILE`.")
        if _PROMPT.match(text) and not PREFIX.match(re.split(r"[#$>%]\s*", text, maxsplit=1)[1]):
            return self.found.skip("prompts")
        if self._note_heading(text) or understood:
            return self.found.skip(NO_ROUTE)
        self.refuse_if_route_like(text)
        if PREFIX.search(text):
            remedy = f"If the line is no route, put # before it; {FORMATS}."
            raise self.unknown_layout("there is a prefix where this format has none", remedy)
        self._refuse_addresses(text)
        return self.found.skip(NO_ROUTE)
