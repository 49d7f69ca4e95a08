"""Reading the QEMU plugin's file, in which each run and each operation is a tree of call stacks."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.instruments.touches import TOUCH
from kbench.kernel.symbols import Symbols
from kbench.protocol import COUNTS, SYMBOLS
from kbench.results import parts
from kbench.results.metrics import COUNTERS
from kbench.results.records import Blocks

Stack = tuple[str, ...]  # outermost first

# As plugin.c and stacks.c write them.
_HEADER = np.dtype(
    [(name, np.int64) for name in "is_operation empty counted rtnl hold halts nodes".split()]  # noqa: SIM905
)
_NODE = np.dtype(
    [
        ("caller", np.int64),
        *((name, np.uint64) for name in ("address", "end")),
        *((name, np.int64) for name in ("visits", "locked", "longest", "sizes", "length")),
        ("counts", np.int64, (2, len(COUNTERS))),
    ]
)


def _stacks(
    callers: NDArray[np.int64], names: list[str], functions: NDArray[np.intp]
) -> tuple[list[Stack], NDArray[np.intp]]:
    """Return the distinct stacks of functions, after an empty one, and each node's among them.

    `callers` counts the nodes from 1, and `functions` has each node's place in `names`.
    """
    stacks: list[Stack] = [()]
    numbers = np.full(len(callers) + 1, -1, np.intp)
    numbers[0], waiting = 0, np.arange(len(callers))
    while len(waiting):  # one level of calls at a time
        is_next = numbers[callers[waiting]] >= 0
        level, waiting = waiting[is_next], waiting[~is_next]
        keys = numbers[callers[level]] * len(names) + functions[level]
        distinct, places = np.unique(keys, return_inverse=True)
        numbers[level + 1] = len(stacks) + places
        stacks += [
            (*stacks[key // len(names)], names[key % len(names)]) for key in distinct.tolist()
        ]
    return stacks, numbers[1:]


class Section:
    """What the plugin counted in one run of lookups, or in one operation."""

    def __init__(
        self, header: np.void, nodes: NDArray[np.void], sizes: str, touches: bytes, symbols: Symbols
    ) -> None:
        self.touches = touches
        self.is_operation, self.follows_rtnl = bool(header["is_operation"]), bool(header["rtnl"])
        self.batches = int(header["empty"]), int(header["counted"])  # of a run
        # The instructions of the RTNL hold that lasted longest, and how often the CPU halted in it.
        self.slowest_hold = int(header["hold"]), int(header["halts"])
        self._nodes, self._sizes, self._all_symbols = nodes, sizes, symbols
        self._symbols, self._places = symbols.of_each(nodes["address"])
        own = [parts.LOOP if s.module == "kbench" else s.function for s in self._symbols]
        names, functions = np.unique(own, return_inverse=True)
        self._stacks, self._numbers = _stacks(
            nodes["caller"], names.tolist(), functions[self._places]
        )
        # At the edge of a page, QEMU may list one more instruction than it ran.
        self._lengths = np.rint(nodes["counts"][:, 1, 0] / np.maximum(nodes["visits"], 1)).astype(
            int
        )

    def _by_stack(self, amounts: NDArray[np.int64]) -> dict[Stack, int]:
        sums = np.zeros(len(self._stacks), np.int64)
        np.add.at(sums, self._numbers, amounts)
        return {self._stacks[n]: int(sums[n]) for n in np.flatnonzero(sums).tolist()}

    @cached_property
    def counts(self) -> dict[Stack, NDArray[np.int64]]:
        """Return each stack's counts in the empty batches and the counted ones, as in COUNTERS."""
        order = np.argsort(self._numbers, kind="stable")
        firsts = np.flatnonzero(np.diff(self._numbers[order], prepend=0))
        if not len(order):
            return {}
        sums = np.add.reduceat(self._nodes["counts"][order], firsts)
        return dict(zip(self._stacks[1:], sums, strict=True))

    @cached_property
    def _is_call(self) -> NDArray[np.bool_]:
        """Return which nodes start a function, and not a part that the compiler split off."""
        starts = [
            symbol.number if symbol.name == symbol.function else 0 for symbol in self._symbols
        ]
        return np.equal(self._nodes["address"], np.array(starts, np.uint64)[self._places])  # type: ignore[no-any-return]

    @cached_property
    def calls(self) -> dict[Stack, int]:
        return self._by_stack(np.where(self._is_call, self._nodes["visits"], 0))

    @cached_property
    def locked_calls(self) -> dict[Stack, int]:
        """Return the calls under the RTNL lock."""
        return self._by_stack(np.where(self._is_call, self._nodes["locked"], 0))

    @cached_property
    def longest_hold(self) -> dict[Stack, int]:
        """Return the instructions of the hold of the RTNL lock that has the most."""
        return self._by_stack(self._nodes["longest"] * self._lengths)

    def blocks(self, counts: Callable[[Stack], bool], per: float = 1) -> dict[str, Blocks]:
        """Return the blocks of the stacks that `counts` accepts, with their visits over `per`."""
        nodes = self._nodes
        accepted = np.array([counts(stack) for stack in self._stacks])[self._numbers]
        chosen = np.flatnonzero(accepted & (nodes["visits"] > 0))
        keys = nodes["address"][chosen] << np.uint64(12) | self._lengths[chosen].astype(np.uint64)
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        visits, sample = np.bincount(places, nodes["visits"][chosen]) / per, chosen[firsts]
        columns = self._places[sample], nodes["address"][sample], nodes["sizes"][sample]
        found = defaultdict(list)
        for place, address, start, length, runs in zip(
            *(column.tolist() for column in (*columns, self._lengths[sample], visits)), strict=True
        ):
            if not (symbol := self._symbols[place]).module:
                found[symbol].append(
                    (address - symbol.number, self._sizes[start : start + length], runs)
                )
        return {self._all_symbols.identity(symbol): own for symbol, own in found.items()}


def _sections(content: bytes, symbols: Symbols) -> Iterator[Section]:
    at = 0
    while at < len(content):
        (header,) = np.frombuffer(content, _HEADER, 1, at)
        nodes = np.frombuffer(content, _NODE, header["nodes"], at + _HEADER.itemsize)
        start = at + _HEADER.itemsize + nodes.nbytes
        end = start + int(nodes["length"].sum())
        number = np.frombuffer(content, np.int64, 1, end)
        first_touch = end + number.nbytes
        at = first_touch + int(number[0]) * TOUCH.itemsize
        yield Section(header, nodes, content[start:end].decode(), content[first_touch:at], symbols)


@functools.lru_cache(8)
def _symbols(kallsyms: str) -> Symbols:
    """All the boots of one kernel have the same."""
    return Symbols(kallsyms)


def read(folder: Path) -> list[Section]:
    symbols = _symbols((folder / SYMBOLS).read_text())
    return list(_sections((folder / COUNTS).read_bytes(), symbols))
