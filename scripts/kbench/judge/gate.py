"""The metrics that a comparison is asked about, which `--metric` names."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from kbench.errors import InputError, unknown
from kbench.results import metrics
from kbench.results.metrics import Metric

_ALL = "all"


@functools.cache
def selected_by(name: str) -> list[Metric]:
    """Return the metrics that a name selects. `insert` also selects `insert_instructions`."""
    return [
        m for m in metrics.judged() if name in (_ALL, m.name) or m.name == f"{name}_instructions"
    ]


@dataclass(frozen=True)
class Gate:
    """The metrics that may set the exit status."""

    names: tuple[str, ...] = ()  # if it is empty, every cost may

    @classmethod
    def parse(cls, text: str) -> "Gate":
        names = tuple(dict.fromkeys(text.lower().replace("-", "_").replace(",", " ").split()))
        for name in names:
            if not selected_by(name):
                raise unknown("judged metric", name, [*(m.name for m in metrics.judged()), _ALL])
        return cls(names)

    def selects(self, metric: Metric) -> bool:
        return any(metric in selected_by(name) for name in self.names)

    @property
    def wants_times(self) -> bool:
        """Return whether the time of a lookup or of a packet may set the status."""
        return not self.names or any(self.selects(metrics.find(name)) for name in metrics.MEDIANS)

    def require_measured(self, measures: Callable[[Metric], bool], engine: str) -> None:
        """Raise if a name selects no metric that the engine measures."""
        for name in self.names:
            if not any(map(measures, selected_by(name))):
                cause = f"the {engine} engine does not measure {name}"
                raise InputError(cause, "Name another --metric, or another --engine.")
