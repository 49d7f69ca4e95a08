"""`python -m benchmarks`."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import large_runs, loader, readers
from kbench.scenarios import catalogue

_PARTS = ("loader", "readers", "large-runs")


def _synthetic_full_view(path: Path) -> Path:
    with path.open("w") as file:
        for of in catalogue.named("ipv4-full") + catalogue.named("ipv6-full"):
            file.writelines(catalogue.synthetic(of, catalogue.whole_size(of), 1).text())
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--only", choices=_PARTS)
    parser.add_argument("--routes", type=Path, help="a real table to inject")
    parser.add_argument("--mrt", type=Path, help="a real dump to read as well")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    parts = [args.only] if args.only else _PARTS
    print(f"Linux {platform.release()}. Medians of runs that take turns.")
    with tempfile.TemporaryDirectory(prefix="kbench-") as name:
        scratch = Path(name)
        if "loader" in parts and os.geteuid():
            print("The loader is left out: making namespaces needs root.")
        elif "loader" in parts:
            loader.run(
                args.routes or _synthetic_full_view(scratch / "synthetic.txt"), scratch, args.rounds
            )
        if "readers" in parts:
            readers.run(scratch, args.mrt, args.rounds)
        if "large-runs" in parts:
            large_runs.run(scratch, args.rounds)


main()
