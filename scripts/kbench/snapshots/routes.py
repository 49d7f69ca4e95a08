"""The routes of one family, from all of a router's tables."""

import functools
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.linux import encode, uapi
from kbench.routes import addresses
from kbench.routes.addresses import IPV6, Bytes, Family, Indices
from kbench.routes.routeset import MAX_ROUTES, RouteSet
from kbench.snapshots import files, shapes
from kbench.snapshots.files import LeftOut
from kbench.snapshots.shapes import Shape

Parser = Callable[[str, str], Shape]  # of what stands before a prefix, and after it

_APPEND = encode.REQUEST | uapi.NLM_F_CREATE | uapi.NLM_F_APPEND
_BYTES_PER_SEND, _MESSAGES_PER_SEND = 1 << 16, 1000


@dataclass(frozen=True, eq=False)
class Routes:
    prefixes: RouteSet
    shapes: list[Shape]
    shape_numbers: Indices
    lines: Indices  # of the snapshot's file

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, which: Indices | NDArray[np.bool_]) -> "Routes":
        return Routes(
            self.prefixes[which], self.shapes, self.shape_numbers[which], self.lines[which]
        )

    def having(self, test: Callable[[Shape], object]) -> NDArray[np.bool_]:
        return np.array([bool(test(shape)) for shape in self.shapes], bool)[self.shape_numbers]

    def counted_shapes(self) -> Iterator[tuple[Shape, int]]:
        counts = np.bincount(self.shape_numbers, minlength=len(self.shapes)).tolist()
        return ((shape, count) for shape, count in zip(self.shapes, counts, strict=True) if count)

    def reshaped(self, change: Callable[[Shape], Shape]) -> "Routes":
        return replace(self, shapes=list(map(change, self.shapes)))

    def rows(self, numbers: dict[Shape, int]) -> Bytes:
        """Return a row of bytes for each route. `numbers` gives equal shapes equal bytes."""
        shared_numbers = np.array(
            [numbers.setdefault(shape, len(numbers)) for shape in self.shapes], ">u4"
        )
        shape = shared_numbers[self.shape_numbers].reshape(-1, 1).view(np.uint8)
        return np.column_stack([self.prefixes.addresses, self.prefixes.lengths, shape])

    def without_repeats(self) -> "Routes":
        return self[addresses.firsts(self.rows({}))]

    def sends(self) -> Iterator[bytes]:
        """Yield the messages, as many together as a send takes. Each is numbered by its line."""
        family, parts, size = self.prefixes.family, list[bytes](), 0
        destination = encode.attribute(uapi.RTA_DST, bytes(family.width))

        @functools.cache
        def before_address(number: int, length: int) -> bytes:
            shape = self.shapes[number]
            body = shapes.header(shape, family, length) + shapes.attributes(shape, family)
            return body + destination[: -family.width]

        packed = np.ascontiguousarray(self.prefixes.addresses).view(f"V{family.width}").ravel()
        columns = packed, self.prefixes.lengths, self.shape_numbers, self.lines
        for address, length, number, line in zip(*(c.tolist() for c in columns), strict=True):
            body = before_address(number, length) + address
            parts.append(message := encode.message(uapi.RTM_NEWROUTE, body, _APPEND, line))
            size += len(message)
            if size > _BYTES_PER_SEND or len(parts) == _MESSAGES_PER_SEND:
                yield b"".join(parts)
                parts, size = [], 0
        if parts:
            yield b"".join(parts)


def split(line: str, family: Family) -> tuple[str, bytes, int, str]:
    """Return a route's type if it names one, its address and length, and the rest of its line."""
    kind, (word, *rest) = "", line.split(None, 1)
    if word.isdecimal() or word.lower() in shapes.TYPES:
        kind, (word, *rest) = word, "".join(rest).split(None, 1) or [""]
    if word.lower() == "default":
        return kind, bytes(family.width), 0, "".join(rest)
    return kind, *files.prefix(word, family.af), "".join(rest)


def _without_second_routers(routes: Routes, left_out: Counter[str]) -> Routes:
    """Netlink would merge the routes that two routers advertised into one that has two paths."""
    seen, kept = set(), np.ones(len(routes), bool)
    for row in np.flatnonzero(routes.having(lambda s: s.protocol == shapes.ADVERTISED)).tolist():
        shape = routes.shapes[routes.shape_numbers[row]]
        key = routes.prefixes.prefix(row), shape.table, shape.metric, shape.source
        kept[row] = shape.is_direct or key not in seen
        seen.add(key)
    left_out["IPv6 routes that a second router advertised"] += int((~kept).sum())
    return routes[kept]


def read(
    file: Path, family: Family, parse: Parser, left_out: Counter[str], whole: bool = True
) -> Routes:
    known: dict[tuple[str, str], int | str] = {}  # a shape's number, or why it is left out
    found: list[Shape] = []
    packed, lengths, numbers, lines = bytearray(), bytearray(), array("q"), array("q")
    for count, line in files.lines(file, whole):
        try:
            kind, address, length, rest = split(line, family)
            if (number := known.get((kind, rest))) is None:
                try:
                    found.append(parse(kind, rest))
                    number = known[kind, rest] = len(found) - 1
                except LeftOut as reason:
                    number = known[kind, rest] = f"{family.title} routes {reason}"
            if len(lines) == MAX_ROUTES:
                raise ValueError(f"the file has over {MAX_ROUTES:,} routes, which is the limit")
        except ValueError as error:
            raise files.refusal(file, count, error) from None
        if isinstance(number, str):
            left_out[number] += 1
            continue
        packed += address
        lengths.append(length)
        numbers.append(number)
        lines.append(count)
    starts = np.frombuffer(packed, np.uint8).reshape(-1, family.width)
    prefixes = RouteSet(family, starts, np.frombuffer(lengths, np.uint8))
    routes = Routes(prefixes, found, np.array(numbers, np.intp), np.array(lines, np.intp))
    for row in np.flatnonzero((starts & ~prefixes.masks).any(axis=1))[:1].tolist():
        raise files.refusal(file, lines[row], f"{prefixes.prefix(row)} has host bits set")
    for shape, count in routes.counted_shapes():
        left_out.update({loss: count * n for loss, n in Counter(shape.losses).items()})
    return _without_second_routers(routes, left_out) if family is IPV6 else routes
