"""Whether the estimate judges a trade-off as the clock does. Run `python -m benchmarks.trades`."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from kbench.host import paths

_PATCH = Path(__file__).with_name("trades.patch")
# In the order of the patch, from its number 1.
_TRADES = (
    *("4 fences", "1 fence", "4 random branches", "1 random branch", "8 divisions"),
    *("2 divisions", "8 atomic additions", "2 atomic additions"),
    *("2 loads from 16 MiB", "1 load from 256 KiB"),
)


def _changes(engine: str, folder: Path) -> dict[tuple[str, str], dict[str, Any]]:
    """Measure every trade beside number 0, and return the changes by kernel and metric."""
    kbench = [sys.executable, "-m", "kbench"]
    run = [*kbench, "run", "ipv4-full", "--sizes=1000", f"--engine={engine}", f"-o{folder}"]
    for number in range(1 + len(_TRADES)):
        run += ["--kernel", f"patch={_PATCH},append=trade={number},label={number}"]
    subprocess.run(run, check=True, stdout=subprocess.DEVNULL)
    compare = [*kbench, "compare", str(folder), "--format=json"]
    verdict = json.loads(subprocess.run(compare, check=False, stdout=subprocess.PIPE).stdout)
    return {(change["kernel"], change["metric"]): change for change in verdict["changes"]}


def main() -> None:
    with paths.scratch() as folder:
        counted, timed = (_changes(engine, folder / engine) for engine in ("icount", "uml"))
    print("| In their place | Instructions | Estimate | Time on `uml` | Same sign |")
    print("|---|--:|--:|--:|---|")
    for number, name in enumerate(_TRADES, 1):
        instructions, estimate = (
            counted[str(number), metric]["difference"]
            for metric in ("lookup_mean", "lookup_estimate")
        )
        time = timed[str(number), "lookup"]
        agrees = "Yes" if estimate * time["difference"] > 0 else "No"
        agrees = agrees if time["verdict"] in ("slower", "faster") else "The time is too close"
        figures = f"{instructions:+.0f} | {estimate:+.0f} points | {time['difference']:+.1f} ns"
        print(f"| {name} | {figures} | {agrees} |")


if __name__ == "__main__":
    main()
