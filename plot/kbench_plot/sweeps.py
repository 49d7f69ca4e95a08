"""Graphs against one key of a scenario, with a curve for each choice of the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from matplotlib.axes import Axes

from kbench.present import captions
from kbench.results.rows import Row, by, columns, grouped, pick
from kbench_plot import data, style
from kbench_plot.data import Dataset
from kbench_plot.graph import Graph
from kbench_plot.style import Curve


@dataclass(frozen=True)
class _Panel:
    metrics: dict[str, str]  # each with the words that its curves get
    axis: str = ""  # empty for a lookup's cost
    scale: float = 1
    logarithmic: bool = False
    like_x: bool = False  # the y axis has the x axis's scale
    note: str = ""


@dataclass(frozen=True)
class _Sweep:
    key: str
    name: str
    title: str
    axis: str
    panels: list[_Panel]
    note: str = ""
    linear: bool = False


_LOOKUP = _Panel({"lookup": ""})
_INSERT = _Panel({"insert": ""}, "Insertion time (ms)", 1e-3)
_MEMORY = _Panel({"memory": ""}, "Kernel memory (MiB)", 2**20)
_LOOSE_TRIE = (
    "Memory includes the pages that a growing trie leaves half empty: more, the faster it grows. "
)
_ROUTES_ALONE = "Insertion is of the routes alone: next-hop objects are made before it is timed. "
_SWEEPS = [
    _Sweep("vrfs", "vrf", "virtual routers", "Virtual routers", [_LOOKUP, _MEMORY]),
    _Sweep(
        "sources",
        "source",
        "source-specific routes",
        "Sources for each prefix",
        [_LOOKUP, _MEMORY],
    ),
    _Sweep(
        "exceptions",
        "pmtu",
        "path MTU exceptions",
        "Destinations with an exception",
        [_LOOKUP, _MEMORY],
        "Every point times the same destinations, of which more and more have an exception. ",
    ),
    _Sweep("gateways", "gateways", "gateways", "Gateways", [_LOOKUP, _INSERT, _MEMORY]),
    _Sweep("paths", "ecmp", "ECMP", "Paths of each route", [_LOOKUP, _INSERT, _MEMORY]),
    _Sweep(
        "readers",
        "cores",
        "several cores",
        "Readers, one on each core",
        [
            _Panel(
                {"lookup_rate": ""},
                "Million lookups a second, all readers",
                1e6,
                note="Dotted: one reader's rate, multiplied. ",
            ),
            _Panel(
                {"lookup_transfers": ""},
                "Cache lines taken from another CPU, per lookup",
                note="The readers take turns, one lookup each, in a model of their caches. ",
            ),
            _LOOKUP,
        ],
        "Dashes: each core's median. ",
        linear=True,
    ),
    _Sweep(
        "churn",
        "churn",
        "churn",
        "Updates a second, as asked",
        [
            _Panel(
                {"lookup": "median", "lookup_p99": "99th", "lookup_p999": "99.9th"}, "", 1, True
            ),
            _Panel({"churn_rate": ""}, "Updates a second, as reached", like_x=True),
        ],
        "Percentiles of single lookups, while another CPU withdraws and announces routes. ",
    ),
]


def value_of(row: Row, key: str) -> int:
    return int(row.params[key])


def along(curve: Curve, key: str, metric: str) -> tuple[list[int], list[Row]]:
    rows = sorted(pick(curve.rows, metric=metric), key=lambda row: value_of(row, key))
    return [value_of(row, key) for row in rows], rows


def _words(row: Row, key: str) -> tuple[str, ...]:
    return row.scenario, row.table, f"{row.routes:,} routes", *captions.settings(row, key)


def curves(dataset: Dataset, key: str) -> Iterator[tuple[str, str, list[Curve]]]:
    """For each family, function and pattern: a name with {} in it, a note, and the curves.

    A curve's label is what sets it apart, and the note has what they share.
    """
    having = [row for row in dataset.rows if key in row.params]
    for family, of_family in by(having, "family").items():
        for suffix, medians in data.lookups(of_family).items():
            kind = columns(medians[0], "function", "pattern")
            rows = [r for r in of_family if not r.function or columns(r, *kind) == kind]
            sets = grouped(rows, lambda row: _words(row, key))
            sets = {
                words: own
                for words, own in sets.items()
                if len(by(pick(own, metric="lookup"), "params")) > 1
            }
            if not sets:
                continue
            shared = [word for word in next(iter(sets)) if all(word in other for other in sets)]
            found = [
                Curve(", ".join(w for w in words if w not in shared), own, style.look(number))
                for number, (words, own) in enumerate(sets.items())
            ]
            note = f"Scenario: {', '.join(shared)}. Destinations: {medians[0].pattern or 'none'}."
            yield f"{family}-{{}}{suffix.replace('{', '').replace('}', '')}", note, found


def _each_core(axes: Axes, curve: Curve, metric: str) -> list[Row]:
    places, rows = along(curve, "readers", metric)
    colour = curve.look["color"]
    if metric == "lookup_rate" and rows:
        each = rows[0].figure / places[0] / 1e6
        axes.plot(places, [each * n for n in places], ":", color=colour, linewidth=1)
        return []
    if metric != "lookup":
        return []
    cores = [row for row in pick(curve.rows) if row.metric.startswith("lookup_reader_")]
    places = [value_of(row, "readers") for row in cores]
    axes.plot(places, [row.figure for row in cores], "_", color=colour, markersize=16)
    return cores


def _draw_panel(axes: Axes, sweep: _Sweep, panel: _Panel, found: list[Curve]) -> list[Row]:
    drawn, legend = [], []
    for curve in found:
        for number, (metric, words) in enumerate(panel.metrics.items()):
            places, rows = along(curve, sweep.key, metric)
            label = ", ".join(filter(None, [curve.label, words]))
            look = curve.look | (style.dashes(number) if words else {})
            legend.append(replace(curve, label=label, look=look))
            if panel is _LOOKUP:
                drawn += style.band(axes, legend[-1], places, rows)
            else:
                style.line(axes, legend[-1], places, rows, panel.scale)
                drawn += rows
            drawn += _each_core(axes, curve, metric) if sweep.key == "readers" else []
    ticks = sorted({value_of(row, sweep.key) for row in drawn})
    if not sweep.linear:
        axes.set_xscale("symlog", linthresh=min(filter(None, ticks)), linscale=0.5)
        axes.minorticks_off()
    style.sparse_ticks(axes, ticks)
    axes.set(xlabel=sweep.axis, ylabel=panel.axis or style.lookup_label(drawn[0].unit))
    first = axes is axes.figure.axes[0] and any(curve.label for curve in legend)
    style.fit_y(axes, style.legend(axes, legend) if first else 0, logarithmic=panel.logarithmic)
    if panel.like_x:
        axes.set_yscale("symlog", linthresh=min(filter(None, ticks)), linscale=0.5)
        axes.set_yticks(axes.get_xticks(), [label.get_text() for label in axes.get_xticklabels()])
        axes.set_ylim(axes.get_xlim())
        axes.minorticks_off()
    return drawn


def graphs(dataset: Dataset) -> Iterator[Graph]:
    for sweep in _SWEEPS:
        for name, note, found in curves(dataset, sweep.key):
            rows = [row for curve in found for row in curve.rows]
            median = pick(rows, metric="lookup")[0]
            panels = [p for p in sweep.panels if pick(rows, metric=next(iter(p.metrics)))]
            title = f"{captions.family(median.family)}, {sweep.title}: {median.function}()"
            shaded = style.SHADED if _LOOKUP in panels else ""
            loose = _LOOSE_TRIE if _MEMORY in panels and median.family == "ipv4" else ""
            objects = any(row.params.get("objects") for row in rows)
            alone = _ROUTES_ALONE if _INSERT in panels and objects else ""
            notes = "".join(panel.note for panel in panels)
            text = f"{notes}{sweep.note}{alone}{loose}{shaded}{style.whiskers_note(rows)} {note}"
            figure, all_axes = style.canvas(dataset.only(rows), title, text, len(panels))
            drawn = [
                row
                for axes, panel in zip(all_axes, panels, strict=True)
                for row in _draw_panel(axes, sweep, panel, found)
            ]
            yield Graph(name.format(sweep.name), title, drawn, figure)
