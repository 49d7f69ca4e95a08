"""Reading the QEMU plugin's file, in which each run and each operation is a tree of call stacks."""

import bisect
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.guest import COUNTS, NAMES
from kbench.results import parts
from kbench.results.metrics import COUNTERS

Stack = tuple[str, ...]  # outermost first


@dataclass(frozen=True)
class Section:
    is_operation: bool
    batches: tuple[int, int]  # of a run: the empty ones, and the counted ones
    # In those two kinds of batch, each in the order of COUNTERS.
    counts: dict[Stack, NDArray[np.int64]] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros((2, len(COUNTERS)), np.int64))
    )
    calls: dict[Stack, int] = field(default_factory=lambda: defaultdict(int))


def _functions(folder: Path) -> dict[int, str]:
    """By where they start."""
    found = {}
    for start, name, *module in map(str.split, (folder / NAMES).read_text().splitlines()):
        found[int(start)] = parts.LOOP if module == ["[kbench"] else name
    return found


def _section(text: str, names: dict[int, str]) -> Section:
    header, *lines = text.splitlines()
    kind, empty, counted = header.split()
    places = {words[0]: words for words in (list(map(int, line.split())) for line in lines)}
    starts, section = sorted(names), Section(kind == "operation", (int(empty), int(counted)))

    @functools.cache
    def stack(place: int) -> Stack:
        if not place:
            return ()
        _, caller, address, *_ = places[place]
        name = names[starts[bisect.bisect(starts, address) - 1]]
        # gcc's .cold, .isra and .part are pieces of one function.
        return (*stack(caller), name.partition(".")[0] or name)

    for place, _, address, visits, *counts in places.values():
        section.counts[stack(place)] += np.reshape(counts, (2, -1))
        if "." not in names.get(address, "."):
            section.calls[stack(place)] += visits
    return section


def read(folder: Path) -> list[Section]:
    names = _functions(folder)
    return [_section(text, names) for text in (folder / COUNTS).read_text().split("@")[1:]]
