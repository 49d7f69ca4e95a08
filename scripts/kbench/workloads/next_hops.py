"""The life of next-hop objects. There is one for each route of the set, all on one link."""

from collections.abc import Iterator

import numpy as np

from kbench.linux import encode, uapi
from kbench.network import next_hops, route_messages, topology
from kbench.network.setup import Setup
from kbench.protocol import Step
from kbench.workloads import steps
from kbench.workloads.base import ROUTE_BYTES, Inputs, Operation, Workload

_NOUN = "next hops"
CREATE = Operation("nexthop_create", "create the next hops", _NOUN)
DUMP = Operation("nexthop_dump", "dump the next hops", _NOUN)
FLUSH = Operation("nexthop_flush", "flush the next hops", _NOUN)  # one by one, as `ip` does
LINK_DOWN = Operation("nexthop_link_down", "take down the link of the next hops", _NOUN)

_LINK, _FIRST_ID, _TABLE = 20_002, 100_000, 999
_MOST_ROUTED = 100_000  # IPv4 takes many minutes to put routes over a million
_ALL = steps.dump(uapi.RTM_GETNEXTHOP, encode.next_hop_header())


def _holding(count: int, dump: Step = _ALL) -> Step:
    return steps.expect(dump, count, _NOUN, since=_NOUN)


class NextHops(Workload):
    operations = (CREATE, DUMP, FLUSH, LINK_DOWN)

    @property
    def needs(self) -> dict[str, object]:
        return {"objects": True}

    @property
    def memory_bytes(self) -> int:
        return self.point.entries * ROUTE_BYTES

    def _link_down(self, inputs: Inputs, before: list[Step]) -> Step:
        """Take the link down, which deletes its next hops and the routes over them."""
        routed = inputs.routes[:_MOST_ROUTED]
        hops = _FIRST_ID - 1 + np.arange(len(routed))
        messages = route_messages.via(routed, hops, Setup(objects=True), table=_TABLE)
        routes = steps.dump_routes(routed.family, _TABLE)
        return LINK_DOWN.step(
            steps.send(inputs.file("next-hop-link-down", topology.link_down(_LINK))),
            [
                *before,
                steps.send(inputs.file("next-hop-routes", messages)),
                steps.expect(routes, len(routed), "routes over the next hops"),
            ],
            [_holding(0), steps.expect(routes, 0, "routes over a link that is down")],
        )

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        count = self.point.size
        creations, deleted = next_hops.many(self.point.family, _FIRST_ID + np.arange(count), _LINK)
        create = steps.send(inputs.file("next-hops", creations))
        link = steps.request(topology.spare_link_messages(_LINK, inputs.link_kind), "a link")
        # What the next operation must do first, if it needs the next hops.
        before = [steps.keep(_NOUN, _ALL), link, create]
        if CREATE in self.asked:
            yield CREATE.step(create, before[:-1], [_holding(count)])
            before = []
        if DUMP in self.asked:
            yield DUMP.step(_ALL, before, [_holding(count, steps.replies(DUMP.name))])
            before = []
        if FLUSH in self.asked:
            flush = steps.send(inputs.file("next-hop-flush", deleted))
            yield FLUSH.step(flush, before, [_holding(0)])
            before = [create]
        if LINK_DOWN in self.asked:
            yield self._link_down(inputs, before)
