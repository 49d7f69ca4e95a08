"""The netlink messages that give a lab a router's links, addresses and neighbours."""

import socket
import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

from kbench.linux import encode, uapi
from kbench.linux.encode import attribute, message, u8, u16, u32
from kbench.network.links import LOOPBACK, Link, Links
from kbench.snapshots import files
from kbench.snapshots.links import Address, Neighbour

_LEAST_IPV6_MTU = 1280
_ETH_P_8021Q, _ETH_P_8021AD = 0x8100, 0x88A8


def invented_mac(kind: bytes, number: int) -> bytes:
    """Return the same local address in every boot. `kind` is a letter for what it is of."""
    return b"\2" + kind + number.to_bytes(4)


def _kind(links: Links, link: Link) -> tuple[str, bytes]:
    """Return the kind of the lab's link, and the attributes of that kind."""
    if link.kind == "vrf":
        return "vrf", u32(uapi.IFLA_VRF_TABLE, link.number)
    if link.parent in links:
        ethertype = _ETH_P_8021AD if link.has_service_tag else _ETH_P_8021Q
        protocol = attribute(uapi.IFLA_VLAN_PROTOCOL, ethertype.to_bytes(2))
        return "vlan", u16(uapi.IFLA_VLAN_ID, link.number) + protocol
    if links.ports(link):
        # A bridge that snoops sends reports at random times.
        details = u8(uapi.IFLA_BR_MCAST_SNOOPING, 0)
        if link.filters_vlans:
            details += u8(uapi.IFLA_BR_VLAN_FILTERING, 1)
        return "bridge", details
    if link.is_point_to_point:
        return "kbench-ppp" if link.is_ppp else "kbench-tun", b""
    return "kbench", b""


def _creation(links: Links, link: Link) -> bytes:
    kind, details = _kind(links, link)
    info = attribute(uapi.IFLA_INFO_KIND, kind.encode())
    if details:
        info += attribute(uapi.IFLA_INFO_DATA, details)
    body = encode.link_header(link.index) + attribute(uapi.IFLA_IFNAME, files.name_bytes(link.name))
    body += encode.nested(uapi.IFLA_LINKINFO, info)
    if kind == "vlan":
        body += u32(uapi.IFLA_LINK, links[link.parent].index)
    if kind != "vrf":
        body += u32(uapi.IFLA_MTU, link.mtu)
    if not link.is_point_to_point:
        body += attribute(uapi.IFLA_ADDRESS, link.mac or invented_mac(b"l", link.index))
    return message(uapi.RTM_NEWLINK, body)


def _change(index: int, attributes: bytes = b"", flags: int = 0) -> bytes:
    header = encode.link_header(index, flags, changed=flags)
    return message(uapi.RTM_NEWLINK, header + attributes, encode.REQUEST)


def _settings(links: Links, link: Link) -> bytes:
    """Set a link's group and master. ARP is off, or a packet could wait until after its batch."""
    attributes, master = u32(uapi.IFLA_GROUP, link.group), links.get(link.master)
    if master and (master.kind == "vrf" or links.ports(master)):
        attributes += u32(uapi.IFLA_MASTER, master.index)
    if link.mtu >= _LEAST_IPV6_MTU:
        attributes += encode.NO_LINK_LOCAL
    return _change(link.index, attributes, uapi.IFF_NOARP)


def _bridge_vlans(links: Links, bridge: Link) -> Iterator[bytes]:
    """Let the bridge and its ports carry, tagged, each VLAN that has a link on the bridge."""
    ids = [each.number for each in links.values() if each.parent == bridge.name]
    if not ids:
        return
    vlans = b"".join(attribute(uapi.IFLA_BRIDGE_VLAN_INFO, struct.pack("=2xH", n)) for n in ids)
    on_itself = u16(uapi.IFLA_BRIDGE_FLAGS, uapi.BRIDGE_FLAGS_SELF)
    for member in [bridge, *links.ports(bridge)]:
        spec = attribute(uapi.IFLA_AF_SPEC, on_itself + vlans if member is bridge else vlans)
        header = encode.link_header(member.index, af=socket.AF_BRIDGE)
        yield message(uapi.RTM_SETLINK, header + spec, encode.REQUEST)


def of_links(links: Links) -> Iterator[bytes]:
    """Yield the messages that make the links. All have a carrier until `of_carriers`."""
    ordered = sorted(links.values(), key=lambda each: (each.kind != "vrf", len(links.stack(each))))
    new = [each for each in ordered if each.index != LOOPBACK]
    yield from (_creation(links, each) for each in new)
    yield from (_settings(links, each) for each in new)
    for each in new:
        # A bridge takes on the MTU of its ports, and passes that on to its VLANs.
        if links.ports(each) or each.parent in links:
            yield _change(each.index, u32(uapi.IFLA_MTU, each.mtu))
        if links.ports(each) and each.filters_vlans:
            yield from _bridge_vlans(links, each)
    for each in ordered:
        if each.is_up and (each.parent not in links or links[each.parent].is_up):
            yield _change(each.index, flags=uapi.IFF_UP)


def of_carriers(links: Links) -> Iterator[bytes]:
    """A VLAN follows the carrier of the link below it."""
    for each in links.values():
        if not each.has_carrier and each.kind != "vrf" and each.parent not in links:
            yield _change(each.index, u8(uapi.IFLA_CARRIER, 0))


def of_address(address: Address) -> bytes:
    """The address brings no route to its subnet, since the snapshot has that as it really is."""
    af = files.af_of(address.local)
    body = encode.address_header(af, address.link, address.length, address.scope)
    body += attribute(uapi.IFA_LOCAL, address.local) + attribute(uapi.IFA_ADDRESS, address.peer)
    body += u32(uapi.IFA_FLAGS, uapi.IFA_F_NODAD | uapi.IFA_F_NOPREFIXROUTE)
    if address.broadcast:
        body += attribute(uapi.IFA_BROADCAST, address.broadcast)
    return message(uapi.RTM_NEWADDR, body, encode.REPLACE)


def _bridge_entry(port: Link, mac: bytes) -> bytes:
    header = encode.neighbour_header(socket.AF_BRIDGE, port.index, uapi.NUD_NOARP, uapi.NTF_MASTER)
    return message(uapi.RTM_NEWNEIGH, header + attribute(uapi.NDA_LLADDR, mac), encode.REPLACE)


def of_neighbours(
    links: Links, neighbours: Iterable[Neighbour], lost: Link | None
) -> Iterator[bytes]:
    """Yield permanent neighbours, and tell each bridge on the way to one which port it is on."""
    local_macs = {each.mac for each in links.values()}
    for each in neighbours:
        af = files.af_of(each.address)
        body = encode.permanent_neighbour(af, each.link, each.address, each.mac)
        yield message(uapi.RTM_NEWNEIGH, body, encode.REPLACE)
        stack = links.stack(links.by_index[each.link], lost)
        for above, port in pairwise(stack):
            if port.master == above.name and each.mac not in local_macs:
                yield _bridge_entry(port, each.mac)
