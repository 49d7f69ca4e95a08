"""Which of the kernel's functions a change lies in."""

from collections import defaultdict
from dataclasses import dataclass

from kbench.judge.change import Change
from kbench.judge.compare import Pair
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS
from kbench.results.rows import Row, grouped, lookup_key

# For each lookup. Fewer instructions are other paths taken by chance, and fewer misses noise.
_LEAST_INSTRUCTIONS, _LEAST_COUNT, _LEAST_SHARE = 0.5, 0.05, 0.1


@dataclass(frozen=True)
class Moved:
    """The change in one function's counts, in one lookup of one point."""

    name: str
    row: Row
    amounts: dict[str, float]  # by metric
    code_bytes: int | None

    @property
    def weight(self) -> float:
        return sum(abs(amount) * metrics.COUNTERS[name] for name, amount in self.amounts.items())


def _lookup_metric(row: Row) -> str:
    return metrics.of_lookup(row.metric)


def _amounts(row: Row) -> dict[str, float]:
    mean: dict[str, float] = defaultdict(float)
    for _, value in row.readings:
        for name, amount in (value.functions or {}).items():
            mean[name] += amount / row.boots
    return mean


def _differences(base: Row, new: Row, least: float) -> dict[str, float]:
    before, after = _amounts(base), _amounts(new)
    found = {name: round(after[name] - before[name], 3) for name in sorted({*before, *after})}
    return {name: amount for name, amount in found.items() if abs(amount) >= least}


def in_operation(change: Change) -> dict[str, float]:
    """Return the functions with a tenth or more of an operation's change in instructions."""
    if not (change.differs and change.row.unit == INSTRUCTIONS) or change.row.function:
        return {}
    if change.base.over or change.row.over:
        return {}
    found = _differences(change.base, change.row, _LEAST_SHARE * abs(change.difference))
    return dict(sorted(found.items(), key=lambda item: -abs(item[1])))


def _code_bytes(name: str, pair: Pair) -> int | None:
    before, after = (kernel.code_sizes.get(name) for kernel in (pair.base, pair.new))
    return after - before if before is not None and after is not None and before + after else None


def moved(pair: Pair) -> list[Moved]:
    """Return the functions whose instructions changed, or that hold a change in another count."""
    found = []
    changed = (c for c in pair.changes if c.differs and _lookup_metric(c.row) in metrics.COUNTERS)
    changes = grouped(changed, lambda change: lookup_key(change.row))
    for base, new in pair.details:
        if _lookup_metric(new) != metrics.COUNTED_INSTRUCTIONS:
            continue
        own = {_lookup_metric(new): _differences(base, new, _LEAST_INSTRUCTIONS)}
        for change in changes.get(lookup_key(new), ()):
            least = max(_LEAST_COUNT, _LEAST_SHARE * abs(change.difference))
            own[_lookup_metric(change.row)] = _differences(change.base, change.row, least)
        for name in dict.fromkeys(name for amounts in own.values() for name in amounts):
            amounts = {metric: parts[name] for metric, parts in own.items() if name in parts}
            found.append(Moved(name, new, amounts, _code_bytes(name, pair)))
    return found
