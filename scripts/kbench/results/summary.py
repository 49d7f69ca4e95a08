"""One row for each point and metric, over all its boots."""

import functools
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from kbench.host import paths
from kbench.results.records import Number, Record, Value, word
from kbench.results.rows import Row, ranks
from kbench.results.store import Run

MIN_BOOTS = 3  # for an interval


def estimate(values: Sequence[Number]) -> tuple[Number | None, tuple[Number, Number] | None]:
    """Return the geometric mean, and its 95% interval by Student's t.

    Noise multiplies times, and `compare` judges ratios. Where a value is not
    positive, the mean is arithmetic.
    """
    if not values:
        return None, None
    enough = len(values) >= MIN_BOOTS
    if len(set(values)) == 1:
        return values[0], (values[0], values[0]) if enough else None
    logarithmic = min(values) > 0
    scaled = np.log(np.array(values, float)) if logarithmic else np.array(values, float)
    half = stdtrit(len(values) - 1, 0.975) * scaled.std(ddof=1) / np.sqrt(len(values))
    found = scaled.mean() + np.array([0, -half, half])
    mean, low, high = (float(f"{x:.7g}") for x in (np.exp(found) if logarithmic else found))
    return mean, (low, high) if enough else None


@functools.cache
def _built_in() -> list[str]:
    return list(tomllib.loads((paths.ROUTES / "scenarios.toml").read_text()))


def _row(run: Run, readings: list[tuple[Record, Value]]) -> Row:
    point, first = readings[0]
    values = [value.value for _, value in readings if value.value is not None]
    # The boots that could say are no fair sample if others could not.
    value, interval = estimate(values if len(values) == len(readings) else [])
    return Row(
        **point.key_fields,
        kernel=point.kernel,
        engine=run.manifest.engine.name,
        function=first.function,
        pattern=first.pattern,
        metric=first.metric,
        value=value,
        interval=interval,
        unit=first.unit,
        readings=readings,
        manifest=run.manifest,
    )


def rows(run: Run, metric: str = "") -> list[Row]:
    """Return the rows of one metric or of all, ordered by kernel, by scenario and by size."""
    found = defaultdict(list)
    for point in run.points:
        where = point.kernel, point.point_key
        for value in (value for value in point.values if metric in ("", value.metric)):
            figure = where, value.function, value.pattern, value.metric, value.unit
            found[figure].append((point, value))
    labels = ranks(kernel.label for kernel in run.manifest.kernels)
    scenarios = ranks([*_built_in(), *(point.scenario for point in run.points)])

    def order(row: Row) -> tuple[Any, ...]:
        density = row.params.get("density", 0)
        return (
            *(labels[row.kernel], scenarios[row.scenario], row.family, row.table),
            *(0 if isinstance(density, str) else -density, row.routes),
            [word(setting).zfill(9) for key, setting in row.params.items() if key != "density"],
        )

    return sorted((_row(run, readings) for readings in found.values()), key=order)
