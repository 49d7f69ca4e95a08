"""A router's links, with their addresses and neighbours. Each keeps its name and its index."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from kbench.network.netlink import REPLACE, REQUEST
from kbench.snapshots import files
from kbench.snapshots.files import LeftOut, Words
from kbench.snapshots.wire import NESTED, attribute, message, u16, u32

LOOPBACK = 1
SCOPES = {"global": 0, "site": 200, "link": 253, "host": 254}

_LINK = re.compile(r"(\d+): (\S+?)(?:@([^\s@]+))?: <([^>]*)>.*? mtu (\d+)([^\\]*)(.*)")
_KIND = re.compile(r"\\ +(?!link/|alias |altname |vf |\w+_slave\b)([a-z]\w*)([^\\]*)")
# A lab's own link does for these. Any other kind adds work that a stand-in does not do.
_PLAIN = ("", "veth", "dummy", "kbench", "vlan", "vrf")
_NEW_LINK, _NEW_ADDRESS, _NEW_NEIGHBOUR = 16, 20, 28
_NAME, _MTU, _PARENT, _MASTER, _INFO, _AF_SPEC, _GROUP, _CARRIER = 3, 4, 5, 10, 18, 26, 27, 33
_NO_LINK_LOCAL = attribute(_AF_SPEC, attribute(10, attribute(8, b"\1")))
_NO_DAD, _NO_PREFIX_ROUTE, _PERMANENT, _ROUTER = 0x2, 0x200, 0x80, 0x80


@dataclass(frozen=True)
class Link:
    index: int
    name: str
    kind: str
    is_up: bool
    has_carrier: bool
    mtu: int
    group: int
    master: str
    parent: str  # of a VLAN, if that is in the same namespace
    number: int  # a VLAN's id, or a VRF's table
    is_double_tagged: bool
    has_xdp: bool

    @property
    def loss(self) -> str:
        """Return what the lab's link lacks, in the words of the list of what was left out."""
        if self.kind not in _PLAIN or (self.kind == "vlan" and not self.parent):
            return f"links of type {self.kind}, for which plain links stand in"
        return "XDP programs" * self.has_xdp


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


def link(line: str) -> Link:
    if not (found := _LINK.fullmatch(line)):
        raise ValueError("it is not a line of `ip -details link`")
    index, name, parent, flags, mtu, head, rest = found.groups()
    files.name_bytes(name)
    details = _KIND.search(rest.partition("\\    alias ")[0])
    kind, own = details.groups() if details else ("", "")
    numbered = re.search(r" (?:id|table) (\d+)", own) if kind in ("vlan", "vrf") else None
    if kind in ("vlan", "vrf") and not numbered:
        raise ValueError(f"its {kind} has no number")
    master, group = (re.search(rf" {word} (\S+)", head) for word in ("master", "group"))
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
        is_double_tagged="802.1ad" in own,
        has_xdp=" xdp" in line.partition(" qdisc")[0].partition(">")[2],
    )


class Links(dict[str, Link]):
    """By their names."""

    def named(self, name: str) -> Link:
        if name not in self:
            raise ValueError(f"the snapshot has no link {name[:50]!r}")
        return self[name]

    def table_of(self, member: Link) -> int:
        """Return the table of the VRF that a link is in, or 0."""
        master = self.get(member.master)
        return master.number if master and master.kind == "vrf" else 0

    def address(self, line: str) -> Address:
        words = Words(line.partition("\\ ")[0] + " ")
        words.take()
        index = self.named(words.take()).index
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

    def neighbour(self, line: str) -> Neighbour | None:
        """Return a neighbour that has an Ethernet address. The lab's links need none for others."""
        words = Words(line)
        address = files.address(words.take())
        if not words.accept("dev"):
            raise ValueError("it names no link with dev")
        index = self.named(words.take()).index
        mac = words.take() if words.accept("lladdr") else ""
        is_ethernet = re.fullmatch(r"([0-9a-f]{2}:){5}[0-9a-f]{2}", mac, re.IGNORECASE)
        return (
            Neighbour(index, address, bytes.fromhex(mac.replace(":", ""))) if is_ethernet else None
        )

    def _depth(self, of: Link) -> int:
        above = [of]
        while (parent := self.get(above[-1].parent)) and parent not in above:
            above.append(parent)
        return len(above)

    def _creation(self, new: Link) -> bytes:
        kind, data, more = "kbench", b"", b""
        if new.kind == "vrf":
            kind, data = "vrf", u32(1, new.number)
        elif new.parent in self:
            protocol = struct.pack("!H", 0x88A8 if new.is_double_tagged else 0x8100)
            kind, data = "vlan", u16(1, new.number) + attribute(5, protocol)
            more = u32(_PARENT, self[new.parent].index)
        info = attribute(1, kind.encode()) + (attribute(2, data) if data else b"")
        more += attribute(_NAME, files.name_bytes(new.name)) + attribute(_INFO | NESTED, info)
        more += u32(_MTU, new.mtu) * (kind != "vrf")
        return message(_NEW_LINK, struct.pack("=4xi8x", new.index) + more)

    def messages(self) -> Iterator[bytes]:
        """Yield the messages that make the links. All have a carrier until `carrier_messages`."""
        ordered = sorted(self.values(), key=lambda each: (each.kind != "vrf", self._depth(each)))
        for each in ordered:
            if each.index != LOOPBACK:
                yield self._creation(each)
                master = u32(_MASTER, self[each.master].index) if self.table_of(each) else b""
                has_ipv6 = each.mtu >= 1280
                yield _change(
                    each.index, master + u32(_GROUP, each.group) + _NO_LINK_LOCAL * has_ipv6
                )
        yield from (_change(each.index, up=True) for each in ordered if self._starts_up(each))

    def _starts_up(self, each: Link) -> bool:
        return each.is_up and (each.parent not in self or self[each.parent].is_up)

    def carrier_messages(self) -> Iterator[bytes]:
        """A VLAN follows the carrier of the link below it."""
        for each in self.values():
            if not each.has_carrier and each.kind != "vrf" and each.parent not in self:
                yield _change(each.index, attribute(_CARRIER, b"\0"))


def _change(index: int, attributes: bytes = b"", up: bool = False) -> bytes:
    return message(_NEW_LINK, struct.pack("=4xiII", index, up, up) + attributes, REQUEST)


def address_message(own: Address) -> bytes:
    """The address brings no route to its subnet, since the snapshot has that as it really is."""
    body = struct.pack("=BBxBI", files.af_of(own.local), own.length, own.scope, own.link)
    body += attribute(2, own.local) + attribute(1, own.peer) + u32(8, _NO_DAD | _NO_PREFIX_ROUTE)
    return message(_NEW_ADDRESS, body + attribute(4, own.broadcast) * bool(own.broadcast), REPLACE)


def neighbour_message(own: Neighbour) -> bytes:
    body = struct.pack("=B3xiHBx", files.af_of(own.address), own.link, _PERMANENT, _ROUTER)
    return message(
        _NEW_NEIGHBOUR, body + attribute(1, own.address) + attribute(2, own.mac), REPLACE
    )
