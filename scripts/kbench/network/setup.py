"""How the routes are written, and what stands around them: next hops, rules and VRFs."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from kbench.linux import MAIN_TABLE

FIRST_VRF_TABLE = 1000
# The ways to recover from a lost upstream, and how the routes are written for each.
REPAIRS: dict[str, dict[str, int | bool]] = {
    "replace": {"paths": 1, "objects": False},
    "link_down": {"paths": 2, "objects": False},
    "object": {"paths": 1, "objects": True},
    "group": {"paths": 2, "objects": True},
    "resilient_group": {"paths": 2, "objects": True},
}


@dataclass(frozen=True)
class Setup:
    """Each field is a key of a scenario, which docs/scenarios.md explains."""

    # The kernel hashes a next hop by its link, so each insertion walks past these.
    gateways: int = 4
    paths: int = 1
    objects: bool = False
    rules: int = 0
    vrfs: int = 0
    vrf_by: str = "l3mdev"
    vrf_routes: int = 1000
    in_vrf: bool = False
    sources: int = 0
    repair: str = ""

    @classmethod
    def of(cls, case: Mapping[str, object]) -> "Setup":
        """Take the fields from a case, whose values are already checked."""
        values = {field.name: case[field.name] for field in fields(cls) if field.name in case}
        if repair := values.get("repair"):
            values = {"gateways": 1, **REPAIRS[str(repair)], **values}
        return cls(**values)  # type: ignore[arg-type]

    @property
    def vrf_tables(self) -> range:
        return range(FIRST_VRF_TABLE, FIRST_VRF_TABLE + self.vrfs)

    @property
    def table(self) -> int:
        """Return the id of the table that holds the route set."""
        return self.vrf_tables[-1] if self.in_vrf else MAIN_TABLE

    @property
    def other_tables(self) -> list[int]:
        return [table for table in self.vrf_tables if table != self.table and self.vrf_routes]

    def entries_per_message(self, family: str) -> int:
        """IPv6 makes a whole route of each path that is written out."""
        return self.paths if family == "ipv6" and not self.objects else 1


PLAIN = Setup()
