"""A small router with addresses of its own, for the packets that make a kernel answer.

Network n is 10.n.0.0/16 or 2001:db8:n::/64. The first four are links, on which the router is
host 1 and its gateways are hosts 2 and 3. The others lie behind a gateway, or nowhere.
"""

import numpy as np

from kbench.linux import MAIN_TABLE, encode, uapi
from kbench.network import gateways, topology
from kbench.routes.addresses import IPV6, Family

LAN, WAN, NARROW, EDGE = 1, 2, 3, 4
NAMES = {LAN: "lan", WAN: "wan", NARROW: "narrow", EDGE: "edge"}
BEHIND_WAN, BEHIND_NARROW, BEHIND_EDGE = 12, 13, 14
FIRST_BEHIND_LAN = 100  # each operation has one of its own, whose hosts the kernel has not met
BEHIND_TWO, PROHIBITED, NOWHERE = 20, 21, 22  # the first has a path over each gateway of WAN
ROUTER, GATEWAY, OTHER_GATEWAY, ADVERTISER, FIRST_HOST = 1, 2, 3, 4, 256
PORT = 49152  # that all UDP comes from, and on which the router has a socket
NARROW_MTU, MOST_HOSTS = 1280, 50_000

_BEHIND = {WAN: BEHIND_WAN, NARROW: BEHIND_NARROW, EDGE: BEHIND_EDGE}
_FIRST_INDEX, _AN_HOUR = 30_000, 3600


def index(link: int) -> int:
    return _FIRST_INDEX + link


def mac(address: bytes) -> bytes:
    return gateways.macs(np.frombuffer(address, np.uint8)[None]).tobytes()


def own_mac(link: int) -> bytes:
    return bytes([2, 0x6B, 0x62, 0, 0, link])


class Site:
    """The addresses of one family, and the netlink messages that build the router."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.length = 64 if family is IPV6 else 16

    def address(self, network: int, host: int = 0) -> bytes:
        start = f"2001:db8:{network}::" if self.family is IPV6 else f"10.{network}.0.0"
        return self.family.parse(start).tobytes()[:-2] + host.to_bytes(2)

    def hosts(self, network: int, count: int) -> list[bytes]:
        start = self.address(network)[:-2]
        return [start + (FIRST_HOST + number).to_bytes(2) for number in range(count)]

    def as_router(self, link: int, host: int) -> bytes:
        """Return the address by which a router is known on a link, which in IPv6 is link-local."""
        if self.family is IPV6:
            return IPV6.parse(f"fe80::{host}").tobytes()
        return self.address(link, host)

    def new_address(self, link: int, address: bytes) -> bytes:
        body = topology.address(self.family, index(link), address, self.length, uapi.IFA_F_NODAD)
        return encode.message(uapi.RTM_NEWADDR, body)

    def tentative_address(self, link: int, address: bytes) -> bytes:
        """Return the message for one with a lifetime. A permanent one would outlast a conflict."""
        flags = uapi.IFA_F_NOPREFIXROUTE
        body = topology.address(self.family, index(link), address, self.length, flags)
        return encode.message(uapi.RTM_NEWADDR, body + encode.lifetimes(_AN_HOUR))

    def neighbour(self, link: int, address: bytes) -> bytes:
        body = encode.permanent_neighbour(self.family.af, index(link), address, mac(address))
        return encode.message(uapi.RTM_NEWNEIGH, body)

    def proxy(self, link: int, address: bytes) -> bytes:
        body = encode.neighbour_header(self.family.af, index(link), 0, uapi.NTF_PROXY)
        return encode.message(uapi.RTM_NEWNEIGH, body + encode.attribute(uapi.NDA_DST, address))

    def lookup(self, src: bytes, dst: bytes, flags: int = 0, link: int = 0) -> bytes:
        bits = self.family.bits
        body = encode.route_header(self.family.af, dst_len=bits, src_len=bits, flags=flags)
        body += encode.attribute(uapi.RTA_SRC, src) + encode.attribute(uapi.RTA_DST, dst)
        if link:
            body += encode.u32(uapi.RTA_OIF, index(link))
        return encode.message(uapi.RTM_GETROUTE, body, encode.REQUEST)

    def _route(self, network: int, way: bytes = b"", kind: int = uapi.RTN_UNICAST) -> bytes:
        header = encode.route_header(
            self.family.af,
            dst_len=self.length,
            table=MAIN_TABLE,
            protocol=uapi.RTPROT_STATIC,
            kind=kind,
        )
        destination = encode.attribute(uapi.RTA_DST, self.address(network))
        return encode.acknowledged(uapi.RTM_NEWROUTE, header + destination + way)

    def via(self, link: int, gateway: int) -> bytes:
        return encode.attribute(uapi.RTA_GATEWAY, self.as_router(link, gateway))

    def route(self, network: int, link: int) -> bytes:
        return self._route(network, self.via(link, GATEWAY) + encode.u32(uapi.RTA_OIF, index(link)))

    def new_link(self, link: int) -> list[bytes]:
        """Return the messages for a link that resolves neighbours, and the network behind it."""
        flags = uapi.IFF_MULTICAST | uapi.IFF_NOARP
        settings = encode.link_header(index(link), uapi.IFF_MULTICAST, flags)
        settings += encode.attribute(uapi.IFLA_ADDRESS, own_mac(link))
        if link == NARROW:
            settings += encode.u32(uapi.IFLA_MTU, NARROW_MTU)
        own = dict.fromkeys([self.address(link, ROUTER), self.as_router(link, ROUTER)])
        return [
            topology.new_link(NAMES[link], "kbench", index(link)),
            topology.change_link(settings),
            *topology.up(NAMES[link]),
            *(self.new_address(link, address) for address in own),
            *(self.neighbour(link, self.as_router(link, n)) for n in (GATEWAY, OTHER_GATEWAY)),
            *([self.route(_BEHIND[link], link)] if link in _BEHIND else []),
        ]

    def messages(self) -> list[bytes]:
        """Return the messages for all but EDGE, which each operation that uses it gets anew."""
        paths = (encode.route_path(index(WAN), self.via(WAN, n)) for n in (GATEWAY, OTHER_GATEWAY))
        return [
            topology.loopback_messages()[0],
            *(message for link in (LAN, WAN, NARROW) for message in self.new_link(link)),
            self._route(BEHIND_TWO, encode.attribute(uapi.RTA_MULTIPATH, b"".join(paths))),
            self._route(PROHIBITED, kind=uapi.RTN_PROHIBIT),
        ]


def deletion(link: int) -> bytes:
    return encode.acknowledged(uapi.RTM_DELLINK, encode.link_header(index(link)), encode.REQUEST)
