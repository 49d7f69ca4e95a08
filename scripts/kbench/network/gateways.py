"""The lab's gateways, and which of them each route uses.

They are link-local and on-link, so that no route of a real table can collide with them.
"""

import numpy as np

from kbench.network.setup import PLAIN, Setup
from kbench.routes import addresses
from kbench.routes.addresses import Bytes, Family, Indices
from kbench.routes.routeset import RouteSet

LINK_INDEX, FAILING_INDEX = 1000, 20_001

# A network, and the number of the first gateway in it.
_FIRST = {"ipv4": ("169.254.0.0", 0x180), "ipv6": ("fe80::1:0", 0x80)}
_MIX = np.uint64(0x9E3779B97F4A7C15)


def pool(family: Family, setup: Setup = PLAIN) -> Bytes:
    """Next hop n is gateway n and, under ECMP, those that follow it."""
    network, first = _FIRST[family.name]
    numbers = first + np.arange(2 if setup.repair else setup.gateways + setup.paths - 1)
    return addresses.numbered(family.parse(network), numbers, family.bits)


def macs(found: Bytes) -> Bytes:
    """Return the gateways' MAC addresses, each of which ends as its IP address does."""
    return np.column_stack([np.tile(np.array([2, 0], np.uint8), (len(found), 1)), found[:, -4:]])


def next_hops(routes: RouteSet, setup: Setup = PLAIN, decoy: bool = False) -> Indices:
    """Choose next hops by a hash of the prefix, so a wrong route shows as a wrong gateway.

    A `decoy` is a copy that no lookup should find: in another table, or for another source.
    """
    mixed = routes.lengths.astype(np.uint64)
    for word in addresses.words(routes.addresses).T:
        mixed = (mixed ^ word) * _MIX
        mixed ^= mixed >> np.uint64(32)
    chosen = (mixed * _MIX >> np.uint64(40)).astype(np.intp)
    if decoy:
        chosen += setup.gateways // 2
    return chosen % setup.gateways


def object_ids(hops: Indices, setup: Setup) -> Indices:
    """Return the ids of the next hops' objects. Gateway n is object n + 1, and groups follow."""
    return hops + (1 if setup.paths == 1 else setup.gateways + setup.paths)


def link_of(gateway: int, setup: Setup, link: int = LINK_INDEX) -> int:
    """Return the link of a gateway. In a failover, the first gateway has a link to itself."""
    return FAILING_INDEX if setup.repair and not gateway else link


def moved(routes: RouteSet, setup: Setup) -> Indices:
    """Return the next hops after every route is replaced, or the first upstream is lost."""
    return (next_hops(routes, setup) + 1) % (2 if setup.repair else setup.gateways)


def numbers(found: Bytes, known: Bytes) -> Indices:
    """Return each gateway's index in the pool `known`, or -1."""
    keys, wanted = addresses.keys(known), addresses.keys(found)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)
