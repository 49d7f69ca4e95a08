"""Recovering from the loss of the first of two upstreams, each of which has a link of its own."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ClassVar

from kbench.errors import InputError
from kbench.linux import encode
from kbench.network import gateways, next_hops, route_messages, topology
from kbench.network.setup import REPAIRS
from kbench.protocol import Readings, Step
from kbench.routes.addresses import Bytes
from kbench.routes.routeset import RouteSet
from kbench.workloads import keys, steps, table
from kbench.workloads.base import Inputs, Operation, Outcome, Workload
from kbench.workloads.delete import DELETE
from kbench.workloads.replace import REPLACE

FAILOVER = Operation("failover", "recover from a lost upstream", key="repair")


class Failover(Workload):
    keys: ClassVar = {"repair": keys.choice(REPAIRS)}
    operations = (FAILOVER,)

    def conflict(self) -> InputError | None:
        point, setup = self.point, self.point.setup
        written = {"paths": setup.paths, "objects": setup.objects}
        if setup.gateways > 1 or written != REPAIRS[setup.repair]:
            cause = "repair chooses the next hops itself"
            return InputError(cause, "Drop gateways, paths and objects.")
        if setup.sources or point.number("exceptions") or point.number("namespaces"):
            cause = "repair needs plain routes"
            return InputError(cause, "Drop sources, exceptions and namespaces.")
        return None

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        if {REPLACE.name, DELETE.name}.intersection(self.point.named):
            return InputError("a failover takes the place of replace and delete", "Drop them.")
        return None

    @property
    def needs(self) -> dict[str, object]:
        resilient = self.point.setup.repair == "resilient_group"
        return {"resilient_groups": resilient, "link_numbers": True}

    def links(self, inputs: Inputs) -> list[bytes]:
        kind = table.link_kind(self.point, inputs)
        return topology.spare_link_messages(gateways.FAILING_INDEX, kind)

    def neighbours(self) -> list[bytes]:
        point = self.point
        return topology.neighbour_messages(point.family, gateways.FAILING_INDEX, point.setup)

    def _repair(self, routes: RouteSet) -> bytes | Bytes:
        """Return the messages that move all traffic from the first gateway to the second."""
        setup = self.point.setup
        if setup.repair == "replace":
            return route_messages.of(routes, setup=setup, table=setup.table, replacing=True)
        if setup.repair == "link_down":
            return topology.link_down(gateways.FAILING_INDEX)
        if setup.repair == "object":
            second = gateways.pool(routes.family, setup)[1]
            return next_hops.single(routes.family, 1, gateways.LINK_INDEX, second, encode.REPLACE)
        return next_hops.deletion(1)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        repair = steps.send(inputs.file("repair", self._repair(inputs.routes)))
        answers = table.answer(self.point, inputs, FAILOVER.name)
        yield FAILOVER.step(repair, after=[answers], watch_rtnl=True)

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        return table.check_answers(self.point, inputs, out, readings, FAILOVER.name)
