"""A point's lookups, as one operation. The module reads its own clock."""

import functools
import math
from collections.abc import Callable
from contextlib import ExitStack

from kbench.guest import Failure, Wrong, churn, debugfs
from kbench.guest.operations import Clock, Operation
from kbench.linux import bpf, bpf_lookup, procfs
from kbench.protocol import Figures, LookupOrder

_LARGEST_BATCH = 1024


def _typical(values: list[float]) -> float:
    """The geometric mean, since noise multiplies a time. Of a control, one may not be positive."""
    if min(values) <= 0:
        return sum(values) / len(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def _merged(first: Figures, slices: list[Figures]) -> Figures:
    """The lab cannot see its host's interrupts, so the outer quarters of the means are left out."""
    median, mad, mean = (
        sorted(float(one[key]) for one in slices) for key in ("median", "mad", "mean")
    )
    middle = mean[len(mean) // 4 : len(mean) - len(mean) // 4]
    return first | {
        "median": f"{_typical(median):.3f}",
        "mad": f"{_typical(mad):.3f}",
        "mean": f"{_typical(middle):.3f}",
        "samples": str(sum(int(one["samples"]) for one in slices)),
        "slices": str(len(slices)),
        "medians": " ".join(one["median"] for one in slices),
    }


class Lookups(Operation[list[Figures]]):
    """Those that come in slices take turns with each other, as they do with other labs."""

    def prepare(self) -> None:
        lab, unavailable = self.lab, self.lab.module.unavailable()
        self._found: dict[int, Figures] = {}
        self._samplers: dict[int, Callable[[], Figures]] = {}
        self._turns: list[tuple[float, int]] = []
        self._open = ExitStack()
        for number, order in enumerate(lab.orders["lookups"]):
            function = str(order["settings"]["function"])
            try:
                if reason := unavailable.get(function):
                    raise bpf.Unsupported(reason)
                if function == bpf_lookup.FUNCTION:
                    self._prepare_probe(number, order)
                elif order["slices"]:
                    self._prepare_slices(number, order)
            except bpf.Unsupported as error:
                self._found[number] = {"unavailable": str(error)}
                continue
            count = order["slices"] or 1
            self._turns += [((n + 0.5) / count, number) for n in range(count)]

    def _prepare_probe(self, number: int, order: LookupOrder) -> None:
        lab = self.lab
        probe = self._open.enter_context(bpf_lookup.Probe(lab.family, order["settings"], lab.beat))
        addresses = bpf_lookup.packed(lab.family, lab.input(order["destinations"]))
        self._keep_answers(number, probe.prepare(addresses))
        self._samplers[number] = probe.measure

    def _prepare_slices(self, number: int, order: LookupOrder) -> None:
        lab = self.lab
        lab.beat()
        file = lab.module.slices(order["settings"], lab.input(order["destinations"]))
        self._samplers[number] = functools.partial(debugfs.measured, self._open.enter_context(file))
        self._found[number] = debugfs.unspoiled(self._samplers[number]())
        self._keep_answers(number, lab.module.read("answers"))

    def _keep_answers(self, number: int, answers: bytes) -> None:
        (self.lab.out / f"{number}.answers").write_bytes(answers)

    def _whole(self, order: LookupOrder) -> Figures:
        lab, settings = self.lab, order["settings"]
        destinations = lab.input(order["destinations"])
        if (rate := lab.orders["churn"]) is None:
            return debugfs.unspoiled(lab.module.run(settings, destinations))
        with churn.writer(lab.input("churned"), rate, lab.cpus[1]) as reached:
            figures = lab.module.run(settings, destinations)
        return (figures if rate else debugfs.unspoiled(figures)) | reached

    def do(self, clock: Clock) -> list[Figures]:
        orders = self.lab.orders["lookups"]
        slices: dict[int, list[Figures]] = {number: [] for number in self._samplers}
        for done, number in sorted(self._turns):
            self.lab.beat()
            self.lab.turns.give_way(done)
            if number in slices:
                slices[number].append(debugfs.unspoiled(self._samplers[number]()))
            else:
                self._found[number] = self._whole(orders[number])
                self._keep_answers(number, self.lab.module.read("answers"))
        for number, own in slices.items():
            first = self._found.get(number, own[0])
            self._found[number] = _merged(first, own) if orders[number]["slices"] else first
        return [self._found[number] for number in sorted(self._found)]

    def check(self) -> None:
        """The answers are checked outside the lab. Further lookups must only find a route."""
        lab = self.lab
        self._open.close()
        if batches := lab.orders["extra_lookups"] // _LARGEST_BATCH:
            settings = lab.orders["cover"] | {"batch": _LARGEST_BATCH, "count": batches}
            debugfs.unspoiled(lab.module.run(settings, lab.input("cover")))

    def perform(self, clock: Clock) -> list[Figures]:
        try:
            return super().perform(clock)
        except bpf_lookup.NothingToTime as error:
            raise Wrong(f"wrong answers: {error}") from error
        except Failure as error:
            if not (drops := procfs.drops()):
                raise
            raise type(error)(f"{error}. The kernel counted {drops}") from error
