"""Then and now: the figures of Vincent Bernat's 2017 articles, beside those of the results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from kbench.report import totals
from kbench.report.datasets import ARTICLES, Dataset
from kbench.results.records import Params
from kbench.results.rows import Row, columns, pick
from kbench.workloads.functions import USUAL_LEVELS

HOLDS, CHANGED, HARDWARE, MISSING = "holds", "no longer holds", "not comparable", "not measured"
METHOD = (
    "Then: Linux 4.11 (for IPv4) on a Core i5-4670K at 3.7 GHz. A count, a size or a share holds "
    "within 25%. A time cannot be compared across hardware, nor can the ratio of two sizes' "
    "times, which depends on how much of each the caches hold. Lookups here follow the articles' "
    "scan, which spends most of them in a few short prefixes, in IPv6 above all: they are far "
    "faster than traffic to the whole table, and do not rank the two families."
)

_MIB = 2**20
_Columns = dict[str, Any]
_V4: _Columns = {"scenario": "ipv4-full", "routes": 500_000}
_V6: _Columns = {"scenario": "ipv6-full", "routes": 40_000}
_DENSE4: _Columns = {"scenario": "ipv4-32", "params": Params(density=1)}
_DENSE6: _Columns = {"scenario": "ipv6-48", "params": Params(density=1)}

_Now = tuple[str, str]  # what was measured, and the verdict


@dataclass(frozen=True)
class Line:
    claim: str
    then: str
    now: str
    verdict: str
    sources: list[int]  # counted from 1


class _Results:
    """Finds figures in the results, and raises LookupError for one that was not measured."""

    def __init__(self, datasets: list[Dataset]) -> None:
        self._datasets = [
            replace(data, rows=totals.with_two_caches(data.rows)) for data in datasets
        ]
        self.sources: list[str] = []  # of the rows given out

    def row(self, metric: str, sort: str = ARTICLES, **wanted: Any) -> Row:
        """Return the row with the most boots, among those measured as the articles did."""
        for dataset in (data for data in self._datasets if data.sort == sort):
            found = pick(dataset.rows, metric=metric, **wanted)
            for row in sorted(found, key=lambda row: -row.boots):
                usual = row.function in ("", *USUAL_LEVELS)
                scanned = sort != ARTICLES or row.pattern in ("", "scan")
                if usual and scanned and row.unit != "instructions":
                    source = f"Routes: {row.table}; boots of each point: {row.boots}."
                    self.sources.append(f"{source} {dataset.only([row]).caption}")
                    return row
        raise LookupError(metric)

    def value(self, metric: str, sort: str = ARTICLES, **wanted: Any) -> float:
        return float(self.row(metric, sort, **wanted).figure)

    def with_rules(self, family: str, count: int) -> float:
        return self.value("lookup", scenario=f"{family}-rules", params=Params(rules=count))


def _time(value: float, unit: str = "ns") -> _Now:
    return (f"{value:,.0f} ns" if unit == "ns" else f"{value:.2g} s"), HARDWARE


def _near(value: float, then: float, form: str) -> _Now:
    return form.format(value), HOLDS if abs(value / then - 1) <= 0.25 else CHANGED


def _lookup_ratio(results: _Results, point: _Columns, other: _Columns) -> _Now:
    ratio = results.value("lookup", **point) / results.value("lookup", **other)
    return f"{ratio:.1f} times", HARDWARE


def _memory(results: _Results, metric: str, then_mib: int, **point: Any) -> _Now:
    """Compare memory as the articles counted it, and add the whole cost of the routes."""
    now, verdict = _near(results.value(metric, **point) / _MIB, then_mib, "{:,.0f} MiB")
    whole = results.value("memory_after_lookups", **point) / _MIB
    return f"{now}; {whole:,.0f} MiB in all", verdict


def _rule_slopes(r: _Results) -> _Now:
    first, hundred, thousand = (r.with_rules("ipv4", count) for count in (1, 100, 1000))
    early, late = (hundred - first) / 99, (thousand - hundred) / 900
    return f"{early:.1f} ns a rule, then {late:.1f}", HARDWARE


def _insertion_bend(r: _Results) -> _Now:
    small, large = (r.value("insert", **_DENSE6, routes=n) / n for n in (50_000, 500_000))
    return f"{large / small:.1f} times", HARDWARE


def _walk(r: _Results, family: str, then: int) -> _Now:
    share = r.value("share_walk", "profile", family=family, routes=1000, params=Params(rules=1))
    return _near(share, then, "{:.0f}%")


def _cores(r: _Results) -> _Now:
    two = r.row("lookup_rate", "", family="ipv4", params=Params(readers=2))
    same = columns(two, "kernel", "scenario", "family", "table", "routes")
    single = r.value("lookup_rate", "", **same, params=Params(readers=1))
    return _near(two.figure / single, 2, "{:.1f} times")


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
        lambda r: _time(r.with_rules("ipv4", 1) - r.with_rules("ipv4", 0)),
    ),
    ("IPv4, each rule past the 100th", "costs more", _rule_slopes),
    ("IPv4 table walk, share of a lookup with rules", "50%", lambda r: _walk(r, "ipv4", 50)),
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
        lambda r: _near(r.value("nodes", **_V6) / _V6["routes"], 2, "{:.2f}"),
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
    ("IPv6 insertion of one route, at 500,000 against 50,000", "far more", _insertion_bend),
    (
        "IPv6, evaluating rules (now only once there is one)",
        "100 ns",
        lambda r: _time(r.with_rules("ipv6", 1) - r.with_rules("ipv6", 0)),
    ),
    ("IPv6 table walks, share of a lookup with rules", "55%", lambda r: _walk(r, "ipv6", 55)),
]


def table(datasets: list[Dataset]) -> tuple[list[Line], list[str]]:
    """Return the lines and their sources. Both are empty without a run of the articles suite."""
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
