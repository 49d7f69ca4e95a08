"""Measuring a point's lookups. The module, or the BPF program, reads its own clock."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from kbench.guest import churn, debugfs
from kbench.guest.lab import Lab
from kbench.linux import Failure, Wrong, bpf, procfs
from kbench.protocol import BPF_FUNCTION, DROPPED, LOST_IN_SETUP, Figures, LookupJob


def _typical(values: list[float]) -> float:
    """Return the geometric mean, since noise multiplies. A control's time may not be positive."""
    if min(values) <= 0:
        return sum(values) / len(values)
    return math.exp(sum(map(math.log, values)) / len(values))


def _merged(first: Figures, slices: list[Figures]) -> Figures:
    """Merge slices. The host's interrupts are unseen, so the outer quarters of the means go."""
    median, mad, mean = (
        sorted(float(part[key]) for part in slices) for key in ("median", "mad", "mean")
    )
    middle = mean[len(mean) // 4 : len(mean) - len(mean) // 4]
    return first | {
        "median": f"{_typical(median):.3f}",
        "mad": f"{_typical(mad):.3f}",
        "mean": f"{_typical(middle):.3f}",
        "samples": str(sum(int(part["samples"]) for part in slices)),
        "slices": str(len(slices)),
        "medians": " ".join(part["median"] for part in slices),
    }


class _Lookups(ExitStack):
    """Those that come in slices take turns with each other, as they do with other labs."""

    def __init__(self, lab: Lab, jobs: list[LookupJob], churn_rate: int | None) -> None:
        super().__init__()
        self._lab, self._jobs, self._churn_rate = lab, jobs, churn_rate
        self._figures: dict[int, Figures] = {}
        self._dropped: dict[int, Figures] = {}
        self._samplers: dict[int, Callable[[], Figures]] = {}
        self._turns: list[tuple[float, int]] = []

    @contextmanager
    def _noting_drops(self, number: int) -> Iterator[None]:
        try:
            yield
        except Wrong as error:
            if not self._jobs[number]["may_drop"]:
                raise
            cause = str(error).removeprefix("wrong answers: ")
            self._dropped[number] = {"unavailable": cause, DROPPED: "1"}

    def prepare(self) -> None:
        unavailable = self._lab.module.unavailable()
        for number, job in enumerate(self._jobs):
            function = str(job["settings"]["function"])
            try:
                if reason := unavailable.get(function):
                    raise bpf.Unsupported(reason)
                with self._noting_drops(number):
                    if function == BPF_FUNCTION:
                        self._prepare_probe(number, job)
                    elif job["slices"]:
                        self._prepare_slices(number, job)
            except bpf.Unsupported as error:
                self._figures[number] = {"unavailable": str(error)}
                continue
            count = job["slices"] or 1
            self._turns += [((n + 0.5) / count, number) for n in range(count)]

    def _prepare_probe(self, number: int, job: LookupJob) -> None:
        from kbench.linux import bpf_lookup

        lab = self._lab
        probe = self.enter_context(bpf_lookup.Probe(lab.family, job["settings"], lab.beat))
        addresses = bpf_lookup.packed(lab.family, lab.input(job["destinations"]))
        self._keep_answers(number, probe.prepare(addresses))
        self._samplers[number] = probe.measure

    def _prepare_slices(self, number: int, job: LookupJob) -> None:
        lab = self._lab
        lab.beat()
        file = lab.module.slices(job["settings"], lab.input(job["destinations"]))
        self._samplers[number] = functools.partial(debugfs.measured, self.enter_context(file))
        self._figures[number] = debugfs.unspoiled(self._samplers[number]())
        self._keep_answers(number, lab.module.read("answers"))

    def _keep_answers(self, number: int, answers: bytes) -> None:
        (self._lab.out / f"{number}.answers").write_bytes(answers)

    def _whole(self, job: LookupJob) -> Figures:
        lab, settings, rate = self._lab, job["settings"], self._churn_rate
        destinations = lab.input(job["destinations"])
        lab.reseed()
        if job["changes"]:
            with churn.taking_turns(lab.module, job["changes"], lab.cpus[1]):
                return debugfs.unspoiled(lab.module.run(settings, destinations))
        if rate is None:
            return debugfs.unspoiled(lab.module.run(settings, destinations))
        with churn.writer(lab.input("churned"), rate, lab.cpus[1]) as reached:
            figures = lab.module.run(settings, destinations)
        return (figures if rate else debugfs.unspoiled(figures)) | reached

    def measure(self) -> list[Figures]:
        slices: dict[int, list[Figures]] = {number: [] for number in self._samplers}
        for done, number in sorted(self._turns):
            self._lab.beat()
            self._lab.turns.give_way(done)
            if number in self._dropped:
                continue
            with self._noting_drops(number):
                if number in slices:
                    slices[number].append(debugfs.unspoiled(self._samplers[number]()))
                else:
                    self._figures[number] = self._whole(self._jobs[number])
                    self._keep_answers(number, self._lab.module.read("answers"))
        for number in slices.keys() - self._dropped.keys():
            taken = slices[number]
            first = self._figures.get(number, taken[0])
            self._figures[number] = _merged(first, taken) if self._jobs[number]["slices"] else first
        return [figures for _, figures in sorted((self._figures | self._dropped).items())]


def lookups(lab: Lab, jobs: list[LookupJob], churn_rate: int | None, is_set_up: bool) -> None:
    """Measure the lookups. After a user's set-up, the kernel is not known to be at fault."""
    lab.write_outputs()
    lab.forget_clones()
    try:
        with _Lookups(lab, jobs, churn_rate) as all_of_them:
            all_of_them.prepare()
            lab.turns.next_stage()
            lab.readings["lookups"] = all_of_them.measure()
            lab.turns.next_stage()
    except Failure as error:
        counted = f". The kernel counted {drops}" if (drops := procfs.drops()) else ""
        if isinstance(error, Wrong) and is_set_up:
            cause = str(error).removeprefix("wrong answers: ")
            raise Failure(f"{LOST_IN_SETUP}: {cause}{counted}") from error
        raise (Wrong if isinstance(error, Wrong) else Failure)(f"{error}{counted}") from error
    lab.readings["drops"] = procfs.drops()
    if lab.family == "ipv6" and lab.route_limit:
        lab.readings["max_size"] = [lab.route_limit, procfs.limited_entries()]
