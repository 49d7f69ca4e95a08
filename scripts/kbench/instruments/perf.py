"""Sampling a User-mode Linux lab with perf, which sees its kernel as an ordinary process."""

import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from kbench.errors import LabError
from kbench.host import process
from kbench.instruments.base import Findings, Instrument, Taken
from kbench.kernel.symbols import Symbols
from kbench.protocol import SYMBOLS
from kbench.results import metrics, parts
from kbench.results.records import Stacks

LEAST_SAMPLES = 1000

_DATA, _LOG = "perf.data", "perf.log"
_HERTZ = 4999  # in step with no timer
_ROOT, _INTERRUPT = "kb_time_batch", "hard_handler"
_FRAME = re.compile(r"^\.{5} +\d+: ([0-9a-f]{16})$", re.MULTILINE)
_CONTEXT_MARKS = 2**64 - 4096  # from here up, a frame only says user or kernel


@contextmanager
def _recording(folder: Path, pid: int) -> Iterator[None]:
    options = ["--event=cpu-clock:u", f"--freq={_HERTZ}", "--call-graph=fp", "--no-inherit"]
    options += ["--no-buildid", "--no-buildid-cache", f"--pid={pid}", f"--output={folder / _DATA}"]
    with (
        (folder / _LOG).open("wb") as log,
        process.group(["perf", "record", *options], stdout=log, stderr=subprocess.STDOUT),
    ):
        yield


def _stacks(folder: Path, functions: list[str]) -> dict[str, Stacks]:
    """Count each function's samples by stack. Frames are outermost first, joined by `;`.

    The lab timed `functions` in this order, each in a loop of its own.
    """
    try:
        # Only the raw dump leaves addresses as they were.
        dump = process.output(["perf", "script", "--dump-raw-trace", f"--input={folder / _DATA}"])
    except subprocess.CalledProcessError as error:
        remedy = "Run it as root, or: sudo sysctl kernel.perf_event_paranoid=2"
        raise LabError(
            "perf could not sample the lab", remedy, process.tail(folder / _LOG)
        ) from error
    symbols = Symbols((folder / SYMBOLS).read_text())  # perf sees no module inside a process
    loops: dict[str, Counter[str]] = {}
    for sample in dump.split("PERF_RECORD_SAMPLE")[1:]:
        addresses = [a for text in _FRAME.findall(sample) if (a := int(text, 16)) < _CONTEXT_MARKS]
        # A return address may be the first byte of the next function.
        frames = [symbols.at(a - bool(n)).function for n, a in enumerate(addresses)]
        inside = frames[: frames.index(_ROOT)][::-1] if _ROOT in frames else []
        is_lookup = inside and inside[0].startswith("time_") and "chain" not in inside[0]
        if is_lookup and _INTERRUPT not in inside:
            # The cover pass may have left a stray sample, so the last of each gives the order.
            loops[inside[0]] = loops.pop(inside[0], Counter())
            loops[inside[0]][";".join([parts.LOOP, *inside[1:]])] += 1
    timed = [found for found in loops.values() if found.total() >= LEAST_SAMPLES]
    if len(timed) != len(functions):
        cause = f"perf took under {LEAST_SAMPLES:,} samples of a function, too few to share out"
        raise LabError(cause, "Keep CONFIG_FRAME_POINTER=y.", process.tail(folder / _LOG))
    return {name: dict(sorted(f.items())) for name, f in zip(functions, timed, strict=True)}


class Perf(Instrument):
    units, artifacts = ("%",), (SYMBOLS,)

    def watching(self, folder: Path, pid: int) -> AbstractContextManager[object]:
        return _recording(folder, pid)

    def read(self, taken: Taken) -> Findings:
        timed = [lookup for lookup, figures in taken.lookups if "median" in figures]
        stacks = _stacks(taken.folder, [lookup.function.name for lookup in timed])
        values = [
            metrics.value(f"share_{part}", round(percent, 1), function=name, pattern=lookup.pattern)
            for lookup, (name, own) in zip(timed, stacks.items(), strict=True)
            for part, percent in parts.percents(own).items()
        ]
        return Findings(values, {"stacks": stacks})
