"""The articles' artificial route sets. Each holds every smaller set of the same seed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError
from kbench.routes import addresses
from kbench.routes.addresses import IPV4, IPV6, Bytes, Family
from kbench.routes.routeset import MAX_ROUTES, RouteSet, generator

DENSITIES = (1, 0.5, 0.1, 0.05, 0.01, 0.001)

_SUBNETS = np.array([32, 64, 128, 160], np.int64) << 24  # four /3s

Stream = tuple[int, str]  # the seed and the scenario, which choose the random numbers


def _routes(family: Family, rows: Bytes, length: int) -> RouteSet:
    return RouteSet(family, rows, np.full(len(rows), length, np.uint8))


def hosts_in_four_subnets(size: int, stream: Stream, density: float) -> RouteSet:
    """Return /32s in four subnets: one at random in every run of 1/density addresses."""
    stride = round(1 / density)
    slot, subnet = np.divmod(np.arange(size), len(_SUBNETS))
    offsets = (generator(*stream).random(size) * stride).astype(np.int64)
    numbers = _SUBNETS[subnet] + slot * stride + offsets
    return _routes(IPV4, addresses.numbered(IPV4.parse("0.0.0.0"), numbers, 32), 32)


def evenly_spaced_48s(size: int, stream: Stream, density: float) -> RouteSet:
    numbers = np.arange(size) * round(1 / density)
    return _routes(IPV6, addresses.numbered(IPV6.parse("2400::"), numbers, 48), 48)


@functools.lru_cache(1)
def _shuffled_hosts(stream: Stream) -> NDArray[np.uint32]:
    """Shuffle all the hosts, which takes a second however few of them are wanted.

    Only as many are kept as the largest table may have.
    """
    return generator(*stream).permutation(np.arange(1 << 24, dtype=np.uint32))[:MAX_ROUTES].copy()


def hosts_of_one_vendor(size: int, stream: Stream) -> RouteSet:
    """Return /128s of autoconfigured hosts that share an OUI. 24 bits are free, as in a /104."""
    numbers = _shuffled_hosts(stream)[:size]
    base = IPV6.parse("2001:db8:0:1:200:5eff:fe00:0")
    return _routes(IPV6, addresses.numbered(base, numbers, 128), 128)


@dataclass(frozen=True)
class Generator:
    make: Callable[..., RouteSet]
    family: Family
    has_density: bool = False
    room: int = 2**32  # for so many routes, at density 1

    def require_room(self, size: int, density: float) -> None:
        if size > (most := self.room * density // 1000 * 1000):
            cause = f"{size:,} routes do not fit in {self.make.__name__} at density {density:g}"
            raise InputError(cause, f"Ask for {most:,.0f} at most, or a higher density.")


GENERATORS = {
    generator.make.__name__: generator
    for generator in (
        Generator(hosts_in_four_subnets, IPV4, has_density=True, room=len(_SUBNETS) << 29),
        Generator(evenly_spaced_48s, IPV6, has_density=True),
        Generator(hosts_of_one_vendor, IPV6),
    )
}
