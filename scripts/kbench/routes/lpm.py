"""Longest-prefix match in numpy: the reference that the kernel's answers must agree with."""

import numpy as np

from kbench.routes import addresses
from kbench.routes.addresses import Bytes, Indices
from kbench.routes.routeset import RouteSet

MISS = -1


def match(routes: RouteSet, destinations: Bytes) -> Indices:
    """Return for each destination the index of its longest matching route, or MISS.

    Among sorted destinations a route covers one run. The runs are painted from
    the shortest prefix to the longest, so the last paint is the answer.
    """
    keys = addresses.keys(destinations)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    first = np.searchsorted(keys, addresses.keys(routes.addresses), "left")
    sizes = np.searchsorted(keys, addresses.keys(routes.last_addresses), "right") - first
    matches = np.full(len(keys), MISS, np.intp)
    for length in np.unique(routes.lengths):
        which = np.flatnonzero(routes.lengths == length)
        run = sizes[which]
        offsets = np.arange(run.sum()) - np.repeat(run.cumsum() - run, run)
        matches[order[np.repeat(first[which], run) + offsets]] = np.repeat(which, run)
    return matches
