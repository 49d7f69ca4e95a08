"""One point's heavy work, done outside the lab: messages, destinations, expected answers."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kbench import paths, ui
from kbench.engines.base import Engine
from kbench.measure import functions, patterns
from kbench.measure.answers import Checked, Checker, Expected
from kbench.measure.functions import CONTROL, INPUT, Function
from kbench.measure.point import Point
from kbench.results import store
from kbench.routes import lpm, netlink, scenarios, topology
from kbench.routes.addresses import Bytes
from kbench.routes.routeset import generator

_MOST_SAMPLES = 1_000_000  # the module's limit
_CONTROL_SAMPLES = 10_000
_SMALLEST_BATCH = 8
_CHURNED_SHARE, _MOST_CHURNED = 0.01, 10_000
# Last on the path, or an installed package could hide one of the standard library.
_START_WORKER = """\
import sys
sys.path.append(sys.argv.pop(1))
from kbench.worker import main
main.main()
"""

_Settings = dict[str, str | int]


@dataclass(frozen=True)
class Lookup:
    function: Function
    pattern: str
    destinations: str  # the file; empty for a control
    settings: _Settings


class Job:
    """Writes the worker's input into `folder`, and checks the answers that come back.

    `kind` is the run's. The worker adds a listing to a tree's readings, and the kernel's
    symbols to a profile's.
    """

    def __init__(
        self, point: Point, seed: int, engine: Engine, folder: Path, kind: str = "run"
    ) -> None:
        self.point, self.folder, self.kind = point, folder, kind
        self.routes = point.routes(seed)
        self._setup, self._seed, self._timed = point.setup, seed, engine.timed
        self._expected: dict[str, Expected] = {}
        self._churned = np.zeros(0, np.intp)

        self._usual = functions.default(self.routes.family, self._setup)
        used = [f for f in (self._usual, *point.functions) if f.level != CONTROL]
        self._forwards = any(function.level == INPUT for function in used)
        self._any_address = all(function.is_the_articles for function in used)
        self._write_destinations("cover", patterns.cover(self.routes, seed))
        self.lookups = self._lookups()
        job = {"family": self.routes.family.name, "kind": kind, "timed": engine.timed}
        job |= self._surroundings() | self._table() | self._exceptions()
        requests = [{"destinations": o.destinations, "settings": o.settings} for o in self.lookups]
        cover = self._flow(self._usual) | {"count": 1, "warmup": 0}
        (folder / "job.json").write_text(json.dumps(job | {"cover": cover, "lookups": requests}))

    def _surroundings(self) -> dict[str, Any]:
        """Links are no part of the memory that is measured; rules and next hops are."""
        family, setup = self.routes.family, self._setup
        links = topology.link_messages() + topology.neighbour_messages(family, setup=setup)
        links += topology.entrance_messages(setup, self._forwards and not setup.in_vrf)
        policy = topology.rule_messages(family, setup) + topology.next_hop_messages(family, setup)
        return {
            "links": [message.hex() for message in links],
            "policy": [message.hex() for message in policy],
            "cpus": self.point.cpus,
        }

    def _table(self) -> dict[str, Any]:
        routes, setup = self.routes, self._setup
        messages = netlink.route_messages(routes, setup=setup, table=setup.table)
        if setup.churn is not None:
            count = min(max(int(len(routes) * _CHURNED_SHARE), 1), _MOST_CHURNED)
            self._churned = generator(self._seed, "churn").permutation(len(routes))[:count]
        messages[self._churned].tofile(self.folder / "churned")
        if setup.order == "shuffled":
            messages = messages[generator(self._seed, "order").permutation(len(routes))]
        messages.tofile(self.folder / "routes")
        with (self.folder / "others").open("wb") as file:
            if setup.other_tables:
                part = scenarios.excerpt(routes, min(setup.vrf_routes, len(routes)), self._seed)
                for table in setup.other_tables:
                    netlink.route_messages(part, setup=setup, table=table).tofile(file)
        count = len(routes) * max(setup.sources, 1)
        return {
            "table": setup.table,
            "entries": count * setup.entries_per_message(routes.family.name),
            "writers": setup.writers,
            "churn": setup.churn,
        }

    def _exceptions(self) -> dict[str, Any]:
        if not (count := self._setup.exceptions):
            return {}
        places = self.point.exception_places(self.routes, self._seed)
        places[:count].tofile(self.folder / "exceptions")
        loopback = [message.hex() for message in topology.loopback_messages()]
        source = topology.source(self.routes.family, self._setup)
        return {"exceptions": {"count": count, "loopback": loopback, "source": source}}

    def _flow(self, function: Function) -> _Settings:
        flow = topology.flow(self.routes.family, self._setup, function.level == INPUT)
        return {"function": function.name, **flow}

    def _sampling(self, pattern: patterns.Pattern, timed_destinations: int) -> _Settings:
        setup, one_pass = self._setup, -(-timed_destinations // _SMALLEST_BATCH)
        # A count is the same on every pass and needs no warm cache; a trace is timed to its end.
        count = max(self.point.samples, one_pass if pattern.digest else 0)
        settings: _Settings = {"count": count} if self._timed else {"count": one_pass, "warmup": 0}
        if setup.readers:
            shared = min(int(settings["count"]) * setup.readers, _MOST_SAMPLES)
            settings |= {"readers": setup.readers, "count": shared}
        if setup.churn is not None:
            settings |= {"batch": 1} | ({"count": _MOST_SAMPLES} if self._timed else {})
        return settings | pattern.settings | self.point.settings

    def _lookups(self) -> list[Lookup]:
        point, usable = self.point, []
        real = [function for function in point.functions if function.level != CONTROL]
        for number, pattern in enumerate(point.patterns if real else ()):
            name = f"destinations-{number}"
            self._write_destinations(
                name, pattern.destinations(self.routes, point.scenario, self._seed)
            )
            wants_misses = "time_misses" in pattern.settings
            if timed := int(((self._expected[name].found == lpm.MISS) == wants_misses).sum()):
                usable.append((pattern.name, name, self._sampling(pattern, timed)))
            else:
                which = "every address tried" if wants_misses else "no destination"
                what = f"{point.scenario.name}, {point.size:,} routes"
                ui.warn(f"{what}: no figure for {pattern.name}: {which} has a route")
        lookups = []
        for function in point.functions:
            if function.level == CONTROL:
                settings: _Settings = {"function": function.name, "count": _CONTROL_SAMPLES}
                lookups.append(Lookup(function, "", "", settings))
            else:
                lookups += [Lookup(function, p, f, self._flow(function) | s) for p, f, s in usable]
        return lookups

    def _write_destinations(self, name: str, destinations: Bytes) -> None:
        family = self.routes.family
        if not self._any_address:
            destinations = patterns.forwardable(family, destinations)
        with (self.folder / name).open("w") as file:
            for first in range(0, len(destinations), 100_000):
                file.write(" ".join(family.texts(destinations[first : first + 100_000])) + "\n")
        self._expected[name] = Expected(destinations, lpm.match(self.routes, destinations))

    @property
    def memory_mib(self) -> int:
        """For the lab: the routes, their messages, and each list with its answers."""
        destinations = sum(len(expected.found) for expected in self._expected.values())
        return 384 + (self.point.memory_bytes + 150 * destinations) // 2**20

    def command(self, out: Path) -> list[str]:
        """Isolated and without site-packages, Python starts in a fraction of the time."""
        python = [str(Path(sys.executable).resolve()), "-I", "-S", "-B", "-c", _START_WORKER]
        return [*python, str(paths.PACKAGE.parent), str(self.folder), str(out)]

    def check_answers(self, out: Path, figures: list[dict[str, str]]) -> dict[str, Checked]:
        """By the name of their file: `cover`, or a lookup's number."""
        checker = Checker(self.routes, self._setup, self._churned)
        lists = {"cover": "cover"} | {
            str(number): lookup.destinations
            for number, (lookup, read) in enumerate(zip(self.lookups, figures, strict=True))
            if lookup.destinations and "unavailable" not in read
        }
        checked = {
            name: checker.check(
                self._expected[destinations],
                out / f"{name}.answers",
                beside_writer=bool(self._setup.churn) and name != "cover",
            )
            for name, destinations in lists.items()
        }
        if overlooked := sum(one.overlooked for one in checked.values()):
            ui.warn(
                f"{store.point_name(self.point.columns)}: beside the writer, {overlooked:,} of "
                "the lookups overlooked a route that never left. "
                "Linux does that now and then in IPv6; the point is kept."
            )
        return checked
