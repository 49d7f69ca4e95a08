"""The page that answers a network engineer: one table, with a column for each case of a router."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kbench.errors import InputError
from kbench.report import captions, figures, totals
from kbench.report.datasets import Dataset
from kbench.report.figures import listed
from kbench.results.rows import Row, by, largest, pick

_PREAMBLE_AND_GAP = 20  # bytes
_MOST_CASES = 6
_RATES = {"m": 1e-3, "g": 1, "t": 1e3, "": 1}

_Case = dict[str, list[Row]]  # by family


@dataclass(frozen=True)
class Router:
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
    name: str
    values: list[float | None]  # for each case
    cells: list[str]
    ranked: bool = True  # whether it may be named as the largest difference


@dataclass(frozen=True)
class Page:
    question: str
    answer: list[str]
    headings: list[str]
    lines: list[Line]
    assumptions: list[str]


def _packet(point: list[Row]) -> Row | None:
    """Return a point's packet time. Lists are preferred, since drivers hand packets over so."""
    found = pick(point, metric="packet", unit="ns")
    first = pick(found, pattern=found[0].pattern) if found else []
    return max(first, key=lambda row: row.function.endswith("_list"), default=None)


def _rate(row: Row) -> str:
    spread = (
        f" ({1e3 / row.interval[1]:.2f} to {1e3 / row.interval[0]:.2f})" if row.interval else ""
    )
    return f"{1e3 / row.figure:.2f}{spread}"


def _of_packets(cases: list[_Case], router: Router) -> Iterator[Line]:
    for family in sorted({family for case in cases for family in case}):
        rows, title = [_packet(case.get(family, [])) for case in cases], captions.family(family)
        yield Line(
            f"Million {title} packets a second, for each core",
            [1e3 / row.figure if row else None for row in rows],
            [_rate(row) if row else "not measured" for row in rows],
        )
        cores = [router.cores_for(row.figure) if row else None for row in rows]
        yield Line(
            f"Cores needed if all traffic is {title}",
            list(cores),
            [f"{count:,}" if count else "not measured" for count in cores],
            ranked=False,
        )


def _summed(
    name: str, cases: list[_Case], unit: str, of: Callable[[list[Row]], float | None]
) -> Line:
    """Return a line of sums over the families. A case that lacks a family gets no figure."""
    families = {family for case in cases for family in case}
    parts = [[of(case.get(family, [])) for family in families] for case in cases]
    values = [None if None in own else sum(filter(None, own)) for own in parts]
    write = captions.mib if unit == "bytes" else lambda value: figures.amount(value, unit)
    return Line(name, values, ["not measured" if v is None else write(v) for v in values])


def _figure(metric: str) -> Callable[[list[Row]], float | None]:
    """Return a function that gives a point's metric, or its time limit if it passed that."""
    return lambda point: next((r.least or None for r in point if r.metric == metric), None)


def _recovery(cases: list[_Case]) -> Line:
    line = _summed("Time to recover from a lost upstream", cases, "s", _figure("failover"))
    for number, case in enumerate(cases):
        rows = [row for point in case.values() for row in point if row.metric == "failover"]
        if line.values[number] and any(row.over and not row.values for row in rows):
            line.cells[number] = f"over {line.cells[number]}"
        elif line.values[number] and rows[0].boots > 1:
            slowest = figures.amount(sum(row.over or max(row.values) for row in rows), "s")
            over = "over " * any(row.over for row in rows)
            line.cells[number] += f" ({over}{slowest} in the slowest boots)"
    return line


def _verdict(cases: list[_Case], headings: list[str], router: Router) -> str:
    needs = [
        {row.family: router.cores_for(row.figure) for row in map(_packet, case.values()) if row}
        for case in cases
    ]
    families = max(map(len, needs))
    best = min(needs, key=lambda need: (-len(need), max(need.values())))
    counts = listed([f"{count:,} for {captions.family(name)}" for name, count in best.items()])
    enough = [
        heading
        for heading, need in zip(headings, needs, strict=True)
        if len(need) == families and max(need.values()) <= router.cores
    ]
    verb = "may be enough" if enough else "are not enough"
    which = f" only with {'; or '.join(enough)}" * (0 < len(enough) < len(cases))
    start = "At best, forwarding" if cases[1:] else "Forwarding"
    return f"{router.cores} cores {verb}{which}. {start} alone needs {counts}."


def _differ_in_one(first: Row, other: Row) -> bool:
    facts = [{"scenario": row.scenario, "table": row.table, **row.params} for row in (first, other)]
    return sum(facts[0].get(key) != facts[1].get(key) for key in facts[0] | facts[1]) == 1


def _largest_difference(lines: list[Line], headings: list[str], firsts: list[Row]) -> Iterator[str]:
    """Yield a sentence on the largest ratio between two cases that differ in one thing."""
    factors = [
        (high / low, line, most, least)
        for line in lines
        if line.ranked
        for (most, high), (least, low) in itertools.permutations(enumerate(line.values), 2)
        if high and low and _differ_in_one(firsts[most], firsts[least])
    ]
    if factors:
        factor, line, most, least = max(factors, key=lambda entry: entry[0])
        yield (
            f"The largest difference that one change makes is a factor of {factor:,.1f}, in "
            f"“{line.name}”: {line.cells[most]} ({headings[most]}) against "
            f"{line.cells[least]} ({headings[least]})."
        )


def _sizes(case: _Case) -> str:
    return listed([f"{own[0].routes:,} {captions.family(name)}" for name, own in case.items()])


def _assumptions(dataset: Dataset, cases: list[_Case], shared: list[str]) -> Iterator[str]:
    points = list(cases[0].values())
    first, packet = points[0][0], next(filter(None, map(_packet, points)))
    tables = {(_sizes(case), next(iter(case.values()))[0].table): 0 for case in cases}
    if len(tables) == 1:
        yield f"The table has {_sizes(cases[0])} routes ({first.table})."
    else:
        yield f"The tables are {'; '.join(f'{name}, with {n} routes' for n, name in tables)}."
    told = set(first.params) - set(shared) | {"rules", "vrfs", "vrf_routes", "in_vrf"}
    if words := captions.settings(first, *told):
        yield f"Every case has {listed(words)}."
    if "rules" in shared and first.params["rules"]:
        yield f"A packet is tried against {first.params['rules']:,} rules, and the last matches."
    if any(next(iter(case.values()))[0].params.get("vrfs") for case in cases):
        routes = min(int(first.params.get("vrf_routes", 1000)), first.routes)
        count = f"There are {first.params['vrfs']:,} VRFs. " if "vrfs" in shared else ""
        each = "Each other VRF" if first.params.get("in_vrf") else "Each VRF"
        varies = "vrf_routes" in set(first.params) - set(shared)
        where = "lies in the last VRF" if first.params.get("in_vrf") else "is the main one"
        yield f"{count}The table {where}." + f" {each} has {routes:,} routes of each family." * (
            not varies
        )
    if "repair" in first.params:
        yield (
            "There are two upstreams, and one fails. Recovery is the kernel's work for all "
            "families, and holds neither the noticing of the failure nor a daemon's own work."
        )
    elif "gateways" not in first.params:
        yield "The routes are spread over 64 gateways."
    locality = ", which have no locality; real traffic is kinder" * (packet.pattern == "random")
    yield (
        f"The kernel gets its {captions.HANDOVERS[packet.function]}, with {packet.pattern} "
        f"destinations{locality}. Cores are taken to scale perfectly."
    )
    yield "Loading is that of this table alone, from ready-made netlink messages."
    yield (
        f"Brackets hold a 95% interval, over {packet.boots} boots."
        if packet.interval
        else ("These times have no interval: --repeat 3 gives them one.")
    )
    yield dataset.only([row for case in cases for point in case.values() for row in point]).caption


def page(dataset: Dataset, router: Router) -> Page | None:
    """Return the page for the last kernel of the first run, if packets were timed there."""
    rows = [row for row in dataset.rows if row.manifest is dataset.manifest]
    rows = [row for row in rows if row.kernel == rows[-1].kernel]
    biggest = {row.point_key for row in largest(rows)}
    rows = [row for row in rows if row.point_key in biggest]
    found = [by(own, "family") for own in by(rows, "scenario", "table", "params").values()]
    if not (cases := [case for case in found if any(map(_packet, case.values()))]):
        return None
    more, cases = len(cases[_MOST_CASES:]), cases[:_MOST_CASES]
    firsts = [next(iter(case.values()))[0] for case in cases]
    shared = captions.shared_keys(firsts)
    names = [name for name in ("scenario", "table") if len(by(firsts, name)) > 1]
    headings = [
        ", ".join([*(getattr(row, name) for name in names), *captions.settings(row, *shared)])
        or row.scenario
        for row in firsts
    ]
    on_all = f"Memory once {router.cores} cores have used every route (projected)"
    sizes = list(map(_sizes, cases))
    lines = [
        *[Line("Routes", [None] * len(cases), sizes, ranked=False)] * (len(set(sizes)) > 1),
        *_of_packets(cases, router),
        _summed("Memory once loaded", cases, "bytes", _figure("memory")),
        _summed(on_all, cases, "bytes", lambda point: totals.on_cpus(point, router.cores)),
        _summed("Time for the kernel to load it", cases, "s", _figure("insert")),
        _recovery(cases),
    ]
    question = (
        f"{router.cores} cores, and {router.gigabits:g} Gbit/s of {router.packet_bytes}-byte "
        f"packets, which is {router.packets / 1e6:,.2f} million a second"
    )
    answer = [
        _verdict(cases, headings, router),
        *_largest_difference(lines, headings, firsts),
        "No driver and no firewall is in the packet rate, so it is a ceiling.",
        *[f"The graphs show {more} more cases."] * bool(more),
    ]
    return Page(question, answer, headings, lines, list(_assumptions(dataset, cases, shared)))
