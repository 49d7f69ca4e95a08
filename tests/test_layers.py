"""Imports go one way, and each layer knows only what docs/architecture.md says."""

import ast
import graphlib
import sys

import pytest

from support import ROOT

# Anything may import these, but the worker. They import only each other.
BASE = {
    "cpus",
    "reaper",
    "download",
    "errors",
    "metrics",
    "operations",
    "packages",
    "paths",
    "process",
    "records",
    "ui",
    "versions",
}
MAY_IMPORT = {
    "worker": set(),
    "routes": set(),
    "readers": {"routes"},
    "scenarios": {"routes", "readers", "worker"},
    "network": {"routes", "scenarios", "worker"},
    "kernel": set(),
    "engines": {"kernel", "worker"},
    "results": {"scenarios"},
    "instruments": {"scenarios", "results", "worker"},
    "measure": {
        *("routes", "readers", "scenarios", "network", "kernel", "engines"),
        *("instruments", "results", "worker"),
    },
    "cluster": {"kernel", "engines", "measure", "results"},
    "judge": {"results"},
    "present": {"results", "judge"},
    "kbench_plot": {"results", "judge", "present"},
}
COMMANDS = ("kbench.cli", "kbench.__main__", "kbench.routes.fit")  # nothing else imports these
STANDARD_LIBRARY_ONLY = ("kbench.worker", "kbench.packages", "kbench.reaper")


def _imports():
    modules = {
        ".".join(path.relative_to(ROOT / top).with_suffix("").parts).removesuffix(".__init__"): path
        for top in ("scripts", "plot")
        for path in (ROOT / top).rglob("*.py")
    }
    graph = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parts = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {part if part in modules else node.module for part in parts}
    return graph


def _layer(module):
    return module.removeprefix("kbench.").split(".")[0]


def allowed(importer, imported):
    if imported.split(".")[0] in sys.stdlib_module_names:
        return True
    if importer.startswith(STANDARD_LIBRARY_ONLY):
        return _layer(imported) == _layer(importer)
    if not imported.startswith("kbench") or importer.startswith(COMMANDS):
        return True
    own = _layer(importer)
    known = BASE | {own} | (set() if own in BASE else MAY_IMPORT[own])
    return _layer(imported) in known and not imported.startswith(COMMANDS)


def test_neither_modules_nor_layers_form_a_cycle():
    assert "kbench.worker.main" in graphlib.TopologicalSorter(_imports()).static_order()
    assert "kbench_plot" in graphlib.TopologicalSorter(MAY_IMPORT).static_order()


def test_every_import_keeps_to_the_layers():
    pairs = [(name, other) for name, imported in _imports().items() for other in imported]
    assert [pair for pair in pairs if not allowed(*pair)] == []


@pytest.mark.parametrize(
    ("importer", "imported"),
    [
        ("kbench.results.store", "kbench_plot.data"),
        ("kbench_plot.draw", "kbench.measure.job"),
        ("kbench.engines.uml", "kbench.routes.lpm"),
        ("kbench.instruments.perf", "kbench.engines.base"),
        ("kbench.metrics", "kbench.engines.base"),
        ("kbench.judge.compare", "kbench.cli.options"),
        ("kbench.worker.main", "numpy"),
        ("kbench.worker.main", "kbench.errors"),
    ],
)
def test_a_wrong_import_would_be_seen_in_either_direction(importer, imported):
    assert not allowed(importer, imported)
