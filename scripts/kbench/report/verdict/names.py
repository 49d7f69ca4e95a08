"""Plain names for a verdict's figures, for a reader who does not know kbench's metrics."""

from collections.abc import Sequence

from kbench.report.wording import captions
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, NO_TABLE, NS, word
from kbench.results.rows import Row, by
from kbench.workloads.base import SCRIPT
from kbench.workloads.lookups import LOCAL
from kbench.workloads.packets import LISTED

# For each level of lookup, its name in a table and in a sentence.
_LEVELS = {
    "table": ("table lookup", "table lookup"),
    "output": ("output path", "lookup on the output path"),
    "input": ("input path", "lookup on the input path"),
    "bpf": ("BPF lookup", "lookup from BPF"),
}
_OF_THE_TREE = {
    "depth_avg": "mean depth",
    "depth_max": "greatest depth",
    "nodes": "nodes",
    "null_pointers": "empty slots",
    "trie_size": "size",
}
# By a metric's whole name, or by what follows its operation's.
_COUNTED = _OF_THE_TREE | {
    "estimate": "estimate",
    "rate": "rate",
    "rcu_waits": "RCU waits",
    "full_rcu_waits": "full RCU waits",
    "rtnl_instructions": "under RTNL",
    "elapsed": "elapsed",
    "rtnl_elapsed": "RTNL held",
    "rtnl_waits": "RCU waits under RTNL",
    "script_memory": "memory",
    "memory_after_lookups": "once used",
    "paths_reached": "paths reached",
}


def _call(row: Row) -> tuple[str, str]:
    """Return two names for a row's lookup or packet: one for a table, and one for a sentence."""
    if row.level == metrics.PACKET:
        name = "listed packet" if row.function == LISTED else "packet"
        return name, name
    if name := captions.CALLS.get(row.function, ""):
        return name, name
    return _LEVELS.get(row.level, (f"{row.function}()", f"call of {row.function}()"))


def call_in_a_sentence(row: Row) -> str:
    return f"an {captions.family(row.family)} {_call(row)[1]}"


def _measured_thing(row: Row) -> str:
    if operation := metrics.operation_of(row.metric):
        return operation.name.replace("_", " ")
    if row.function:
        return _call(row)[0]
    return "tree" if row.metric in _OF_THE_TREE else "memory"


def is_whole_cost(row: Row) -> bool:
    """Return whether a row is the total time or instructions of a lookup or an operation."""
    if operation := metrics.operation_of(row.metric):
        return row.metric in operation.costs
    return row.unit in (INSTRUCTIONS, NS) and metrics.of_lookup(row.metric) in metrics.LOOKUP_COSTS


def counted(row: Row) -> str:
    """Return what a figure counts, such as "L1 misses", or "" if its unit says that."""
    if row.unit == NS and row.metric.endswith("_mean"):
        return "mean"
    if is_whole_cost(row) or row.metric == "memory":
        return ""
    operation = metrics.operation_of(row.metric)
    rest = row.metric.removeprefix(f"{operation.name if operation else row.metric.split('_')[0]}_")
    heading = metrics.find(f"lookup_{rest}").heading
    return _COUNTED.get(row.metric) or _COUNTED.get(rest) or heading or row.metric


def _size(row: Row) -> str:
    """Write a size briefly, so that a name and its figures fit on a line of a commit message."""
    if row.table == NO_TABLE:
        return row.size_words
    if row.routes == 1:
        return "1 route"
    return f"{row.routes:,} routes" if row.routes % 1000 else f"{row.routes // 1000:,}k routes"


def _details(row: Row) -> dict[str, str]:
    """Return a row's table, parameters, size and pattern, each as it would be written in a name."""
    return {
        "table": row.table,
        **{key: f"{key}={word(value)}" for key, value in row.params.items()},
        "routes": _size(row),
        "pattern": "" if row.pattern == LOCAL else row.pattern,
    }


def _varying(rows: list[Row]) -> set[str]:
    """Return the keys of those details whose values differ among these rows."""
    details = [_details(row) for row in rows]
    return {
        key
        for key in set().union(*details)
        if len({of_row.get(key, "default") for of_row in details} - {""}) > 1
    }


class Names:
    """Names each row by only the details that tell it from the other rows of its scenario.

    The parameters in `hidden` are never named.
    """

    def __init__(self, rows: Sequence[Row], hidden: Sequence[str] = ()) -> None:
        groups = by(rows, "scenario", "family")
        self._shown = {key: _varying(group) - set(hidden) for key, group in groups.items()}
        self._families = {
            name: len(by(group, "family")) for name, group in by(rows, "scenario").items()
        }

    def has_family(self, row: Row) -> bool:
        """Return whether to name a row's family, which a script without routes may not need."""
        is_of_script = row.table == NO_TABLE and SCRIPT in row.params
        return not is_of_script or self._families[row.scenario] > 1

    def setting(self, row: Row) -> str:
        """Name a row's scenario and its details, in words that can follow "with"."""
        shown = self._shown[row.scenario, row.family]
        name = str(row.params.get(row.scenario, row.scenario))  # that of --script or --setup
        details = [text for key, text in _details(row).items() if key in shown and text]
        return ", ".join([name, *details])

    def subject(self, row: Row) -> str:
        """Return what a row is a figure of, such as "ipv4 table lookup, 10k routes"."""
        name = f"{_measured_thing(row)}, {self.setting(row)}"
        if self.has_family(row) and not row.scenario.startswith(row.family):
            return f"{row.family} {name}"
        return name
