"""The operations on next-hop objects. There is one for each route of the set."""

from kbench.guest import NEXT_HOP_TABLE
from kbench.guest.operations import Clock, OnTheTable, cost, require
from kbench.linux import netlink
from kbench.protocol import Cost

_RTM_GETNEXTHOP = 106


class _OnNextHops(OnTheTable):
    def _dump(self, clock: Clock = float) -> tuple[int, float]:
        return netlink.dump(_RTM_GETNEXTHOP, bytes(8), self.lab.beat, clock)

    def _prepare_link(self) -> None:
        lab = self.lab
        self._messages = lab.input("next-hops")
        if lab.other_next_hops is None:
            lab.other_next_hops = self._dump()[0]
            netlink.send(lab.sock, lab.input("next-hop-link"))

    def prepare(self) -> None:
        self._prepare_link()
        if not self.lab.has_next_hops:
            self.send(self._messages)

    def _require(self, present: bool, found: int | None = None) -> None:
        found = self._dump()[0] if found is None else found
        wanted = netlink.count(self._messages) * present
        require(found - (self.lab.other_next_hops or 0), wanted, "next hops")
        self.lab.has_next_hops = present


class Create(_OnNextHops):
    name = "nexthop_create"

    def prepare(self) -> None:
        self._prepare_link()

    def do(self, clock: Clock) -> Cost:
        return self.sending(clock, self._messages)

    def check(self) -> None:
        self._require(present=True)


class Dump(_OnNextHops):
    name = "nexthop_dump"

    def do(self, clock: Clock) -> Cost:
        self._found, spent = self._dump(clock)
        return cost(spent)

    def check(self) -> None:
        self._require(present=True, found=self._found)


class Flush(_OnNextHops):
    """One by one, as `ip nexthop flush` does, while no route uses them."""

    name = "nexthop_flush"

    def prepare(self) -> None:
        super().prepare()
        self._deletions = self.lab.input("next-hop-flush")

    def do(self, clock: Clock) -> Cost:
        return self.sending(clock, self._deletions)

    def check(self) -> None:
        self._require(present=False)


class LinkDown(_OnNextHops):
    """The routes over them go with them."""

    name = "nexthop_link_down"

    def prepare(self) -> None:
        super().prepare()
        self._down = self.lab.input("next-hop-link-down")
        self.send(routes := self.lab.input("next-hop-routes"))
        self.require_routes(NEXT_HOP_TABLE, netlink.count(routes), "over the next hops")

    def do(self, clock: Clock) -> Cost:
        return self.sending(clock, self._down)

    def check(self) -> None:
        self._require(present=False)
        self.require_routes(NEXT_HOP_TABLE, 0, "over a link that is down")
