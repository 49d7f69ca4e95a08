"""Where a figure's change comes from: lines of the source, functions, or slab caches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kbench.judge.change import Change
from kbench.judge.compare import Pair
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, CodeChange, Hunk, Value
from kbench.results.rows import Row

_LEAST_SHARE = 0.1  # a cause is named only if it makes up this share of the change


@dataclass(frozen=True)
class Cause:
    amount: float
    function: str = ""
    place: str = ""  # FILE:LINE, in the new kernel's source
    slab: str = ""


def _mean(row: Row, parts: Callable[[Value], Iterable[tuple[str, float]]]) -> dict[str, float]:
    """Split each boot's value with `parts`, and return each part's mean over the row's boots."""
    mean: dict[str, float] = defaultdict(float)
    for point, _ in row.readings:
        for value in point.values:
            if (value.function, value.pattern) == (row.function, row.pattern):
                for name, amount in parts(value):
                    mean[name] += amount / row.boots
    return mean


def _differences(
    change: Change, parts: Callable[[Value], Iterable[tuple[str, float]]]
) -> dict[str, float]:
    """Return by how much each part of a figure, such as one function's count, changed."""
    before, after = _mean(change.base, parts), _mean(change.row, parts)
    return {name: after[name] - before[name] for name in sorted({*before, *after})}


def _slabs(change: Change) -> Iterator[Cause]:
    """Yield how much each slab cache adds to the change in a total of memory."""

    def parts(value: Value) -> Iterator[tuple[str, float]]:
        totals = [total for total in metrics.MEMORY_TOTALS if value.metric.startswith(total)]
        if totals[-1:] == [change.row.metric] and value.metric != totals[-1]:
            yield value.metric.removeprefix(f"{totals[-1]}_"), value.value or 0

    return (Cause(amount, slab=name) for name, amount in _differences(change, parts).items())


def _counted_metric(row: Row) -> str:
    """Return the metric that splits this figure by function, which a lookup's median does not."""
    if row.function and row.unit == INSTRUCTIONS:
        return f"{row.metric.partition('_')[0]}_instructions"
    return row.metric


def _lines(change: Change, code: CodeChange) -> Iterator[Cause]:
    """Yield the change in each source line's count. A hunk is one cause, at its costliest line."""
    metric, traced = _counted_metric(change.row), {s.partition(".")[0] for s in code.symbols}

    def parts(value: Value) -> Iterator[tuple[str, float]]:
        for function, by_line in (value.lines or {}).items() if value.metric == metric else ():
            yield from by_line.items() if function in traced else ()

    sums: dict[object, float] = defaultdict(float)
    names: dict[object, tuple[str, str]] = {}
    for row, sign in ((change.base, -1), (change.row, 1)):
        for line, amount in sorted(_mean(row, parts).items(), key=lambda item: item[1]):
            place, function = line.rsplit(" ", 1)
            file, text = place.rsplit(":", 1)
            hunks, number = code.hunks.get(file, []), int(text)
            hunk = next((h for h in hunks if number in (h.added if sign > 0 else h.removed)), None)
            if sign < 0:
                number = hunk.new_start if hunk else Hunk.renumbered(hunks, number)
            sums[key := (file, hunk or number)] += sign * amount
            names[key] = function, f"{file}:{number}"
    return (Cause(amount, *names[key]) for key, amount in sums.items())


def _in_code(pair: Pair, change: Change) -> Iterator[Cause]:
    """Yield a count's causes: source lines in the functions that were traced, or else functions."""
    metric, traced = _counted_metric(change.row), set[str]()

    def parts(value: Value) -> Iterable[tuple[str, float]]:
        return (value.functions or {}).items() if value.metric == metric else ()

    if pair.coverage and change.row.unit == INSTRUCTIONS and not metric.endswith(metrics.HOLD):
        yield from _lines(change, pair.coverage.code)
        traced = {symbol.partition(".")[0] for symbol in pair.coverage.code.symbols}
    yield from (Cause(n, f) for f, n in _differences(change, parts).items() if f not in traced)


def _largest(causes: Iterable[Cause], whole: float) -> list[Cause]:
    """Keep the large causes. Those with the same sign as the whole change come first."""
    large = (cause for cause in causes if abs(cause.amount) >= _LEAST_SHARE * abs(whole))
    return sorted(large, key=lambda cause: (cause.amount * whole < 0, -abs(cause.amount)))


def of(pair: Pair, change: Change) -> list[Cause]:
    """Return the main causes of a change in a count or in memory. A time gets none."""
    if change.base.over or change.row.over or metrics.is_timed(change.row.unit):
        return []
    if not change.differs:
        return []
    is_memory = change.row.metric in metrics.MEMORY_TOTALS
    return _largest(_slabs(change) if is_memory else _in_code(pair, change), change.difference)
