"""BIRD's `show route` and static routes, `show ip bgp`, and `bgpdump -m`."""

import re

from kbench.routes.readers.lines import ADDRESS, IPV4, PREFIX, Lines

BIRD_SIGNATURE = re.compile(
    r"^bird \S+ ready"
    rf"|^(?:\d{{4}}-| )?{ADDRESS}/\d+\s[^\[\n*]{{0,100}}\[\S+ [\d:. -]+[^\]\n]{{0,60}}\]",
    re.MULTILINE,
)
# Read from BIRD's socket, a line starts with a reply code.
_BIRD_ROUTE = re.compile(rf"(?:\d{{4}}-|\s*)({ADDRESS})/(\d+)(-\d+)?(?:\s|$)", re.IGNORECASE)
_BIRD_NOT_IP = re.compile(r"(?:\d{4}-)?(?:flow[46] \{|[\d.]+:\d+ \S+/\d+\s)", re.IGNORECASE)
_BIRD_ATTRIBUTE = re.compile(r"\d{4}-\s")
_BIRD_TABLE = re.compile(r"(?:\d{4}-|\s*)table (\S+):\s*$", re.IGNORECASE)


def read_bird(lines: Lines) -> None:
    for line in lines:
        if route := _BIRD_ROUTE.match(line):
            if route[3]:
                lines.found.skip("ROAs")
            else:
                lines.add(route[1], route[2])
        elif _BIRD_NOT_IP.match(line):
            lines.found.skip("VPN and flow routes")
        elif table := _BIRD_TABLE.match(line):
            lines.found.name_table(table[1])
        elif not (line[0].isspace() or _BIRD_ATTRIBUTE.match(line)):
            lines.pass_over(line)
        elif "/" in line.split(maxsplit=1)[0]:  # the rest are attributes and further paths
            lines.refuse_if_route_like(line.strip())


BIRD_STATIC_SIGNATURE = re.compile(
    rf"(?:^|[{{;])[ \t]*route[ \t]+{ADDRESS}/\d+\s[^;]{{0,500}};", re.MULTILINE
)
_BIRD_STATIC = re.compile(r"\s*route\s+([^\s/]*)/?(\S*)(?:\s+from\s+\S+)?(\s+max\b)?", re.I)
_BIRD_COMMENT = re.compile(r"#.*|/\*.*?(?:\*/|(?P<open>$))")


def read_bird_static(lines: Lines) -> None:
    """Read the `route` statements of a BIRD configuration, and refuse any other prefix in it."""
    in_comment = False
    for line in lines:
        text = f"/*{line}" if in_comment else line
        in_comment = any(match["open"] is not None for match in _BIRD_COMMENT.finditer(text))
        for statement in re.split(r"[;{}]", _BIRD_COMMENT.sub(" ", text)):
            route = _BIRD_STATIC.match(statement)
            if PREFIX.search(statement, route.end() if route else 0):
                raise lines.unknown_layout("this prefix is not that of a static route")
            if route and route[3]:
                lines.found.skip("ROAs")
            elif route and route[1].lower() != "limit":
                lines.add(route[1], route[2])
            elif statement.strip():
                lines.pass_over(statement, understood=True)


# Status flags may touch the prefix, and some are hex digits: the fewest that leave an address.
# NX-OS has the path's type in the third column, so a letter there is no part of an address.
_FLAGS = r"(?:[ *sxdh][ >|&2][eilrca]|(?!#)[ \t*>=|&?#%sdhirmbfxactvnleuq]{0,12}?)[ \t]*"
BGP_HEADING = re.compile(
    r"^[ \t]*network[ \t]+next[ -]?hop[ \t]+(?:metric|loc)|^bgp table version is", re.MULTILINE
)
BGP_LINE = re.compile(rf"^[ nvi]{{0,3}}\*[ >=][ i]{{0,3}}{ADDRESS}", re.MULTILINE)
_BGP_PATH = re.compile(rf"{_FLAGS}({ADDRESS})(?:/(\d+))?(?=[\s(@<]|$)\s*(\S*)", re.IGNORECASE)
# An address, an interface or a host's name: no metric, AS number, AS set or origin code.
_NEXT_HOP = re.compile(rf"{IPV4}|[0-9a-f]*:[0-9a-f]*:|[a-z][\w.-]", re.IGNORECASE)
_BGP_TOTAL = re.compile(r"\s*(?:displayed +|total number of prefixes +)(\d{1,9})", re.IGNORECASE)
_BGP_TABLE = re.compile(
    r"\s*(?:instance (\S+):|route distinguisher: ?(?:.*vrf ([^\s)]+)|(\S+))"
    r"|bgp routing table information for vrf ([^\s,]+)|bgp vrf ([^\s,]+), state)",
    re.IGNORECASE,
)
_BGP_VRF_ID = re.compile(r"bgp table version.*(vrf id \d+)", re.IGNORECASE)
_BGP_BROKEN_PATH = re.compile(r"\s*[nvisdhr]?[*>][ *>=a-z]{0,6}[\d:]+[.:]", re.IGNORECASE)
_BGP_ABOUT = re.compile(
    r"router[ -]id|distinguisher|\bvrf\b.*\brd\b|neighbor|local ?as", re.IGNORECASE
)
_NEXT_HOP_COLUMN = 12  # or later; a network starts before it


def _classful_length(lines: Lines, address: str) -> str:
    octets = [int(octet) for octet in address.split(".")]
    kept = 0 if not any(octets) else 1 if octets[0] < 128 else 2 if octets[0] < 192 else 3
    if any(octets[kept:]):
        raise lines.refusal("a network with no length must be classful, and this one is not")
    return str(8 * kept)


def read_show_ip_bgp(lines: Lines) -> None:
    named = False
    for line in lines:
        if path := _BGP_PATH.match(line):
            if path[2]:
                lines.add(path[1], path[2])
            elif ":" not in path[1] and _NEXT_HOP.match(path[3]):  # so this is no next hop itself
                lines.add(path[1], _classful_length(lines, path[1]))
            elif not path[3] and len(line[: path.start(1)].expandtabs()) < _NEXT_HOP_COLUMN:
                raise lines.refusal("the line is cut short")
        elif table := _BGP_TABLE.match(line):
            lines.found.enter_table(next(filter(None, table.groups())))
            named = True
        elif total := _BGP_TOTAL.match(line):
            lines.check_total(int(total[1]))
        elif _BGP_BROKEN_PATH.match(line):
            raise lines.refusal("this looks like a route but is none")
        elif not line[:_NEXT_HOP_COLUMN].isspace() or "/" in line:  # else a wrapped path
            if not named and (vrf := _BGP_VRF_ID.match(line)):
                lines.found.enter_table(vrf[1].lower())
            lines.pass_over(line, understood="/" not in line and bool(_BGP_ABOUT.search(line)))


BGPDUMP_SIGNATURE = re.compile(r"^(?:table_dump|bgp4mp)\w*\|", re.MULTILINE)


def read_bgpdump(lines: Lines) -> None:
    for line in lines:
        fields = line.split("|", 8)
        if len(fields) > 3 and fields[2].isdecimal():  # -p puts each packet's number second
            del fields[1]
        kind = fields[0].strip().upper()
        if kind.startswith("BGP4MP") and len(fields) > 2 and fields[2].upper() != "B":
            remedy = "Run bgpdump on a table dump, whose name starts with bview or rib."
            raise lines.refusal("it holds BGP updates, not a table", remedy)
        if not kind.startswith(("TABLE_DUMP", "BGP4MP")):
            lines.pass_over(line)
        elif len(fields) < 8:
            raise lines.refusal("the line is cut short", "Run bgpdump again.")
        else:
            address, _, length = fields[5].partition("/")
            lines.add(address, length)
