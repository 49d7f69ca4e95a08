"""The second half of `kbench check`: timing the lookups and packets that ran a patch's code.

Each pair of kernels gets a timed run of its own, in a folder within that of the counted run.
"""

import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from kbench import ui
from kbench.engines import choose
from kbench.errors import BuildError, DiskFull, InputError, LabError
from kbench.host import cpus, process
from kbench.judge import compare, times
from kbench.judge.change import UNJUDGED
from kbench.judge.compare import Pair
from kbench.judge.gate import Gate
from kbench.judge.ruling import Ruling, rule
from kbench.kernel import code_changes
from kbench.results import store, summary
from kbench.results.records import Mode, PointKey, Timing
from kbench.results.summary import MIN_BOOTS
from kbench.run import request, runner, timed_choice
from kbench.run.harness import Harness
from kbench.run.request import Request
from kbench.run.schedule import Scheduler
from kbench.run.timed_choice import Call

MOST_ROUNDS = 15


class _Untimed(Exception):
    """The pair cannot be timed, for a reason that follows "since"."""


def _timed_request(counted: Request, pair: Pair, calls: list[Call], folder: Path) -> Request:
    if cpus.emulated():
        raise _Untimed("this machine's CPU is emulated")
    labels = runner.labels_of(counted)
    specs = [
        replace(counted.specs[labels.index(kernel.label)], label=kernel.label)
        for kernel in (pair.base, pair.new)
    ]
    plan = replace(counted.plan, points=timed_choice.points(counted.plan, calls))
    return request.of_plan(plan, Harness(choose.timed()), specs, Mode.CHECK, output=folder)


def _prepared(timed: Request, calls: list[Call]) -> runner.Prepared:
    """Build both kernels, and raise unless the patch changes in them what it did in the counted."""
    prepared, engine = runner.prepare(timed), timed.harness.engine.name
    for error in prepared.left_out.values():
        detail = f" ({error.first_error})" if isinstance(error, BuildError) else ""
        raise _Untimed(f"the patched kernel does not build for {engine}{detail}")
    base, new = prepared.kernels
    builds = prepared.builds[base.label], prepared.builds[new.label]
    if not code_changes.changes_each(builds, base, new, [call.symbols for call in calls]):
        raise _Untimed(f"a kernel for {engine} does not have the changed code")
    return prepared


def _unsettled(pair: Pair, ruling: Ruling) -> Iterator[PointKey]:
    """Yield the points whose time may yet change the status.

    Once a count is worse, only a time that is on its way to outrank that count matters.
    """
    if any(map(ruling.is_worse, pair.times)):
        return
    is_worse = any(map(ruling.is_worse, pair.changes))
    for time in pair.times:
        matters = ruling.was_asked_about(time) and not (is_worse and time.change > -times.MARGIN)
        if time.verdict == UNJUDGED and matters:
            yield time.row.point_key


class _Rounds:
    """Takes the rounds of one pair, each of the points whose time is not settled yet."""

    def __init__(self, counted: store.Run, label: str, gate: Gate, threshold: float) -> None:
        self._counted, self._label, self._gate, self._threshold = counted, label, gate, threshold
        self._rows = summary.rows(counted)

    def _judged(self, run: store.Writer) -> tuple[Pair, Ruling]:
        so_far = {self._label: store.Run(run.folder, run.manifest, run.points)}
        whole = compare.within(replace(self._counted, timed=so_far), self._threshold, self._rows)
        pair = next(pair for pair in whole.pairs if pair.new.label == self._label)
        return pair, rule(whole, self._gate)

    def take(
        self, boots: Scheduler, run: store.Writer, first: list[Call], more: list[Call]
    ) -> None:
        """Time the `first` calls. If one is faster, time the others whose counts are worse too."""
        labels = [kernel.label for kernel in run.manifest.kernels]
        rounds = {call.point: MIN_BOOTS for call in first}
        asked: dict[PointKey, int] = {}
        while asked != rounds:
            asked = dict(rounds)
            boots.run_only({(k, p, n) for k in labels for p in rounds for n in range(rounds[p])})
            if boots.failures or boots.unbootable or any(p.wrong for p in run.points):
                return
            pair, ruling = self._judged(run)
            for point in set(_unsettled(pair, ruling)):
                rounds[point] = min(rounds.get(point, MIN_BOOTS) + 1, MOST_ROUNDS)
            if any(map(times.is_faster, pair.times)) and not any(map(ruling.is_worse, pair.times)):
                rounds = {call.point: MIN_BOOTS for call in more} | rounds


def _time(counted: Request, run: store.Run, pair: Pair, gate: Gate, folder: Path) -> None:
    calls = timed_choice.calls(counted.plan, pair)
    if not (first := timed_choice.covering(calls)):
        raise _Untimed("the changed code runs only beside another CPU, which is not timed")
    more = [call for call in timed_choice.with_worse_counts(calls, pair) if call not in first]
    timed = _timed_request(counted, pair, first + more, folder)
    prepared = _prepared(timed, first)
    ui.say(f"Timing {pair.new.label} beside its base on {timed.harness.engine.name}")
    with runner.opened(timed, prepared.manifest) as writer:
        boots = Scheduler(timed.plan, timed.harness, prepared.kernels, writer, prepared.tracer)
        _Rounds(run, pair.new.label, gate, counted.threshold).take(boots, writer, first, more)
        runner.finished(writer, dict(boots.unbootable), boots.failures, {})


def add_to(folder: Path, counted: Request, gate: Gate) -> None:
    """Time each sound pair of the run in `folder`, if a lookup or a packet ran its patch."""
    run = store.read(folder, for_verdict=True)
    comparison = compare.within(run, counted.threshold)
    failed = run.failed_kernels | {fault.kernel for fault in rule(comparison, gate).faults}
    pairs = [
        pair
        for pair in comparison.pairs
        if failed.isdisjoint((pair.base.label, pair.new.label))
        if timed_choice.calls(counted.plan, pair)
    ]
    if not gate.wants_times:  # any times that an earlier command left in the folder still hold
        kept = {timing.kernel: timing for timing in run.manifest.timings if timing.folder}
        skipped = (Timing(pair.new.label, obstacle="--metric named no time") for pair in pairs)
        store.amend(folder, timings=[kept.get(timing.kernel, timing) for timing in skipped])
        return
    timings = [Timing(p.new.label, f"timed-{number}") for number, p in enumerate(pairs, 1)]
    store.amend(folder, timings=timings)
    for number, pair in enumerate(pairs):
        try:
            _time(counted, run, pair, gate, folder / timings[number].folder)
        except DiskFull:
            raise
        except _Untimed as reason:
            timings[number] = Timing(pair.new.label, obstacle=str(reason))
        except (InputError, LabError, subprocess.CalledProcessError) as error:
            ui.report(failure := process.explained(error))
            timings[number] = Timing(pair.new.label, obstacle=failure.cause)
        store.amend(folder, timings=timings)
