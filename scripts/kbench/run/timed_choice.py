"""Choosing the few lookups and packets that `kbench check` times, of the many that it counted."""

from dataclasses import dataclass, replace

from kbench.judge.compare import DEFAULT_THRESHOLD_PERCENT, Pair
from kbench.results import metrics
from kbench.results.records import PointKey
from kbench.results.rows import LookupKey, grouped, lookup_key
from kbench.run import choice
from kbench.run.plan import Plan
from kbench.scenarios.point import Point

_MOST_OF_A_KIND = 2  # of one family's lookups, or of its packets and calls on sockets
_MOST_WITH_WORSE_COUNTS = 24


@dataclass(frozen=True)
class Call:
    """A lookup, a packet or a call on a socket of one point, and the changed code that it ran."""

    key: LookupKey
    planned: Point
    symbols: frozenset[str]
    lines: frozenset[str]

    @property
    def point(self) -> PointKey:
        return self.key.point

    @property
    def is_lookup(self) -> bool:
        return metrics.call_of(self.key.function) == metrics.LOOKUP


def calls(plan: Plan, pair: Pair) -> list[Call]:
    """Return those that entered a changed function, in the order of the plan."""
    planned = {point.point_key: point for point in plan.points}
    places, found = pair.coverage.code.places if pair.coverage else set(), []
    for before, after in pair.details:
        if metrics.of_lookup(after.metric) != metrics.COUNTED_INSTRUCTIONS:
            continue
        old, new = (row.readings[0][1].lines or {} for row in (before, after))
        lines = {line.partition(" ")[0] for own in new.values() for line in own} & places
        if symbols := frozenset([*old, *new]):
            found.append(
                Call(lookup_key(after), planned[after.point_key], symbols, frozenset(lines))
            )

    def place(call: Call) -> tuple[int, int]:
        functions = [function.name for function in call.planned.functions]
        return plan.points.index(call.planned), functions.index(call.key.function)

    return sorted(found, key=place)


def _alone(found: list[Call]) -> list[Call]:
    return [call for call in found if call.planned.cpus == 1]


def covering(found: list[Call]) -> list[Call]:
    """Return the user's own, and for each family the lookups and packets that run most of a patch.

    A further one of a kind is chosen only if it runs changed code that the first does not.
    """
    chosen = [call for call in _alone(found) if choice.is_users(call.planned)]
    kinds = grouped(_alone(found), lambda call: (call.point.family, call.is_lookup))
    for of_kind in kinds.values():
        missing = set[str]().union(*(call.symbols | call.lines for call in of_kind))
        for _ in range(_MOST_OF_A_KIND):
            gains = [len(missing & (call.symbols | call.lines)) for call in of_kind]
            if max(gains):
                best = of_kind[gains.index(max(gains))]
                missing -= best.symbols | best.lines
                chosen.append(best)
    return list(dict.fromkeys(chosen))


def with_worse_counts(found: list[Call], pair: Pair) -> list[Call]:
    """Return those whose counts may set the status, unless a better time outranks them.

    The choice does not follow --threshold, so that any `check` can resume the timed run.
    """
    least = DEFAULT_THRESHOLD_PERCENT / 100
    changes = (c for c in pair.changes if metrics.of_lookup(c.row.metric) == metrics.ESTIMATE)
    dearer = {lookup_key(change.row) for change in changes if change.is_dearer}
    worse = {lookup_key(c.row) for c in pair.changes if c.is_dearer and c.change >= least} & dearer
    return [call for call in _alone(found) if call.key in worse][:_MOST_WITH_WORSE_COUNTS]


def points(plan: Plan, wanted: list[Call]) -> list[Point]:
    """Return the plan's points that have these calls, without their other lookups."""
    by_point = grouped(wanted, lambda call: call.point)
    return [
        replace(
            point,
            functions=[f for f in point.functions if any(c.key.function == f.name for c in own)],
            only_lookups=True,
        )
        for point in plan.points
        if (own := by_point.get(point.point_key))
    ]
