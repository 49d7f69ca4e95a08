"""Texts that hold addresses and are no routing table, or none that can be read for certain."""

import re

from kbench.routes.readers.collector import Unreadable
from kbench.routes.readers.lines import ADDRESS

_A_TABLE = "Save `show ip route` or `show ip bgp` instead."
_IP_ROUTE = "Save `ip route` or `ip -6 route` instead."
# Each has a signature, what the text probably is, and what to give in its place.
_KNOWN = [
    (
        r"^[ \t]*<(?:!doctype|html|head|body|\?xml|h1)",
        "a web page or XML, probably a server's error page",
        "Check the URL, and download it again.",
    ),
    (r"^[ \t]*<(?:rpc-reply|route-information)", "Junos' XML", "Save `show route terse` instead."),
    (
        r"^[ \t]*destination +next hop +flag",
        "the output of `route -6`",
        "Save `ip -6 route` instead.",
    ),
    (r"^iface\s+destination\s+gateway", "/proc/net/route", _IP_ROUTE),
    (
        rf"^{ADDRESS} dev \S+ +(?:lladdr |failed|incomplete)",
        "the output of `ip neigh`, which lists neighbours",
        _IP_ROUTE,
    ),
    (rf"^(?:local )?{ADDRESS} .* uid \d+ *$", "the output of `ip route get`", _IP_ROUTE),
    (
        r"^[ \t]*(?:neighbor|peer) +(?:v|spk|as) .*(?:msgrc|inpkt)",
        "the output of `show bgp summary`, which lists peers",
        "Save `show ip bgp` or `show bgp ipv6` instead.",
    ),
    (
        r"^[ \t]*(?:protocol +|ip )?address .*(?:hardware addr|mac address|hwaddress)",
        "the output of `show arp`, which lists neighbours",
        _A_TABLE,
    ),
    (
        r"^bgp routing table entry for",
        "the detailed form of `show ip bgp`",
        "Save the plain form, or FRR's JSON.",
    ),
    (
        r"^[ \t]*(?:routing entry for|destination: *\S+/\d)|\(\d+ entr(?:y|ies), \d+ announced\)",
        "the detailed form of a router's `show route`",
        "Save the form that has a line for each route, such as `show route terse`.",
    ),
    (
        rf"^{ADDRESS}/\d+"
        r"(?:, epoch \d|[ \t]*\n +(?:no route|attached to|receive|nexthop [\da-f]*[.:]))",
        "the output of `show ipv6 cef`, or the detailed form of `show ip cef`",
        "Save `show ipv6 route` or `show ip route` instead.",
    ),
    (
        r"(?:^| )chain=\S",
        "a list of MikroTik's firewall rules",
        "Save `/ip route print terse` instead.",
    ),
    (
        r"^type: (?:table_dump|bgp4mp)",
        "bgpdump's long form",
        "Give the MRT file itself, or the output of `bgpdump -m`.",
    ),
    (
        rf"^(?:u\|[aws]\||w\|\d|[+-]\|{ADDRESS})",
        "a stream of BGP updates, and not a table",
        "Give a table dump, whose name starts with bview or rib.",
    ),
    (
        r"^\w+\|[\w*]*\|(?:ipv[46]|asn)\|[^|\n]+\|\d+\|",
        "a registry's list of delegations, which counts addresses",
        "Give a routing table; `kbench routes fetch ris` gets one.",
    ),
]
_SIGNATURES = [(re.compile(text, re.MULTILINE), what, remedy) for text, what, remedy in _KNOWN]
_NETSTAT = re.compile(r"^[ \t]*destination +gateway +flag", re.MULTILINE)
# The first column, with no zone, and with `default` as a prefix of its section's family.
_NETSTAT_COLUMN = (
    """awk '/^Internet/ {six = /6/} $1 == "default" {$1 = six ? "::/0" : "0.0.0.0/0"} """
    """{sub(/%[^\\/]*/, "", $1)} $1 ~ /^[0-9]|:.*:/ {print $1}'"""
)


def refuse(head: str) -> None:
    """Raise if `head`, the start of a file in lower case, shows a format that kbench refuses."""
    if _NETSTAT.search(head):
        error = Unreadable(
            "it is the output of a BSD's `netstat -r`",
            "Save `netstat -rn`. This command prints its destinations as a list:",
        )
        error.extractor = _NETSTAT_COLUMN
        raise error
    for signature, what, remedy in _SIGNATURES:
        if match := signature.search(head):
            line = head.count("\n", 0, match.start()) + 1
            raise Unreadable(f"it is {what}", remedy, f"line {line}")
