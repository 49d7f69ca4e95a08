"""Which drawings a set of runs gets, and their files."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kbench.host import paths
from kbench.report.datasets import ARTICLES, Dataset, Run, merged
from kbench.results.rows import Row, by, pick
from kbench_plot import (
    cases,
    changes,
    curves,
    flames,
    history,
    levels,
    life,
    packets,
    rules,
    sizes,
    sweeps,
    theme,
    trees,
)
from kbench_plot.choice import Choice
from kbench_plot.graph import Drawing

# Each takes one kernel's rows, and draws what it finds there. A new graph is added here.
_OF_SCENARIOS: list[Callable[[Dataset], Iterator[Drawing]]] = [
    levels.graphs,
    packets.graphs,
    rules.graphs,
    sweeps.graphs,
    life.graphs,
    changes.graphs,
]
# Runs that get one sort of drawing, and no other.
_OF_KINDS: dict[str, Callable[[Dataset], Iterator[Drawing]]] = {
    "history": history.graphs,
    "profile": flames.graphs,
    "tree": trees.diagrams,
}


_AS_USUAL = Choice()


def _suffixed(drawings: Iterable[Drawing], suffix: str) -> Iterator[Drawing]:
    return (replace(one, name=f"{one.name}-{suffix}") if suffix else one for one in drawings)


def _told(rows: list[Row], drawings: list[Drawing]) -> set[str]:
    """The scenarios that these drawings show at every size; a user's, with its lookups."""

    def counts(row: Row) -> bool:
        return row.metric == "lookup" or not row.is_users

    def points(of: Iterable[Row]) -> set[tuple[str, str, int]]:
        return set(by(filter(counts, of), "scenario", "family", "routes"))

    untold = points(pick(rows)) - points(row for drawing in drawings for row in drawing.rows)
    return {row.scenario for row in rows} - {scenario for scenario, *_ in untold}


def _of_kernel(dataset: Dataset, beside_others: bool) -> Iterator[Drawing]:
    """A scenario that its own graphs do not cover is drawn against its size, or as bars."""
    own = [drawing for draw in _OF_SCENARIOS for drawing in draw(dataset)]
    # A route set stays a curve against its size, though its levels are drawn too.
    drawn = _told(dataset.rows, own) - set(curves.ROUTE_SETS)
    for rows in by(dataset.rows, "family").values():
        if rest := [row for row in rows if row.scenario not in drawn]:
            if len(by(rest, "routes")) > 1 + all(row.is_users for row in rest):
                yield from sizes.graphs(dataset.only(rest))
            elif not beside_others:  # their bars show as much
                yield from cases.graphs(dataset.only(rest))
            yield from cases.patterns(dataset.only(rest))
    yield from own


def _of_dataset(dataset: Dataset) -> Iterator[Drawing]:
    if dataset.sort in _OF_KINDS:
        yield from _OF_KINDS[dataset.sort](dataset)
        return
    several = len(dataset.kernels) > 1
    of_kernels = by(dataset.rows, "kernel")
    # Kernels that ran the same scenarios were meant for comparing. Others only overlap.
    alike = len({frozenset(by(rows, "scenario")) for rows in of_kernels.values()}) == 1
    if alike:
        yield from cases.kernels(dataset)
    for label, rows in of_kernels.items():
        yield from _suffixed(_of_kernel(dataset.only(rows), several), label if several else "")
    if not alike:
        yield from cases.kernels(dataset)


def drawings(runs: list[Run], choice: Choice = _AS_USUAL) -> Iterator[tuple[Dataset, Drawing]]:
    """Engines never share a graph. Use each drawing before asking for the next."""
    datasets = merged(choice.narrowed(runs))
    engines, sorts = {one.engine for one in datasets}, {one.sort for one in datasets}
    names: list[str] = []
    with theme.applied(choice.style, choice.inches):
        for dataset in datasets:
            suffix = [dataset.sort] if dataset.sort == ARTICLES and "" in sorts else []
            suffix += [dataset.engine] if len(engines) > 1 else []
            for drawing in _suffixed(_of_dataset(dataset), "-".join(suffix)):
                name = re.sub(r"[^\w.=]+", "-", drawing.name, flags=re.ASCII)[:120].strip("-")
                names.append(name)
                name += f"-{names.count(name)}" * (names.count(name) > 1)
                yield dataset, replace(drawing, name=name)


def save(runs: list[Run], folder: Path, choice: Choice = _AS_USUAL) -> list[Path]:
    """Write each drawing, with its data as CSV. Returns the files of the first form."""
    wanted = choice.graphs and choice.wanted([one.name for _, one in drawings(runs, choice)])
    written = []
    for _, drawing in drawings(runs, choice):
        if not wanted or drawing.name in wanted:
            contents = {form: drawing.render(form) for form in choice.forms}
            contents["csv"] = drawing.csv.encode(errors="replace")
            for form in contents:
                drawing.require_own(folder / f"{drawing.name}.{form}")
            for form, content in contents.items():
                with paths.staged(folder / f"{drawing.name}.{form}") as partial:
                    partial.write_bytes(content)
            written.append(folder / f"{drawing.name}.{choice.forms[0]}")
    return written
