"""Commands that read stored runs: show, plot and report."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kbench import packages, paths, ui
from kbench.cli import options
from kbench.errors import LabError

if TYPE_CHECKING:
    from kbench.results.store import Run
    from kbench_plot import data

ROUTER_CPUS = 32
_REPORT_COLUMNS = 200


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def load(folder: Path) -> "Run":
    """Nobody reads a run without hearing what is doubtful about it."""
    from kbench.results import checks, store

    run = store.read(folder)
    for warning in checks.warnings(run):
        ui.warn(warning)
    return run


def _for_plotting(run: "Run") -> "data.Run":
    from kbench.judge import compare
    from kbench.results import summary
    from kbench_plot import data

    if any(point.tree for point in run.points) and (needs := packages.missing(["tree"])):
        raise LabError(f"drawing the trees of {run.folder} needs Graphviz", packages.remedy(needs))
    rows = summary.rows(run)
    threshold = compare.DEFAULT_THRESHOLD_PERCENT / 100
    changes = compare.within(run, threshold, rows).changes if len(run.kernels) > 1 else []
    return data.Run(run.manifest, rows, changes)


def draw(runs: list["Run"]) -> None:
    from kbench_plot import draw

    for path in draw.save([_for_plotting(run) for run in runs], runs[0].folder / "plots"):
        print(path)


def show(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run's folder.")],
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TABLE,
    cpus: Annotated[
        int, Option(min=1, help="Project the table's memory to this many CPUs.")
    ] = ROUTER_CPUS,
) -> None:
    """Print a run's results."""
    from kbench.present import show

    run = load(folder)
    if form == Format.TABLE:
        show.as_table(run, cpus)
    else:
        (show.as_csv if form == Format.CSV else show.as_json)(run)


def plot(folders: options.Folders) -> None:
    """Draw runs as SVG and PNG, into the first DIR/plots/."""
    draw([load(folder) for folder in folders])


def report(folders: options.Folders) -> None:
    """Write the first DIR/report.html: the answer, the graphs and the method, in one file."""
    from kbench.present import captions, show, tables
    from kbench.results import checks
    from kbench.results.rows import by
    from kbench_plot import report

    runs = [load(folder) for folder in folders]
    plotted = list(map(_for_plotting, runs))
    listed = [
        report.Listing(
            f"{run.folder.resolve().name}, {label}",
            list(tables.tables(rows, ROUTER_CPUS, _REPORT_COLUMNS)),
            [captions.engine(run.manifest), *show.footnotes(run, ROUTER_CPUS)],
        )
        for run, summed in zip(runs, plotted, strict=True)
        for label, rows in by(summed.rows, "kernel").items()
    ]
    warnings = [
        f"{run.folder.resolve().name}: " * (len(runs) > 1) + warning
        for run in runs
        for warning in checks.warnings(run)
    ]
    target = folders[0] / "report.html"
    with paths.staged(target) as partial:
        page = report.page(plotted, listed, warnings, ROUTER_CPUS)
        partial.write_text(page, "utf-8", errors="replace")
    print(target)
