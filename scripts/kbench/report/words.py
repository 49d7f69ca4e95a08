"""Plain words for a counted figure, for a reader who knows no metric's name."""

from collections import Counter
from collections.abc import Sequence

from kbench.judge.change import Change
from kbench.report import captions, figures
from kbench.results import metrics
from kbench.results.records import INSTRUCTIONS, NO_TABLE
from kbench.results.rows import Row, by
from kbench.workloads.functions import USUAL_LEVELS
from kbench.workloads.packets import LISTED

_OF_THE_TREE = {
    "depth_avg": "mean depth",
    "depth_max": "greatest depth",
    "nodes": "nodes",
    "null_pointers": "empty slots",
    "trie_size": "size",
}
_COUNTS = _OF_THE_TREE | {
    "estimate": "estimate",
    "rcu_waits": "RCU waits",
    "full_rcu_waits": "full RCU waits",
    "rtnl_instructions": "longest RTNL hold",
    "rtnl_waits": "RCU waits under RTNL",
    "script_memory": "memory",
    "memory_after_lookups": "once used",
    "paths_reached": "paths reached",
}


def subject(row: Row) -> str:
    """Return what the figure is of, such as "input lookup"."""
    if operation := metrics.operation_of(row.metric):
        return operation.name.replace("_", " ")
    if not row.function:
        return "tree" if row.metric in _OF_THE_TREE else "memory"
    if row.level == metrics.PACKET:
        return "listed packet" if row.function == LISTED else "packet"
    return "lookup" if row.function in USUAL_LEVELS else f"{row.level} lookup"


def is_cost(row: Row) -> bool:
    """Return whether the figure is all the instructions of a lookup, a packet or an operation."""
    return row.unit == INSTRUCTIONS and not row.metric.endswith(metrics.HOLD)


def count(row: Row) -> str:
    """Return what the figure counts, or "" if its unit says that."""
    if is_cost(row) or row.metric == "memory":
        return ""
    operation = metrics.operation_of(row.metric)
    rest = row.metric.removeprefix(f"{operation.name if operation else row.metric.split('_')[0]}_")
    return _COUNTS.get(row.metric) or _COUNTS.get(rest) or metrics.find(f"lookup_{rest}").heading


class Words:
    def __init__(self, rows: Sequence[Row]) -> None:
        scenarios = by(rows, "scenario", "family")
        self._several = {
            key for key, own in scenarios.items() if len(by(own, "params", "routes")) > 1
        }
        self._shared = {key: captions.shared_keys(own) for key, own in scenarios.items()}
        self._families = Counter(scenario for scenario, _ in scenarios)
        self._patterns = {
            key for key, own in scenarios.items() if len(by(own, "pattern").keys() - {""}) > 1
        }

    def _case(self, row: Row) -> str:
        return str(row.params.without(*self._shared[row.scenario, row.family]))

    def setting(self, row: Row) -> str:
        key = row.scenario, row.family
        name = str(row.params.get(row.scenario, row.scenario))  # that of --script or --setup
        details = [self._case(row), row.size_words] * (key in self._several)
        details += [row.pattern] * (key in self._patterns)
        return ", ".join(filter(None, [name, *details]))

    def name(self, row: Row) -> str:
        return f"{row.family * self._has_family(row)} {subject(row)}, {self.setting(row)}".lstrip()

    def _has_family(self, row: Row) -> bool:
        return row.table != NO_TABLE or self._families[row.scenario] > 1

    def clause(self, changes: Sequence[Change]) -> str:
        """Say how the counts of one lookup, packet, operation or table changed."""
        row = changes[0].row
        family, amounts = captions.family(row.family), " but ".join(map(_amount, changes))
        if operation := metrics.operation_of(row.metric):
            family = family if self._has_family(row) else "the kernel"
            how = "over its limit" if row.over else amounts
            return f"with {self.setting(row)}, {family} takes {how} to {operation.deed}"
        what = f"an {family} {subject(row)} takes" if row.function else f"the {family} table has"
        return f"with {self.setting(row)}, {what} {amounts}"


def _amount(change: Change) -> str:
    row, size = change.row, abs(change.difference)
    more = change.difference > 0
    if row.unit == metrics.BYTES:
        return f"{figures.amount(size, row.unit)} {'more' if more else 'less'} memory"
    number = f"{size:,.{0 if size >= 100 else 1 if size >= 1 else 2}f}".removesuffix(".0")
    noun = "points in the estimate" if row.unit == "points" else count(row) or INSTRUCTIONS
    if row.metric.endswith(metrics.HOLD):
        return f"{number} {'more' if more else 'fewer'} instructions in one hold of RTNL"
    if number == "1":
        noun = noun.replace("waits ", "wait ")
        noun = noun.removesuffix("es") if noun.endswith("misses") else noun.removesuffix("s")
    return f"{number} {'more' if more else 'fewer'} {noun}"
