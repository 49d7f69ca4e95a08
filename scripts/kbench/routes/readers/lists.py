"""A prefix first on each line: plain lists, pyasn, bgp.tools, and CAIDA's pfx2as.

Any text that no other reader claims ends up here, so its lines must be alike.
"""

import re

from kbench.routes.readers.collector import Unreadable
from kbench.routes.readers.lines import ADDRESS, FORMATS, NO_ROUTE, PREFIX, Lines

_ROUTE = re.compile(
    rf"""(\s*)["']?({ADDRESS})
         (?: \s*/\s*([\d.]+) | \s+(\d{{1,3}}|(?:255|128|192|224|240|248|252|254|0)\.[\d.]+) | )
         ["']?(?:[\s,|]*(?=;)|[\s,|]+|(?=\#)|$)(.*)""",
    re.IGNORECASE | re.VERBOSE,
)
_BARE_LINES = re.compile(r"(?:[0-9a-f.:]++/[0-9]{1,3}+\n)++", re.IGNORECASE)
_PFX2AS_LINES = re.compile(r"(?:[0-9a-f.:]++\t[0-9]{1,3}+\t[0-9_,]++\n)++", re.IGNORECASE)
_LAST_COLUMN = re.compile(r"\t[0-9_,]++$", re.MULTILINE)
_TRAILING_AS = re.compile(r"[ \t]+[0-9]+$", re.MULTILINE)
_PYASN_COUNT = re.compile(r";\s*prefixes(?:-v[46])?\s*:\s*(\d{1,9})", re.IGNORECASE)
_NETMASK = re.compile(r"255\.\d")
_NO_ROUTE = ("",) * 5
_BARE, _COLUMNS, _NUMBER = "a prefix alone", "a prefix and more", "an address and a number"
_HOST, _TEXT = "an address alone", "other text"
# Among these, an address with no length is more likely a next hop than a route.
_UNLIKE = [
    {_NUMBER, _BARE},
    {_NUMBER, _COLUMNS},
    {_NUMBER, _HOST},
    {_HOST, _COLUMNS},
    {_HOST, _TEXT},
]
_DEEPER = 4  # columns, by which a line that goes on from another is indented


class _Likeness:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self.kinds: set[str] = set()
        self._looks: set[tuple[str, int]] = set()

    def _refusal(self, cause: str) -> Unreadable:
        remedy = (
            f"Give one ADDRESS/LENGTH a line, or a router's output with its headings; {FORMATS}."
        )
        return self._lines.unknown_layout(f"this is no list of prefixes, since {cause}", remedy)

    def takes(self, kind: str, indent: int = 0) -> bool:
        """Return whether lines of this kind and indent have been seen, and so are known to fit."""
        return (kind, indent) in self._looks

    def add(self, kind: str, indent: int = 0) -> None:
        if (kind, indent) in self._looks:
            return
        self._looks.add((kind, indent))
        self.kinds.add(kind)
        if unlike := next((pair for pair in _UNLIKE if pair <= self.kinds), None):
            (other,) = unlike - {kind}
            raise self._refusal(f"this line has {kind}, and another has {other}")
        indents = {depth for seen_kind, depth in self._looks if seen_kind != _TEXT}
        if kind == _TEXT and indents and indent > max(indents):
            raise self._refusal("this line is indented, as if it said more of the prefix above")
        allowed = 1 if self.kinds & {_HOST, _NUMBER} else _DEEPER
        if self.kinds - {_BARE, _TEXT} and indents and max(indents) - min(indents) >= allowed:
            raise self._refusal("its lines are not indented alike")


def _add_whole_chunk(lines: Lines, chunk: str, likeness: _Likeness) -> bool:
    """Add a chunk of clean lines of one family, or return False. It is several times faster."""
    if _BARE_LINES.fullmatch(chunk):
        kind = _BARE
    elif _PFX2AS_LINES.fullmatch(chunk):
        kind, chunk = _NUMBER, _LAST_COLUMN.sub("", chunk)
    elif _BARE_LINES.fullmatch(chunk := _TRAILING_AS.sub("", chunk)):
        kind = _COLUMNS
    else:
        return False
    if likeness.kinds and not likeness.takes(kind):
        return False
    words = chunk.replace("/", "\n").split()
    if not lines.found.add_many(words[::2], words[1::2]):
        return False
    likeness.add(kind)
    lines.number += len(words) // 2
    return True


def _kind(length: str | None, apart: str | None, rest: str) -> str:
    """Classify a line that is a route. Its length follows a slash, or stands `apart`."""
    if not (length or apart):
        return _HOST
    if apart and "." not in apart:
        return _NUMBER
    return _BARE if rest[:1] in "#;" else _COLUMNS


def _pass_over(lines: Lines, line: str, likeness: _Likeness) -> None:
    skipped = lines.found.table.skipped
    before = skipped[NO_ROUTE]
    lines.pass_over(line)
    if lines.found.entries and skipped[NO_ROUTE] > before:
        line = line.expandtabs()
        likeness.add(_TEXT, len(line) - len(line.lstrip()))


def _refuse_interfaces(lines: Lines) -> None:
    if 2 * lines.found.finish().host_bits_masked > lines.found.entries:
        raise Unreadable(
            "it probably lists the addresses of interfaces, since most have host bits set",
            "Save `show ip route` instead, or give the first column alone.",
        )


def read(lines: Lines) -> None:
    declared = hosts = 0
    likeness = _Likeness(lines)
    last: tuple[object, ...] = ()
    for chunk in lines.chunks():
        if _add_whole_chunk(lines, chunk, likeness):
            continue
        for line in lines.split(chunk):
            route = _ROUTE.match(line)
            indent, address, length, apart, rest = route.groups() if route else _NO_ROUTE
            # With no length, only an address alone on its line is a route; a time of day is none.
            if not (length or apart):
                if not (_is_address(address) and rest[:1] in "#;"):
                    if count := _PYASN_COUNT.match(line):
                        declared += int(count[1])
                    _pass_over(lines, line, likeness)
                    continue
                hosts += 1
            elif apart and "." in apart and (_NETMASK.match(rest) or address != apart == "0.0.0.0"):
                raise lines.refusal("either of two columns could be the netmask")
            if "/" in rest and PREFIX.search(rest.partition("#")[0]):
                remedy = "Put each prefix on a line of its own, or name the column in a CSV header."
                raise lines.unknown_layout("the line holds more than one prefix", remedy)
            # Most lines look like the one before.
            if (look := (indent, not length, apart and "." in apart, rest[:1] in "#;")) != last:
                last = look
                likeness.add(_kind(length, apart, rest), len(indent.expandtabs()))
            lines.add(address, length or apart)
    if _NUMBER in likeness.kinds:
        lines.refuse_host_bits("the number after each address")
    lines.refuse_prose()
    if likeness.kinds & {_COLUMNS, _TEXT}:
        _refuse_interfaces(lines)
    if hosts:
        lines.found.table.warnings.append(f"{hosts:,} addresses with no length were read as hosts")
    if lines.found.entries < declared:
        raise Unreadable(
            f"it is cut short: its header counts {declared:,} prefixes, "
            f"and it holds {lines.found.entries:,}",
            "Download it again. If you shortened it yourself, remove the header.",
            f"line {lines.number}",
        )


def _is_address(text: str) -> bool:
    return "." in text or "::" in text or text.count(":") == 7
