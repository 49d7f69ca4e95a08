"""Invented runs of any size, in the stored format. Nothing in them is a measurement."""

import itertools
import json
import math
import random
from pathlib import Path
from typing import Any

BOOTS = 3

_Document = dict[str, Any]


def _values(routes: int, lookup_ns: float, rng: random.Random) -> list[_Document]:
    lookup = {"function": "fib_lookup", "pattern": "random"}
    figures: list[tuple[str, float, str, dict[str, str]]] = [
        ("lookup", lookup_ns * rng.gauss(1, 0.002), "ns", lookup),
        ("lookup_mad", lookup_ns / 10, "ns", lookup),
        ("control", 256, "ns", {"function": "chain_256"}),
        ("control", 512, "ns", {"function": "chain_512"}),
        ("insert", routes * 2e-6, "s", {}),
        ("nodes", routes // 2, "count", {}),
        ("memory", routes * 128, "bytes", {}),
    ]
    return [
        {"metric": metric, "function": "", "pattern": "", "value": value, "unit": unit} | facts
        for metric, value, unit, facts in figures
    ]


def _kernel(number: int) -> _Document:
    label = f"k{number}"
    names = {"label": label, "key": label, "commit": label, "release": f"6.{number}.0"}
    build = {"compiler": "gcc 12", "changes": [], "config": "minimal", "config_digest": "c"}
    return names | build | {"smp": False}


def write(
    folder: Path,
    sizes: int = 1,
    cases: int = 1,
    kernels: int = 1,
    kind: str = "run",
    params: str = "",
) -> Path:
    """Write a run of each size of each case on each kernel. Each kernel is faster than the last.

    `params` is the template of a case, with its number as {case}, or as {tens} and {units}.
    """
    rng = random.Random(1)
    lines, route_sets = [], {}
    for kernel, case, size in itertools.product(range(kernels), range(cases), range(sizes)):
        routes, tens, units = 1000 + 100 * size, 1 + case // 10, 1 + case % 10
        words = params.format(case=1 + case, tens=tens, units=units)
        route_sets[f"mine ipv4 (synthetic) {words}".strip() + f", {routes:,} routes"] = "r"
        point = {"scenario": "mine", "family": "ipv4", "table": "synthetic", "params": words}
        lookup_ns = (5 * math.log(routes * tens) + 2 * units) * (1 + 0.3 / (1 + kernel))
        lines += [
            point
            | {"routes": routes, "kernel": f"k{kernel}", "boot": boot, "sitting": "s", "time": ""}
            | {"answers_checked": 1, "load": {"others": 0, "steal": 0}}
            | {"values": _values(routes, lookup_ns, rng)}
            for boot in range(BOOTS)
        ]
    machine = {"cpu": "no CPU", "pinned_to": 0, "invariant_tsc": True}
    manifest = {
        "format": 1,
        "kbench": "0",
        "command": "kbench run mine.toml",
        "started": "2026-01-01T00:00:00",
        "kind": kind,
        "engine": {"name": "uml", "unit": "ns", "blind_to": ""},
        "machine": machine | dict.fromkeys(("governor", "boost", "smt")),
        "plan": "p",
        "seed": 1,
        "module": "m",
        "patterns": {},
        "own_scenarios": ["mine"],
        "kernels": list(map(_kernel, range(kernels))),
        "route_sets": route_sets,
        "complete": True,
        "records": len(lines),
    }
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "points.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder
