"""The commands `show`, `plot` and `report`, which read stored results."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kbench import ui
from kbench.cli import options
from kbench.errors import InputError, LabError
from kbench.host import packages, paths

if TYPE_CHECKING:
    from kbench.report.graphs import datasets
    from kbench.report.router_page.capacity import Router
    from kbench.results.store import Run

ROUTER_CPUS = 32
_RATE, _PACKET_BYTES = "10G", 64
_REPORT_COLUMNS = 200


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def load(folder: Path, for_verdict: bool = False) -> "Run":
    """Read a run's folder, and warn of anything that makes its figures doubtful, such as noise.

    With `for_verdict` the run may have no point, as when a patch does not build.
    """
    from kbench.results import checks, store

    run = store.read(folder, for_verdict)
    for warning in checks.warnings(run) if run.points else ():
        ui.warn(warning)
    return run


def _for_plotting(run: "Run") -> "datasets.Run":
    from kbench.judge import compare
    from kbench.report.graphs import datasets
    from kbench.results import summary

    if any(point.tree for point in run.points) and (needs := packages.missing(["tree"])):
        raise LabError(f"drawing the trees of {run.folder} needs Graphviz", packages.remedy(needs))
    rows = summary.rows(run)
    threshold = compare.DEFAULT_THRESHOLD_PERCENT / 100
    changes = compare.within(run, threshold, rows).changes if len(run.kernels) > 1 else []
    return datasets.Run(run.manifest, rows, changes)


def draw(runs: list["Run"]) -> list[Path]:
    """Draw the runs' graphs into plots/ in the first run's folder, and return their files."""
    from kbench_plot import draw

    return draw.save([_for_plotting(run) for run in runs], runs[0].folder / "plots")


def write_report(runs: list["Run"], router: "Router | None" = None) -> Path:
    """Write report.html into the first run's folder, and return its path."""
    from kbench.report.router_page import capacity
    from kbench.report.terminal import show, tables
    from kbench.report.wording import captions
    from kbench.results import checks
    from kbench.results.rows import by
    from kbench_plot import page

    router = router or capacity.Router.parse(ROUTER_CPUS, _RATE, _PACKET_BYTES)
    plotted = list(map(_for_plotting, runs))
    listed = []
    for run, summed in zip(runs, plotted, strict=True):
        notes = [*captions.routers(run.manifest), captions.engine(run.manifest)]
        notes += show.footnotes(run, router.cores)
        for label, rows in by(summed.rows, "kernel").items():
            of_kernel = list(tables.tables(rows, router.cores, _REPORT_COLUMNS))
            listed.append(page.Listing(f"{run.folder.resolve().name}, {label}", of_kernel, notes))
    warnings = [
        f"{run.folder.resolve().name}: {warning}" if len(runs) > 1 else warning
        for run in runs
        for warning in checks.warnings(run)
    ]
    target = runs[0].folder / "report.html"
    paths.require_own(target, page.is_own)
    with paths.staged(target) as partial:
        html = page.page(plotted, listed, warnings, router)
        partial.write_text(html, "utf-8", errors="replace")
    return target


def show(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that holds the results.")],
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TABLE,
    cpus: Annotated[
        int, Option(min=1, help="Also estimate the table's memory on a router with this many CPUs.")
    ] = ROUTER_CPUS,
) -> None:
    """Print a run's results."""
    from kbench.report.terminal import show

    run = load(folder)
    if form == Format.TABLE:
        show.as_table(run, cpus)
    else:
        (show.as_csv if form == Format.CSV else show.as_json)(run)


def plot(
    folders: options.Folders,
    graph: Annotated[
        str,
        Option(
            metavar="NAME,...",
            help="Draw only these graphs, such as ipv4-lookup or '*-memory'.",
            show_default=False,
        ),
    ] = "",
    series: Annotated[
        str,
        Option(
            metavar="WORD,...",
            help="Draw only these scenarios, families, tables, kernels, functions, "
            "patterns or settings, such as ipv4-full,ipv4-32,density=1.",
            show_default=False,
        ),
    ] = "",
    size: Annotated[
        str,
        Option(
            metavar="WxH",
            help="The size of each graph in inches, without its caption. The default is 8x4.6.",
            show_default=False,
        ),
    ] = "",
    forms: Annotated[
        str, Option("--format", metavar="NAME,...", help="Write any of svg, png and pdf.")
    ] = "svg,png",
    style: Annotated[
        str, Option(metavar="NAME|FILE", help="Draw in light, dark, or a matplotlib style.")
    ] = "light",
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="DIR",
            help="The folder for the graphs. The default is plots/ in the first run's folder.",
        ),
    ] = None,
) -> None:
    """Draw the graphs of one run or of several. Each graph's data is written beside it, as CSV."""
    from kbench_plot import draw
    from kbench_plot.choice import Choice

    choice = Choice.parse(graph, series, forms, style, size)
    runs = [_for_plotting(load(folder)) for folder in folders]
    for path in draw.save(runs, output or folders[0] / "plots", choice):
        print(path)


def report(
    folders: options.Folders,
    cores: Annotated[
        int, Option(metavar="N", min=1, help="How many cores your router has.")
    ] = ROUTER_CPUS,
    rate: Annotated[
        str, Option("--rate", metavar="RATE", help="The bits a second that it must forward.")
    ] = _RATE,
    packet_size: Annotated[
        int, Option(metavar="BYTES", min=64, max=65535, help="The mean size of its frames.")
    ] = _PACKET_BYTES,
) -> None:
    """Write one HTML page of results, graphs and method, as report.html in the first DIR."""
    from kbench.report.router_page import capacity
    from kbench.results import checks
    from kbench.results.records import LIVE

    router = capacity.Router.parse(cores, rate, packet_size)
    runs = [load(folder) for folder in folders]
    timed = runs[0].manifest.engine.timed and any(checks.values_of(runs[0], "packet"))
    timed = timed or any(point.scenario == LIVE for point in runs[0].points)
    if (rate, packet_size) != (_RATE, _PACKET_BYTES) and not timed:
        cause = f"--rate and --packet-size need timed packets, and {folders[0]} has none"
        raise InputError(cause, "Measure `forwarding`, or --function packet, on uml, kvm or host.")
    print(write_report(runs, router))
