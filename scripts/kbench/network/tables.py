"""A routing table as a lookup meets it, whether read from a snapshot or from the kernel."""

from dataclasses import dataclass
from enum import IntEnum

from kbench.routes.addresses import Bytes
from kbench.routes.routeset import RouteSet


class Kind(IntEnum):
    """What a route does with a packet."""

    FORWARDS = 0
    REJECTS = 1
    THROWS = 2
    DELIVERS = 3
    NEVER_MATCHES = 4  # it is dead, or only for some sources or TOS values


# By rtm_type: unicast, blackhole, unreachable, prohibit and throw. The others are for this machine.
KINDS = {1: Kind.FORWARDS, 6: Kind.REJECTS, 7: Kind.REJECTS, 8: Kind.REJECTS, 9: Kind.THROWS}


@dataclass(frozen=True)
class Table:
    """Each prefix once, with the kind of the route that a lookup would take."""

    routes: RouteSet
    kinds: Bytes
