"""What a verdict says of the model's counts: the functions that changed, and trade-offs."""

from collections.abc import Iterator

from kbench.judge import causes, functions, ruling
from kbench.judge.compare import Pair
from kbench.report import code, figures
from kbench.report.figures import listed
from kbench.report.names import Names
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS
from kbench.results.rows import by

HEADINGS = (
    "function",
    "insns",
    *(metrics.find(n).heading for n in [*metrics.COUNTERS][1:]),
    "code bytes",
)

_MOST_FUNCTIONS, _MOST_IN_AN_OPERATION = 10, 4


def function_table(pair: Pair, names: Names) -> tuple[str, list[list[str]]]:
    """Return a sentence, and a line under HEADINGS for each function's largest change."""
    moved = sorted(functions.moved(pair), key=lambda function: -function.weight)
    largest = [own[0] for own in by(moved, "name").values()]
    shown, lines = largest[:_MOST_FUNCTIONS], []
    for function in shown:
        amounts = (function.amounts.get(name) for name in metrics.COUNTERS)
        cells = ["" if n is None else f"{n:+.{2 if i else 1}f}" for i, n in enumerate(amounts)]
        size = "" if function.code_bytes is None or pair.cases else f"{function.code_bytes:+,}"
        lines.append([function.name, *cells, size])
    if not shown:
        return "", []
    where = "; ".join(dict.fromkeys(names.point(function.row, *pair.keys) for function in shown))
    which = f"{len(shown)} of the {len(largest)}" if largest[len(shown) :] else "the"
    each = " or ".join(dict.fromkeys(function.row.metric.partition("_")[0] for function in shown))
    largest_change = f"each by its largest change in one {each} ({where})"
    return f"These are {which} functions that changed, {largest_change}:", lines


def trade_offs(pair: Pair, names: Names) -> Iterator[str]:
    """Yield a sentence for each lookup whose counts went opposite ways."""
    for moved, estimate in ruling.trade_offs(pair):
        # The mean stands for the instructions, where it moved as well as the median.
        amounts = {
            change.is_dearer: f"{change.difference:+.1f} instructions"
            for change in moved
            if change.row.unit == INSTRUCTIONS
        }
        sides: dict[bool, list[str]] = {worse: [text] for worse, text in amounts.items()}
        for change in (change for change in moved if change.row.unit != INSTRUCTIONS):
            text = f"{change.difference:+.2f} {change.metric.heading}"
            sides.setdefault(change.is_dearer, []).append(text)
        yield (
            f"A trade-off in {names.point(estimate.row, *pair.keys)}: "
            f"{' against '.join(map(listed, sides.values()))}, which is "
            f"{figures.percent(estimate.change)} in {estimate.row.metric}."
        )


def operations(pair: Pair, names: Names) -> Iterator[str]:
    """Yield a sentence that names the functions in each operation's largest change."""
    for own in by(pair.changes, "row.metric").values():
        change = max(own, key=lambda change: change.differs * abs(change.difference))
        if found := list(functions.in_operation(change).items())[:_MOST_IN_AN_OPERATION]:
            scale = figures.scale([amount for _, amount in found], change.row.unit)
            amounts = [f"{name}() {'+' * (n > 0)}{scale(n)}" for name, n in found]
            where = names.of(change.row, *pair.keys)
            yield f"Most of the change in {where} is {listed(amounts)} {scale.unit}."


def sources(pair: Pair, names: Names) -> Iterator[str]:
    """Yield the lines, the slab caches or the waiters behind each metric's largest change."""
    telling = (c for c in pair.changes if metrics.of_lookup(c.row.metric) != metrics.LOOKUP)
    for own in by(telling, "row.metric", "row.family").values():
        change = max(own, key=lambda c: abs(c.differs * c.difference or causes.own_work(pair, c)))
        is_wait = change.row.metric.endswith("_rtnl_waits")
        if found := [c for c in causes.of(pair, change) if c.place or c.slab or is_wait]:
            scale = figures.scale([change.before, change.after], change.row.unit)
            named = (code.cause(c, scale, with_unit=True) for c in found[:_MOST_IN_AN_OPERATION])
            where = names.of(change.row, *pair.keys)
            yield f"In {where}, the change lies in {' '.join(listed([*named]).split())}."


def weights(measured: set[str]) -> str:
    """Return the estimate's formula. An earlier release counted fewer things."""
    terms = (
        f"{weight} x {word}" if weight != 1 else word
        for word, (name, weight) in zip(
            ["instructions", *HEADINGS[2:-1]], metrics.COUNTERS.items(), strict=True
        )
        if name in {metrics.COUNTED_INSTRUCTIONS, metrics.TRANSFERS, *measured}
    )
    return f"{metrics.ESTIMATE} is a score, and not a time: {' + '.join(terms)}."
