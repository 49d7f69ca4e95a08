"""The one map from an address of a kernel's code to its function."""

import bisect
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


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


def read(file: Path) -> Iterator[Symbol]:
    """Yield the code symbols of a file in the form of /proc/kallsyms, which is that of nm."""
    for number, kind, name, *module in map(str.split, file.read_text().splitlines()):
        if kind in "tTwW":
            yield Symbol(int(number, 16), name, "".join(module).strip("[]"))


class Symbols:
    def __init__(self, kallsyms: Path) -> None:
        # Of several names for one address, the kernel itself uses the first.
        self._by_start = {symbol.number: symbol for symbol in reversed(list(read(kallsyms)))}
        self._starts = sorted(self._by_start)
        self._namesakes = Counter(symbol.name for symbol in self._by_start.values())

    def at(self, address: int) -> Symbol:
        return self._by_start[self._starts[bisect.bisect(self._starts, address) - 1]]

    def identity(self, symbol: Symbol) -> str:
        """Return the symbol's name. One that several objects define gets its neighbours' too."""
        if self._namesakes[symbol.name] == 1:
            return symbol.name
        place = bisect.bisect_left(self._starts, symbol.number)
        near = (self._by_start[start].name for start in self._starts[max(place - 2, 0) : place + 3])
        return " ".join([symbol.name, *(name for name in near if self._namesakes[name] == 1)])
