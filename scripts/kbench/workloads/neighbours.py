"""Neighbours that live, by ARP and ND, and the rest of ND. All are on the link `edge`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from kbench.linux import encode, uapi
from kbench.network import site
from kbench.network.site import EDGE, LAN
from kbench.protocol import Step
from kbench.workloads import steps
from kbench.workloads.base import Operation
from kbench.workloads.exchange import PACKETS, Exchange, Kind, setting

if TYPE_CHECKING:
    from kbench.network.frames import Frames

LIMIT = "neighbour_limit"  # the metric of a full table

_NOUN = "neighbours"
_PROBES = 3  # that the kernel sends before it gives up
_AN_HOUR = 3600
_PREFIXES, _FIRST_PREFIX, _FIRST_ROUTE = 4, 30, 40  # networks, that advertisements offer


def _timers(net: "Frames", **values: int) -> list[Step]:
    return [setting(net.family, f"neigh/edge/{name}", value) for name, value in values.items()]


def _patient(net: "Frames") -> list[Step]:
    """Return the steps after which no neighbour is asked for twice, however slow the lab is."""
    in_ms = {"retrans_time_ms": 1000 * _AN_HOUR, "base_reachable_time_ms": 1000 * _AN_HOUR}
    return _timers(net, delay_first_probe_time=_AN_HOUR, **in_ms)


def _to_strangers(net: "Frames", count: int) -> list[bytes]:
    ends = zip(net.senders(count), net.hosts(EDGE, count), strict=True)
    return net.frames(LAN, (net.udp(src, dst) for src, dst in ends))


def _resolution(net: "Frames", count: int) -> list[bytes]:
    """Return a packet for each unknown host, followed by that host's answer."""
    answers = (net.advertisement(EDGE, host) for host in net.hosts(EDGE, count))
    return [
        frame for both in zip(_to_strangers(net, count), answers, strict=True) for frame in both
    ]


def _resolve(net: "Frames", count: int) -> Exchange:
    answers = {(EDGE, "solicitation"): count, (EDGE, "datagram"): count}
    return Exchange(_resolution(net, count), answers, before=_patient(net))


def _answer(net: "Frames", count: int) -> Exchange:
    own, hosts = net.address(EDGE, site.ROUTER), net.hosts(EDGE, count)
    # A router notes the hosts that look for one, which is much as if they had asked for it.
    greetings = [net.router_solicitation(EDGE, hosts[0])] if net.is_ipv6 else []
    # With this usual setting, IPv4 checks that the address is the link's own.
    strict = [] if net.is_ipv6 else _configured(net, arp_ignore=1)
    return Exchange(
        [*greetings, *(net.solicitation(EDGE, host, own) for host in hosts)],
        {(EDGE, "advertisement"): count},
        before=[*_patient(net), *strict],
    )


def _proxy(net: "Frames", count: int) -> Exchange:
    """A proxy answers after a random delay, which is cut to a hundredth of a second."""
    target = net.address(site.BEHIND_WAN, site.FIRST_HOST)
    before = [
        steps.request([net.proxy(EDGE, target)], "a proxy"),
        *_patient(net),
        *_timers(net, proxy_delay=1, proxy_qlen=count),
    ]
    if net.is_ipv6:
        before.append(setting(net.family, "conf/edge/proxy_ndp", 1))
    return Exchange(
        [net.solicitation(EDGE, host, target) for host in net.hosts(EDGE, count)],
        {(EDGE, "advertisement"): count},
        wait_s=0.2,
        before=before,
    )


def _age(net: "Frames", count: int) -> Exchange:
    """Each neighbour is in use but has fallen silent, so it is probed until it has failed."""
    return Exchange(
        [],
        {(EDGE, "solicitation"): (1 + _PROBES) * count, (EDGE, "datagram"): count},
        earlier=_resolution(net, count),
        wait_s=4.5,
        before=_timers(
            net, base_reachable_time_ms=1000, delay_first_probe_time=2, retrans_time_ms=100
        ),
    )


def _fail(net: "Frames", count: int) -> Exchange:
    answers = {(EDGE, "solicitation"): _PROBES * count, (LAN, "unreachable"): count}
    before = _timers(net, retrans_time_ms=100)
    return Exchange(_to_strangers(net, count), answers, wait_s=1, before=before)


def _overflow(net: "Frames", count: int) -> Exchange:
    """Unknown hosts fill the table first. In IPv6, multicast addresses take some of its room."""
    limit = net.neighbour_limit
    frames = _to_strangers(net, limit + count)
    answers = {(EDGE, "solicitation"): range(limit // 2, limit + 1)}
    return Exchange(frames[limit:], answers, frames[:limit], before=_patient(net), figure=LIMIT)


def _addresses(net: "Frames", gained: int) -> tuple[Step, Step]:
    dump = steps.dump(uapi.RTM_GETADDR, encode.address_header(net.family.af, 0, 0))
    return steps.keep("addresses", dump), steps.expect(dump, gained, "addresses", "addresses")


def _configured(net: "Frames", **values: int) -> list[Step]:
    return [setting(net.family, f"conf/edge/{name}", value) for name, value in values.items()]


def _advertised_routes(net: "Frames", offered: int) -> Iterator[Step]:
    """Check the default route, and the route to each network that was offered."""
    own = net.address(EDGE, site.ROUTER)
    to_anywhere = net.lookup(own, net.address(site.NOWHERE))
    default = steps.count_replies([to_anywhere], net.via(EDGE, site.ADVERTISER))
    yield steps.expect(default, 1, "advertised default routes")
    for network in range(_FIRST_ROUTE, _FIRST_ROUTE + offered):
        match = net.lookup(own, net.address(network, site.FIRST_HOST), uapi.RTM_F_FIB_MATCH)
        found = steps.count_replies([match], encode.attribute(uapi.RTA_DST, net.address(network)))
        yield steps.expect(found, 1, "routes to an advertised network")


def _advertisements(net: "Frames", count: int) -> Exchange:
    """The first few each bring a lasting address and a temporary one, which the others renew.

    Before those, the router makes one offer, and then says that it has become a host.
    """
    offered = min(count, _PREFIXES)
    before, after = _addresses(net, 2 * offered)
    offers = [
        net.router_advertisement(
            EDGE, net.address(_FIRST_PREFIX + n), net.address(_FIRST_ROUTE + n)
        )
        for n in range(offered)
    ]
    settings = _configured(net, accept_ra=2, use_tempaddr=2, accept_dad=0)
    resignation = net.advertisement(EDGE, net.as_router(EDGE, site.ADVERTISER), was_asked=False)
    frames = [offers[0], resignation, *(offers[number % offered] for number in range(count))]
    checks = [after, *_advertised_routes(net, offered)]
    return Exchange(frames, {}, before=[*settings, before], after=checks)


def _detection(net: "Frames", count: int) -> Exchange:
    """Another host claims every tenth of the new addresses, which the kernel then deletes."""
    wanted = net.hosts(EDGE, count)
    before, after = _addresses(net, count - len(wanted[::10]))
    return Exchange(
        [net.advertisement(EDGE, address, was_asked=False) for address in wanted[::10]],
        {(EDGE, "solicitation"): count},
        messages=b"".join(net.tentative_address(EDGE, address) for address in wanted),
        wait_s=1.5,
        before=[*_configured(net, accept_dad=1, router_solicitation_delay=0), before],
        after=[after],
    )


KINDS = (
    Kind(Operation("neighbour_resolve", "resolve the neighbours", _NOUN), _resolve, True),
    Kind(Operation("neighbour_answer", "answer the neighbours", _NOUN), _answer, True),
    Kind(Operation("neighbour_proxy", "answer as a proxy", _NOUN, waits=True), _proxy, True),
    Kind(Operation("neighbour_age", "age the neighbours", _NOUN, waits=True), _age, True),
    Kind(Operation("neighbour_fail", "give up on the neighbours", _NOUN, waits=True), _fail, True),
    Kind(
        Operation("router_advertisement", "take router advertisements", PACKETS),
        _advertisements,
        uses_edge=True,
        is_ipv6_only=True,
        sysctls={"net.ipv6.conf.default.accept_ra_rt_info_max_plen": 64},
    ),
    Kind(
        Operation("dad", "detect duplicate addresses", "addresses", waits=True),
        _detection,
        uses_edge=True,
        is_ipv6_only=True,
    ),
    Kind(
        Operation("neighbour_overflow", "drop packets beside a full neighbour table", PACKETS),
        _overflow,
        uses_edge=True,
        fills_table=True,
    ),
)
