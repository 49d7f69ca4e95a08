"""What a verdict says of the patch's own code: what never ran, and where a cost lies."""

from collections.abc import Iterator

from kbench.judge.causes import Cause
from kbench.judge.coverage import Coverage
from kbench.report import figures
from kbench.report.figures import listed, some
from kbench.results import parts
from kbench.results.records import REMOVED, CodeChange

_PARTS_OF_MEMORY = {"other_slabs": "small slab caches", "percpu": "per-CPU areas"}
_PARTS_OF_MEMORY |= {"vmalloc": "vmalloc areas"}


def _lines(function: str, places: list[str]) -> str:
    numbers = sorted(int(number) for place in places if (number := place.partition(":")[2]))
    if len(numbers) == 1 and not places[0].startswith(REMOVED):
        return f"line {numbers[0]} in {function}()"
    return (
        f"{len(numbers)} changed lines of {function}()" if numbers[1:] else f"part of {function}()"
    )


def unbuilt(code: CodeChange, most: int | None = None) -> Iterator[str]:
    files = [
        f"{file} (needs {listed(options)})" if options else file
        for file, options in code.unbuilt.items()
    ]
    if files:
        yield f"Not built in this config: {some(files, most)}."


def gaps(coverage: Coverage, most: int | None = None) -> Iterator[str]:
    """Yield a sentence for the changed code that never ran, and one for what was not built."""
    whole = coverage.never_ran
    missed = [f"{function}()" for function in whole]
    missed += [f"code that uses {name}" for name in coverage.unused]
    missed += [_lines(name, own) for name, own in coverage.missed.items() if name not in whole]
    if missed:
        yield f"Never ran: {some(missed, most)}."
    if grazed := [_lines(name, own) for name, own in coverage.hardly_ran.items()]:
        yield f"Hardly ran: {some(grazed, most)}."
    if coverage.is_unknown:
        yield "Some work could not be followed, so it is unknown whether all the changed code ran."
    yield from unbuilt(coverage.code, most)


def cause(found: Cause, scale: figures.Scale, with_unit: bool = False) -> str:
    """Write a cause. An amount in millions or in KiB always says so."""
    amount = f"{'+' * (found.amount > 0)}{scale(found.amount)}"
    amount += f" {scale.unit}" * (with_unit or scale.size > 1)
    if found.slab:
        return f"{_PARTS_OF_MEMORY.get(found.slab, f'slab cache {found.slab}')}  {amount}"
    function = "inlined into the caller" if found.function == parts.LOOP else f"{found.function}()"
    return "  ".join(filter(None, [found.place, function, amount]))
