"""Why a point cannot be measured, as far as that can be known before any build."""

import functools
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kbench.engines.base import LEAST_MEMORY_MIB
from kbench.errors import InputError
from kbench.host import cpus
from kbench.results.records import NO_TABLE, Params
from kbench.routes import patterns
from kbench.routes.generators import GENERATORS
from kbench.scenarios.point import Point
from kbench.workloads import registry, table

_LAB_SHARE = 0.5  # of this machine's memory: the default size of /dev/shm, where uml keeps its own


def _cgroup_limits() -> Iterator[int]:
    """Read the memory limits of this process's cgroup, and of each above it."""
    listing = cpus.ROOT / "proc/self/cgroup"  # which a kernel without cgroups lacks
    cgroup = listing.read_text().partition("0::/")[2].strip() if listing.exists() else ""
    for folder in (Path(cgroup), *Path(cgroup).parents):
        file = cpus.ROOT / "sys/fs/cgroup" / folder / "memory.max"
        if file.exists() and (text := file.read_text().strip()) != "max":
            yield int(text)


def memory_bytes() -> int:
    """Return the memory that the labs alive at one time may take together."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(_LAB_SHARE * min([machine, *_cgroup_limits()]))


def lab_bytes(point: Point, destinations: int) -> int:
    """Return a lab's memory: for routes, their messages, destinations and answers."""
    return (LEAST_MEMORY_MIB << 20) + point.memory_bytes + 150 * destinations


def _memory_refusal(point: Point) -> InputError | None:
    """Refuse a point whose paths or copies of routes do not fit. MAX_ROUTES bounds a plain one."""
    limit = memory_bytes()
    if not (point.case or point.named or point.router) or point.memory_bytes <= limit:
        return None
    extras = str(point.point_key.params) or ", ".join(point.named) or "their paths"
    most = point.size * limit // point.memory_bytes
    return InputError(
        f"{point.size:,} {point.scenario.family.title} routes with {extras} need "
        f"up to {point.memory_bytes / 2**30:,.1f} GiB, and a lab may have {limit / 2**30:.1f}: "
        "half of this machine's memory",
        f"Ask for fewer paths or copies, or for about {most:,.0f} routes at most.",
    )


def scaled_down(point: Point) -> Point:
    """Shrink a scenario's VRFs with its route set, as --sizes does."""
    too_many = point.number("vrf_routes") > point.size
    return replace(point, case=Params(point.case, vrf_routes=point.size)) if too_many else point


def _routes_refusal(point: Point, seed: int) -> InputError | None:
    """Refuse a point whose routes cannot be generated, or cannot be looked up."""
    if name := point.scenario.generator:
        GENERATORS[name].require_room(point.size, point.density or 1)
    if not point.table or point.router:
        return None
    routes = point.routes(seed)
    # A sample nearly always has a route that can be looked up, so try that before the whole set.
    for some in (routes[:: max(len(routes) // 100, 1)], routes):
        if len(table.answerable(point, patterns.cover(some, seed))):
            return None
    return InputError(
        f"no {point.scenario.family.title} route of the {point.size:,} from {point.table.name} can "
        "be looked up, since Linux answers for loopback, multicast and link-local addresses itself",
        "Give a table with unicast routes, or a larger size.",
    )


def refusal(point: Point, seed: int) -> InputError | None:
    """Return the first reason why the point cannot be measured, or None if it can."""
    routes = functools.partial(point.routes, seed)
    of_workloads = (workload.refusal(routes, seed) for workload in registry.of(point))
    if point.point_key.table == NO_TABLE:  # whose size its workloads limit, and not its routes
        return next(filter(None, of_workloads), None) or _memory_refusal(point)
    return (
        _memory_refusal(point)
        or _routes_refusal(point, seed)
        or next(filter(None, of_workloads), None)
    )
