"""Measuring the table that the running kernel holds now. It changes nothing."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from kbench import cpus, metrics, packages, ui
from kbench.errors import InputError, LabError
from kbench.instruments import bpf, shape
from kbench.instruments.base import Lookup
from kbench.instruments.module import Timer
from kbench.kernel.running import Running
from kbench.measure import machine, session
from kbench.network import held
from kbench.records import NS, EngineFacts, Params, Record, Value
from kbench.results import store
from kbench.routes.addresses import FAMILIES, IPV4, Family
from kbench.routes.routeset import RouteSet
from kbench.scenarios import catalogue, patterns
from kbench.scenarios.patterns import Pattern
from kbench.worker import MAIN_TABLE, Failure, bpf_lookup, lab, procfs
from kbench.worker import bpf as system
from kbench.worker.protocol import Settings

SCENARIO = "live"

_SAMPLES = 8000  # as the module counts them
_SLICE_S, _REST_S = 0.005, 0.001
_NAMESPACES = Path("/run/netns")


@dataclass(frozen=True)
class Request:
    patterns: list[Pattern]
    netns: str
    iif: str
    limit_s: int
    seed: int
    cpu: int | None
    output: Path | None


class _OutOfTime(Exception):
    pass


class _Pace:
    """Called between system calls. It leaves the CPU after each slice, and keeps the limit."""

    def __init__(self, limit_s: int) -> None:
        self._rested = time.monotonic()
        self._end = self._rested + limit_s

    def __call__(self) -> None:
        if (now := time.monotonic()) > self._end:
            raise _OutOfTime
        if now - self._rested > _SLICE_S:
            time.sleep(_REST_S)
            self._rested = time.monotonic()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Failure as error:
        lacks_privilege = os.geteuid() or "root" in str(error)
        remedy = "Run it with sudo." if lacks_privilege else "Use `kbench run --routes` instead."
        raise LabError(str(error), remedy) from error


def _enter(name: str) -> None:
    if not re.fullmatch(r"[^/\0]+", name) or not (_NAMESPACES / name).is_file():
        raise InputError(f"there is no network namespace {name!r}", "`ip netns` lists them.")
    with (_NAMESPACES / name).open("rb") as file:
        lab.enter_namespace(file.fileno())


def _entrance(family: Family, names: list[str]) -> str:
    """The first that forwards, since the kernel answers for no other."""
    folder = Path("/proc/sys/net", family.name, "conf")
    for name in names:
        if (file := folder / name / "forwarding").exists() and int(file.read_text()):
            return name
    return ""


def _lookups(request: Request, routes: RouteSet, iif: str, pace: _Pace) -> Iterator[Value]:
    family = routes.family
    (scenario,) = catalogue.named(f"{family.name}-full")
    (function,) = (one for one in bpf.FUNCTIONS if one.family == family.name)
    for pattern in request.patterns:
        pace()
        drawn = patterns.forwardable(family, pattern.destinations(routes, scenario, request.seed))
        whole = 0 if pattern.shuffled else -(-len(drawn) // bpf_lookup.MODULES_BATCH)
        settings: Settings = {"iif": iif, "count": max(_SAMPLES, whole), **pattern.settings}
        lookup = Lookup(function, pattern.name, "", settings)
        try:
            with bpf_lookup.Probe(family.name, lookup.settings, pace) as probe:
                probe.prepare(drawn.tobytes())
                yield from Timer().of_lookup(lookup, probe.measure())
        except bpf_lookup.NothingToTime as error:
            ui.warn(f"{family.title}: no figure for {pattern.name}: {error}")


def _of_the_table(family: Family) -> Iterator[Value]:
    nodes = {"nodes": str(procfs.ipv6_nodes())} if family is not IPV4 else {}
    yield from shape.values(nodes or procfs.ipv4_shape(MAIN_TABLE))
    yield metrics.value("route_slabs", procfs.route_slabs(family.name))


def _measurable(request: Request) -> dict[Family, str]:
    """Each family's entrance."""
    links = held.links()
    if request.iif and request.iif not in links:
        raise InputError(f"there is no link {request.iif!r} here", "`ip link` lists them.")
    if links.get(request.iif):
        cause = f"{request.iif} is in a VRF, and only the main table is measured"
        raise InputError(cause, "Name a link outside any VRF.")
    names = [request.iif] if request.iif else [name for name, vrf in links.items() if not vrf]
    found = {family: _entrance(family, names) for family in FAMILIES.values()}
    where = f"on {request.iif}" if request.iif else "on every link"
    if not any(found.values()):
        cause = f"forwarding is off {where}, and bpf_fib_lookup() answers only for a router"
        raise LabError(cause, "kbench changes nothing: run it on a router, or name one's --netns.")
    for family in (family for family, iif in found.items() if not iif):
        ui.say(f"Leaving out {family.title}: its forwarding is off {where}.")
    return {family: iif for family, iif in found.items() if iif}


def _records(request: Request, kernel: str, cpu: int) -> Iterator[tuple[Record, str]]:
    """With the digest of its routes. Out of time, it keeps the figures that it has."""
    pace = _Pace(request.limit_s)
    for family, iif in _measurable(request).items():
        routes = RouteSet.empty(family)
        values: list[Value] = []
        (load := machine.Load([cpu])).start()
        try:
            if len(routes := held.routes(family, pace)):
                values += _of_the_table(family)
                for value in _lookups(request, routes, iif, pace):
                    values.append(value)
        except _OutOfTime:
            ui.warn(
                f"{family.title} is cut short at {request.limit_s} s, which --time-limit raises"
            )
        load.stop()
        if values:
            record = Record(
                scenario=SCENARIO,
                family=family.name,
                table=f"netns {request.netns}" if request.netns else "this machine's",
                routes=len(routes),
                params=Params(),
                kernel=kernel,
                boot=0,
                sitting=SCENARIO,
                time=datetime.now(UTC).isoformat(timespec="seconds"),
                answers_checked=0,
                load=load.shares(),
                values=values,
            )
            yield record, routes.digest()


def measure(request: Request) -> Path:
    """Returns the run's folder. This process stays on one CPU, and in the namespace."""
    if reason := packages.unsupported():
        raise LabError(reason, packages.ELSEWHERE)
    if cpus.emulated():
        raise LabError("this machine's CPU is emulated, so no time is real", "Use real hardware.")
    kernel, cpu = Running.here().describe(), cpus.first(request.cpu)
    manifest = session.begun(
        EngineFacts("host", NS, "", shared=True),
        cpu,
        request.seed,
        patterns={one.name: one.digest for one in request.patterns},
        levels={one.name: one.level for one in bpf.FUNCTIONS},
        kernels=[kernel],
        plan=datetime.now(UTC).isoformat(),  # a table that lives is never measured in two sittings
    )
    folder = request.output or store.new_folder(session.home(), manifest)
    store.require_resumable(folder, manifest)
    os.sched_setaffinity(0, [cpu])
    Path("/proc/self/oom_score_adj").write_text("1000")  # so that no routing daemon goes first
    with _explained():
        system.require_support()
        if request.netns:
            _enter(request.netns)
        found = list(_records(request, kernel.label, cpu))
    if not found:
        raise LabError("no route of the main table was measured", "Name another --netns.")
    with store.writer(folder, manifest) as run:
        for record, digest in found:
            run.append(record, digest, "")
        run.finish({}, True, {})
    return folder
