"""Building the rows of a verdict's table, each with the causes of its change."""

from collections.abc import Iterator
from dataclasses import replace

from kbench.judge import causes
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Pair
from kbench.judge.ruling import Ruling
from kbench.report.verdict import model, names, units
from kbench.report.verdict.subjects import Subject, in_conclusion, is_estimate
from kbench.report.wording import figures
from kbench.results import metrics, parts

_PARTS_OF_MEMORY = {
    "other_slabs": "small slab caches",
    "percpu": "per-CPU areas",
    "vmalloc": "vmalloc areas",
}


def _name(cause: causes.Cause) -> str:
    if cause.slab:
        return _PARTS_OF_MEMORY.get(cause.slab, f"slab cache {cause.slab}")
    function = "inlined into the caller" if cause.function == parts.LOOP else f"{cause.function}()"
    return f"{cause.place}  {function}" if cause.place else function


def _how_much(change: Change, is_beside_counts: bool) -> str:
    if change.base.over or change.row.over:
        return ""
    percent = figures.percent(change.change)
    if change.verdict == UNJUDGED and not (is_beside_counts and change.low is not None):
        return f"{percent} {UNJUDGED}"
    if change.low is None or change.high is None:
        return percent
    return f"{percent} +-{(change.high - change.low) * 50:.1f}"


def _row(pair: Pair, subject: Subject, change: Change) -> model.Row:
    unit = units.of(change)
    scale = unit.scale
    before, after = (
        figures.over(row, scale) if row.over else scale(figure)
        for row, figure in ((change.base, change.before), (change.row, change.after))
    )
    found = [model.Cause(_name(c), c.amount / scale.size) for c in causes.of(pair, change)]
    difference = change.difference / scale.size
    decimals = scale.decimals
    while decimals < 3 and 0 < abs(difference) < 10 ** (1 - decimals) and found:
        decimals += 1  # or the causes would have a single digit
    if all(float(cause.amount).is_integer() for cause in found) and not scale.decimals:
        decimals = 0
    is_time = change is subject.time
    name = subject.name, "time" if is_time else names.counted(change.row)
    cells = before, after, unit.name, _how_much(change, is_time)
    has_changed = change.differs or not subject.time
    return model.Row(*name, *cells, difference, decimals, found, has_changed=has_changed)


def _kind_of_cost(change: Change) -> tuple[bool, str, str]:
    """Return a key that figures share if they count the same thing, such as L1 misses."""
    return bool(change.row.function), change.row.unit, names.counted(change.row)


def _that_got_worse(subject: Subject, ruling: Ruling) -> list[Change]:
    """Return the figures of a subject that got worse.

    If only its estimate did, return the first figure that rose, which explains the estimate.
    """
    worse = [c for c in subject.changes if ruling.is_worse(c) and not is_estimate(c)]
    dearer = [change for change in subject.changes if change.is_dearer]
    return worse or (dearer[:1] if subject.is_worse else [])


def of(pair: Pair, subjects: list[Subject], ruling: Ruling) -> Iterator[model.Row]:
    """Yield the rows, and mark those that the short verdict must keep.

    It keeps the row that the conclusion is about, and the first row of each kind of cost that got
    worse, unless those are instructions of a line that it has named. It also keeps the cost and
    the time of the first timed subject, and of the first packet whose whole cost changed.
    """
    kinds, named = set(), set[str]()
    timed = [subject for subject in subjects if subject.time]
    with_cost = [subject for subject in subjects if names.is_whole_cost(subject.changes[0].row)]
    packets = [s for s in [*timed, *with_cost] if s.changes[0].row.level == metrics.PACKET]
    concluded = in_conclusion(subjects, ruling.outcome)
    leading = [*([concluded] if concluded else subjects[:1]), *timed[:1], *packets[:1]]
    for subject in subjects:
        worse = _that_got_worse(subject, ruling)
        for change in subject.changes:
            is_new_kind = change in worse and _kind_of_cost(change) not in kinds
            if is_new_kind:
                kinds.add(_kind_of_cost(change))
            leads = subject in leading and change in (subject.changes[0], subject.time)
            row = _row(pair, subject, change)
            main_cause = row.causes[0].name if row.causes else ""
            repeats = names.is_whole_cost(change.row) and main_cause in named
            if leads and main_cause:
                named.add(main_cause)
            yield replace(
                row, is_essential=leads or (is_new_kind and not repeats) or bool(pair.cases)
            )
