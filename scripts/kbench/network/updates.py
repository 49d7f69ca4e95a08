"""The changes that a writer makes between lookups. None of them alters a lookup's answer."""

import numpy as np

from kbench.linux import encode, netlink, uapi
from kbench.network import route_messages
from kbench.network.gateways import LINK_INDEX
from kbench.network.setup import Setup
from kbench.routes.addresses import Family
from kbench.routes.routeset import RouteSet

KINDS = ROUTES, NEIGHBOURS = ("routes", "neighbours")

# It is link-local, so no packet is forwarded to it, and it is no gateway.
_UNUSED_ADDRESS = {"ipv4": "169.254.0.1", "ipv6": "fe80::ffff:1"}
_MAC = bytes.fromhex("02ffffffff01")


def cycle(kind: str, family: Family, setup: Setup) -> list[bytes]:
    """Return a message that adds a route or a neighbour, and the one that deletes it."""
    address = family.parse(_UNUSED_ADDRESS[family.name])
    if kind == ROUTES:
        route = RouteSet(family, address[np.newaxis], np.array([family.bits], np.uint8))
        hops = np.zeros(1, np.intp)
        addition = route_messages.via(route, hops, setup, table=setup.table).tobytes()
    else:
        body = encode.permanent_neighbour(family.af, LINK_INDEX, address.tobytes(), _MAC)
        addition = encode.message(uapi.RTM_NEWNEIGH, body)
    return [addition, bytes(netlink.withdrawals(addition))]
