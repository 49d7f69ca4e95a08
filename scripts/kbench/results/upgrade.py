"""Turning what an earlier release stored into today's records. No other code knows of those."""

import re

from msgspec.structs import replace

from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, LIVE, Manifest, Mode, Record, Value
from kbench.workloads.flows import DIRECTION

# A run from before 0.3 has no seeds and often only one boot, so it cannot show its own noise.
# These margins bound how far two boots of one kernel differ: a share of the figure, plus an amount.
_MARGINS = {
    r"lookup(_mean)?": (0, 0.25),
    r"packet(_mean)?": (0, 1),
    r"(lookup|packet)_(l._misses|transfers|mispredictions)": (0.03, 0.05),
    r"(lookup|packet)_estimate": (0.02, 0),
    r"lookup_atomics": (0, 0.005),
    r"(lookup|packet)_(atomics|fences|divisions|indirect_calls)": (0, 0.02),
    r"delete_rtnl_instructions": (0.12, 25_000),
    r"\w+_rtnl_instructions": (0.02, 25_000),
    r"\w+_instructions": (0.01, 25_000),
    r"\w+_atomics": (0.05, 200),
    r"\w+_l._misses": (0.25, 2000),
    r"script_memory": (0.01, 32 << 10),
    r"memory(_after_lookups)?": (0, 2048),
}
_HASHED_MISSES, _HASHED = 0.1, 0.003  # further shares, where a hash picks a path or a flow
_UNKNOWN_SLACK = 0.1, 1 << 20  # of memory that was stored without it


def _manifest(manifest: Manifest, points: list[Record]) -> Manifest:
    if manifest.mode is Mode.CHECK:  # which has always chosen its points
        manifest = replace(manifest, chose_points=True)
    if manifest.records is not None or not manifest.complete:
        return manifest
    # The count of boots is missing: each point was to be on each kernel, in each round.
    rounds = 1 + max((point.boot for point in points), default=0)
    boots = {(point.kernel, point.point_key, point.boot) for point in points}
    whole = len(boots) == len(manifest.kernels) * len(manifest.route_sets) * rounds
    return replace(manifest, records=len(points), complete=whole)


def _with_levels(manifest: Manifest, points: list[Record]) -> Manifest:
    """Add the functions' levels. A run that lacks them could measure only these two functions."""
    levels = {"fib_lookup": "table", "ip6_route_output_flags": "output"}
    if manifest.levels or not any(v.function in levels for point in points for v in point.values):
        return manifest
    return replace(manifest, levels=levels)


def _with_suite(manifest: Manifest, points: list[Record]) -> Manifest:
    """Give a run that names no suite that of a history, so that it may join a history's graphs."""
    if manifest.suite or any(point.scenario == LIVE for point in points):
        return manifest
    return replace(manifest, suite="history")


def _with_one_way_flows(manifest: Manifest, points: list[Record]) -> Manifest:
    """Mark each snapshot whose packets have no direction. Before 0.3, no flow had a reply."""
    one_way = {
        point.scenario
        for point in points
        if DIRECTION not in point.params and any(v.metric == metrics.PACKET for v in point.values)
    }
    routers = {
        scenario: replace(facts, flows_established=False) if scenario in one_way else facts
        for scenario, facts in manifest.routers.items()
    }
    return replace(manifest, routers=routers)


def _margin(value: Value) -> float:
    found = (both for name, both in _MARGINS.items() if re.fullmatch(name, value.metric))
    share, amount = next(found, (0, 0))
    return share * abs(value.value or 0) + amount


def _least_spread(value: Value, is_hashed: bool) -> float:
    """Return how far its boots are taken to differ, however closely they happen to agree."""
    figure = abs(value.value or 0)
    if value.metric in metrics.MEMORY_TOTALS and value.slack is None:
        share, amount = _UNKNOWN_SLACK
        return share * figure + amount
    if not (is_hashed and value.function):
        return 0
    if value.metric.endswith("l1_misses"):
        return _HASHED_MISSES * figure
    return _HASHED * figure if value.unit == INSTRUCTIONS else 0


def _value(value: Value, is_hashed: bool) -> Value:
    if value.pattern.startswith("trace:") and value.hits is not None and not value.destinations:
        value = replace(value, measured=value.hits, destinations=value.hits + (value.misses or 0))
    if metrics.find(value.metric).direction and not metrics.is_timed(value.unit):
        value = replace(value, margin=_margin(value), least_spread=_least_spread(value, is_hashed))
    return value


def _record(point: Record, manifest: Manifest) -> Record:
    keys = ("repair", "exceptions", "setup")
    is_hashed = point.scenario in manifest.routers or point.params.get("paths", 1) != 1
    is_hashed = is_hashed or any(map(point.params.get, keys))
    return replace(point, values=[_value(value, is_hashed) for value in point.values])


def upgraded(manifest: Manifest, points: list[Record]) -> tuple[Manifest, list[Record]]:
    for migration in (_with_levels, _with_suite, _with_one_way_flows):
        manifest = migration(manifest, points)
    if manifest.seeded:
        return manifest, points
    return _manifest(manifest, points), [_record(point, manifest) for point in points]
