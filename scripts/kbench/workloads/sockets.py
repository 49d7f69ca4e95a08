"""What a host's programs ask of their sockets: sending, receiving, connecting and requesting."""

from dataclasses import dataclass

from kbench.errors import InputError
from kbench.protocol import Settings, Step
from kbench.routes.addresses import FAMILIES
from kbench.workloads import steps
from kbench.workloads.functions import Case, Function

CALL, SOCKET = "call", "socket"  # their metric, and their level
RECEIVE = "udp_receive"

_COUNTED_BATCHES, _COUNTED_TURNS = 16, 128
# The ends of the keys that calls do not go with. Only a snapshot has a direction.
_NOT_WITH = ("churn", "in_vrf", "sources", "exceptions", "direction", "multipath_hash_policy")


def with_still_clock(calls: Step) -> list[Step]:
    """Return steps that make the calls while the kernel's clock moves only at each tick.

    TCP branches on round trips in microseconds. On a clock that counts instructions, a patch
    anywhere would change how those are rounded, and so the counts of code that it never touched.
    """
    return [steps.step("use_clock", name="jiffies"), calls, steps.step("use_clock", name="tsc")]


@dataclass(frozen=True)
class _Call(Function):
    lookups: int = 1  # roughly so many take as long, and it gets that much fewer samples

    metric, needs, link_kind = CALL, "packets", "kbench"
    finds_neighbour = answers_by_mac = True

    @property
    def forwards(self) -> bool:
        return self.name == RECEIVE

    def obstacle(self, case: Case) -> InputError | None:
        if key := next((key for key in case if key.endswith(_NOT_WITH)), ""):
            what = "a snapshot" if key == "direction" else key
            return InputError(f"sockets are not measured with {what}", "Use --function input.")
        return None

    def sampled(self, settings: Settings) -> Settings:
        count, readers = int(settings["count"]), int(settings.get("readers", 0))
        if settings.get("modelled"):
            count = _COUNTED_TURNS if readers else max(count, _COUNTED_BATCHES)
            return settings | {"count": count}
        fewer = {"count": max(-(-count // self.lookups), readers)}
        if "rewarm" in settings:
            fewer["rewarm"] = int(settings["rewarm"]) // self.lookups
        return settings | fewer


FUNCTIONS = [
    _Call(name, SOCKET, family, is_local, lookups)
    for family in FAMILIES
    for name, is_local, lookups in (
        ("udp_sendto", False, 4),
        ("udp_send", False, 4),
        (RECEIVE, True, 4),
        ("tcp_connect", True, 64),
        ("tcp_request", True, 32),
    )
]
