"""Measuring which code each point of routes/check.toml reaches. `make coverage` runs this."""

from collections import defaultdict
from dataclasses import replace

import msgspec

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


class _Collector(tracing.Tracer):
    def __init__(self, kernel: Kernel) -> None:
        self._homes = objects.homes(kernel.objects, objects.names(kernel.objects))
        self.frames: dict[str, set[Frame]] = {}  # by point

    def traced(self, kernel: Kernel, record: Record) -> Record:
        self.frames[choice.name(record)] = {
            frame
            for value in record.values
            for instruction in tracing.instructions(value, self._homes)
            for frame in instruction.frames
            if frame.file.startswith(_NETWORKING)
            or (frame is instruction.frames[-1] and frame.file.endswith(".c"))
        }
        return super().traced(kernel, record)


def _frames(points: list[Point], whole: Plan) -> tuple[dict[str, set[Frame]], str]:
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
    names = [choice.name(point.point_key) for point in points]
    bits: dict[tuple[str, str], int] = defaultdict(int)
    for number, name in enumerate(names):
        for frame in frames[name]:
            bits[frame.file, frame.function] |= 1 << number
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for file, function in sorted(bits):
        files[file][function] = f"{bits[file, function]:x}"
    return choice.Coverage(release, names, files)


def main() -> None:
    text = msgspec.json.format(msgspec.json.encode(measure()), indent=1)
    with paths.staged(choice.COVERAGE) as partial:
        partial.write_bytes(text + b"\n")


if __name__ == "__main__":
    main()
