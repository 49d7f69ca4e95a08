"""Turning what an earlier release stored into today's records. No other code knows of those."""

from msgspec.structs import replace

from kbench.results import metrics
from kbench.results.records import Manifest, Mode, Record, Value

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


def _value(value: Value) -> Value:
    if value.metric in metrics.MEMORY_TOTALS and value.slack is None and value.value is not None:
        return replace(value, margin=_UNKNOWN_SLACK.of(value.value))
    if value.pattern.startswith("trace:") and value.hits is not None and not value.destinations:
        return replace(value, measured=value.hits, destinations=value.hits + (value.misses or 0))
    return value


def upgraded(manifest: Manifest, points: list[Record]) -> tuple[Manifest, list[Record]]:
    records = [replace(point, values=list(map(_value, point.values))) for point in points]
    if manifest.mode is Mode.CHECK:  # which has always chosen its points
        manifest = replace(manifest, chose_points=True)
    return _manifest(manifest, points), records
