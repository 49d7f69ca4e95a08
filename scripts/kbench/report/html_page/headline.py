"""The cards at the top of the HTML report, which give a table's main costs in each family."""

from collections.abc import Iterator
from dataclasses import dataclass

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions, router_facts, totals
from kbench.results.rows import POINT, Row, by, largest, pick

# The smallest Ethernet frame, 64 bytes, with its preamble and the gap after it.
PACKET_BUDGET_NS = (64 + 20) * 8 / 10

_MOST_KERNELS = 2  # the last ones
_MOST_CASES = 4  # the first ones, of each family


@dataclass(frozen=True)
class Figure:
    value: str
    meaning: str
    detail: str = ""


@dataclass(frozen=True)
class Card:
    heading: str
    subject: str
    figures: list[Figure]
    source: str


def _main_points(rows: list[Row]) -> list[list[Row]]:
    """Return the rows of each point that gets a card.

    Those are the user's scenarios at their largest sizes. If there are none, it is the one point
    that is most like a real router with a full table.
    """

    def rank(point: list[Row]) -> tuple[bool | int, ...]:
        row = point[0]
        plain = not row.params
        forwards = plain and any(other.level == "input" for other in point)
        return forwards, row.scenario.endswith("-full"), plain, row.routes

    points = by(rows, *POINT)
    users_points = by(largest([row for row in rows if row.is_users]), *POINT)
    return [points[point] for point in users_points] or [max(points.values(), key=rank)]


def _spread(row: Row) -> str:
    if not row.interval:
        return "one boot" if row.boots == 1 else f"{row.boots} boots"
    return f"95%: {row.interval[0]:,.0f} to {row.interval[1]:,.0f}"


def _lookups(point: list[Row]) -> Iterator[Figure]:
    """Yield a lookup's cost and, if that is a time, its rate and its share of a packet's time."""
    medians = [row for row in pick(point, metric="lookup") if row.level != "control"]
    if not medians:
        return
    medians = pick(medians, pattern=medians[0].pattern)
    main = next((row for row in medians if row.level == "input"), medians[0])
    levels = captions.LEVELS | captions.OTHER_LEVELS
    cost, unit, level = main.figure, main.unit, levels[main.level]
    others = (
        f"; {levels[row.level]} {row.figure:,.0f} {unit}" for row in medians if row is not main
    )
    detail = f"{main.function}(), {main.pattern} destinations, {_spread(main)}"
    yield Figure(f"{cost:,.0f} {unit}", f"a lookup ({level})", detail + "".join(others))
    if unit != "ns":
        yield Figure("No times", "on this engine", "Rates and budgets need uml, kvm or host.")
        return
    rate = "if it did nothing else"
    if main.pattern == "random":
        rate += ". Real traffic is kinder to the caches than random destinations are"
    yield Figure(f"{1e3 / cost:,.2f} million", "lookups a second on a core", rate)
    budget = f"the smallest packets arrive every {PACKET_BUDGET_NS} ns"
    if main.level != "input":
        budget += f". This is the {level} alone: `kbench run levels` measures forwarding"
    yield Figure(f"{cost / PACKET_BUDGET_NS:,.0%}", "of a packet's time at 10 Gbit/s", budget)


def _figures(point: list[Row], cpus: int) -> Iterator[Figure]:
    yield from _lookups(point)
    for row in pick(point, metric="memory"):
        most = totals.on_cpus(point, cpus)
        later = f"up to {captions.mib(most)} once {cpus} CPUs use every route" if most else ""
        yield Figure(captions.mib(row.figure), "of kernel memory", later)
    for row in pick(point, metric="insert"):
        detail = "ready-made netlink messages; a routing daemon adds its own work"
        if row.params.keys() & {"vrfs", "rules", "objects"}:
            detail = f"this table alone, without rules, objects or other tables; {detail}"
        yield Figure(f"{row.figure:.3g} s", "for the kernel to insert it", detail)


def cards(dataset: Dataset, cpus: int) -> Iterator[Card]:
    """Yield the cards. If the report has several runs, they describe only the first."""
    first = router_facts.one_direction(
        [row for row in dataset.rows if row.manifest is dataset.manifest]
    )
    for of_kernel in list(by(first, "kernel").values())[-_MOST_KERNELS:]:
        for family, rows in sorted(by(of_kernel, "family").items()):
            points = _main_points(rows)
            rest = ""
            if len(points) > _MOST_CASES:
                rest = f"; one of {len(points)} cases, which the graphs show"
            for point in points[:_MOST_CASES]:
                yield Card(
                    f"{captions.family(family)}, {point[0].routes:,} routes",
                    captions.route_set(point[0]) + rest,
                    list(_figures(point, cpus)),
                    dataset.only(point).caption,
                )
