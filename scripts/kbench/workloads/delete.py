"""Deleting the routes one by one, in the order that they came in."""

from collections.abc import Iterator

from kbench.protocol import Step
from kbench.workloads import replace, steps, table
from kbench.workloads.base import Inputs, Operation, Workload

DELETE = Operation("delete", "delete the routes", limited=False, usual=True)


class Delete(Workload):
    operations = (DELETE,)

    def asks_for(self, operation: Operation) -> bool:
        """Skip deletion after a failover, which leaves other routes than were inserted."""
        return super().asks_for(operation) and not self.point.setup.repair

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        file = replace.FILE if replace.REPLACE.name in self.point.named else "routes"
        before, after = table.counted(self.point, -1)
        sending = steps.send(file, withdraw=True, in_turns=table.takes_turns(self.point))
        yield DELETE.step(sending, [before], [after])
