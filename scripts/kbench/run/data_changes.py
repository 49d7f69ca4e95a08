"""What a patch did to the kernel's data: its structures, and the lines that CPUs newly share."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kbench import ui
from kbench.instruments import data_names, touches
from kbench.instruments.data_names import DataNames
from kbench.instruments.touches import Access
from kbench.instruments.tracing import Touched
from kbench.judge.change import Change
from kbench.judge.compare import Pair
from kbench.kernel import built_source
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.results import metrics
from kbench.results.records import CodeChange, DataChange, SharedLine, Structure
from kbench.results.rows import Row, lookup_key

_LINE_BYTES = 64
_MOST_COMPILED = 3  # objects, for each question. One of the network's knows most of its structures
_LEAST_SHARE = 0.1  # of a figure's new transfers, for a line to be named
_MOST_FIGURES = 4  # of transfers, whose lines are named
_MOST_STRUCTURES = 20


class _Side(NamedTuple):
    """One of the two kernels."""

    kernel: Kernel
    names: DataNames
    touched: Touched

    def touches_of(self, row: Row) -> bytes:
        return self.touched.get(lookup_key(row), b"")


def _learn(sides: list[_Side], objects: list[str]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda side: side.names.source.learn(objects[:_MOST_COMPILED]), sides))


def _new_transfers(pair: Pair) -> list[Change]:
    """Return the figures of transfers that rose, by the size of the rise."""
    found = (c for c in pair.changes if metrics.of_lookup(c.row.metric) == metrics.TRANSFERS)
    return sorted((c for c in found if c.worse), key=lambda c: -c.difference)[:_MOST_FIGURES]


def _objects_in_transfers(side: _Side, changes: list[Change]) -> list[str]:
    """Return the object files whose code takes lines that are no variable's, the busiest first."""
    files = Counter[str]()
    for change in changes:
        for transfer in touches.transfers(side.touches_of(change.row)):
            for access in (transfer.written, transfer.used):
                if not side.names.variable(access) and (file := side.names.object_file(access)):
                    files[str(file.relative_to(side.kernel.objects))] += transfer.times
    return [name for name, _ in files.most_common()]


def _named_transfers(side: _Side, row: Row, total: float) -> dict[tuple[str, ...], float]:
    """Split a call's `total` transfers by the data and the function of both their accesses."""
    content, names = side.touches_of(row), side.names
    found = touches.transfers(content)
    known = names.objects_of(touches.accesses(content)) if names.source.layouts else []

    def described(access: Access) -> tuple[str, str]:
        return data_names.field(access, known) or names.variable(access), names.function(access)

    shares: dict[tuple[str, ...], float] = defaultdict(float)
    times = sum(transfer.times for transfer in found)
    for transfer in found:
        key = *described(transfer.written), *described(transfer.used)
        shares[key] += total * transfer.times / times
    return shares


def _shared_lines(sides: list[_Side], change: Change) -> Iterator[SharedLine]:
    """Yield the data that causes a rise in transfers, each with what most often shares its line."""
    before = _named_transfers(sides[0], change.base, change.before)
    after = _named_transfers(sides[1], change.row, change.after)
    rises: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
    for key in sorted({*before, *after}):
        written, writer = key[:2]
        rises[written or writer][key] = after.get(key, 0) - before.get(key, 0)
    for own in rises.values():
        if (rise := sum(own.values())) >= _LEAST_SHARE * change.difference:
            written, writer, used, user = max(own, key=own.__getitem__)
            yield SharedLine(written, writer, used, user, round(rise, 3))


def _touched_lines(side: _Side, structures: set[str]) -> dict[tuple[str, str], set[int]]:
    """Return the lines that are touched, by a structure's name and by one of MEDIANS."""
    found: dict[tuple[str, str], set[int]] = defaultdict(set)
    layouts = side.names.source.layouts
    for (_, function, _), content in side.touched.items():
        kind = metrics.call_of(function)
        accesses = touches.accesses(content)
        addresses = sorted({access.address for access in accesses})
        for layout, start in side.names.objects_of(accesses):
            for name, offset in ((layout.name, 0), *layout.embedded):
                if name in structures:
                    first, size = start + offset, layouts[name].size
                    ends = (bisect.bisect_left(addresses, at) for at in (first, first + size))
                    own = addresses[slice(*ends)]
                    found[name, kind] |= {(address - first) // _LINE_BYTES for address in own}
    return found


def _structures(sides: list[_Side], code: CodeChange) -> Iterator[Structure]:
    """Yield the structures that a patch changed, and those that grew or shrank with them.

    The latter get no lines, since code that is handed only the inner one does not show them.
    """
    edited = {file.removesuffix(".c") for file in code.hunks}
    _learn(sides, sorted(code.objects, key=lambda o: (o[:-2] not in edited, "route" not in o, o)))
    before, after = (side.names.source.layouts for side in sides)
    differing = {name for name in before.keys() & after.keys() if before[name] != after[name]}
    outer = {n for n in differing if differing.intersection(own for own, _ in after[n].embedded)}
    resized = {name for name in outer if before[name].size != after[name].size}
    names = [*sorted(differing - outer), *sorted(resized)][:_MOST_STRUCTURES]
    lines = [_touched_lines(side, differing - outer) for side in sides] if names else []
    for name in names:
        old, new = before[name], after[name]
        slabs = sides[0].names.source.slab_size(old), sides[1].names.source.slab_size(new)
        touched = {
            kind: (sorted(lines[0][name, kind]), sorted(lines[1][name, kind]))
            for kind in metrics.MEDIANS
            if lines[0][name, kind] or lines[1][name, kind]
        }
        yield Structure(name, (old.size, new.size), slabs, touched)


def _has_all(pair: Pair, touched: dict[str, Touched]) -> bool:
    """Return whether this process made every boot of the pair's lookups, and so saw its touches."""
    counted = (
        row
        for rows in pair.details
        for row in rows
        if metrics.of_lookup(row.metric) == metrics.COUNTED_INSTRUCTIONS
    )
    return all(lookup_key(row) in touched.get(row.kernel, ()) for row in counted)


def of(
    pair: Pair, kernels: list[Kernel], builds: dict[str, Build], touched: dict[str, Touched]
) -> DataChange | None:
    """Name the data of a pair's patch. Return None if there is nothing to look for."""
    code, rises = pair.coverage and pair.coverage.code, _new_transfers(pair)
    if not (code and (rises or (code.edits_types and code.changes_code))):
        return None
    ui.say(f"Naming the data that {pair.new.label} changes")
    if not _has_all(pair, touched):
        ui.warn("a resumed run names no cache line. For those, give -o a new folder.")
        touched = {}
    labels, by_label = (code.base, code.kernel), {kernel.label: kernel for kernel in kernels}
    with built_source.of_both(builds[code.base], builds[code.kernel], code.hunks) as sources:
        sides = [
            _Side(by_label[label], DataNames(by_label[label], source), touched.get(label, {}))
            for label, source in zip(labels, sources, strict=True)
        ]
        structures = list(_structures(sides, code)) if code.edits_types else []
        _learn(sides, _objects_in_transfers(sides[1], rises))
        shared = [line for change in rises for line in _shared_lines(sides, change)]
    largest: dict[str, SharedLine] = {}
    for line in sorted(shared, key=lambda line: -line.transfers):
        largest.setdefault(line.written or line.writer, line)
    return DataChange(*labels, structures, list(largest.values()))
