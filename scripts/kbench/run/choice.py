"""Choosing the points that reach a patch's code, from the coverage that was measured for each."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from kbench.engines.base import Parallelism
from kbench.host import paths
from kbench.kernel.spec import Spec
from kbench.kernel.symbols import function_of
from kbench.results.kernel_releases import version_order
from kbench.results.records import REMOVED, CodeChange, Manifest, PointKey, Record
from kbench.routes.addresses import FAMILIES
from kbench.run import plan
from kbench.scenarios import definitions
from kbench.scenarios.point import Point

SCENARIOS, COVERAGE = paths.ROUTES / "check.toml", paths.ROUTES / "coverage.json"


class Coverage(msgspec.Struct, frozen=True):
    """The points that reach each function, by its file. Plain points may reach others as well.

    The first point shows the function best, and each further one runs more of its lines.
    """

    release: str  # of the kernel that was measured
    files: dict[str, dict[str, list[str]]]


@functools.cache
def coverage() -> Coverage:
    return msgspec.json.decode(COVERAGE.read_bytes(), type=Coverage)


@functools.cache
def _by_function() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for functions in coverage().files.values():
        for function, points in functions.items():
            found.setdefault(function, []).extend(points)
    return found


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
    both = filter(None, (plan.Options([str(SCENARIOS)]), own))
    return functools.reduce(plan.merged, (plan.plan(o, "check", parallelism, False) for o in both))


def within_config(whole: plan.Plan, spec: Spec) -> plan.Plan:
    """Leave out the offered points that would need a kernel with further options."""
    has = {name for name, value in spec.options.items() if value == "y"}
    has.update(*(point.scenario.config for point in whole.points if _is_fixed(point)))
    return replace(whole, points=[p for p in whole.points if has.issuperset(p.scenario.config)])


def needs_config(whole: plan.Plan, asked: plan.Plan, manifest: Manifest) -> bool:
    """Return whether the changed code is best reached by a point that `asked` leaves out."""
    absent = {name(point.point_key) for point in set(whole.points) - set(asked.points)}
    for change in manifest.code:
        files = (coverage().files.get(place, {}) for place in change.unbuilt)
        reaching = [points for functions in files for points in functions.values()]
        # Lines under an #if, whose file is built.
        lines = (set(options) for place, options in change.unbuilt.items() if ":" in place)
        if any(options <= {f"{name}=y" for name in whole.config} for options in lines):
            return True
        reaching += [_by_function()[f] for f, _ in _wanted(change) if f in _by_function()]
        if any(points[0] in absent for points in reaching):
            return True
    return False


def _checked(point: Point, changes: list[CodeChange]) -> Point:
    """Give a plain point the lookups that seek a rare fault, if the patch may touch its family."""
    others = tuple(f"net/{family}/" for family in FAMILIES if family != point.family.name)
    is_touched = any(not file.startswith(others) for change in changes for file in change.objects)
    if is_plain(point.point_key) and is_touched:
        return plan.with_extra_lookups([point])[0]
    return replace(point, extra_lookups=0)


def _wanted(change: CodeChange) -> Iterator[tuple[str, str]]:
    """Yield each changed place, after the function that holds it."""
    yield from ((f, place) for f, places in change.functions.items() for place in places)
    yield from ((function_of(user), user) for users in change.data.values() for user in users)


def _reaching(function: str, place: str, change: CodeChange, release: str) -> list[str]:
    """Return the points to try. Another series may have renamed the function, so try its file's."""
    if function in _by_function():
        return _by_function()[function]
    if version_order(release)[0][:2] == version_order(coverage().release)[0][:2]:
        return []
    file, colon, _ = place.removeprefix(REMOVED).partition(":")
    files = [file] if colon else [str(Path(name).with_suffix(".c")) for name in change.objects]
    return [p for own in files for points in coverage().files.get(own, {}).values() for p in points]


def stages(points: list[Point], manifest: Manifest, stored: list[Record]) -> Iterator[list[Point]]:
    """Yield the points that should reach the changed code, and then others for what they missed.

    `stored` must have the boots of the first stage by the time that the second is asked for.
    """
    points = [_checked(point, manifest.code) for point in points]
    functions = {function for change in manifest.code for function, _ in _wanted(change)}
    best = {_by_function()[function][0] for function in functions & _by_function().keys()}
    first = [point for point in points if _is_fixed(point) or name(point.point_key) in best]
    yield first
    further = set()
    for change in manifest.code:
        own = (record for record in stored if record.kernel in (change.base, change.kernel))
        ran = {p for record in own for p, share in (record.ran or {}).items() if share == 1}
        for function, place in _wanted(change):
            if place not in ran:
                further.update(_reaching(function, place, change, manifest.kernels[0].release))
    yield [point for point in points if point not in first and name(point.point_key) in further]
