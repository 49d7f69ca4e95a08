"""The sentences on a patch's data and size: shared cache lines, structures, and bloat-o-meter."""

from collections.abc import Iterator

from kbench.results.records import DataChange, SharedLine, Structure


def _by(function: str) -> str:
    return f"{function}()" if function else "the caller"


def _of_line(line: SharedLine) -> str:
    written = line.written or "data"
    if line.used in ("", line.written) and line.user == line.writer:
        return f"The CPUs now take {written} from each other, as {_by(line.writer)} writes it."
    if line.written and line.used == line.written:
        return f"{_by(line.user)} now waits for {written}, which {_by(line.writer)} writes."
    used = line.used or f"What {_by(line.user)} uses"
    which = ", which" if line.written else " that"
    return f"{used} now shares a line with {written}{which} {_by(line.writer)} writes."


def _was(before: object, after: object) -> str:
    return f"{after}" if before == after else f"{after} (was {before})"


def _numbers(lines: list[int]) -> str:
    """Write line numbers briefly, such as "0-2,5"."""
    firsts = [n for n in lines if n - 1 not in lines]
    lasts = [n for n in lines if n + 1 not in lines]
    spans = (f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return ",".join(spans) or "none"


def _of_structure(structure: Structure) -> str:
    facts = [f"{_was(*structure.sizes)} bytes"]
    if all(structure.slab_sizes):
        facts.append(f"slab size {_was(*structure.slab_sizes)}")
    text = f"struct {structure.name} has {', '.join(facts)}"
    for kind, (before, after) in structure.lines.items():
        text += f"; {kind}s touch its lines {_was(_numbers(before), _numbers(after))}"
    return f"{text}."


def sentences(data: DataChange) -> Iterator[str]:
    """Yield them with the gravest first, since the short verdict may keep only that."""
    yield from map(_of_line, data.shared_lines)
    yield from map(_of_structure, data.structures)


def size(bloat: str) -> list[str]:
    """Return the lines of bloat-o-meter's report, of which the first sums it up."""
    first, *table = bloat.splitlines() or [""]
    return [f"Size: {first}", *table] if first else []
