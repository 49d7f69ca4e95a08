"""The kernel memory that a router's routes take in all, over both families and all CPUs."""

import re
from collections.abc import Iterator

from msgspec import structs

from kbench.report.wording import captions, router_facts
from kbench.results.rows import POINT, Row, by, grouped, largest, pick
from kbench.workloads.flows import DIRECTION

_TWO_CACHES = re.compile(r"memory_after_lookups_(fib6_nodes?|ip6_dst_cache)")


def on_cpus(point: list[Row], cpus: int) -> float | None:
    """Estimate the bytes that a table takes once each of `cpus` CPUs has used every route."""
    found = [pick(point, metric=m) for m in ("base_memory", "per_cpu_memory", "memory")]
    if not all(found):
        return None
    base, each, loaded = (float(rows[0].figure) for rows in found)
    # In a small table, the kernel's background can shrink by more than the CPUs add.
    return max(base + cpus * each, loaded)


def sentences(rows: list[Row], cpus: int) -> Iterator[str]:
    """Yield a sentence on the total memory of each router that a user's scenario describes."""
    users_rows = router_facts.one_direction([row for row in rows if row.is_users])
    routers = grouped(
        users_rows, lambda r: (r.kernel, r.scenario, r.table, r.params.without(DIRECTION))
    )
    for (kernel, scenario, table, params), of_router in routers.items():
        points = by(largest(of_router), "family")
        memory = {name: r.figure for name, p in points.items() for r in pick(p, metric="memory")}
        if not memory or len(memory) < len(points):
            continue
        vrfs = " and the VRFs" if of_router[0].params.get("vrfs") else ""
        shares = ", ".join(
            f"{captions.mib(size)} for {points[name][0].routes:,} {captions.family(name)} "
            f"{'route' if points[name][0].routes == 1 else 'routes'}{vrfs}"
            for name, size in memory.items()
        )
        projected = [on_cpus(point, cpus) for point in points.values()]
        later = f", and up to {captions.mib(sum(filter(None, projected)))} on {cpus} CPUs"
        which = [table, str(params), kernel] if len(routers) > 1 else [table]
        yield (
            f"Total memory of {scenario} ({', '.join(filter(None, which))}): "
            f"{captions.mib(sum(memory.values()))} ({shares}){later if all(projected) else ''}."
        )


def with_two_caches(rows: list[Row]) -> list[Row]:
    """Add a row `two_caches` for each IPv6 point, with the sum of two slab caches.

    The 2017 articles counted only those two, which hold the fib6 nodes and the dsts.
    """
    points = by((r for r in rows if _TWO_CACHES.fullmatch(r.metric)), "kernel", *POINT)
    return rows + [
        structs.replace(
            two[0], metric="two_caches", value=sum(r.figure for r in two), interval=None
        )
        for two in points.values()
        if len(pick(two)) == 2
    ]
