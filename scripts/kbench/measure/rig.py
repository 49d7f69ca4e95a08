"""A rig: an engine, and the instruments that take readings in its labs."""

from dataclasses import dataclass

from kbench import cpus
from kbench.engines.base import Engine
from kbench.instruments.base import Instrument
from kbench.instruments.memory import Memory
from kbench.instruments.module import Counter, Meter, NoTimer, Timer
from kbench.instruments.shape import Shape
from kbench.metrics import Metric
from kbench.records import EngineFacts


@dataclass(frozen=True)
class Rig:
    engine: Engine
    extras: tuple[Instrument, ...] = ()

    @property
    def meter(self) -> Meter:
        if self.engine.counts_instructions:
            return Counter()
        return NoTimer() if cpus.emulated() else Timer()

    @property
    def instruments(self) -> list[Instrument]:
        return [self.meter, Shape(), Memory(), *self.extras]

    @property
    def facts(self) -> EngineFacts:
        engine = self.engine
        return EngineFacts(engine.name, self.meter.unit, engine.blind_to, engine.shared)

    def measures(self, metric: Metric) -> bool:
        return any(instrument.measures(metric) for instrument in self.instruments)
