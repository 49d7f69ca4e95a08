"""One self-contained HTML page: the answer, the graphs with their data, the machine, the method."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from kbench.report.graphs.datasets import ARTICLES, Dataset, Run, merged
from kbench.report.html_page import claims, headline
from kbench.report.router_page import capacity
from kbench.report.terminal import tables
from kbench.report.wording import captions, findings, totals
from kbench.results import metrics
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
    tables: list[tables.Table]
    notes: list[str]


def _figure(drawing: Drawing) -> dict[str, Any]:
    return {
        "name": drawing.name,
        "title": drawing.title,
        "caption": drawing.caption,
        "commands": list({row.manifest.command: None for row in drawing.rows}),
        "data": tables.of_graph(drawing.rows),
        "is_diagram": isinstance(drawing, Diagram),
        "svg": drawing.inline(),
    }


def _section(dataset: Dataset, engines: int) -> str:
    name = _SECTIONS.get(dataset.sort, "Variants")
    return f"{name} ({dataset.engine})" if engines > 1 else name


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
    apart = [line for line in then_and_now if line.verdict == claims.HARDWARE]
    judged = [line for line in then_and_now if line not in apart]
    claim_tables = [judged] if then_and_now else []
    if apart:
        claim_tables.append(apart)
    names = sorted({row.metric for run in runs for row in run.rows}, key=metrics.rank)
    sentences = [[*findings.sentences(run.rows), *totals.sentences(run.rows, cpus)] for run in runs]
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
            totals=[sentence for of_run in sentences for sentence in of_run],
            left_out=list(draw.left_out(datasets)),
            warnings=warnings,
            sections=sections,
            claims=claim_tables,
            claim_notes=[claims.METHOD, *(f"[{n}] {text}" for n, text in enumerate(sources, 1))],
            machines=list(dict.fromkeys(captions.machine(run.manifest) for run in runs)),
            runs=runs,
            engine=captions.engine,
            kernel=captions.kernel,
            listings=listings,
            metrics=dict.fromkeys(map(metrics.find, names)),
        )
    )
