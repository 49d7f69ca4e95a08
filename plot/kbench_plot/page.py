"""One self-contained HTML page: the answer, the graphs with their data, the machine, the method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from kbench.report import capacity, captions, claims, figures, findings, headline, totals
from kbench.report.datasets import ARTICLES, Dataset, Run, merged
from kbench.report.tables import Column, Table
from kbench.results import metrics
from kbench.results.records import Manifest
from kbench.results.rows import LOOKUP, POINT, Row, by, columns
from kbench_plot import draw
from kbench_plot.graph import Diagram, Drawing

_SECTIONS = {
    "": "Graphs",
    ARTICLES: "The articles' graphs",
    "profile": "Flame graphs",
    "tree": "Trees",
    "history": "Across kernel versions",
}


@dataclass(frozen=True)
class Listing:
    """Every point of one kernel."""

    title: str
    tables: list[Table]
    notes: list[str]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _cell(row: Row) -> str:
    if row.value is None:
        return figures.cost(row) if row.over else "unavailable"
    bounds = f" [{', '.join(map(_number, row.interval))}]" if row.interval else ""
    return _number(row.figure) + bounds


def _data(rows: list[Row]) -> Table:
    """A line for each point, or for each of its lookups if it has several; a column a metric."""
    several = len(by([row for row in rows if row.function], "function", "pattern")) > 1
    points = by(rows, "kernel", *(LOOKUP if several else POINT))
    lines = []
    for point in points.values():
        first = point[0]
        place = {"kernel": first.kernel} if len(by(rows, "kernel")) > 1 else {}
        place |= {"route set": captions.route_set(first), "routes": f"{first.routes:,}"}
        place |= columns(first, "function", "pattern") if several else {}
        lines.append(place | {f"{row.metric}\n{row.unit}": _cell(row) for row in point})
    headings = list({heading: None for line in lines for heading in line})
    return Table("", [Column(name, [line.get(name, "") for line in lines]) for name in headings])


def _figure(drawing: Drawing) -> dict[str, Any]:
    return {
        "name": drawing.name,
        "title": drawing.title,
        "caption": drawing.caption,
        "commands": list({row.manifest.command: None for row in drawing.rows}),
        "data": _data(drawing.rows),
        "is_diagram": isinstance(drawing, Diagram),
        "svg": drawing.inline(),
    }


def _section(dataset: Dataset, engines: int) -> str:
    name = _SECTIONS.get(dataset.sort, "Variants")
    return f"{name} ({dataset.engine})" if engines > 1 else name


def _machine(manifest: Manifest) -> str:
    machine = manifest.machine
    words = {True: "on", False: "off", None: "unknown"}
    facts = [
        machine.cpu,
        *([f"{machine.cpus} CPUs"] if machine.cpus else []),
        "a virtual machine" if machine.virtual else "bare metal",
        f"governor {machine.governor or 'unknown'}",
        f"boost {words[machine.boost]}",
        f"SMT {words[machine.smt]}",
        f"{'an' if machine.invariant_tsc else 'no'} invariant TSC",
    ]
    return ", ".join(facts) + "."


def is_own(content: bytes) -> bool:
    """Whether a file is a report that kbench wrote."""
    return b"<title>Route lookups, measured with kbench</title>" in content


def page(
    runs: list[Run], listings: list[Listing], warnings: list[str], router: capacity.Router
) -> str:
    datasets, cpus = merged(runs), router.cores
    engines = len({dataset.engine for dataset in datasets})
    sections: dict[str, list[dict[str, Any]]] = {}
    for dataset, drawing in draw.drawings(runs):
        sections.setdefault(_section(dataset, engines), []).append(_figure(drawing))
    then_and_now, sources = claims.table(datasets)
    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return str(
        template.render(
            sizing=capacity.page(datasets[0], router),
            cards=list(headline.cards(datasets[0], cpus)),
            totals=[
                s
                for run in runs
                for s in (*findings.sentences(run.rows), *totals.sentences(run.rows, cpus))
            ],
            warnings=warnings,
            sections=sections,
            claims=then_and_now,
            claim_notes=[claims.METHOD, *(f"[{n}] {text}" for n, text in enumerate(sources, 1))],
            machines=list(dict.fromkeys(_machine(run.manifest) for run in runs)),
            runs=runs,
            engine=captions.engine,
            kernel=captions.kernel,
            listings=listings,
            metrics=dict.fromkeys(
                metrics.find(name)
                for name in sorted(
                    {row.metric for run in runs for row in run.rows}, key=metrics.rank
                )
            ),
        )
    )
