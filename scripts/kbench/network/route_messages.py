"""The netlink messages that add a route set, with a row of an array for each route."""

import numpy as np

from kbench.linux import MAIN_TABLE, encode, uapi
from kbench.network import bulk, gateways
from kbench.network.gateways import LINK_INDEX
from kbench.network.setup import PLAIN, Setup
from kbench.routes import addresses
from kbench.routes.addresses import IPV6, Bytes, Family, Indices
from kbench.routes.routeset import RouteSet

_SOURCE_NETWORK, _SOURCE_LENGTH = "2001:db8:ffff::", 64


def source_prefixes(count: int) -> Bytes:
    return addresses.numbered(IPV6.parse(_SOURCE_NETWORK), np.arange(count), _SOURCE_LENGTH)


def header(family: Family, table: int, has_source: bool = False, flags: int = 0) -> bytes:
    """Return the header of a static route to one address. RTA_TABLE overrides its table."""
    return encode.route_header(
        family.af,
        dst_len=family.bits,
        src_len=_SOURCE_LENGTH if has_source else 0,
        table=table if table < 256 else MAIN_TABLE,
        protocol=uapi.RTPROT_STATIC,
        kind=uapi.RTN_UNICAST,
        flags=flags,
    )


def _paths(gateway_marks: Bytes, links: list[int]) -> bytes:
    """Return the attributes of a route's on-link gateways, each of which has its link."""
    vias = [encode.attribute(uapi.RTA_GATEWAY, mark.tobytes()) for mark in gateway_marks]
    if len(vias) == 1:
        return vias[0] + encode.u32(uapi.RTA_OIF, links[0])
    entries = (
        encode.route_path(link, via, uapi.RTNH_F_ONLINK)
        for link, via in zip(links, vias, strict=True)
    )
    return encode.attribute(uapi.RTA_MULTIPATH, b"".join(entries))


def via(
    routes: RouteSet,
    hops: Indices,
    setup: Setup = PLAIN,
    link: int = LINK_INDEX,
    *,
    table: int | None = None,
    metric: int | None = None,
    source: bytes = b"",
) -> Bytes:
    """Return a message for each route, which leads to that route's entry of `hops`."""
    family = routes.family
    marks = bulk.markers(1 + setup.paths, family.width)
    has_one_gateway = setup.paths == 1 and not setup.objects
    flags = uapi.RTNH_F_ONLINK if has_one_gateway else 0
    body = header(family, table or MAIN_TABLE, bool(source), flags)
    if table is not None:
        body += encode.u32(uapi.RTA_TABLE, table)
    if metric is not None:
        body += encode.u32(uapi.RTA_PRIORITY, metric)
    if source:
        body += encode.attribute(uapi.RTA_SRC, source)
    body += encode.attribute(uapi.RTA_DST, marks[0].tobytes())
    if setup.objects:
        body += encode.u32(uapi.RTA_NH_ID, bulk.NUMBER)
        hop_marks, columns = [bulk.NUMBER_MARKER], [bulk.words(gateways.object_ids(hops, setup))]
    else:
        first = int(hops[0]) if len(hops) else 0
        links = [gateways.link_of(first + n, setup, link) for n in range(setup.paths)]
        body += _paths(marks[1:], links)
        pool = gateways.pool(family, setup)
        hop_marks = list(marks[1:])
        columns = [pool.take(hops + n, axis=0) for n in range(setup.paths)]
    template = encode.message(uapi.RTM_NEWROUTE, body)
    messages = bulk.copies(template, [marks[0], *hop_marks], [routes.addresses, *columns])
    messages[:, encode.DST_LEN_AT] = routes.lengths
    messages[:, encode.SEQUENCE_AT : encode.SEQUENCE_AT + 4] = bulk.words(np.arange(len(routes)))
    return messages


def expiring_in(messages: Bytes, seconds: int) -> Bytes:
    return bulk.with_attribute(messages, encode.u32(uapi.RTA_EXPIRES, seconds))


def of(
    routes: RouteSet,
    link: int = LINK_INDEX,
    setup: Setup = PLAIN,
    table: int = MAIN_TABLE,
    replacing: bool = False,
) -> Bytes:
    """Return a row for each route, with one message, or one for each source prefix.

    A message's sequence number is its route's index. Only the last source's copy, in the
    setup's own table, is the one that lookups should find.
    """

    def for_source(source: bytes, hops: Indices) -> Bytes:
        named_table = None if table == MAIN_TABLE else table
        messages = via(routes, hops, setup, link, table=named_table, source=source)
        if replacing:
            bulk.set_flags(messages, encode.REPLACE)
        return messages

    *others, last = [prefix.tobytes() for prefix in source_prefixes(setup.sources)] or [b""]
    if replacing:
        wanted = for_source(last, gateways.moved(routes, setup))
    else:
        wanted = for_source(last, gateways.next_hops(routes, setup, decoy=table != setup.table))
    if not others:
        return wanted
    decoy_hops = gateways.next_hops(routes, setup, decoy=True)
    return np.hstack([*(for_source(source, decoy_hops) for source in others), wanted])
