"""The two short lines under a graph. The report and the file's metadata have the full one."""

import math
import textwrap

from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.report.wording.figures import some
from kbench.results import metrics
from kbench.results.kernel_releases import version_order
from kbench.results.rows import Row, by

_SCAN = (
    "The sweep of scan stays in a few short prefixes, so a full view reads far faster than under "
    "real traffic, in IPv6 above all."
)


def warning(rows: list[Row]) -> str:
    """Return a warning if the graph has times of a scan over a full table, or else ""."""
    scanned = (row for row in rows if row.pattern == "scan" and row.scenario.endswith("-full"))
    return _SCAN if any(metrics.is_timed(row.unit) for row in scanned) else ""


def _routes(rows: list[Row]) -> str:
    """Name the tables, with their size if it never varies, since no axis then shows it."""
    if not rows:
        return "No routes"
    tables = some([row.table for row in rows], 2)
    return (
        f"{rows[0].size_words} ({tables})" if len(by(rows, "routes")) == 1 else f"Routes: {tables}"
    )


def _drawn(rows: list[Row]) -> list[str]:
    """Return phrases that say what the graph shows, the most important first."""
    functions = [f"{row.function}()" for row in rows if row.function]
    patterns = [row.pattern for row in rows if row.pattern]
    share = min((row.timed_share for row in rows), default=1)
    boots = min((row.boots for row in rows if metrics.is_timed(row.unit)), default=0)
    if any(row.interval for row in rows):
        spread = f"whiskers: 95% over {min(row.boots for row in rows if row.interval)} boots"
    elif boots:
        spread = "1 boot, no interval" if boots == 1 else f"{boots} boots, no interval"
    else:
        spread = ""
    return [
        _routes([row for row in rows if row.table]),
        f"{math.floor(100 * share)}% of the destinations timed" if share < 0.99 else "",
        f"{some(patterns, 2)} destinations" if patterns else "",
        spread,
        "shading: MAD" if any(row.metric == "lookup_mad" for row in rows) else "",
        some(functions, 1) if len(set(functions)) == 1 else "",
    ]


def _where(dataset: Dataset) -> list[str]:
    """Return a phrase on the kernels and the machine, and one with the dates."""
    releases = sorted({kernel.release for kernel in dataset.kernels}, key=version_order)
    span = " to ".join(dict.fromkeys([*releases[:1], *releases[-1:]]))
    labels = [kernel.label for kernel in dataset.kernels]
    if len(labels) == 1 and labels != releases:
        span += f" ({labels[0]})"
    manifests = dataset.manifests
    counted = "(instructions counted in QEMU, not time)"
    machine = f"on {some([captions.cpu(manifest) for manifest in manifests], 2)}"
    if any(manifest.machine.virtual for manifest in manifests):
        machine += ", in a VM"
    days = sorted({manifest.day for manifest in manifests})
    how = machine if dataset.manifest.engine.timed else counted
    return [
        f"Linux {span}. Engine: {dataset.engine} {how}",
        " to ".join(dict.fromkeys([days[0], days[-1]])),
    ]


def lines(dataset: Dataset, width: int) -> list[str]:
    """Return the caption's lines. Each has its first phrase, and as many more as fit in `width`."""
    found = []
    for first, *others in (_drawn(dataset.rows), _where(dataset)):
        for phrase in filter(None, others):
            if len(f"{first}; {phrase}.") <= width:
                first += f"; {phrase}"
        found += textwrap.wrap(captions.printable(f"{first}."), width, break_on_hyphens=False)
    return found
