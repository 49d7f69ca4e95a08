"""The messages that build what routes need around them: links, neighbours, VRFs and rules.

Every route leaves by one link. No link of a router keeps an address, so a tree holds its set alone.
"""

from kbench.linux import MAIN_TABLE, encode, netlink, uapi
from kbench.network import bulk, gateways, route_messages
from kbench.network.gateways import LINK_INDEX
from kbench.network.setup import PLAIN, Setup
from kbench.routes.addresses import IPV4, IPV6, Bytes, Family

LINK = "kbench0"

_LOOPBACK_INDEX, _FIRST_VRF_INDEX, _ENTRANCE_INDEX = 1, 10_000, 9_999
_RULE_PRIORITY, _VRF_RULE_PRIORITY = 100, 1000  # equals keep the order that they came in
_SPREADING_NEIGHBOURS = 260
_IPV4_SOURCE, _OWN_IPV4 = "198.51.100.1", "169.254.1.1"
_SET_UP = encode.link_header(flags=uapi.IFF_UP, changed=uapi.IFF_UP)


def new_link(name: str, kind: str, index: int = 0, details: bytes = b"") -> bytes:
    """Return the message that creates a link. `details` are the attributes of its kind."""
    info = encode.string(uapi.IFLA_INFO_KIND, kind)
    if details:
        info += encode.attribute(uapi.IFLA_INFO_DATA, details)
    attributes = encode.string(uapi.IFLA_IFNAME, name) + encode.attribute(uapi.IFLA_LINKINFO, info)
    return encode.acknowledged(uapi.RTM_NEWLINK, encode.link_header(index) + attributes)


def change_link(body: bytes) -> bytes:
    return encode.acknowledged(uapi.RTM_NEWLINK, body, encode.REQUEST)


def up(name: str, master: int = 0) -> list[bytes]:
    """Return the messages that bring a link up with no address, in the VRF `master` if given."""
    named = encode.string(uapi.IFLA_IFNAME, name)
    settings = encode.link_header() + named + encode.NO_LINK_LOCAL
    if master:
        settings += encode.u32(uapi.IFLA_MASTER, master)
    return [change_link(settings), change_link(_SET_UP + named)]


def _settling(name: str) -> bytes:
    """Return a request for a link, before whose answer Linux 6.8 or later acts on its carrier.

    A worker would otherwise do so later, and add IPv6's multicast route while routes are counted.
    """
    body = encode.link_header() + encode.string(uapi.IFLA_IFNAME, name)
    return encode.acknowledged(uapi.RTM_GETLINK, body, encode.REQUEST)


def _link(name: str, kind: str, index: int = 0, master: int = 0) -> list[bytes]:
    """Return the messages that create a link and bring it up, after its peer if it is a veth."""
    if kind != "veth":
        return [new_link(name, kind, index), *up(name, master)]
    peer = encode.link_header() + encode.string(uapi.IFLA_IFNAME, f"{name}p")
    creation = new_link(name, kind, index, encode.attribute(uapi.VETH_INFO_PEER, peer))
    return [creation, *up(f"{name}p"), *up(name, master), _settling(f"{name}p"), _settling(name)]


def address(family: Family, link: int, own: bytes, length: int, flags: int = 0) -> bytes:
    """Return the body of a message about an address."""
    body = encode.address_header(family.af, link, length)
    body += encode.attribute(uapi.IFA_ADDRESS, own) + encode.attribute(uapi.IFA_LOCAL, own)
    return body + encode.u32(uapi.IFA_FLAGS, flags) if flags else body


def link_messages(index: int = LINK_INDEX, kind: str = "dummy") -> list[bytes]:
    """Return the messages that set up the lab's link. The first one creates it."""
    # The first address creates the local table, which any router has, and without which the
    # kernel takes every IPv4 gateway for a broadcast address. The table outlives the address.
    passing = address(IPV4, index, own_address(IPV4).tobytes(), IPV4.bits)
    return [
        *_link(LINK, kind, index),
        encode.acknowledged(uapi.RTM_NEWADDR, passing),
        encode.acknowledged(uapi.RTM_DELADDR, passing, encode.REQUEST),
    ]


def spare_link_messages(index: int, kind: str = "dummy") -> list[bytes]:
    """Return the messages for a further link, which an operation will take down."""
    return _link(f"spare{index}", kind, index)


def link_down(index: int) -> bytes:
    return change_link(encode.link_header(index, changed=uapi.IFF_UP))


def neighbour_messages(
    family: Family, index: int = LINK_INDEX, setup: Setup = PLAIN
) -> list[bytes]:
    """Return the messages that make each gateway a permanent neighbour, so that none is probed."""
    (mark,), (mac,) = bulk.markers(1, family.width), ~bulk.markers(1, 6)
    body = encode.permanent_neighbour(family.af, index, mark.tobytes(), mac.tobytes())
    template, pool = encode.acknowledged(uapi.RTM_NEWNEIGH, body), gateways.pool(family, setup)
    # A namespace that takes a second set has them already.
    messages = bulk.copies(template, [mark, mac], [pool, gateways.macs(pool)], encode.REPLACE)
    return [row.tobytes() for row in messages]


def spreading_messages(family: Family) -> list[bytes]:
    """Neighbours that come and go, so that their hash table grows past 256 buckets.

    Its seed is random, but addresses that differ only in their last byte then never share a
    bucket. Finding a neighbour then costs the same in every boot.
    """
    added = neighbour_messages(family, setup=Setup(gateways=_SPREADING_NEIGHBOURS))
    return added + [bytes(netlink.withdrawals(message)) for message in added]


def loopback_messages() -> list[bytes]:
    """Return the message that brings lo up, and the one that takes it down."""
    header = encode.link_header(_LOOPBACK_INDEX, uapi.IFF_UP, changed=uapi.IFF_UP)
    return [change_link(header), link_down(_LOOPBACK_INDEX)]


def own_address(family: Family) -> Bytes:
    """Return the one address of a lab that is a host."""
    return family.parse("2001:db8:6b62::6b62" if family is IPV6 else _OWN_IPV4)


def host_messages(family: Family) -> list[bytes]:
    """Return the messages that bring lo up, and give the lab's link that address."""
    flags = uapi.IFA_F_NODAD | uapi.IFA_F_NOPREFIXROUTE
    body = address(family, LINK_INDEX, own_address(family).tobytes(), family.bits, flags)
    return [loopback_messages()[0], encode.message(uapi.RTM_NEWADDR, body)]


def entrance(table: int) -> str:
    """Return the name of the link by which packets for a table come in."""
    return f"in{table}"


def entrance_messages(
    setup: Setup, for_main: bool, kind: str = "dummy", with_way_back: bool = False
) -> list[bytes]:
    messages = []
    for table in [*setup.vrf_tables, MAIN_TABLE] if for_main else setup.vrf_tables:
        master = 0
        if table != MAIN_TABLE and setup.vrf_by == "l3mdev":
            master, vrf = _FIRST_VRF_INDEX + table, f"vrf{table}"
            messages.append(new_link(vrf, "vrf", master, encode.u32(uapi.IFLA_VRF_TABLE, table)))
            messages += up(vrf)
        index = _ENTRANCE_INDEX if with_way_back and table == setup.table else 0
        messages += _link(entrance(table), kind, index, master)
    return messages


def _rule(family: Family, priority: int, selector: bytes, action: int, table: int = 0) -> bytes:
    short_table = table if table < 256 else uapi.RT_TABLE_COMPAT
    body = encode.rule_header(family.af, table=short_table, action=action)
    body += encode.u32(uapi.FRA_PRIORITY, priority) + selector
    if table:
        body += encode.u32(uapi.FRA_TABLE, table)
    return encode.acknowledged(uapi.RTM_NEWRULE, body)


def dropping_rule(family: Family, priority: int, mark: int) -> bytes:
    """Return the message for a rule that drops the packets with a mark."""
    return _rule(family, priority, encode.u32(uapi.FRA_FWMARK, mark), uapi.FR_ACT_BLACKHOLE)


def rule_messages(family: Family, setup: Setup) -> list[bytes]:
    """Rule n wants mark n. All but the last would drop the packet, so a wrong match shows."""
    messages = [dropping_rule(family, _RULE_PRIORITY, mark) for mark in range(1, setup.rules)]
    last_mark = encode.u32(uapi.FRA_FWMARK, setup.rules)
    if setup.rules and setup.vrfs:
        # A table here would be reached before any of the VRFs' rules was tried.
        messages.append(_rule(family, _RULE_PRIORITY, last_mark, uapi.FR_ACT_NOP))
    elif setup.rules:
        messages.append(_rule(family, _RULE_PRIORITY, last_mark, uapi.FR_ACT_TO_TBL, setup.table))
    if setup.vrf_by == "iif":
        for table in setup.vrf_tables:
            iif = encode.string(uapi.FRA_IIFNAME, entrance(table))
            messages.append(_rule(family, _VRF_RULE_PRIORITY, iif, uapi.FR_ACT_TO_TBL, table))
    return messages


def source(family: Family, setup: Setup) -> str:
    """Return the packets' source address. Source-specific routes use the last prefix."""
    if family is not IPV6:
        return _IPV4_SOURCE
    last_prefix = route_messages.source_prefixes(setup.sources or 1)[-1:]
    return IPV6.texts(last_prefix | IPV6.parse("::1"))[0]


def way_back(family: Family, setup: Setup) -> list[bytes]:
    """Return a route to the packets' source, by their link. Its metric is no other route's."""
    messages = []
    for table in {MAIN_TABLE, setup.table}:
        body = route_messages.header(family, table) + encode.u32(uapi.RTA_OIF, _ENTRANCE_INDEX)
        body += encode.u32(uapi.RTA_TABLE, table)
        body += encode.attribute(uapi.RTA_DST, family.parse(source(family, setup)).tobytes())
        body += encode.u32(uapi.RTA_PRIORITY, 1)
        messages.append(encode.acknowledged(uapi.RTM_NEWROUTE, body))
    return messages


def flow(family: Family, setup: Setup, forwarded: bool) -> dict[str, str | int]:
    """Return the module's settings that lead a lookup to the route set."""
    settings: dict[str, str | int] = {"mark": setup.rules} if setup.rules else {}
    if forwarded or setup.in_vrf:
        settings["iif"] = entrance(setup.table)
    if forwarded or setup.sources:
        settings["src"] = source(family, setup)
    return settings
