"""The messages for the next-hop objects of a lab's gateways."""

import numpy as np

from kbench.linux import encode, uapi
from kbench.network import bulk, gateways
from kbench.network.setup import Setup
from kbench.routes.addresses import Bytes, Family, Indices

_RESILIENT_BUCKETS = 512


def single(
    family: Family, number: int, link: int, gateway: Bytes, flags: int = encode.CREATE
) -> bytes:
    body = encode.next_hop(number, family.af, link, gateway.tobytes(), uapi.RTNH_F_ONLINK)
    return encode.message(uapi.RTM_NEWNEXTHOP, body, flags)


def deletion(number: int) -> bytes:
    body = encode.next_hop_header() + encode.u32(uapi.NHA_ID, number)
    return encode.message(uapi.RTM_DELNEXTHOP, body, encode.REQUEST)


def _group(number: int, members: range, resilient: bool) -> bytes:
    weighted = [(member, 1) for member in members]
    body = encode.next_hop_group(number, weighted, _RESILIENT_BUCKETS if resilient else 0)
    return encode.message(uapi.RTM_NEWNEXTHOP, body)


def of_routes(family: Family, setup: Setup) -> list[bytes]:
    """Encode an object for each gateway and, under ECMP, a group for each next hop."""
    if not setup.objects:
        return []
    messages = [
        single(family, number + 1, gateways.link_of(number, setup), gateway)
        for number, gateway in enumerate(gateways.pool(family, setup))
    ]
    groups = gateways.object_ids(np.arange(setup.gateways if setup.paths > 1 else 0), setup)
    return messages + [
        _group(number, range(first, first + setup.paths), setup.repair == "resilient_group")
        for first, number in enumerate(groups, 1)
    ]


def many(family: Family, numbers: Indices, link: int) -> tuple[Bytes, Bytes]:
    """Return the messages that create these next-hop objects, and those that delete them."""
    (gateway_mark,), ids = bulk.markers(1, family.width), bulk.words(numbers)
    pool = gateways.pool(family)
    via = pool[numbers % len(pool)]
    template = single(family, bulk.NUMBER, link, gateway_mark)
    return (
        bulk.copies(template, [bulk.NUMBER_MARKER, gateway_mark], [ids, via]),
        bulk.copies(deletion(bulk.NUMBER), [bulk.NUMBER_MARKER], [ids], encode.REQUEST),
    )
