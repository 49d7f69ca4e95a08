"""Things side by side, as bars: a scenario's cases, traffic patterns, and kernels."""

from collections.abc import Callable, Iterator

from kbench.present import captions
from kbench.results.rows import LOOKUP, Row, by, grouped, largest, pick
from kbench_plot import bars, curves, data, style, subjects
from kbench_plot.bars import Bar
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph


def _heading(row: Row) -> str:
    return f"{captions.family(row.family)} {curves.name(row)}, {row.routes:,} routes"


def _groups(
    rows: list[Row],
    heading: Callable[[Row], str],
    name: Callable[[Row], str],
    remark: Callable[[Row], str] = lambda _: "",
) -> dict[str, list[Bar]]:
    return {
        words: [Bar(name(row), row, curves.colour(row.scenario), remark(row)) for row in own]
        for words, own in grouped(rows, heading).items()
    }


def _of_cases(dataset: Dataset, subject: subjects.Subject, rows: list[Row], suffix: str) -> Graph:
    """What all the cases share is said once, in the note."""
    shared = captions.shared_keys(rows)
    one_set = len(by(rows, "scenario", "table")) == 1

    def name(row: Row) -> str:
        own = ", ".join(captions.settings(row, *shared))
        return own if one_set and own else curves.name(row, *shared)

    first = rows[0]
    same = [w for w in captions.settings(first) if w not in captions.settings(first, *shared)]
    notes = [
        subject.note,
        style.lookup_words(first) if subject.of_lookup else "",
        f"Scenario: {', '.join([first.scenario, first.table, *same])}." if one_set else "",
        f"All have {', '.join(same)}." if same and not one_set else "",
        curves.meanings(rows),
    ]
    of = f"each case of {first.scenario}" if one_set and first.is_users else "each route set"
    title = f"{captions.family(first.family)}: {subject.title}, for {of}"
    groups = _groups(sorted(rows, key=lambda r: r.routes), lambda r: f"{r.routes:,} routes", name)
    graph_name = f"{first.family}-{subject.name}{suffix}"
    return bars.graph(
        dataset, graph_name, title, " ".join(notes), groups, subject.axis, subject.scale
    )


def graphs(dataset: Dataset) -> Iterator[Graph]:
    """For one kernel and one family, where there are too few sizes for a curve."""
    rows, others = dataset.rows, list(subjects.of_other_metrics(dataset.rows))
    for suffix, medians in data.lookups(rows).items():
        of = {"function": medians[0].function, "pattern": medians[0].pattern}
        for subject in [subjects.lookup(dataset.unit), *subjects.MISSES, *others]:
            if own := pick(rows, metric=subject.metric, **of):
                yield _of_cases(dataset, subject, own, suffix)
    of_tables = [subjects.MEMORY, *subjects.INSERTION, *others]
    for subject in of_tables + [subjects.NODES] * (not rows[0].is_users):
        if own := pick(rows, metric=subject.metric, function=""):
            yield _of_cases(dataset, subject, own, "")


def patterns(dataset: Dataset) -> Iterator[Graph]:
    """For one kernel and one family."""
    medians = [row for row in pick(dataset.rows, metric="lookup") if row.pattern]
    subject = subjects.lookup(dataset.unit)
    for number, ((family, function), rows) in enumerate(by(medians, "family", "function").items()):
        if len(by(rows, "pattern")) > 1:
            name = f"{family}-patterns" + f"-{function}" * bool(number)
            title = f"{captions.family(family)}: {subject.title}, by traffic pattern"
            note = f"{subject.note} The lookup is {function}(). {curves.meanings(rows)}"
            groups = _groups(largest(rows), _heading, lambda row: row.pattern)
            yield bars.graph(dataset, name, title, note, groups, subject.axis)


def kernels(dataset: Dataset) -> Iterator[Graph]:
    """For the points that several kernels have."""
    lookups = by(pick(dataset.rows, metric="lookup"), *LOOKUP).values()
    if not (rows := largest([row for same in lookups if same[1:] for row in same])):
        return

    def remark(row: Row) -> str:
        for change in dataset.changes:
            if change.row is row:
                size = "" if dataset.manifest.engine.timed else f"{change.difference:+.1f}, "
                return f"{size}{change.change:+.1%}: {change.verdict}"
        return ""

    variant, subject = dataset.manifest.variant, subjects.lookup(dataset.unit)
    title = f"{subject.title.capitalize()}{f': {variant.title}' if variant else ', by kernel'}"
    note = subject.note + " In brackets is its change from the first bar." * any(map(remark, rows))
    if variant and variant.x86 and not dataset.manifest.engine.timed:
        note += (
            " This shows added instructions, not their cost in time: only kvm and host can time it."
        )
    groups = _groups(
        rows,
        lambda r: f"{_heading(r)}, {captions.lookup(r)}",
        lambda r: r.kernel.replace(",", ", "),
        remark,
    )
    name = variant.name if variant else "kernels"
    yield bars.graph(dataset, name, title, f"{note} {curves.meanings(rows)}", groups, subject.axis)
