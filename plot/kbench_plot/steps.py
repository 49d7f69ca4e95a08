"""The changes to which Vincent Bernat's two progression articles trace their steps."""

from typing import NamedTuple

from kbench.results.kernel_releases import version_order


class Step(NamedTuple):
    family: str
    release: str
    words: str


STEPS = [
    Step("ipv4", "3.6", "the rules are skipped if none was added"),
    Step("ipv4", "4.0", "the walk of the trie is rewritten"),
    Step("ipv4", "4.1", "the local and main tables are merged"),
    Step("ipv6", "3.1", "each cache entry gets its own metrics"),
    Step("ipv6", "3.9", "a route no longer holds a neighbour"),
    Step("ipv6", "4.2", "a lookup no longer makes a cache entry"),
    Step("ipv6", "4.14", "the rules are skipped if none was added"),
    Step("ipv6", "4.15", "RCU replaces the table's lock"),
    Step("ipv6", "4.18", "a route becomes a fib6_info"),
]
# Where an article's second graph starts, after the last step that would dwarf the others.
RECENT = {"ipv4": "4.1", "ipv6": "4.2"}


def reached(release: str, step: str) -> bool:
    return version_order(release)[0] >= version_order(step)[0]


def between(family: str, earlier: str, later: str) -> list[Step]:
    of_family = (step for step in STEPS if step.family == family)
    return [s for s in of_family if reached(later, s.release) and not reached(earlier, s.release)]
