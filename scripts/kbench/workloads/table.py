"""Loading the routing table, with all that stands around it, and reading its memory and shape."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

import numpy as np

from kbench.errors import InputError
from kbench.linux.netlink import MESSAGES_PER_SEND
from kbench.network import gateways, next_hops, route_messages, topology
from kbench.protocol import Readings, Settings, Step
from kbench.routes import addresses, lpm, patterns
from kbench.routes.addresses import IPV6, Bytes
from kbench.routes.routeset import MAX_ROUTES, RouteSet, generator
from kbench.workloads import functions, keys, steps
from kbench.workloads.answers import Checker
from kbench.workloads.base import (
    ROUTE_BYTES,
    SETUP,
    Inputs,
    Operation,
    Outcome,
    Parameters,
    Workload,
)
from kbench.workloads.functions import USUAL_LEVELS, Function

INSERT = Operation("insert", "insert the routes", limited=False, usual=True)
COVER = "cover"  # the file with an address in every route

# Generous, in bytes: a further path in a message, a dst on a further CPU, and the hash table that
# a route's first exception brings.
_PATH, _DST, _EXCEPTION_TABLE = 120, 300, 17_000
_ROUTES_BEFORE = "routes before"


def answerable(point: Parameters, destinations: Bytes) -> Bytes:
    """Drop the addresses that the stack answers itself, unless the articles' functions ask."""
    plain = all(f.name in USUAL_LEVELS or f.is_control for f in point.functions)
    if plain and not (point.setup.in_vrf and point.family is IPV6):
        return destinations
    return patterns.forwardable(point.family, destinations)


def flow(point: Parameters, function: Function) -> Settings:
    """Return the module's settings that lead `function` to the route set."""
    if router := point.router:
        settings: Settings = {"function": function.name}
        if function.level != functions.OUTPUT:
            settings |= {"iif": router.entrance.name, "src": router.source}
        if router.inside.mark and function.level in functions.LEVELS:  # which meet no firewall
            settings["mark"] = router.inside.mark
        return settings
    return {
        "function": function.name,
        **topology.flow(point.family, point.setup, function.forwards),
    }


def _checks_sources(point: Parameters) -> bool:
    """Return whether the kernel may look a packet's source up, as a reverse path filter does."""
    return any(key == SETUP or key.endswith(".rp_filter") for key in point.case)


def _has_entrance(point: Parameters, inputs: Inputs) -> bool:
    return SETUP in point.case or any(
        function.forwards for function in (_cover_function(point, inputs), *point.functions)
    )


def _cover_function(point: Parameters, inputs: Inputs) -> Function:
    return functions.default(point.family, point.case) if inputs.has_module else point.functions[0]


def link_kind(point: Parameters, inputs: Inputs) -> str:
    return max(function.link_kind for function in point.functions) or inputs.link_kind


def policy(point: Parameters) -> list[bytes]:
    """Return the messages of the rules and next hops, which count in the table's memory."""
    family, setup = point.family, point.setup
    return topology.rule_messages(family, setup) + next_hops.of_routes(family, setup)


def in_order(point: Parameters, inputs: Inputs, messages: Bytes) -> Bytes:
    if point.case.get("order") != "shuffled":
        return messages
    return messages[generator(inputs.seed, "order").permutation(point.size)]


def _table_entries(point: Parameters) -> int:
    setup = point.setup
    return point.sent * setup.entries_per_message(point.family.name)


def _in_tenths(point: Parameters) -> bool:
    """Return whether to send in tenths. In a small table, their system calls would be the cost."""
    return _table_entries(point) >= 10 * MESSAGES_PER_SEND


def takes_turns(point: Parameters) -> bool:
    """Return whether other labs may run after each tenth of a whole, one-writer send."""
    return _in_tenths(point) and point.number("writers", 1) == 1


def counted(point: Parameters, sign: int) -> tuple[Step, Step]:
    """Return the steps that check that the table gains, keeps or loses the route set."""
    count, what = steps.count_routes(point.setup.table), f"{point.family.title} routes"
    wanted = sign * _table_entries(point)
    return steps.keep(_ROUTES_BEFORE, count), steps.expect(count, wanted, what, _ROUTES_BEFORE)


def answer(point: Parameters, inputs: Inputs, name: str, **sampling: int) -> Step:
    """Return the step that looks up an address in every route, and keeps the answers as `name`."""
    settings = flow(point, _cover_function(point, inputs)) | {"count": 1, "warmup": 0} | sampling
    return steps.step("answer", name=name, file=COVER, settings=settings)


def check_answers(
    point: Parameters, inputs: Inputs, out: Path, readings: Readings, name: str
) -> Outcome:
    """Check the answers of that step. For any name but COVER, each route has moved on."""
    if name != COVER and name not in readings["operations"]:
        return Outcome()
    checker = Checker(inputs.routes, point.setup, np.zeros(0, np.intp))
    if name != COVER:
        checker = checker.moved(gateways.moved(inputs.routes, point.setup))
    expected = inputs.expected[COVER].of(_cover_function(point, inputs), readings["missing"])
    return Outcome(checker.check(expected, out / f"{name}.answers", False).answers)


class Table(Workload):
    keys: ClassVar = {
        "gateways": keys.number(1, 16_384),
        "paths": keys.number(1, 64),
        "objects": keys.FLAG,
        "rules": keys.number(0, 10_000),
        "vrfs": keys.number(0, 1000),
        "vrf_by": keys.choice(("l3mdev", "iif")),
        "vrf_routes": keys.number(0, MAX_ROUTES),
        "in_vrf": keys.FLAG,
        "sources": keys.number(0, 4096),
        "exceptions": keys.number(0, 100_000),
        "order": keys.choice(("sorted", "shuffled")),
        "writers": keys.number(1, 256),
        "listeners": keys.number(0, 64),
    }
    operations = (INSERT,)

    def asks_for(self, operation: Operation) -> bool:
        return self.is_wanted and not self.point.only_lookups

    @property
    def is_wanted(self) -> bool:
        return not self.point.is_of_snapshot

    def conflict(self) -> InputError | None:
        point, setup, exceptions = self.point, self.point.setup, self.point.number("exceptions")
        writers = max(point.number("writers"), point.number("table_writers"))
        if point.family is not IPV6 and (setup.sources or exceptions):
            return InputError("sources and exceptions are for IPv6", 'Add family = "ipv6".')
        if point.number("listeners") and (writers > 1 or point.number("churn")):
            cause = "listeners need a single writer"
            return InputError(cause, "Drop writers, table_writers and churn.")
        if setup.sources and setup.objects:
            cause = "the kernel takes no next-hop object on a source-specific route"
            return InputError(cause, "Drop one.")
        if exceptions and (setup.in_vrf or setup.objects or setup.paths > 1):
            cause = "exceptions need plain routes in the main table"
            return InputError(cause, "Drop in_vrf, objects, paths.")
        if setup.in_vrf and not setup.vrfs:
            return InputError("in_vrf needs a VRF", "Add vrfs = 1, or more.")
        return None

    def _exception_places(self, routes: RouteSet, seed: int) -> Bytes:
        """Return the first pattern's distinct hits, in an order that their number leaves alone."""
        drawn = patterns.forwardable(
            routes.family, self.point.patterns[0].destinations(routes, seed)
        )
        hits = drawn[np.flatnonzero(lpm.match(routes, drawn) != lpm.MISS)]
        return hits[addresses.firsts(hits)]

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        point, wanted = self.point, self.point.number("exceptions")
        if point.setup.other_tables and point.number("vrf_routes") > point.size:
            cause = "a VRF holds a sample of the set, and vrf_routes is more than its"
            return InputError(
                f"{cause} {point.size:,} routes", "Lower vrf_routes, or ask for a larger size."
            )
        if wanted and (found := len(self._exception_places(routes(), seed))) < wanted:
            cause = f"each exception needs a destination, and {point.patterns[0].name} hits"
            return InputError(f"{cause} {found:,}", "Ask for fewer, or use --pattern random.")
        return None

    @property
    def cpus(self) -> int:
        return self.point.number("writers", 1)

    @property
    def needs(self) -> dict[str, object]:
        point, setup = self.point, self.point.setup
        return {
            "objects": setup.objects,
            "link_numbers": _checks_sources(point),
            "sync_mem": "net.ipv4.fib_sync_mem" in point.case,
            "exceptions": point.number("exceptions"),
            "l3mdev": setup.vrfs and setup.vrf_by == "l3mdev",
            "ipv6_ecmp": point.family is IPV6 and setup.paths > 1,
            functions.default(point.family, point.case).name: True,
        }

    @property
    def memory_bytes(self) -> int:
        point, setup, exceptions = self.point, self.point.setup, self.point.number("exceptions")
        return (
            point.entries * ROUTE_BYTES
            + (0 if setup.objects else point.messages * (setup.paths - 1) * _PATH)
            + point.size * _DST * (point.cpus - 1)
            + (setup.gateways * setup.paths + exceptions) * ROUTE_BYTES // 2
            + min(exceptions, point.size) * _EXCEPTION_TABLE
        )

    def links(self, inputs: Inputs) -> list[bytes]:
        point, kind = self.point, link_kind(self.point, inputs)
        for_main = _has_entrance(point, inputs) and not point.setup.in_vrf
        entrances = topology.entrance_messages(point.setup, for_main, kind, _checks_sources(point))
        return topology.link_messages(kind=kind) + entrances

    def neighbours(self) -> list[bytes]:
        point = self.point
        # The choice among a route's paths looks at their neighbours too.
        has_choice = point.setup.paths > 1 or point.setup.repair
        finds_one = has_choice or any(function.finds_neighbour for function in point.functions)
        spreading = topology.spreading_messages(point.family) if finds_one else []
        return spreading + topology.neighbour_messages(point.family, setup=point.setup)

    def _write_routes(self, inputs: Inputs) -> None:
        routes, setup = inputs.routes, self.point.setup
        messages = route_messages.of(routes, setup=setup, table=setup.table)
        in_order(self.point, inputs, messages).tofile(inputs.folder / "routes")
        with (inputs.folder / "vrf-routes").open("wb") as file:
            if setup.other_tables:
                part = routes.excerpt(min(setup.vrf_routes, len(routes)), inputs.seed)
                for table in setup.other_tables:
                    route_messages.of(part, setup=setup, table=table).tofile(file)
        inputs.destinations(COVER, answerable(self.point, patterns.cover(routes, inputs.seed)))

    def _reading(self, action: str, **arguments: object) -> Iterator[Step]:
        """Yield a step that reads the memory, unless only lookups are wanted."""
        if not self.point.only_lookups:
            yield steps.step(action, **arguments)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point = self.point
        self._write_routes(inputs)
        if _checks_sources(point) and _has_entrance(point, inputs):
            yield steps.request(topology.way_back(point.family, point.setup), "the route back")
        yield steps.step("listen", count=point.number("listeners"))
        files = ["routes", COVER, "vrf-routes", "exceptions"]
        yield from self._reading("read_empty_memory", files=files)
        yield steps.request(policy(point), "a rule or a next hop")
        yield steps.send("vrf-routes")
        before, after = counted(point, +1)
        heard = steps.step("expect_heard", wanted=point.sent)
        insertion = steps.fill("routes", self.cpus, _in_tenths(point), detailed=True)
        if self.asked:
            yield INSERT.step(insertion, [before], [after, heard], essential=True)
        else:
            yield from (before, insertion, after, heard)
        yield steps.step("read_shape", table=point.setup.table)
        if count := point.number("exceptions"):
            yield steps.step(
                "make_exceptions",
                file=inputs.file(
                    "exceptions", self._exception_places(inputs.routes, inputs.seed)[:count]
                ),
                source=topology.source(point.family, point.setup),
                loopback=[message.hex() for message in topology.loopback_messages()],
            )
        yield from self._reading("read_memory", moment="inserted", after_frees=True)
        yield answer(point, inputs, COVER)
        yield from self._reading("read_memory", moment="looked_up", after_frees=False)

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        return check_answers(self.point, inputs, out, readings, COVER)
