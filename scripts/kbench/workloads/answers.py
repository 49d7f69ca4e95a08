"""Checking the kernel's answers against a longest-prefix match made outside it."""

import copy
import math
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kbench.errors import LabError, WrongAnswer
from kbench.network import gateways
from kbench.network.setup import Setup
from kbench.protocol import LOST_IN_SETUP, Readings
from kbench.routes import lpm
from kbench.routes.addresses import IPV4, IPV6, Bytes, Indices
from kbench.routes.routeset import RouteSet
from kbench.workloads import ipv6_race
from kbench.workloads.functions import TABLE, Function

# struct kb_answer of the module.
ANSWER = np.dtype([("gateway", np.uint8, 16), ("hit", np.uint8), ("length", np.uint8)])
_LENGTH_UNKNOWN = 0xFF
# Beside a writer of IPv6 routes, one answer in so many may be of those that `race` explains.
_ANSWERS_PER_OVERSIGHT = 1000


@dataclass(frozen=True)
class Expected:
    destinations: Bytes
    found: Indices  # each one's route, or MISS

    def of(self, function: Function, missing: Container[str]) -> "Expected":
        """Before 5.3, only the bare table lookup finds a route in 0.0.0.0/8."""
        is_ipv4 = self.destinations.shape[1] == IPV4.width
        if not is_ipv4 or "net_zero" not in missing or function.level == TABLE:
            return self
        found = np.where(self.destinations[:, 0] == 0, lpm.MISS, self.found)
        return Expected(self.destinations, found)


@dataclass(frozen=True)
class Checked:
    answers: int
    paths: int  # how many of a route's paths were seen, over all routes
    overlooked: int  # that the race explains


def drop_counters(readings: Readings) -> str:
    """Return a further sentence for an error, if the kernel counted packets that it dropped."""
    return f". The kernel counted {readings['drops']}" if readings["drops"] else ""


def require_hits(expected: Expected, file: Path, readings: Readings) -> int:
    """Check what holds after any set-up, which may reroute: whatever had a route gets through."""
    routed = expected.found != lpm.MISS
    lost = np.flatnonzero(routed & (np.fromfile(file, ANSWER)["hit"] == 0))
    if len(lost):
        family = IPV4 if expected.destinations.shape[1] == IPV4.width else IPV6
        (first,) = family.texts(expected.destinations[lost[:1]])
        counted = drop_counters(readings)
        cause = f"{LOST_IN_SETUP}: {len(lost):,} of {routed.sum():,}, such as {first}{counted}"
        raise LabError(
            cause, "Let the set-up accept UDP to every destination, from port 49152 to 9."
        )
    return int(routed.sum())


class Checker:
    def __init__(self, routes: RouteSet, setup: Setup, unsteady: Indices) -> None:
        """Leave unchecked the destinations of the routes in `unsteady`, which come and go."""
        self._routes, self._paths, self._unsteady = routes, setup.paths, unsteady
        self._pool, self._has_lost_one = gateways.pool(routes.family, setup), bool(setup.repair)
        self._next_hops = gateways.next_hops(routes, setup)

    def moved(self, next_hops: Indices) -> "Checker":
        """Return the checker for after a replacement or a failover, when no route is unsteady."""
        later = copy.copy(self)
        later._next_hops, later._unsteady = next_hops, self._unsteady[:0]
        later._paths = 1 if self._has_lost_one else self._paths
        return later

    def _raced(self, expected: Expected, number: int, answer: np.void) -> bool:
        if (right := int(expected.found[number])) == lpm.MISS:
            return False
        found = ipv6_race.possible(
            self._routes, self._unsteady, expected.destinations[number], right
        )
        if not answer["hit"]:
            return lpm.MISS in found
        (via,) = gateways.numbers(answer["gateway"][None], self._pool)
        return any(
            0 <= via - self._next_hops[route] < self._paths
            and answer["length"] in (self._routes.lengths[route], _LENGTH_UNKNOWN)
            for route in found - {lpm.MISS}
        )

    def check(
        self, expected: Expected, file: Path, beside_writer: bool, by_mac: bool = False
    ) -> Checked:
        """Check the kernel's answers. With `by_mac`, each is the MAC that a packet went to."""
        routes, found, answers = self._routes, expected.found, np.fromfile(file, ANSWER)
        if len(answers) != len(found):
            cause = f"wrong answers: {len(answers):,} came for {len(found):,} lookups"
            raise WrongAnswer(cause)
        gateway, length = answers["gateway"][:, : routes.family.width], answers["length"]
        if by_mac:
            known = gateways.numbers(answers["gateway"][:, :6], gateways.macs(self._pool))
            gateway = np.where((known >= 0)[:, None], self._pool[known], 0)
        path = gateways.numbers(gateway, self._pool) - self._next_hops[found]
        right = (answers["hit"] == 1) & (path >= 0) & (path < self._paths)
        right &= (length == routes.lengths[found]) | (length == _LENGTH_UNKNOWN)
        missing, steady = found == lpm.MISS, ~np.isin(found, self._unsteady)
        wrong = np.flatnonzero(steady & np.where(missing, answers["hit"] == 1, ~right))
        raced = []
        can_race = beside_writer and routes.family is IPV6
        if can_race and len(wrong) <= math.ceil(len(found) / _ANSWERS_PER_OVERSIGHT):
            raced = [n for n in wrong.tolist() if self._raced(expected, n, answers[n])]
            wrong = np.setdiff1d(wrong, raced).astype(np.intp)
        if not len(wrong):
            paths = len(np.unique(path[steady & ~missing & right]))
            return Checked(int(steady.sum()), paths, len(raced))

        first, route = wrong[0], found[wrong[0]]
        address, via, expected_via = routes.family.texts(
            np.array(
                [expected.destinations[first], gateway[first], self._pool[self._next_hops[route]]]
            )
        )
        wanted = "no route" if missing[first] else f"{routes.prefix(route)} via {expected_via}"
        kind = "route" if length[first] == _LENGTH_UNKNOWN else f"/{length[first]}"
        got = f"a {kind} via {via}" if answers["hit"][first] else "no route"
        raise WrongAnswer(
            f"wrong answers: {len(wrong):,} of {len(found):,}. "
            f"{address} should find {wanted}, and the kernel found {got}"
        )
