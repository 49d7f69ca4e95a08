"""The messages that build what routes need around them: links, neighbours, VRFs and rules.

Every route leaves by one link. No link keeps an address, so a tree holds its set alone.
"""

from typing import Any

from kbench.linux import MAIN_TABLE
from kbench.linux import netlink as wire
from kbench.network import gateways, netlink
from kbench.network.netlink import LINK_INDEX, encode
from kbench.network.setup import PLAIN, Setup
from kbench.routes.addresses import IPV6, Family

LINK = "kbench0"

_NO_LINK_LOCAL = {"attrs": [("AF_INET6", {"attrs": [("IFLA_INET6_ADDR_GEN_MODE", 1)]})]}
_LOOPBACK_INDEX, _FIRST_VRF_INDEX, _ENTRANCE_INDEX = 1, 10_000, 9_999
_RULE_PRIORITY, _VRF_RULE_PRIORITY = 100, 1000  # equals keep the order that they came in
_NUD_PERMANENT = _NTF_ROUTER = 0x80
_SPREADING_NEIGHBOURS = 260
_IPV4_SOURCE = "198.51.100.1"


def _up(name: str, **fields: Any) -> list[bytes]:
    return [
        encode("link", "set", ifname=name, af_spec=_NO_LINK_LOCAL, **fields),
        encode("link", "set", ifname=name, state="up"),
    ]


def link_messages(index: int = LINK_INDEX, kind: str = "dummy") -> list[bytes]:
    """Return the messages that set up the lab's link. The first one creates it."""
    messages = [*_link(LINK, kind, index=index), *_up(LINK)]
    # The first address creates the local table, which any router has, and without which the
    # kernel takes every IPv4 gateway for a broadcast address. The table outlives the address.
    address = {"index": index, "address": "169.254.1.1", "prefixlen": 32}
    return messages + [encode("addr", command, **address) for command in ("add", "del")]


def _link(name: str, kind: str, **fields: Any) -> list[bytes]:
    """Return the messages that set up a link. The first one creates it."""
    peer = {"peer": f"{name}p"} if kind == "veth" else {}
    messages = [encode("link", "add", ifname=name, kind=kind, **fields, **peer)]
    return messages + [message for end in peer.values() for message in _up(end)]


def spare_link_messages(index: int, kind: str = "dummy") -> list[bytes]:
    """Return the messages for a further link, which an operation will take down."""
    return [*_link(f"spare{index}", kind, index=index), *_up(f"spare{index}")]


def link_down(index: int) -> bytes:
    return encode("link", "set", index=index, state="down")


def neighbour_messages(
    family: Family, index: int = LINK_INDEX, setup: Setup = PLAIN
) -> list[bytes]:
    """Permanent, so that none is probed; routers, or IPv6 would drop their exceptions."""
    marks = netlink.markers(1, family.width)
    facts = {"ifindex": index, "family": family.af, "state": _NUD_PERMANENT, "flags": _NTF_ROUTER}
    (dst,) = family.texts(marks)
    (mac,), pool = ~netlink.markers(1, 6), gateways.pool(family, setup)
    template = encode("neigh", "add", dst=dst, lladdr=mac.tobytes().hex(":"), **facts)
    # A namespace that takes a second set has them already.
    messages = netlink.copies(template, [*marks, mac], [pool, gateways.macs(pool)], netlink.REPLACE)
    return [row.tobytes() for row in messages]


def spreading_messages(family: Family) -> list[bytes]:
    """Neighbours that come and go, so that their hash table grows past 256 buckets.

    Its seed is random, but addresses that differ only in their last byte then never share a
    bucket. Finding a neighbour then costs the same in every boot.
    """
    added = neighbour_messages(family, setup=Setup(gateways=_SPREADING_NEIGHBOURS))
    return added + [bytes(wire.withdrawals(message)) for message in added]


def loopback_messages() -> list[bytes]:
    """Up, then down."""
    return [encode("link", "set", index=_LOOPBACK_INDEX, state=state) for state in ("up", "down")]


def entrance(table: int) -> str:
    """Return the name of the link by which packets for a table come in."""
    return f"in{table}"


def entrance_messages(
    setup: Setup, for_main: bool, kind: str = "dummy", with_way_back: bool = False
) -> list[bytes]:
    messages = []
    for table in [*setup.vrf_tables, *[MAIN_TABLE] * for_main]:
        master = {}
        if table != MAIN_TABLE and setup.vrf_by == "l3mdev":
            master = {"master": _FIRST_VRF_INDEX + table}
            vrf = {"ifname": f"vrf{table}", "index": master["master"], "vrf_table": table}
            messages += [encode("link", "add", kind="vrf", **vrf), *_up(f"vrf{table}")]
        own = {"index": _ENTRANCE_INDEX} if with_way_back and table == setup.table else {}
        messages += _link(entrance(table), kind, **own)
        messages += _up(entrance(table), **master)
    return messages


def rule_messages(family: Family, setup: Setup) -> list[bytes]:
    """Rule n wants mark n. All but the last would drop the packet, so a wrong match shows."""

    def rule(priority: int = _RULE_PRIORITY, **fields: Any) -> bytes:
        return encode("rule", "add", family=family.af, priority=priority, **fields)

    messages = [rule(fwmark=mark, action="blackhole") for mark in range(1, setup.rules)]
    if setup.rules:
        # A table here would be reached before any of the VRFs' rules was tried.
        action = {"action": "nop"} if setup.vrfs else {"table": setup.table}
        messages.append(rule(fwmark=setup.rules, **action))
    for table in setup.vrf_tables if setup.vrf_by == "iif" else ():
        messages.append(rule(_VRF_RULE_PRIORITY, iifname=entrance(table), table=table))
    return messages


def source(family: Family, setup: Setup) -> str:
    """Return the packets' source address. Source-specific routes use the last prefix."""
    if family is not IPV6:
        return _IPV4_SOURCE
    return IPV6.texts(netlink.source_prefixes(setup.sources or 1)[-1:] | IPV6.parse("::1"))[0]


def way_back(family: Family, setup: Setup) -> list[bytes]:
    """Return a route to the packets' source, by their link. Its metric is no other route's."""
    route = {"dst": source(family, setup), "dst_len": family.bits, "priority": 1}
    return [
        encode("route", "add", family=family.af, oif=_ENTRANCE_INDEX, table=table, **route)
        for table in {MAIN_TABLE, setup.table}
    ]


def flow(family: Family, setup: Setup, forwarded: bool) -> dict[str, str | int]:
    """Return the module's settings that lead a lookup to the route set."""
    settings: dict[str, str | int] = {"mark": setup.rules} if setup.rules else {}
    if forwarded or setup.in_vrf:
        settings["iif"] = entrance(setup.table)
    if forwarded or setup.sources:
        settings["src"] = source(family, setup)
    return settings
