"""From the worker's raw readings to the metrics that are stored."""

import re
import statistics
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from kbench.engines.base import Engine
from kbench.errors import LabError
from kbench.measure.answers import Checked
from kbench.measure.job import Job, Lookup
from kbench.measure.point import Point
from kbench.worker.procfs import ROUTE_CACHES
from kbench_plot import parts as time_parts

Value = dict[str, Any]
_Snapshot = dict[str, Any]

# System time is sampled at each tick, up to 10 ms apart, so less than this says nothing.
_LEAST_SYSTEM_S = 0.05
_LEAST_FOR_TENTHS = 10_000  # routes; a smaller tenth is less than one send
_PART_SHARE = 0.005  # a smaller slab goes into "other_slabs"
# What /proc/meminfo counts that is no part of the routes: free, or the worker's own.
_NOT_THE_ROUTES = ("MemFree", "AnonPages", "Cached", "PageTables")


def _value(metric: str, value: float | None, unit: str, **more: Any) -> Value:
    """A value of None is unavailable, which is not zero."""
    return {"metric": metric, "function": "", "pattern": "", "value": value, "unit": unit} | more


def memory_parts(family: str, before: _Snapshot, after: _Snapshot) -> dict[str, int | None]:
    """Bytes, which add up to the whole.

    A slab costs the pages that it gained, or the objects if those went into pages that it
    had: a router pays for half-empty pages too.
    """
    grown = {
        name: max(
            now - then for now, then in zip(sizes, before["slabs"].get(name, (0, 0)), strict=True)
        )
        for name, sizes in after["slabs"].items()
    }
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
    """Of the dsts' bytes: those that the lab's CPU cached, and what a CPU could cache at most.

    Exceptions belong to no CPU, and the lab used only one path of each route, in one table.
    """
    if point.setup.objects:  # each holds one dst, however many routes share it
        return dsts, dsts
    each = dsts / (point.size + point.setup.exceptions)
    return round(each * point.size), round(each * point.entries)


def _memory(point: Point, readings: dict[str, Any]) -> Iterator[Value]:
    family = point.scenario.family.name
    before = readings["memory_empty"]
    for metric, moment in (("memory", "inserted"), ("memory_after_lookups", "looked_up")):
        after = readings[f"memory_{moment}"]
        parts = memory_parts(family, before, after)
        total = sum(filter(None, parts.values()))
        meminfo = sum(before["meminfo"][f] - after["meminfo"][f] for f in _NOT_THE_ROUTES)
        meminfo += before["free_at_hand"] - after["free_at_hand"]
        yield _value(metric, total, "bytes", meminfo=meminfo)
        yield from (_value(f"{metric}_{part}", size, "bytes") for part, size in parts.items())
    # Per-CPU areas are set aside for every possible CPU; each CPU that looks an IPv6 route
    # up then caches a dst for it, as the lab's one CPU has.
    dsts, percpu = parts.get("ip6_dst_cache", 0), parts["percpu"] or 0
    cached, most = _cpu_dsts(point, dsts or 0)
    known = dsts is not None
    yield _value("base_memory", total - percpu - cached if known else None, "bytes")
    yield _value("per_cpu_memory", percpu // readings["cpus"] + most if known else None, "bytes")


def _shape(shape: dict[str, str]) -> Iterator[Value]:
    yield _value("depth_avg", float(shape["depth_avg"]), "count")
    for metric in ("depth_max", "nodes", "null_pointers"):
        if metric in shape:
            yield _value(metric, int(shape[metric]), "count")
    if "size_kib" in shape:
        yield _value("trie_size", int(shape["size_kib"]) * 1024, "bytes")


def _lookup(lookup: Lookup, figures: dict[str, str], unit: str) -> Iterator[Value]:
    of = {"function": lookup.function.name, "pattern": lookup.pattern}
    if "unavailable" in figures:
        yield _value("lookup", None, unit, **of, reason=figures["unavailable"])
        yield _value("lookup_mad", None, unit, **of)
        return
    facts = {key: float(figures[key]) for key in ("resolution", "overhead")}
    facts |= {k: int(figures[k]) for k in ("batch", "samples", "hits", "misses") if k in figures}
    yield _value("lookup", float(figures["median"]), unit, **of, **facts)
    yield _value("lookup_mad", float(figures["mad"]), unit, **of)
    medians = [median for key, median in figures.items() if re.fullmatch(r"cpu\d+", key)]
    for number, median in enumerate(medians, 1):
        yield _value(f"lookup_reader_{number}", float(median), unit, **of)
    if "rate" in figures:
        yield _value("lookup_rate", int(figures["rate"]), "1/s", **of)
    if "churn_rate" in figures:
        yield from (_value(f"lookup_{p}", float(figures[p]), unit, **of) for p in ("p99", "p999"))
        if unit == "ns":
            yield _value("churn_rate", float(figures["churn_rate"]), "1/s", **of)


def _life(routes: int, readings: dict[str, Any]) -> Iterator[Value]:
    moments, system_s = readings["insert"]["tenths_at_s"], readings["insert"]["system_s"]
    yield _value("insert", round(moments[-1], 7), "s")
    yield _value("insert_system", round(system_s, 3) if system_s >= _LEAST_SYSTEM_S else None, "s")
    if routes >= _LEAST_FOR_TENTHS:
        for number, (start, end) in enumerate(pairwise([0, *moments]), 1):
            yield _value(f"insert_tenth_{number}", round(end - start, 6), "s")
    yield from (_value(name, round(readings[f"{name}_s"], 7), "s") for name in ("dump", "delete"))


def shares(stacks: dict[str, dict[str, int]], pattern: str) -> Iterator[Value]:
    for function, own in stacks.items():
        for part, percent in time_parts.percents(own).items():
            yield _value(
                f"share_{part}", round(percent, 1), "%", function=function, pattern=pattern
            )


def values(
    job: Job, engine: Engine, readings: dict[str, Any], checked: dict[str, Checked]
) -> Iterator[Value]:
    if (unit := readings["clock"]["unit"]) != engine.unit:
        cause = f"the {engine.name} engine counts {engine.unit}, but the lab's clock counts {unit}"
        raise LabError(cause, "Run it outside an emulator, or use --engine icount.")
    for number, (lookup, figures) in enumerate(zip(job.lookups, readings["lookups"], strict=True)):
        yield from _lookup(lookup, figures, unit)
        if job.point.setup.paths > 1 and str(number) in checked:
            of = {"function": lookup.function.name, "pattern": lookup.pattern}
            yield _value("paths_reached", checked[str(number)].paths, "count", **of)
    for function, medians in readings["controls"].items():
        yield _value("control", statistics.median(map(float, medians)), unit, function=function)
    if readings["scaling"]:
        scaling = round(statistics.median(readings["scaling"]), 3)
        yield _value("control_scaling", scaling, "ratio", cpus=job.point.cpus)
    yield from _shape(readings["shape"])
    if engine.timed:
        yield from _life(len(job.routes), readings)
    yield from _memory(job.point, readings)
