"""Routes in JSON: `ip -j route`, FRR's `show ... json`, and bgp.tools' JSON Lines."""

import re
from typing import Any

from kbench.readers import iproute
from kbench.readers.collector import Collector, Unreadable
from kbench.readers.json_stream import Pieces
from kbench.readers.lines import FORMATS, Lines

_PREFIX_KEY = re.compile(r"\d+\.[\w.]*/\d+|[0-9a-f]*:[\w:.]*/\d+")
_ORIGINATED_DEFAULT = ("bgporiginatingdefaultnetwork",)  # in FRR's advertised-routes


class _Visitor:
    """Each method raises ValueError for a prefix that is none."""

    def __init__(self, found: Collector) -> None:
        self._found = found
        self.ip_routes = iproute.Routes(found)

    def _add(self, text: Any, form: str) -> None:
        address, _, length = str(text).partition("/")
        self._found.table.format = form
        self._found.add_text(address, length)

    def _ip_route(self, route: dict[str, Any]) -> None:
        self._found.table.format = "ip-route-json"
        address, _, length = str(route["dst"]).partition("/")
        # As the plain form would print what tells the table and the family.
        words = {"table": "table", "pref": "pref", "gateway": "via", "prefsrc": "src"}
        details = [f"{word} {route[key]}" for key, word in words.items() if key in route]
        details += ["via inet6"] if "via" in route else []
        hops = route.get("nexthops")
        for hop in hops[:1] if isinstance(hops, list) else ():
            details.append(f"via {hop.get('gateway')}" if isinstance(hop, dict) else "")
        self.ip_routes.add(str(route.get("type")), address, length or None, " ".join(details))

    def visit(self, path: tuple[str, ...], value: Any) -> None:
        # FRR keys each route by its prefix; what lies under the key is its paths.
        if prefix := next(filter(_PREFIX_KEY.fullmatch, path), None):
            first = value[0] if isinstance(value, list) and value else None
            if isinstance(first, dict) and "vrfname" in first:
                self._found.name_table(str(first["vrfname"]))
            if len(path) > 2 and path[-3] == "routedistinguishers":
                self._found.name_table(path[-2])
            self._add(prefix, "frr-json")
        elif path[-1:] == ("vrfname",):
            self._found.name_table(str(value))
        elif isinstance(value, dict) and "dst" in value:
            self._ip_route(value)
        elif isinstance(value, dict) and "cidr" in value:
            self._add(value["cidr"], "bgp.tools-json")
        elif isinstance(value, dict):
            for key, inner in value.items():
                self.visit((*path, key), inner)
        elif isinstance(value, list):
            for inner in value:
                self.visit(path, inner)
        elif path[-1:] == _ORIGINATED_DEFAULT:
            self._add(value, "frr-json")
        elif isinstance(value, str) and _PREFIX_KEY.fullmatch(value):
            raise Unreadable(
                f"the JSON has the prefix {value} under {'.'.join(path) or 'no key'!r}, "
                "where no known format keeps one",
                f"Extract one prefix a line, with jq for one; {FORMATS}.",
            )


def read(lines: Lines) -> None:
    pieces = Pieces(lines)
    visitor = _Visitor(lines.found)
    try:
        for path, value in pieces:
            visitor.visit(path, value)
    except (ValueError, RecursionError) as error:
        cause = f"an entry is no route, since {error}"
        raise Unreadable(cause, "Correct or remove it.", f"up to line {pieces.line}") from None
    except Unreadable as error:
        error.where = error.where or f"up to line {pieces.line}"
        raise
    visitor.ip_routes.finish()
