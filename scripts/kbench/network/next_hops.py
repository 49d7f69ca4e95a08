"""The messages for next-hop objects, which pyroute2 0.9 lacks."""

import socket
import struct

import numpy as np

from kbench.network import gateways, netlink
from kbench.network.netlink import CREATE, REQUEST, RTNH_F_ONLINK, attribute
from kbench.network.setup import Setup
from kbench.routes.addresses import Bytes, Family, Indices

_NEW, _DELETE = 104, 105
_ID, _GROUP, _GROUP_TYPE, _OIF, _GATEWAY, _RES_GROUP = 1, 2, 3, 5, 6, 12
_NLA_F_NESTED = 0x8000
_RESILIENT, _RES_BUCKETS, _BUCKETS = 1, 1, 512


def _message(kind: int, flags: int, header: bytes, number: int, attributes: bytes = b"") -> bytes:
    body = header + attribute(_ID, struct.pack("=I", number)) + attributes
    return struct.pack("=IHH8x", 16 + len(body), kind, flags) + body


def single(family: Family, number: int, link: int, gateway: Bytes, flags: int = CREATE) -> bytes:
    where = attribute(_OIF, struct.pack("=I", link)) + attribute(_GATEWAY, gateway.tobytes())
    return _message(_NEW, flags, struct.pack("=B3xI", family.af, RTNH_F_ONLINK), number, where)


def deletion(number: int) -> bytes:
    return _message(_DELETE, REQUEST, bytes(8), number)


def _short(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=H", value)) + bytes(2)


def _group(number: int, members: range, resilient: bool) -> bytes:
    attributes = attribute(_GROUP, b"".join(struct.pack("=I4x", member) for member in members))
    if resilient:
        attributes += _short(_GROUP_TYPE, _RESILIENT)
        attributes += attribute(_RES_GROUP | _NLA_F_NESTED, _short(_RES_BUCKETS, _BUCKETS))
    return _message(_NEW, CREATE, struct.pack("=B7x", socket.AF_UNSPEC), number, attributes)


def of_routes(family: Family, setup: Setup) -> list[bytes]:
    """Encode an object for each gateway and, under ECMP, a group for each next hop."""
    if not setup.objects:
        return []
    messages = [
        single(family, number + 1, netlink.link_of(number, setup), gateway)
        for number, gateway in enumerate(gateways.pool(family, setup))
    ]
    groups = netlink.group_ids(np.arange(setup.gateways if setup.paths > 1 else 0), setup)
    return messages + [
        _group(number, range(first, first + setup.paths), setup.repair == "resilient_group")
        for first, number in enumerate(groups, 1)
    ]


def many(family: Family, numbers: Indices, link: int) -> tuple[Bytes, Bytes]:
    """Return the messages that create these next-hop objects, and those that delete them."""
    (id_mark,), (gateway_mark,) = ~netlink.markers(1, 4), netlink.markers(1, family.width)
    number, ids = int(id_mark.view(np.uint32)[0]), netlink.words(numbers)
    pool = gateways.pool(family)
    via = pool[numbers % len(pool)]
    template = single(family, number, link, gateway_mark)
    return (
        netlink.copies(template, [id_mark, gateway_mark], [ids, via]),
        netlink.copies(deletion(number), [id_mark], [ids], REQUEST),
    )
