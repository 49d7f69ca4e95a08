"""Shortening a verdict, so that it can be pasted into a commit message."""

from collections.abc import Iterator
from dataclasses import replace

from kbench.report.verdict import formats
from kbench.report.verdict.model import Row, Step, Verdict
from kbench.report.wording.figures import MOST_NAMED

MOST_LINES = 14

_MOST_CAUSES = 2
_MOST_OF_DATA = 2  # sentences


def _cut(names: list[str]) -> list[str]:
    more = len(names) - MOST_NAMED
    return [*names[:MOST_NAMED], f"{more:,} more"] if more > 0 else names


def _with_rows(step: Step, shown: set[int], with_causes: set[int]) -> Step:
    """Keep the rows whose numbers are in `shown`, and the causes of those in `with_causes`."""
    rows = [
        replace(row, causes=row.causes[:_MOST_CAUSES] if number in with_causes else [])
        for number, row in enumerate(step.rows)
        if number in shown
    ]
    lists = [(heading, _cut(names)) for heading, names in step.lists]
    hidden = sum(row.has_changed for number, row in enumerate(step.rows) if number not in shown)
    hidden += len(step.data[_MOST_OF_DATA:])
    brief = replace(step, lists=lists, data=step.data[:_MOST_OF_DATA], size=step.size[:1])
    return replace(brief, rows=rows, hidden_rows=hidden)


def _names_a_new_cause(row: Row, earlier: list[Row]) -> bool:
    named = {cause.name for other in earlier for cause in other.causes[:_MOST_CAUSES]}
    return any(cause.name not in named for cause in row.causes[:_MOST_CAUSES])


def _ever_longer(step: Step) -> Iterator[Step]:
    """Yield ever longer versions of a step: its essential rows, then a row or its causes more."""
    shown = {number for number, row in enumerate(step.rows) if row.is_essential}
    with_causes = {min((number for number in shown if step.rows[number].causes), default=0)}
    yield _with_rows(step, shown, with_causes)
    for number, row in enumerate(step.rows):
        shown.add(number)
        yield _with_rows(step, shown, with_causes)
        if _names_a_new_cause(row, step.rows[:number]):
            with_causes.add(number)
            yield _with_rows(step, shown, with_causes)


def _fitted(step: Step, verdict: Verdict) -> Step:
    """Return the longest version of a step that keeps a verdict of one step within MOST_LINES."""
    candidates = _ever_longer(step)
    fitting = next(candidates)
    for longer in candidates:
        if formats.as_text(replace(verdict, steps=[longer])).count("\n") >= MOST_LINES:
            break
        fitting = longer
    return fitting


def shortened(verdict: Verdict) -> Verdict:
    """Return the verdict without its method, and with only the rows and causes that fit.

    If it takes several commands to repeat, they are dropped too, since they name local files.
    """
    commands = [] if verdict.commands[1:] else verdict.commands
    frame = replace(verdict, method=[], commands=commands)
    return replace(frame, steps=[_fitted(step, frame) for step in verdict.steps])
