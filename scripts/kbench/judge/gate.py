"""Which metrics set the exit status."""

from collections.abc import Callable
from dataclasses import dataclass

from kbench import metrics
from kbench.errors import InputError, unknown
from kbench.judge.change import UNJUDGED, Change
from kbench.judge.compare import Comparison
from kbench.metrics import Metric

_ALL = "all"


def _named(name: str) -> list[Metric]:
    """`insert` also stands for `insert_instructions`, so that one command suits every engine."""
    return [
        m for m in metrics.judged() if name in (_ALL, m.name) or m.name == f"{name}_instructions"
    ]


@dataclass(frozen=True)
class Gate:
    names: tuple[str, ...] = ()  # with none, the operation that each scenario is about

    @classmethod
    def parse(cls, text: str) -> "Gate":
        names = tuple(dict.fromkeys(text.lower().replace("-", "_").replace(",", " ").split()))
        for name in names:
            if not _named(name):
                raise unknown("judged metric", name, [*(m.name for m in metrics.judged()), _ALL])
        return cls(names)

    def covers(self, change: Change) -> bool:
        if self.names:
            return any(change.metric in _named(name) for name in self.names)
        row = change.row
        about = row.manifest.operations.get(row.scenario, [metrics.LOOKUP])
        return change.metric.operation in (*about, metrics.PACKET)

    def regressed(self, comparison: Comparison) -> bool:
        """Cases are meant to differ, so they regress only by a metric that was asked for."""
        if comparison.of_cases and not self.names:
            return False
        return any(change.worse and self.covers(change) for change in comparison.changes)

    def require_measured(self, measures: Callable[[Metric], bool], engine: str) -> None:
        for name in self.names:
            if not any(map(measures, _named(name))):
                cause = f"the {engine} engine does not measure {name}"
                raise InputError(cause, "Name another --metric, or another --engine.")

    def require_judged(self, comparison: Comparison) -> None:
        """A gate that nothing could have failed must not pass."""
        if not (self.names or comparison.of_cases or any(map(self.covers, comparison.changes))):
            cause = "the two sides have no lookup in common, nor another operation that is judged"
            raise InputError(cause, "Measure the same functions and patterns, or give --metric.")
        judged = {change.metric for change in comparison.changes if change.verdict != UNJUDGED}
        for name in self.names:
            if not judged.intersection(_named(name)):
                cause = f"--metric {name}: no such figure could be judged in this run"
                raise InputError(cause, "Name another metric, or measure again.")
