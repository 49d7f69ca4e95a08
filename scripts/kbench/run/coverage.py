"""Which of a kernel's functions each point enters. It is measured once, and then cached."""

import os
from dataclasses import replace
from pathlib import Path

import msgspec

from kbench import ui
from kbench.host import paths
from kbench.instruments.tracing import Tracer
from kbench.kernel import objects
from kbench.kernel.image import Kernel
from kbench.results import store
from kbench.results.records import Manifest, PointKey, Record
from kbench.run import fingerprint
from kbench.run.harness import Harness
from kbench.run.plan import Plan
from kbench.run.schedule import Scheduler

Coverage = dict[str, set[str]]  # by a point's name, the symbols that its measured work enters


class _Collector(Tracer):
    """Notes the symbols that each boot ran."""

    def __init__(self) -> None:
        super().__init__()
        self.found: Coverage = {}

    def traced(self, kernel: Kernel, record: Record) -> Record:
        symbols = (symbol for value in record.values for symbol in value.blocks or ())
        self.found[record.point_name] = {symbol.partition(" ")[0] for symbol in symbols}
        return super().traced(kernel, record)


def _file_name(kernel: Kernel, plan: Plan, harness: Harness) -> str:
    """Return the cache file's name, which is the same for kernels that differ only in source."""
    facts = kernel.describe()
    inputs = (
        fingerprint.of(harness.engine),
        plan.seed,
        facts.append,
        facts.config_digest,
        facts.compiler,
    )
    return f"coverage-{paths.digest(repr(inputs))}"


def _read(file: Path) -> Coverage:
    return msgspec.json.decode(file.read_bytes(), type=Coverage) if file.exists() else {}


def _inherited(kernel: Kernel, name: str) -> Coverage:
    """Return what still holds of the newest coverage that another kernel has under this name.

    A point's coverage holds if it enters no object file that differs between the two kernels.
    """
    others = paths.cache("kernels").glob(f"*/{name}")
    if not (file := max(others, key=os.path.getmtime, default=None)):
        return {}
    earlier = file.with_name(kernel.objects.name)
    changed = objects.functions_that_differ(earlier, kernel.objects)
    return {point: symbols for point, symbols in _read(file).items() if symbols.isdisjoint(changed)}


def _measured(kernel: Kernel, plan: Plan, harness: Harness, manifest: Manifest) -> Coverage:
    """Boot each point once, in a run that is thrown away, and return the symbols that it ran."""
    ui.say(f"Finding which code each of {len(plan.points)} points runs, once for {kernel.label}")
    collector = _Collector()
    alone = msgspec.structs.replace(manifest, kernels=[kernel.describe()])
    with paths.scratch() as folder, store.writer(folder, alone) as run:
        Scheduler(plan, harness, [kernel], run, collector).run(1)
    return collector.found


def of(
    kernel: Kernel, plan: Plan, harness: Harness, manifest: Manifest
) -> dict[PointKey, set[str]]:
    """Return the symbols that each of the plan's points enters, unless that point fails."""
    file = kernel.image.with_name(_file_name(kernel, plan, harness))
    known = kept = _read(file)
    if not file.exists():
        known = _inherited(kernel, file.name)
    if unknown := [point for point in plan.points if point.point_key.point_name not in known]:
        known = known | _measured(kernel, replace(plan, points=unknown), harness, manifest)
    if known != kept:
        with paths.staged(file) as partial:
            partial.write_bytes(msgspec.json.encode(known))
    keys = (point.point_key for point in plan.points)
    return {key: known[key.point_name] for key in keys if key.point_name in known}
