"""Netlink messages in bulk, and those that add routes.

pyroute2 encodes 2,200 messages a second, so it makes one, and numpy fills in its copies.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kbench.linux import MAIN_TABLE
from kbench.network import gateways
from kbench.network.setup import PLAIN, Setup
from kbench.routes import addresses
from kbench.routes.addresses import IPV6, Bytes, Indices
from kbench.routes.routeset import RouteSet

LINK_INDEX, FAILING_INDEX = 1000, 20_001
# NLM_F_REQUEST, with NLM_F_CREATE and either NLM_F_EXCL or NLM_F_REPLACE. No ACK, since a thousand
# of those overflow the socket; errors come all the same.
REQUEST, CREATE, REPLACE = 0x1, 0x601, 0x501
RTNH_F_ONLINK = 4

# In nlmsghdr, and in the rtmsg that follows it.
_FLAGS_AT, _SEQUENCE_AT, _DST_LEN_AT = 6, 8, 17
_RTA_EXPIRES, _RTA_NH_ID = 23, 30  # which pyroute2 0.9 cannot write
_SOURCE_NETWORK, _SOURCE_LENGTH = "2001:db8:ffff::", 64


def encode(method: str, command: str, **fields: Any) -> bytes:
    from pyroute2 import IPBatch  # only here, since stored runs are also read off Linux

    with IPBatch() as batch:
        getattr(batch, method)(command, **fields)
        # Without this process's id, a job is the same in every run, and its counts can be reused.
        return bytes(batch.batch[:12] + bytes(4) + batch.batch[16:])


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(payload), kind) + payload


def markers(count: int, width: int) -> Bytes:
    """Values that no other part of a message has, to find their places by."""
    rows = np.full((count, width), 0xA5, np.uint8)
    rows[:, 0], rows[:, -1] = 0x5A, np.arange(count)
    return rows


def words(numbers: ArrayLike) -> Bytes:
    """Return each number as a row of four bytes, in this machine's byte order."""
    return np.ascontiguousarray(numbers, np.uint32).reshape(-1, 1).view(np.uint8)


def copies(
    template: bytes, marks: Sequence[Bytes], columns: Sequence[Bytes], flags: int = CREATE
) -> Bytes:
    """Return one copy of `template` for each row, with each mark replaced from its column."""
    header = bytearray(template)
    struct.pack_into("=I", header, 0, len(template))
    struct.pack_into("=H", header, _FLAGS_AT, flags)
    messages = np.tile(np.frombuffer(header, np.uint8), (len(columns[0]), 1))
    for mark, column in zip(marks, columns, strict=True):
        start = template.index(mark.tobytes(), _DST_LEN_AT)
        messages[:, start : start + len(mark)] = column
    return messages


def group_ids(next_hops: Indices, setup: Setup) -> Indices:
    """Return the routes' next-hop ids. Gateway n is object n + 1, and groups follow."""
    return next_hops + (1 if setup.paths == 1 else setup.gateways + setup.paths)


def link_of(gateway: int, setup: Setup, index: int = LINK_INDEX) -> int:
    """Return the link of a next hop. In a failover, the first gateway has its own."""
    return FAILING_INDEX if setup.repair and not gateway else index


def flagged(messages: Bytes, flags: int) -> Bytes:
    """Changes each row's one message."""
    messages[:, _FLAGS_AT : _FLAGS_AT + 2] = words([flags])[:, :2]
    return messages


def expiring_in(messages: Bytes, seconds: int) -> Bytes:
    more = np.frombuffer(attribute(_RTA_EXPIRES, struct.pack("=I", seconds)), np.uint8)
    longer = np.hstack([messages, np.tile(more, (len(messages), 1))])
    longer[:, :4] = words([longer.shape[1]])
    return longer


def source_prefixes(count: int) -> Bytes:
    return addresses.numbered(IPV6.parse(_SOURCE_NETWORK), np.arange(count), _SOURCE_LENGTH)


def via(routes: RouteSet, hops: Indices, setup: Setup, index: int, fields: dict[str, Any]) -> Bytes:
    """Return a message for each route, which leads to that route's entry of `hops`."""
    family = routes.family
    marks = markers(1 + setup.paths, family.width)
    dst, *texts = family.texts(marks)
    fields = fields | {"family": family.af, "dst": dst, "dst_len": family.bits}
    if setup.objects:
        (id_mark,) = ~markers(1, 4)
        template = encode("route", "add", **fields) + attribute(_RTA_NH_ID, id_mark.tobytes())
        ids = words(group_ids(hops, setup))
        messages = copies(template, [marks[0], id_mark], [routes.addresses, ids])
    else:
        paths = [
            {"gateway": text, "oif": link_of(int(hops[:1].sum()) + n, setup, index)}
            | {"flags": RTNH_F_ONLINK}
            for n, text in enumerate(texts)
        ]
        fields |= {"multipath": paths} if paths[1:] else paths[0]
        pool = gateways.pool(family, setup)
        columns = [routes.addresses, *(pool.take(hops + n, axis=0) for n in range(setup.paths))]
        messages = copies(encode("route", "add", **fields), list(marks), columns)
    messages[:, _DST_LEN_AT] = routes.lengths
    messages[:, _SEQUENCE_AT : _SEQUENCE_AT + 4] = words(np.arange(len(routes)))
    return messages


def route_messages(
    routes: RouteSet,
    index: int = LINK_INDEX,
    setup: Setup = PLAIN,
    table: int = MAIN_TABLE,
    replacing: bool = False,
) -> Bytes:
    """Return a row for each route, with one message, or one for each source prefix.

    A message's sequence number is its route's index. Only the last source's copy, in the
    setup's own table, is the one that lookups should find.
    """
    hops = gateways.next_hops(routes, setup, decoy=table != setup.table)
    fields: dict[str, Any] = {} if table == MAIN_TABLE else {"table": table}
    sources = IPV6.texts(source_prefixes(setup.sources))
    *others, last = [fields | {"src": s, "src_len": _SOURCE_LENGTH} for s in sources] or [fields]
    rows = [
        via(routes, gateways.next_hops(routes, setup, decoy=True), setup, index, other)
        for other in others
    ]
    rows.append(
        via(routes, gateways.moved(routes, setup) if replacing else hops, setup, index, last)
    )
    if replacing:
        rows = [flagged(row, REPLACE) for row in rows]
    return np.hstack(rows) if others else rows[0]
