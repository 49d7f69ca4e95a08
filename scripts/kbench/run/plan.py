"""The points of a run, from the user's options. All bad input shows here, before any build."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from kbench import ui
from kbench.engines.base import ONE_CPU, Parallelism
from kbench.errors import InputError, LabError
from kbench.host import packages, paths
from kbench.network import inventory
from kbench.results.records import SYNTHETIC, Params, RouterFacts
from kbench.results.summary import MIN_BOOTS
from kbench.routes import patterns
from kbench.routes.addresses import FAMILIES
from kbench.routes.patterns import Pattern
from kbench.routes.readers import read
from kbench.routes.readers.collector import Table
from kbench.routes.routeset import MAX_ROUTES, RouteSet
from kbench.run import limits
from kbench.scenarios import catalogue, definitions, routers
from kbench.scenarios.catalogue import COMPARED_ROUNDS, DEFAULT_SEED, Given, Scenario
from kbench.scenarios.point import Point
from kbench.scenarios.script_files import ScriptFiles
from kbench.scenarios.sizes import ALL, SUITE, parse_density, parse_share, parse_size
from kbench.workloads import functions, registry
from kbench.workloads.base import SCRIPT, SETUP, Parameters
from kbench.workloads.flows import DIRECTION, IN, OUT
from kbench.workloads.lookups import Lookups
from kbench.workloads.packets import PACKET
from kbench.workloads.router import WHAT_IF

# The lookups whose answers a counted run checks in each family. With so many, a fault in 1 of
# 100,000 lookups goes unseen once in 22,000 runs.
_CHECKED_LOOKUPS = 1_000_000
_EVERY_COUNT_UP_TO = 8  # readers = "all" takes each number up to this, and then powers of two
_NO_TRAFFIC = (
    "It needs a link that forwards and has hosts behind it, and a route from there to a gateway "
    "or a tunnel on another link. If packets turn back on one link, name that as iif."
)


@dataclass(frozen=True)
class Options:
    """The options as the user typed them. For an empty one, the scenario or the suite decides."""

    scenarios: Sequence[str] = ()
    suite: str = ""
    routes: Sequence[str] = ()
    sizes: str = ""
    densities: str = ""
    patterns: str = ""
    functions: str = ""
    seed: int = DEFAULT_SEED
    setup: str = ""
    script: str = ""
    what_ifs: str = ""
    like: str = ""  # a suite whose scenarios and sizes replace those of `suite`

    @property
    def given(self) -> Given:
        """Return what these options add to each scenario."""
        typed = {SETUP: self.setup, SCRIPT: self.script}
        scripts = {key: str(paths.typed(file).absolute()) for key, file in typed.items() if file}
        about_routes = bool(self.routes or self.functions or self.patterns)
        return Given(scripts, about_routes, tuple(_words(self.what_ifs)))


@dataclass(frozen=True)
class Plan:
    """The points to measure, and how many rounds of them a timed engine makes."""

    points: list[Point]
    tables: list[Table]
    seed: int
    suite: str
    rounds: int = 1  # with one kernel
    compared_rounds: int = COMPARED_ROUNDS  # with several kernels
    routers: dict[str, RouterFacts] = field(default_factory=dict)

    @property
    def config(self) -> tuple[str, ...]:
        """Return the kernel's options that the scenarios need."""
        return tuple(sorted({option for point in self.points for option in point.scenario.config}))

    @property
    def patterns(self) -> dict[str, Pattern]:
        return {pattern.name: pattern for point in self.points for pattern in point.patterns}


def _words(text: str) -> list[str]:
    """Split an option at its commas, and drop repeated and empty words."""
    return list(dict.fromkeys(word.strip() for word in text.split(",") if word.strip()))


def _require_distinct(names: list[str], what: str) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two {what} would be called {twice[0]} in the results", "Rename one.")


def _too_few(table: Table, of: Scenario, size: int) -> InputError:
    whole = len(table.routes[of.family.name])
    return InputError(
        f"{table.name} has {whole:,} {of.family.title} routes, fewer than {size:,}",
        "Ask for fewer, or for the size all; or measure only the other family.",
    )


class _Planner:
    """Expands scenarios into points. Its methods take a scenario, for one family, as `of`."""

    def __init__(
        self, options: Options, default_suite: str, parallelism: Parallelism, timed: bool
    ) -> None:
        self._options, self._parallelism, self._timed = options, parallelism, timed
        self.suite = catalogue.suite(options.suite or default_suite)
        if options.like:
            like = catalogue.suite(options.like)
            shape = ("scenarios", "sizes", "whole", "densities", "counted")
            self.suite = replace(self.suite, **{key: getattr(like, key) for key in shape})
        self._read = functools.cache(self._read_files)
        self._pattern = functools.cache(patterns.pattern)
        self._gaps: dict[str, InputError] = {}
        self.routers = routers.Routers()

    def _read_files(self, *files: str) -> Table:
        """Read the files as one router's table, with their routes merged."""
        parts = [read.table(file) for file in files]
        merged: dict[str, RouteSet] = parts[0].routes
        if parts[1:]:
            columns = {name: [part.routes[name] for part in parts] for name in FAMILIES}
            merged = {n: functools.reduce(operator.add, c).distinct() for n, c in columns.items()}
        if self.suite.no_default:
            merged = {name: routes[routes.lengths > 0] for name, routes in merged.items()}
        return replace(parts[0], name="+".join(part.name for part in parts), routes=merged)

    def _leave_out(self, cause: str, remedy: str) -> None:
        """Note why a part of the scenario gets no point, for `points` to report."""
        self._gaps.setdefault(cause, InputError(cause, remedy))

    def _tables(self, of: Scenario) -> Sequence[Table | None]:
        """Return the tables to take the routes from. None stands for generated routes."""
        if of.snapshot:
            if self._options.routes:
                raise InputError("a snapshot brings its own routes", "Drop --routes.")
            if not (saved := self.routers.saved(of)):
                cause = f"the router forwards no {of.family.title}"
                self._leave_out(cause, _NO_TRAFFIC)
            return [routers.table(saved)] if saved else []
        if of.generator or not (of.routes or self._options.routes):
            return [None]
        tables = [self._read(file) for file in self._options.routes]
        _require_distinct([SYNTHETIC, *(table.name for table in tables)], "tables")
        tables = tables or [self._read(*(str(of.beside(file)) for file in of.routes))]
        if not (usable := [table for table in tables if len(table.routes[of.family.name])]):
            given = " or ".join(table.name for table in tables)
            self._leave_out(
                f"there is no {of.family.title} route in {given}", "Give a file with some."
            )
        return usable

    def _sizes(self, of: Scenario, table: Table | None) -> list[int]:
        """Return the numbers of routes: those of --sizes, or else the scenario's and suite's."""
        whole = len(table.routes[of.family.name]) if table else catalogue.whole_size(of)
        if words := _words(self._options.sizes):
            shares = {parse_share(word, whole) for word in words if word.endswith("%")}
            words = [str(whole) if w.lower() == ALL else w for w in words if not w.endswith("%")]
            sizes = set(map(parse_size, words))
            if table and max(sizes, default=0) > whole:
                raise _too_few(table, of, max(sizes))
            return sorted(sizes | shares)
        named = {ALL: whole, "article": of.article_size}
        wanted = {named[s] if isinstance(s, str) else s for s in of.sizes if s != SUITE}
        if table and max(wanted, default=0) > whole:
            if of.file:
                raise _too_few(table, of, max(wanted))
            ui.warn(f"{_too_few(table, of, max(wanted)).cause}, so {of.name} measures those")
        largest = min(whole, MAX_ROUTES) if table else MAX_ROUTES
        if table and whole > MAX_ROUTES:
            ui.warn(f"{table.name} has over {MAX_ROUTES:,} routes: only excerpts are measured")
        if SUITE in of.sizes:  # the suite's sizes are cut down to the table's, with no warning
            suites = list(self.suite.sizes)
            if self.suite.whole and not of.generator:
                suites.append(ALL)
            if not self._timed and of.name in self.suite.counted:
                suites.append(self.suite.counted[of.name])
            most = self.suite.largest.get(of.name, MAX_ROUTES)
            wanted |= {min(named[s] if isinstance(s, str) else s, most) for s in suites}
        return sorted({min(size, largest) for size in wanted})

    def _densities(self, of: Scenario) -> Sequence[float | None]:
        if not of.densities:
            return [None]
        asked = [parse_density(w, of.name, of.densities) for w in _words(self._options.densities)]
        shared = [d for d in of.densities if SUITE in of.sizes and d in self.suite.densities]
        return asked or shared or of.densities

    def _patterns(self, of: Scenario) -> list[Pattern]:
        # The path of a trace is relative to the scenario's file.
        parts = (word.partition(":") for word in of.pattern)
        of_scenario = [
            f"{kind}:{of.beside(file)}" if file else kind + colon for kind, colon, file in parts
        ]
        words = _words(self._options.patterns) or of_scenario or [self.suite.pattern]
        owner = of.name if of.file else ""
        drawn = [self._pattern(word).within(of.scan_range, owner) for word in words]
        _require_distinct([pattern.name for pattern in drawn], "patterns")
        return drawn

    def _functions(self, of: Scenario, case: Params) -> list[functions.Function]:
        """Return the kernel functions to measure, without those that cannot show this case."""
        if not (words := _words(self._options.functions) or of.function):
            ecmp = any(other.get("paths", 1) != 1 or "repair" in other for other in of.cases)
            return [functions.default(of.family, case, picks_path=ecmp)]
        if not (asked := functions.chosen(registry.FUNCTIONS, words, of.family)):
            self._leave_out(f"--function names none for {of.family.title}", "Add its own.")
        for obstacle in filter(None, (function.obstacle(case) for function in asked)):
            self._leave_out(obstacle.cause, obstacle.remedy)
        return [function for function in asked if not function.obstacle(case)]

    def _directed(self, of: Scenario, case: Params) -> list[functions.Function]:
        """Return the case's functions. Inbound traffic can be measured only as whole packets."""
        asked = self._functions(of, case)
        if case.get(DIRECTION) != IN:
            return asked
        packets = [function for function in asked if function.level == PACKET]
        if asked and not packets and Params(case, direction=OUT) not in of.cases:
            self._leave_out(f"the direction {IN} is of whole packets", "Use --function packet.")
        return packets

    def _cases(self, of: Scenario) -> Iterator[tuple[Params, int]]:
        """Yield each case that the engine can run, with the CPUs that it needs."""
        cpus, in_turn = self._parallelism.cpus, self._parallelism.readers_in_turn
        most = max(cpus, in_turn)
        each_up_to = 0 if in_turn else _EVERY_COUNT_UP_TO
        counts = [n for n in range(1, most) if n <= each_up_to or n.bit_count() == 1]
        for written in of.cases:
            every = written.get("readers") == ALL
            for case in (
                [Params(written, readers=n) for n in [*counts, most]] if every else [written]
            ):
                workloads = registry.of(
                    Parameters(
                        family=of.family,
                        case=case,
                        named=of.operation,
                        is_of_snapshot=bool(of.snapshot),
                    )
                )
                for conflict in filter(None, (workload.conflict() for workload in workloads)):
                    raise conflict
                needed = max(workload.cpus for workload in workloads)
                only_reads = "churn" not in case and all(
                    workload.cpus == 1 or isinstance(workload, Lookups) for workload in workloads
                )
                if "writer" in case and self._timed:
                    cause = "a writer that takes turns is only counted"
                    self._leave_out(cause, "Use --engine icount, or the key churn.")
                elif needed <= cpus or (needed <= in_turn and only_reads):
                    yield case, needed
                else:
                    cause = f"what needs more than {inventory.counted(cpus, 'real parallel CPU')}"
                    self._leave_out(f"{cause}: {self._parallelism.limit}", self._parallelism.remedy)

    def _points_of(self, of: Scenario) -> Iterator[Point]:
        drawn, samples = self._patterns(of), of.samples or self.suite.samples
        cases = dict(self._cases(of))
        # All the cases get the same number of CPUs, since a kernel with one never waits for RCU.
        shared: dict[str, Any] = {"cpus": max(cases.values(), default=1), "samples": samples}
        shared |= {"scenario": of, "family": of.family, "named": of.operation, "patterns": drawn}
        shared |= {"most_destinations": self.suite.destinations, "time_limit": of.time_limit}
        shared |= {"is_of_snapshot": bool(of.snapshot)}
        files, seed = ScriptFiles(of), self._options.seed
        usable = [(case, asked) for case in cases if (asked := self._directed(of, case))]
        for table in self._tables(of) if usable else ():
            sizes = self._sizes(of, table)
            whole = len(table.routes[of.family.name]) if table else 0
            for density in self._densities(of):
                for size in sizes:
                    sized_table = table and catalogue.grown(table, of, size, seed)
                    for written, asked in usable:
                        case, scripts = files.of_case(written)
                        if WHAT_IF in case and size != (whole if whole in sizes else sizes[-1]):
                            continue  # a what-if changes one thing, so it is measured at one size
                        router = (
                            self.routers.at_point(of, case, sized_table, size, seed)
                            if sized_table and of.snapshot
                            else None
                        )
                        yield Point(
                            size=size,
                            density=density,
                            table=sized_table,
                            case=case,
                            scripts=scripts,
                            router=router,
                            functions=asked,
                            **shared,
                        )

    def _measurable(self, points: Iterator[Point]) -> list[Point]:
        kept = {}
        for asked in points:
            point = limits.scaled_down(asked) if self._options.sizes else asked
            if refusal := limits.refusal(point, self._options.seed):
                self._leave_out(refusal.cause, refusal.remedy)
            else:
                kept[point.point_key] = point
        return list(kept.values())

    def points(self, halves: list[Scenario]) -> list[Point]:
        """Plan the points of one scenario, which comes as one half for each family.

        Report what is left out. Raise if nothing remains of a scenario that the user named.
        """
        name, file = halves[0].name, halves[0].file
        self._gaps = {}
        with definitions.located(str(file)) if file and file.name else nullcontext():
            points = self._measurable(p for half in halves for p in self._points_of(half))
        for gap in self._gaps.values():
            if not points and (self._options.scenarios or file):
                raise InputError(f"{name} cannot be measured: {gap.cause}", gap.remedy)
            what = f"part of {name}" if points else name
            ui.say(f"Leaving out {what}: {gap.cause}. {gap.remedy}")
        return points


def _require_programs(points: list[Point]) -> None:
    """Raise if this machine lacks a program that a lab needs to load a snapshot's firewall."""
    parts = (part for point in points if point.router for part in point.router.firewall.parts)
    if needs := packages.missing({part.tool.package for part in parts}):
        names = ", ".join(need.probe for need in needs)
        raise LabError(f"the snapshot's firewall needs {names}", packages.remedy(needs))


def merged(first: Plan, second: Plan) -> Plan:
    names = [{point.scenario.name for point in each.points} for each in (first, second)]
    _require_distinct([*names[0], *names[1]], "scenarios")
    return replace(
        first,
        points=first.points + second.points,
        tables=first.tables + second.tables,
        routers=first.routers | second.routers,
    )


def with_extra_lookups(points: list[Point]) -> list[Point]:
    """Add lookups to the points, so that a counted run checks _CHECKED_LOOKUPS in each family.

    Each point already looks its destinations up twice, which counts towards its share.
    """
    counts = Counter(point.family.name for point in points)
    share = {family: _CHECKED_LOOKUPS // count for family, count in counts.items()}
    usual = {p: 2 * (p.most_destinations or patterns.MIN_DESTINATIONS) for p in points}
    return [replace(p, extra_lookups=max(share[p.family.name] - usual[p], 0)) for p in points]


def plan(
    options: Options, default_suite: str, parallelism: Parallelism = ONE_CPU, timed: bool = True
) -> Plan:
    """Return the plan that the options ask for, or raise InputError."""
    planner = _Planner(options, default_suite, parallelism, timed)
    chosen: dict[tuple[str, Any], dict[str, Scenario]] = {}
    brief, given = not timed or planner.suite.name == "verdict", options.given
    if given.scripts and not (options.scenarios or options.suite):
        scenarios = catalogue.of_scripts(given)
    else:
        words = options.scenarios or planner.suite.scenarios
        scenarios = [half for word in words for half in catalogue.named(word, brief, given)]
    for half in scenarios:
        chosen.setdefault((half.name, half.file), {})[half.family.name] = half
    _require_distinct([name for name, _ in chosen], "scenarios")
    if options.routes and all(of.generator for halves in chosen.values() for of in halves.values()):
        raise InputError("no scenario named uses --routes", "Name ipv4-full or ipv6-full.")
    points = [point for halves in chosen.values() for point in planner.points([*halves.values()])]
    if not points:
        raise InputError("nothing is left to measure", "See what was left out, above.")
    _require_programs(points)
    points = with_extra_lookups(points)
    tables = dict.fromkeys(point.table for point in points if point.table and not point.router)
    suite, facts = planner.suite, planner.routers.facts()
    rounds = 1 if options.scenarios or options.sizes or given.scripts else suite.rounds
    return Plan(
        points,
        list(tables),
        options.seed,
        suite.name,
        MIN_BOOTS if facts else rounds,  # a router's page gives intervals
        MIN_BOOTS if facts else COMPARED_ROUNDS if options.sizes else suite.compared_rounds,
        facts,
    )
