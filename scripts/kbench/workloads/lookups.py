"""Looking destinations up, by each function of a point under each of its patterns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from kbench.errors import InputError
from kbench.network import route_messages, topology, updates
from kbench.protocol import Readings, Settings, Step
from kbench.routes import addresses, lpm, patterns
from kbench.routes.addresses import IPV6, Bytes
from kbench.routes.patterns import Pattern
from kbench.routes.routeset import RouteSet, generator
from kbench.workloads import answers, keys, slices, steps, table
from kbench.workloads.answers import Checker
from kbench.workloads.base import SETUP, Figure, Inputs, Outcome, Parameters, Workload
from kbench.workloads.functions import Function
from kbench.workloads.sockets import SOCKET, with_still_clock

LOCAL = "local"  # in the place of a pattern

_TO_ITSELF = patterns.pattern("repeat")  # whose sampling the local calls get
_MOST_SAMPLES, _LARGEST_BATCH = 1_000_000, 1024  # the module's limits
_CONTROL_SAMPLES = 10_000
_BY_THE_KERNEL = "get another answer from this kernel than the routes alone give"
_APART = "Give each a scenario of its own."
_TURNS = 8192  # of all the readers together, where they take turns
_BESIDE_A_WRITER: Settings = {"writer": 1, "batch": 8, "count": 64}  # a batch for each change
_CHURNED_SHARE, _MOST_CHURNED = 0.01, 10_000


@dataclass(frozen=True)
class Lookup:
    """One function under one pattern."""

    function: Function
    pattern: str
    destinations: str  # the file; empty for a control
    settings: Settings
    slices: int = 0
    drawn: int = 0  # how many destinations the pattern had, before any was left out
    untimed: tuple[tuple[str, int], ...] = ()  # why some will not be timed, and how many
    otherwise: str = ""  # why any more are not

    @property
    def has_other_cpus(self) -> bool:
        """Return whether another CPU takes turns with it, or runs beside it."""
        return "readers" in self.settings or "writer" in self.settings

    def why_untimed(self, timed: int) -> str:
        """Return why only so many of the destinations were timed, to follow "The rest"."""
        causes = [cause for cause, count in self.untimed if count]
        if self.otherwise and self.drawn - timed > sum(count for _, count in self.untimed):
            causes.append(self.otherwise)
        return ", or ".join(causes) if timed < self.drawn else ""


class Lookups(Workload):
    keys: ClassVar = {
        "readers": keys.number(1, 256, keys.ALL),
        "churn": keys.number(0, 10_000_000),  # 0 measures as under churn, with an idle writer
        "writer": keys.choice(updates.KINDS),
        "flows": keys.number(1, patterns.MIN_DESTINATIONS),
        "iif": keys.matching(r"(?![\d.]+$)[^\s/:\0]{1,15}", "Give the name of a link."),
    }

    def __init__(self, point: Parameters) -> None:
        super().__init__(point)
        self._readers = point.number("readers")
        self._churn = point.number("churn") if "churn" in point.case else None
        self._writer = str(point.case.get("writer", ""))
        self._is_set_up = SETUP in point.case
        self._churned = np.zeros(0, np.intp)
        self.lookups: list[Lookup] = []
        self._skipped: list[Figure] = []  # those that have too few destinations to time

    @property
    def is_wanted(self) -> bool:
        return not self.point.is_of_snapshot

    @property
    def _routed(self) -> list[Function]:
        """Return the functions that take their destinations from the patterns."""
        return [f for f in self.point.functions if not (f.is_control or f.is_local)]

    @property
    def _is_host(self) -> bool:
        return any(function.level == SOCKET for function in self.point.functions)

    def links(self, inputs: Inputs) -> list[bytes]:
        return topology.host_messages(self.point.family) if self._is_host else []

    def sysctls(self) -> dict[str, int]:
        return {f"net.{self.point.family.name}.conf.all.forwarding": 0} if self._is_host else {}

    def conflict(self) -> InputError | None:
        if self._readers and self._churn is not None:
            return InputError("churn has one reader of its own", "Drop readers.")
        if self._writer and (self._readers or self._churn is not None):
            return InputError("a writer takes turns with one reader", "Drop readers and churn.")
        if "iif" in self.point.case and not (self._is_set_up or self.point.is_of_snapshot):
            return InputError("iif names a link that a script must make", "Add setup, or drop iif.")
        return None

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        levels = {function.level for function in self.point.functions}
        if SOCKET in levels and len(levels) > 1:
            return InputError("sockets are measured on a host, and all else on a router", _APART)
        if SOCKET in levels and any(pattern.times_misses for pattern in self.point.patterns):
            return InputError("a socket sends nothing to a miss", "Use --pattern random.")
        wanted = self.point.number("flows")
        for pattern in self.point.patterns if wanted else ():
            if (found := len(addresses.firsts(self._drawn(pattern, routes(), seed)))) < wanted:
                cause = f"each flow needs a destination, and {pattern.name} has {found:,}"
                return InputError(cause, "Ask for fewer flows, or use --pattern random.")
        return None

    def _drawn(self, pattern: Pattern, routes: RouteSet, seed: int) -> Bytes:
        """Return a pattern's destinations. With `flows`, only those of the first so many."""
        drawn, point = pattern.drawn(routes, seed), self.point
        if flows := point.number("flows"):
            drawn = patterns.forwardable(point.family, drawn)
            found = addresses.keys(drawn)
            return drawn[np.isin(found, found[addresses.firsts(drawn)[:flows]])]
        if point.most_destinations and (pattern.shuffled or pattern.name == "repeat"):
            return drawn[: max(point.most_destinations, point.size)]
        return drawn

    @property
    def cpus(self) -> int:
        has_others = self._readers or self._writer or self._churn is not None
        return max(self._readers, 2) if has_others else 1

    @property
    def needs(self) -> dict[str, object]:
        return {
            **{function.needs: function.needs for function in self.point.functions},
            "bare_lookups": self.point.family is IPV6 and self.cpus > 1,
        }

    def _samples(self, inputs: Inputs, wanted: int, one_pass: int) -> Settings:
        """Choose the sampling. Counts need one pass, and counted readers take turns."""
        if not inputs.timed:
            turns = {"batch": 1, "count": _TURNS // self._readers} if self._readers else {}
            return {"count": one_pass, "warmup": 0, "modelled": 1, **turns}
        if not inputs.real_time:
            return {"count": 1, "warmup": 0}
        return {"count": wanted if self._churn is None else _MOST_SAMPLES}

    def _sampling(
        self, inputs: Inputs, pattern: Pattern | None, usable: int
    ) -> tuple[Settings, int]:
        """Return the settings and the number of slices. A list that is in order is timed whole."""
        point, one_pass = self.point, -(-usable // slices.SMALLEST_BATCH)
        least = one_pass if pattern and not pattern.shuffled else 1
        wanted = max(point.samples if pattern else _CONTROL_SAMPLES, least)
        settings = self._samples(inputs, wanted, one_pass)
        if self._readers:
            shared = min(int(settings["count"]) * self._readers, _MOST_SAMPLES)
            settings |= {"readers": self._readers, "count": shared}
        if self._churn is not None:
            settings |= {"batch": 1}
        if self._writer:
            settings |= _BESIDE_A_WRITER
        settings |= (pattern.settings if pattern else {}) | point.settings
        if not inputs.sliced or self.cpus > 1 or point.settings:
            return settings, 0
        entries = point.size + point.number("exceptions")
        most = slices.most_rewarm(point.family, pattern, inputs.cache_bytes)
        return slices.cut(settings, entries, least, most)

    def _usable(
        self, inputs: Inputs, file: str, kept: Bytes, times_misses: bool
    ) -> tuple[Bytes, dict[str, int]]:
        """Write the destinations' file. Return those to be timed, and count the others by cause."""
        missing = inputs.destinations(file, kept).found == lpm.MISS
        usable = kept[missing == times_misses]
        cause = patterns.ROUTED if times_misses else patterns.NO_ROUTE
        return usable, {cause: len(kept) - len(usable)}

    def _skip(self, pattern: Pattern, reason: str, drawn: int, usable: int) -> None:
        facts = {"pattern": pattern.name, "destinations": drawn, "measured": usable}
        facts["reason"] = f"no figure for {pattern.name}, since {reason}"
        self._skipped += [(f.metric, None, {"function": f.name, **facts}) for f in self._routed]

    def _settings(self, function: Function, sampling: Settings) -> Settings:
        settings = table.flow(self.point, function) | function.sampled(sampling)
        if function.forwards and "iif" in self.point.case:
            settings["iif"] = str(self.point.case["iif"])
        return settings

    def _under(self, inputs: Inputs, number: int, pattern: Pattern) -> Iterator[Lookup]:
        point, file = self.point, f"destinations-{number}"
        drawn = self._drawn(pattern, inputs.routes, inputs.seed)
        kept = table.answerable(point, patterns.unicast(point.family, drawn))
        usable, causes = self._usable(inputs, file, kept, pattern.times_misses)
        if reason := patterns.too_few(usable, len(drawn)):
            self._skip(pattern, reason, len(drawn), len(usable))
            return
        untimed = (patterns.SPECIAL, len(drawn) - len(kept)), *causes.items()
        otherwise = "are rerouted or dropped by the set-up" if self._is_set_up else _BY_THE_KERNEL
        sampling, count = self._sampling(inputs, pattern, len(usable))
        for function in self._routed:
            settings = self._settings(function, sampling)
            yield Lookup(
                function, pattern.name, file, settings, count, len(drawn), untimed, otherwise
            )

    def _local(self, inputs: Inputs, function: Function) -> Lookup:
        family = self.point.family
        file = inputs.file(LOCAL, family.listing(topology.own_address(family)[None]))
        sampling, count = self._sampling(inputs, _TO_ITSELF, 1)
        return Lookup(function, LOCAL, file, self._settings(function, sampling), count)

    def _write_churned(self, inputs: Inputs) -> None:
        routes, setup = inputs.routes, self.point.setup
        count = min(max(int(len(routes) * _CHURNED_SHARE), 1), _MOST_CHURNED)
        self._churned = generator(inputs.seed, "churn").permutation(len(routes))[:count]
        messages = route_messages.of(routes, setup=setup, table=setup.table)
        inputs.file("churned", messages[self._churned])

    def _plan(self, inputs: Inputs) -> None:
        """Write the destinations, and fill `lookups`."""
        point, controls = self.point, [f for f in self.point.functions if f.is_control]
        for number, pattern in enumerate(point.patterns if self._routed else ()):
            self.lookups += self._under(inputs, number, pattern)
        self.lookups += [self._local(inputs, f) for f in point.functions if f.is_local]
        for control in controls:
            settings, count = self._sampling(inputs, None, _CONTROL_SAMPLES)
            self.lookups.append(
                Lookup(control, "", "", {"function": control.name} | settings, count)
            )
        self.lookups.sort(key=lambda lookup: point.functions.index(lookup.function))

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point = self.point
        self._plan(inputs)
        if self._churn is not None:
            self._write_churned(inputs)
        changes = updates.cycle(self._writer, point.family, point.setup) if self._writer else []
        jobs = [
            {
                "destinations": lookup.destinations,
                "settings": lookup.settings,
                "slices": lookup.slices,
                "may_drop": point.is_of_snapshot,
                "changes": [message.hex() for message in changes],
            }
            for lookup in self.lookups
        ]
        step = steps.step("lookups", jobs=jobs, churn_rate=self._churn, is_set_up=self._is_set_up)
        yield from with_still_clock(step) if self._is_host and inputs.sealed else [step]
        batches = point.extra_lookups // _LARGEST_BATCH
        if batches and not (inputs.timed or self._is_set_up or point.router):
            yield table.answer(point, inputs, "extra", batch=_LARGEST_BATCH, count=batches)
        if count := point.number("exceptions"):
            yield steps.step("expect_exceptions", count=count)

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        checker, total = (
            Checker(inputs.routes, self.point.setup, self._churned),
            Outcome(0, [*self._skipped]),
        )
        performed = zip(self.lookups, readings["lookups"], strict=True)
        for number, (lookup, figures) in enumerate(performed):
            function = lookup.function
            # The module itself checks what a local call receives.
            if function.is_control or function.is_local or "unavailable" in figures:
                continue
            expected = inputs.expected[lookup.destinations].of(function, readings["missing"])
            if self._is_set_up:
                total.answers += answers.require_hits(expected, out / f"{number}.answers", readings)
                continue
            checked = checker.check(
                expected, out / f"{number}.answers", bool(self._churn), function.answers_by_mac
            )
            total.answers += checked.answers
            of = {"function": function.name, "pattern": lookup.pattern}
            if self.point.setup.paths > 1:
                total.figures.append(("paths_reached", checked.paths, of))
            if self._churn is not None and self.point.family is IPV6:
                total.figures.append(("lookup_overlooked", checked.overlooked, of))
        return total
