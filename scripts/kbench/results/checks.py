"""Reasons to doubt a run, each with its likely cause and its remedy."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kbench.results import metrics, summary
from kbench.results.records import Machine, Record, Value
from kbench.results.rows import by, pick, ranks
from kbench.results.store import Run

_CONTROL_RATIO_TOLERANCE = 0.05
_CONTROL_COUNT_TOLERANCE = 1  # instruction
_LEAST_SCALING = 0.9  # of the number of CPUs
_NOISY_SPREAD = 0.05  # the standard deviation between boots
_BUSY_CPUS = 0.5
_BUSY_BOOTS = 0.1
_STOLEN = 0.02
_MEMINFO_TOLERANCE = 0.05
_MEMINFO_LEAST_BYTES = 64 << 20  # below it, pages cached for each CPU blur MemFree

VARIABLE_TSC = (
    "the CPU does not report an invariant TSC, so times may follow its clock speed. "
    "Fix the frequency, pass invtsc to this VM, or use --engine icount"
)
_RATIOS_HOLD = "The labs were timed side by side, so their ratios vary less than their times. "


class Control(NamedTuple):
    length: int  # of the chain, in instructions
    read: float


def controls(*points: Record) -> list[Control]:
    return [
        Control(int(length), value.value)
        for point in points
        for value in point.values
        if value.metric == "control" and value.value is not None
        if (length := value.function.rpartition("_")[2]).isdecimal()
    ]


def _controls_off(run: Run, point: Record) -> bool:
    if point.wrong or all(value.value is None for value in point.values):  # it has no figure
        return False
    if len(found := sorted(controls(point))) != 2:
        had_module = bool(point.tsc_khz) or set(run.manifest.levels.values()) != {"bpf"}
        return had_module and not run.manifest.machine.emulated
    if not run.manifest.engine.timed:
        return any(abs(read - length) > _CONTROL_COUNT_TOLERANCE for length, read in found)
    short, long = (control.read for control in found)
    return abs(long - 2 * short) > _CONTROL_RATIO_TOLERANCE * 2 * short


def _share_busy(run: Run) -> float:
    return statistics.fmean(point.load.others > _BUSY_CPUS for point in run.points)


def noise_sources(machine: Machine) -> Iterator[str]:
    """Yield each setting of a machine that makes times vary, the likeliest cause first."""
    if machine.governor not in (None, "performance"):
        yield f"the governor is {machine.governor}. Run: cpupower frequency-set -g performance"
    if machine.boost:
        yield "turbo boost is on. Turn it off in cpufreq/boost or intel_pstate/no_turbo"
    if machine.smt:
        yield "SMT is on. Run: echo off > /sys/devices/system/cpu/smt/control"
    if machine.virtual:
        yield "this is a VM, which shares its caches with neighbours. Use bare metal"


def _likely_cause(run: Run) -> str:
    if _share_busy(run) > _BUSY_BOOTS:
        cause = "other programs were running. Stop them, and measure again"
    elif statistics.fmean(point.load.steal for point in run.points) > _STOLEN:
        cause = "the hypervisor took CPU time away. Use a dedicated machine"
    else:
        cause = next(noise_sources(run.manifest.machine), "interrupts. Isolate a CPU for --cpu")
    return f"Likely cause: {cause}. If counts will do, --engine icount has no such noise."


def _timing_warnings(run: Run) -> Iterator[str]:
    if not run.manifest.machine.invariant_tsc:
        yield f"{VARIABLE_TSC}."
    spreads = [
        (float(np.std(row.values, ddof=1) / np.mean(row.values)), row.point_name)
        for row in pick(summary.rows(run, metrics.LOOKUP))
        if len(row.values) > 1 and min(row.values) > 0
    ]
    if noisy := [spread for spread in spreads if spread[0] > _NOISY_SPREAD]:
        worst, name = max(noisy)
        text = f"noisy run: the lookup time of {name} has a standard deviation of {worst:.0%} "
        text += "between boots. "
        if len(noisy) > 1:
            text += f"Of {len(spreads)} such times, {len(noisy)} vary by over {_NOISY_SPREAD:.0%}. "
        if all(value.slices for _, value in values_of(run, "lookup") if value.value):
            text += _RATIOS_HOLD
        yield text + _likely_cause(run)
    elif (share := _share_busy(run)) > _BUSY_BOOTS:
        yield f"noisy run: other CPUs were busy in {share:.0%} of the boots. {_likely_cause(run)}"


def values_of(run: Run, metric: str) -> Iterator[tuple[Record, Value]]:
    return ((p, value) for p in run.points for value in p.values if value.metric == metric)


def _scaling_warnings(run: Run) -> Iterator[str]:
    read = [(value.value or 0, value.cpus or 1) for _, value in values_of(run, "control_scaling")]
    if off := [(work, cpus) for work, cpus in read if work < _LEAST_SCALING * cpus]:
        work, cpus = min(off, key=lambda pair: pair[0] / pair[1])
        yield (
            f"the CPUs were not fully parallel in {len(off)} of {len(read)} boots: {cpus} "
            f"did {work:.2f} times one's work on a control. {_likely_cause(run)}"
        )


def _memory_off(point: Record) -> bool:
    return any(
        value.value > _MEMINFO_LEAST_BYTES
        and abs(value.meminfo / value.value - 1) > _MEMINFO_TOLERANCE
        for value in point.values
        if value.value and value.meminfo is not None
    )


def _limit_warnings(run: Run) -> Iterator[str]:
    stopped: dict[str, str] = {}
    for point, limit in values_of(run, "max_size"):
        used = next(value.value for value in point.values if value.metric == "max_size_used")
        if (used or 0) > (limit.value or 0):
            stopped[point.kernel] = (
                f"kbench lifted net.ipv6.route.max_size. On {point.kernel} it is {limit.value:,}, "
                f"which would have stopped {point.point_name}: {used:,} entries count against "
                "it. Raise it on your router too."
            )
    yield from stopped.values()


def _unavailable(run: Run) -> Iterator[str]:
    """Yield a sentence for each reason why figures are unavailable."""
    kernels: dict[tuple[str, str], set[str]] = defaultdict(set)
    for point in run.points:
        whole = all(value.value is None for value in point.values)
        for value in point.values:
            if whole:
                what = point.scenario
            elif value.metric in (*metrics.MEDIANS, "memory"):
                what = f"{value.function}()" if value.function else value.metric
            else:
                what = "the cost of an operation on the table"
            if value.reason and value.value is None:
                kernels[what, value.reason].add(point.kernel)
    order = ranks(kernel.label for kernel in run.manifest.kernels)
    for (what, reason), labels in kernels.items():
        listed = ", ".join(sorted(labels, key=order.__getitem__))
        yield f"{what} is unavailable on {listed}: {reason}"


def wrong_answers(run: Run) -> Iterator[str]:
    """Yield a sentence for each point of each kernel that was answered wrongly."""
    for (kernel, point), (first, *_) in by(run.wrong, "kernel", "point_name").items():
        yield f"{kernel} is wrong in {point}: {first.wrong}."


def warnings(run: Run) -> Iterator[str]:
    yield from wrong_answers(run)
    if run.repeated_lines:
        yield f"{run.folder} has {run.repeated_lines:,} repeated lines, which count once."
    if not run.complete:
        yield f"{run.folder} lacks some of its points. Run its command again."
    for label, cause in run.manifest.left_out.items():
        yield f"{label} is left out: {cause}"
    yield from _unavailable(run)
    yield from _limit_warnings(run)
    if off := [point for point in run.points if _controls_off(run, point)]:
        read = " and ".join(f"{control.read:.1f}" for control in controls(off[0]))
        remedy = "Do not trust these counts; try another QEMU."
        yield (
            f"the controls were off in {len(off)} of {len(run.points)} boots: chains of 256 and "
            f"512 instructions read {read} {run.manifest.engine.unit}. "
            + (_likely_cause(run) if run.manifest.engine.timed else remedy)
        )
    if run.manifest.engine.timed:
        yield from _timing_warnings(run)
        yield from _scaling_warnings(run)
    if off := [point for point in run.points if _memory_off(point)]:
        yield (
            f"memory is over {_MEMINFO_TOLERANCE:.0%} from the change in /proc/meminfo for "
            f"{off[0].point_name}. Something else allocated meanwhile: use a lab that boots."
        )
