"""Estimating the cores and the memory that a router needs, as it is and with each change to it."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kbench.errors import InputError
from kbench.judge import noise
from kbench.judge.change import Change
from kbench.report.graphs.datasets import Dataset
from kbench.report.router_page import assumptions
from kbench.report.router_page.cases import Case, Way, cases_of
from kbench.report.wording import captions, figures, router_facts, totals
from kbench.report.wording.figures import listed
from kbench.results.records import LIVE
from kbench.results.rows import Row

_PREAMBLE_AND_GAP = 20  # bytes
_MOST_CASES = 6
_RATES = {"m": 1e-3, "g": 1, "t": 1e3, "": 1}
_LEAST_FACTOR = 1.05  # in memory, for a sentence to name it
_ABSENT = "not measured"


@dataclass(frozen=True)
class Router:
    """The router that the user asks about: its cores, its line rate and its size of packet."""

    cores: int
    gigabits: float
    packet_bytes: int

    @classmethod
    def parse(cls, cores: int, rate: str, packet_bytes: int) -> "Router":
        found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([mgt]?)(?:b(?:it)?(?:/s|ps)?)?", rate.lower())
        if not found or not float(found[1]) or re.search("B(/s|ps)", rate):  # bytes, perhaps
            raise InputError(f"--rate {rate} is not a line rate", "Write 25G, 2.5G or 100M.")
        return cls(cores, float(found[1]) * _RATES[found[2]], packet_bytes)

    @property
    def packets(self) -> float:
        """Return how many packets arrive each second at the line rate."""
        return self.gigabits * 1e9 / 8 / (self.packet_bytes + _PREAMBLE_AND_GAP)

    def cores_for(self, packet_ns: float) -> int:
        return math.ceil(self.packets * packet_ns / 1e9)


@dataclass(frozen=True)
class Line:
    """One line of the page's table, with a cell for each case."""

    name: str
    values: list[float | None]  # for each case
    cells: list[str]


@dataclass(frozen=True)
class Page:
    question: str
    answer: list[str]
    headings: list[str]
    lines: list[Line]
    assumptions: list[str]


def _cores(rows: list[Row], router: Router) -> tuple[int, int]:
    """Return the fewest and the most cores that the line rate needs, given these packet times."""
    ends = [end for row in rows for end in row.interval or [row.figure]]
    return router.cores_for(min(ends)), router.cores_for(max(ends))


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _rate(row: Row) -> str:
    rate = f"{1e3 / row.figure:.2f}"
    if row.interval:
        rate += f" ({1e3 / row.interval[1]:.2f} to {1e3 / row.interval[0]:.2f})"
    return rate


def _rates(name: str, rows: list[Row | None]) -> Line:
    values = [1e3 / row.figure if row else None for row in rows]
    return Line(name, values, [_rate(row) if row else _ABSENT for row in rows])


def _of_packets(cases: list[Case], router: Router) -> Iterator[Line]:
    """Yield the lines for packets a second, for the cores needed, and for new flows a second."""
    for way in sorted({way for case in cases for way in case.ways}, key=lambda way: way.order):
        costs = [case.costs(way) for case in cases]
        patterns = {row.pattern: row.metric for of_case in costs for row in of_case}
        for pattern, metric in patterns.items():
            name = f"Million {way.words} {metric}s a second, for each core"
            rows = [
                next((row for row in of_case if row.pattern == pattern), None) for of_case in costs
            ]
            yield _rates(f"{name} ({pattern})" if len(patterns) > 1 else name, rows)
        cells = [_span(*_cores(of_case, router)) if of_case else _ABSENT for of_case in costs]
        yield Line(f"Cores needed if all traffic is {way.words}", [1] * len(cases), cells)
    for family in sorted({family for case in cases for family in case.families}):
        name = f"Million new {captions.family(family)} flows a second, for each core"
        yield _rates(name, [case.new_flows(family) for case in cases])


def _summed(
    name: str, cases: list[Case], unit: str, of: Callable[[list[Row]], float | None]
) -> Line:
    """Return a line that adds up `of` over the families. A case that lacks one gets no figure."""
    families = {family for case in cases for family in case.families}
    parts = [[of(case.families.get(family, [])) for family in families] for case in cases]
    values = [None if None in of_case else sum(filter(None, of_case)) for of_case in parts]
    write = captions.mib if unit == "bytes" else lambda value: figures.amount(value, unit)
    return Line(name, values, [_ABSENT if v is None else write(v) for v in values])


def _figure(metric: str) -> Callable[[list[Row]], float | None]:
    """Return a function that finds a metric's value in a point's rows, or the limit it exceeded."""
    return lambda point: next((r.least or None for r in point if r.metric == metric), None)


def _recovery(cases: list[Case]) -> Line:
    """Return the line for the time that the kernel takes to recover from a lost upstream."""
    name = "Time to recover from a lost upstream"
    if any(str(case.facts.get("what_if")).startswith("lose:") for case in cases):
        name = "Time for the kernel to take the link down"
    line = _summed(name, cases, "s", _figure("failover"))
    for number, case in enumerate(cases):
        rows = [
            row for point in case.families.values() for row in point if row.metric == "failover"
        ]
        if line.values[number] and any(row.over and not row.values for row in rows):
            line.cells[number] = f"over {line.cells[number]}"
        elif line.values[number] and rows[0].boots > 1:
            slowest = figures.amount(sum(row.over or max(row.values) for row in rows), "s")
            over = "over " if any(row.over for row in rows) else ""
            line.cells[number] += f" ({over}{slowest} in the slowest boots)"
    return line


def _verdict(base: Case, words: str, router: Router) -> str:
    """Say whether the router's cores are enough for its line rate, and how many are needed."""
    needs = {way: _cores(base.costs(way), router) for way in base.ways if base.costs(way)}
    counts = listed([f"{_span(*cores)} for {way.words}" for way, cores in needs.items()])
    low, high = (max(ends) for ends in zip(*needs.values(), strict=True))
    start = f"{router.cores:,} cores are" if router.cores > 1 else "One core is"
    work = "Route lookups alone need" if base.first.scenario == LIVE else "Forwarding needs"
    if router_facts.lacks_firewall_parts(base.rows):
        start = "A part of the firewall was left out, so the cores that it needs are not known"
        work = "Without that part, forwarding needs"
    elif low > router.cores:
        start += " not enough"
    elif high > router.cores:
        start += " enough only at the low end of the range"
    else:
        start += " enough for the work that was measured"
    if words:
        start += f", with {words}"
    return f"{start}. {work} {counts}."


def _packet_clause(base: Case, case: Case) -> str:
    """Say how a case changes the time of a packet, under the traffic that is hardest on caches."""
    both = [(base.costs(way), case.costs(way)) for way in base.ways]
    changes = [Change(a[-1], b[-1], a[-1].figure, b[-1].figure) for a, b in both if a and b]
    noise.judge(changes, 0, separate_runs=False)
    ends = [(change.low, change.high, change) for change in changes]
    tested = [
        (low, high, compared)
        for low, high, compared in ends
        if low is not None and high is not None
    ]
    if not tested:
        return "it takes more boots to tell whether forwarding changes"
    if not (sure := [compared for low, high, compared in tested if low * high > 0]):
        most = max(max(-low, high) for low, high, _ in tested)
        return f"the time of a packet changes by less than {math.ceil(100 * most)}%"
    return listed(
        [
            f"an {Way.of(compared.row).words} packet takes {abs(compared.change):.0%} "
            f"{'more' if compared.change > 0 else 'less'} time"
            for compared in sure
        ]
    )


def _comparison(number: int, cases: list[Case], words: str, memory: Line, recovery: Line) -> str:
    """Say how the case with this number differs from the first in memory, recovery and speed."""
    clauses, (before, after) = [], (memory.values[0], memory.values[number])
    if before and after and max(before / after, after / before) >= _LEAST_FACTOR:
        clauses.append(f"the routes need {memory.cells[number]} in place of {memory.cells[0]}")
    if recovery.values[number]:
        then, now = (recovery.cells[n].partition(" (")[0] for n in (0, number))
        before_it = f" in place of {then}" if recovery.values[0] else ""
        clauses.append(f"the kernel recovers in {now}{before_it}")
    return f"With {words}, {', and '.join([*clauses, _packet_clause(cases[0], cases[number])])}."


def page(dataset: Dataset, router: Router) -> Page | None:
    """Return the page for the dataset's first run, or None if it has nothing to estimate from.

    It needs timed packets, or the timed lookups of `kbench live`.
    """
    found = cases_of(dataset)
    if not found or "what_if" in found[0].facts:  # a what-if cannot stand for the router
        return None
    base = found[0]
    cases = [base, *(case for case in found if len(case.differences(base)) == 1)][:_MOST_CASES]
    keys = [case.differences(base)[0] for case in cases[1:]]
    changes = [case.words(key) for case, key in zip(cases[1:], keys, strict=True)]
    as_it_is = listed([base.words(k) for k in keys if k not in ("what_if", "table")] or [""])
    on_all = f"Memory once {router.cores} cores have used every route (projected)"
    memory = _summed(on_all, cases, "bytes", lambda point: totals.on_cpus(point, router.cores))
    sizes, recovery = [case.sizes for case in cases], _recovery(cases)
    lines = [
        *_of_packets(cases, router),
        _summed("Memory once loaded", cases, "bytes", _figure("memory")),
        memory,
        _summed("Time for the kernel to load it", cases, "s", _figure("insert")),
        recovery,
    ]
    if len(set(sizes)) > 1:
        lines.insert(0, Line("Routes", [1] * len(cases), sizes))
    cores = f"{router.cores} cores" if router.cores > 1 else "1 core"
    question = (
        f"{cores}, and {router.gigabits:g} Gbit/s of "
        f"{router.packet_bytes}-byte packets, which is {router.packets / 1e6:,.2f} million a second"
    )
    answer = [
        _verdict(base, as_it_is, router),
        *(_comparison(n, cases, words, memory, recovery) for n, words in enumerate(changes, 1)),
    ]
    if more := len(found) - len(cases):
        answer.append(f"The graphs show {more} more {'cases' if more > 1 else 'case'}.")
    headings = [f"With {words}" if words else "As it is" for words in (as_it_is, *changes)]
    shown = [line for line in lines if any(line.values)]
    return Page(question, answer, headings, shown, list(assumptions.of(dataset, cases)))
