"""Naming the code that a patch changed and that never ran, or was not built."""

from collections.abc import Iterator

from kbench.judge.coverage import Coverage
from kbench.report.wording.figures import listed
from kbench.results.records import REMOVED


def _lines(function: str, places: list[str]) -> str:
    numbers = sorted(int(number) for place in places if (number := place.partition(":")[2]))
    if len(numbers) == 1 and not places[0].startswith(REMOVED):
        return f"line {numbers[0]} in {function}()"
    if numbers[1:]:
        return f"{len(numbers)} changed lines of {function}()"
    return f"part of {function}()"


def _ways_in(coverage: Coverage) -> Iterator[tuple[str, list[str]]]:
    """Yield what would reach the functions that never ran, apart from those functions."""
    unreached = {f"{function}()" for function in coverage.never_ran}
    callers = [caller for caller in coverage.callers if caller.name not in unreached]
    functions = [caller for caller in callers if caller.name.endswith("()")]
    for heading, chosen in (
        ("Callers that ran, but not that far", [c for c in functions if c.ran]),
        ("Callers that never ran", [c for c in functions if not c.ran]),
        ("Called by a pointer in", [c for c in callers if c not in functions]),
    ):
        if chosen:
            yield heading, list(dict.fromkeys(caller.name for caller in chosen))


def gaps(coverage: Coverage) -> Iterator[tuple[str, list[str]]]:
    """Yield a heading and a list of names for each kind of changed code that was not measured."""
    whole = coverage.never_ran
    missed = [f"{function}()" for function in whole]
    missed += [f"code that uses {name}" for name in coverage.unused]
    missed += [_lines(name, lines) for name, lines in coverage.missed.items() if name not in whole]
    if missed:
        yield "Never ran", missed
        yield from _ways_in(coverage)
    if coverage.hardly_ran:
        yield "Hardly ran", [_lines(name, lines) for name, lines in coverage.hardly_ran.items()]
    if unbuilt := coverage.code.unbuilt.items():
        places = [f"{at} (needs {listed(options)})" if options else at for at, options in unbuilt]
        yield "Not built in this config", places
