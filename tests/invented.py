"""Invented runs, for testing statistics and graphs. Nothing here is a measurement."""

import json

from kbench.results import compare, store, summary, verdicts
from kbench_plot import data

ENGINES = {
    "uml": {"name": "uml", "unit": "ns", "blind_to": "huge pages"},
    "icount": {"name": "icount", "unit": "instructions", "blind_to": "caches"},
}
MACHINE = {"cpu": "Test CPU", "pinned_to": 0, "governor": None, "boost": None, "smt": None}


def _kernel(label, release):
    facts = {"label": label, "key": label, "release": release, "commit": f"commit of {label}"}
    return facts | {
        "compiler": "gcc 12",
        "changes": [],
        "smp": False,
        "config": "minimal",
        "config_digest": "c",
    }


def _values(lookup, unit, controls):
    of = {"function": "fib_lookup", "pattern": "random", "unit": unit}
    plain = {"function": "", "pattern": "", "unit": "count", "value": 5}
    others = [
        "depth_avg",
        "depth_max",
        "nodes",
        "insert",
        "memory",
        "base_memory",
        "per_cpu_memory",
    ]
    return [
        {"metric": "lookup", "value": lookup, "resolution": 0.3, **of},
        {"metric": "lookup_mad", "value": lookup / 10, **of},
        *(
            {"metric": "control", **of, "pattern": "", "function": f"chain_{n}", "value": v}
            for n, v in zip((256, 512), controls, strict=True)
        ),
        *({"metric": metric, **plain} for metric in others),
    ]


def run(
    lookups,
    engine="uml",
    kind="run",
    controls=(256, 512),
    others=0.0,
    releases=None,
    table="synthetic",
    **manifest,
):
    """`lookups[label][point][boot]`. Point n has 10 ** (n % 6) + n routes."""
    points = [
        {
            "kernel": label,
            "scenario": "ipv4-32",
            "family": "ipv4",
            "table": table,
            "params": "",
        }
        | {
            "routes": 10 ** (n % 6) + n,
            "boot": boot,
            "sitting": "s",
            "time": "",
            "answers_checked": 1,
        }
        | {
            "load": {"others": others, "steal": 0},
            "values": _values(float(value), ENGINES[engine]["unit"], controls),
        }
        for label, of_kernel in lookups.items()
        for n, of_point in enumerate(of_kernel)
        for boot, value in enumerate(of_point)
    ]
    facts = {
        "format": 1, "kbench": "0", "command": "kbench run", "started": "2026-01-01T00:00:00",
        "kind": kind, "plan": "p", "seed": 1, "module": "m", "patterns": {}, "complete": True,
        "engine": ENGINES[engine], "machine": MACHINE | {"invariant_tsc": True, "virtual": False},
        "kernels": [_kernel(label, label if releases else "6.12.0") for label in lookups],
        "route_sets": {store.point_name(point): "r" for point in points},
    }  # fmt: skip
    return store.Run(None, facts | manifest, points)


def stored(folder, *args, **kwargs):
    made = run(*args, **kwargs)
    folder.mkdir(exist_ok=True)
    (folder / store.MANIFEST).write_text(json.dumps(made.manifest))
    (folder / store.POINTS).write_text("".join(json.dumps(point) + "\n" for point in made.points))
    return folder


def plottable(made):
    changes = verdicts.records(compare.within(made, 0.01)) if len(made.kernels) > 1 else []
    return data.Run(made.manifest, summary.rows(made), changes)
