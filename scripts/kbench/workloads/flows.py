"""A rebuilt router's traffic: established flows in one direction, and the opening of new ones."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from kbench.errors import InputError, LabError
from kbench.protocol import DROPPED, Figures, Readings, Step
from kbench.routes import lpm, patterns
from kbench.routes.addresses import Bytes
from kbench.routes.patterns import Pattern
from kbench.routes.routeset import RouteSet
from kbench.snapshots.router import Router
from kbench.workloads import answers, firewall, keys, steps
from kbench.workloads.base import FLOW_BYTES, SETUP, Figure, Inputs, Outcome, Parameters
from kbench.workloads.lookups import Lookup, Lookups
from kbench.workloads.packets import PACKET

DIRECTION = "direction"
DIRECTIONS = OUT, IN = "out", "in"
BOTH = "both"
NEW_FLOWS = "new-flows"  # in the place of a pattern
OTHER_WAY_IN = (
    "Its rules, its firewall or rp_filter may drop UDP to port 443 that comes in by this link. "
    "Name another with iif in the scenario, or empty the firewall's files but for their last line."
)

_NO_WAY_BACK = (
    "Its rules, its firewall or rp_filter may drop the replies. "
    f'If none ever come that way, give {DIRECTION} = "{OUT}" in the scenario.'
)
_LEAST_FLOWS, _MOST_SAVED_FLOWS = 1000, 100_000
_COUNTED_PACKETS = 8192  # a count needs no long list, and an emulator is slow
_REPLY_BYTES = 70  # that the module keeps for each packet that comes back
_TRACKED = "tracked-flows"  # a file that the lab leaves
_MAC, _IFINDEX = slice(0, 6), slice(8, 12)  # within the gateway of a packet's answer


class Flows(Lookups):
    """Each flow has a destination of its own. A pattern says which flow each packet is of."""

    keys: ClassVar = {DIRECTION: keys.choice((*DIRECTIONS, BOTH))}

    def __init__(self, point: Parameters) -> None:
        super().__init__(point)
        self._direction = point.case.get(DIRECTION, OUT)
        self._flows: RouteSet | None = None
        self._most_packets: int | None = None

    @property
    def is_wanted(self) -> bool:
        return self.point.is_of_snapshot

    @property
    def _router(self) -> Router:
        assert self.point.router
        return self.point.router

    @property
    def _count(self) -> int:
        """Unless the scenario says, there are as many as the router had, and one for each route."""
        saved = min(self._router.snapshot.tracked_flows, _MOST_SAVED_FLOWS)
        return self.point.number("flows") or max(saved, self.point.size, _LEAST_FLOWS)

    @property
    def memory_bytes(self) -> int:
        if not self.point.router:
            return 0
        lists = len(self.point.patterns) * len(self.point.functions)
        packets = max(self._count, patterns.MIN_DESTINATIONS) * lists
        # A flow may have an entry in conntrack, one in a flowtable, and a neighbour in a tunnel.
        return 3 * FLOW_BYTES * self._count + _REPLY_BYTES * packets

    def sysctls(self) -> dict[str, int]:
        """In a tunnel, IPv6 has a neighbour for each destination. None may be collected."""
        table = f"net.{self.point.family.name}.neigh.default"
        return {f"{table}.gc_thresh{number}": 1 << 24 for number in (1, 2, 3)}

    def _destinations(self, seed: int) -> RouteSet:
        if self._flows is None:
            found, family = self._router.traffic.destinations(self._count, seed), self.point.family
            self._flows = RouteSet(family, found, np.full(len(found), family.bits, np.uint8))
            self._flows = self._flows.distinct()
        return self._flows

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        router, title = self._router, self.point.family.title
        if self._direction == IN and not router.inside.is_routed_back:
            cause = f"no {title} route leads back to {router.entrance.name}, so no reply comes in"
            return InputError(cause, "Name a link with hosts behind it as iif.")
        wanted = self.point.number("flows", 1)
        if (found := len(router.traffic.destinations(wanted, seed))) < wanted:
            cause = f"each flow needs a destination, and the {title} routes lead to {found:,}"
            return InputError(cause, "Ask for fewer flows, or for a larger size.")
        return None

    def _drawn(self, pattern: Pattern, routes: RouteSet, seed: int) -> Bytes:
        if pattern.is_trace or pattern.times_misses:
            return super()._drawn(pattern, routes, seed)
        drawn = pattern.drawn(flows := self._destinations(seed), seed)
        if self._most_packets and pattern.shuffled:
            return drawn[: max(self._most_packets, len(flows))]
        return drawn

    def _usable(
        self, inputs: Inputs, file: str, kept: Bytes, times_misses: bool
    ) -> tuple[Bytes, dict[str, int]]:
        traffic, lost = self._router.traffic, self._router.lost
        rows = traffic.routes_to(kept)
        if times_misses:
            tests = {patterns.ROUTED: rows == lpm.MISS}
        else:
            tests = {
                patterns.NO_ROUTE: rows != lpm.MISS,
                "stay on the inside": traffic.outward[rows],
            }
        if lost and not times_misses:
            tests[f"lost their routes with {lost.name}"] = traffic.routes_to(kept, lost) != lpm.MISS
        is_usable, causes = np.ones(len(kept), bool), {}
        for cause, passes in tests.items():
            causes[cause] = int((is_usable & ~passes).sum())
            is_usable &= passes
        inputs.destinations(file, kept[is_usable])
        return kept[is_usable], causes

    @property
    def _dropped_by(self) -> str:
        suspects = ["the firewall"] if self._router.firewall else []
        if SETUP in self.point.case:
            suspects.append("the set-up")
        if lost := self._router.lost:
            suspects.append(f"a route that the loss of {lost.name} leaves dead")
        what = "have replies that are" if self._direction == IN else "are"
        return f"{what} dropped by {' or '.join([*suspects, 'a check such as rp_filter'])}"

    def _under(self, inputs: Inputs, number: int, pattern: Pattern) -> Iterator[Lookup]:
        if pattern.times_misses and self._direction == IN:
            self._skip(pattern, "a packet with no route gets no reply", 0, 0)
            return
        kind = "replies" if self._direction == IN else "established"
        hosts = len(self._router.inside.hosts)
        for lookup in super()._under(inputs, number, pattern):
            settings = lookup.settings
            if lookup.function.level == PACKET and not pattern.times_misses:
                settings = settings | {"flows": kind, "src_count": hosts}
            yield replace(lookup, settings=settings, otherwise=self._dropped_by)

    def _opening(self, inputs: Inputs) -> list[Lookup]:
        """Return the lookup that times the first packets of flows, by the last packet function."""
        pattern = replace(patterns.pattern("random"), name=NEW_FLOWS)
        found = self._under(inputs, len(self.point.patterns), pattern)
        packets = [lookup for lookup in found if lookup.function.level == PACKET]
        return [
            replace(timed, settings=timed.settings | {"flows": "new"}) for timed in packets[-1:]
        ]

    def _plan(self, inputs: Inputs) -> None:
        self._most_packets = self.point.most_destinations if inputs.timed else _COUNTED_PACKETS
        super()._plan(inputs)
        has_packets = any(lookup.function.level == PACKET for lookup in self.lookups)
        if (
            has_packets
            and self._direction == OUT
            and self._router.firewall.tracks(self.point.family)
        ):
            self.lookups += self._opening(inputs)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        yield from super().steps(inputs)
        yield steps.step("count_flows", name=_TRACKED)

    def _shortfall(self, lookup: Lookup, figures: Figures) -> str:
        """Return how the packets fail to stand for the router's traffic, or "" if they do."""
        if "unavailable" in figures:
            return figures["unavailable"] if DROPPED in figures else ""
        timed = int(figures["misses" if lookup.settings.get("time_misses") else "hits"])
        sent = lookup.drawn - sum(count for _, count in lookup.untimed)
        # Under zipf, a few flows that chance has made popular may take half of the packets.
        if self._router.lost or timed >= sent * (0.1 if lookup.pattern == "zipf" else 0.5):
            return ""
        return f"only {timed:,} of the {sent:,} destinations of {lookup.pattern} can be timed"

    def _failure(self, cause: str, out: Path, readings: Readings) -> LabError:
        router, is_in = self._router, self._direction == IN
        cause = f"for {'replies to ' if is_in else ''}packets from {router.entrance.name}, {cause}"
        if refused := firewall.refused(router.firewall, out):
            cause += f". The lab could not load {firewall.named(refused)}"
        remedy = _NO_WAY_BACK if is_in else OTHER_WAY_IN
        return LabError(cause + answers.drop_counters(readings), remedy)

    def _exits(self, file: Path) -> dict[str, int]:
        """Count the packets by the link that they were routed to, which may lie over others."""
        router, links = self._router, self._router.snapshot.links
        routed_to = {
            (links.stack(links.by_index[each.link], router.lost)[-1].index, each.mac): each.link
            for each in router.neighbours
        }
        found = np.fromfile(file, answers.ANSWER)
        ways, counts = np.unique(found["gateway"][found["hit"] == 1], return_counts=True, axis=0)
        exits = Counter[str]()
        for way, count in zip(ways, counts.tolist(), strict=True):
            index = int.from_bytes(way[_IFINDEX].tobytes(), "little")
            link = links.by_index.get(routed_to.get((index, way[_MAC].tobytes()), index))
            exits[link.name if link else "a link of the set-up"] += count
        return dict(exits.most_common())

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        """Only the router itself knows the right answers, but most packets must get through."""
        found: list[Figure] = [*self._skipped]
        performed = list(zip(self.lookups, readings["lookups"], strict=True))
        for lookup, figures in performed:
            if lookup.pattern == NEW_FLOWS and DROPPED in figures:
                figures["unavailable"] = (
                    f"no figure for {NEW_FLOWS}, since conntrack does not track them, or the "
                    "firewall limits them"
                )
            if lookup.pattern not in (NEW_FLOWS, "") and (
                cause := self._shortfall(lookup, figures)
            ):
                raise self._failure(cause, out, readings)
        of_flows = (
            n
            for n, (planned, read) in enumerate(performed)
            if "flows" in planned.settings and "hits" in read
        )
        if (first := next(of_flows, None)) is not None:
            exits = self._exits(out / f"{first}.answers")
            found.append(("exit_links", len(exits), {"links": exits}))
        if (out / _TRACKED).exists() and (tracked := int((out / _TRACKED).read_text())):
            found.append(("tracked_flows", tracked, {}))
        return Outcome(0, found)
