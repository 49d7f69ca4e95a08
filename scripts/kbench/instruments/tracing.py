"""Tracing the blocks that a lab counted to the lines of the kernel's source."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from kbench.kernel import machine_code, objects
from kbench.kernel.image import Kernel
from kbench.kernel.objects import Definition, Frame
from kbench.kernel.symbols import function_of
from kbench.results import metrics
from kbench.results.records import REMOVED, Blocks, CodeChange, Record, Value
from kbench.results.rows import LookupKey

Touched = dict[LookupKey, bytes]

_DECIMALS = 3
_defining = functools.lru_cache(256)(objects.defining)
_code = functools.lru_cache(256)(machine_code.Code)


@dataclass(frozen=True)
class Instruction:
    symbol: str
    function: Definition
    offset: int
    frames: list[Frame]  # innermost first
    runs: float


def _located(
    blocks: Mapping[str, Blocks], defining: Mapping[str, list[Path]]
) -> Iterator[tuple[str, Definition, int, float]]:
    for identity, own in blocks.items():
        symbol, *neighbours = identity.split()
        files = [objects.known_definitions(file) for file in defining.get(symbol, ())]
        files = [f for f in files if symbol in f and (not neighbours or f.keys() & neighbours)]
        for offset, sizes, runs in own if files else ():
            for size in sizes:
                yield symbol, files[0][symbol], offset, runs
                offset += int(size, 16)


def instructions(value: Value, defining: Mapping[str, list[Path]]) -> list[Instruction]:
    """Return what ran of the symbols in `defining`, which has the objects that define each."""
    located = list(_located(value.blocks or {}, defining))
    frames = objects.frames((function, offset) for _, function, offset, _ in located)
    return [Instruction(symbol, f, at, frames[f, at], runs) for symbol, f, at, runs in located]


def shares(ran: Iterable[Instruction], places: set[str]) -> dict[str, float]:
    """Return, for each of the places that ran, the share of its instructions that did.

    One instruction proves little, since the compiler also files some under a nearby line. A line
    that was inlined several times gets the share of its best copy. One whose own call or loop
    never ran gets a share of 0, however much else of it did.
    """
    found: dict[str, float] = {}
    seen: dict[tuple[str, Definition], set[int]] = defaultdict(set)
    for instruction in ran:
        if instruction.symbol in places:
            found[instruction.symbol] = 1
        if any(frame.place in places for frame in instruction.frames):
            seen[instruction.symbol, instruction.function].add(instruction.offset)
    every: dict[tuple[Definition, int], bool] = {}
    unbounded: dict[tuple[Definition, int], str] = {}
    for (symbol, function), own in seen.items():
        item = _code(function.file).items[symbol]
        every |= {(function, offset): offset in own for offset in own | item.runnable()}
        unbounded |= {(function, offset): text for offset, text in item.unbounded().items()}
    frames = objects.frames(every)
    copies = defaultdict(list)
    calls: dict[tuple[str, str], bool] = defaultdict(bool)  # whether a place's call or loop ran
    for (function, offset), has_run in every.items():
        for depth, frame in enumerate(stack := frames[function, offset]):
            if frame.place in places:
                copies[frame.place, function, tuple(stack[depth + 1 :])].append(has_run)
        if stack and (function, offset) in unbounded:
            calls[stack[0].place, unbounded[function, offset]] |= has_run
    for (place, *_), runs in copies.items():
        if any(runs):
            found[place] = max(found.get(place, 0), round(sum(runs) / len(runs), _DECIMALS))
    skipped = {place for (place, _), has_run in calls.items() if not has_run}
    return found | dict.fromkeys(skipped & found.keys(), 0)


def _lines(
    ran: list[Instruction], choose: Callable[[list[Frame]], Frame | None]
) -> dict[str, dict[str, float]] | None:
    found: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for instruction in ran:
        if frame := choose(instruction.frames):
            own = found[function_of(instruction.symbol)]
            own[f"{frame.place} {frame.function}"] += instruction.runs
    return {
        name: {line: round(runs, _DECIMALS) for line, runs in sorted(own.items())}
        for name, own in found.items()
    } or None


def _is_followed(record: Record) -> bool:
    """Return whether the plugin saw all that the boot measured."""
    seen = {(v.function, v.pattern) for v in record.values if v.blocks is not None}
    lookups = (v for v in record.values if v.metric in metrics.MEDIANS and v.value is not None)
    whole = all((value.function, value.pattern) in seen for value in lookups)
    return bool(seen) and whole and not any(value.over for value in record.values)


class Tracer:
    """Makes a boot ready to be stored. This one traces nothing."""

    def __init__(self) -> None:
        self.touched: dict[str, Touched] = defaultdict(dict)  # by kernel, if it traces a change

    def traced(self, kernel: Kernel, record: Record) -> Record:
        values = [replace(value, blocks=None, touches=None) for value in record.values]
        return replace(record, values=values)


class ChangeTracer(Tracer):
    """Traces the functions whose machine code changed, and notes which changed places ran."""

    def __init__(self, changes: list[CodeChange]) -> None:
        super().__init__()
        self._changes = changes
        self._files = {file for change in changes for file in change.hunks}

    def _line(self, frames: list[Frame]) -> Frame | None:
        """Choose the line that called a header's helper, unless that header has changed."""
        telling = (f for f in frames if f.file in self._files or not f.file.endswith(".h"))
        return next(telling, frames[-1] if frames else None)

    def traced(self, kernel: Kernel, record: Record) -> Record:
        changes = [c for c in self._changes if kernel.label in (c.base, c.kernel)]
        if not changes:
            return super().traced(kernel, record)
        for value in record.values if not record.boot else ():
            if value.touches is not None:
                lookup = LookupKey(record.point_key, value.function, value.pattern)
                self.touched[kernel.label][lookup] = value.touches
        symbols = {symbol for change in changes for symbol in change.symbols}
        defined = _defining(kernel.objects, frozenset(f for c in changes for f in c.objects))
        defining = {symbol: files for symbol, files in defined.items() if symbol in symbols}
        ran = [instructions(value, defining) for value in record.values]
        values = [
            replace(value, lines=_lines(own, self._line))
            for value, own in zip(record.values, ran, strict=True)
        ]
        reached: dict[str, float] = {}
        for change in changes:
            mark = REMOVED if change.base == kernel.label else ""
            places = {p for p in change.places if p.startswith(REMOVED) == bool(mark)}
            if mark:  # whether a replaced line ran helps to judge the line that took its place
                places |= {
                    f"{f}:{n}" for f, own in change.hunks.items() for h in own for n in h.removed
                }
            found = shares(itertools.chain(*ran), {place.removeprefix(mark) for place in places})
            reached |= {mark + place: share for place, share in found.items()}
        known = dict(sorted(reached.items())) if _is_followed(record) else None
        return super().traced(kernel, replace(record, values=values, ran=known))


class FunctionTracer(Tracer):
    """Traces one function of the source, also where inlined, in an operation or the lookups."""

    def __init__(self, function: str, operation: str = "") -> None:
        super().__init__()
        self._function, self._operation = function, operation

    def _is_wanted(self, value: Value) -> bool:
        if self._operation:
            return value.metric == f"{self._operation}_instructions"
        return bool(value.function)

    def _line(self, frames: list[Frame]) -> Frame | None:
        return next((frame for frame in frames if frame.function == self._function), None)

    def traced(self, kernel: Kernel, record: Record) -> Record:
        defining = objects.defining(kernel.objects, objects.names(kernel.objects))
        values = [
            replace(value, lines=_lines(instructions(value, defining), self._line))
            if self._is_wanted(value)
            else value
            for value in record.values
        ]
        return super().traced(kernel, replace(record, values=values))
