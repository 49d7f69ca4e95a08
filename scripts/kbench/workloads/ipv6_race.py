"""The wrong answers that a known race in Linux can give, beside a writer of IPv6 routes.

fib6_add_1() links a new fork into the tree before it links that fork's children. A lookup that
arrives just then overlooks all that lies below the fork, and finds the best route above it.
"""

import numpy as np

from kbench.routes.addresses import Bytes, Indices
from kbench.routes.lpm import MISS
from kbench.routes.routeset import RouteSet

_LEADING_ZEROS = np.array([8 - byte.bit_length() for byte in range(256)])


def _shared_bits(addresses: Bytes, destination: Bytes) -> Indices:
    differing = addresses ^ destination
    first = (differing != 0).argmax(axis=1)
    bits = 8 * first + _LEADING_ZEROS[differing[np.arange(len(first)), first]]
    return np.where(differing.any(axis=1), bits, 8 * len(destination))


def possible(routes: RouteSet, churned: Indices, destination: Bytes, right: int) -> set[int]:
    """Return the routes, or MISS, that the race can give in place of route `right`."""
    shared = _shared_bits(routes.addresses, destination)
    covers, steady = shared >= routes.lengths, ~np.isin(np.arange(len(routes)), churned)
    # A fork comes and goes only if all the routes on its other side do.
    forks = set(shared[~covers & ~steady]) - set(shared[~covers & steady])
    longest_first = sorted(np.flatnonzero(covers), key=lambda route: -int(routes.lengths[route]))
    found = set()
    for fork in (bit for bit in forks if bit < routes.lengths[right]):
        for route in (route for route in longest_first if routes.lengths[route] <= fork):
            found.add(int(route))
            if steady[route]:
                break
        else:
            found.add(MISS)
    return found
