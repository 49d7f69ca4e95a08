"""A point's lookups, as one operation. The module reads its own clock."""

import math
from io import FileIO

from kbench.worker import churn, debugfs
from kbench.worker.operations import Clock, Operation
from kbench.worker.protocol import Figures, LookupOrder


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
        self._files: dict[int, FileIO] = {}
        self._turns: list[tuple[float, int]] = []
        for number, order in enumerate(lab.orders["lookups"]):
            if reason := unavailable.get(str(order["settings"]["function"])):
                self._found[number] = {"unavailable": reason}
                continue
            count = order["slices"] or 1
            self._turns += [((n + 0.5) / count, number) for n in range(count)]
            if order["slices"]:
                lab.beat()
                destinations = lab.input(order["destinations"])
                self._files[number] = lab.module.slices(order["settings"], destinations)
                self._found[number] = debugfs.measured(self._files[number])
                self._keep_answers(number)

    def _keep_answers(self, number: int) -> None:
        (self.lab.out / f"{number}.answers").write_bytes(self.lab.module.read("answers"))

    def _whole(self, order: LookupOrder) -> Figures:
        lab, settings = self.lab, order["settings"]
        destinations = lab.input(order["destinations"])
        if (rate := lab.orders["churn"]) is None:
            return lab.module.run(settings, destinations)
        with churn.writer(lab.input("churned"), rate, lab.cpus[1]) as reached:
            figures = lab.module.run(settings, destinations)
        return figures | reached

    def do(self, clock: Clock) -> list[Figures]:
        slices: dict[int, list[Figures]] = {number: [] for number in self._files}
        for done, number in sorted(self._turns):
            self.lab.beat()
            self.lab.turns.give_way(done)
            if number in slices:
                slices[number].append(debugfs.measured(self._files[number]))
            else:
                self._found[number] = self._whole(self.lab.orders["lookups"][number])
                self._keep_answers(number)
        self._found |= {n: _merged(self._found[n], own) for n, own in slices.items()}
        return [self._found[number] for number in sorted(self._found)]

    def check(self) -> None:
        """The answers are checked outside the lab."""
        for file in self._files.values():
            file.close()
