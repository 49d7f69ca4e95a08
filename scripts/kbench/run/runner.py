"""A whole run: choose the engine, get the kernels, open the results, boot."""

import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from kbench import ui
from kbench.errors import BuildError, DiskFull, InputError, KbenchError, KernelError, LabError
from kbench.host import cpus, paths, process
from kbench.host.paths import digest
from kbench.instruments.tracing import ChangeTracer, Tracer
from kbench.judge import compare
from kbench.kernel import cache, callers, code_changes, kbuild, sources
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.spec import Spec
from kbench.kernel.symbols import function_of
from kbench.results import store
from kbench.results.kernel_releases import version_order
from kbench.results.records import (
    Caller,
    CodeChange,
    EngineFacts,
    Failure,
    Fault,
    FaultKind,
    Manifest,
    Mode,
    Record,
    TableFacts,
    Timing,
)
from kbench.run import choice, confirm, data_changes, fingerprint, machine
from kbench.run.request import Request
from kbench.run.schedule import Scheduler
from kbench.workloads.scripts import RUN

# The modes that trace which changed code ran. A bisection asks only whether a figure has changed,
# and a history compares whole releases.
_OF_PATCHES = (Mode.RUN, Mode.SERIES, Mode.CHECK)
_MOST_UNREACHED = 10  # functions, whose callers are looked for


@dataclass(frozen=True)
class Outcome:
    folder: Path
    left_out: dict[str, KbenchError]  # kernels, by label
    failures: list[Failure]
    kernels: list[str]  # labels, in order
    points: list[Record]
    has_faults: bool

    def require_pair(self) -> None:
        """Raise if failures left nothing to compare, and a verdict could not explain that."""
        measured = {point.kernel for point in self.points}
        is_explained = self.has_faults or (self.left_out and self.kernels)
        if len(measured) < 2 and not is_explained and measured != set(self.kernels[:1]):
            self.require_whole()

    def require_whole(self) -> None:
        """Raise if anything that was asked for is wrong or missing."""
        if wrong := next((point for point in self.points if point.wrong), None):
            raise LabError(
                f"{wrong.kernel} gave a wrong answer in {wrong.point_name}",
                f"That is stored in {self.folder}, and running again does not remove it.",
            )
        lookups = [v for point in self.points for v in point.values if v.measured is not None]
        if lookups and all(v.value is None for v in lookups):
            raise LabError(lookups[0].reason, "Use destinations that suit the table.")
        of_scripts = (v for p in self.points for v in p.values if v.metric in RUN.costs)
        if idle := next((value for value in of_scripts if value.reason), None):
            raise LabError(idle.reason, "Give a script that changes or uses the network.")
        missing = [f"kernel {label}" for label in self.left_out]
        failed = Counter(failure.kernel for failure in self.failures)
        missing += [f"{n} of the points of {label}" for label, n in failed.items()]
        if missing:
            remedy = f"The rest is in {self.folder}; the same command tries these again."
            raise LabError(f"no result for {', '.join(missing)}", remedy)


def goes_on_without(request: Request, is_first: bool, error: Exception) -> bool:
    """Return whether a run leaves a kernel out for this error, or else ends with it."""
    if request.keep_going:
        return True
    # A bisection may also come to a commit that lacks an option which was asked for.
    of_the_commit = (KernelError, InputError) if request.mode is Mode.BISECT else BuildError
    return request.mode.of_commits and not is_first and isinstance(error, of_the_commit)


@contextmanager
def or_left_out(request: Request, spec: Spec, left_out: dict[str, KbenchError]) -> Iterator[None]:
    """If the block fails, add the kernel to `left_out`, or raise if the run cannot go on."""
    try:
        yield
    except (InputError, LabError, OSError, subprocess.CalledProcessError) as error:
        if not goes_on_without(request, spec is request.specs[0], error):
            raise
        left_out[spec.name] = process.explained(error)
        ui.report(left_out[spec.name])


def unused_label(label: str, taken: Iterable[str]) -> str:
    """Return the label, with a number such as " #2" after it if it is taken."""
    twins = sum(other.partition(" #")[0] == label for other in taken)
    return f"{label} #{twins + 1}" if twins else label


def labels_of(request: Request) -> list[str]:
    """Return the label that each SPEC's kernel has in a run of commits."""
    labels: list[str] = []
    for spec in request.specs:
        labels.append(unused_label(spec.name, labels))
    return labels


def _kernels(
    request: Request, left_out: dict[str, KbenchError]
) -> tuple[list[Kernel], dict[str, Build]]:
    """Return the kernels, and by their labels the builds of those that kbench built."""
    engine = request.harness.engine
    # A mistake in the last SPEC must show before the first is built. A run that goes on past
    # such a mistake has no need of that, nor the disk for all its sources at once.
    is_lazy = request.keep_going or request.mode is Mode.BISECT
    located = [] if is_lazy else [engine.locate(spec) for spec in request.specs]
    for build in located:
        build.check()
    kernels: list[Kernel] = []
    builds, labels = {}, labels_of(request)
    for number, spec in enumerate(request.specs):
        with or_left_out(request, spec, left_out):
            build = located[number] if located else engine.locate(spec)
            kernel = build.kernel()
            label = unused_label(kernel.label, [known.label for known in kernels])
            kernels.append(kernel.renamed(labels[number] if request.mode.of_commits else label))
            if isinstance(build, Build):
                builds[kernels[-1].label] = build
            if request.drop_trees:
                cache.drop_tree_of(kernel)
    if not kernels:
        raise KernelError("no kernel could be built", "The reasons are above.")
    if request.mode is Mode.HISTORY:
        kernels.sort(key=lambda kernel: version_order(kernel.release))
    return kernels, builds


def traces_changes(request: Request) -> bool:
    """Return whether the run records which of a patch's changed code ran."""
    return request.harness.has_plugin and request.mode in _OF_PATCHES


def _code_changes(
    request: Request, kernels: list[Kernel], builds: dict[str, Build]
) -> Iterator[CodeChange]:
    """Yield how each kernel's machine code differs from that of its base."""
    for base, new in request.mode.pairs(kernels) if traces_changes(request) else ():
        if base.label in builds and new.label in builds:
            both = builds[base.label], builds[new.label]
            yield from filter(None, [code_changes.between(both, base, new)])


def begun(engine: EngineFacts, cpu: int | None, seed: int, **more: Any) -> Manifest:
    """Return the manifest of a run that starts now, on this machine."""
    facts: dict[str, Any] = {"kind": Mode.RUN.value, "module": "", "plan": ""}
    facts |= {"kernels": [], "patterns": {}} | more
    return Manifest(
        kbench=metadata.version("kbench"),
        command=shlex.join(["kbench", *sys.argv[1:]]),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        route_sets={},
        engine=engine,
        machine=machine.describe(cpus.first(cpu)),
        seed=seed,
        seeded=True,
        **facts,
    )


def _manifest(request: Request) -> Manifest:
    """Return a manifest with no kernel yet. Its `plan` is a digest that must match to resume."""
    plan = request.plan
    facts = begun(
        request.harness.facts,
        request.cpu,
        plan.seed,
        kind=request.variant.name if request.variant else request.mode.value,
        module=kbuild.module_digest(),
        fingerprint=fingerprint.of(request.harness.engine),
        tables=[
            TableFacts(t.name, t.format, t.origin, **{n: r.digest() for n, r in t.routes.items()})
            for t in plan.tables
        ],
        patterns={name: pattern.digest for name, pattern in plan.patterns.items()},
        suite=plan.suite,
        levels={f.name: f.level for point in plan.points for f in point.functions},
        own_scenarios=sorted({p.scenario.name for p in plan.points if p.scenario.is_users}),
        operations={p.scenario.name: p.scenario.about for p in plan.points if p.scenario.about},
        routers=plan.routers,
        scripts={
            f"{point.scenario.name}/{point.case[key]}": script.text
            for point in plan.points
            for key, script in point.scripts.items()
        },
        variant=request.variant or msgspec.UNSET,
        public_command=request.check_command,
        timings=list(map(Timing, labels_of(request)[1:])) if request.is_timed_too else [],
        chose_points=bool(request.check_command),
        labels=[spec.name for spec in request.specs] if request.mode.of_commits else [],
    )
    asked = [
        [(spec.name, spec.changes, spec.needs) for spec in request.specs],
        [
            (p.point_key, p.functions, [pattern.name for pattern in p.patterns], p.samples)
            for p in plan.points
        ],
        [(s.generator, s.scan_range, s.time_limit) for p in plan.points if (s := p.scenario).file],
    ]
    timeless = msgspec.structs.replace(facts, command="", started="", module="", fingerprint={})
    return msgspec.structs.replace(facts, plan=digest(repr(timeless), repr(asked)))


def _in_kernel_tree(folder: Path) -> bool:
    return any(map(sources.is_kernel_tree, [folder.resolve(), *folder.resolve().parents]))


def home() -> Path:
    """Return the folder for new runs: results/, or one in the cache if this is a kernel tree.

    New files in a kernel tree would look like a change to its source.
    """
    return paths.cache("runs") if _in_kernel_tree(Path()) else Path("results")


def require_ready(request: Request) -> Manifest:
    """Return the run's manifest, or raise for bad input that planning missed. Nothing is built."""
    manifest = _manifest(request)
    request.harness.engine.check_settings()
    store.require_resumable(request.output or store.new_folder(home(), manifest), manifest)
    return manifest


@contextmanager
def opened(request: Request, manifest: Manifest) -> Iterator[store.Writer]:
    """Open the run that `request` resumes, or else a new one."""
    # A bisection never resumes, since its steps have the same plan but different commits.
    unfinished = request.mode is not Mode.BISECT and store.unfinished(home(), manifest)
    folder = request.output or unfinished or store.new_folder(home(), manifest)
    is_new = not any(folder.glob("*"))
    with store.writer(folder, manifest) as run:
        if is_new and _in_kernel_tree(folder):
            (folder / ".gitignore").write_text("*\n")
        try:
            with paths.filling(folder):
                yield run
        except (KeyboardInterrupt, OSError, DiskFull):
            ui.say(f"The finished points are in {folder}; the same command resumes.")
            raise


def finished(
    run: store.Writer,
    left_out: dict[str, KbenchError],
    failures: list[Failure],
    code_sizes: dict[str, dict[str, int]],
    is_whole: bool = True,
) -> Outcome:
    """Store the build failures and the final manifest, and return the run's outcome."""
    for label, error in left_out.items():
        if isinstance(error, BuildError):
            fault = Fault(kernel=label, kind=FaultKind.BUILD, error=error.first_error)
            run.add_fault(fault, f"{error.detail}\n")
    causes = {label: error.cause for label, error in left_out.items()}
    run.finish(causes, is_whole and not (failures or left_out), code_sizes, failures)
    labels = [kernel.label for kernel in run.manifest.kernels]
    return Outcome(run.folder, left_out, failures, labels, run.points, bool(run.manifest.faults))


@dataclass(frozen=True)
class Prepared:
    """A request's kernels, built and ready to boot."""

    manifest: Manifest
    kernels: list[Kernel]
    builds: dict[str, Build]
    left_out: dict[str, KbenchError]
    tracer: Tracer


def prepare(request: Request) -> Prepared:
    """Check the request, build its kernels, and find the code that differs between them."""
    manifest = require_ready(request)
    if request.harness.engine.timed and (kind := manifest.machine.core_type):
        ui.say(f"The labs run on {kind} cores, from CPU {manifest.machine.pinned_to}.")
    left_out: dict[str, KbenchError] = {}
    kernels, builds = _kernels(request, left_out)
    code = list(_code_changes(request, kernels, builds))
    manifest = msgspec.structs.replace(manifest, kernels=[k.describe() for k in kernels], code=code)
    return Prepared(manifest, kernels, builds, left_out, ChangeTracer(code))


def further_boots(request: Request, run: store.Writer) -> Iterator[set[confirm.Boot]]:
    """Yield the boots that must confirm a counted difference, until none is left to ask for."""
    if request.harness.engine.timed or request.mode is Mode.PROFILE:
        return
    asked: set[confirm.Boot] = set()
    while len({point.kernel for point in run.points}) > 1 and not any(p.wrong for p in run.points):
        stored = store.Run(run.folder, run.manifest, run.points)
        if not (wanted := confirm.wanted(stored, request.threshold) - asked):
            return
        asked |= wanted
        points = len({point for _, point, _ in wanted})
        ui.say(f"Confirming {points} of the points under another seed")
        yield wanted


def _callers(request: Request, prepared: Prepared, pair: compare.Pair) -> list[Caller]:
    """Return what leads to the first few changed functions that never ran."""
    if not (request.check_command and pair.coverage and pair.coverage.never_ran):
        return []
    code, wanted = pair.coverage.code, pair.coverage.never_ran[:_MOST_UNREACHED]
    by_point = choice.entered(request.plan, request.harness, prepared.kernels[0], prepared.manifest)
    ran = {f"{function_of(name)}()" for name in pair.coverage.entered.union(*by_point.values())}
    new = next(kernel for kernel in prepared.kernels if kernel.label == code.kernel)
    found = callers.of(new.objects, wanted, code.objects, code.symbols)
    return [Caller(new.label, f, name, name in ran) for f in wanted for name in found[f]]


def _explain(request: Request, prepared: Prepared, run: store.Writer) -> None:
    """Store what each patch did to data and cache lines, and what leads to code that never ran."""
    touched = prepared.tracer.touched
    if not (run.manifest.code and len({point.kernel for point in run.points}) > 1):
        return
    stored = store.Run(run.folder, run.manifest, run.points)
    for pair in compare.within(stored, request.threshold).pairs:
        run.add_callers(_callers(request, prepared, pair))
        if any(known.kernel == pair.new.label for known in run.manifest.data):
            continue  # the run that this one resumes has named it
        if found := data_changes.of(pair, prepared.kernels, prepared.builds, touched):
            run.add_data(found)


def boot(request: Request, prepared: Prepared) -> Outcome:
    """Measure the points on the built kernels, and then confirm any counted difference."""
    kernels, plan, manifest = prepared.kernels, request.plan, prepared.manifest
    if request.check_command:
        choice.require_patches(manifest.code, len(kernels))
        plan = replace(plan, points=choice.reaching(plan, request.harness, kernels[0], manifest))
    with opened(request, prepared.manifest) as run:
        boots = Scheduler(plan, request.harness, kernels, run, prepared.tracer)
        if plan.points:
            boots.run(request.rounds)
        for wanted in further_boots(request, run):
            if boots.failures or boots.stopped_early:
                break
            boots.run_only(wanted)
        if not boots.stopped_early:
            _explain(request, prepared, run)
        left_out = prepared.left_out | boots.unbootable
        sizes = {kernel.label: kernel.code_sizes() for kernel in kernels}
        outcome = finished(run, left_out, boots.failures, sizes, not boots.stopped_early)
    cache.keep_within_limits(kernels)
    return outcome


def measure(request: Request) -> Outcome:
    return boot(request, prepare(request))
