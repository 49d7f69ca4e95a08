"""A set of prefixes of one family."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kbench.routes import addresses
from kbench.routes.addresses import Bytes, Family, Indices

# The most routes that a point measures or a generator makes.
MAX_ROUTES = 4_000_000


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return a random stream for this purpose alone, so that adding a purpose moves no other."""
    return np.random.default_rng([seed, *purpose.encode()])


@dataclass(frozen=True, eq=False)
class RouteSet:
    family: Family
    addresses: Bytes
    lengths: Bytes

    @classmethod
    def empty(cls, family: Family) -> Self:
        return cls(family, np.zeros((0, family.width), np.uint8), np.zeros(0, np.uint8))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, which: Indices | NDArray[np.bool_] | slice) -> Self:
        return type(self)(self.family, self.addresses[which], self.lengths[which])

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.family,
            np.concatenate([self.addresses, other.addresses]),
            np.concatenate([self.lengths, other.lengths]),
        )

    @property
    def masks(self) -> Bytes:
        return self.family.masks.take(self.lengths, axis=0)

    @property
    def last_addresses(self) -> Bytes:
        return self.addresses | ~self.masks

    def keys(self) -> NDArray[Any]:
        return addresses.keys(np.column_stack([self.addresses, self.lengths]))

    def distinct(self) -> Self:
        """Return the routes without duplicates, in address order, a prefix before those in it."""
        return self[np.unique(self.keys(), return_index=True)[1]]

    def excerpt(self, size: int, seed: int) -> Self:
        """Return a random sample that holds every smaller one, in address order."""
        if size == len(self):
            return self
        return self[generator(seed, "excerpt").permutation(len(self))[:size]].distinct()

    def digest(self) -> str:
        return hashlib.sha256(self.addresses.tobytes() + self.lengths.tobytes()).hexdigest()[:16]

    def prefix(self, index: int) -> str:
        return next(self[index : index + 1].text()).strip()

    def text(self) -> Iterator[str]:
        """Yield the routes as text, one prefix a line, in chunks of many lines."""
        for first in range(0, len(self), 100_000):
            part = self[first : first + 100_000]
            pairs = zip(self.family.texts(part.addresses), part.lengths.tolist(), strict=True)
            yield "".join(f"{address}/{length}\n" for address, length in pairs)
