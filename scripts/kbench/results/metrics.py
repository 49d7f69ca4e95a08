"""The table of metrics. `show`, `compare`, `plot` and `report` all work from it."""

import functools
import re
from dataclasses import dataclass, replace

from kbench.results.records import INSTRUCTIONS, NS, WRONG, Number, Value
from kbench.workloads.base import Operation
from kbench.workloads.registry import CALLS, FUNCTIONS, OPERATIONS

HIDDEN = "-"  # as a heading: `show` has it only in CSV and JSON
COST = ""  # as a unit: ns or instructions, whichever the instrument reads
# Of a counted lab's clock, which moves by one for each instruction and 10^9 for a second's sleep.
TICKS = "ticks"
BYTES, COUNT, RATE, SECONDS = "bytes", "count", "1/s", "s"
MEDIANS = LOOKUP, PACKET, CALL = CALLS
COUNTED_INSTRUCTIONS, TRANSFERS, ESTIMATE = (
    "lookup_instructions",
    "lookup_transfers",
    "lookup_estimate",
)
MISSES = ("lookup_l1_misses", "lookup_l2_misses")
# What the model of a CPU counts, in the plugin's order, and the weight of each in the estimate.
COUNTERS = {
    COUNTED_INSTRUCTIONS: 1,
    "lookup_atomics": 20,
    "lookup_l1_misses": 10,
    "lookup_l2_misses": 100,
    TRANSFERS: 100,
    "lookup_mispredictions": 40,
    "lookup_fences": 40,
    "lookup_divisions": 15,
    "lookup_indirect_calls": 30,
}
LOOKUP_COSTS = (LOOKUP, "lookup_mean")
MODEL_CACHES = {"L1": 32 << 10, "L2": 1 << 20}  # which the plugin is compiled with
TABLE_MEMORY, SCRIPT_MEMORY = ("memory", "memory_after_lookups"), "script_memory"
HOLD = "_rtnl_instructions"  # how the name of an operation's longest hold of RTNL ends
MEMORY_TOTALS = (*TABLE_MEMORY, SCRIPT_MEMORY)
LEFT_OUT = "script_left_out"
TIMED_SHARE = "lookup_timed_share"


@dataclass(frozen=True)
class Direction:
    """What a rise and a fall are called, and which of them is a regression."""

    rise: str
    fall: str
    rise_is_worse: bool = True


SLOWER = Direction("slower", "faster")
LARGER = Direction("larger", "smaller")
FASTER = Direction("faster", "slower", rise_is_worse=False)
MORE = Direction("more", "fewer")
FEWER = Direction("more", "fewer", rise_is_worse=False)


@dataclass(frozen=True)
class Metric:
    name: str  # N stands for a number, and PART for a slab's name
    unit: str
    meaning: str
    direction: Direction | None = None  # None: a detail of another metric, which is not judged
    operation: str = ""  # whose cost it is
    heading: str = ""  # of its column in `show`; the default is the name of a judged metric
    decides: bool = True  # whether a judged metric sets the exit status without being named

    def direction_in(self, unit: str) -> Direction | None:
        """Return its direction for a figure in `unit`. Only a time is slower or faster."""
        return MORE if self.direction is SLOWER and not is_timed(unit) else self.direction

    @property
    def column(self) -> str:
        return (self.heading or (self.name if self.direction else "")).strip(HIDDEN)


def _on_the_table(operation: Operation) -> list[Metric]:
    name, to = operation.name, f"to {operation.description}"

    def count(suffix: str, meaning: str, decides: bool = False, unit: str = COUNT) -> Metric:
        return Metric(
            f"{name}_{suffix}", unit, meaning, MORE, name if decides else "", HIDDEN, decides
        )

    counted = f"The kernel's instructions {to}, with the work that it defers."
    waits = f"The RCU grace periods that the kernel waits for {to}."
    hold = f"The instructions of the longest single hold of the RTNL lock {to}."
    return [
        Metric(name, SECONDS, f"The wall time {to}.", SLOWER, operation=name),
        Metric(f"{name}_instructions", INSTRUCTIONS, counted, MORE, name, name),
        count("elapsed", f"How far the lab's clock moves {to}, with its sleeps.", True, TICKS),
        Metric(f"{name}_rcu_waits", COUNT, waits, MORE, name, f"{name} waits"),
        count("full_rcu_waits", f"Those of {name}_rcu_waits that are not expedited.", True),
        Metric(name + HOLD, INSTRUCTIONS, hold, MORE, name, f"{name} RTNL"),
        count(
            "rtnl_elapsed", f"The longest hold of the RTNL lock {to}, with its sleeps.", True, TICKS
        ),
        count("rtnl_waits", f"Those of {name}_rcu_waits that are under the RTNL lock.", True),
        count("atomics", f"The atomic operations {to}."),
        count("l1_misses", f"The misses in the model's L1 data cache {to}."),
        count("l2_misses", f"The misses in the model's L2 cache {to}."),
        Metric(f"{name}_mispredictions", COUNT, f"In a profile, the branches mispredicted {to}."),
    ]


def of_kind(kind: str, name: str) -> str:
    """Return the counterpart of a lookup's metric for a kind of MEDIANS, such as a packet."""
    return re.sub(f"^{LOOKUP}", kind, name)


def of_lookup(name: str) -> str:
    return re.sub(f"^({PACKET}|{CALL})", LOOKUP, name)


def call_of(function: str) -> str:
    """Return the one of MEDIANS that is the metric of this function."""
    return next((own.metric for own in FUNCTIONS if own.name == function), LOOKUP)


def _for(kind: str, metric: Metric) -> Metric:
    return replace(
        metric,
        name=of_kind(kind, metric.name),
        meaning=metric.meaning.replace(LOOKUP, kind),
        operation=of_kind(kind, metric.operation),
        heading=metric.heading.replace(LOOKUP, kind),
    )


# fmt: off
_OF_LOOKUPS = [
    Metric(LOOKUP, COST, "The median cost of one lookup, over the batches.",
           SLOWER, LOOKUP),
    Metric("lookup_mean", COST, "The mean cost of one lookup, with interrupts left out.",
           SLOWER, LOOKUP, heading="mean"),
    Metric("lookup_mad", COST, "The median absolute deviation of the batches: their spread, and "
           "not the error of the median.", heading="MAD"),
    Metric(COUNTED_INSTRUCTIONS, INSTRUCTIONS, "The instructions of one lookup, as the plugin "
           "counts them for each function."),
    Metric("lookup_atomics", COUNT, "The atomic operations of one lookup.",
           MORE, heading="atomics"),
    Metric("lookup_l1_misses", COUNT, "One lookup's misses in the model's L1 data cache.",
           MORE, heading="L1 misses"),
    Metric("lookup_l2_misses", COUNT, "One lookup's misses in the model's L2 cache.",
           MORE, heading="L2 misses"),
    Metric(TRANSFERS, COUNT, "The lines that one lookup takes from another CPU, in the model.",
           MORE, heading="transfers"),
    Metric("lookup_mispredictions", COUNT, "One lookup's branches that the model mispredicts.",
           MORE, heading="mispredictions"),
    Metric("lookup_fences", COUNT, "The lfence, mfence and sfence instructions of one lookup.",
           MORE, heading="fences"),
    Metric("lookup_divisions", COUNT, "The integer divisions of one lookup.",
           MORE, heading="divisions"),
    Metric("lookup_indirect_calls", COUNT, "One lookup's calls and jumps through a pointer.",
           MORE, heading="indirect calls"),
    Metric(ESTIMATE, "points", "A weighted sum of the model's counts, which is not a time.",
           Direction("higher", "lower"), heading=HIDDEN),
    Metric(TIMED_SHARE, "%", "The share of the destinations that each lookup's figure is of."),
    Metric("lookup_p99", COST, "Under churn, the 99th percentile of single lookups.",
           SLOWER, heading="p99"),
    Metric("lookup_p999", COST, "Under churn, the 99.9th percentile of single lookups.",
           SLOWER, heading="p99.9"),
    Metric("lookup_reader_N", COST, "The median of the Nth reader.", heading="reader N"),
    Metric("lookup_rate", RATE, "The lookups a second of all readers together.",
           FASTER, heading="lookups"),
]
TABLE = [
    *_OF_LOOKUPS,
    *(_for(kind, one) for kind in (PACKET, CALL) for one in _OF_LOOKUPS if one.unit != RATE),
    Metric("packet_routing_share", "%", "The forwarding lookup's cost, over a single packet's.",
           heading="routing"),
    Metric(WRONG, COUNT, "The kernel gave a wrong answer, so that boot has no figure.",
           heading="wrong"),
    Metric("other_answers", COUNT, "Of a snapshot's sample of destinations, those for which the "
           "lab found another route than the router did.", heading="other answers"),
    Metric("tracked_flows", COUNT, "The flows that conntrack held in a snapshot's lab.",
           heading="flows"),
    Metric("exit_links", COUNT, "The links by which a snapshot's packets left."),
    Metric("firewall_left_out", COUNT, "The statements of a snapshot's firewall that the lab "
           "could not load.", heading="not loaded"),
    Metric("neighbour_limit", COUNT, "The unresolved neighbours that the table took before it "
           "overflowed. net.ipv4.neigh.default.gc_thresh3 limits them, as does its twin in IPv6.",
           heading="held (gc_thresh3)"),
    Metric("churn_rate", RATE, "The updates a second that the writer reached.", heading="updates"),
    Metric("lookup_overlooked", COUNT, "Under IPv6 churn, the answers that a race spoiled.",
           heading="overlooked"),
    Metric("paths_reached", COUNT, "How many of a route's ECMP paths were seen, over all routes.",
           FEWER, heading="paths seen"),
    Metric("share_walk", "%", "The table walk's share of a profile.", heading="walk"),
    Metric("share_rules", "%", "The rules' share of a profile.", heading="rules"),
    Metric("share_rest", "%", "The rest of a profile.", heading="rest"),
    Metric("control", COST, "The cost of a chain of instructions whose length is known."),
    Metric("control_scaling", "ratio", "A control's work on all the lab's CPUs, over one CPU's."),
    # The tree's shape explains a cost, and is not one.
    Metric("depth_avg", COUNT, "The average depth of the tree.",
           LARGER, heading="depth", decides=False),
    Metric("depth_max", COUNT, "The greatest depth of the tree.",
           LARGER, heading="max depth", decides=False),
    Metric("nodes", COUNT, "The internal nodes of the IPv4 trie, or IPv6's fib6_nodes.",
           LARGER, decides=False),
    Metric("null_pointers", COUNT, "The empty slots of the IPv4 trie.",
           LARGER, heading=HIDDEN, decides=False),
    Metric("trie_size", BYTES, "The IPv4 trie's Total size, in /proc/net/fib_triestat.",
           LARGER, heading=HIDDEN, decides=False),
    *(metric for op in OPERATIONS.values() for metric in _on_the_table(op)),
    Metric(LEFT_OUT, INSTRUCTIONS, "The kernel's other instructions during the script, "
           "which start programs and read files.", heading="left out"),
    Metric(SCRIPT_MEMORY, BYTES, "The kernel memory that the script leaves in use.",
           LARGER, "script"),
    Metric("script_memory_PART", BYTES, "One of the parts that add up to script_memory."),
    Metric("failover_rtnl", SECONDS, "How long the RTNL lock was held during the failover.",
           heading="lock held"),
    Metric("insert_system", SECONDS, "The system time of the insertion, if it is over 50 ms."),
    Metric("insert_tenth_N", SECONDS, "The wall time of the Nth tenth of the insertion."),
    Metric("route_slabs", BYTES, "The slabs of the family's routes, for the whole machine.",
           heading="slabs"),
    Metric("max_size", COUNT, "The kernel's own net.ipv6.route.max_size, which kbench lifts."),
    Metric("max_size_used", COUNT, "The entries that count against that limit."),
    Metric("memory", BYTES, "All the kernel memory that the routes cost, once inserted.",
           LARGER),
    Metric("memory_after_lookups", BYTES, "That memory once one CPU has used every route.",
           LARGER, heading=HIDDEN),
    Metric("memory_PART", BYTES, "One of the parts that add up to a memory total."),
    Metric("base_memory", BYTES, "The memory that does not grow with the number of CPUs."),
    Metric("per_cpu_memory", BYTES, "What each CPU adds, once it has used every route."),
]
# fmt: on


@functools.cache
def find(name: str) -> Metric:
    """Look up a metric. An unknown one, stored by a later kbench, is only listed."""
    for metric in TABLE:
        if metric.name.islower():
            if metric.name == name:
                return metric
        elif re.fullmatch(metric.name.replace("N", r"\d+").replace("PART", ".+"), name):
            return metric
    return Metric(name, "", "")


@functools.cache
def rank(name: str) -> tuple[int, int, str]:
    """Sorts as the table does."""
    metric = find(name)
    return TABLE.index(metric) if metric in TABLE else len(TABLE), len(name), name


def judged() -> list[Metric]:
    return [metric for metric in TABLE if metric.direction]


@functools.cache
def operation_of(name: str) -> Operation | None:
    """Return the operation on the table that a metric measures."""
    return next((o for o in OPERATIONS.values() if f"{name}_".startswith(f"{o.name}_")), None)


def is_timed(unit: str) -> bool:
    """Times, and rates, depend on what else the machine does. Counts and sizes do not."""
    return unit in (NS, SECONDS, RATE)


def value(name: str, figure: Number | None, cost_unit: str = "", **facts: object) -> Value:
    """Build the value that an instrument stores for a metric, in that metric's unit."""
    metric = find(name)
    if not metric.meaning:
        raise LookupError(f"the table of metrics has no row for {name}")
    fields = {"function": "", "pattern": ""} | facts
    return Value(name, value=figure, unit=metric.unit or cost_unit, **fields)  # type: ignore[arg-type]
