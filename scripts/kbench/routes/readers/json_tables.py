"""Routes in JSON: `ip -j route`, FRR's `show ... json`, and bgp.tools' JSON Lines."""

import re
from typing import Any

from kbench.routes.readers import iproute
from kbench.routes.readers.collector import Collector, UnknownLayout, Unreadable
from kbench.routes.readers.json_documents import Documents
from kbench.routes.readers.lines import FORMATS, PREFIX, Lines

_PREFIX_KEY = re.compile(r"(?:\d+\.[\w.]*|[0-9a-f]*:[\w:.]*)/\d+(?: from \S+)?")
# Keys beside a "dst" that show iproute2's JSON of something else than routes.
_NOT_ROUTES = {
    "lladdr": "ip neigh",
    "state": "ip neigh",
    "mac": "bridge fdb",
    "uid": "ip route get",
}
_NOT_ROUTES |= {"priority": "ip rule", "multipath": "ip mroute"}
_OF_A_ROUTE = {"dev", "gateway", "via", "flags", "type", "nexthops", "nhid"}
# The keys that tell a route's table and family, each with its word in the plain `ip route`.
_PLAIN_WORDS = {"table": "table", "pref": "pref", "gateway": "via", "prefsrc": "src"}
_HOLD_ROUTES = re.compile(r"\w*routes|ipv[46]\w*")  # keys of FRR's that name no VRF
_ORIGINATED_DEFAULT = ("bgporiginatingdefaultnetwork",)  # in FRR's advertised-routes


def _no_table(what: str) -> Unreadable:
    return Unreadable(f"it is {what}, and no table", "Save `ip -j route` instead.")


class _Visitor:
    """Collects the routes in JSON values. Each method raises ValueError for a malformed prefix."""

    def __init__(self, found: Collector) -> None:
        self._found = found
        self.ip_routes = iproute.Routes(found)

    def _add(self, text: Any, form: str) -> None:
        address, _, length = str(text).partition(" from ")[0].partition("/")
        self._found.table.format = form
        self._found.add_text(address, length)

    def _ip_route(self, route: dict[str, Any]) -> None:
        self._found.table.format = "ip-route-json"
        address, _, length = str(route["dst"]).partition("/")
        if not _NOT_ROUTES.keys().isdisjoint(route):
            command = next(_NOT_ROUTES[key] for key in _NOT_ROUTES if key in route)
            raise _no_table(f"probably the output of `{command}`")
        if not (length or address == "default" or _OF_A_ROUTE & route.keys()):
            raise _no_table("a list of addresses")
        details = [f"{word} {route[key]}" for key, word in _PLAIN_WORDS.items() if key in route]
        if "via" in route:
            details.append("via inet6")
        if (hops := route.get("nexthops")) and isinstance(hops, list):
            if isinstance(hops[0], dict):
                details.append(f"via {hops[0].get('gateway')}")
            details += ["nexthop "] * len(hops)
        self.ip_routes.add(str(route.get("type")), address, length or None, " ".join(details))

    def _frr_route(self, above: tuple[str, ...], key: str, value: Any) -> None:
        first = value[0] if isinstance(value, list) and value else value
        facts = first if isinstance(first, dict) else {}
        if "vrfname" in facts or "table" in facts:
            table = facts.get("table", 254)
            vrf = str(facts.get("vrfname", "default"))
            self._found.name_table(vrf if table == 254 or vrf != "default" else f"table {table}")
        elif above[-2:-1] == ("routedistinguishers",):
            self._found.name_table(above[-1])
        elif above[:1] == ("vrfs",) and above[1:]:  # Arista's
            self._found.name_table(above[1])
        elif len(above) == 1 and not _HOLD_ROUTES.fullmatch(above[0]):
            self._found.name_table(above[0])
        # A source-specific route may be keyed by its source.
        prefix = str(facts.get("prefix"))
        self._add(prefix if " from " in prefix else key, "frr-json")

    def visit(self, path: tuple[str, ...], value: Any) -> None:
        # FRR keys each route by its prefix; what lies under the key is its paths.
        if path and (prefix := next(filter(_PREFIX_KEY.fullmatch, path), None)):
            self._frr_route(path[: path.index(prefix)], prefix, value)
        elif path[-1:] == ("vrfname",):
            self._found.name_table(str(value))
        elif isinstance(value, dict) and "dst" in value:
            self._ip_route(value)
        elif isinstance(value, dict) and "cidr" in value:
            self._add(value["cidr"], "bgp.tools-json")
            self.visit(path, {key: inner for key, inner in value.items() if key != "cidr"})
        elif isinstance(value, dict):
            for key, inner in value.items():
                self.visit((*path, key), inner)
        elif isinstance(value, list):
            for inner in value:
                self.visit(path, inner)
        elif path[-1:] == _ORIGINATED_DEFAULT:
            self._add(value, "frr-json")
        elif isinstance(value, str) and (_PREFIX_KEY.fullmatch(value) or PREFIX.match(value)):
            raise UnknownLayout(
                f"the JSON has the prefix {value} under {'.'.join(path) or 'no key'!r}, "
                "where no known format keeps one",
                f"Give one prefix a line; {FORMATS}.",
            )


def read(lines: Lines) -> None:
    visitor = _Visitor(lines.found)
    documents = Documents(lines, visitor.visit)
    try:
        documents.read()
    except ValueError as error:
        cause = f"an entry is no route, since {error}"
        raise Unreadable(cause, "Correct or remove it.", f"up to line {documents.line}") from None
    except Unreadable as error:
        error.where = error.where or f"up to line {documents.line}"
        raise
    visitor.ip_routes.finish()
