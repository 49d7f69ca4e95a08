"""What stands around a route set in the lab: next hops, rules, VRFs, and who else is at work."""

from dataclasses import dataclass

from kbench.guest import MAIN_TABLE
from kbench.results.records import Params

FIRST_VRF_TABLE = 1000
SYSCTL = "net."  # how the name of such a key starts
# The ways to recover from a lost upstream, and how the routes are written for each.
REPAIRS: dict[str, dict[str, int | bool]] = {
    "replace": {"paths": 1, "objects": False},
    "link_down": {"paths": 2, "objects": False},
    "object": {"paths": 1, "objects": True},
    "group": {"paths": 2, "objects": True},
    "resilient_group": {"paths": 2, "objects": True},
}


def sysctls(case: Params) -> dict[str, str]:
    return {key: str(value) for key, value in case.items() if key.startswith(SYSCTL)}


@dataclass(frozen=True)
class Setup:
    """Each field is a key of a scenario, which docs/scenarios.md explains."""

    gateways: int = 64
    paths: int = 1
    objects: bool = False
    rules: int = 0
    vrfs: int = 0
    vrf_by: str = "l3mdev"
    vrf_routes: int = 1000
    in_vrf: bool = False
    sources: int = 0
    exceptions: int = 0
    order: str = "sorted"
    writers: int = 1
    readers: int = 0  # 0: the worker itself
    churn: int | None = None  # 0 measures as under churn, with an idle writer
    listeners: int = 0
    repair: str = ""
    expiring: int = 0
    namespaces: int = 0
    extra_rules: int = 0
    table_writers: int = 0

    @classmethod
    def of(cls, case: Params) -> "Setup":
        """`definitions` has checked each value against its field."""
        values = dict(case.without(*sysctls(case)))
        if repair := values.get("repair"):
            values = {"gateways": 1, **REPAIRS[str(repair)], **values}
        return cls(**values)  # type: ignore[arg-type]

    @property
    def vrf_tables(self) -> range:
        return range(FIRST_VRF_TABLE, FIRST_VRF_TABLE + self.vrfs)

    @property
    def table(self) -> int:
        """The one that holds the route set."""
        return self.vrf_tables[-1] if self.in_vrf else MAIN_TABLE

    @property
    def other_tables(self) -> list[int]:
        return [table for table in self.vrf_tables if table != self.table and self.vrf_routes]

    @property
    def cpus(self) -> int:
        """How many must run in parallel for the figures to mean what they say."""
        least = 2 if self.readers or self.churn is not None else 1
        return max(self.writers, self.table_writers, self.readers, least)

    @property
    def only_reads(self) -> bool:
        """Whether its further CPUs are all readers."""
        return max(self.writers, self.table_writers) == 1 and self.churn is None

    def entries_per_message(self, family: str) -> int:
        """IPv6 makes a whole route of each path that is written out."""
        return self.paths if family == "ipv6" and not self.objects else 1

    def conflict(self, family: str) -> tuple[str, str] | None:
        """Why these values cannot go together, and the remedy."""
        if family != "ipv6" and (self.sources or self.exceptions):
            return "sources and exceptions are for IPv6", 'Add family = "ipv6".'
        if family != "ipv6" and self.expiring:
            return "only IPv6 routes expire", 'Add family = "ipv6".'
        own = {"paths": self.paths, "objects": self.objects}
        if self.repair and (self.gateways > 1 or own != REPAIRS[self.repair]):
            return "repair chooses the next hops itself", "Drop gateways, paths and objects."
        if self.repair and (self.sources or self.exceptions or self.namespaces):
            return "repair needs plain routes", "Drop sources, exceptions and namespaces."
        if self.namespaces and self.vrfs:
            return "each namespace gets only the main table", "Drop vrfs."
        if self.listeners and (self.writers > 1 or self.table_writers > 1 or self.churn):
            return "listeners need a single writer", "Drop writers, table_writers and churn."
        if self.sources and self.objects:
            return "the kernel takes no next-hop object on a source-specific route", "Drop one."
        if self.exceptions and (self.in_vrf or self.objects or self.paths > 1):
            return "exceptions need plain routes in the main table", "Drop in_vrf, objects, paths."
        if self.in_vrf and not self.vrfs:
            return "in_vrf needs a VRF", "Add vrfs = 1, or more."
        if self.readers and self.churn is not None:
            return "churn has one reader of its own", "Drop readers."
        return None


PLAIN = Setup()
