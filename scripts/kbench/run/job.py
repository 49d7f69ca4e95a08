"""One point's heavy work, done outside the lab: messages, destinations, expected answers."""

import functools
import json
import sys
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from kbench import operations, ui
from kbench.guest import ORDERS
from kbench.host import paths, process
from kbench.instruments.base import Lookup
from kbench.instruments.module import MOST_SAMPLES
from kbench.network import changes, gateways, netlink, next_hops, topology
from kbench.protocol import Exceptions, Figures, Orders, Settings
from kbench.results import metrics
from kbench.results.records import Value
from kbench.routes import lpm, patterns
from kbench.routes.addresses import IPV6, Bytes
from kbench.routes.routeset import generator
from kbench.run import limits
from kbench.run.harness import Harness
from kbench.scenarios import catalogue
from kbench.scenarios.point import Point
from kbench.scenarios.setup import sysctls
from kbench.workloads import functions, slices
from kbench.workloads.answers import Checker, Expected
from kbench.workloads.functions import BPF, CONTROL, PACKET, TABLE, Function

_CONTROL_SAMPLES = 10_000
_SMALLEST_BATCH = 8
_PACKET_LINK, _PACKET_BATCH = "kbench", 64  # as many as a driver polls for at a time
_CHURNED_SHARE, _MOST_CHURNED = 0.01, 10_000
# Last on the path, or an installed package could hide one of the standard library.
_START_WORKER = """\
import sys
sys.path.append(sys.argv.pop(1))
from kbench.guest import main
main.main()
"""


@functools.cache
def _python() -> list[str]:
    """Return a Python that starts quickly: isolated, with no site-packages, and compiled here."""
    python = [str(Path(sys.executable).resolve()), "-I", "-S"]
    python += ["-X", f"pycache_prefix={paths.cache('bytecode')}"]
    process.output(
        [*python, "-c", _START_WORKER.removesuffix("main.main()\n"), paths.PACKAGE.parent]
    )
    return [*python, "-B"]


class Job:
    """Writes the worker's input into `folder`, and checks the answers that come back."""

    def __init__(
        self, point: Point, seed: int, harness: Harness, folder: Path, sliced: bool = False
    ) -> None:
        self.untimed: list[Value] = []  # for the patterns that have too few destinations to time
        self.point, self.harness, self.folder = point, harness, folder
        self.routes = point.routes(seed)
        self._setup, self._seed = point.setup, seed
        self._sliced = sliced and self._setup.cpus == self._setup.writers and not point.settings
        self._expected: dict[str, Expected] = {}
        self._churned = np.zeros(0, np.intp)

        usual = functions.default(harness.meter.functions, self.routes.family, self._setup)
        self._usual = usual if harness.engine.has_module else point.functions[0]
        self._forwards = any(f.forwards for f in (self._usual, *point.functions))
        self._write_destinations("cover", patterns.cover(self.routes, seed))
        self.lookups = self._lookups()
        self._write_routes()
        for name, messages in self._changes():
            (folder / name).write_bytes(bytes(messages))
        (folder / ORDERS).write_text(json.dumps(self._orders()))

    def _orders(self) -> Orders:
        """Links are no part of the memory that is measured; rules and next hops are."""
        family, setup, meter = self.routes.family, self._setup, self.harness.meter
        kind = self.harness.engine.link_kind
        outgoing = _PACKET_LINK if self.point.sends_packets else kind
        links = topology.link_messages(kind=outgoing)
        finds_one = any(function.level in (PACKET, BPF) for function in self.point.functions)
        neighbours = topology.spreading_messages(family) if finds_one else []
        neighbours += topology.neighbour_messages(family, setup=setup)
        links += topology.entrance_messages(setup, self._forwards and not setup.in_vrf, kind)
        if setup.repair:
            links += topology.spare_link_messages(netlink.FAILING_INDEX, outgoing)
            neighbours += topology.neighbour_messages(family, netlink.FAILING_INDEX, setup)
        policy = topology.rule_messages(family, setup) + next_hops.of_routes(family, setup)
        later = self.point.operations[1:]
        messages = len(self.routes) * max(setup.sources, 1)
        return {
            "family": family.name,
            "cpus": self.point.cpus,
            "needs": self.point.needs,
            "links": [message.hex() for message in links],
            "neighbours": [message.hex() for message in neighbours],
            "policy": [message.hex() for message in policy],
            "table": setup.table,
            "entries": messages * setup.entries_per_message(family.name),
            "writers": setup.writers,
            "churn": setup.churn,
            "exceptions": self._exceptions(),
            "cover": self._flow(self._usual) | {"count": 1, "warmup": 0},
            "lookups": [
                {"destinations": one.destinations, "settings": one.settings, "slices": one.slices}
                for one in self.lookups
            ],
            "extra_lookups": 0 if meter.timed else self.point.extra_lookups,
            "operations": later,
            "limited": [name for name in later if operations.TABLE[name].limited],
            "counted": not meter.timed,
            "module": self.harness.engine.has_module,
            "shared": self.harness.engine.shared,
            "sysctls": sysctls(self.point.case),
            "listeners": setup.listeners,
            "namespaces": setup.namespaces,
            "table_writers": setup.table_writers,
            "scaling": meter.timed and self.harness.engine.has_module,
            "artifacts": [name for one in self.harness.instruments for name in one.artifacts],
        }

    def _in_order(self, messages: Bytes) -> Bytes:
        if self._setup.order != "shuffled":
            return messages
        return messages[generator(self._seed, "order").permutation(len(self.routes))]

    def _changes(self) -> Iterator[tuple[str, bytes | Bytes]]:
        routes, setup = self.routes, self._setup
        if operations.REPLACE in self.point.operations:
            moved = netlink.route_messages(routes, setup=setup, table=setup.table, replacing=True)
            yield "replacements", self._in_order(moved)
        if setup.repair:
            yield "repair", changes.repair(routes, setup)
        if self.point.has_own_next_hops:
            yield from changes.next_hop_life(routes, self.harness.engine.link_kind)
        if setup.expiring:
            yield from changes.expiring(routes, setup)
        if setup.extra_rules:
            yield "extra-rules", changes.extra_rules(routes, setup.extra_rules)
        if setup.table_writers:
            yield "own-tables", changes.own_tables(routes, setup)

    def _write_routes(self) -> None:
        routes, setup = self.routes, self._setup
        messages = netlink.route_messages(routes, setup=setup, table=setup.table)
        if setup.churn is not None:
            count = min(max(int(len(routes) * _CHURNED_SHARE), 1), _MOST_CHURNED)
            self._churned = generator(self._seed, "churn").permutation(len(routes))[:count]
        messages[self._churned].tofile(self.folder / "churned")
        self._in_order(messages).tofile(self.folder / "routes")
        with (self.folder / "others").open("wb") as file:
            if setup.other_tables:
                part = catalogue.excerpt(routes, min(setup.vrf_routes, len(routes)), self._seed)
                for table in setup.other_tables:
                    netlink.route_messages(part, setup=setup, table=table).tofile(file)

    def _exceptions(self) -> Exceptions | None:
        if not (count := self._setup.exceptions):
            return None
        places = self.point.exception_places(self.routes, self._seed)
        places[:count].tofile(self.folder / "exceptions")
        loopback = [message.hex() for message in topology.loopback_messages()]
        source = topology.source(self.routes.family, self._setup)
        return {"count": count, "loopback": loopback, "source": source}

    def _flow(self, function: Function) -> Settings:
        flow = topology.flow(self.routes.family, self._setup, function.forwards)
        return {"function": function.name, **flow}

    def _settings(self, function: Function, sampling: Settings) -> Settings:
        """Packets come in larger batches than lookups, so they get fewer."""
        if function.level == PACKET and "batch" not in sampling:
            count = -(-int(sampling["count"]) * _SMALLEST_BATCH // _PACKET_BATCH)
            sampling = sampling | {"batch": _PACKET_BATCH, "count": max(count, self._setup.readers)}
        return self._flow(function) | sampling

    def _sampling(
        self, pattern: patterns.Pattern | None, timed_destinations: int
    ) -> tuple[Settings, int]:
        """Settings, and a number of slices. A list that is in order is timed whole."""
        setup, one_pass = self._setup, -(-timed_destinations // _SMALLEST_BATCH)
        point = self.point if pattern else replace(self.point, samples=_CONTROL_SAMPLES)
        in_order = bool(pattern and not pattern.shuffled)
        settings = self.harness.meter.sampling(point, one_pass, in_order)
        if setup.readers:
            shared = min(int(settings["count"]) * setup.readers, MOST_SAMPLES)
            settings |= {"readers": setup.readers, "count": shared}
        if setup.churn is not None:
            settings |= {"batch": 1}
        settings |= (pattern.settings if pattern else {}) | self.point.settings
        if not self._sliced:
            return settings, 0
        entries = len(self.routes) + setup.exceptions
        return slices.cut(settings, entries, one_pass if in_order else 1)

    def _lookups(self) -> list[Lookup]:
        point, usable = self.point, []
        real = [function for function in point.functions if function.level != CONTROL]
        for number, pattern in enumerate(point.patterns if real else ()):
            name = f"destinations-{number}"
            drawn = pattern.drawn(self.routes, point.scenario, self._seed)
            self._write_destinations(name, patterns.unicast(self.routes.family, drawn))
            expected, wants_misses = self._expected[name], "time_misses" in pattern.settings
            timed = expected.destinations[(expected.found == lpm.MISS) == wants_misses]
            if reason := patterns.too_few(timed, len(drawn)):
                facts = {"destinations": len(drawn), "measured": len(timed)}
                self.untimed += [
                    Lookup(function, pattern.name, "", {}).value(
                        metrics.LOOKUP,
                        None,
                        self.harness.meter.unit,
                        reason=f"no figure for {pattern.name}, since {reason}",
                        **facts,
                    )
                    for function in real
                ]
            else:
                usable.append(
                    (pattern.name, name, *self._sampling(pattern, len(timed)), len(drawn))
                )
        lookups = []
        for function in point.functions:
            if function.level == CONTROL:
                settings, count = self._sampling(None, _CONTROL_SAMPLES)
                lookups.append(
                    Lookup(function, "", "", {"function": function.name} | settings, count)
                )
            else:
                lookups += [
                    Lookup(function, label, file, self._settings(function, sampling), count, total)
                    for label, file, sampling, count, total in usable
                ]
        return lookups

    def _write_destinations(self, name: str, destinations: Bytes) -> None:
        family = self.routes.family
        destinations = self.point.answerable(destinations)
        with (self.folder / name).open("w") as file:
            for first in range(0, len(destinations), 100_000):
                file.write(" ".join(family.texts(destinations[first : first + 100_000])) + "\n")
        self._expected[name] = Expected(destinations, lpm.match(self.routes, destinations))

    @property
    def memory_mib(self) -> int:
        destinations = sum(len(expected.found) for expected in self._expected.values())
        return limits.lab_bytes(self.point, destinations) >> 20

    def command(self, out: Path) -> list[str]:
        return [
            *_python(),
            "-c",
            _START_WORKER,
            str(paths.PACKAGE.parent),
            str(self.folder),
            str(out),
        ]

    def check_answers(
        self,
        out: Path,
        figures: list[Figures],
        done: Iterable[str] = (),
        lacks: Container[str] = (),
    ) -> tuple[int, list[Value]]:
        """How many were checked, and the metrics that come of it. `done` names operations."""
        checker = Checker(self.routes, self._setup, self._churned)
        lists = {"cover": "cover"} | {
            str(number): lookup.destinations
            for number, (lookup, read) in enumerate(zip(self.lookups, figures, strict=True))
            if lookup.destinations and "unavailable" not in read
        }

        def expected(name: str) -> Expected:
            function = self._usual if name == "cover" else self.lookups[int(name)].function
            own = self._expected[lists[name]]
            return (
                own.without_net_zero() if "net_zero" in lacks and function.level != TABLE else own
            )

        checked = {
            name: checker.check(
                expected(name),
                out / f"{name}.answers",
                beside_writer=bool(self._setup.churn) and name != "cover",
                by_mac=name != "cover" and self.lookups[int(name)].function.level == PACKET,
            )
            for name in lists
        }
        for name in {operations.REPLACE, operations.FAILOVER}.intersection(done):
            moved = checker.moved(gateways.moved(self.routes, self._setup))
            checked[name] = moved.check(expected("cover"), out / f"{name}.answers", False)
        if overlooked := sum(one.overlooked for one in checked.values()):
            ui.warn(
                f"{self.point.point_key.point_name}: beside the writer, {overlooked:,} of "
                "the lookups overlooked a route that never left. "
                "Linux does that now and then in IPv6; the point is kept."
            )
        values = []
        for number, lookup in enumerate(self.lookups):
            of = {"function": lookup.function.name, "pattern": lookup.pattern}
            if (one := checked.get(str(number))) and self._setup.paths > 1:
                values.append(metrics.value("paths_reached", one.paths, **of))
            if one and self._setup.churn is not None and self.routes.family is IPV6:
                values.append(metrics.value("lookup_overlooked", one.overlooked, **of))
        return sum(one.answers for one in checked.values()), values
