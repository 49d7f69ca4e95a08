"""One pass of IPv6's garbage collector, over standby routes of which half have expired."""

from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from kbench.errors import InputError
from kbench.network import gateways, route_messages
from kbench.protocol import Step
from kbench.routes.addresses import IPV6
from kbench.routes.routeset import RouteSet
from kbench.workloads import keys, steps
from kbench.workloads.base import ROUTE_BYTES, Inputs, Operation, Workload

EXPIRE = Operation("expire", "collect expired routes once", key="expiring")

_SYSCTLS = "/proc/sys/net/ipv6/route"
_STANDBY_METRIC, _AN_HOUR = 2048, 3600  # the set's own routes have 1024
_SOME_TICKS_S = 0.03


class Expiry(Workload):
    keys: ClassVar = {"expiring": keys.number(0, 100_000)}
    operations = (EXPIRE,)

    def conflict(self) -> InputError | None:
        if self.point.family is not IPV6:
            return InputError("only IPv6 routes expire", 'Add family = "ipv6".')
        return None

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        if self.point.number("expiring") <= self.point.size:
            return None
        cause = f"expiring is more than the {self.point.size:,} routes, whose prefixes it uses"
        return InputError(cause, "Lower it, or ask for a larger size.")

    @property
    def needs(self) -> dict[str, object]:
        return {"expiry": True}

    @property
    def memory_bytes(self) -> int:
        return self.point.number("expiring") * ROUTE_BYTES

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        count, table = self.point.number("expiring"), self.point.setup.table
        some = inputs.routes[np.arange(count) * self.point.size // count]
        for name, part, seconds in (("expired", some[::2], 0), ("lasting", some[1::2], _AN_HOUR)):
            hops = gateways.next_hops(part)
            messages = route_messages.via(part, hops, table=table, metric=_STANDBY_METRIC)
            inputs.file(name, route_messages.expiring_in(messages, seconds))
        routes = steps.count_routes(table)
        yield EXPIRE.step(
            steps.write(f"{_SYSCTLS}/flush", "0"),  # which runs the collector at once
            before=[
                steps.write(f"{_SYSCTLS}/gc_interval", str(_AN_HOUR)),  # or its timer may be first
                steps.keep("lasting routes", routes),
                steps.send("expired"),
                steps.send("lasting"),
                steps.step("sleep", seconds=_SOME_TICKS_S),
            ],
            after=[
                steps.expect(routes, count // 2, "routes after a collection", "lasting routes"),
                steps.send("lasting", withdraw=True),
            ],
        )
