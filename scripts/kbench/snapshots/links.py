"""Reading a snapshot's links, addresses and neighbours, as iproute2 prints them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kbench.network.links import Link, Links
from kbench.snapshots import files
from kbench.snapshots.files import Absent, LeftOut, Words

SCOPES = {"global": 0, "site": 200, "link": 253, "host": 254}

_LINK = re.compile(
    r"(\d+): (\S+?)(?:@([^\s@]+))?: <([^>]*)>.*? mtu (\d+)(.*?)(?:\\ +link/(\S+) *([\w:]*)(.*))?"
)
_KIND = re.compile(r"\\ +(?!link/|prog/|alias |altname |vf |\w+_slave\b)([a-z]\w*)([^\\]*)")
# A lab's own link does for these. Any other kind adds work that a stand-in does not do.
_PLAIN = ("", "veth", "dummy", "kbench", "vrf")
# With -Numeric, iproute2 gives a type or a protocol as its number.
_WITH_LINK_HEADER = (None, "ether", "[1]", "infiniband", "[32]", "loopback", "[772]")
_PPP, _SERVICE_TAG = ("ppp", "[512]"), r"protocol (802\.1ad|\[34984\])"


@dataclass(frozen=True)
class Address:
    link: int
    local: bytes
    peer: bytes
    length: int
    scope: int
    broadcast: bytes


@dataclass(frozen=True)
class Neighbour:
    link: int
    address: bytes
    mac: bytes


def _mac(word: str) -> bytes:
    """Return an Ethernet address that one machine could have, or nothing."""
    if not re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", word, re.IGNORECASE):
        return b""
    mac = bytes.fromhex(word.replace(":", ""))
    return mac if any(mac) and not mac[0] & 1 else b""


def link(line: str) -> Link:
    if not (found := _LINK.fullmatch(line)):
        raise ValueError("it is not a line of `ip -details link`")
    index, name, parent, flags, mtu, head, link_type, mac, rest = found.groups()
    files.name_bytes(name)
    rest = (rest or "").partition("\\    alias ")[0]
    details = _KIND.search(rest)
    kind, settings = details.groups() if details else ("", "")
    numbered = re.search(r" (?:id|table) (\d+)", settings) if kind in ("vlan", "vrf") else None
    if kind in ("vlan", "vrf") and not numbered:
        raise ValueError(f"its {kind} has no number")
    qdisc, master, group = (
        re.search(rf" {word} (\S+)", head) for word in ("qdisc", "master", "group")
    )
    return Link(
        index=files.number(index, bits=31),
        name=name,
        kind=kind,
        is_up="UP" in flags.split(","),
        has_carrier="NO-CARRIER" not in flags,
        mtu=files.number(mtu, bits=31),
        group=files.number(group[1], {"default": 0}) if group else 0,
        master=master[1] if master else "",
        parent=parent or "" if kind == "vlan" and "link-netns" not in rest else "",
        number=files.number(numbered[1], bits=12 if kind == "vlan" else 32) if numbered else 0,
        mac=_mac(mac or ""),
        is_point_to_point=link_type not in _WITH_LINK_HEADER,
        is_ppp=link_type in _PPP,
        has_service_tag=kind == "vlan" and bool(re.search(_SERVICE_TAG, settings)),
        filters_vlans=" vlan_filtering 1" in settings,
        has_xdp=" xdp" in head.partition(" qdisc")[0],
        qdisc=qdisc[1] if qdisc else "",
    )


def named(links: Links, name: str) -> Link:
    if name not in links:
        raise Absent(f"the snapshot has no link {name[:50]!r}")
    return links[name]


def losses(links: Links) -> Iterator[str]:
    """Yield what the lab's links lack, in the words of the list of what was left out."""
    for each in links.values():
        is_idle_bridge = each.kind == "bridge" and not each.is_live
        if not (each.kind in _PLAIN or each.parent or links.ports(each) or is_idle_bridge):
            yield f"links of type {each.kind}, for which plain links stand in"
        if each.filters_vlans and links.ports(each):
            yield "lists of the VLANs of a bridge's ports, each of which carries all"
        if each.has_xdp:
            yield "XDP programs"
        if each.is_up and each.qdisc not in ("", "noqueue", "noop"):
            yield f"queueing disciplines of type {each.qdisc}"


def address(line: str, links: Links) -> Address:
    if len(parts := line.split(None, 2)) < 3:
        raise ValueError("it ends too early")
    index, words = named(links, parts[1]).index, Words(parts[2].partition("\\ ")[0])
    if words.keyword() not in ("inet", "inet6"):
        raise LeftOut("addresses that are neither IPv4 nor IPv6")
    local, length = files.prefix(words.take())
    peer = local
    if words.accept("peer"):
        peer, length = files.prefix(words.take(), files.af_of(local))
    scope, broadcast = 0, b""
    while words:
        if (word := words.keyword()) == "scope":
            scope = words.number(SCOPES, 8)
        elif word == "brd":
            broadcast = files.address(words.take(), files.af_of(local))
        elif word in ("tentative", "dadfailed"):
            raise LeftOut("addresses that are not yet in use")
    return Address(index, local, peer, length, scope, broadcast)


def neighbour(line: str, links: Links) -> Neighbour | None:
    """Return a neighbour that has an Ethernet address. The lab's links need none for others."""
    words = Words(line)
    address = files.address(words.take())
    if not words.accept("dev"):
        raise ValueError("it names no link with dev")
    index = named(links, words.take()).index
    mac = _mac(words.take()) if words.accept("lladdr") else b""
    return Neighbour(index, address, mac) if mac else None
