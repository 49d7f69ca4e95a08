"""Making the packets that a site's hosts and gateways send, and naming those that they get."""

import socket
import struct
from collections import Counter
from collections.abc import Iterable

import dpkt
from dpkt import arp, ethernet, icmp, icmp6, ip, ip6, tcp, udp

from kbench.network import site
from kbench.network.site import Site
from kbench.routes.addresses import IPV6, Family

# Each kind of message has its ICMP type and code in IPv4, and its type in IPv6.
_KINDS: dict[str, tuple[tuple[int, int | None] | None, int | None]] = {
    "too big": ((icmp.ICMP_UNREACH, icmp.ICMP_UNREACH_NEEDFRAG), icmp6.ICMP6_PACKET_TOO_BIG),
    "unreachable": ((icmp.ICMP_UNREACH, None), icmp6.ICMP6_DST_UNREACH),
    "time exceeded": ((icmp.ICMP_TIMEXCEED, None), icmp6.ICMP6_TIME_EXCEEDED),
    "parameter problem": ((icmp.ICMP_PARAMPROB, None), icmp6.ICMP6_PARAM_PROB),
    "redirect": ((icmp.ICMP_REDIRECT, icmp.ICMP_REDIRECT_HOST), icmp6.ND_REDIRECT),
    "echo": ((icmp.ICMP_ECHO, None), icmp6.ICMP6_ECHO_REQUEST),
    "echo reply": ((icmp.ICMP_ECHOREPLY, None), icmp6.ICMP6_ECHO_REPLY),
    "timestamp": ((icmp.ICMP_TSTAMP, None), None),
    "timestamp reply": ((icmp.ICMP_TSTAMPREPLY, None), None),
    "solicitation": (None, icmp6.ND_NEIGHBOR_SOLICIT),
    "advertisement": (None, icmp6.ND_NEIGHBOR_ADVERT),
}
_TTL, _ON_LINK_TTL, _DISCARD_PORT = 64, 255, 9
_BROADCAST = b"\xff" * 6
_SOURCE_MAC, _TARGET_MAC, _PREFIX, _REDIRECTED, _MTU, _ROUTE = 1, 2, 3, 4, 5, 24  # ND's options
_SOLICITED, _OVERRIDES, _ON_LINK_AND_AUTONOMOUS = 0x40, 0x20, 0xC0
_FIRST_FRAGMENT_BYTES = 1024
_AN_HOUR = 3600


def _option(kind: int, content: bytes) -> bytes:
    return bytes([kind, (2 + len(content)) // 8]) + content


class Frames(Site):
    """A packet is an IP packet, as bytes. `frame` makes of one what the module's wire takes."""

    def __init__(self, family: Family, senders: int, neighbour_limit: int) -> None:
        """`senders` is a network behind LAN, and `neighbour_limit` the router's gc_thresh3."""
        super().__init__(family)
        self.neighbour_limit = neighbour_limit
        self._senders = senders

    def senders(self, count: int) -> list[bytes]:
        return self.hosts(self._senders, count)

    @property
    def is_ipv6(self) -> bool:
        return self.family is IPV6

    @property
    def everyone(self) -> bytes:
        """Return the multicast address of all a link's hosts."""
        return self.family.parse("ff02::1" if self.is_ipv6 else "224.0.0.1").tobytes()

    def packet(
        self, src: bytes, dst: bytes, protocol: int, data: object, ttl: int = _TTL, **ipv4: object
    ) -> bytes:
        """Return a packet with its checksums. `ipv4` has the fields that only that header has."""
        if not self.is_ipv6:
            return bytes(ip.IP(src=src, dst=dst, p=protocol, ttl=ttl, data=data, **ipv4))
        return bytes(ip6.IP6(src=src, dst=dst, nxt=protocol, hlim=ttl, data=data, plen=len(data)))  # type: ignore[arg-type]

    def frame(self, link: int, packet: bytes, to: bytes = b"") -> bytes:
        """Return the packet as it comes from a link's gateway, to the router or to a MAC `to`."""
        kind = ethernet.ETH_TYPE_IP6 if self.is_ipv6 else ethernet.ETH_TYPE_IP
        return _on(link, site.mac(self.as_router(link, site.GATEWAY)), to, kind, packet)

    def frames(self, link: int, packets: Iterable[bytes]) -> list[bytes]:
        return [self.frame(link, packet) for packet in packets]

    def to_everyone(self, link: int, packet: bytes) -> bytes:
        return self.frame(link, packet, b"\x33\x33\0\0\0\1" if self.is_ipv6 else _BROADCAST)

    def udp(
        self, src: bytes, dst: bytes, size: int = 64, ttl: int = _TTL, may_split: bool = False
    ) -> bytes:
        """Return a datagram in a packet of `size` bytes."""
        length = size - (ip6.IP6 if self.is_ipv6 else ip.IP).__hdr_len__
        data = udp.UDP(sport=site.PORT, dport=_DISCARD_PORT, ulen=length, data=bytes(length - 8))
        return self.packet(src, dst, socket.IPPROTO_UDP, data, ttl, df=not may_split)

    def syn(self, src: bytes, dst: bytes) -> bytes:
        segment = tcp.TCP(sport=site.PORT, dport=_DISCARD_PORT, flags=tcp.TH_SYN)
        return self.packet(src, dst, socket.IPPROTO_TCP, segment)

    def _icmpv6(self, src: bytes, dst: bytes, kind: int, body: bytes, ttl: int) -> bytes:
        return self.packet(src, dst, socket.IPPROTO_ICMPV6, icmp6.ICMP6(type=kind, data=body), ttl)

    def icmp(self, src: bytes, dst: bytes, kind: str, body: bytes, **ipv4: object) -> bytes:
        """Return a message of a kind that the family has. `body` follows its checksum."""
        of_ipv4, of_ipv6 = _KINDS[kind]
        if self.is_ipv6:
            assert of_ipv6
            return self._icmpv6(src, dst, of_ipv6, body, _ON_LINK_TTL)
        assert of_ipv4
        message = icmp.ICMP(type=of_ipv4[0], code=of_ipv4[1] or 0, data=body)
        return self.packet(src, dst, socket.IPPROTO_ICMP, message, _TTL, **ipv4)

    def echo(self, src: bytes, dst: bytes, size: int = 56) -> bytes:
        return self.icmp(src, dst, "echo", bytes(4 + size))

    def fragments(self, packet: bytes) -> list[bytes]:
        """Split a packet in two. Its source tells it from others, so all have one identity."""
        whole = (ip6.IP6 if self.is_ipv6 else ip.IP)(packet)
        data, cut = packet[whole.__hdr_len__ :], _FIRST_FRAGMENT_BYTES
        found = []
        for offset, part, more in ((0, data[:cut], 1), (cut, data[cut:], 0)):
            if self.is_ipv6:
                part_with_header = struct.pack("!BxHI", whole.nxt, offset | more, 1) + part
                protocol = socket.IPPROTO_FRAGMENT
                found.append(self.packet(whole.src, whole.dst, protocol, part_with_header))
            else:
                place = {"id": 1, "offset": offset // 8, "mf": more}
                found.append(self.packet(whole.src, whole.dst, whole.p, part, _TTL, **place))
        return found

    def redirect(self, link: int, about: bytes) -> bytes:
        """Return the gateway's advice to send such a packet by the link's other gateway."""
        gateway, other = (self.as_router(link, n) for n in (site.GATEWAY, site.OTHER_GATEWAY))
        body = other + about
        if self.is_ipv6:
            body = bytes(4) + other + ip6.IP6(about).dst + _option(_TARGET_MAC, site.mac(other))
            body += _option(_REDIRECTED, bytes(6) + about)
        return self.frame(link, self.icmp(gateway, self.address(link, 1), "redirect", body))

    def solicitation(self, link: int, asker: bytes, target: bytes) -> bytes:
        """Return the frame in which a host asks who has an address, by ARP or ND."""
        if not self.is_ipv6:
            request = arp.ARP(op=arp.ARP_OP_REQUEST, sha=site.mac(asker), spa=asker, tpa=target)
            return _on(link, site.mac(asker), _BROADCAST, ethernet.ETH_TYPE_ARP, bytes(request))
        group = IPV6.parse("ff02::1:ff00:0").tobytes()[:-3] + target[-3:]
        body = bytes(4) + target + _option(_SOURCE_MAC, site.mac(asker))
        packet = self.icmp(asker, group, "solicitation", body)
        return self.frame(link, packet, b"\x33\x33" + group[-4:])

    def advertisement(self, link: int, host: bytes, was_asked: bool = True) -> bytes:
        """Return the frame in which a host tells the router, or everyone, of its MAC address."""
        router = self.address(link, site.ROUTER)
        if not self.is_ipv6:
            ends = {"sha": site.mac(host), "spa": host, "tha": site.own_mac(link), "tpa": router}
            reply = bytes(arp.ARP(op=arp.ARP_OP_REPLY, **ends))
            return _on(link, site.mac(host), b"", ethernet.ETH_TYPE_ARP, reply)
        flags = _OVERRIDES | (_SOLICITED if was_asked else 0)
        body = struct.pack("!B3x", flags) + host + _option(_TARGET_MAC, site.mac(host))
        if was_asked:
            return self.frame(link, self.icmp(host, router, "advertisement", body))
        return self.to_everyone(link, self.icmp(host, self.everyone, "advertisement", body))

    def router_solicitation(self, link: int, host: bytes) -> bytes:
        body = bytes(4) + _option(_SOURCE_MAC, site.mac(host))
        packet = self._icmpv6(host, self.everyone, icmp6.ND_ROUTER_SOLICIT, body, _ON_LINK_TTL)
        return self.to_everyone(link, packet)

    def router_advertisement(self, link: int, prefix: bytes, route: bytes) -> bytes:
        """Return a default router's offer of an MTU, a /64 for addresses, and a /64 behind it."""
        router, lifetime = self.as_router(link, site.ADVERTISER), struct.pack("!I", _AN_HOUR)
        body = struct.pack("!BBH8x", _TTL, 0, _AN_HOUR) + _option(_SOURCE_MAC, site.mac(router))
        body += _option(_MTU, struct.pack("!2xI", site.NARROW_MTU))
        flags = bytes([self.length, _ON_LINK_AND_AUTONOMOUS])
        body += _option(_PREFIX, flags + 2 * lifetime + bytes(4) + prefix)
        body += _option(_ROUTE, bytes([self.length, 0]) + lifetime + route)
        packet = self._icmpv6(router, self.everyone, icmp6.ND_ROUTER_ADVERT, body, _ON_LINK_TTL)
        return self.to_everyone(link, packet)


def _on(link: int, source: bytes, to: bytes, kind: int, payload: bytes) -> bytes:
    header = struct.pack("=I", site.index(link)) + (to or site.own_mac(link)) + source
    return header + kind.to_bytes(2) + payload


def _kind_of(frame: bytes) -> str:
    """Name a frame, or return "" for one that no exchange is about, such as MLD's."""
    try:
        packet = ethernet.Ethernet(frame).data
    except dpkt.UnpackError:
        return "broken frame"
    if isinstance(packet, arp.ARP):
        return "solicitation" if packet.op == arp.ARP_OP_REQUEST else "advertisement"
    if isinstance(packet, ip.IP) and (packet.mf or packet.offset):
        return "fragment"
    if isinstance(packet, ip6.IP6) and packet.nxt == socket.IPPROTO_FRAGMENT:
        return "fragment"
    inner = getattr(packet, "data", None)
    for kind, (of_ipv4, of_ipv6) in _KINDS.items():
        if isinstance(inner, icmp6.ICMP6) and inner.type == of_ipv6:
            return kind
        if isinstance(inner, icmp.ICMP) and of_ipv4 in (
            (inner.type, None),
            (inner.type, inner.code),
        ):
            return kind
    return {udp.UDP: "datagram", tcp.TCP: "segment"}.get(type(inner), "")


def counted(frames: Iterable[bytes]) -> Counter[tuple[int, str]]:
    """Count the frames that a lab took from the wire, by their link and their kind."""
    found = Counter[tuple[int, str]]()
    for frame in frames:
        if kind := _kind_of(frame[4:]):
            found[int.from_bytes(frame[:4], "little") - site.index(0), kind] += 1
    return found
