"""The netlink messages that give a lab a router's links, addresses and neighbours."""

import socket
import struct
from collections.abc import Iterable, Iterator
from itertools import pairwise

from kbench.network.netlink import REPLACE, REQUEST
from kbench.snapshots import files
from kbench.snapshots.links import LOOPBACK, Address, Link, Links, Neighbour
from kbench.snapshots.wire import NESTED, attribute, message, u16, u32

_NEW_LINK, _SET_LINK, _NEW_ADDRESS, _NEW_NEIGHBOUR = 16, 19, 20, 28
_MAC, _NAME, _MTU, _PARENT, _MASTER, _INFO = 1, 3, 4, 5, 10, 18
_AF_SPEC, _GROUP, _CARRIER = 26, 27, 33
_UP, _NO_ARP = 0x1, 0x80
_NO_LINK_LOCAL = attribute(_AF_SPEC, attribute(10, attribute(8, b"\1")))
_LEAST_IPV6_MTU = 1280
_VLAN_FILTERING, _ON_THE_BRIDGE_ITSELF, _VLAN_INFO = attribute(7, b"\1"), u16(0, 2), 2
_NO_SNOOPING = attribute(23, b"\0")  # a bridge that snoops sends reports at random times
_NO_DAD, _NO_PREFIX_ROUTE = 0x2, 0x200
_STATIC, _PERMANENT, _OF_THE_MASTER, _ROUTER = 0x40, 0x80, 0x4, 0x80


def invented_mac(kind: bytes, number: int) -> bytes:
    """Return the same local address in every boot. `kind` is a letter for what it is of."""
    return b"\2" + kind + number.to_bytes(4)


def _kind(links: Links, new: Link) -> tuple[str, bytes]:
    """Return the kind of the lab's link, and the attributes of that kind."""
    if new.kind == "vrf":
        return "vrf", u32(1, new.number)
    if new.parent in links:
        protocol = struct.pack("!H", 0x88A8 if new.has_service_tag else 0x8100)
        return "vlan", u16(1, new.number) + attribute(5, protocol)
    if links.ports(new):
        return "bridge", _NO_SNOOPING + (_VLAN_FILTERING if new.filters_vlans else b"")
    if new.is_point_to_point:
        return "kbench-ppp" if new.is_ppp else "kbench-tun", b""
    return "kbench", b""


def _creation(links: Links, new: Link) -> bytes:
    kind, data = _kind(links, new)
    info = attribute(1, kind.encode()) + (attribute(2, data) if data else b"")
    body = attribute(_NAME, files.name_bytes(new.name)) + attribute(_INFO | NESTED, info)
    if kind == "vlan":
        body += u32(_PARENT, links[new.parent].index)
    if kind != "vrf":
        body += u32(_MTU, new.mtu)
    if not new.is_point_to_point:
        body += attribute(_MAC, new.mac or invented_mac(b"l", new.index))
    return message(_NEW_LINK, struct.pack("=4xi8x", new.index) + body)


def _change(index: int, attributes: bytes = b"", flags: int = 0) -> bytes:
    return message(_NEW_LINK, struct.pack("=4xiII", index, flags, flags) + attributes, REQUEST)


def _settings(links: Links, own: Link) -> bytes:
    """With ARP, a packet could wait for its neighbour until after its batch."""
    attributes, master = u32(_GROUP, own.group), links.get(own.master)
    if master and (master.kind == "vrf" or links.ports(master)):
        attributes += u32(_MASTER, master.index)
    if own.mtu >= _LEAST_IPV6_MTU:
        attributes += _NO_LINK_LOCAL
    return _change(own.index, attributes, _NO_ARP)


def _bridge_vlans(links: Links, bridge: Link) -> Iterator[bytes]:
    """Let the bridge and its ports carry, tagged, each VLAN that has a link on the bridge."""
    ids = [each.number for each in links.values() if each.parent == bridge.name]
    vlans = b"".join(attribute(_VLAN_INFO, struct.pack("=HH", 0, number)) for number in ids)
    for member in [bridge, *links.ports(bridge)] if ids else ():
        spec = _ON_THE_BRIDGE_ITSELF + vlans if member is bridge else vlans
        head = struct.pack("=B3xi8x", socket.AF_BRIDGE, member.index)
        yield message(_SET_LINK, head + attribute(_AF_SPEC, spec), REQUEST)


def of_links(links: Links) -> Iterator[bytes]:
    """Yield the messages that make the links. All have a carrier until `of_carriers`."""
    ordered = sorted(links.values(), key=lambda each: (each.kind != "vrf", len(links.stack(each))))
    new = [each for each in ordered if each.index != LOOPBACK]
    yield from (_creation(links, each) for each in new)
    yield from (_settings(links, each) for each in new)
    for each in new:
        # A bridge takes on the MTU of its ports, and passes that on to its VLANs.
        if links.ports(each) or each.parent in links:
            yield _change(each.index, u32(_MTU, each.mtu))
        if links.ports(each) and each.filters_vlans:
            yield from _bridge_vlans(links, each)
    for each in ordered:
        if each.is_up and (each.parent not in links or links[each.parent].is_up):
            yield _change(each.index, flags=_UP)


def of_carriers(links: Links) -> Iterator[bytes]:
    """A VLAN follows the carrier of the link below it."""
    for each in links.values():
        if not each.has_carrier and each.kind != "vrf" and each.parent not in links:
            yield _change(each.index, attribute(_CARRIER, b"\0"))


def of_address(own: Address) -> bytes:
    """The address brings no route to its subnet, since the snapshot has that as it really is."""
    body = struct.pack("=BBxBI", files.af_of(own.local), own.length, own.scope, own.link)
    body += attribute(2, own.local) + attribute(1, own.peer) + u32(8, _NO_DAD | _NO_PREFIX_ROUTE)
    if own.broadcast:
        body += attribute(4, own.broadcast)
    return message(_NEW_ADDRESS, body, REPLACE)


def of_neighbours(
    links: Links, neighbours: Iterable[Neighbour], lost: Link | None
) -> Iterator[bytes]:
    """Yield permanent neighbours, and tell each bridge on the way to one which port it is on."""
    own_macs = {each.mac for each in links.values()}
    for each in neighbours:
        head = struct.pack("=B3xiHBx", files.af_of(each.address), each.link, _PERMANENT, _ROUTER)
        mac = attribute(2, each.mac)
        yield message(_NEW_NEIGHBOUR, head + attribute(1, each.address) + mac, REPLACE)
        stack = links.stack(links.by_index[each.link], lost)
        for above, port in pairwise(stack):
            if port.master == above.name and each.mac not in own_macs:
                fields = socket.AF_BRIDGE, port.index, _STATIC, _OF_THE_MASTER
                yield message(_NEW_NEIGHBOUR, struct.pack("=B3xiHBx", *fields) + mac, REPLACE)
