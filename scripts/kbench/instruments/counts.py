"""Reading the QEMU plugin's file, in which each run and each operation is a tree of call stacks."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.kernel.symbols import Symbols
from kbench.protocol import COUNTS, SYMBOLS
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


def _section(text: str, symbols: Symbols) -> Section:
    header, *lines = text.splitlines()
    kind, empty, counted = header.split()
    nodes = {words[0]: words for words in (list(map(int, line.split())) for line in lines)}
    section = Section(kind == "operation", (int(empty), int(counted)))

    @functools.cache
    def stack(node: int) -> Stack:
        if not node:
            return ()
        _, caller, address, *_ = nodes[node]
        symbol = symbols.at(address)
        return (*stack(caller), parts.LOOP if symbol.module == "kbench" else symbol.function)

    for node, _, address, visits, *counts in nodes.values():
        section.counts[stack(node)] += np.reshape(counts, (2, -1))
        if (symbol := symbols.at(address)).number == address and symbol.name == symbol.function:
            section.calls[stack(node)] += visits
    return section


def read(folder: Path) -> list[Section]:
    symbols = Symbols(folder / SYMBOLS)
    return [_section(text, symbols) for text in (folder / COUNTS).read_text().split("@")[1:]]
