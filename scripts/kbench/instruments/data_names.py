"""Naming the data at an address that a lookup touched: a variable, or a structure and its field.

A lab's memory has no types. But an instruction that adds 24 to a pointer, on a line of source that
says `->mtu`, shows an object of a structure that has `mtu` at 24. Once one access has shown where
an object starts, every other address in it has a name too.
"""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kbench.instruments.touches import Access
from kbench.kernel import objects
from kbench.kernel.built_source import BuiltSource
from kbench.kernel.image import Kernel
from kbench.kernel.layouts import Layout
from kbench.kernel.symbols import Symbols, function_of

_VARIABLE = re.compile(r"^(\w+) [bBdDrR] (\S+)$", re.MULTILINE)
_MEMBER = re.compile(r"(?:->|\.)\s*([A-Za-z_]\w*)")


class Object(NamedTuple):
    layout: Layout
    start: int


class DataNames:
    """Names the code and the data of one kernel's accesses."""

    def __init__(self, kernel: Kernel, source: BuiltSource) -> None:
        self._kernel, self.source = kernel, source
        self._map = kernel.addresses.read_text()
        self._symbols = Symbols(self._map)
        self._members: dict[int, set[str]] = {}

    @cached_property
    def _variables(self) -> list[tuple[int, str]]:
        found = ((int(address, 16), name) for address, name in _VARIABLE.findall(self._map))
        # Of several names for one address the last counts, which must not be a section's.
        return sorted(found, key=lambda pair: (pair[0], not pair[1].startswith("_")))

    @cached_property
    def _defining(self) -> dict[str, list[Path]]:
        return objects.defining(self._kernel.objects, objects.names(self._kernel.objects))

    def _is_in_image(self, address: int) -> bool:
        return self._symbols.first <= address < self._variables[-1][0]

    def function(self, access: Access) -> str:
        """Return the function that made an access, or "" if that is kbench's own module."""
        return self._symbols.at(access.code).function if self._is_in_image(access.code) else ""

    def variable(self, access: Access) -> str:
        """Return the static variable that an access is to, or "" if it is to none."""
        if not self._is_in_image(access.address):
            return ""
        place = bisect.bisect(self._variables, access.address, key=lambda pair: pair[0])
        return function_of(self._variables[place - 1][1])

    def object_file(self, access: Access) -> Path | None:
        """Return the object that has an access's instruction, unless several have its symbol."""
        if not self._is_in_image(access.code):
            return None
        files = self._defining.get(self._symbols.at(access.code).name, [])
        return files[0] if len(files) == 1 else None

    def _read_members(self, accesses: Iterable[Access]) -> None:
        """Note the members that the source names on the lines of each access's instruction."""
        places = {}
        for access in accesses:
            if access.code not in self._members and (file := self.object_file(access)):
                symbol = self._symbols.at(access.code)
                function = objects.known_definitions(file).get(symbol.name)
                if function and access.code - symbol.number < function.size:
                    places[access.code] = function, access.code - symbol.number
        frames = objects.frames(places.values())
        for code, place in places.items():
            lines = (self.source.line(frame.file, frame.line) for frame in frames[place])
            self._members[code] = set(_MEMBER.findall(" ".join(lines)))

    def _matches(self, accesses: set[Access]) -> Iterator[tuple[int, str, str]]:
        """Yield a start, a structure and a field for each way in which an access can be read."""
        self._read_members(accesses)
        having = defaultdict(list)
        for layout in self.source.layouts.values():
            for field in layout.fields:
                having[field.name].append((layout.name, field))
        for access in accesses:
            for member in self._members.get(access.code, ()):
                for structure, field in having[member]:
                    if field.holds(access.displacement):
                        yield access.address - access.displacement, structure, field.path

    def _best(self, evidence: dict[str, set[str]]) -> Layout | None:
        """Return the structure that explains the most accesses to an object, if one stands out.

        A structure that starts with another explains as many, and so the inner one wins a tie.
        """
        most = max(map(len, evidence.values()))
        tied = [self.source.layouts[name] for name in evidence if len(evidence[name]) == most]
        inner, *others = sorted(tied, key=lambda layout: len(layout.embedded))
        return inner if all((inner.name, 0) in other.embedded for other in others) else None

    def objects_of(self, accesses: set[Access]) -> list[Object]:
        """Return the objects that the accesses of one run show, the largest first."""
        evidence: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for start, structure, path in self._matches({a for a in accesses if a.displacement >= 0}):
            evidence[start][structure].add(path)
        found = (Object(best, at) for at, own in evidence.items() if (best := self._best(own)))
        return sorted(found, key=lambda each: (-each.layout.size, each.start))


def field(access: Access, known: list[Object]) -> str:
    """Return a name such as "net->ipv4.rt_genid", or "" if no known object has the address."""
    for each in known:
        offset = access.address - each.start
        if 0 <= offset < each.layout.size and (own := each.layout.field_at(offset)):
            return f"{each.layout.name}->{own.path}"
    return ""
