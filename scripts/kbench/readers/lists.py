"""A prefix first on each line: plain lists, pyasn, bgp.tools, and CAIDA's pfx2as."""

import re

from kbench.readers.collector import Unreadable
from kbench.readers.lines import ADDRESS, PREFIX, Lines

_ROUTE = re.compile(
    rf"""\s*["']?({ADDRESS})
         (?: \s*/\s*([\d.]+) | \s+(\d{{1,3}}|(?:255|128|192|224|240|248|252|254|0)\.[\d.]+) | )
         ["']?(?:[\s,;|]+|(?=\#)|$)(.*)""",
    re.IGNORECASE | re.VERBOSE,
)
_BARE_LINES = re.compile(r"(?:[0-9a-f.:]++/[0-9]{1,3}+\n)++", re.IGNORECASE)
_TRAILING_AS = re.compile(r"[ \t]+[0-9]+$", re.MULTILINE)
_PYASN_COUNT = re.compile(r";\s*prefixes(?:-v[46])?\s*:\s*(\d{1,9})", re.IGNORECASE)
_NETMASK = re.compile(r"255\.\d")
_COMMENT = re.compile(r"#.*")


def _add_whole_chunk(lines: Lines, chunk: str) -> bool:
    """Several times faster than line by line, for a chunk of clean lines in one family."""
    if not (
        _BARE_LINES.fullmatch(chunk) or _BARE_LINES.fullmatch(chunk := _TRAILING_AS.sub("", chunk))
    ):
        return False
    words = chunk.replace("/", "\n").split()
    if not lines.found.add_many(words[::2], words[1::2]):
        return False
    lines.number += len(words) // 2
    return True


def read(lines: Lines) -> None:
    declared = hosts = 0
    for chunk in lines.chunks():
        if _add_whole_chunk(lines, chunk):
            continue
        for line in lines.split(chunk):
            route = _ROUTE.match(line)
            length = route and (route[2] or route[3])
            # With no length, only an address alone on its line is a route; a time of day is none.
            if not route or not (length or (_is_address(route[1]) and route[4][:1] in "#")):
                if count := _PYASN_COUNT.match(line):
                    declared += int(count[1])
                lines.pass_over(line)
            elif route[3] and "." in route[3] and _NETMASK.match(route[4]):
                raise lines.refusal("either of two columns could be the netmask")
            elif "/" in route[4] and PREFIX.search(_COMMENT.sub("", route[4])):
                remedy = "Put each prefix on a line of its own, or name the column in a CSV header."
                raise lines.refusal("the line holds more than one prefix", remedy)
            else:
                hosts += not length
                lines.add(route[1], length)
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
