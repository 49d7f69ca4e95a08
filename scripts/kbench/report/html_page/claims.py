"""Checking each figure of Vincent Bernat's 2017 articles against what was measured."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbench.report.graphs.datasets import ARTICLES, Dataset
from kbench.report.wording import totals
from kbench.results import metrics, summary
from kbench.results.records import SYNTHETIC, Params
from kbench.results.rows import Row, columns, pick
from kbench.workloads.functions import USUAL_LEVELS

HOLDS, CHANGED, HARDWARE, MISSING = "holds", "no longer holds", "not comparable", "not measured"
UNDECIDED = "undecided"
METHOD = (
    "Then: Linux 4.11 (for IPv4) on a Core i5-4670K at 3.7 GHz. A count, a size or a share holds "
    "if its 95% interval lies within 25% of the article's, and no longer holds if it lies outside. "
    "Whatever is sampled needs three boots for that. "
    "A time cannot be compared across hardware, nor can the ratio of two sizes' "
    "times, which depends on how much of each the caches hold. Lookups here follow the articles' "
    "scan, which spends most of them in a few short prefixes, in IPv6 above all: they are far "
    "faster than traffic to the whole table, and do not rank the two families."
)

_MIB, _TOLERANCE = 2**20, 0.25
_Columns = dict[str, Any]
_V4: _Columns = {"scenario": "ipv4-full", "routes": 500_000}
_V6: _Columns = {"scenario": "ipv6-full", "routes": 40_000}
_DENSE4: _Columns = {"scenario": "ipv4-32", "params": Params(density=1)}
_DENSE6: _Columns = {"scenario": "ipv6-48", "params": Params(density=1)}

_Now = tuple[str, str]  # what was measured, and the verdict


@dataclass(frozen=True)
class Line:
    """One claim, with the articles' figure, today's figure, and whether the claim still holds."""

    claim: str
    then: str
    now: str
    verdict: str
    sources: list[int]  # counted from 1


@dataclass(frozen=True)
class _Figure:
    """A measured value with its value in each boot, from which its interval is worked out."""

    value: float
    boots: NDArray[np.float64]  # each one's own figure
    is_sampled: bool  # so that one boot says little

    @classmethod
    def exact(cls, value: float) -> "_Figure":
        return cls(value, np.array([value]), False)

    def over(self, divisor: float) -> "_Figure":
        return replace(self, value=self.value / divisor, boots=self.boots / divisor)

    def combined(self, how: Callable[[Any, Any], Any], other: "_Figure") -> "_Figure":
        """Combine two figures boot by boot, since such boots were timed together."""
        count = min(len(self.boots), len(other.boots))
        boots = how(self.boots[:count], other.boots[:count])
        return _Figure(summary.estimate(boots.tolist())[0] or 0, boots, self.is_sampled)

    @property
    def interval(self) -> tuple[float, float] | None:
        found = summary.estimate(self.boots.tolist())[1]
        return found or (None if self.is_sampled else (self.value, self.value))

    def words(self, form: str, unit: str) -> str:
        figure = form.format(self.value) + unit
        if not self.interval:
            return f"{figure} (no interval)"
        low, high = map(form.format, self.interval)
        return figure if low == high else f"{figure} ({low} to {high})"


class _Results:
    """Finds figures in the results, and raises LookupError for one that was not measured."""

    def __init__(self, datasets: list[Dataset]) -> None:
        self._datasets = [
            replace(data, rows=totals.with_two_caches(data.rows)) for data in datasets
        ]
        self.sources: list[str] = []  # of the rows given out

    def row(self, metric: str, sort: str = ARTICLES, **wanted: Any) -> Row:
        """Return the matching row with the most boots, among those measured as the articles did.

        If two have as many boots, one from a real table is preferred to a synthetic one.
        """
        for dataset in (data for data in self._datasets if data.sort == sort):
            found = pick(dataset.rows, metric=metric, **wanted)
            for row in sorted(found, key=lambda row: (-row.boots, row.table == SYNTHETIC)):
                usual = row.function in ("", *USUAL_LEVELS)
                scanned = sort != ARTICLES or row.pattern in ("", "scan")
                if usual and scanned and row.unit != "instructions":
                    source = f"Routes: {row.table}; boots of each point: {row.boots}."
                    self.sources.append(f"{source} {dataset.only([row]).caption}")
                    return row
        raise LookupError(metric)

    def value(self, metric: str, sort: str = ARTICLES, **wanted: Any) -> _Figure:
        row = self.row(metric, sort, **wanted)
        is_sampled = metrics.is_timed(row.unit) or row.unit == "%"
        return _Figure(row.figure, np.array(row.values, float), is_sampled)

    def with_rules(self, family: str, count: int) -> _Figure:
        return self.value("lookup", scenario=f"{family}-rules", params=Params(rules=count))


def _time(figure: _Figure, unit: str = "ns") -> _Now:
    """Write a time. It gets no verdict, since the articles used other hardware."""
    return figure.words("{:,.0f}" if unit == "ns" else "{:.2g}", f" {unit}"), HARDWARE


def _near(figure: _Figure, then: float, form: str, unit: str = "") -> _Now:
    """Write a figure, and say whether its interval lies within 25% of the articles' `then`."""
    low, high = figure.interval or (-math.inf, math.inf)
    least, most = (1 - _TOLERANCE) * then, (1 + _TOLERANCE) * then
    verdict = HOLDS if least <= low <= high <= most else UNDECIDED
    return figure.words(form, unit), CHANGED if high < least or low > most else verdict


def _ratio(figure: _Figure, other: _Figure) -> _Now:
    return figure.combined(operator.truediv, other).words("{:.1f}", " times"), HARDWARE


def _lookup_ratio(results: _Results, point: _Columns, other: _Columns) -> _Now:
    return _ratio(results.value("lookup", **point), results.value("lookup", **other))


def _memory(results: _Results, metric: str, then_mib: int, **point: Any) -> _Now:
    """Compare the part of the memory that the articles counted, and also give the total."""
    counted = _Figure.exact(results.row(metric, **point).figure / _MIB)
    now, verdict = _near(counted, then_mib, "{:,.0f}", " MiB")
    whole = results.row("memory_after_lookups", **point).figure / _MIB
    return f"{now}; {whole:,.0f} MiB in all", verdict


def _first_rule(r: _Results, family: str) -> _Now:
    return _time(r.with_rules(family, 1).combined(operator.sub, r.with_rules(family, 0)))


def _rule_slopes(r: _Results) -> _Now:
    first, hundred, thousand = (r.with_rules("ipv4", count) for count in (1, 100, 1000))
    early = hundred.combined(operator.sub, first).over(99).words("{:.1f}", " ns")
    late = thousand.combined(operator.sub, hundred).over(900).words("{:.1f}", " ns")
    return f"{early} a rule, then {late}", HARDWARE


def _insertion_slowdown(r: _Results) -> _Now:
    """Return how much longer it takes to insert an IPv6 route in a table ten times as large."""
    small, large = (r.value("insert", **_DENSE6, routes=n).over(n) for n in (50_000, 500_000))
    return _ratio(large, small)


def _table_walk_share(r: _Results, family: str, then: int) -> _Now:
    """Compare the share of a lookup's time that goes to walking the table."""
    share = r.value("share_walk", "profile", family=family, routes=1000, params=Params(rules=1))
    return _near(share, then, "{:.0f}", "%")


def _cores(r: _Results) -> _Now:
    """Compare the lookup rate of two cores with that of one."""
    two = r.row("lookup_rate", "", family="ipv4", params=Params(readers=2))
    same = columns(two, "kernel", "scenario", "family", "table", "routes")
    single = r.value("lookup_rate", "", **same, params=Params(readers=1))
    both = r.value("lookup_rate", "", **same, params=Params(readers=2))
    return _near(both.combined(operator.truediv, single), 2, "{:.1f}", " times")


_CLAIMS: list[tuple[str, str, Callable[[_Results], _Now]]] = [
    ("IPv4 lookup, 500,000 routes", "50 ns", lambda r: _time(r.value("lookup", **_V4))),
    (
        "IPv4 lookup, an almost empty table",
        "20 ns",
        lambda r: _time(r.value("lookup", scenario="ipv4-full", routes=1)),
    ),
    (
        "IPv4 full view, against that",
        "2.5 times",
        lambda r: _lookup_ratio(r, _V4, _V4 | {"routes": 1}),
    ),
    (
        "IPv4 full view, against as many packed hosts",
        "slower",
        lambda r: _lookup_ratio(r, _V4, _V4 | _DENSE4),
    ),
    ("IPv4 maximum depth", "6", lambda r: _near(r.value("depth_max", **_V4), 6, "{:.0f}")),
    ("IPv4 trie, a full view", "64 MiB", lambda r: _memory(r, "trie_size", 64, **_V4)),
    (
        "IPv4 trie, a million routes",
        "128 MiB",
        lambda r: _memory(r, "trie_size", 128, **_DENSE4, routes=1_000_000),
    ),
    (
        "IPv4 trie, 2 million routes",
        "256 MiB",
        lambda r: _memory(r, "trie_size", 256, **_DENSE4, routes=2_000_000),
    ),
    (
        "IPv4 insertion, 2 million routes (system time)",
        "under 10 s",
        lambda r: _time(r.value("insert_system", **_DENSE4, routes=2_000_000), "s"),
    ),
    (
        "IPv4, the first rule",
        "30 ns",
        lambda r: _first_rule(r, "ipv4"),
    ),
    ("IPv4, each rule past the 100th", "costs more", _rule_slopes),
    (
        "IPv4 table walk, share of a lookup with rules",
        "50%",
        lambda r: _table_walk_share(r, "ipv4", 50),
    ),
    ("IPv4 lookups a second, two cores against one", "2 times (expected)", _cores),
    ("IPv6 lookup, 40,000 routes", "450 ns", lambda r: _time(r.value("lookup", **_V6))),
    (
        "IPv6 lookup, an almost empty table",
        "150 ns",
        lambda r: _time(r.value("lookup", scenario="ipv6-full", routes=1)),
    ),
    ("IPv6 against IPv4, scans of full views", "9 times", lambda r: _lookup_ratio(r, _V6, _V4)),
    ("IPv6 maximum depth", "40", lambda r: _near(r.value("depth_max", **_V6), 40, "{:.0f}")),
    (
        "IPv6 nodes for each route",
        "about 2",
        lambda r: _near(r.value("nodes", **_V6).over(_V6["routes"]), 2, "{:.2f}"),
    ),
    ("IPv6 two caches, a full view", "20 MiB", lambda r: _memory(r, "two_caches", 20, **_V6)),
    (
        "IPv6 two caches, a million routes",
        "512 MiB",
        lambda r: _memory(r, "two_caches", 512, **_DENSE6, routes=1_000_000),
    ),
    ("IPv6 insertion, a full view", "under 2 s", lambda r: _time(r.value("insert", **_V6), "s")),
    (
        "IPv6 insertion, 500,000 routes",
        "60 s",
        lambda r: _time(r.value("insert", **_DENSE6, routes=500_000), "s"),
    ),
    ("IPv6 insertion of one route, at 500,000 against 50,000", "far more", _insertion_slowdown),
    (
        "IPv6, evaluating rules (now only once there is one)",
        "100 ns",
        lambda r: _first_rule(r, "ipv6"),
    ),
    (
        "IPv6 table walks, share of a lookup with rules",
        "55%",
        lambda r: _table_walk_share(r, "ipv6", 55),
    ),
]


def table(datasets: list[Dataset]) -> tuple[list[Line], list[str]]:
    """Return a line for each claim, and the captions of the runs that the lines refer to.

    Both lists are empty unless one of the runs used the suite `articles`.
    """
    if not any(dataset.sort == ARTICLES for dataset in datasets):
        return [], []
    results = _Results(datasets)
    lines = []
    numbers: dict[str, int] = {}
    for claim, then, measure in _CLAIMS:
        results.sources.clear()
        try:
            now = measure(results)
        except LookupError:
            lines.append(Line(claim, then, "", MISSING, []))
            continue
        used = {numbers.setdefault(source, len(numbers) + 1) for source in results.sources}
        lines.append(Line(claim, then, *now, sorted(used)))
    return lines, list(numbers)
