"""The accesses to memory that the QEMU plugin kept of one run of lookups."""

from typing import NamedTuple

import numpy as np

# As plugin/touches.c writes them.
_ACCESS = [
    *((name, np.uint64) for name in ("code", "address")),
    ("displacement", np.int32),
    *((name, np.uint16) for name in ("size", "is_store")),
]
TOUCH = np.dtype([("access", _ACCESS), ("rival", _ACCESS), ("transfers", np.uint64)])


class Access(NamedTuple):
    code: int  # the instruction's address
    address: int
    displacement: int  # that it added to a pointer, which is negative if that is unknown
    size: int
    is_store: bool


class Transfer(NamedTuple):
    """A cache line that one CPU took from another, so many times."""

    written: Access
    used: Access  # which may be a store too
    times: int


def accesses(touches: bytes) -> set[Access]:
    """Return the first accesses of the run, and those of both CPUs in each transfer."""
    found = np.frombuffer(touches, TOUCH)
    both = np.concatenate([found["access"], found["rival"][found["transfers"] > 0]])
    return set(map(Access._make, both.tolist()))


def transfers(touches: bytes) -> list[Transfer]:
    found, result = np.frombuffer(touches, TOUCH), []
    for own, other, times in found[found["transfers"] > 0].tolist():
        taker, rival = Access._make(own), Access._make(other)
        written, used = (rival, taker) if rival.is_store else (taker, rival)
        result.append(Transfer(written, used, times))
    return result
