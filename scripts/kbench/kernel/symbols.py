"""The one map from an address of a kernel's code to its function."""

import bisect
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A __pfx_ symbol names the padding in front of a function, which never runs.
_CODE = re.compile(r"^(\w+) [tTwW] (?!__pfx_)(\S+)(?:\s+\[(\w+)\])?$", re.MULTILINE)
_LINKERS = re.compile(r"_[se]?text$|__\w+_(start|end)$|__(start|stop|end)_")


def function_of(symbol: str) -> str:
    """Return a function's name without a suffix of gcc's, such as .cold or .isra."""
    return symbol.partition(".")[0] or symbol


class Symbol(NamedTuple):
    number: int  # its address or, in a list of sizes, its size
    name: str
    module: str

    @property
    def function(self) -> str:
        return function_of(self.name)


def parse(text: str) -> Iterator[Symbol]:
    """Yield the code symbols of a text in the form of /proc/kallsyms, which is that of nm."""
    for number, name, module in _CODE.findall(text):
        yield Symbol(int(number, 16), name, module)


class Symbols:
    def __init__(self, kallsyms: str) -> None:
        # Of several names for one address, the kernel itself prefers that of a function.
        found = sorted(parse(kallsyms), key=lambda symbol: bool(_LINKERS.match(symbol.name)))
        self._by_start = {symbol.number: symbol for symbol in reversed(found)}
        self._starts = sorted(self._by_start)
        self._array = np.array(self._starts, np.uint64)
        self._namesakes = Counter(symbol.name for symbol in self._by_start.values())

    @property
    def first(self) -> int:
        return self._starts[0]

    def at(self, address: int) -> Symbol:
        return self._by_start[self._starts[bisect.bisect(self._starts, address) - 1]]

    def of_each(self, addresses: NDArray[np.uint64]) -> tuple[list[Symbol], NDArray[np.intp]]:
        """Return the symbols that have any of the addresses, and each address's among them."""
        distinct, places = np.unique(
            np.searchsorted(self._array, addresses, "right") - 1, return_inverse=True
        )
        return [self._by_start[self._starts[number]] for number in distinct.tolist()], places

    def identity(self, symbol: Symbol) -> str:
        """Return the symbol's name. One that several objects define gets its neighbours' too."""
        if self._namesakes[symbol.name] == 1:
            return symbol.name
        place = bisect.bisect_left(self._starts, symbol.number)
        near = (self._by_start[start].name for start in self._starts[max(place - 2, 0) : place + 3])
        return " ".join([symbol.name, *(name for name in near if self._namesakes[name] == 1)])
