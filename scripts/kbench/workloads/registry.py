"""Every workload, in the order in which a lab performs them, and all that they declare."""

import pkgutil

from kbench.workloads import bpf, functions, packets, sockets
from kbench.workloads.base import Parameters, Workload

_LISTED = [
    "table:Table",
    "router:Rebuilt",
    "firewall:Loaded",
    "scripts:SetUp",
    "lookups:Lookups",
    "flows:Flows",
    "dump:Dump",
    "scripts:Measured",
    "replace:Replace",
    "expiry:Expiry",
    "delete:Delete",
    "parallel_tables:ParallelTables",
    "rules:Rules",
    "namespaces:Namespaces",
    "next_hops:NextHops",
    "failover:Failover",
    "wire:Wire",
]
WORKLOADS: list[type[Workload]] = [
    pkgutil.resolve_name(f"{__package__}.{name}") for name in _LISTED
]
KEYS = {name: check for workload in WORKLOADS for name, check in workload.keys.items()}
OPERATIONS = {op.name: op for workload in WORKLOADS for op in workload.operations}
USUAL = [name for name, operation in OPERATIONS.items() if operation.usual]
CALLS = (
    functions.LOOKUP,
    packets.PACKET,
    sockets.CALL,
)  # what `operation` may name beside OPERATIONS
# A test holds all but the BPF helper to the module's own list.
FUNCTIONS = (
    *functions.LOOKUPS,
    *packets.FUNCTIONS,
    *sockets.FUNCTIONS,
    *functions.CONTROLS,
    *bpf.FUNCTIONS,
)


def of(point: Parameters) -> list[Workload]:
    """Return the point's workloads. If all that it is about needs no routes, it has no others."""
    wanted = [workload for kind in WORKLOADS if (workload := kind(point)).is_wanted]
    bare = [workload for workload in wanted if not workload.uses_routes]
    about = {*point.named, *(op.name for w in wanted for op in w.asked if not op.usual)}
    return bare if about and about <= {op.name for w in bare for op in w.asked} else wanted
