"""A router that is rebuilt from its snapshot, in place of a table that kbench lays out."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from kbench.errors import InputError
from kbench.linux import MAIN_TABLE
from kbench.network import topology
from kbench.protocol import Readings, Step, joined_file
from kbench.snapshots import link_messages, next_hops, rebuilt, router, rules
from kbench.snapshots.routes import Routes
from kbench.snapshots.snapshot import Answer
from kbench.workloads import functions, keys, steps, table
from kbench.workloads.base import (
    PROGRAMS_BYTES,
    ROUTE_BYTES,
    Figure,
    Inputs,
    Operation,
    Outcome,
    Parameters,
    Workload,
)
from kbench.workloads.failover import FAILOVER
from kbench.workloads.flows import DIRECTION

WHAT_IF = "what_if"
what_if = keys.matching(
    rf"{router.OBJECTS}|{router.INLINE}|{router.NO_FIREWALL}|{router.LOSE}\S+",
    f"Give {router.OBJECTS}, {router.INLINE}, {router.NO_FIREWALL} or {router.LOSE}LINK.",
)

_ALLOWED_KEYS = (WHAT_IF, DIRECTION, "iif", "flows", "readers", "setup", "script")
_LIST = ["ip", "-Numeric", "-oneline"]
_LINK_BYTES = 100_000


def _sending(inputs: Inputs, name: str, routes: Routes) -> Step:
    sends = joined_file(routes.sends())
    origin = f"{routes.prefixes.family.name}-routes.txt"
    return steps.step("send_lines", file=inputs.file(name, sends), origin=origin)


class Rebuilt(Workload):
    keys: ClassVar = {WHAT_IF: what_if}
    operations = (table.INSERT, FAILOVER)

    def __init__(self, point: Parameters) -> None:
        super().__init__(point)
        self._router = point.router
        self._asked: list[Answer] = []

    @property
    def is_wanted(self) -> bool:
        return self.point.is_of_snapshot

    def asks_for(self, operation: Operation) -> bool:
        return operation is table.INSERT or bool(self._router and self._router.lost)

    def conflict(self) -> InputError | None:
        others = [key for key in self.point.case if key.islower() and "." not in key]
        for key in (key for key in others if key not in _ALLOWED_KEYS):
            return InputError(f"a snapshot says itself what {key} would", "Edit its files instead.")
        return None

    @property
    def needs(self) -> dict[str, object]:
        return {"packets": True, "objects": self._router and self._router.next_hops}

    @property
    def memory_bytes(self) -> int:
        if not (lab_router := self._router):
            return 0
        entries = sum(n * max(len(s.paths), 1) for s, n in lab_router.routes.counted_shapes())
        return PROGRAMS_BYTES + entries * ROUTE_BYTES + len(lab_router.snapshot.links) * _LINK_BYTES

    def _surroundings(self, inputs: Inputs, lab_router: router.Router) -> Iterator[Step]:
        saved = lab_router.snapshot
        yield steps.request(link_messages.of_links(saved.links), "a link of the snapshot")
        for name, value in saved.sysctls.items():
            yield steps.write(f"/proc/sys/net/{name}", str(value))
        addresses = map(link_messages.of_address, saved.addresses)
        yield steps.request(addresses, "an address of the snapshot")
        neighbours = link_messages.of_neighbours(
            saved.links, lab_router.neighbours, lab_router.lost
        )
        yield steps.request(neighbours, "a neighbour of the snapshot")
        # An IPv4 route may have an IPv6 gateway.
        for name, routes in (saved.routes | {lab_router.family.name: lab_router.routes}).items():
            yield _sending(inputs, f"{name}-ground", routes[router.needed_first(saved, routes)])

    def _tables(self, inputs: Inputs, lab_router: router.Router) -> Iterator[Step]:
        point, saved, family = self.point, lab_router.snapshot, lab_router.family
        is_left = ~router.needed_first(saved, lab_router.routes) & ~lab_router.routes.having(
            lambda s: s.is_automatic
        )
        insertion = _sending(inputs, "routes", lab_router.routes[is_left])
        inputs.destinations(table.COVER, lab_router.traffic.destinations(point.size, inputs.seed))
        yield steps.step("read_empty_memory", files=["routes", table.COVER])
        used = {shape.next_hop for shape, _ in lab_router.routes.counted_shapes()} - {0}
        yield steps.request(next_hops.messages(used, lab_router.next_hops, family.af), "a next hop")
        yield table.INSERT.step(insertion, essential=True)
        if wanted := saved.rules[family.name]:
            yield steps.request(rules.messages(wanted, saved.default_rules(family)), "a rule")
        yield steps.request(link_messages.of_carriers(saved.links), "a link of the snapshot")
        yield steps.step(
            "read_shape", table=saved.links.table_of(lab_router.entrance) or MAIN_TABLE
        )
        yield steps.step("read_memory", moment="inserted", after_frees=True)
        (lookup,) = functions.chosen(functions.LOOKUPS, [functions.INPUT], family)
        settings = table.flow(point, lookup) | {"count": 1, "warmup": 0}
        yield steps.step("answer", name=table.COVER, file=table.COVER, settings=settings)
        yield steps.step("read_memory", moment="looked_up", after_frees=False)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        lab_router = self._router
        assert lab_router
        yield from self._surroundings(inputs, lab_router)
        yield from self._tables(inputs, lab_router)
        version = f"-{lab_router.family.name[-1]}"
        yield steps.program("routes", [*_LIST, version, "route", "show", "table", "all"])
        yield steps.program("rules", [*_LIST, version, "rule"])
        self._asked = rebuilt.questions(lab_router)
        asked = inputs.file("questions", rebuilt.batch(self._asked).encode())
        yield steps.program("replies", [*_LIST, "-force", "-batch", "-"], asked, may_fail=True)
        if lab_router.lost:
            down = steps.send(inputs.file("repair", topology.link_down(lab_router.lost.index)))
            yield FAILOVER.step(down, essential=True, watch_rtnl=True)

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        lab_router = self._router
        assert lab_router
        rebuilt.require_routes(lab_router, out / "routes.out")
        rebuilt.require_rules(lab_router, out / "rules.out")
        others = rebuilt.other_answers(
            lab_router, self._asked, out / "replies.out", out / "replies.err"
        )
        figures: list[Figure] = [("other_answers", others, {})] if others else []
        return Outcome(len(self._asked) - others, figures)
