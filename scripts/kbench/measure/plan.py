"""The points of a run, from the user's options. All bad input shows here, before any build."""

import functools
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from kbench import ui
from kbench.engines.base import ONE_CPU, Parallelism
from kbench.errors import InputError
from kbench.instruments.module import FUNCTIONS
from kbench.readers import read
from kbench.readers.collector import Table
from kbench.records import Params
from kbench.routes.addresses import FAMILIES
from kbench.routes.routeset import MAX_ROUTES, RouteSet
from kbench.scenarios import catalogue, definitions, functions, patterns
from kbench.scenarios.catalogue import DEFAULT_SEED, SYNTHETIC, Scenario
from kbench.scenarios.patterns import Pattern
from kbench.scenarios.point import Point
from kbench.scenarios.setup import Setup
from kbench.scenarios.sizes import ALL, SUITE, parse_density, parse_size

_LAB_SHARE = 0.5  # of this machine's memory: the default size of /dev/shm, where uml keeps its own
_EVERY_COUNT_UP_TO = 8  # readers; beyond, powers of two


@dataclass(frozen=True)
class Options:
    """As typed. Empty means the scenario's choice, or else the suite's."""

    scenarios: Sequence[str] = ()
    suite: str = ""
    routes: Sequence[str] = ()
    sizes: str = ""
    densities: str = ""
    patterns: str = ""
    functions: str = ""
    seed: int = DEFAULT_SEED


@dataclass(frozen=True)
class Plan:
    points: list[Point]
    tables: list[Table]
    seed: int
    suite: str

    @property
    def patterns(self) -> dict[str, Pattern]:
        return {pattern.name: pattern for point in self.points for pattern in point.patterns}


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip() for word in text.split(",") if word.strip()))


def _require_distinct(names: list[str], what: str) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two {what} would be called {twice[0]} in the results", "Rename one.")


def _memory_refusal(point: Point) -> InputError | None:
    """For a point that multiplies its routes. A plain table is bounded by MAX_ROUTES."""
    limit = _LAB_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if not point.case or point.memory_bytes <= limit:
        return None
    most = point.size * limit // point.memory_bytes
    return InputError(
        f"{point.size:,} {point.scenario.family.title} routes with {point.place.params} need "
        f"up to {point.memory_bytes / 2**30:,.1f} GiB, and a lab may have {limit / 2**30:.1f}: "
        "half of this machine's memory",
        f"Ask for fewer paths or copies, or for about {most:,.0f} routes at most.",
    )


def _vrfs_outgrow(point: Point) -> bool:
    return "vrf_routes" in point.case and point.setup.vrf_routes > point.size


def _scaled_down(point: Point) -> Point:
    """--sizes shrinks a scenario's VRFs with its set."""
    too_many = _vrfs_outgrow(point)
    return replace(point, case=Params(point.case, vrf_routes=point.size)) if too_many else point


def _copies_refusal(point: Point) -> InputError | None:
    if not point.setup.other_tables or not _vrfs_outgrow(point):
        return None
    cause = (
        f"a VRF holds a sample of the set, and vrf_routes is more than its {point.size:,} routes"
    )
    return InputError(cause, "Lower vrf_routes, or ask for a larger size.")


def _exceptions_refusal(point: Point, seed: int) -> InputError | None:
    wanted = point.setup.exceptions
    if not wanted or (found := len(point.exception_places(point.routes(seed), seed))) >= wanted:
        return None
    cause = f"each exception needs a destination, and {point.patterns[0].name} hits {found:,}"
    return InputError(cause, "Ask for fewer, or use --pattern random.")


class _Planner:
    def __init__(self, options: Options, default_suite: str, parallelism: Parallelism) -> None:
        self._options, self._parallelism = options, parallelism
        self.suite = catalogue.suite(options.suite or default_suite)
        self._read = functools.cache(self._read_files)
        self._pattern = functools.cache(patterns.pattern)
        self._gaps: dict[str, InputError] = {}

    def _read_files(self, *files: str) -> Table:
        """Several files are one router's: their routes are merged."""
        parts = [read.table(file) for file in files]
        merged: dict[str, RouteSet] = parts[0].routes
        if parts[1:]:
            columns = {name: [part.routes[name] for part in parts] for name in FAMILIES}
            merged = {n: functools.reduce(operator.add, c).distinct() for n, c in columns.items()}
        if self.suite.no_default:
            merged = {name: routes[routes.lengths > 0] for name, routes in merged.items()}
        return replace(parts[0], name="+".join(part.name for part in parts), routes=merged)

    def _leave_out(self, cause: str, remedy: str) -> None:
        self._gaps.setdefault(cause, InputError(cause, remedy))

    def _tables(self, of: Scenario) -> Sequence[Table | None]:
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
        whole = len(table.routes[of.family.name]) if table else catalogue.whole_size(of)
        if words := _words(self._options.sizes):
            sizes = {parse_size(str(whole) if word.lower() == ALL else word) for word in words}
            if table and max(sizes) > whole:
                raise InputError(
                    f"{table.name} has {whole:,} {of.family.title} routes, "
                    f"fewer than {max(sizes):,}",
                    "Ask for fewer, or for --sizes all; or name only the other family's scenario.",
                )
            return sorted(sizes)
        wanted = [size for size in of.sizes if size != SUITE]
        if SUITE in of.sizes:
            wanted += [*self.suite.sizes, *[ALL] * (self.suite.whole and not of.generator)]
        named = {ALL: whole, "article": of.article_size}
        largest = min(self.suite.largest.get(of.name, MAX_ROUTES), whole if table else MAX_ROUTES)
        if table and whole > MAX_ROUTES:
            ui.warn(f"{table.name} has over {MAX_ROUTES:,} routes: only excerpts are measured")
        return sorted({min(named[s] if isinstance(s, str) else s, largest) for s in wanted})

    def _densities(self, of: Scenario) -> Sequence[float | None]:
        if not of.densities:
            return [None]
        asked = [parse_density(w, of.name, of.densities) for w in _words(self._options.densities)]
        shared = [d for d in of.densities if SUITE in of.sizes and d in self.suite.densities]
        return asked or shared or of.densities

    def _patterns(self, of: Scenario) -> list[Pattern]:
        own = [patterns.beside(word, of) for word in of.pattern]
        words = _words(self._options.patterns) or own or [self.suite.pattern]
        drawn = list(map(self._pattern, words))
        _require_distinct([pattern.name for pattern in drawn], "patterns")
        return drawn

    def _functions(self, of: Scenario, setup: Setup) -> list[functions.Function]:
        if not (words := _words(self._options.functions) or of.function):
            ecmp = any(case.get("paths", 1) != 1 for case in of.cases)
            return [functions.default(FUNCTIONS, of.family, setup, picks_path=ecmp)]
        if not (asked := functions.chosen(FUNCTIONS, words, of.family)):
            self._leave_out(f"--function names none for {of.family.title}", "Add its own.")
        if not all(function.reaches(setup) for function in asked):
            self._leave_out("the output path cannot enter a VRF by iif", "Use --function input.")
        return [function for function in asked if function.reaches(setup)]

    def _cases(self, of: Scenario) -> Iterator[Params]:
        cpus = self._parallelism.cpus
        counts = [n for n in range(1, cpus) if n <= _EVERY_COUNT_UP_TO or n.bit_count() == 1]
        for written in of.cases:
            every = written.get("readers") == ALL
            for case in (
                [Params(written, readers=n) for n in [*counts, cpus]] if every else [written]
            ):
                setup = Setup.of(case)
                if conflict := setup.conflict(of.family.name):
                    raise InputError(*conflict)
                if setup.cpus <= cpus:
                    yield case
                else:
                    cause = f"what needs more than {cpus} real parallel CPU{'s' * (cpus > 1)}"
                    self._leave_out(f"{cause}: {self._parallelism.limit}", self._parallelism.remedy)

    def _points_of(self, of: Scenario) -> Iterator[Point]:
        drawn, samples = self._patterns(of), of.samples or self.suite.samples
        cases = list(self._cases(of))
        # One lab for all the cases: a kernel with one CPU online never waits for RCU.
        cpus = max((Setup.of(case).cpus for case in cases), default=1)
        timed = [(case, asked) for case in cases if (asked := self._functions(of, Setup.of(case)))]
        for table in self._tables(of) if timed else ():
            for density in self._densities(of):
                for size in self._sizes(of, table):
                    for case, asked in timed:
                        yield Point(of, size, density, table, case, asked, drawn, samples, cpus)

    def _measurable(self, points: Iterator[Point]) -> list[Point]:
        kept = {}
        for asked in points:
            point = _scaled_down(asked) if self._options.sizes else asked
            refusal = _memory_refusal(point) or _copies_refusal(point)
            if refusal := refusal or _exceptions_refusal(point, self._options.seed):
                self._leave_out(refusal.cause, refusal.remedy)
            else:
                kept[point.place] = point
        return list(kept.values())

    def points(self, halves: list[Scenario]) -> list[Point]:
        """Of one scenario. What cannot be measured is said, and an error if it was all."""
        name, file = halves[0].name, halves[0].file
        self._gaps = {}
        with definitions.located(str(file)) if file else nullcontext():
            points = self._measurable(p for half in halves for p in self._points_of(half))
        for gap in self._gaps.values():
            if not points and self._options.scenarios:
                raise InputError(f"{name} cannot be measured: {gap.cause}", gap.remedy)
            ui.say(f"Leaving out {'part of ' * bool(points)}{name}: {gap.cause}. {gap.remedy}")
        return points


def plan(options: Options, default_suite: str, parallelism: Parallelism = ONE_CPU) -> Plan:
    planner = _Planner(options, default_suite, parallelism)
    chosen: dict[tuple[str, Any], dict[str, Scenario]] = {}
    for word in options.scenarios or planner.suite.scenarios:
        for half in catalogue.named(word):
            chosen.setdefault((half.name, half.file), {})[half.family.name] = half
    _require_distinct([name for name, _ in chosen], "scenarios")
    if options.routes and all(of.generator for halves in chosen.values() for of in halves.values()):
        raise InputError("no scenario named uses --routes", "Name ipv4-full or ipv6-full.")
    points = [point for halves in chosen.values() for point in planner.points([*halves.values()])]
    if not points:
        raise InputError("nothing is left to measure", "See what was left out, above.")
    tables = {id(point.table): point.table for point in points if point.table}
    return Plan(points, list(tables.values()), options.seed, planner.suite.name)
