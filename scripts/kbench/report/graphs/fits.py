"""Figures that label a curve: its slope, and the table size at which it outgrows a CPU cache."""

import numpy as np

from kbench.results import metrics
from kbench.results.rows import Row

_LEAST_R_SQUARED = 0.95
_EACH = {metrics.BYTES: ("{:.0f} B", 1), metrics.SECONDS: ("{:.1f} µs", 1e-6)}


def per_route(rows: list[Row]) -> str:
    """Write the cost of each route, or return "" if the cost is not proportional to the routes."""
    x, y = np.array([(row.routes, row.figure) for row in rows], float).T
    slope = float(x @ y / (x @ x))
    spread, left = ((y - y.mean()) ** 2).sum(), ((y - slope * x) ** 2).sum()
    if len(rows) < 3 or left >= (1 - _LEAST_R_SQUARED) * spread:
        return ""
    form, scale = _EACH.get(rows[0].unit, ("{:.2g}", 1))
    return f"{form.format(slope / scale)} per route"


def per_rule(rows: list[Row]) -> str:
    """Write what each policy rule adds to a lookup, by regression, or "" for too few data."""
    points = [(int(row.params["rules"]), row.figure) for row in rows if row.params["rules"]]
    if len(points) < 3:
        return ""
    counts, costs = np.transpose(points)
    return f"{np.polyfit(counts, costs, 1)[0]:.1f} {rows[0].unit} a rule"


def first_rule(rows: list[Row]) -> str:
    """Return what the first rule adds to a lookup. `rows` are sorted by their number of rules."""
    if [row.params["rules"] for row in rows[:2]] != [0, 1]:
        return ""
    doubt = " (one boot)" if rows[0].unit == "ns" and rows[0].boots == 1 else ""
    return f"first rule: {rows[1].figure - rows[0].figure:+.0f} {rows[0].unit}{doubt}"


def routes_filling_caches(rows: list[Row], caches: dict[str, int]) -> dict[str, float]:
    """Return a label for each CPU cache, with the number of routes whose memory would fill it."""
    rows = [row for row in rows if row.figure > 0]
    if not rows[1:]:
        return {}
    routes, memory = np.log([(row.routes, row.figure) for row in rows]).T
    memory = np.maximum.accumulate(memory)
    return {
        f"{name}, {size / 2**20:.4g} MiB"
        if size >= 2**20
        else f"{name}, {size // 2**10} KiB": float(np.exp(np.interp(np.log(size), memory, routes)))
        for name, size in caches.items()
        if memory[0] < np.log(size) < memory[-1]
    }
