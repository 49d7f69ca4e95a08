"""Merging the rows of several runs into datasets, each of which can share a graph."""

import dataclasses
from dataclasses import dataclass, field

from msgspec.structs import replace

from kbench.judge.change import Change
from kbench.report.wording import captions
from kbench.results.records import KernelFacts, Manifest, Mode
from kbench.results.rows import POINT, Row, by, grouped, pick

ARTICLES = "articles"


@dataclass(frozen=True)
class Run:
    """One run's rows, with the changes that were found between its kernels."""

    manifest: Manifest
    rows: list[Row]
    changes: list[Change] = field(default_factory=list)


def lookups(rows: list[Row]) -> dict[str, list[Row]]:
    """Group the median lookup costs by kernel function and pattern.

    Each key is the suffix of that group's graph. It names what differs from the first group.
    """
    kinds = by(pick(rows, metric="lookup"), "function", "pattern")
    first = next(iter(kinds), ())
    return {
        "".join(f"-{word}" for word in kind if word and word not in first): medians
        for kind, medians in kinds.items()
    }


@dataclass(frozen=True)
class Dataset:
    """The merged rows of runs that used the same engine and get the same kind of graphs."""

    sort: str  # history, profile, tree, articles, a variant's name, or empty
    manifests: list[Manifest]
    kernels: list[KernelFacts]
    rows: list[Row]
    changes: list[Change]

    @property
    def manifest(self) -> Manifest:
        return self.manifests[0]

    @property
    def engine(self) -> str:
        return self.manifest.engine.name

    @property
    def unit(self) -> str:
        return self.manifest.engine.unit

    @property
    def caption(self) -> str:
        shares = captions.timed_shares(self.rows)
        return " ".join([*shares, captions.caption(self.kernels, self.manifests)])

    def only(self, rows: list[Row]) -> "Dataset":
        """Return a dataset of these rows, with only the runs and kernels that they are from."""
        labels = {row.kernel for row in rows}
        manifests = [m for m in self.manifests if any(row.manifest is m for row in rows)]
        kernels = [kernel for kernel in self.kernels if kernel.label in labels]
        return dataclasses.replace(self, manifests=manifests, kernels=kernels, rows=rows)


def _merge(sort: str, runs: list[Run]) -> Dataset:
    """Merge runs into one dataset.

    A kernel's label gets "(run N)" if an earlier run used that label for another kernel, or
    measured the same point under it.
    """
    kernels: dict[str, KernelFacts] = {}
    rows: list[Row] = []
    changes: list[Change] = []
    seen: set[tuple[object, ...]] = set()
    for number, run in enumerate(runs, 1):
        measured = by(run.rows, "kernel", *POINT)
        labels, again = {key[0] for key in measured}, {key[0] for key in seen & measured.keys()}
        names = {}
        for kernel in run.manifest.kernels:
            label = kernel.label
            clash = label in again or kernels.get(label, kernel).key != kernel.key
            names[label] = f"{label} (run {number})" if clash else label
            if label in labels:
                kernels[names[label]] = replace(kernel, label=names[label])
        renamed = {row: replace(row, kernel=names[row.kernel]) for row in run.rows}
        rows += renamed.values()
        seen.update((names[label], *point) for label, *point in measured)
        changes += [
            dataclasses.replace(change, base=renamed[change.base], row=renamed[change.row])
            for change in run.changes
        ]
    return Dataset(sort, [run.manifest for run in runs], list(kernels.values()), rows, changes)


def merged(runs: list[Run]) -> list[Dataset]:
    """Return a dataset for each group of runs with the same engine and the same kind of graphs."""
    timelines = {run.manifest.engine.name for run in runs if run.manifest.mode is Mode.HISTORY}

    def sort(manifest: Manifest) -> str:
        if manifest.variant:
            return manifest.variant.name
        if manifest.mode in (Mode.HISTORY, Mode.PROFILE, Mode.TREE):
            return str(manifest.mode.value)
        # A plain run at a history's sizes joins its timeline.
        if manifest.suite == "history" and manifest.engine.name in timelines:
            return Mode.HISTORY.value
        return ARTICLES if manifest.suite == ARTICLES else ""

    groups = grouped(runs, lambda run: (run.manifest.engine.name, sort(run.manifest)))
    return [_merge(name, same) for (_, name), same in groups.items()]
