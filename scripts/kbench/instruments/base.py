"""What every instrument declares, and what it is handed after a boot."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from kbench.protocol import Figures, Readings
from kbench.results import metrics
from kbench.results.metrics import Metric
from kbench.results.records import Stacks, Value
from kbench.scenarios.point import Point
from kbench.workloads.lookups import Lookup


def lookup_value(
    lookup: Lookup, name: str, figure: float | None, unit: str = "", **facts: object
) -> Value:
    """Make a value of the lookup's metric `name`, or of the same metric of a packet or a call."""
    name = metrics.of_kind(lookup.function.metric, name)
    of = {"function": lookup.function.name, "pattern": lookup.pattern}
    return metrics.value(name, figure, unit, **of, **facts)


@dataclass(frozen=True)
class Taken:
    """What one boot brought back."""

    point: Point
    lookups: list[tuple[Lookup, Figures]]
    readings: Readings
    folder: Path  # the lab's, which has the listings


class Pictures(TypedDict, total=False):
    """Fields of a record."""

    tree: str
    stacks: dict[str, Stacks]


@dataclass(frozen=True)
class Findings:
    values: list[Value] = field(default_factory=list)
    pictures: Pictures = field(default_factory=lambda: Pictures())


class Instrument(ABC):
    units: tuple[str, ...] = ()  # of the metrics that it reads
    artifacts: tuple[str, ...] = ()  # that the lab copies out for it

    def measures(self, metric: Metric) -> bool:
        return metric.unit in self.units

    def plugin(self, folder: Path) -> str:
        """Return the plugin that QEMU must load for the lab in `folder`, with its arguments."""
        return ""

    def watching(self, folder: Path, pid: int) -> AbstractContextManager[object]:
        """Holds while the lab runs, as the process `pid`."""
        return nullcontext()

    @abstractmethod
    def read(self, taken: Taken) -> Findings: ...
