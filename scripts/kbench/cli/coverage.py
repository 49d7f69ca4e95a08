"""Measuring which code each point of routes/check.toml reaches. `make coverage` runs this."""

import json
from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

from kbench.engines.base import ONE_CPU
from kbench.engines.choose import choose
from kbench.host import paths
from kbench.instruments import tracing
from kbench.kernel import objects
from kbench.kernel.image import Kernel
from kbench.kernel.objects import Frame
from kbench.kernel.spec import Spec
from kbench.results.records import Mode, Record
from kbench.run import choice, request, runner
from kbench.run.harness import Harness
from kbench.run.plan import Plan
from kbench.scenarios.point import Point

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


def cover(lines: dict[str, set[_Line]], plain: list[str], last: Container[str] = ()) -> list[str]:
    """Return the fewest points that run all of a function's lines. A lookup's count first.

    A point in `last` needs a kernel of its own, and so is chosen only for what no other runs.
    """
    if 0 < len(others := {p: own for p, own in lines.items() if p not in last}) < len(lines):
        seen = {number for own in others.values() for _, number in own}
        rest = {p: {n for n in own if n[1] not in seen} for p, own in lines.items() if p in last}
        return cover(others, plain) + cover(rest, plain)
    chosen: list[str] = []
    left = set().union(*lines.values())
    while left:
        of_lookups = {line for line in left if line[0]} or left
        gains = {point: len(own & of_lookups) for point, own in lines.items()}
        chosen.append(max(gains, key=lambda p: (bool(gains[p]) and p in plain, gains[p])))
        ran = {number for _, number in lines[chosen[-1]]}
        left = {line for line in left - lines[chosen[-1]] if line[0] or line[1] not in ran}
    return chosen


def _frames(points: list[Point], whole: Plan) -> tuple[dict[str, set[tuple[bool, Frame]]], str]:
    """Return what each point ran in a kernel that has just their options, and its release."""
    with paths.scratch() as folder:
        own = replace(whole, points=[replace(point, extra_lookups=0) for point in points])
        made = request.of_plan(own, Harness(choose("icount")), [Spec()], Mode.RUN, output=folder)
        prepared = runner.prepare(made)
        collector = _Collector(kernel := prepared.kernels[0])
        runner.boot(made, replace(prepared, tracer=collector)).require_whole()
    return collector.frames, kernel.release


def measure() -> choice.Coverage:
    whole = choice.offered(ONE_CPU)
    points = whole.points
    configured, _ = _frames([point for point in points if point.scenario.config], whole)
    frames, release = _frames([point for point in points if not point.scenario.config], whole)
    frames |= configured
    lines: dict[tuple[str, str], dict[str, set[_Line]]] = defaultdict(lambda: defaultdict(set))
    for point in (choice.name(point.point_key) for point in points):
        for in_lookup, frame in frames[point]:
            number = frame.line * frame.file.startswith(_NETWORKING)
            lines[frame.file, frame.function][point].add((in_lookup, number))
    plain = [choice.name(p.point_key) for p in points if choice.is_plain(p.point_key)]
    files: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for file, function in sorted(lines):
        if not set(chosen := cover(lines[file, function], plain, configured)) <= set(plain):
            files[file][function] = chosen
    return choice.Coverage(release, files)


def main() -> None:
    found = measure()
    files = (f"{json.dumps(file)}: {json.dumps(own)}" for file, own in found.files.items())
    text = f'{{"release": "{found.release}", "files": {{\n' + ",\n".join(files) + "\n}}\n"
    with paths.staged(choice.COVERAGE) as partial:
        partial.write_text(text.replace("], ", "],\n "))


if __name__ == "__main__":
    main()
