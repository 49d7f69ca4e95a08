"""The messages of the operations that change a table, by the names of their files in a job."""

from collections.abc import Iterator

import numpy as np

from kbench.guest import FIRST_OWN_TABLE, NEXT_HOP_TABLE
from kbench.network import gateways, netlink, next_hops, topology
from kbench.routes.addresses import Bytes
from kbench.routes.routeset import RouteSet
from kbench.scenarios.setup import Setup

_Files = Iterator[tuple[str, bytes | Bytes]]

_NEXT_HOP_LINK, _FIRST_NEXT_HOP = 20_002, 100_000
_MOST_ROUTED = 100_000  # next hops. IPv4 takes many minutes to put routes over a million
_FIRST_EXTRA_MARK, _EXTRA_PRIORITY = 100_000, 2000
_STANDBY_METRIC, _AN_HOUR = 2048, 3600  # the set's own routes have 1024


def repair(routes: RouteSet, setup: Setup) -> bytes | Bytes:
    """What moves all traffic from the first gateway to the second."""
    if setup.repair == "replace":
        return netlink.route_messages(routes, setup=setup, table=setup.table, replacing=True)
    if setup.repair == "link_down":
        return topology.link_down(netlink.FAILING_INDEX)
    if setup.repair == "object":
        second = gateways.pool(routes.family, setup)[1]
        return next_hops.single(routes.family, 1, netlink.LINK_INDEX, second, netlink.REPLACE)
    return next_hops.deletion(1)


def next_hop_life(routes: RouteSet, link_kind: str) -> _Files:
    """An object for each route, all on one link."""
    numbers = _FIRST_NEXT_HOP + np.arange(len(routes))
    made, deleted = next_hops.many(routes.family, numbers, _NEXT_HOP_LINK)
    yield "next-hop-link", b"".join(topology.spare_link_messages(_NEXT_HOP_LINK, link_kind))
    yield "next-hops", made
    yield "next-hop-flush", deleted
    table, some = {"table": NEXT_HOP_TABLE}, slice(_MOST_ROUTED)
    yield (
        "next-hop-routes",
        netlink.via(routes[some], numbers[some] - 1, Setup(objects=True), 0, table),
    )
    yield "next-hop-link-down", topology.link_down(_NEXT_HOP_LINK)


def expiring(routes: RouteSet, setup: Setup) -> _Files:
    """Standby copies of some routes, which no lookup finds. Every other one expires at once."""
    some = routes[np.arange(setup.expiring) * len(routes) // setup.expiring]
    for name, part, seconds in (("expired", some[::2], 0), ("lasting", some[1::2], _AN_HOUR)):
        fields = {"table": setup.table, "priority": _STANDBY_METRIC}
        messages = netlink.via(part, gateways.next_hops(part), Setup(), netlink.LINK_INDEX, fields)
        yield name, netlink.expiring_in(messages, seconds)


def extra_rules(routes: RouteSet, count: int) -> Bytes:
    """Each wants a mark that no lookup has."""
    (mark,) = netlink.markers(1, 4)
    fields = {"priority": _EXTRA_PRIORITY, "fwmark": int(mark.view(np.uint32)[0])}
    template = netlink.encode("rule", "add", family=routes.family.af, action="blackhole", **fields)
    return netlink.copies(template, [mark], [netlink.words(_FIRST_EXTRA_MARK + np.arange(count))])


def own_tables(routes: RouteSet, setup: Setup) -> Bytes:
    tables = range(FIRST_OWN_TABLE, FIRST_OWN_TABLE + setup.table_writers)
    return np.vstack([netlink.route_messages(routes, setup=setup, table=one) for one in tables])
