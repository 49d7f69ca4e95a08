"""The table of operations on a routing table, in the order in which a lab performs them."""

from dataclasses import dataclass

ROUTES, _NAMESPACES = "routes", "namespaces"
INSERT, DUMP, REPLACE, DELETE, FAILOVER = "insert", "dump", "replace", "delete", "failover"
USUAL = (INSERT, DUMP, DELETE)  # every point has these


@dataclass(frozen=True)
class Operation:
    name: str
    deed: str  # what follows "to"
    noun: str = ROUTES  # what its size is a number of
    key: str = ""  # the scenario's key that asks for it; with none, `operation` must name it
    sized_by: str = ROUTES  # or that key
    limited: bool = True  # whether the lab is ended when it passes the time limit

    @property
    def costs(self) -> tuple[str, str]:
        """Its metric on a timed engine, and on one that counts."""
        return self.name, f"{self.name}_instructions"


# fmt: off
TABLE = {one.name: one for one in [
    Operation(INSERT, "insert the routes", limited=False),
    Operation(DUMP, "dump the routes", limited=False),
    Operation(REPLACE, "replace each route", limited=False),
    Operation("expire", "collect expired routes once", key="expiring"),
    Operation(DELETE, "delete the routes", limited=False),
    Operation("tables_insert", "fill a table for each writer", key="table_writers"),
    Operation("rule_add", "add the rules", "rules", "extra_rules", "extra_rules"),
    Operation("rule_delete", "delete the rules", "rules", "extra_rules", "extra_rules"),
    Operation("namespace_create", "create the namespaces", _NAMESPACES, _NAMESPACES, _NAMESPACES),
    Operation("namespace_delete", "delete the namespaces", _NAMESPACES, _NAMESPACES, _NAMESPACES),
    Operation("nexthop_create", "create the next hops", "next hops"),
    Operation("nexthop_dump", "dump the next hops", "next hops"),
    Operation("nexthop_flush", "flush the next hops", "next hops"),
    Operation("nexthop_link_down", "take down the link of the next hops", "next hops"),
    Operation(FAILOVER, "recover from a lost upstream", key="repair"),
]}
# fmt: on
