"""Dumping the table over netlink."""

from collections.abc import Iterator

from kbench.protocol import Step
from kbench.workloads import steps
from kbench.workloads.base import Inputs, Operation, Workload

DUMP = Operation("dump", "dump the routes", limited=False, usual=True)


class Dump(Workload):
    operations = (DUMP,)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point = self.point
        sent = point.sent
        whole = steps.expect(steps.replies(DUMP.name), sent, "routes in its dump", at_least=True)
        yield DUMP.step(steps.dump_routes(point.family, point.setup.table), after=[whole])
