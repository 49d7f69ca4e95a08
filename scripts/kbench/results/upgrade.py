"""Turning what an earlier release stored into today's records. No other code knows of those."""

from msgspec.structs import replace

from kbench.results import metrics
from kbench.results.records import LIVE, Manifest, Mode, Record, Value
from kbench.workloads.flows import DIRECTION

# Memory that was stored without its slack differed by this much between boots of one kernel.
_UNKNOWN_SLACK = metrics.Noise(0.1, 1 << 20)


def _manifest(manifest: Manifest, points: list[Record]) -> Manifest:
    """Add the count of boots where it is missing: each point on each kernel, each round."""
    if manifest.records is not None or not manifest.complete:
        return manifest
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


def _value(value: Value) -> Value:
    if value.metric in metrics.MEMORY_TOTALS and value.slack is None and value.value is not None:
        return replace(value, margin=_UNKNOWN_SLACK.of(value.value))
    if value.pattern.startswith("trace:") and value.hits is not None and not value.destinations:
        return replace(value, measured=value.hits, destinations=value.hits + (value.misses or 0))
    return value


def upgraded(manifest: Manifest, points: list[Record]) -> tuple[Manifest, list[Record]]:
    for migration in (_with_levels, _with_suite, _with_one_way_flows):
        manifest = migration(manifest, points)
    records = [replace(point, values=list(map(_value, point.values))) for point in points]
    if manifest.mode is Mode.CHECK:  # which has always chosen its points
        manifest = replace(manifest, chose_points=True)
    return _manifest(manifest, points), records
