"""What the graphs are drawn from."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

Row = dict[str, Any]
_Item = TypeVar("_Item")

# The articles' two functions, which are the defaults.
USUAL_LEVELS = {"fib_lookup": "table", "ip6_route_output_flags": "output"}


@dataclass(frozen=True)
class Run:
    """`rows` are as `kbench show` prints them, `changes` as `kbench compare` does in JSON."""

    manifest: dict[str, Any]
    rows: list[Row]
    changes: list[Row] = field(default_factory=list)

    @property
    def day(self) -> str:
        return str(self.manifest["started"][:10])


def grouped(items: Iterable[_Item], key: Callable[[_Item], Any]) -> dict[Any, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def pick(rows: Iterable[Row], **columns: Any) -> list[Row]:
    """The rows with these values in these columns, and a value of their own."""
    return [row for row in rows if row["value"] is not None and columns.items() <= row.items()]


def params(row: Row) -> dict[str, str]:
    return dict(word.split("=", 1) for word in row["params"].split())


def route_set(row: Row) -> tuple[str, ...]:
    return row["scenario"], row["family"], row["table"], row["params"]


def largest(rows: list[Row]) -> list[Row]:
    """Each route set at the largest size that it has."""
    sets = grouped(rows, route_set).values()
    return [row for one in sets for row in pick(one, routes=max(r["routes"] for r in one))]


def version_order(release: str) -> tuple[list[int], float]:
    """5.9 before 5.10, and a release candidate before its release."""
    candidate = re.search(r"[-~]rc(\d+)", release)
    numbers = re.findall(r"\d+", re.split(r"[-~+]", release)[0])
    return [*map(int, numbers), 0, 0][:3], int(candidate[1]) if candidate else float("inf")


@dataclass(frozen=True)
class Dataset:
    """Runs of one engine, merged."""

    runs: list[Run]
    kernels: list[Row]
    rows: list[Row]
    changes: list[Row]

    @property
    def manifest(self) -> dict[str, Any]:
        return self.runs[0].manifest

    @property
    def unit(self) -> str:
        return str(self.manifest["engine"]["unit"])

    def of_kernel(self, kernel: Row) -> "Dataset":
        rows = [row for row in self.rows if row["kernel"] == kernel["label"]]
        return Dataset(self.runs, [kernel], rows, [])


def merge(runs: list[Run]) -> Dataset:
    """A label that an earlier run used for another kernel, or for the same point, is numbered."""
    kernels: dict[str, Row] = {}
    rows: list[Row] = []
    changes: list[Row] = []
    for number, run in enumerate(runs, 1):
        seen = {(row["kernel"], route_set(row), row["routes"]) for row in rows}
        again = {r["kernel"] for r in run.rows if (r["kernel"], route_set(r), r["routes"]) in seen}
        measured = {row["kernel"] for row in run.rows}
        names = {}
        for kernel in run.manifest["kernels"]:
            label = kernel["label"]
            clash = label in again or kernels.get(label, kernel)["key"] != kernel["key"]
            names[label] = f"{label} (run {number})" if clash else label
            if label in measured:
                kernels[names[label]] = kernel | {"label": names[label]}
        rows += [row | {"kernel": names[row["kernel"]]} for row in run.rows]
        changes += [
            c | {"base": names[c["base"]], "kernel": names[c["kernel"]]} for c in run.changes
        ]
    return Dataset(runs, list(kernels.values()), rows, changes)
