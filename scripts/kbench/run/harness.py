"""A harness: an engine, and the instruments that take readings in its labs."""

import functools
from dataclasses import dataclass

from kbench import ui
from kbench.engines.base import Engine
from kbench.host import cpus
from kbench.instruments import model
from kbench.instruments.base import Instrument
from kbench.instruments.memory import Memory
from kbench.instruments.module import Counter, Meter, NoTimer, Timer
from kbench.instruments.shape import Shape
from kbench.results.metrics import Metric
from kbench.results.records import EngineFacts
from kbench.scenarios.point import Point


@functools.cache
def _loads_plugin(engine: Engine) -> bool:
    """Return whether the engine's QEMU loads kbench's plugin, and warn once if it does not."""
    if obstacle := engine.refuses_plugin(model.Model().plugin):
        ui.warn(
            f"{engine.name} counts only instructions here, and no atomics, cache misses or "
            f"transfers, nor which function they are in, nor any operation but lookups: "
            f"{obstacle}. `kbench doctor` says how to get another QEMU."
        )
    return not obstacle


@dataclass(frozen=True)
class Harness:
    engine: Engine
    extras: tuple[Instrument, ...] = ()
    whole_stacks: bool = False  # keep the plugin's counts for each call stack, as a profile needs
    built_kernels: bool = False  # kbench builds every kernel, so their random numbers repeat

    @property
    def has_plugin(self) -> bool:
        return not self.engine.timed and _loads_plugin(self.engine)

    def seals(self, point: Point) -> bool:
        """Return whether a point's lab can do without this machine's files, and repeat exactly."""
        return self.built_kernels and self.has_plugin and not (point.foreign_input or point.router)

    @property
    def takes_turns(self) -> bool:
        """Return whether labs take turns. They do not under perf, which would sample every turn."""
        return self.engine.timed and not (self.engine.shared or self.extras)

    @property
    def meter(self) -> Meter:
        """Return the instrument that gives the cost of each lookup and operation."""
        if not self.engine.timed:
            return Counter()
        return NoTimer() if cpus.emulated() else Timer()

    @property
    def instruments(self) -> list[Instrument]:
        models = [model.Model(self.whole_stacks)] if self.has_plugin else []
        # Only the module can wait for RCU to free what an insertion left behind.
        memory = [Memory()] if self.engine.has_module else []
        return [self.meter, *models, Shape(), *memory, *self.extras]

    @property
    def facts(self) -> EngineFacts:
        engine = self.engine
        blind_to = model.Model.blind_to if self.has_plugin else engine.blind_to
        return EngineFacts(engine.name, self.meter.unit, blind_to, engine.shared)

    def measures(self, metric: Metric) -> bool:
        return any(instrument.measures(metric) for instrument in self.instruments)
