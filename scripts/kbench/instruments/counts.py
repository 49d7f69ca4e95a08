"""Reading the QEMU plugin's file, in which each run and each operation is a tree of call stacks."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.kernel.symbols import Symbols
from kbench.protocol import COUNTS, SYMBOLS
from kbench.results import parts
from kbench.results.metrics import COUNTERS
from kbench.results.records import Blocks

Stack = tuple[str, ...]  # outermost first


@dataclass(frozen=True)
class Section:
    is_operation: bool
    batches: tuple[int, int]  # of a run: the empty ones, and the counted ones
    # In those two kinds of batch, each in the order of COUNTERS.
    counts: dict[Stack, NDArray[np.int64]]
    follows_rtnl: bool  # whether the plugin found that lock
    calls: dict[Stack, int] = field(default_factory=lambda: defaultdict(int))
    # The calls under the RTNL lock, and the instructions of its longest hold.
    locked_calls: dict[Stack, int] = field(default_factory=lambda: defaultdict(int))
    longest_hold: dict[Stack, int] = field(default_factory=lambda: defaultdict(int))
    # How often each block of the kernel ran: a stack, a symbol, an offset and its sizes.
    visits: list[tuple[Stack, str, int, str, int]] = field(default_factory=list)

    def blocks(self, counts: Callable[[Stack], bool], per: float = 1) -> dict[str, Blocks]:
        """Return the blocks of the stacks that `counts` accepts, with their visits over `per`."""
        found: dict[str, dict[tuple[int, str], int]] = defaultdict(lambda: defaultdict(int))
        for stack, symbol, offset, sizes, visits in self.visits:
            if counts(stack):
                found[symbol][offset, sizes] += visits
        return {
            symbol: [(*block, visits / per) for block, visits in own.items()]
            for symbol, own in found.items()
        }


def _section(text: str, symbols: Symbols) -> Section:
    header, *lines = text.splitlines()
    kind, empty, counted, rtnl = header.split()
    sizes = [line.partition(" ")[0] for line in lines]
    # Addresses need all 64 bits, and a count may be negative.
    columns = np.dtype([("head", np.uint64, 6), ("counts", np.int64, (2, len(COUNTERS)))])
    used = range(1, 7 + 2 * len(COUNTERS))
    table = np.loadtxt(lines, columns, usecols=used, ndmin=1) if lines else np.empty(0, columns)
    nodes, callers, addresses, visits, locked, longest = table["head"].T.tolist()
    found = {address: symbols.at(address) for address in set(addresses)}
    names = {a: parts.LOOP if s.module == "kbench" else s.function for a, s in found.items()}
    parents = dict(zip(nodes, zip(callers, addresses, strict=True), strict=True))

    @functools.cache
    def stack(node: int) -> Stack:
        if not node:
            return ()
        caller, address = parents[node]
        return (*stack(caller), names[address])

    stacks: dict[Stack, int] = {}
    numbers = [stacks.setdefault(stack(node), len(stacks)) for node in nodes]
    sums = np.zeros((len(stacks), 2, len(COUNTERS)), np.int64)
    np.add.at(sums, numbers, table["counts"])
    counts = dict(zip(stacks, sums, strict=True))
    section = Section(kind == "operation", (int(empty), int(counted)), counts, rtnl == "1")
    instructions = table["counts"][:, 1, 0].tolist()
    for node, address, runs, own, ran, under_lock, in_longest in zip(
        nodes, addresses, visits, sizes, instructions, locked, longest, strict=True
    ):
        if not runs:
            continue
        # At the edge of a page, QEMU may list one more instruction than it ran.
        length = round(ran / runs)
        if (symbol := found[address]).number == address and symbol.name == symbol.function:
            section.calls[stack(node)] += runs
            section.locked_calls[stack(node)] += under_lock
        if in_longest:
            section.longest_hold[stack(node)] += in_longest * length
        if not symbol.module:
            place = symbols.identity(symbol), address - symbol.number
            section.visits.append((stack(node), *place, own[:length], runs))
    return section


def read(folder: Path) -> list[Section]:
    symbols = Symbols(folder / SYMBOLS)
    return [_section(text, symbols) for text in (folder / COUNTS).read_text().split("@")[1:]]
