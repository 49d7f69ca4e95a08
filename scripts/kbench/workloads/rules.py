"""Adding and deleting many rules, each of which wants a mark that no lookup has."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from kbench.linux import encode, uapi
from kbench.network import bulk, topology
from kbench.protocol import Step
from kbench.workloads import keys, steps
from kbench.workloads.base import Inputs, Operation, Workload

_KEY = "extra_rules"
ADD = Operation("rule_add", "add the rules", "rules", _KEY, _KEY)
DELETE = Operation("rule_delete", "delete the rules", "rules", _KEY, _KEY)
RULE_BYTES = 1000

_FIRST_MARK, _PRIORITY = 100_000, 2000


class Rules(Workload):
    keys: ClassVar = {_KEY: keys.number(0, 100_000)}
    operations = (ADD, DELETE)

    @property
    def memory_bytes(self) -> int:
        return self.point.number(_KEY) * RULE_BYTES

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        family, count = self.point.family, self.point.number(_KEY)
        template = topology.dropping_rule(family, _PRIORITY, mark=bulk.NUMBER)
        marks = bulk.words(_FIRST_MARK + np.arange(count))
        file = inputs.file("extra-rules", bulk.copies(template, [bulk.NUMBER_MARKER], [marks]))
        rules = steps.dump(uapi.RTM_GETRULE, encode.rule_header(family.af))
        added, gone = (steps.expect(rules, wanted, "rules", "rules") for wanted in (count, 0))
        yield ADD.step(steps.send(file), [steps.keep("rules", rules)], [added])
        yield DELETE.step(steps.send(file, withdraw=True), after=[gone])
