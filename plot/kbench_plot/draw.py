"""Which drawings a set of runs gets, and their files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from kbench import ui
from kbench.host import paths
from kbench.report.graphs.datasets import ARTICLES, Dataset, Run, merged
from kbench.results.rows import Row, by, pick
from kbench_plot import (
    calls,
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
    variables,
)
from kbench_plot.choice import Choice
from kbench_plot.graph import Drawing

# Each takes one kernel's rows, and draws what it finds there. A new graph is added here.
_OF_SCENARIOS: list[Callable[[Dataset], Iterator[Drawing]]] = [
    levels.graphs,
    packets.graphs,
    calls.graphs,
    rules.graphs,
    sweeps.graphs,
    variables.graphs,
    life.graphs,
    changes.graphs,
]
# Runs that get one sort of drawing, and no other.
_OF_KINDS: dict[str, Callable[[Dataset], Iterator[Drawing]]] = {
    "history": history.graphs,
    "profile": flames.graphs,
    "tree": trees.diagrams,
}
_MOST_KERNELS = 12  # that get graphs of their own
_AS_USUAL = Choice()


def _suffixed(drawings: Iterable[Drawing], suffix: str) -> Iterator[Drawing]:
    return (
        replace(drawing, name=f"{drawing.name}-{suffix}") if suffix else drawing
        for drawing in drawings
    )


def _covered(rows: list[Row], drawings: list[Drawing]) -> set[str]:
    """Return the scenarios that the drawings show at every size. A user's needs its lookups."""

    def counts(row: Row) -> bool:
        return row.metric == "lookup" or not row.is_users

    def points(of: Iterable[Row]) -> set[tuple[str, str, int]]:
        return set(by(filter(counts, of), "scenario", "family", "routes"))

    missing = points(pick(rows)) - points(row for drawing in drawings for row in drawing.rows)
    return {row.scenario for row in rows} - {scenario for scenario, *_ in missing}


def _of_kernel(dataset: Dataset, beside_others: bool) -> Iterator[Drawing]:
    """Yield one kernel's graphs. A scenario that has none of its own gets curves or bars."""
    of_scenarios = [drawing for draw in _OF_SCENARIOS for drawing in draw(dataset)]
    # A route set stays a curve against its size, though its levels are drawn too.
    drawn = _covered(dataset.rows, of_scenarios) - set(curves.ROUTE_SETS)
    for rows in by(dataset.rows, "family").values():
        if rest := [row for row in rows if row.scenario not in drawn]:
            sizes_for_a_curve = 3 if all(row.is_users for row in rest) else 2
            if len(by(rest, "routes")) >= sizes_for_a_curve:
                yield from sizes.graphs(dataset.only(rest))
            elif not beside_others:  # their bars show as much
                yield from cases.graphs(dataset.only(rest))
            yield from cases.patterns(dataset.only(rest))
    yield from of_scenarios


def left_out(datasets: Iterable[Dataset]) -> Iterator[str]:
    """Yield a sentence for each dataset in which some kernels get no graphs of their own."""
    for kernels in (dataset.kernels for dataset in datasets if dataset.sort not in _OF_KINDS):
        if len(kernels) > _MOST_KERNELS:
            yield (
                f"Of {len(kernels):,} kernels, only the first and the last get graphs of their "
                f"own. Choose up to {_MOST_KERNELS} with `kbench plot --series LABEL,...`."
            )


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
    shown = list(of_kernels.items())
    for label, rows in [shown[0], shown[-1]] if shown[_MOST_KERNELS:] else shown:
        yield from _suffixed(_of_kernel(dataset.only(rows), several), label if several else "")
    if not alike:
        yield from cases.kernels(dataset)


def drawings(runs: list[Run], choice: Choice = _AS_USUAL) -> Iterator[tuple[Dataset, Drawing]]:
    """Yield each drawing under a unique name. Use each before asking for the next."""
    datasets = merged(choice.narrowed(runs))
    engines, sorts = by(datasets, "engine"), by(datasets, "sort")
    names: Counter[str] = Counter()
    with theme.applied(choice.style, choice.inches):
        for dataset in datasets:
            suffix = [dataset.sort] if dataset.sort == ARTICLES and "" in sorts else []
            suffix += [dataset.engine] if len(engines) > 1 else []
            for drawing in _suffixed(_of_dataset(dataset), "-".join(suffix)):
                name = re.sub(r"[^\w.=]+", "-", drawing.name, flags=re.ASCII)[:120].strip("-")
                names[name] += 1
                if names[name] > 1:
                    name += f"-{names[name]}"
                yield dataset, replace(drawing, name=name)


def save(runs: list[Run], folder: Path, choice: Choice = _AS_USUAL) -> list[Path]:
    """Write each drawing, with its data as CSV, and return the files of the first format."""
    for sentence in left_out(merged(choice.narrowed(runs))):
        ui.warn(sentence)
    wanted = choice.graphs and choice.wanted(
        [drawing.name for _, drawing in drawings(runs, choice)]
    )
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
