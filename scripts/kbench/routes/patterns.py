"""Traffic patterns: the destinations that are looked up, and in what order."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kbench import ui
from kbench.errors import InputError, unknown
from kbench.host import paths
from kbench.routes import addresses, lpm
from kbench.routes.addresses import IPV6, Bytes, Family, Indices
from kbench.routes.readers import traces
from kbench.routes.routeset import RouteSet, generator

# Long enough that no branch predictor learns a small table's list by heart.
MIN_DESTINATIONS = 100_000
_SCAN_COUNT = {"ipv4": 100_000, "ipv6": 5_000}  # as in the articles
_LEAST_DISTINCT = 100
_LARGEST_ALLOCATION = {"ipv4": 8, "ipv6": 12}  # the prefix length that IANA gives a registry
_REPEATED_ADDRESSES, _REPEATS = 128, 1024
_SPECIAL = {
    "ipv4": [("0.0.0.0", 32), ("127.0.0.0", 8), ("224.0.0.0", 4), ("255.255.255.255", 32)],
    "ipv6": [("::", 127), ("fe80::", 10)],
}

# Why a destination is not timed. Each follows "The rest".
SPECIAL = "are multicast, loopback or link-local"
NO_ROUTE, ROUTED = "have no route that forwards them", "have a route"

_Rng = np.random.Generator
_Draw = Callable[[RouteSet, _Rng], Bytes]


def inside(routes: RouteSet, rng: _Rng) -> Bytes:
    """Return a random address in each route."""
    noise: Bytes = rng.integers(0, 256, routes.addresses.shape, np.uint8)
    return routes.addresses | (noise & ~routes.masks)


def _length(routes: RouteSet) -> int:
    return max(len(routes), MIN_DESTINATIONS)


def _evenly(routes: RouteSet, rng: _Rng) -> Indices:
    """Return the number of every route equally often, shuffled."""
    rounds = -(-MIN_DESTINATIONS // len(routes))
    return rng.permutation(rounds * len(routes)) % len(routes)


def _random(routes: RouteSet, rng: _Rng) -> Bytes:
    return inside(routes[_evenly(routes, rng)], rng)


def _zipf(routes: RouteSet, rng: _Rng) -> Bytes:
    weights = 1 / (1 + rng.permutation(len(routes)))
    return inside(routes[rng.choice(len(routes), _length(routes), p=weights / weights.sum())], rng)


def _repeat(routes: RouteSet, rng: _Rng) -> Bytes:
    """Many addresses take turns, or the figure would be that of one route's depth."""
    chosen = routes[rng.integers(len(routes), size=_REPEATED_ADDRESSES)]
    return inside(chosen, rng).repeat(_REPEATS, axis=0)


def _scan(routes: RouteSet, rng: _Rng, bounds: Sequence[str] = (), owner: str = "") -> Bytes:
    """Draw the hits of an even, ascending sweep. A route weighs as its addresses do.

    A default route, or a part of one, would take the whole sweep, and so is passed over.
    """
    if (allocated := routes.lengths >= _LARGEST_ALLOCATION[routes.family.name]).any():
        routes = routes[allocated]
    starts, ends = addresses.keys(routes.addresses), addresses.keys(routes.last_addresses)
    reach = np.maximum.accumulate(np.searchsorted(starts, ends, "right"))
    chosen = np.r_[True, reach[:-1] <= np.arange(1, len(routes))]
    if bounds:
        low, high = addresses.keys(np.array([routes.family.parse(a) for a in bounds]))
        within = chosen & (ends >= low) & (starts < high)
        if within.any():
            chosen = within
        elif owner:
            ui.warn(f"{owner}: no route is in scan_range, so all {len(routes):,} are scanned")
    outermost = routes[chosen]
    weights = np.exp2(-outermost.lengths.astype(float))
    picks = rng.choice(len(outermost), _SCAN_COUNT[routes.family.name], p=weights / weights.sum())
    found = inside(outermost[picks], rng)
    return found[np.argsort(addresses.keys(found))]


def _miss(routes: RouteSet, rng: _Rng) -> Bytes:
    """Draw misses that share leading bits with a route, since uniform ones end at the root."""
    near = routes[rng.integers(len(routes), size=2 * _length(routes))]
    shared = (rng.random(len(near)) * near.lengths).astype(np.uint8)
    stems = RouteSet(routes.family, near.addresses & routes.family.masks[shared], shared)
    found = inside(stems, rng)
    misses = found[np.flatnonzero(lpm.match(routes, found) == lpm.MISS)]
    # With only a few, all that were tried are returned, so that the pattern gets no figure.
    return misses if len(misses) >= _LEAST_DISTINCT else found


def unicast(family: Family, found: Bytes) -> Bytes:
    """Drop IPv6 multicast, for which the kernel's own local table answers."""
    return found[found[:, 0] != 0xFF] if family is IPV6 else found


def outside(family: Family, found: Bytes, prefixes: list[tuple[str, int]]) -> NDArray[np.bool_]:
    """Return which addresses lie in none of the prefixes."""
    starts, lengths = zip(*prefixes, strict=True)
    routes = RouteSet(
        family, np.array(list(map(family.parse, starts))), np.array(lengths, np.uint8)
    )
    return np.equal(lpm.match(routes, found), lpm.MISS)


def forwardable(family: Family, found: Bytes) -> Bytes:
    """Drop the addresses that the stack answers for itself, whatever a table says."""
    return found[outside(family, found, _SPECIAL[family.name])]


def too_few(timed: Bytes, drawn: int) -> str:
    """Return why the `timed` ones of `drawn` destinations give no figure, or "" if they give one.

    A few addresses stay in the caches, so they cannot stand for a list that is mostly others.
    """
    if not drawn:
        return "it has no destination of this family"
    if not len(timed):
        return f"none of its {drawn:,} destinations can be timed"
    if 2 * len(timed) >= drawn or len(np.unique(addresses.keys(timed))) >= _LEAST_DISTINCT:
        return ""
    return (
        f"only {len(timed):,} of its {drawn:,} destinations can be timed, "
        f"and a figure needs half of them, or {_LEAST_DISTINCT} different addresses"
    )


def cover(routes: RouteSet, seed: int) -> Bytes:
    """Draw an address in every route, in an order that warms the caches for no pattern."""
    rng = generator(seed, "cover")
    return unicast(routes.family, inside(routes[rng.permutation(len(routes))], rng))


@dataclass(frozen=True)
class Pattern:
    name: str
    draw: _Draw
    stream: str  # of random numbers. Another name would change every stored run's destinations
    settings: dict[str, int] = field(default_factory=dict)  # the module's
    digest: str = ""  # of a trace
    shuffled: bool = True  # any stretch of its destinations is like the whole

    @property
    def is_even(self) -> bool:
        """Whether it visits every route equally often, in no order."""
        return self.draw is _random

    @property
    def is_trace(self) -> bool:
        return bool(self.digest)

    @property
    def times_misses(self) -> bool:
        return "time_misses" in self.settings

    def drawn(self, routes: RouteSet, seed: int) -> Bytes:
        return self.draw(routes, generator(seed, self.stream))

    def destinations(self, routes: RouteSet, seed: int) -> Bytes:
        return unicast(routes.family, self.drawn(routes, seed))

    def within(self, bounds: Sequence[str], owner: str = "") -> "Pattern":
        """Bound a scan. If no route lies there, the `owner` of the bounds is warned."""
        if self.draw is not _scan:
            return self
        return replace(self, draw=functools.partial(_scan, bounds=bounds, owner=owner))


_PATTERNS = {
    pattern.name: pattern
    for pattern in (
        Pattern("scan", _scan, "_scan", shuffled=False),
        Pattern("random", _random, "_random"),
        Pattern("zipf", _zipf, "_zipf"),
        Pattern("repeat", _repeat, "_repeat", shuffled=False),
        Pattern("dependent", _random, "_random", {"dependent": 1}),
        Pattern("miss", _miss, "_miss", {"time_misses": 1}),
    )
}


def pattern(text: str) -> Pattern:
    kind, _, file = text.partition(":")
    if kind.lower() == "trace" and file:
        path = paths.typed(file)
        found = traces.read(path)
        digest = hashlib.sha256(b"".join(rows.tobytes() for rows in found.values())).hexdigest()
        return Pattern(
            f"trace:{path.name}",
            lambda r, *_: found[r.family.name],
            "",
            digest=digest[:16],
            shuffled=False,
        )
    if text.lower() not in _PATTERNS:
        raise unknown("pattern", text, [*_PATTERNS, "trace:FILE"])
    return _PATTERNS[text.lower()]


def several(words: list[str]) -> list[Pattern]:
    """Return the patterns that are named, and raise if two would have one name."""
    found = [pattern(word) for word in dict.fromkeys(filter(None, map(str.strip, words)))]
    if len({each.name for each in found}) != max(len(found), 1):
        raise InputError("each pattern needs a name of its own", "Name one or more, each once.")
    return found
