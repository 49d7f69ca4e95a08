"""`ip route` and `ip -6 route`, plain or with -d, -N and -o; and what their JSON shares."""

import re

from kbench.routes.readers.collector import Collector
from kbench.routes.readers.lines import ADDRESS, IPV4, Lines

_FORWARDING = "unicast|blackhole|unreachable|prohibit|throw|nat"
_LOCAL_NAMES = ("local", "broadcast", "anycast", "multicast")
_LOCAL = (*_LOCAL_NAMES, "2", "3", "4", "5")  # as `ip -N` prints them
_TYPES, _NUMBERS = "|".join([_FORWARDING, *_LOCAL_NAMES]), "10|[1-9]"
_REJECTING = ("blackhole", "unreachable", "prohibit", "throw", "6", "7", "8", "9")
_NUMERIC_TABLES = {"254": "main", "255": "local"}
_SRV6_ACTION = re.compile(r"action \S+ (?:vrf)?table \S+")
_DESTINATION = rf"(default|{ADDRESS})(?:/(\d+))?"
_KEYWORDS = "via|dev|proto|nhid|metric|scope|table|from|tos|encap|src|nexthop"

SIGNATURE = re.compile(
    rf"^[ \t]*(?:(?:{_TYPES}) +{_DESTINATION}"
    rf"|(?:(?:{_NUMBERS}) )?{_DESTINATION} +(?:\\\s+)?(?:{_KEYWORDS}) )",
    re.MULTILINE,
)
_ROUTE = re.compile(
    rf"\s*(?:({_TYPES}|{_NUMBERS})\s+)?{_DESTINATION}(?:\s+((?:{_KEYWORDS})\b.*)|\s*$)"
)
_CONTINUATION = re.compile(r"\s*(?:nexthop|nh_info|cache)\b")
_FURTHER_PREFIX = re.compile(rf"(?<!\bfrom)(?<!\bsrc)(?<!\bdst) {ADDRESS}/\d")
_TABLE = re.compile(r"\btable (\S+)")
_SIGN_OF_IPV4 = re.compile(rf"via inet6|(?<![:\d]){IPV4}")
_SIGN_OF_IPV6 = re.compile(r"\bpref (?:low|medium|high)|(?:via|from|src) [0-9a-f]*:")


class Routes:
    """Collects iproute2's routes, and infers the family of "default", which it prints for both."""

    def __init__(self, found: Collector) -> None:
        self._found = found
        self._undecided = 0
        self._last_undecided = False
        self._families: set[bool] = set()
        self._paths = 0  # of the last route
        self._with_paths = self._rejecting = 0

    def add(self, kind: str, address: str, length: str | None, details: str) -> None:
        """Add a route, unless it is local. Raise ValueError if its prefix is malformed."""
        named = _TABLE.search(_SRV6_ACTION.sub("", details)) if "table" in details else None
        table = _NUMERIC_TABLES.get(named[1], named[1]) if named else "main"
        if kind in _LOCAL or table == "local":
            return self._found.skip("routes of the local table")
        self._paths, self._rejecting = 0, self._rejecting + (kind in _REJECTING)
        self._found.name_table(table)
        self._last_undecided = False
        if address == "default":
            self._undecided += 1
            self._last_undecided = True
            return self.hint(details)
        self._families.add(":" in address)
        self._count_paths(details)
        return self._found.add_text(address, length)

    def _count_paths(self, details: str) -> None:
        before, self._paths = self._paths, self._paths + details.count("nexthop ")
        self._with_paths += before < 2 <= self._paths

    def hint(self, details: str) -> None:
        """Take more of the last route, such as a next hop's line. It may show the family."""
        self._count_paths(details)
        ipv4 = self._last_undecided and _SIGN_OF_IPV4.search(details)
        if ipv4 or (self._last_undecided and _SIGN_OF_IPV6.search(details)):
            self._undecided -= 1
            self._last_undecided = False
            self._families.add(not ipv4)
            self._found.add_text("0.0.0.0" if ipv4 else "::", "0")

    def finish(self) -> None:
        counts = {"ECMP routes": self._with_paths, "blackholes or the like": self._rejecting}
        if plain := [f"{what} ({count:,})" for what, count in counts.items() if count]:
            self._found.table.warnings.append(
                f"only its prefixes are read, so its {' and its '.join(plain)} become plain "
                "routes. `kbench snapshot` keeps a router as it is"
            )
        for _ in range(self._undecided):
            self._found.add_text("::" if self._families == {True} else "0.0.0.0", "0")


def read(lines: Lines) -> None:
    routes = Routes(lines.found)
    for text in lines:
        line = text.lower().replace("\\", " ")  # -o puts a backslash for each line break
        # An address that has neither a length, nor a type's name, nor details is no route.
        if (route := _ROUTE.match(line)) and (route[4] or route[3] or (route[1] or "").isalpha()):
            if "/" in (route[4] or "") and _FURTHER_PREFIX.search(route[4]):
                raise lines.unknown_layout("the line holds more than one route")
            try:
                routes.add(route[1] or "", route[2], route[3], route[4] or "")
            except ValueError as error:
                raise lines.refusal(f"this is no route, since {error}") from None
        elif _CONTINUATION.match(line):
            routes.hint(line)
        else:
            first, *rest = line.split(maxsplit=1)
            if rest and re.fullmatch(_TYPES, first):
                lines.refuse_if_route_like(rest[0])
            lines.pass_over(line)
    routes.finish()
