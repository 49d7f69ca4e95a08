"""Measuring the table that the running kernel holds now. It changes nothing."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from kbench import ui
from kbench.errors import InputError, LabError
from kbench.host import cpus, packages
from kbench.instruments import shape
from kbench.instruments.base import lookup_value
from kbench.instruments.module import Timer
from kbench.kernel.running import Running
from kbench.linux import LOCAL_TABLE, bpf_lookup, procfs
from kbench.linux import bpf as system
from kbench.network import inventory, rule_lookup
from kbench.network.links import Link, Links
from kbench.network.rule_lookup import Packet
from kbench.network.tables import Kind, Table
from kbench.protocol import Settings
from kbench.results import metrics, store
from kbench.results.kernel_releases import version_order
from kbench.results.records import LIVE, NS, EngineFacts, Params, Record, RouterFacts, Value
from kbench.routes import patterns
from kbench.routes.addresses import FAMILIES, IPV4, IPV6, Bytes, Family
from kbench.routes.patterns import Pattern
from kbench.routes.routeset import RouteSet
from kbench.run import machine, runner
from kbench.scenarios import catalogue
from kbench.this_router import gently, link_dump, paced_dump, route_dump
from kbench.workloads import bpf
from kbench.workloads.lookups import Lookup

_SAMPLES = 8000  # as the module counts them
_LEFT_OUT = {
    Kind.FORWARDS: "",
    Kind.REJECTS: "of type blackhole, unreachable or prohibit",
    Kind.THROWS: "of type throw",
    Kind.NEVER_MATCHES: "dead, or only for some sources or TOS values",
}


@dataclass(frozen=True)
class Request:
    patterns: list[Pattern]
    netns: str
    iif: str
    limit_s: int
    seed: int
    cpu: int | None
    output: Path | None
    vrf: str = ""
    table: int = 0  # that is looked up directly, past the rules


def _entrance(family: Family, links: Links, candidates: list[Link]) -> Link | None:
    """Choose a link that forwards, since bpf_fib_lookup() answers for no other.

    Prefer one outside all VRFs, and then one with a global address.
    """
    folder = Path("/proc/sys/net", family.name, "conf")
    addressed = link_dump.with_global_address(family.af)

    def rank(link: Link) -> tuple[bool, bool]:
        return bool(links.table_of(link)), link.index not in addressed

    for link in sorted(candidates, key=rank):
        if (file := folder / link.name / "forwarding").exists() and int(file.read_text()):
            return link
    return None


def _candidates(request: Request, links: Links) -> list[Link]:
    """Return the links by which the request allows the lookups to enter."""
    if not request.iif:
        found = [link for link in links.values() if links.can_be_entrance(link)]
    elif request.iif in links:
        found = [links[request.iif]]
    else:
        raise InputError(f"there is no link {request.iif!r} here", "`ip link` lists them.")
    if not request.vrf:
        return found
    if members := [link for link in found if links.table_of(link) and link.master == request.vrf]:
        return members
    subject = f"{request.iif} is not" if request.iif else "no link is"
    remedy = "`ip link show vrf NAME` lists a VRF's links."
    raise InputError(f"{subject} in a VRF {request.vrf!r}", remedy)


def _entrances(request: Request, links: Links) -> dict[Family, Link]:
    """Return the link by which the lookups enter, for each family that is forwarded."""
    candidates = _candidates(request, links)
    found = {family: _entrance(family, links, candidates) for family in FAMILIES.values()}
    where = f"on {request.iif}" if request.iif else "on every link that can receive packets"
    if not any(found.values()):
        cause = f"forwarding is off {where}, and bpf_fib_lookup() answers only for a router"
        raise LabError(cause, "kbench changes nothing: run it on a router, or name one's --netns.")
    for family in (family for family, iif in found.items() if not iif):
        ui.say(f"Leaving out {family.title}: its forwarding is off {where}.")
    return {family: iif for family, iif in found.items() if iif}


class _Router:
    """One family's rules and tables, as the lookups of `packet` meet them."""

    def __init__(self, family: Family, packet: Packet, request: Request, pace: gently.Pace) -> None:
        self.family, self.iif, self._seed, self._pace = family, packet.iif, request.seed, pace
        rules = paced_dump.rules(family, pace)
        if request.table:
            self._vrf_table, self._direct = 0, {"table": request.table}
            self._rules = [rule_lookup.Rule(request.table)]
        else:
            self._vrf_table, self._direct = packet.vrf_table, {}
            self._rules = rule_lookup.matching(family, rules, packet)
        self._tables = route_dump.tables(family, pace, census := route_dump.Census())
        self.holds = census.sentence(family, len(rules))
        self.answering = self._answering()
        self.size = sum(len(table.routes) for table in self.answering.values())

    def _answering(self) -> dict[int, Table]:
        """Return the tables that answer for an address in some route or in some rule."""
        tried = {r.table: self._tables[r.table] for r in self._rules if r.table in self._tables}
        sets = [*(table.routes for table in tried.values()), *(r.to for r in self._rules if r.to)]
        if self._vrf_table in tried:  # what it lacks falls through to other tables
            sets = [tried[self._vrf_table].routes]
        cover = patterns.cover(sum(sets, RouteSet.empty(self.family)), self._seed)
        tables, kinds = self._follow(patterns.forwardable(self.family, cover))
        numbers = np.unique(tables[kinds != Kind.DELIVERS])
        return {number: table for number, table in tried.items() if number in numbers}

    def _follow(self, destinations: Bytes) -> tuple[NDArray[np.int64], Bytes]:
        return rule_lookup.follow(self._rules, self._tables, destinations, self._pace)

    def routes(self) -> RouteSet:
        sets = (table.routes for table in self.answering.values())
        return sum(sets, RouteSet.empty(self.family)).distinct()

    def left_out(self) -> dict[str, int]:
        """Count the routes that no lookup can be timed in, but for the machine's own addresses."""
        counts: Counter[str] = Counter()
        for number, table in self._tables.items():
            for kind, reason in _LEFT_OUT.items():
                if number not in self.answering and kind != Kind.NEVER_MATCHES:
                    counts["in tables that did not answer"] += int(np.sum(table.kinds == kind))
                elif reason:
                    counts[reason] += int(np.sum(table.kinds == kind))
        return dict(+counts)

    def shape(self) -> Iterator[Value]:
        """Yield the tree's statistics only where they are those of the routes that are named."""
        if self.family is IPV4 and len(self.answering) == 1:
            yield from shape.values(procfs.ipv4_shape(*self.answering))
        if self.family is IPV6 and self._tables.keys() <= {*self.answering, LOCAL_TABLE}:
            yield from shape.values({"nodes": str(procfs.ipv6_nodes())})
        yield metrics.value("route_slabs", procfs.route_slabs(self.family.name))

    def time(self, pattern: Pattern, routes: RouteSet) -> list[Value]:
        """Time those destinations for which the kernel's answer is the one that the tables give."""
        self._pace()
        (scenario,) = catalogue.named(f"{self.family.name}-full")
        drawn = pattern.within(scenario.scan_range).destinations(routes, self._seed)
        wants_routes = not pattern.times_misses
        if not len(drawn) and not wants_routes:
            return [self.unavailable(pattern, "every address has a route")]
        timed = patterns.forwardable(self.family, drawn)
        tables, kinds = self._follow(timed)
        as_wanted = kinds == (Kind.FORWARDS if wants_routes else Kind.REJECTS)
        kept = as_wanted & (tables != rule_lookup.UNKNOWN)
        whole = 0 if pattern.shuffled else -(-len(timed) // bpf_lookup.MODULES_BATCH)
        settings: Settings = {"iif": self.iif, "count": max(_SAMPLES, whole), **pattern.settings}
        settings |= self._direct
        with bpf_lookup.Probe(self.family.name, settings, self._pace) as probe:
            try:
                hits = bpf_lookup.hits(probe.prepare(timed[kept].tobytes()))
                kept[np.flatnonzero(kept)] = np.frombuffer(hits, np.uint8) == wants_routes
            except bpf_lookup.NothingToTime:
                kept[:] = False
            counts = {"destinations": len(drawn), "measured": int(kept.sum())}
            if reason := patterns.too_few(timed[kept], len(drawn)):
                return [self.unavailable(pattern, reason, **counts)]
            try:
                median, *others = Timer().of_lookup(self.lookup(pattern), probe.measure())
            except bpf_lookup.NothingToTime as error:
                return [self.unavailable(pattern, str(error), **counts)]
        answered = {inventory.table_name(n): int(np.sum(tables[kept] == n)) for n in self.answering}
        causes = {
            patterns.SPECIAL: len(drawn) > len(timed),
            patterns.NO_ROUTE if wants_routes else patterns.ROUTED: bool(np.any(~as_wanted)),
            "get no answer of the helper that the rules explain": bool(np.any(as_wanted & ~kept)),
        }
        reason = ", or ".join(cause for cause, holds in causes.items() if holds)
        tables_used = dict(+Counter(answered)) or None
        return [replace(median, tables=tables_used, reason=reason, **counts), *others]

    def lookup(self, pattern: Pattern) -> Lookup:
        (function,) = (f for f in bpf.FUNCTIONS if f.family == self.family.name)
        return Lookup(function, pattern.name, "", {})

    def unavailable(self, pattern: Pattern, reason: str, **counts: int) -> Value:
        reason = f"{self.family.title}, {pattern.name}: {reason}"
        return lookup_value(self.lookup(pattern), "lookup", None, NS, reason=reason, **counts)


class _Measurement:
    """Collects the records of both families, and the reasons why any figure is missing."""

    def __init__(self, request: Request, kernel: str, cpu: int) -> None:
        self._request, self._kernel, self._cpu = request, kernel, cpu
        self._pace = gently.Pace(request.limit_s)
        self.records: list[tuple[Record, str]] = []  # each with the digest of its routes
        self.holds: list[str] = []
        self.cut: LabError | None = None

    def take(self) -> None:
        links = link_dump.links()
        for family, link in _entrances(self._request, links).items():
            packet = Packet(link.name, links.table_of(link))
            try:
                router = _Router(family, packet, self._request, self._pace)
                self.holds.append(router.holds)
                if router.answering:
                    self._add(router)
                else:
                    ui.say(f"Leaving out {family.title}: no table answers a lookup by {link.name}.")
            except gently.OutOfTime:
                cause = f"the limit of {self._request.limit_s} s cut {family.title} short"
                self.cut = LabError(cause, "Raise --time-limit, or name fewer patterns.")
                return
            except paced_dump.Busy as error:
                self.cut = LabError(
                    str(error),
                    "Run it again when the table is quiet. Or save the routes from your routing "
                    "daemon, and time a copy of them in this kernel with `kbench run "
                    f"{family.name}-full --engine host --function bpf --routes FILE`.",
                )

    def _add(self, router: _Router) -> None:
        """Add the family's record. Out of time, it keeps the figures that it has."""
        netns, routes, values = self._request.netns, router.routes(), list(router.shape())
        waiting = list(self._request.patterns)
        (load := machine.Load([self._cpu])).start()
        try:
            while waiting:
                values += router.time(waiting[0], routes)
                del waiting[0]
        finally:
            load.stop()
            values += [router.unavailable(left, "the time limit came first") for left in waiting]
            tables = "+".join(map(inventory.table_name, router.answering))
            direct = " direct=yes" if self._request.table else ""
            record = Record(
                scenario=LIVE,
                family=router.family.name,
                table=f"netns {netns}" if netns else "this machine's",
                routes=router.size,
                params=Params.parse(f"iif={router.iif} lookup={tables}{direct}"),
                kernel=self._kernel,
                boot=0,
                session=LIVE,
                time=datetime.now(UTC).isoformat(timespec="seconds"),
                answers_checked=0,
                load=load.shares(),
                routes_left_out=router.left_out() or None,
                values=values,
            )
            self.records.append((record, routes.digest()))

    def failure(self) -> LabError | None:
        """Return why the run is cut short, or has no time at all."""
        lookups = [v for record, _ in self.records for v in record.values if v.metric == "lookup"]
        if self.cut or any(value.value is not None for value in lookups):
            return self.cut
        return LabError("no lookup was timed", "Name another --iif, --pattern or --netns.")


def measure(request: Request) -> tuple[Path, LabError | None]:
    """Return the run's folder, and the failure to raise once that is shown.

    This process stays on one CPU, and in the namespace.
    """
    if reason := packages.unsupported():
        raise LabError(reason, packages.ELSEWHERE)
    if cpus.emulated():
        raise LabError("this machine's CPU is emulated, so no time is real", "Use real hardware.")
    kernel, cpu = Running.here().describe(), cpus.first(request.cpu)
    manifest = runner.begun(
        EngineFacts("host", NS, "", shared=True),
        cpu,
        request.seed,
        patterns={pattern.name: pattern.digest for pattern in request.patterns},
        levels={function.name: function.level for function in bpf.FUNCTIONS},
        kernels=[kernel],
        plan=datetime.now(UTC).isoformat(),  # a table that lives is never measured in two sittings
    )
    folder = request.output or store.new_folder(runner.home(), manifest)
    store.require_resumable(folder, manifest)
    os.sched_setaffinity(0, [cpu])
    with gently.entered(request.netns):
        system.require_support()
        if request.table and version_order(kernel.release)[0] < [6, 5]:
            cause = "bpf_fib_lookup() takes a table only since Linux 6.5"
            raise InputError(cause, "Name a link whose rules lead there with --iif, or --vrf.")
        (measurement := _Measurement(request, kernel.label, cpu)).take()
    if (failure := measurement.failure()) and not measurement.records:
        raise failure
    facts = RouterFacts(holds=measurement.holds, release=kernel.release, cpu=manifest.machine.cpu)
    manifest = replace(manifest, routers={LIVE: facts})
    with store.writer(folder, manifest) as run:
        for record, digest in measurement.records:
            run.append(record, digest, "")
        run.finish({}, not measurement.cut, {})
    return folder, failure
