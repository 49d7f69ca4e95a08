"""Creating many namespaces with the lab's links, rules and routes, and deleting them at once."""

from collections.abc import Iterator
from typing import ClassVar

from kbench.errors import InputError
from kbench.protocol import Step
from kbench.workloads import keys, steps, table
from kbench.workloads.base import ROUTE_BYTES, Inputs, Operation, Workload
from kbench.workloads.rules import RULE_BYTES

_KEY = "namespaces"
CREATE = Operation("namespace_create", "create the namespaces", _KEY, _KEY, _KEY)
DELETE = Operation("namespace_delete", "delete the namespaces", _KEY, _KEY, _KEY)

_NAMESPACE_BYTES = 500_000


class Namespaces(Workload):
    keys: ClassVar = {_KEY: keys.number(0, 4096)}
    operations = (CREATE, DELETE)

    def conflict(self) -> InputError | None:
        if self.point.setup.vrfs:
            return InputError("each namespace gets only the main table", "Drop vrfs.")
        return None

    @property
    def needs(self) -> dict[str, object]:
        return {"namespaces": True}

    @property
    def memory_bytes(self) -> int:
        point, setup = self.point, self.point.setup
        routes = (point.entries + setup.gateways) * ROUTE_BYTES
        return point.number(_KEY) * (_NAMESPACE_BYTES + routes + setup.rules * RULE_BYTES)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point, count = self.point, self.point.number(_KEY)
        messages = [
            message.hex() for message in table.Table(point).links(inputs) + table.policy(point)
        ]
        routes = steps.dump_routes(point.family, point.setup.table)
        wanted = point.sent
        whole = steps.expect(routes, wanted, "routes in a namespace")
        yield CREATE.step(
            steps.step("create_namespaces", count=count, messages=messages, file="routes"),
            after=[steps.step("in_each_namespace", count=count, step=whole)],
        )
        alive = steps.step("count_namespaces")
        yield DELETE.step(
            steps.step("delete_namespaces", count=count),
            [steps.keep(_KEY, alive)],
            [steps.expect(alive, -count, _KEY, _KEY)],
        )
