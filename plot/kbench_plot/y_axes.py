"""What a graph can be about: a metric, with its title, its axis and its scale."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kbench.results import metrics
from kbench.results.rows import Row, by


@dataclass(frozen=True)
class YAxis:
    name: str  # of its graph
    metric: str
    title: str
    axis: str
    scale: float = 1
    note: str = ""
    per_route: tuple[str, float] | None = None  # the axis and the scale of it for each route
    of_lookup: bool = False
    least_routes: int = 100  # to be drawn for each route; in fewer, fixed costs hide their own


def lookup(unit: str) -> YAxis:
    title = "lookup time" if unit == "ns" else "instructions of a lookup"
    axis = "Lookup time (ns)" if unit == "ns" else "Instructions per lookup"
    return YAxis("lookup", "lookup", title, axis, 1, "The values are medians.", of_lookup=True)


def _time(name: str, metric: str, title: str, note: str = "") -> list[YAxis]:
    """Return an operation's y axes for a timed engine and for one that counts."""
    timed = YAxis(name, metric, f"time to {title}", "Wall time (ms)", 1e-3, note)
    counted = f"{metric}_instructions", f"instructions to {title}", "Million instructions"
    return [
        replace(timed, per_route=("Wall time per route (µs)", 1e-6), least_routes=1000),
        YAxis(name, *counted, 1e6, note, ("Instructions per route", 1)),
    ]


_MODEL = "They are counted in a model of the data caches, which are warm."
_SLABS = "Memory is all the slabs, vmalloc and per-CPU areas that the routes take"
_BYTES = "Kernel memory (MiB)", 2**20
_BYTES_EACH = "Kernel memory per route (bytes)", 1
MISSES = [
    YAxis(
        f"{name}-misses",
        f"lookup_{name}_misses",
        f"{name.upper()} cache misses of a lookup",
        "Misses per lookup",
        1,
        _MODEL,
        of_lookup=True,
    )
    for name in ("l1", "l2")
]
DEPTH = YAxis("depth", "depth_max", "depth of the tree", "Maximum depth (nodes)")
NODES = YAxis(
    "nodes", "nodes", "nodes of the tree", "Thousands of nodes", 1e3, "", ("Nodes per route", 1)
)
NULLS = YAxis(
    "null-pointers",
    "null_pointers",
    "empty slots of the trie",
    "Thousands of empty slots",
    1e3,
    "",
    ("Empty slots per route", 1),
)
INSERTION = _time("insertion", "insert", "insert the routes")
DUMP = _time("dump", "dump", "dump the routes")
DELETE = _time("delete", "delete", "delete the routes")
MEMORY = YAxis("memory", "memory", "memory", *_BYTES, f"{_SLABS}, once inserted.", _BYTES_EACH)
USED_MEMORY = YAxis(
    "memory-after-lookups",
    "memory_after_lookups",
    "memory in use",
    *_BYTES,
    f"{_SLABS}, once one CPU has used them all.",
    _BYTES_EACH,
)
OF_TABLES = [DEPTH, NODES, NULLS, *INSERTION, MEMORY, USED_MEMORY]

_AS_THEY_DID = "This is how the articles counted it, which is less than all that the routes cost."
OF_THE_ARTICLES = [
    DEPTH,
    *(replace(y_axis, per_route=None) for y_axis in (NODES, NULLS)),
    YAxis(
        "insertion",
        "insert_system",
        "time to insert the routes",
        "System time (s)",
        1,
        "Under 50 ms, system time is not measured.",
    ),
    *(
        YAxis(
            "memory", metric, "memory", "Memory (MiB)", 2**20, f"Memory is {what}. {_AS_THEY_DID}"
        )
        for metric, what in (
            ("trie_size", "the Total size in /proc/net/fib_triestat"),
            ("two_caches", "the fib6_node and ip6_dst_cache slabs, once every route was used"),
        )
    ),
]
# Those that are drawn elsewhere, or that would only repeat a graph.
_SHOWN_OTHERWISE = {
    *("lookup", "lookup_mean", "lookup_p99", "lookup_p999", "lookup_rate", "paths_reached"),
    *(*metrics.COUNTERS, metrics.ESTIMATE, "depth_avg", "trie_size"),
    *(y_axis.metric for y_axis in [*OF_TABLES, *DUMP, *DELETE]),
}


def of_other_metrics(rows: list[Row]) -> Iterator[YAxis]:
    """Yield a y axis for each judged metric that no other graph shows."""
    for (name, unit), of_metric in by(rows, "metric", "unit").items():
        shown = name in _SHOWN_OTHERWISE or metrics.operation_of(name)
        if (metric := metrics.find(name)).direction and not shown:
            title, axis = name.replace("_", " "), f"{name} ({unit})"
            yield YAxis(
                name, name, title, axis, 1, metric.meaning, of_lookup=bool(of_metric[0].function)
            )
