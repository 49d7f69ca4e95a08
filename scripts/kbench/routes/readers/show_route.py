"""A router's `show ip route`, and the many tables that are laid out as it is.

Each route starts a line, after a few short flags. Whatever more is said of it, such as further
next hops, stands to its right or on lines that leave its column blank.
"""

import re
from collections import Counter

from kbench.routes.readers.collector import Unreadable
from kbench.routes.readers.lines import ADDRESS, ANY_ADDRESS, IPV4, Lines

# Such as "O*E2", "B E", "S>*", "*> N-?", "O[1]>*", or a row's number. No small word is one.
_WORDS = "via|to|from|is|for|of|in|at|on|and|not|nh|src|dst|sid|tag|hop|next|peer|id|ip"
_WORDS += "|route|add|del|delete|set|no|deny|permit|seq"
_FLAG = rf"(?!(?:{_WORDS})\s)[\w*>+?=#%&~^\[\]-]{{1,7}}+[ \t]++"
# SONiC leaves no space after its last flags, as in "B>*10.0.0.0/8".
_TOUCHING = rf"(?:[a-z]?>?[*>qr](?={ADDRESS}/))?"
_DESTINATION = (
    rf"(default(?=\s+\S)|{ADDRESS})(?:/(\d+)|[ ]((?:255|254|252|248|240|224|192|128|0)\.[\d.]+))?"
)

HEADING = re.compile(
    r"""^[ \t]*(?: codes:\ +[a-z]+\ - | gateway\ of\ last\ resort | \S+:\ \d+\ destinations,
                 | ip(?:v6)?\ rout(?:e|ing)\ table\ for\ vrf | dest\ prefix\[flags\]
                 | (?:[\w#]{1,5}\ +){0,3} (?:destination(?:/mask)?|prefix|dst-address)
                   \ [\w\ -]{0,60} (?:gateway|next.?hop) )
      | \ is\ (?:variably\ )?subnetted, | \bdst-address=\S+\ .*\b(?:gateway|distance)=""",
    re.MULTILINE | re.VERBOSE,
)
LINE = re.compile(
    rf"^[ \t]*(?:(?:{_FLAG}){{1,4}}|[a-z][ >][*qr]){ADDRESS}/\d+ +"
    r"(?:\[\d+/\d+\]|is directly connected|via )"
    rf"|^{ADDRESS}/\d+, (?:ubest|vrf )",
    re.MULTILINE,
)
_ROUTE = re.compile(
    rf"([ \t]*)((?:{_FLAG}){{0,5}}?{_TOUCHING}){_DESTINATION}(?=[\s,*+\[]|$)(.*)",
    re.IGNORECASE,
)
_KEYED = re.compile(rf"(?<!\S)dst-address=({ADDRESS})/(\d+)(?!\S)", re.IGNORECASE)  # MikroTik's
_GENMASK = re.compile(rf"\s*(default|{IPV4})\s+\S+\s+({IPV4})\s", re.IGNORECASE)  # route -n
_NAMED = re.compile(rf"[a-z][\w.-]*\s+\S+\s+{IPV4}\s", re.IGNORECASE)  # route, without -n
_OWN_TABLE = re.compile(r"(?:^, vrf |\brouting-(?:mark|table)=)(\S+)", re.IGNORECASE)
_SUBNETTED = re.compile(r" is (variably )?subnetted, (\d+) subnets", re.IGNORECASE)
_AFTER_BARE = re.compile(r"\s*$|\s+(?:\[\d+/\d+\]|is )", re.IGNORECASE)
# What a forwarding table lists where there is no default route.
_PLACEHOLDER = re.compile(r"\s+(?:no route|drop +default handler|perm .* (?:rjct|dscd))", re.I)
_GOES_ON = re.compile(r"\s+(?:\**via |\[\d+/\d+\]|[\w-]+=)", re.IGNORECASE)
_LAST_RESORT = re.compile(r"\s*gateway of last resort", re.IGNORECASE)
# The headings in which IOS, Junos and Huawei count a table's destinations.
_COUNT = re.compile(
    r"\s*(?:ipv6 routing table - (?:\S+ - )?(\d{1,9}) entries"
    r"|(?:\S+\.)?inet6?\.\d+: (\d{1,9}) destinations|destinations : (\d{1,9})\b)"
)
_HIDDEN = re.compile(r"(\d{1,9}) hidden\)")  # Junos counts these too, and does not print them
_COMMENT = re.compile(r";;;.*")


def _classful(address: str) -> tuple[str, int]:
    """Return the classful network that IOS lists an address under, and that network's length."""
    octets = address.split(".")
    kept = 1 if int(octets[0]) < 128 else 2 if int(octets[0]) < 192 else 3
    return ".".join(octets[:kept]), 8 * kept


class _Subnets:
    """Tracks IOS's heading over each classful network, which may hold the mask of all below it."""

    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._left: Counter[str] = Counter()  # of those that each heading counts
        self._network, self._length = "", ""

    def forget(self) -> None:
        self._left.clear()
        self._network = ""

    def head(self, address: str, length: str, count: int) -> None:
        self._network, self._length = _classful(address)[0], length
        self._left[self._network] = count

    def length(self, address: str, given: str | None) -> str | None:
        if not self._left or ":" in address:
            return given
        network, least = _classful(address)
        if given and given.isdecimal() and int(given) < least:
            return given
        if network != self._network:
            self._network = ""
        if network in self._left:
            self._left[network] -= 1
            if self._left[network] < 0 and not self._network:
                raise self._lines.refusal(
                    "this `show ip route` was edited, so its masks are in doubt: a subnet stands "
                    "apart from its heading, which does not count it",
                    "Save it again as the router prints it, or save `show ip bgp`.",
                )
        return given or (self._length if self._network else None) or None


class _Reader:
    def __init__(self, lines: Lines) -> None:
        self._lines, self._subnets = lines, _Subnets(lines)
        self._column: int | None = None  # of the last destination
        self._has_genmask = self._next_hops_below = False
        self._defaults = 0  # whose family the next route will tell
        self._ipv6 = False
        self.declared = 0

    def _add(self, address: str, length: str | None, column: int, rest: str) -> None:
        self._column = column
        if length == "0" or address.lower() == "default":
            if _PLACEHOLDER.match(rest):
                return self._lines.found.skip("entries that stand for no default route")
            if not length:
                if not (gateway := ANY_ADDRESS.search(rest)):
                    self._defaults += 1
                    return None
                address, length = "::" if ":" in gateway[0] else "0.0.0.0", "0"
        self._ipv6 = ":" in address
        self.settle_defaults()
        return self._lines.add(address, length)

    def settle_defaults(self) -> None:
        while self._defaults:
            self._defaults -= 1
            self._lines.add("::" if self._ipv6 else "0.0.0.0", "0")

    def _name_table(self, text: str, usual: str = "") -> None:
        if name := match[1] if (match := _OWN_TABLE.search(text)) else usual:
            self._lines.found.name_table(name)

    def _route(self, match: re.Match[str]) -> bool:
        """Take a matched line as a route or a heading of subnets. Return False if it is neither."""
        indent, flags, address, length, mask, rest = match.groups()
        length, column = length or mask, match.start(3)
        if length and "." in address and (heading := _SUBNETTED.match(rest)):
            self._subnets.head(address, "" if heading[1] else length, int(heading[2]))
            return True
        lettered = flags[:1].isalpha() and len(indent) < 2
        if self._column is not None and len(indent) > self._column + 1 and not lettered:
            if mask or not length or self._next_hops_below:
                return False
            raise self._lines.refusal("this prefix could be a route or a next hop")
        if address.lower() == "default":
            if re.search(r"\w", flags):
                return False
        elif mask and not (lettered and (mask != "0.0.0.0" or address == mask)):
            return False
        elif length or (lettered and "." in address and _AFTER_BARE.match(rest)):
            if not (length := self._subnets.length(address, length)):
                remedy = "Save the output unfiltered, with its lines that say `is subnetted`."
                raise self._lines.refusal("no heading above gives this route's mask", remedy)
        else:
            return False
        if rest.startswith(","):
            self._name_table(rest)
        self._add(address, length, column, rest)
        return True

    def _goes_on(self, line: str) -> bool:
        """Return whether a line only continues the last route."""
        if self._column is None or not (line[0].isspace() or line[0] in "*>+"):
            return False
        return line[self._column : self._column + 1].isspace() or bool(_GOES_ON.match(line))

    def _other(self, line: str) -> None:
        lowered = line.lower()
        if last_resort := _LAST_RESORT.match(line):
            self._subnets.forget()
        if count := _COUNT.match(lowered):
            self.declared += int(next(filter(None, count.groups())))
            self.declared -= sum(map(int, _HIDDEN.findall(lowered)))
        if self._has_genmask and _NAMED.match(line):
            remedy = "Save `route -n` or `ip route`, which print addresses."
            raise self._lines.refusal("this route has a name in place of its address", remedy)
        self._has_genmask |= " genmask " in lowered
        self._next_hops_below |= "dest prefix[" in lowered
        self._lines.pass_over(line, understood=bool(last_resort))

    def take(self, line: str) -> None:
        if ";;;" in line and not (line := _COMMENT.sub("", line)).strip():
            return
        line = line.expandtabs()
        if self._has_genmask and (match := _GENMASK.match(line)):
            address = "0.0.0.0" if match[1].lower() == "default" else match[1]
            self._add(address, match[2], match.start(1), "")
        elif "=" in line and (match := _KEYED.search(line)):
            self._name_table(line, "main")
            self._add(match[1], match[2], match.start(), "")
        elif not self._has_genmask and (match := _ROUTE.match(line)) and self._route(match):
            return
        elif not self._goes_on(line) or "--more--" in line.lower():
            self._other(line)


def read(lines: Lines) -> None:
    reader = _Reader(lines)
    for line in lines:
        reader.take(line)
    reader.settle_defaults()
    if reader.declared > lines.found.entries:
        raise Unreadable(
            f"its headings count {reader.declared:,} routes, and {lines.found.entries:,} were read",
            "Save it again, whole. If you filtered it, remove the headings that count routes.",
        )
