"""An exchange: the frames that a small router receives, and those that it must send for them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kbench.protocol import Step
from kbench.routes.addresses import Family
from kbench.workloads import steps
from kbench.workloads.base import Operation

if TYPE_CHECKING:
    from kbench.network.frames import Frames

PACKETS = "packets"


@dataclass(frozen=True)
class Exchange:
    frames: Sequence[bytes]
    # How many frames of each kind must leave by each link, from the first frame to the last wait.
    answers: Mapping[tuple[int, str], int | range]
    earlier: Sequence[bytes] = ()  # frames that are received before the measurement
    messages: bytes = b""  # of netlink and of one size, which are measured before the frames
    wait_s: float = 0  # for the kernel's timers, after the frames
    before: Sequence[Step] = field(default_factory=list)
    between: Sequence[Step] = field(default_factory=list)  # after the earlier frames
    after: Sequence[Step] = field(default_factory=list)
    figure: str = ""  # a metric, whose value is the number of all the answers


@dataclass(frozen=True)
class Kind:
    """An operation, and how to make its exchange for some number of packets."""

    operation: Operation
    make: Callable[["Frames", int], Exchange]
    uses_edge: bool = False  # it gets that link anew, and so a table with none of its neighbours
    fills_table: bool = False  # of neighbours, which every other kind must fit in
    is_ipv6_only: bool = False
    sysctls: Mapping[str, int] = field(default_factory=dict)  # that not every config has


def setting(family: Family, name: str, value: int) -> Step:
    """Write one of the family's sysctls, such as conf/edge/forwarding."""
    return steps.write(f"/proc/sys/net/{family.name}/{name}", str(value))
