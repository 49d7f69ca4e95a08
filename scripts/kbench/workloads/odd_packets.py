"""The packets that a router does not simply forward: those of ICMP and fragments, and rare ones.

Each has a source of its own, so that no limit on the answers to one host holds any back.
"""

import socket
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbench.linux import encode, uapi
from kbench.network import site
from kbench.network.site import BEHIND_NARROW, BEHIND_WAN, EDGE, LAN, NARROW, WAN
from kbench.protocol import Step
from kbench.workloads import steps
from kbench.workloads.base import Operation
from kbench.workloads.exchange import PACKETS, Exchange, Kind, setting

if TYPE_CHECKING:
    from kbench.network.frames import Frames

_FULL_BYTES, _OVER_NARROW_BYTES, _TWO_FRAGMENTS_BYTES = 1500, 1400, 2000
_EXCEPTIONS = "route exceptions"
_KEPT_EXCEPTIONS = 100  # beyond some number, a new one may take the place of an older one
_FOR_EXPERIMENTS = 253  # an IP protocol
_RECORD_ROUTE, _ROUTER_ALERT = bytes([7, 11, 4]) + bytes(9), bytes([148, 4, 0, 0])
_UNKNOWN_OPTION = bytes([socket.IPPROTO_NONE, 0, 0x9E, 4]) + bytes(4)  # which asks for an error


def _passing(net: "Frames", count: int, to: int, size: int = 64, ttl: int = 64) -> list[bytes]:
    """Return datagrams from behind LAN to a network."""
    ends = zip(net.senders(count), net.hosts(to, count), strict=True)
    return net.frames(LAN, (net.udp(src, dst, size, ttl) for src, dst in ends))


def _large(net: "Frames", count: int) -> Exchange:
    return Exchange(_passing(net, count, BEHIND_WAN, _FULL_BYTES), {(WAN, "datagram"): count})


def _expired(net: "Frames", count: int) -> Exchange:
    return Exchange(_passing(net, count, BEHIND_WAN, ttl=1), {(LAN, "time exceeded"): count})


def _no_route(net: "Frames", count: int) -> Exchange:
    return Exchange(_passing(net, count, site.NOWHERE), {(LAN, "unreachable"): count})


def _too_big(net: "Frames", count: int) -> Exchange:
    frames = _passing(net, count, BEHIND_NARROW, _OVER_NARROW_BYTES)
    return Exchange(frames, {(LAN, "too big"): count})


def _echo(net: "Frames", count: int) -> Exchange:
    own = net.address(LAN, site.ROUTER)
    requests = (net.echo(src, own) for src in net.senders(count))
    return Exchange(net.frames(LAN, requests), {(LAN, "echo reply"): count})


def _fragment(net: "Frames", count: int) -> Exchange:
    """IPv6 splits only its own packets, so there they are the replies to large echoes."""
    far, own = net.hosts(BEHIND_NARROW, count), net.address(NARROW, site.ROUTER)
    if net.is_ipv6:
        frames = net.frames(NARROW, (net.echo(src, own, _OVER_NARROW_BYTES) for src in far))
    else:
        ends = zip(net.senders(count), far, strict=True)
        packets = (net.udp(src, dst, _OVER_NARROW_BYTES, may_split=True) for src, dst in ends)
        frames = net.frames(LAN, packets)
    return Exchange(frames, {(NARROW, "fragment"): 2 * count})


def _large_echoes(net: "Frames", count: int) -> list[list[bytes]]:
    own, sources = net.address(LAN, site.ROUTER), net.senders(count)
    return [net.fragments(net.echo(src, own, _TWO_FRAGMENTS_BYTES)) for src in sources]


def _reassemble(net: "Frames", count: int) -> Exchange:
    parts = (part for both in _large_echoes(net, count) for part in both)
    return Exchange(net.frames(LAN, parts), {(LAN, "fragment"): 2 * count})


def _reassembly_timeout(net: "Frames", count: int) -> Exchange:
    name = "ip6frag" if net.is_ipv6 else "ipfrag"
    return Exchange(
        net.frames(LAN, (first for first, _ in _large_echoes(net, count))),
        {(LAN, "time exceeded"): count},
        wait_s=1.5,
        before=[setting(net.family, f"{name}_time", 1)],
    )


def _redirect_send(net: "Frames", count: int) -> Exchange:
    """The sources are on the link itself, and their packets turn back on it."""
    sources = net.hosts(EDGE, count)
    ends = zip(sources, net.hosts(site.BEHIND_EDGE, count), strict=True)
    return Exchange(
        net.frames(EDGE, (net.udp(src, dst) for src, dst in ends)),
        {(EDGE, "redirect"): count, (EDGE, "datagram"): count},
        before=[steps.request((net.neighbour(EDGE, host) for host in sources), "a neighbour")],
    )


def _is_of_socket(number: int) -> bool:
    return number % 2 == 1


def _own_packets(net: "Frames", link: int, to: int, count: int) -> Iterator[bytes]:
    """Yield packets that the router could have sent. Every second is from its open socket."""
    own = net.address(link, site.ROUTER)
    for number, dst in enumerate(net.hosts(to, count)):
        if _is_of_socket(number):
            yield net.udp(own, dst)
        else:
            yield net.icmp(own, dst, "echo reply", bytes(12))


def _exceptions(net: "Frames", link: int, to: int, count: int, learnt: bytes) -> Step:
    """Check that the router's routes to a network's newest hosts have the attribute `learnt`."""
    own = net.address(link, site.ROUTER)
    # For a packet of no socket, IPv6 changes the first path on the error's link, whatever the hash.
    lookups = [
        net.lookup(own, dst, link=link if net.is_ipv6 and not _is_of_socket(number) else 0)
        for number, dst in enumerate(net.hosts(to, count))
    ]
    newest = lookups[-_KEPT_EXCEPTIONS:]
    return steps.expect(steps.count_replies(newest, learnt), len(newest), _EXCEPTIONS)


def _redirect_accept(net: "Frames", count: int) -> Exchange:
    check = _exceptions(net, EDGE, site.BEHIND_EDGE, count, net.via(EDGE, site.OTHER_GATEWAY))
    about = _own_packets(net, EDGE, site.BEHIND_EDGE, count)
    as_a_host = setting(net.family, "conf/edge/forwarding", 0)
    frames = [net.redirect(EDGE, packet) for packet in about]
    return Exchange(frames, {}, before=[as_a_host], after=[check])


def _too_big_errors(net: "Frames", count: int, link: int, to: int) -> list[bytes]:
    gateway, own = net.address(link, site.GATEWAY), net.address(link, site.ROUTER)
    errors = (
        net.icmp(gateway, own, "too big", site.NARROW_MTU.to_bytes(4) + packet)
        for packet in _own_packets(net, link, to, count)
    )
    return net.frames(link, errors)


def _path_mtu(net: "Frames", count: int, to: int) -> Exchange:
    check = _exceptions(net, WAN, to, count, encode.u32(uapi.RTAX_MTU, site.NARROW_MTU))
    return Exchange(_too_big_errors(net, count, WAN, to), {}, after=[check])


def _exception_expiry(net: "Frames", count: int) -> Exchange:
    """IPv6 has a timer that collects the exceptions that have expired."""
    held = steps.step("count_exceptions")  # with those that have expired, which no dump shows
    timers = [setting(net.family, f"route/{name}", 1) for name in ("mtu_expires", "gc_interval")]
    return Exchange(
        [],
        {},
        earlier=_too_big_errors(net, count, EDGE, site.BEHIND_EDGE),
        wait_s=4,
        before=[*timers, setting(net.family, "route/flush", 0), steps.keep(_EXCEPTIONS, held)],
        between=[steps.expect(held, count, _EXCEPTIONS, _EXCEPTIONS)],
        after=[steps.expect(held, 0, _EXCEPTIONS, _EXCEPTIONS)],
    )


def _with_options(options: bytes) -> dict[str, object]:
    return {"opts": options, "hl": 5 + len(options) // 4}


def _rarities(net: "Frames", src: bytes) -> Iterator[tuple[bytes, tuple[int, str] | None]]:
    """Yield a frame of each rare kind, with the answer that it gets."""
    own, far = net.address(LAN, site.ROUTER), net.address(BEHIND_WAN, site.FIRST_HOST)
    unreachable = LAN, "unreachable"
    no_protocol = (LAN, "parameter problem") if net.is_ipv6 else unreachable
    yield net.frame(LAN, net.udp(src, own)), unreachable
    yield net.frame(LAN, net.syn(src, own)), (LAN, "segment")
    yield net.frame(LAN, net.udp(src, net.address(site.PROHIBITED, 1))), unreachable
    yield net.frame(LAN, net.packet(src, own, _FOR_EXPERIMENTS, bytes(8))), no_protocol
    yield net.frame(LAN, net.icmp(src, own, "unreachable", bytes(4) + net.udp(own, src))), None
    yield net.frame(LAN, net.icmp(src, own, "echo reply", bytes(8))), None
    yield net.frame(LAN, net.udp(net.everyone, far)), None  # a martian
    yield net.to_everyone(LAN, net.udp(src, net.everyone)), None
    if net.is_ipv6:
        unknown = net.packet(src, own, socket.IPPROTO_DSTOPTS, _UNKNOWN_OPTION)
        yield net.frame(LAN, unknown), (LAN, "parameter problem")
        yield net.to_everyone(LAN, net.echo(src, net.everyone)), (LAN, "echo reply")
        return
    recorded, alerting = _with_options(_RECORD_ROUTE), _with_options(_ROUTER_ALERT + _RECORD_ROUTE)
    yield net.frame(LAN, net.icmp(src, own, "echo", bytes(8), **recorded)), (LAN, "echo reply")
    yield net.frame(LAN, net.icmp(src, far, "echo", bytes(8), **alerting)), (WAN, "echo")
    yield net.frame(LAN, net.icmp(src, own, "timestamp", bytes(16))), (LAN, "timestamp reply")
    yield net.frame(LAN, net.icmp(src, own, "timestamp reply", bytes(16))), None
    yield net.to_everyone(LAN, net.udp(src, b"\xff" * 4)), None


def _rare(net: "Frames", count: int) -> Exchange:
    kinds = (list(_rarities(net, src)) for src in net.senders(count))
    chosen = [own[number % len(own)] for number, own in enumerate(kinds)]
    answers = Counter(answer for _, answer in chosen if answer)
    return Exchange([frame for frame, _ in chosen], dict(answers))


def _operation(name: str, description: str, waits: bool = False) -> Operation:
    return Operation(name, description, PACKETS, waits=waits)


KINDS = (
    Kind(_operation("large", "forward packets of 1,500 bytes"), _large),
    Kind(_operation("ttl_expired", "refuse packets whose TTL has expired"), _expired),
    Kind(_operation("no_route", "refuse packets that have no route"), _no_route),
    Kind(_operation("too_big", "refuse packets that are too big"), _too_big),
    Kind(_operation("echo", "answer echo requests"), _echo),
    Kind(_operation("fragment", "split packets in two"), _fragment),
    Kind(_operation("reassemble", "reassemble large echo requests and answer them"), _reassemble),
    Kind(_operation("rare", "handle rare kinds of packets"), _rare),
    Kind(_operation("redirect_send", "send redirects"), _redirect_send, uses_edge=True),
    Kind(_operation("redirect_accept", "accept redirects"), _redirect_accept, uses_edge=True),
    Kind(
        _operation("pmtu_single", "learn path MTUs on one path"),
        lambda net, count: _path_mtu(net, count, BEHIND_WAN),
    ),
    Kind(
        _operation("pmtu_multipath", "learn path MTUs on two paths"),
        lambda net, count: _path_mtu(net, count, site.BEHIND_TWO),
    ),
    Kind(
        _operation("pmtu_expire", "forget path MTUs", waits=True),
        _exception_expiry,
        uses_edge=True,
        is_ipv6_only=True,
    ),
    Kind(_operation("fragments_lost", "give up on reassembly", waits=True), _reassembly_timeout),
)
