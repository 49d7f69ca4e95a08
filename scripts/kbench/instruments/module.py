"""The kernel module as an instrument. Its TSC gives times, or under `icount` instructions."""

import re
import statistics
from collections.abc import Iterator

from kbench.errors import LabError
from kbench.instruments.base import Findings, Instrument, Taken, lookup_value
from kbench.protocol import Cost, Figures
from kbench.results import metrics
from kbench.results.metrics import COST, RATE, SECONDS
from kbench.results.records import INSTRUCTIONS, NS, Unit, Value
from kbench.scenarios.point import Point
from kbench.workloads.functions import INPUT
from kbench.workloads.lookups import Lookup
from kbench.workloads.packets import SINGLY
from kbench.workloads.registry import OPERATIONS

_EMULATED = "this machine's CPU is emulated, so no time is real. Use --engine icount"
_WAITS = "it waits for the kernel's timers, and so is only counted. Use --engine icount"
# Metrics, by the key of the module's `run` file that gives each.
_ALWAYS = {"mean": "lookup_mean", "mad": "lookup_mad"}
_UNDER_CHURN = {"p99": "lookup_p99", "p999": "lookup_p999", "churn_rate": "churn_rate"}
# System time is sampled at each tick, up to 10 ms apart, so less than this says nothing.
_LEAST_SYSTEM_S = 0.05
_LEAST_RTNL_SAMPLES = 10
_LEAST_FOR_TENTHS = 10_000  # routes; a smaller tenth is less than one send


def _routing_shares(taken: Taken) -> Iterator[Value]:
    """Yield the lookup's share of a single packet. Those of a list may share a lookup."""
    made = [(lookup, float(read["median"])) for lookup, read in taken.lookups if "median" in read]
    routing = {lookup.pattern: median for lookup, median in made if lookup.function.level == INPUT}
    for lookup, median in made:
        if lookup.function.name == SINGLY and lookup.pattern in routing:
            yield lookup_value(
                lookup, "packet_routing_share", round(100 * routing[lookup.pattern] / median, 1)
            )


class Meter(Instrument):
    """The instrument of a lab that gives the cost of each operation."""

    unit: Unit

    def measures(self, metric: metrics.Metric) -> bool:
        """Include `paths_reached`, which is worked out from the module's answers."""
        return super().measures(metric) or metric.name == "paths_reached"

    def _operation(self, name: str, cost: Cost, point: Point) -> Iterator[Value]:
        yield from ()

    def of_lookup(self, lookup: Lookup, figures: Figures) -> Iterator[Value]:
        def value(name: str, figure: float | None, **facts: object) -> Value:
            return lookup_value(lookup, name, figure, self.unit, **facts)

        if "unavailable" in figures:
            yield value("lookup", None, reason=figures["unavailable"])
            yield from (value(name, None) for name in _ALWAYS.values())
            return
        facts = {key: float(figures[key]) for key in ("resolution", "overhead")}
        facts |= {
            k: int(figures[k])
            for k in ("batch", "samples", "slices", "hits", "misses")
            if k in figures
        }
        if lookup.drawn:
            timed = figures["misses" if lookup.settings.get("time_misses") else "hits"]
            facts |= {"destinations": lookup.drawn, "measured": int(timed)}
        sliced = list(map(float, figures.get("medians", "").split())) or None
        reason = lookup.why_untimed(int(facts.get("measured", 0)))
        median = float(figures["median"])
        yield value("lookup", median, slice_medians=sliced, reason=reason, **facts)
        for key, name in _ALWAYS.items():
            # On counted CPUs the TSC includes the others' ticks, so the plugin gives the mean.
            if key != "mean" or self.unit == NS or not lookup.has_other_cpus:
                yield value(name, float(figures[key]))
        readers = [own for key, own in figures.items() if re.fullmatch(r"cpu\d+", key)]
        for number, own in enumerate(readers, 1):
            yield value(f"lookup_reader_{number}", float(own))
        if "rate" in figures and lookup.function.metric == metrics.LOOKUP:  # others make packets
            yield value("lookup_rate", int(figures["rate"]))
        for key, name in _UNDER_CHURN.items() if "churn_rate" in figures else ():
            if self.measures(metrics.find(name)):
                yield value(name, float(figures[key]))

    def _values(self, taken: Taken) -> Iterator[Value]:
        readings = taken.readings
        for lookup, figures in taken.lookups:
            yield from self.of_lookup(lookup, figures)
        yield from _routing_shares(taken)
        for function, medians in readings["controls"].items():
            median = statistics.median(map(float, medians))
            yield metrics.value("control", median, self.unit, function=function)
        if readings["scaling"]:
            scaling = round(statistics.median(readings["scaling"]), 3)
            yield metrics.value("control_scaling", scaling, cpus=taken.point.cpus)
        for name, cost in readings["operations"].items():
            yield from self._operation(name, cost, taken.point)

    def read(self, taken: Taken) -> Findings:
        if (unit := taken.readings["clock"]["unit"]) != self.unit:
            cause = f"the engine should give {self.unit}, but the lab's clock counts {unit}"
            raise LabError(cause, "Run it outside an emulator, or use --engine icount.")
        return Findings(list(self._values(taken)))


class Timer(Meter):
    unit = NS
    units: tuple[str, ...] = (COST, SECONDS, RATE)

    def _operation(self, name: str, cost: Cost, point: Point) -> Iterator[Value]:
        if OPERATIONS[name].waits:
            yield metrics.value(name, None, reason=_WAITS)
            return
        yield metrics.value(name, round(cost["total"], 7))
        if (system_s := cost["system"]) is not None:
            enough = system_s >= _LEAST_SYSTEM_S
            yield metrics.value(f"{name}_system", round(system_s, 3) if enough else None)
        if samples := cost["rtnl"]:
            taken, held = int(samples["samples"]), int(samples["held"])
            # The samples also span the pauses in which listeners read, which `total` leaves out.
            seconds = min(float(samples["seconds"]) * held / max(taken, 1), cost["total"])
            enough = taken >= _LEAST_RTNL_SAMPLES
            yield metrics.value(
                f"{name}_rtnl", round(seconds, 7) if enough else None, samples=taken
            )
        tenths = cost["tenths"] if point.size >= _LEAST_FOR_TENTHS else []
        for number, tenth in enumerate(tenths, 1):
            yield metrics.value(f"{name}_tenth_{number}", round(tenth, 6))


class NoTimer(Timer):
    """The meter of a machine that is itself emulated, where answers are checked but not timed."""

    units = ()

    def _values(self, taken: Taken) -> Iterator[Value]:
        for lookup, _ in taken.lookups:
            yield from self.of_lookup(lookup, {"unavailable": _EMULATED})


class Counter(Meter):
    """The plugin counts the operations on the table."""

    unit, units = INSTRUCTIONS, (COST,)
