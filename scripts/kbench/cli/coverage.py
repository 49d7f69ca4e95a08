"""Measuring which code each point of routes/check.toml reaches. `make coverage` runs this."""

import json
from collections import defaultdict
from dataclasses import replace

from kbench.engines.choose import choose
from kbench.host import paths
from kbench.instruments import tracing
from kbench.kernel import objects
from kbench.kernel.image import Kernel
from kbench.kernel.objects import Frame
from kbench.kernel.spec import Spec
from kbench.results.records import Record
from kbench.run import choice, request, runner
from kbench.run.harness import Harness

# Elsewhere, as in the allocators, the lines that run are a matter of chance.
_NETWORKING = ("net/", "include/net/", "drivers/net/")

_Line = tuple[bool, int]  # whether a lookup or a packet ran it, and its number


class _Collector(tracing.Tracer):
    def __init__(self, kernel: Kernel) -> None:
        self._homes = objects.homes(kernel.objects, objects.names(kernel.objects))
        self.frames: dict[str, set[tuple[bool, Frame]]] = {}  # by point

    def traced(self, kernel: Kernel, record: Record) -> Record:
        self.frames[choice.name(record)] = {
            (bool(value.function), frame)
            for value in record.values
            for instruction in tracing.instructions(value, self._homes)
            for frame in instruction.frames
            if frame.file.startswith(_NETWORKING)
            or (frame is instruction.frames[-1] and frame.file.endswith(".c"))
        }
        return super().traced(kernel, record)


def cover(lines: dict[str, set[_Line]], plain: list[str]) -> list[str]:
    """Return the fewest points that run all of a function's lines. A lookup's count first."""
    chosen: list[str] = []
    left = set().union(*lines.values())
    while left:
        of_lookups = {line for line in left if line[0]} or left
        gains = {point: len(own & of_lookups) for point, own in lines.items()}
        chosen.append(max(gains, key=lambda p: (bool(gains[p]) and p in plain, gains[p])))
        ran = {number for _, number in lines[chosen[-1]]}
        left = {line for line in left - lines[chosen[-1]] if line[0] or line[1] not in ran}
    return chosen


def measure() -> choice.Coverage:
    with paths.scratch() as folder:
        made = request.make(choice.options([]), Harness(choose("icount")), [Spec()], output=folder)
        points = [replace(point, extra_lookups=0) for point in made.plan.points]
        made = replace(made, plan=replace(made.plan, points=points))
        prepared = runner.prepare(made)
        collector = _Collector(kernel := prepared.kernels[0])
        runner.boot(made, replace(prepared, tracer=collector)).require_whole()
    lines: dict[tuple[str, str], dict[str, set[_Line]]] = defaultdict(lambda: defaultdict(set))
    for point in (choice.name(point.point_key) for point in points):
        for in_lookup, frame in collector.frames[point]:
            number = frame.line * frame.file.startswith(_NETWORKING)
            lines[frame.file, frame.function][point].add((in_lookup, number))
    plain = [choice.name(p.point_key) for p in points if choice.is_plain(p.point_key)]
    files: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for file, function in sorted(lines):
        if not set(chosen := cover(lines[file, function], plain)) <= set(plain):
            files[file][function] = chosen
    return choice.Coverage(kernel.release, files)


def main() -> None:
    found = measure()
    files = (f"{json.dumps(file)}: {json.dumps(own)}" for file, own in found.files.items())
    text = f'{{"release": "{found.release}", "files": {{\n' + ",\n".join(files) + "\n}}\n"
    with paths.staged(choice.COVERAGE) as partial:
        partial.write_text(text.replace("], ", "],\n "))


if __name__ == "__main__":
    main()
