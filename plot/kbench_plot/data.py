"""What the graphs are drawn from."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

Row = dict[str, Any]
_Item = TypeVar("_Item")

ARTICLES = "articles"
# The articles' two functions, which are the defaults.
USUAL_LEVELS = {"fib_lookup": "table", "ip6_route_output_flags": "output"}
POINT = ("scenario", "family", "table", "params", "routes")
LOOKUP = (*POINT, "function", "pattern")


@dataclass(frozen=True)
class Run:
    """`rows` are as `kbench show` prints them, `changes` as `kbench compare` does in JSON.

    `pictures` are the stored points that hold a `tree` or `stacks`.
    """

    manifest: dict[str, Any]
    rows: list[Row]
    changes: list[Row] = field(default_factory=list)
    pictures: list[Row] = field(default_factory=list)

    @property
    def day(self) -> str:
        return str(self.manifest["started"][:10])


def grouped(items: Iterable[_Item], key: Callable[[_Item], Any]) -> dict[Any, list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by(rows: Iterable[Row], *columns: str) -> dict[Any, list[Row]]:
    """Grouped by one column's value, or by a tuple of several."""
    return grouped(rows, operator.itemgetter(*columns))


def pick(rows: Iterable[Row], **columns: Any) -> list[Row]:
    """The rows with these values in these columns, and a value of their own."""
    return [row for row in rows if row["value"] is not None and columns.items() <= row.items()]


def columns(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}


def params(row: Row) -> dict[str, str]:
    return dict(word.split("=", 1) for word in row["params"].split())


def route_set(row: Row) -> tuple[str, ...]:
    return row["scenario"], row["family"], row["table"], row["params"]


def largest(rows: list[Row]) -> list[Row]:
    """Each route set at the largest size that it has."""
    sets = grouped(rows, route_set).values()
    return [row for one in sets for row in pick(one, routes=max(r["routes"] for r in one))]


def lookups(rows: list[Row]) -> dict[str, list[Row]]:
    """The medians of each function and pattern, by the suffix that their graph's name gets."""
    kinds = by(pick(rows, metric="lookup"), "function", "pattern")
    first = next(iter(kinds), ())
    return {
        "".join(f"-{word}" for word in kind if word and word not in first): medians
        for kind, medians in kinds.items()
    }


def version_order(release: str) -> tuple[list[int], float]:
    """5.9 before 5.10, and a release candidate before its release."""
    candidate = re.search(r"[-~]rc(\d+)", release)
    numbers = re.findall(r"\d+", re.split(r"[-~+]", release)[0])
    return [*map(int, numbers), 0, 0][:3], int(candidate[1]) if candidate else float("inf")


@dataclass(frozen=True)
class Dataset:
    """Runs of one engine and one sort, merged. Each row also has the `run` that it is from."""

    sort: str  # history, profile, tree, articles, a variant's name, or empty
    runs: list[Run]
    kernels: list[Row]
    rows: list[Row]
    changes: list[Row]
    pictures: list[Row]

    @property
    def manifest(self) -> dict[str, Any]:
        return self.runs[0].manifest

    @property
    def engine(self) -> str:
        return str(self.manifest["engine"]["name"])

    @property
    def unit(self) -> str:
        return str(self.manifest["engine"]["unit"])

    def only(self, rows: list[Row]) -> "Dataset":
        """With the runs and kernels of these rows alone, so that a caption names no other."""
        labels, sources = {row["kernel"] for row in rows}, {id(row["run"]) for row in rows}
        runs = [run for run in self.runs if id(run) in sources]
        kernels = [kernel for kernel in self.kernels if kernel["label"] in labels]
        return replace(self, runs=runs, kernels=kernels, rows=rows)


def level(row: Row) -> str:
    """table, output, input or control. Runs stored before there were levels name none."""
    return str(row["run"].manifest.get("levels", USUAL_LEVELS).get(row["function"], "control"))


def is_users(row: Row) -> bool:
    """Whether its scenario is from a file of the user's."""
    return row["scenario"] in row["run"].manifest.get("own_scenarios", ())


def _merge(sort: str, runs: list[Run]) -> Dataset:
    """A label that an earlier run used for another kernel, or for the same point, is numbered."""
    kernels: dict[str, Row] = {}
    rows: list[Row] = []
    changes: list[Row] = []
    pictures: list[Row] = []
    for number, run in enumerate(runs, 1):
        seen, measured = by(rows, "kernel", *POINT), by(run.rows, "kernel", *POINT)
        again = {point[0] for point in measured if point in seen}
        names = {}
        for kernel in run.manifest["kernels"]:
            label = kernel["label"]
            clash = label in again or kernels.get(label, kernel)["key"] != kernel["key"]
            names[label] = f"{label} (run {number})" if clash else label
            if any(point[0] == label for point in measured):
                kernels[names[label]] = kernel | {"label": names[label]}
        rows += [row | {"kernel": names[row["kernel"]], "run": run} for row in run.rows]
        pictures += [one | {"kernel": names[one["kernel"]]} for one in run.pictures]
        changes += [
            c | {"base": names[c["base"]], "kernel": names[c["kernel"]]} for c in run.changes
        ]
    return Dataset(sort, runs, list(kernels.values()), rows, changes, pictures)


def datasets(runs: list[Run]) -> list[Dataset]:
    """Runs share graphs where their engine and their method are the same."""

    def engine(run: Run) -> str:
        return str(run.manifest["engine"]["name"])

    def sort(run: Run) -> str:
        kind, suite = run.manifest["kind"], run.manifest.get("suite", "history")
        if kind in ("history", "profile", "tree") or "variant" in run.manifest:
            return str(run.manifest.get("variant", {}).get("name", kind))
        # A plain run at a history's sizes joins its timeline.
        timeline = any(r.manifest["kind"] == "history" and engine(r) == engine(run) for r in runs)
        return str(suite) if suite == ARTICLES or (suite == "history" and timeline) else ""

    groups = grouped(runs, lambda run: (engine(run), sort(run)))
    return [_merge(name, same) for (_, name), same in groups.items()]
