"""One row for each point and metric, over all its boots."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from kbench.results.store import POINT_COLUMNS, Record, Run
from kbench.routes.scenarios import built_in
from kbench_plot import data

COLUMNS = (
    *("kernel", "engine", *POINT_COLUMNS, "function", "pattern"),
    *("metric", "value", "low", "high", "unit", "boots"),
)
MIN_BOOTS = 3  # for an interval

Row = dict[str, Any]


@dataclass(frozen=True)
class Series:
    """One metric of one point on one kernel: each boot's record, and its value there."""

    columns: Row
    boots: list[tuple[Record, dict[str, Any]]]

    @property
    def values(self) -> list[float]:
        return [value["value"] for _, value in self.boots if value["value"] is not None]


def series(run: Run) -> list[Series]:
    """In the order of the kernels, then of the scenarios, then by size."""
    found = defaultdict(list)
    for point in run.points:
        place = {"kernel": point["kernel"], "engine": run.manifest["engine"]["name"]}
        place |= {column: point[column] for column in POINT_COLUMNS}
        for value in point["values"]:
            of = {column: value[column] for column in ("function", "pattern", "metric", "unit")}
            found[tuple((place | of).items())].append((point, value))
    labels = [kernel["label"] for kernel in run.manifest["kernels"]]
    scenarios = list(dict.fromkeys([*built_in(), *(point["scenario"] for point in run.points)]))

    def order(one: Series) -> tuple[Any, ...]:
        row = one.columns
        params = data.params(row)
        density = -float(params.pop("density", 0))
        return (
            *(labels.index(row["kernel"]), scenarios.index(row["scenario"]), row["family"]),
            *(row["table"], density, row["routes"], [text.zfill(9) for text in params.values()]),
        )

    return sorted((Series(dict(key), boots) for key, boots in found.items()), key=order)


def estimate(values: list[float]) -> tuple[float | None, float | None, float | None]:
    """The geometric mean, and its 95% interval by Student's t.

    Noise multiplies times, and `compare` judges ratios. Where a value is not
    positive, the mean is arithmetic.
    """
    if not values:
        return None, None, None
    enough = len(values) >= MIN_BOOTS
    if len(set(values)) == 1:
        bound = values[0] if enough else None
        return values[0], bound, bound
    logarithmic = min(values) > 0
    scaled = np.log(values) if logarithmic else np.array(values, float)
    half = stdtrit(len(values) - 1, 0.975) * scaled.std(ddof=1) / np.sqrt(len(values))
    found = scaled.mean() + np.array([0, -half, half])
    mean, low, high = (float(f"{x:.7g}") for x in (np.exp(found) if logarithmic else found))
    return (mean, low, high) if enough else (mean, None, None)


def rows(run: Run) -> list[Row]:
    result = []
    for one in series(run):
        # The boots that could say are no fair sample if others could not.
        values = one.values if len(one.values) == len(one.boots) else []
        row = one.columns | dict(zip(("value", "low", "high"), estimate(values), strict=True))
        result.append({column: row.get(column) for column in COLUMNS} | {"boots": len(one.boots)})
    return result
