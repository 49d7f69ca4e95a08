"""The QEMU plugin as an instrument: what each function of a lookup does in a model of a CPU."""

import functools
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.errors import LabError
from kbench.host import packages, paths, process
from kbench.instruments import attribution, counts
from kbench.instruments.base import Findings, Instrument, Taken, lookup_value
from kbench.protocol import DROPPED, SYMBOLS
from kbench.results import metrics, parts
from kbench.results.metrics import COUNTERS, Metric
from kbench.results.records import INSTRUCTIONS, Value
from kbench.workloads.lookups import Lookup
from kbench.workloads.registry import OPERATIONS

SOURCE = Path(__file__).with_name("plugin")
CACHE_DEFINES = [f"-D{level}_BYTES={size}" for level, size in metrics.MODEL_CACHES.items()]

_DECIMALS = 3
_V7_SINCE = (11, 0, 50)  # QEMU 11.1, with the snapshots that lead to it
# What reading the clock adds to a batch. An empty one misses only what nothing has used yet.
_OVERHEAD = np.isin(list(COUNTERS), [metrics.COUNTED_INSTRUCTIONS, "lookup_fences"])
_Counts = NDArray[np.float64]  # in the order of COUNTERS


@functools.cache
def _defines() -> tuple[str, ...]:
    """Version 7 of QEMU's plugin interface changed callbacks, which no symbol's name shows."""
    numbers = re.findall(r"\d+", process.output([packages.QEMU, "--version"]))
    interface = ("-DQEMU_PLUGIN_V7",) if tuple(map(int, numbers[:3])) >= _V7_SINCE else ()
    return *interface, *CACHE_DEFINES


def compiler_command(target: Path, source: Path = SOURCE) -> list[str | Path]:
    flags = ["-O2", "-shared", "-fPIC", "-fno-plt", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]
    flags += [f"-iquote{paths.MODULE_SOURCE}", *_defines()]
    return ["gcc", *flags, "-o", target, *sorted(source.glob("*.c")), "-ldl"]


@functools.cache
def digest() -> str:
    files = [*sorted(SOURCE.glob("*.[ch]")), paths.MODULE_SOURCE / "marks.h"]
    return paths.digest(*(file.read_bytes() for file in files), *map(str.encode, _defines()))


def library() -> Path:
    """Compiled on first use."""
    if not (target := paths.cache("plugins", f"{digest()}.so")).exists():
        with paths.staged(target) as partial:
            try:
                process.output(compiler_command(partial))
            except subprocess.CalledProcessError as error:
                remedy = "`kbench doctor` lists missing tools."
                raise LabError(
                    "kbench's QEMU plugin does not build", remedy, error.stderr
                ) from error
    return target


def _stacks(run: counts.Section, batch: int) -> dict[str, _Counts]:
    """Return each stack's counts for one lookup, less those of an empty batch."""
    empty, counted = run.batches
    if not (empty and counted):
        raise LabError("the QEMU plugin saw no lookup", "Please report it, with QEMU's version.")
    found = {}
    for stack, (overhead, amounts) in run.counts.items():
        found[";".join(stack)] = (amounts / counted - overhead * _OVERHEAD / empty) / batch
    return found


def _rounded(amounts: dict[str, float]) -> dict[str, float]:
    rounded = ((name, round(float(amounts[name]), _DECIMALS)) for name in sorted(amounts))
    return {name: amount for name, amount in rounded if amount}


class Model(Instrument):
    artifacts = (SYMBOLS,)
    blind_to = "instruction caches, TLBs, prefetching, and work that overlaps"

    def __init__(self, whole_stacks: bool = False) -> None:
        self._whole_stacks = whole_stacks

    def measures(self, metric: Metric) -> bool:
        counted = metrics.operation_of(metric.name) and not metrics.is_timed(metric.unit)
        return bool(counted) or metrics.of_lookup(metric.name) in (*COUNTERS, metrics.ESTIMATE)

    def plugin(self, folder: Path) -> str:
        words = [str(library()).replace(",", ",,"), f"out={folder}"]
        return ",".join([*words, "profile=on"] if self._whole_stacks else words)

    def _paths(self, run: counts.Section, lookups: int) -> dict[str, object]:
        """Return the fields that say which way the instructions went."""
        calls: dict[str, float] = defaultdict(float)
        for stack, count in run.calls.items() if self._whole_stacks else ():
            calls[stack[-1]] += count / lookups
        blocks = run.blocks(bool, lookups)
        return {"blocks": blocks, "touches": run.touches, "calls": _rounded(calls) or None}

    def _values(self, lookup: Lookup, run: counts.Section, batch: int) -> Iterator[Value]:
        stacks, ways = _stacks(run, batch), self._paths(run, run.batches[1] * batch)
        totals = sum(stacks.values(), np.zeros(len(COUNTERS)))
        for number, name in enumerate(COUNTERS):
            if name == metrics.TRANSFERS and not lookup.has_other_cpus:
                continue
            amounts = {stack: found[number] for stack, found in stacks.items()}
            own: dict[str, float] = defaultdict(float)
            for stack, amount in amounts.items():
                own[stack.rpartition(";")[2]] += amount
            whole = _rounded(amounts) if self._whole_stacks else None
            total = round(float(totals[number]), _DECIMALS)
            facts = ways if name == metrics.COUNTED_INSTRUCTIONS else {}
            yield lookup_value(
                lookup, name, total, "", functions=_rounded(own), stacks=whole, **facts
            )
        if lookup.has_other_cpus:
            mean = round(float(totals[0]), _DECIMALS)
            yield lookup_value(lookup, "lookup_mean", mean, INSTRUCTIONS)
        estimate = totals @ np.array(list(COUNTERS.values()))
        yield lookup_value(lookup, metrics.ESTIMATE, round(float(estimate), 1))
        instructions = {stack: found[0] for stack, found in stacks.items()}
        for part, percent in parts.percents(instructions).items() if self._whole_stacks else ():
            yield lookup_value(lookup, f"share_{part}", round(float(percent), 1))

    def read(self, taken: Taken) -> Findings:
        sections = counts.read(taken.folder)
        runs = [section for section in sections if not section.is_operation]
        made = [(lookup, figures) for lookup, figures in taken.lookups if "median" in figures]
        made = [pair for pair in made if pair[0].function.marked]
        if taken.lookups and DROPPED in taken.lookups[-1][1]:  # only the last may end so
            del runs[len(made) : len(made) + 1]
        if len(runs) != len(made):
            cause = f"the QEMU plugin saw {len(runs)} of the module's {len(made)} runs"
            raise LabError(cause, "Please report it, with QEMU's version.")
        values = [
            value
            for run, (lookup, figures) in zip(runs, made, strict=True)
            for value in self._values(lookup, run, int(figures["batch"]))
        ]
        # A lab that was ended in an operation may have left that one's counts too.
        on_table = (section for section in sections if section.is_operation)
        when_idle = attribution.housekeeping(idle) if (idle := next(on_table, None)) else set()
        for name, cost in taken.readings["operations"].items():
            operation, foreign = OPERATIONS[name], when_idle
            if operation.runs_programs:  # so a control script came first
                foreign = when_idle | attribution.left_by_programs(next(on_table))
            section = next(on_table)
            values += attribution.values(operation, section, foreign, self._whole_stacks)
            # The clock of any other lab also runs while it waits for this machine's files.
            if jiffy := taken.readings["jiffy"]:
                values += attribution.elapsed(name, section, cost["total"], jiffy)
        return Findings(values)
