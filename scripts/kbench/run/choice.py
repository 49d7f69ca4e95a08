"""Choosing the points that reach a patch's code, from the coverage that was measured for each."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from kbench.engines.base import Parallelism
from kbench.errors import InputError
from kbench.host import paths
from kbench.kernel import kconfig
from kbench.kernel.source_diff import MAX_FILES
from kbench.kernel.spec import Spec
from kbench.kernel.symbols import function_of
from kbench.results.kernel_releases import version_order
from kbench.results.records import REMOVED, CodeChange, PointKey
from kbench.routes.addresses import FAMILIES
from kbench.run import plan
from kbench.scenarios import definitions
from kbench.scenarios.point import Point

SCENARIOS, COVERAGE = paths.ROUTES / "check.toml", paths.ROUTES / "coverage.json"


class Coverage(msgspec.Struct, frozen=True):
    """The points that enter each function, by its file: a bit for each, in hexadecimal."""

    release: str  # of the kernel that was measured
    points: list[str]
    files: dict[str, dict[str, str]]

    def entering(self, bits: str) -> set[str]:
        return {point for n, point in enumerate(self.points) if int(bits, 16) >> n & 1}

    def of_file(self, file: str) -> list[set[str]]:
        return list(map(self.entering, self.files.get(file, {}).values()))

    def of_function(self, function: str) -> set[str]:
        found = (own[function] for own in self.files.values() if function in own)
        return {point for bits in found for point in self.entering(bits)}


@functools.cache
def coverage() -> Coverage:
    return msgspec.json.decode(COVERAGE.read_bytes(), type=Coverage)


def name(point: PointKey) -> str:
    return f"{point.family} with {point.scenario}"


@functools.cache
def _plain_scenarios() -> list[str]:
    return list(definitions.read(SCENARIOS))[: len(FAMILIES)]


def is_plain(point: PointKey) -> bool:
    return point.scenario in _plain_scenarios()


def _is_fixed(point: Point) -> bool:
    """Return whether a point is measured whatever the patch: a plain one, or the user's."""
    return point.scenario.file != SCENARIOS or is_plain(point.point_key)


def offered(parallelism: Parallelism, own: plan.Options | None = None) -> plan.Plan:
    """Return the points to choose from, followed by those that the user asks for."""
    built_in = plan.plan(plan.Options([str(SCENARIOS)]), "check", parallelism, False)
    if not own:
        return built_in
    users = plan.plan(own, "check", parallelism, False)
    taken = {point.scenario.name for point in built_in.points}
    points = [
        replace(point, scenario=replace(point.scenario, name=f"your {point.scenario.name}"))
        if point.scenario.name in taken
        else point
        for point in users.points
    ]
    return plan.merged(built_in, replace(users, points=points))


def within_config(whole: plan.Plan, spec: Spec) -> plan.Plan:
    """Leave out the offered points that would need a kernel with further options."""
    has = {name for name, wish in kconfig.wanted(spec, "x86_64").items() if wish.value == "y"}
    has.update(*(point.scenario.config for point in whole.points if _is_fixed(point)))
    return replace(whole, points=[p for p in whole.points if has.issuperset(p.scenario.config)])


def require_patches(code: list[CodeChange], kernels: int) -> None:
    """Raise if two kernels are too far apart for their code to have been compared."""
    if len(code) < kernels - 1:
        cause = f"that changes over {MAX_FILES:,} files, which is the limit"
        raise InputError(cause, "Compare two versions with `kbench run --kernel A --kernel B`.")


def _checked(point: Point, changes: list[CodeChange]) -> Point:
    """Give a plain point the lookups that seek a rare fault, if the patch may touch its family."""
    others = tuple(f"net/{family}/" for family in FAMILIES if family != point.family.name)
    is_touched = any(not file.startswith(others) for change in changes for file in change.objects)
    if is_plain(point.point_key) and is_touched:
        return plan.with_extra_lookups([point])[0]
    return replace(point, extra_lookups=0)


def _changed(change: CodeChange) -> Iterator[tuple[str, str]]:
    """Yield each changed function, with a changed place in it."""
    yield from ((f, place) for f, places in change.functions.items() for place in places)
    yield from ((function_of(symbol), symbol) for symbol in change.symbols)


def _entering(function: str, place: str, change: CodeChange, release: str) -> set[str]:
    """Return the points to try. Another series may have renamed the function, so try its file's."""
    if points := coverage().of_function(function):
        return points
    if version_order(release)[0][:2] == version_order(coverage().release)[0][:2]:
        return set()
    file, colon, _ = place.removeprefix(REMOVED).partition(":")
    files = [file] if colon else [str(Path(name).with_suffix(".c")) for name in change.objects]
    return {point for own in files for points in coverage().of_file(own) for point in points}


def reaching(points: list[Point], code: list[CodeChange], release: str) -> list[Point]:
    """Return every point that enters a changed function, with those that are always measured.

    A line that costs nothing in one point can be dear in another, so no point stands for others.
    """
    if not any(change.changes_code for change in code):
        return []
    wanted = {
        point
        for change in code
        for function, place in _changed(change)
        for point in _entering(function, place, change, release)
    }
    chosen = (point for point in points if _is_fixed(point) or name(point.point_key) in wanted)
    return [_checked(point, code) for point in chosen]
