"""How the time of show, compare, plot and report grows with the size of a run."""

import statistics
from pathlib import Path
from typing import Any

from benchmarks import invented_runs, timing

_COMMANDS = ("show", "compare", "plot", "report")
_FACTOR, _MOST_RATIO = 10, 12
# For each thing that grows: the argument that sets it, its smaller count, and the other arguments.
_SHAPES: dict[str, tuple[str, int, dict[str, Any]]] = {
    "sizes on each of 2 kernels": ("sizes", 250, {"kernels": 2}),
    "cases of one key": ("cases", 100, {"params": "vrf_routes={case}"}),
    "cases of two keys": ("cases", 100, {"params": "gateways={tens} paths={units}"}),
    "cases at 3 sizes": ("cases", 100, {"params": "vrf_routes={case}", "sizes": 3}),
    "kernels": ("kernels", 50, {"sizes": 3}),
    "kernels of a history": ("kernels", 50, {"kind": "history"}),
}


def run(scratch: Path, rounds: int) -> None:
    print("\nLarge runs, which are invented. Each time is the CPU time of the whole command.")
    for name, (argument, count, others) in _SHAPES.items():
        folders = []
        for size in (count, _FACTOR * count):
            shape: dict[str, Any] = {**others, argument: size}
            folders.append(invented_runs.write(scratch / f"{size} {name}", **shape))
        print(f"  {name:<28}{count:>9,}{_FACTOR * count:>9,}  ratio")
        for command in _COMMANDS:
            costs = [
                [timing.command(timing.KBENCH, command, folder).cpu_seconds for folder in folders]
                for _ in range(rounds)
            ]
            small, large = map(statistics.median, zip(*costs, strict=True))
            aim = f"{_MOST_RATIO} or less: {'met' if large <= _MOST_RATIO * small else 'MISSED'}"
            times = f"{small:7.1f} s{large:7.1f} s{large / small:7.1f}"
            print(f"    {command:<26}{times}  ({aim})", flush=True)
