"""Imports go one way, and each layer knows only what docs/architecture.md says."""

import ast
import graphlib
import sys
from collections import defaultdict

import pytest

from running import ROOT, command

# From the bottom up. Each may import only those that it names.
MAY_IMPORT = {
    "errors": "",
    "ui": "errors",
    "linux": "protocol",
    "protocol": "",
    "mailbox": "",
    "guest": "linux protocol mailbox",
    "host": "errors ui",
    "routes": "errors ui host",
    "network": "errors ui linux routes",
    "snapshots": "errors linux routes network",
    "workloads": "errors linux protocol routes network snapshots",
    "results": "errors ui host workloads",
    "scenarios": "errors host routes network snapshots workloads results",
    "kernel": "errors ui host results",
    "engines": "errors ui protocol mailbox host kernel",
    "instruments": "errors linux protocol host workloads results scenarios kernel",
    "run": "errors ui linux protocol host routes network snapshots workloads results scenarios "
    "kernel engines instruments judge",
    "this_router": "errors ui linux protocol host routes network snapshots workloads results "
    "scenarios kernel instruments run",
    "judge": "errors workloads results",
    "report": "errors workloads results judge",
    "kbench_plot": "errors ui host workloads results judge report",
}
MAY_IMPORT = {layer: set(others.split()) for layer, others in MAY_IMPORT.items()}
COMMANDS = ("kbench.cli", "kbench.__main__", "kbench.routes.fit")  # nothing else imports these
STANDARD_LIBRARY_ONLY = (
    *("kbench.guest", "kbench.linux", "kbench.protocol", "kbench.mailbox"),
    *("kbench.host.packages", "kbench.host.reaper"),
)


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
    if not imported.startswith("kbench"):
        return not importer.startswith(STANDARD_LIBRARY_ONLY)
    if importer.startswith(COMMANDS):
        return True
    known = {_layer(importer), *MAY_IMPORT[_layer(importer)]}
    return _layer(imported) in known and not imported.startswith(COMMANDS)


def test_neither_modules_nor_layers_form_a_cycle():
    assert "kbench.guest.main" in graphlib.TopologicalSorter(_imports()).static_order()
    assert "kbench_plot" in graphlib.TopologicalSorter(MAY_IMPORT).static_order()


def test_the_parts_of_the_report_form_no_cycle():
    parts = defaultdict(set)
    for name, imported in _imports().items():
        for other in imported:
            if name.startswith("kbench.report.") and other.startswith("kbench.report."):
                importer, needed = name.split(".")[2], other.split(".")[2]
                parts[importer] |= {needed} - {importer}
    assert next(graphlib.TopologicalSorter(parts).static_order()) == "wording"


def test_every_import_keeps_to_the_layers():
    pairs = [(name, other) for name, imported in _imports().items() for other in imported]
    assert {("kbench.run.runner", "kbench.run.schedule"), ("kbench.run.machine", "numpy")} <= {
        *pairs
    }
    assert [pair for pair in pairs if not allowed(*pair)] == []


@pytest.mark.parametrize(
    ("importer", "imported"),
    [
        ("kbench.results.store", "kbench_plot.draw"),
        ("kbench_plot.draw", "kbench.run.job"),
        ("kbench.engines.uml", "kbench.routes.lpm"),
        ("kbench.instruments.perf", "kbench.engines.base"),
        ("kbench.workloads.table", "kbench.engines.base"),
        ("kbench.judge.compare", "kbench.cli.options"),
        ("kbench.guest.main", "numpy"),
        ("kbench.guest.main", "kbench.errors"),
        ("kbench.this_router.live", "kbench.guest.lab"),
        ("kbench.run.runner", "kbench.this_router.live"),
    ],
)
def test_a_wrong_import_would_be_seen_in_either_direction(importer, imported):
    assert not allowed(importer, imported)


def test_stored_runs_are_read_without_the_libraries_that_only_linux_has():
    reading = "import kbench.report.terminal.show, kbench.cli.app, sys"
    command(sys.executable, "-c", f"{reading}; sys.exit('pyroute2' in sys.modules)")
