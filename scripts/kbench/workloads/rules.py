"""Adding and deleting many rules, each of which wants a mark that no lookup has."""

import struct
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from kbench.network import netlink
from kbench.protocol import Step
from kbench.workloads import keys, steps
from kbench.workloads.base import Inputs, Operation, Workload

_KEY = "extra_rules"
ADD = Operation("rule_add", "add the rules", "rules", _KEY, _KEY)
DELETE = Operation("rule_delete", "delete the rules", "rules", _KEY, _KEY)
RULE_BYTES = 1000

_RTM_GETRULE = 34
_FIRST_MARK, _PRIORITY = 100_000, 2000


class Rules(Workload):
    keys: ClassVar = {_KEY: keys.number(0, 100_000)}
    operations = (ADD, DELETE)

    @property
    def memory_bytes(self) -> int:
        return self.point.number(_KEY) * RULE_BYTES

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        af, count, (mark,) = self.point.family.af, self.point.number(_KEY), netlink.markers(1, 4)
        fields = {"priority": _PRIORITY, "fwmark": int(mark.view(np.uint32)[0])}
        template = netlink.encode("rule", "add", family=af, action="blackhole", **fields)
        marks = netlink.words(_FIRST_MARK + np.arange(count))
        file = inputs.file("extra-rules", netlink.copies(template, [mark], [marks]))
        rules = steps.dump(_RTM_GETRULE, struct.pack("=B11x", af))
        added, gone = (steps.expect(rules, wanted, "rules", "rules") for wanted in (count, 0))
        yield ADD.step(steps.send(file), [steps.keep("rules", rules)], [added])
        yield DELETE.step(steps.send(file, withdraw=True), after=[gone])
