"""What is measured. An operation prepares, works by a clock that it is given, and checks."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from kbench.guest import RUNNING, Failure, Wrong
from kbench.guest.lab import Lab
from kbench.linux import netlink
from kbench.protocol import Cost

Clock = Callable[[], float]
_Found = TypeVar("_Found")

_FAMILY_AT, _RTM_GETROUTE, _RTA_TABLE = 16, 26, 15


def cost(total: float) -> Cost:
    return {"total": total, "tenths": [], "system": None, "rtnl": {}}


def require(found: int, wanted: int, what: str) -> None:
    if found != wanted:
        raise Wrong(f"the kernel holds {found:,} {what}, and should hold {wanted:,}")


class Operation(ABC, Generic[_Found]):
    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    def prepare(self) -> None:
        """Nothing here is measured."""

    @abstractmethod
    def do(self, clock: Clock) -> _Found: ...

    @abstractmethod
    def check(self) -> None:
        """Raise Failure, or leave the evidence for a check outside the lab."""

    def _watched(self, clock: Clock) -> _Found:
        return self.do(clock)

    def perform(self, clock: Clock) -> _Found:
        self.lab.beat()
        self.lab.forget_clones()
        self.prepare()
        turns = self.lab.turns
        turns.next_stage()
        found = self._watched(clock)
        turns.next_stage()
        self.check()
        return found


class OnTheTable(Operation[Cost]):
    """One that is counted on an emulator, and may have a time limit."""

    name: str

    @property
    def af(self) -> int:
        return self.lab.routes[_FAMILY_AT]

    def _watched(self, clock: Clock) -> Cost:
        lab = self.lab
        if limited := self.name in lab.orders["limited"]:
            lab.settle()
            (lab.out / RUNNING).write_text(self.name)
        with lab.counting():
            found = self.do(clock)
        if limited:
            (lab.out / RUNNING).write_text("")
        return found

    def sending(self, clock: Clock, messages: netlink.Messages) -> Cost:
        started = clock()
        self.send(messages)
        return cost(clock() - started)

    def send(self, messages: netlink.Messages) -> None:
        try:
            netlink.send_all(self.lab.sock, messages, self.lab.after_send)
        except netlink.Refused as error:
            raise Failure(f"in {self.name}, the kernel refused: {error.reason}") from error

    def dump(self, table: int, clock: Clock = float) -> tuple[int, float]:
        """How many routes it has, and what asking cost."""
        body = struct.pack("=B11xHHI", self.af, 8, _RTA_TABLE, table)
        return netlink.dump(_RTM_GETROUTE, body, self.lab.beat, clock)

    def require_routes(self, table: int, wanted: int, where: str) -> None:
        require(self.dump(table)[0], wanted, f"routes {where}")

    def keep_answers(self) -> None:
        (self.lab.out / f"{self.name}.answers").write_bytes(self.lab.cover(self.lab.input("cover")))
