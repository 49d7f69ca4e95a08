"""A run whose kernels go to a cluster. Dask decides which worker takes which, and when."""

import logging
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import distributed

from kbench import ui
from kbench.errors import InputError, KbenchError, LabError
from kbench.host import paths
from kbench.kernel import ready, sources
from kbench.kernel.spec import Spec
from kbench.results import store
from kbench.results.kernel_releases import version_order
from kbench.results.records import Failure, Mode, PointKey
from kbench.run import choice, confirm, runner
from kbench.run.cluster import worker_plugin
from kbench.run.cluster.bundle import Bundle
from kbench.run.cluster.task import PLAN, Comparison, Report, Survey, Task
from kbench.run.request import Request
from kbench.run.runner import Outcome

_CONNECT_S = 10


def _security(address: str) -> distributed.Security:
    """Return Dask's TLS settings, or raise if they are unusable or do not suit `address`."""
    remedy = (
        "In Dask's configuration, set ca-file, client.cert and client.key under "
        "distributed.comm.tls. docs/cluster.md has an example."
    )
    try:
        security = distributed.Security()
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        raise InputError(f"Dask's TLS settings cannot be used: {error}", remedy) from error
    if not context and address.startswith(("tls://", "wss://")):
        raise InputError(f"{address} needs TLS settings, and Dask has none", remedy)
    if security.require_encryption and address.startswith(("tcp://", "ws://")):
        cause = f"Dask's configuration requires encryption, and {address} has none"
        raise InputError(cause, "Give the scheduler's tls:// address.")
    return security


@contextmanager
def _connected(address: str) -> Iterator[distributed.Client]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    security = _security(address)
    try:
        client = distributed.Client(
            address, timeout=_CONNECT_S, set_as_default=False, security=security
        )
    except (OSError, ValueError) as error:
        raise LabError(
            f"no Dask scheduler answers at {address}: {error}",
            "Give the address that `dask scheduler` printed, such as tls://HOST:8786. "
            "With TLS, the scheduler must also trust this machine's certificate.",
        ) from error
    with client:
        yield client


def _require_alike(client: distributed.Client, engine: str, compilers: list[str]) -> None:
    """Raise if a worker's tools differ from ours. One that joins later is checked by its tasks."""
    names = {a: str(w["name"]) for a, w in client.scheduler_info(-1)["workers"].items()}
    if not names:
        ui.say("The cluster has no worker yet, so this run waits for one.")
    local = worker_plugin.tools(engine, compilers)
    for address, tools in client.run(
        worker_plugin.tools, engine, compilers, on_error="return"
    ).items():
        known = {"kbench": f"missing or older ({tools})"} if isinstance(tools, Exception) else tools
        worker_plugin.require_alike(names.get(address, address), local | known, local)


class _Run:
    """Makes the tasks of one run, and stores the reports that come back from the workers."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.left_out: dict[str, KbenchError] = {}
        self.failures: list[Failure] = []
        self.code_sizes: dict[str, dict[str, int]] = {}
        self.tasks: dict[str, Task] = {}
        self._reaching: list[PointKey] = []
        self._origins: dict[str, tuple[str, str]] = {}  # by source: its release, and the worker
        for spec in request.specs:
            with runner.or_left_out(request, spec, self.left_out):
                self._add(spec)

    def _add(self, spec: Spec) -> None:
        """Make a kernel's task. Only a local source or a ready-built kernel is read here."""
        engine, kernel, source = self._request.harness.engine, None, None
        spec = replace(spec, source=spec.source or engine.default_source())
        if ready.kind_of(spec):
            kernel = engine.locate(spec).kernel()
        elif sources.is_local(spec.source):
            source = sources.resolve(spec.source)
        name = kernel.label if kernel else spec.named_after(source.name if source else spec.source)
        label = runner.unused_label(name, self.tasks)
        if kernel:
            self.code_sizes[label] = kernel.code_sizes()
            kernel = replace(kernel, label=label, headers=None)
        self.tasks[label] = Task(
            replace(spec, label=label),
            engine.name,
            self._request.rounds,
            self._request.drop_trees,
            source,
            kernel,
            built_kernels=self._request.harness.built_kernels,
        )

    def bundled(self, folder: Path) -> Bundle:
        """Return the files that the tasks name. Trees are packed into `folder`, which must last."""
        local = {label: task.source for label, task in self.tasks.items() if task.source}
        sent = sources.for_sending(list(local.values()), folder)
        for label, source in zip(local, sent, strict=True):
            self.tasks[label] = replace(self.tasks[label], source=source)
        bundle = Bundle()
        bundle.files[PLAN] = bundle.pack(self._request.plan)
        bundle.pack(self.tasks)  # only to gather their files: each task is packed as it is sent
        return bundle

    def comparisons(self, run: store.Writer) -> Iterator[tuple[str, Comparison]]:
        """Yield the tasks that find each kernel's changed code, so that its boots can trace it."""
        known, tasks = {change.kernel for change in run.manifest.code}, list(self.tasks.values())
        for number, (label, task) in enumerate(self.tasks.items()):
            earlier = self._request.mode.bases(tasks[:number])
            bases = list(takewhile(lambda base: not base.kernel, earlier))
            if (
                runner.traces_changes(self._request)
                and bases
                and not (task.kernel or label in known)
            ):
                yield label, Comparison(task, bases)

    def _surveys(self, run: store.Writer) -> Iterator[tuple[str, Survey]]:
        """For `kbench check`, yield the task that finds which points reach the changed code."""
        label, base = next(iter(self.tasks.items()))
        if self._request.check_command and label not in self.left_out:
            yield label, Survey(replace(base, code=tuple(run.manifest.code)))

    def _boots(
        self, run: store.Writer, wanted: set[confirm.Boot] | None
    ) -> Iterator[tuple[str, Task]]:
        """Yield each kernel's task, for the boots that are `wanted` or else for all."""
        keys = {kernel.label: kernel.key for kernel in run.manifest.kernels}
        for label, task in self.tasks.items():
            only = None if wanted is None else frozenset((p, n) for k, p, n in wanted if k == label)
            if label not in self.left_out:
                resumed = replace(task, stored_key=keys.get(label, ""), done=run.done(label))
                yield label, replace(resumed, code=tuple(run.manifest.code), only=only)

    def stages(self, run: store.Writer) -> Iterator[Iterable[tuple[str, object]]]:
        """Yield the tasks of each stage, which depend on the reports of the one before."""
        yield self.comparisons(run)
        yield self._surveys(run)
        chosen = {(label, point, 0) for label in self.tasks for point in self._reaching}
        yield self._boots(run, chosen if self._request.check_command else None)
        for wanted in runner.further_boots(self._request, run):
            yield self._boots(run, wanted)

    def _require_one_source(self, task: Task, origin: str, worker: str) -> None:
        """Raise if two workers' mirrors gave different releases for the same source."""
        first, other = self._origins.setdefault(task.spec.source.lower(), (origin, worker))
        if first != origin and not task.kernel:
            raise worker_plugin.Unlike(
                f"{task.spec.source} is {origin} on the worker {worker}, and {first} on {other}",
                "Name a tarball, which kbench sends to all of them.",
            )

    def take(self, label: str, worker: str, report: Report, run: store.Writer) -> None:
        """Store a worker's report on one kernel. Raise its error if the run cannot go on."""
        for line in report.log.splitlines():
            ui.say(f"{label} on {worker}: {line}")
        self._reaching += report.reaching
        if report.code:
            run.add_code(report.code)
        if report.facts:
            self._require_one_source(self.tasks[label], report.facts.commit, worker)
            run.add_kernel(report.facts)
            self.code_sizes.setdefault(label, report.code_sizes)
            for record in report.records:
                if not run.has(label, record.point_key, record.boot):
                    run.append(record, report.route_sets[record.point_name], "")
        for fault, console in report.faults:
            run.add_fault(fault, console)
        self.failures += report.failures
        if error := report.error:
            is_first = label == next(iter(self.tasks))
            if not (report.facts or runner.goes_on_without(self._request, is_first, error)):
                raise error
            if not report.facts:  # otherwise the worker's log, printed above, has the error
                ui.report(error)
            self.left_out[label] = error

    def in_order(self, run: store.Writer) -> list[str]:
        """Return the labels in the order of a run on one machine, not in order of completion."""
        kernels = {kernel.label: kernel for kernel in run.manifest.kernels}
        labels = [label for label in self.tasks if label in kernels]
        if self._request.mode is Mode.HISTORY:
            labels.sort(key=lambda label: version_order(kernels[label].release))
        return labels


def _gather(
    client: distributed.Client, name: str, packed: dict[str, bytes]
) -> Iterator[tuple[str, str, Report]]:
    """Yield each task's label, worker and report as it ends. Dask reruns it if its worker dies."""
    labels = {
        client.submit(worker_plugin.perform, name, task, pure=False, priority=-number): label
        for number, (label, task) in enumerate(packed.items())
    }
    for future in distributed.as_completed(labels, loop=client.loop):
        try:
            worker, report = future.result()
        except distributed.KilledWorker:
            error = LabError("each worker that took it died", "Check the workers' memory.")
            worker, report = "", Report(error=error)
        except CancelledError as cancelled:
            raise LabError("the cluster's scheduler is gone", "Start it again.") from cancelled
        yield labels[future], worker, report


def measure(request: Request, address: str) -> Outcome:
    """Carry out a request on the cluster whose scheduler is at `address`."""
    engine = request.harness.engine
    if request.harness.engine.timed:
        cause = f"{engine.name} gives times, which cannot be compared across machines"
        raise InputError(cause, "Use --engine icount with --cluster.")
    manifest = runner.require_ready(request)
    compilers = sorted({spec.cc for spec in request.specs if not ready.kind_of(spec)})
    with _connected(address) as client:
        _require_alike(client, engine.name, compilers)
        work, name = _Run(request), f"kbench-{uuid.uuid4().hex}"
        with runner.opened(request, manifest) as run, paths.scratch() as folder:
            bundle = work.bundled(folder)
            try:
                client.register_plugin(worker_plugin.Plugin(bundle, engine.name, compilers), name)
                for stage in work.stages(run):
                    packed = {label: bundle.pack(task) for label, task in stage}
                    for label, worker, report in _gather(client, name, packed):
                        work.take(label, worker, report, run)
                        run.order_kernels(work.in_order(run))
            finally:
                with suppress(OSError, ValueError, RuntimeError):  # the scheduler may be gone
                    client.unregister_worker_plugin(name)
            if request.check_command:
                choice.require_patches(run.manifest.code, len(run.manifest.kernels))
            return runner.finished(run, work.left_out, work.failures, work.code_sizes)
