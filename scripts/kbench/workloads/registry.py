"""Every workload, in the order in which a lab performs them, and all that they declare."""

from kbench.workloads import bpf, functions, packets
from kbench.workloads.base import Parameters, Workload
from kbench.workloads.delete import Delete
from kbench.workloads.dump import Dump
from kbench.workloads.expiry import Expiry
from kbench.workloads.failover import Failover
from kbench.workloads.lookups import Lookups
from kbench.workloads.namespaces import Namespaces
from kbench.workloads.next_hops import NextHops
from kbench.workloads.parallel_tables import ParallelTables
from kbench.workloads.replace import Replace
from kbench.workloads.rules import Rules
from kbench.workloads.table import Table

WORKLOADS: list[type[Workload]] = [
    Table,
    Lookups,
    Dump,
    Replace,
    Expiry,
    Delete,
    ParallelTables,
    Rules,
    Namespaces,
    NextHops,
    Failover,
]
KEYS = {name: check for workload in WORKLOADS for name, check in workload.keys.items()}
OPERATIONS = {one.name: one for workload in WORKLOADS for one in workload.operations}
USUAL = [name for name, operation in OPERATIONS.items() if operation.usual]
CALLS = (functions.LOOKUP, packets.PACKET)  # what `operation` may name beside OPERATIONS
# A test holds all but the BPF helper to the module's own list.
FUNCTIONS = (*functions.LOOKUPS, *packets.FUNCTIONS, *functions.CONTROLS, *bpf.FUNCTIONS)


def of(point: Parameters) -> list[Workload]:
    """Return the point's workloads. If all that it is about needs no routes, it has no others."""
    wanted = [workload for kind in WORKLOADS if (workload := kind(point)).is_wanted]
    bare = [workload for workload in wanted if not workload.uses_routes]
    about = {*point.named, *(one.name for w in wanted for one in w.asked if not one.usual)}
    return bare if bare and about <= {one.name for w in bare for one in w.asked} else wanted
