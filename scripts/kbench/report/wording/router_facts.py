"""Sentences on a router that was rebuilt from a snapshot: its traffic, and its firewall.

Traffic in the direction "out" goes from hosts on the inside to an uplink. The direction "in" is
that of the replies.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from kbench.report.wording import captions
from kbench.report.wording.figures import listed
from kbench.results.rows import Row, by, pick
from kbench.workloads.flows import DIRECTION, IN, OUT

# Each kind of thing that a snapshot leaves out of its firewall names one of these.
_OF_THE_FIREWALL = re.compile("iptables|nftables")
_MOST_LINKS = 4


def direction(row: Row) -> str:
    """Return "in" or "out" for a row of a snapshot's traffic, and "" for any other row."""
    return str(row.params.get(DIRECTION, ""))


def one_direction(rows: list[Row]) -> list[Row]:
    """Drop the inbound rows of a router that has outbound ones, so that its table counts once."""
    outward = {(r.kernel, r.scenario, r.family) for r in rows if direction(r) == OUT}
    return [
        r for r in rows if direction(r) != IN or (r.kernel, r.scenario, r.family) not in outward
    ]


def _exits(rows: list[Row]) -> str:
    """Name the links by which the packets left, with each one's share if there are several."""
    counts = Counter[str]()
    for _, value in (reading for row in rows for reading in row.readings):
        counts.update(value.links or {})
    if len(counts) == 1:
        return next(iter(counts))
    names = [f"{name} ({n / counts.total():.0%})" for name, n in counts.most_common(_MOST_LINKS)]
    if more := len(counts) - len(names):
        names.append(f"{more:,} more links")
    return listed(names)


def directions(rows: list[Row]) -> Iterator[str]:
    """Yield a sentence for each router on the links by which its packets came in and left."""
    as_saved = [row for row in pick(rows, metric="exit_links") if "what_if" not in row.params]
    for scenario, of_router in by(as_saved, "scenario").items():
        entrances, clauses = of_router[0].manifest.routers[scenario].entrances, []
        if outward := [row for row in of_router if direction(row) == OUT]:
            families = defaultdict(list)
            for name, of_family in by(outward, "family").items():
                way = f"from {entrances[name]} to {_exits(of_family)}"
                families[way].append(captions.family(name))
            ways = [f"{way} for {listed(names)}" for way, names in families.items()]
            clauses.append(f"the direction {OUT} is {', and '.join(ways)}")
        if inward := [row for row in of_router if direction(row) == IN]:
            clauses.append(
                f"the direction {IN} is that of the replies, which go to {_exits(inward)}"
            )
        yield captions.printable(f"In {scenario}, {'; '.join(clauses)}.")


def not_loaded(rows: list[Row]) -> Iterator[str]:
    """Yield a sentence for each firewall that a measured kernel could load only in part."""
    left_out = pick(rows, metric="firewall_left_out")
    for (scenario, kernel), (first, *_) in by(left_out, "scenario", "kernel").items():
        yield captions.printable(
            f"The lab of {scenario} on {kernel} could not load a part of the firewall, and left it "
            f"out: {first.readings[0][1].reason}."
        )


def lacks_firewall_parts(rows: list[Row]) -> bool:
    """Return whether a part of the router's firewall was not saved, or could not be loaded."""
    facts = rows[0].manifest.routers.get(rows[0].scenario)
    unsaved = facts and any(map(_OF_THE_FIREWALL.search, facts.left_out))
    return bool(unsaved or pick(rows, metric="firewall_left_out"))
