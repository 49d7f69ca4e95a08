"""Moving each route to the next gateway."""

from collections.abc import Callable, Iterator
from pathlib import Path

from kbench.errors import InputError
from kbench.network import route_messages
from kbench.protocol import Readings, Step
from kbench.routes.routeset import RouteSet
from kbench.workloads import steps, table
from kbench.workloads.base import Inputs, Operation, Outcome, Workload

REPLACE = Operation("replace", "replace all the routes", limited=False)
FILE = "replacements"


class Replace(Workload):
    operations = (REPLACE,)

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        if self.point.setup.gateways == 1 and not self.point.setup.repair:
            return InputError("replace moves each route to another gateway", "Give it two or more.")
        return None

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        point, setup = self.point, self.point.setup
        moved = route_messages.of(inputs.routes, setup=setup, table=setup.table, replacing=True)
        inputs.file(FILE, table.in_order(point, inputs, moved))
        before, after = table.counted(point, 0)
        sending = steps.send(FILE, in_turns=table.takes_turns(point))
        yield REPLACE.step(sending, [before], [after, table.answer(point, inputs, REPLACE.name)])

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        return table.check_answers(self.point, inputs, out, readings, REPLACE.name)
