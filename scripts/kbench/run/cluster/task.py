"""The work on one kernel. A worker runs this file as a program, with its own cache."""

import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from kbench.engines.choose import choose
from kbench.errors import InputError, KbenchError, KernelError
from kbench.host import process
from kbench.instruments.tracing import ChangeTracer
from kbench.kernel import cache, code_changes
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.sources import Source
from kbench.kernel.spec import Spec
from kbench.results import store
from kbench.results.records import CodeChange, Failure, Fault, KernelFacts, PointKey, Record
from kbench.run import choice, runner
from kbench.run.cluster import bundle
from kbench.run.harness import Harness
from kbench.run.plan import Plan
from kbench.run.schedule import Scheduler

TASK, REPORT, PLAN = "task", "report", "plan"  # the names of files


@dataclass(frozen=True)
class Task:
    """Build a kernel, and boot it for each point."""

    spec: Spec  # its label is the one that the kernel has in the run
    engine: str
    rounds: int
    drop_tree: bool
    source: Source | None = None  # None if the worker downloads it
    kernel: Kernel | None = None  # one that was already built
    # What a resumed run has already stored for this kernel.
    stored_key: str = ""
    done: frozenset[tuple[PointKey, int]] = frozenset()
    code: tuple[CodeChange, ...] = ()  # the changes to trace in its boots
    only: frozenset[tuple[PointKey, int]] | None = None  # the boots to make, if not all
    built_kernels: bool = False  # see Harness.built_kernels


@dataclass(frozen=True)
class Comparison:
    """Compare a kernel's machine code with the first of `bases` that builds. Nothing boots."""

    new: Task
    bases: list[Task]


@dataclass(frozen=True)
class Survey:
    """Find the points that reach the changed code, by what they run on the base."""

    base: Task


@dataclass
class Report:
    """What a worker sends back. Each kind of task fills only its own fields."""

    reaching: list[PointKey] = field(default_factory=list)
    facts: KernelFacts | None = None
    code: CodeChange | None = None
    code_sizes: dict[str, int] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    route_sets: dict[str, str] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    faults: list[tuple[Fault, str]] = field(default_factory=list)  # each with its console
    error: KbenchError | None = None  # why the kernel is left out of the run
    log: str = ""


def compare(comparison: Comparison) -> Report:
    """Build both kernels, and report the code that differs if they share a build folder."""
    arch = choose(comparison.new.engine).arch
    new = Build(comparison.new.spec, arch, comparison.new.source)
    for task in comparison.bases:
        try:
            base = Build(task.spec, arch, task.source)
            if base.folder != new.folder:
                break
            before = base.kernel()
        except (InputError, KernelError):  # its own task reports that
            continue
        new.check()
        return Report(code=code_changes.between((base, new), before, new.kernel()))
    return Report()


def _harness(task: Task) -> Harness:
    return Harness(choose(task.engine), built_kernels=task.built_kernels)


def _survey(task: Task, plan: Plan) -> Report:
    harness = _harness(task)
    kernel = Build(task.spec, harness.engine.arch, task.source).kernel()
    manifest = runner.begun(harness.facts, None, plan.seed, code=list(task.code))
    return Report(reaching=[p.point_key for p in choice.reaching(plan, harness, kernel, manifest)])


def _perform(task: Task, plan: Plan, folder: Path) -> Report:
    """Build the task's kernel, and make the boots that the run does not have yet."""
    harness = _harness(task)
    located = task.kernel or Build(task.spec, harness.engine.arch, task.source)
    if task.stored_key not in ("", located.key):
        cause = f"{task.spec.label} has changed since the run that this one resumes"
        raise InputError(cause, "Name another folder with -o.")
    every = {(point.point_key, boot) for point in plan.points for boot in range(task.rounds)}
    wanted = (every if task.only is None else task.only) - task.done
    if not wanted and task.stored_key:
        return Report()
    if isinstance(located, Build):
        located.check()
    kernel = located.kernel() if isinstance(located, Build) else located
    if task.drop_tree:
        cache.drop_tree_of(kernel)
    manifest = runner.begun(harness.facts, None, plan.seed, kernels=[kernel.describe()])
    with store.writer(folder, manifest) as run:
        tracer = ChangeTracer(list(task.code))
        boots = Scheduler(plan, harness, [kernel], run, tracer)
        if wanted:
            labelled = {(kernel.label, point, boot) for point, boot in wanted}
            boots.run_only(labelled, says_rounds=task.only is None)
    return Report(
        facts=run.manifest.kernels[0],
        code_sizes=kernel.code_sizes(),
        records=store.read(folder).points if run.has_any(kernel.label) else [],
        route_sets=run.manifest.route_sets,
        failures=boots.failures,
        faults=[(fault, (folder / fault.log).read_text()) for fault in run.manifest.faults],
        error=boots.unbootable.get(kernel.label),
    )


def main() -> None:
    opened, scratch = map(Path, sys.argv[1:])
    task, plan = (bundle.unpack(f.read_bytes(), opened) for f in (scratch / TASK, opened / PLAN))
    try:
        if isinstance(task, Task):
            report = _perform(task, plan, scratch / "run")
        else:
            report = _survey(task.base, plan) if isinstance(task, Survey) else compare(task)
    except (KbenchError, OSError, subprocess.CalledProcessError) as error:
        report = Report(error=process.explained(error))
    (scratch / REPORT).write_bytes(pickle.dumps(report))
