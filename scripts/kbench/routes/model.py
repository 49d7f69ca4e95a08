"""A synthetic Internet table.

Start with all the prefixes at the root of a binary trie. Each node may keep one for
itself, and splits the rest between its children. How it does so is drawn from what
nodes of that depth and size did in a real table, which `fit` counted. Prefixes drawn
one by one, with the right lengths, would give a trie of half the real depth.
"""

import functools
import json
import zipfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbench.host import paths
from kbench.routes import addresses
from kbench.routes.addresses import Bytes, Family
from kbench.routes.routeset import RouteSet, generator

PARAMETERS = paths.ROUTES / "internet-model.json"
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]

_GROWTH_STEP = 1.25

# The share of the rest that goes left: exactly none, half or all, or between two EDGES.
# These crowd at the ends, since one prefix peeled off thousands still adds a level for them all.
# An outcome is an index into these, plus len(SHARES) if the node is itself a prefix.
_LOW_EDGES = np.array([0, *2.0 ** np.array([-12, -10, -8, -6, -5, -4, -3, -2]), 3 / 8])
EDGES = np.r_[_LOW_EDGES, 0.5, 1 - _LOW_EDGES[::-1]]
SHARES = np.array([(0, 0), (0.5, 0.5), (1, 1), *pairwise(EDGES)])
OUTCOMES = 2 * len(SHARES)


def size_class(counts: Counts) -> Counts:
    """Return the size class of each count. There are three classes for each doubling."""
    return np.array(3 * np.log2(counts) + 1e-9, np.int64)


@functools.cache
def _parameters() -> dict[str, Any]:
    loaded: dict[str, Any] = json.loads(PARAMETERS.read_text())
    return loaded


def whole_size(family: Family) -> int:
    """Return the size of the table that the model was fitted to."""
    return int(_parameters()[family.name]["prefixes"])


def _draw(level: dict[str, Any], counts: Counts, rng: np.random.Generator) -> tuple[Flags, Counts]:
    """Draw for each node whether it is a prefix itself, and how many of the rest go left."""
    classes = np.array([int(name) for name in level["classes"]])
    weights = np.zeros((len(classes), OUTCOMES))
    for row, seen in zip(weights, level["classes"].values(), strict=True):
        row[list(map(int, seen))] = list(seen.values())
    cumulative = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    nearest = np.searchsorted((classes[1:] + classes[:-1]) / 2, size_class(counts))
    # Row r is shifted into (r, r + 1], so that one search serves all the rows.
    ladder = (cumulative + np.arange(len(classes))[:, None]).ravel()
    outcomes = np.searchsorted(ladder, nearest + rng.random(len(counts)), "right") % OUTCOMES
    is_prefix, share = np.divmod(outcomes, len(SHARES))
    rest = counts - is_prefix
    left = np.rint(rest * rng.uniform(*SHARES[share].T)).astype(np.int64)
    return is_prefix == 1, np.where((share > 2) & (rest > 1), left.clip(1, rest - 1), left)


def right_bit(family: Family, depth: int) -> Bytes:
    return np.array(family.masks[min(depth + 1, family.bits)] ^ family.masks[depth])


def _todays_table(family: Family, rng: np.random.Generator) -> RouteSet:
    levels = _parameters()[family.name]["levels"]
    nodes = np.zeros((1, family.width), np.uint8)
    counts = np.array([whole_size(family)])
    table = RouteSet.empty(family)
    for depth, level in enumerate(levels):
        # No child gets more than any real node of its depth had: that keeps /24 the floor.
        room = levels[depth + 1]["most"] if depth + 1 < len(levels) else 0
        is_prefix, left = _draw(level, counts, rng)
        is_prefix |= counts > 2 * room
        rest = counts - is_prefix
        left = left.clip(np.maximum(rest - room, 0), np.minimum(rest, room))
        table += RouteSet(family, nodes[is_prefix], np.full(is_prefix.sum(), depth, np.uint8))
        nodes = np.concatenate([nodes[left > 0], nodes[left < rest] | right_bit(family, depth)])
        counts = np.concatenate([left[left > 0], (rest - left)[left < rest]])
    return table.distinct()


def _earlier(table: RouteSet, size: int, rng: np.random.Generator) -> Flags:
    """Return a mask of the `size` prefixes of a sorted table that make a smaller Internet.

    The draws are those of a new table, held to what this one has. A random sample
    would break up every block, and have a quarter more nodes than a real table of its size.
    """
    keys = addresses.keys(table.addresses)
    kept = np.zeros(len(table), bool)
    # Each node is a slice of the table, and how many of the slice it keeps.
    start, end, counts = np.array([[0], [len(table)], [size]])
    for depth, level in enumerate(_parameters()[table.family.name]["levels"]):
        has_prefix = table.lengths[start] == depth
        node = table.addresses[start] & table.family.masks[depth]
        first = start + has_prefix
        middle = np.searchsorted(keys, addresses.keys(node | right_bit(table.family, depth)))
        middle = middle.clip(first, end)
        keeps, left = _draw(level, counts, rng)
        keeps = has_prefix & (keeps | (counts == end - start))
        rest = counts - keeps
        left = np.where((2 * left > rest) == (middle - first > end - middle), left, rest - left)
        left = left.clip(np.maximum(rest - (end - middle), 0), np.minimum(rest, middle - first))
        kept[start[keeps]] = True
        children = np.hstack([[first, middle, left], [middle, end, rest - left]])
        start, end, counts = children[:, children[2] > 0]
    return kept


def _up_to_today(family: Family, seed: int, smallest: int) -> RouteSet:
    rng = generator(seed, f"model {family.name}")
    table = _todays_table(family, rng)
    later = RouteSet.empty(family)
    while len(table) > smallest:
        kept = _earlier(table, max(int(len(table) / _GROWTH_STEP), smallest), rng)
        table, later = table[kept], table[rng.permutation(np.flatnonzero(~kept))] + later
    return table[rng.permutation(len(table))] + later


@functools.lru_cache(maxsize=2)
def _kept(family: Family, seed: int, smallest: int) -> RouteSet:
    """Return the table in order of growth. Drawing takes seconds, so it is cached if possible."""
    sources = (
        file.read_bytes() for file in (PARAMETERS, *sorted(Path(__file__).parent.glob("*.py")))
    )
    name = f"{family.name}-{paths.digest(f'{seed} {smallest} {np.__version__}', *sources)}.npz"
    file = paths.cache("models", name)
    with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(file) as stored:
        return RouteSet(family, stored["addresses"], stored["lengths"])
    routes = _up_to_today(family, seed, smallest)
    with suppress(OSError), paths.staged(file) as partial, partial.open("wb") as out:
        np.savez(out, addresses=routes.addresses, lengths=routes.lengths)
    return routes


def table(family: Family, size: int, seed: int, smallest: int) -> RouteSet:
    """Return `size` prefixes, which include those of every smaller size.

    From `smallest` to today's size they are a whole table. Below, they are a random
    sample of the smallest; above, further tables are laid over today's.
    """
    routes = _kept(family, seed, smallest)
    rng = generator(seed, f"model {family.name}, beyond today")
    while len(routes) < size:
        layer = _todays_table(family, rng)
        known = np.sort(routes.keys())
        places = np.searchsorted(known, layer.keys()).clip(max=len(known) - 1)
        routes += layer[rng.permutation(np.flatnonzero(known[places] != layer.keys()))]
    return routes[:size].distinct()
