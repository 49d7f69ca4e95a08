"""What the routes cost the kernel in memory, from the worker's readings before and after."""

import re
from collections.abc import Iterator

from kbench.instruments.base import Findings, Instrument, Taken
from kbench.linux.procfs import ROUTE_CACHES
from kbench.protocol import Memory as Snapshot
from kbench.protocol import Readings
from kbench.results import metrics
from kbench.results.records import Value
from kbench.scenarios.point import Point
from kbench.workloads.scripts import AFTER, BEFORE

# A router pays for half-empty pages too. How many a small table leaves is a matter of when RCU
# happened to free the trie's old nodes, and can be half of its cost.
_LEAST_FOR_PAGES = 10_000  # routes
# The per-CPU allocator takes pages ahead of need, up to these amounts.
_STEPS = {"percpu": 64 << 10, "vmalloc": 192 << 10}
_PART_SHARE = 0.005  # a smaller slab goes into "other_slabs"
# What /proc/meminfo counts that is no part of the routes: free, or the worker's own.
_NOT_THE_ROUTES = ("MemFree", "AnonPages", "Cached", "PageTables")
# A workqueue may start or end a thread at any time, which would show in a small table's memory.
_OF_THREADS = ("task_struct", "sighand_cache", "signal_cache")
# The caches of programs and of files, which any script fills.
_OF_PROGRAMS = re.compile(
    r"(?!sock_|net_).*inode|dentry|filp|files_cache|fs_cache|names_cache|radix_tree_node|pid|cred|"
    r"vm_area|vma_lock|vmap_area|anon_vma|mm_struct|maple_node|mnt_cache|sigqueue|p9_|9p|netfs"
)


def _grown(before: Snapshot, after: Snapshot, pages_count: bool) -> dict[str, int]:
    """Count a slab's new objects or, if `pages_count` and they are more, its new pages."""
    grown = {}
    for name, (live, held) in after["slabs"].items():
        if name in _OF_THREADS:
            continue
        was_live, was_held = before["slabs"].get(name, (0, 0))
        grown[name] = max(live - was_live, held - was_held) if pages_count else live - was_live
    return grown


def _parts(
    family: str, before: Snapshot, after: Snapshot, grown: dict[str, int]
) -> dict[str, int | None]:
    """Bytes, which add up to the whole."""
    slabs = (
        after["meminfo"]["Slab"] - before["meminfo"]["Slab"] if not grown else sum(grown.values())
    )
    merged = after["merged"]
    # A merged cache goes by the name of any one of its members. Only the routes' own caches
    # are known to be merged or not, so where any is, no other name can be trusted.
    parts: dict[str, int | None] = {
        name: size
        for name, size in grown.items()
        if name not in merged
        and (name in ROUTE_CACHES[family] or (not merged and size > _PART_SHARE * abs(slabs)))
    }
    parts["other_slabs"] = slabs - sum(filter(None, parts.values()))
    parts |= dict.fromkeys(merged)
    for part, field in (("vmalloc", "VmallocUsed"), ("percpu", "Percpu")):
        parts[part] = after["meminfo"][field] - before["meminfo"][field]
    return parts


def _cpu_dsts(point: Point, dsts: int) -> tuple[int, int]:
    """Return the bytes of dsts that the lab's CPU cached, and the most that a CPU could.

    Exceptions belong to no CPU, and the lab used only one path of each route, in one table.
    """
    if point.router:
        cached, most = point.router.dsts()
        return dsts, round(dsts * most / max(cached, 1))
    if point.setup.objects:  # each holds one dst, however many routes share it
        return dsts, dsts
    each = dsts / (point.size + point.number("exceptions"))
    return round(each * point.size), round(each * point.entries)


def _memory(point: Point, readings: Readings) -> Iterator[Value]:
    family = point.scenario.family.name
    before = readings["memory"]["empty"]
    for metric, moment in (("memory", "inserted"), ("memory_after_lookups", "looked_up")):
        after = readings["memory"][moment]
        grown = _grown(before, after, point.entries >= _LEAST_FOR_PAGES)
        parts = _parts(family, before, after, grown)
        slack = sum(grown.values()) - sum(_grown(before, after, False).values())
        slack += sum(min(parts[part] or 0, step) for part, step in _STEPS.items())
        total = sum(filter(None, parts.values()))
        meminfo = sum(before["meminfo"][f] - after["meminfo"][f] for f in _NOT_THE_ROUTES)
        meminfo += before["free_at_hand"] - after["free_at_hand"]
        yield metrics.value(metric, total, meminfo=meminfo, slack=slack)
        yield from (metrics.value(f"{metric}_{part}", size) for part, size in parts.items())
    # Per-CPU areas are set aside for every possible CPU; each CPU that looks an IPv6 route
    # up then caches a dst for it, as the lab's one CPU has.
    dsts, percpu = parts.get("ip6_dst_cache", 0), parts["percpu"] or 0
    cached, most = _cpu_dsts(point, dsts or 0)
    known = dsts is not None
    yield metrics.value("base_memory", total - percpu - cached if known else None)
    yield metrics.value("per_cpu_memory", percpu // readings["cpus"] + most if known else None)


def _of_script(family: str, before: Snapshot, after: Snapshot) -> Iterator[Value]:
    grown = {
        n: size for n, size in _grown(before, after, False).items() if not _OF_PROGRAMS.match(n)
    }
    parts = _parts(family, before, after, grown)
    slack = sum(min(parts[part] or 0, step) for part, step in _STEPS.items())
    name = metrics.SCRIPT_MEMORY
    yield metrics.value(name, sum(filter(None, parts.values())), slack=slack)
    yield from (metrics.value(f"{name}_{part}", size) for part, size in parts.items() if size)


class Memory(Instrument):
    units = (metrics.BYTES,)

    def read(self, taken: Taken) -> Findings:
        read, values = taken.readings["memory"], list[Value]()
        if read and (reason := taken.readings["missing"].get("memory")):
            return Findings([metrics.value("memory", None, reason=reason)])
        if "empty" in read:
            values += _memory(taken.point, taken.readings)
        if AFTER in read:
            values += _of_script(taken.point.family.name, read[BEFORE], read[AFTER])
        return Findings(values)
