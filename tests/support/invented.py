"""Invented runs, for testing statistics and graphs. Nothing here is a measurement."""

import json
from pathlib import Path

import msgspec

from kbench.judge import compare
from kbench.report.graphs import datasets
from kbench.results import records, store, summary, upgrade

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


def value(metric, figure, unit, **facts):
    return {"metric": metric, "function": "", "pattern": "", "value": figure, "unit": unit} | facts


def _values(lookup, unit, controls):
    of = {"function": "fib_lookup", "pattern": "random"}
    return [
        value("lookup", lookup, unit, resolution=0.3, **of),
        value("lookup_mad", lookup / 10, unit, **of),
        *(
            value("control", read, unit, function=f"chain_{n}")
            for n, read in zip((256, 512), controls, strict=True)
        ),
        *(value(metric, 5, "count") for metric in ("depth_avg", "depth_max", "nodes")),
        *(value(metric, 5, "bytes") for metric in ("memory", "base_memory", "per_cpu_memory")),
    ]


def documents(
    lookups,
    engine="uml",
    kind="run",
    controls=(256, 512),
    others=0.0,
    releases=None,
    table="synthetic",
    edit=lambda point: None,
    **manifest,
):
    """`lookups[label][point][boot]`. Point n has 10 ** (n % 6) + n routes.

    `edit` may change each point, as it would be in the file.
    """
    points = [
        {"kernel": label, "scenario": "ipv4-32", "family": "ipv4", "table": table, "params": ""}
        | {"routes": 10 ** (n % 6) + n, "boot": boot, "sitting": "s", "time": ""}
        | {"answers_checked": 1, "load": {"others": others, "steal": 0}}
        | {"values": _values(float(figure), ENGINES[engine]["unit"], controls)}
        for label, of_kernel in lookups.items()
        for n, of_point in enumerate(of_kernel)
        for boot, figure in enumerate(of_point)
    ]
    for point in points:
        edit(point)
    facts = {
        "format": 1, "kbench": "0", "command": "kbench run", "started": "2026-01-01T00:00:00",
        "kind": kind, "plan": "p", "seed": 1, "module": "m", "patterns": {}, "complete": True,
        "engine": ENGINES[engine], "machine": MACHINE | {"invariant_tsc": True, "virtual": False},
        "kernels": [_kernel(label, label if releases else "6.12.0") for label in lookups],
        "route_sets": {_typed(point, records.PointKey).point_name: "r" for point in points},
    }  # fmt: skip
    return facts | manifest, points


def _typed(document, kind):
    return msgspec.convert(document, kind, dec_hook=records.decode_params)


def typed(manifest, points):
    parts = _typed(manifest, records.Manifest), _typed(points, list[records.Record])
    return store.Run(Path("invented"), *upgrade.upgraded(*parts))


def run(*args, **kwargs):
    return typed(*documents(*args, **kwargs))


def write(folder, manifest, points):
    folder.mkdir(exist_ok=True)
    (folder / store.MANIFEST).write_text(json.dumps(manifest))
    (folder / store.POINTS).write_text("".join(json.dumps(point) + "\n" for point in points))
    return folder


def stored(folder, *args, **kwargs):
    return write(folder, *documents(*args, **kwargs))


def plottable(run):
    rows = summary.rows(run)
    changes = compare.within(run, 0.01, rows).changes if len(run.kernels) > 1 else []
    return datasets.Run(run.manifest, rows, changes)
