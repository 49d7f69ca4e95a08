"""Several writers at once, each of which fills a table of its own."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from kbench.network import route_messages
from kbench.protocol import Step
from kbench.workloads import keys, steps
from kbench.workloads.base import ROUTE_BYTES, Inputs, Operation, Workload

INSERT = Operation("tables_insert", "fill all the writers' tables", key="table_writers")

_FIRST_TABLE = 10_000


class ParallelTables(Workload):
    keys: ClassVar = {"table_writers": keys.number(0, 256)}
    operations = (INSERT,)

    @property
    def cpus(self) -> int:
        return self.point.number("table_writers")

    @property
    def needs(self) -> dict[str, object]:
        return {"table_dumps": True}

    @property
    def memory_bytes(self) -> int:
        return self.point.entries * ROUTE_BYTES * self.cpus

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point, tables = self.point, range(_FIRST_TABLE, _FIRST_TABLE + self.cpus)
        messages = [route_messages.of(inputs.routes, setup=point.setup, table=n) for n in tables]
        wanted, what = point.sent, "routes in a writer's table"
        yield INSERT.step(
            steps.fill(inputs.file("own-tables", np.vstack(messages)), self.cpus),
            after=[steps.expect(steps.dump_routes(point.family, n), wanted, what) for n in tables],
        )
