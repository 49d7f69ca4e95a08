"""The points that `kbench check` offers, and those of them that reach a patch's code."""

import functools
from dataclasses import replace

from kbench.engines.base import Parallelism
from kbench.errors import InputError
from kbench.host import paths
from kbench.kernel import kconfig, objects
from kbench.kernel.image import Kernel
from kbench.kernel.source_diff import MAX_FILES
from kbench.kernel.spec import Spec
from kbench.results.records import CodeChange, Manifest, PointKey
from kbench.routes.addresses import FAMILIES
from kbench.run import coverage, plan
from kbench.run.harness import Harness
from kbench.scenarios import definitions
from kbench.scenarios.catalogue import DEFAULT_SEED
from kbench.scenarios.point import Point

SCENARIOS = paths.ROUTES / "check.toml"


def name(point: PointKey) -> str:
    return f"{point.family} with {point.scenario}"


@functools.cache
def _plain_scenarios() -> list[str]:
    return list(definitions.read(SCENARIOS))[: len(FAMILIES)]


def is_plain(point: PointKey) -> bool:
    """Return whether the point is its family's basic one, which comes first in check.toml."""
    return point.scenario in _plain_scenarios()


def is_users(point: Point) -> bool:
    return point.scenario.file != SCENARIOS


def offered(
    parallelism: Parallelism, users_options: plan.Options | None = None, seed: int = DEFAULT_SEED
) -> plan.Plan:
    """Return the points to choose from, followed by those that the user asks for."""
    with_two = replace(parallelism, readers_in_turn=2)
    built_in = plan.plan(plan.Options([str(SCENARIOS)], seed=seed), "check", with_two, False)
    cpus = max(parallelism.cpus, parallelism.readers_in_turn)  # a kernel that is not SMP has one
    # The plain points make many more lookups, to find a wrong answer that is rare. Those on
    # two CPUs are there for their lookups, and their operations would only repeat others.
    points = [
        plan.with_extra_lookups([point])[0]
        if is_plain(point.point_key)
        else replace(point, extra_lookups=0, only_lookups=point.cpus > 1)
        for point in built_in.points
        if point.cpus <= cpus
    ]
    built_in = replace(built_in, points=points)
    if not users_options:
        return built_in
    users = plan.plan(users_options, "check", parallelism, False)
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
    has.update(*(point.scenario.config for point in whole.points if is_users(point)))
    return replace(whole, points=[p for p in whole.points if has.issuperset(p.scenario.config)])


def require_patches(code: list[CodeChange], kernels: int) -> None:
    """Raise if two kernels are too far apart for their code to have been compared."""
    if len(code) < kernels - 1:
        cause = f"that changes over {MAX_FILES:,} files, which is the limit"
        raise InputError(cause, "Compare two versions with `kbench run --kernel A --kernel B`.")


def _may_touch(family: str, code: list[CodeChange]) -> bool:
    """Return False only if every changed object lies in the other family's folder of net/."""
    others = tuple(f"net/{other}/" for other in FAMILIES if other != family)
    files = [file for change in code for file in change.objects]
    return not files or not all(file.startswith(others) for file in files)


def _changed_symbols(base: Kernel, code: list[CodeChange]) -> set[str]:
    """Return the changed symbols, and every function of the objects of a patch that changes data.

    The data may be a table of function pointers, whose users cannot be told from its name.
    """
    symbols = {symbol for change in code for symbol in change.symbols}
    with_data = {file for change in code if change.data for file in change.objects}
    return symbols.union(objects.defining(base.objects, with_data))


def entered(
    offer: plan.Plan, harness: Harness, base: Kernel, manifest: Manifest
) -> dict[PointKey, set[str]]:
    """Return the symbols of the base kernel that each of kbench's own points enters."""
    built_in = [point for point in offer.points if not is_users(point)]
    return coverage.of(base, replace(offer, points=built_in), harness, manifest)


def reaching(offer: plan.Plan, harness: Harness, base: Kernel, manifest: Manifest) -> list[Point]:
    """Return the points to measure for a patch.

    They are the user's, the plain one of each family that the patch may affect, and every point
    that enters a changed function. A line that costs nothing in one point can cost much in
    another, so no point stands for others.
    """
    if not any(change.changes_code for change in manifest.code):
        return []
    symbols = entered(offer, harness, base, manifest)
    changed = _changed_symbols(base, manifest.code)
    return [
        point
        for point in offer.points
        if is_users(point)
        or not changed.isdisjoint(symbols.get(point.point_key, ()))
        or (is_plain(point.point_key) and _may_touch(point.family.name, manifest.code))
    ]
