"""Runs with many cases or kernels. benchmarks/large_runs.py takes their times."""

import csv
import io

import pytest
from matplotlib.collections import LineCollection, PathCollection

from benchmarks import invented_runs
from invented import plottable
from kbench.judge import compare
from kbench.results import store
from kbench.results.rows import pick
from kbench_plot import draw
from running import kbench

ONE_KEY = "vrf_routes={case}"


def lookup_graph(folder):
    """Return the run's first graph, and its lookups from the lowest to the highest."""
    run = plottable(store.read(folder))
    _, graph = next(draw.drawings([run]))
    return graph, sorted(pick(run.rows, metric="lookup"), key=lambda row: row.figure)


def lookups_in_data(graph):
    return [row for row in csv.DictReader(io.StringIO(graph.csv)) if row["metric"] == "lookup"]


def collection(axes, kind):
    return next(found for found in axes.collections if isinstance(found, kind))


def test_many_bars_become_dots_with_bars_for_the_first_the_extremes_and_the_median(tmp_path):
    graph, ranked = lookup_graph(invented_runs.write(tmp_path / "run", cases=101, params=ONE_KEY))
    axes = graph.figure.axes[0]
    dots = collection(axes, PathCollection).get_offsets()[:, 0]
    assert sorted(dots) == [row.figure for row in ranked]
    roles = {"lowest": ranked[0], "median": ranked[50], "highest": ranked[100]}
    assert [text.get_text() for text in axes.get_yticklabels()] == [
        "first: vrf routes 1",
        *(f"{role}: vrf routes {row.params['vrf_routes']}" for role, row in roles.items()),
    ]
    assert [bar.get_width() for bar in axes.patches[1:]] == [row.figure for row in roles.values()]
    assert "Each of the 101 figures is a dot" in graph.caption
    assert "--series" in graph.caption
    assert len(lookups_in_data(graph)) == 101


def test_many_curves_are_all_drawn_and_three_are_named(tmp_path):
    folder = invented_runs.write(tmp_path / "run", sizes=3, cases=25, params=ONE_KEY)
    graph, ranked = lookup_graph(folder)
    axes, ends = graph.figure.axes[0], pick(ranked, routes=1200)
    assert len(collection(axes, LineCollection).get_segments()) == 25
    assert [text.xy for text in axes.texts] == [(1200, ends[n].figure) for n in (0, 12, 24)]
    assert "Of 25 series" in graph.caption
    assert len(lookups_in_data(graph)) == 75


@pytest.mark.lengthy
def test_of_many_kernels_two_get_their_own_graphs_until_others_are_chosen(tmp_path):
    folder = invented_runs.write(tmp_path / "run", sizes=3, kernels=13)

    def plot(*options):
        done = kbench("plot", folder, "--format", "svg", "--graph", "*lookup*", *options)
        return [line.rpartition("-")[2] for line in done.stdout.splitlines()], done.stderr

    drawn, warnings = plot()
    assert drawn == ["k0.svg", "k12.svg"]
    assert "Of 13 kernels, only the first and the last" in warnings
    assert "--series" in warnings
    assert plot("--series", "k4,k5") == (["k4.svg", "k5.svg"], "")
    kbench("report", folder)
    page = (folder / "report.html").read_text()
    assert "Of 13 kernels, only the first and the last" in page
    assert page.count("Every point: ") == 13


@pytest.mark.parametrize(
    ("cases", "params", "pairs"),
    [
        (
            12,
            "gateways={tens} paths={units}",
            [*(("paths=1", f"paths={n}") for n in range(2, 11)), ("gateways=1", "gateways=2")],
        ),
        (2, "gateways={case} paths={case}", [("gateways=1 paths=1", "gateways=2 paths=2")]),
    ],
)
def test_a_case_is_compared_with_the_first_that_differs_in_one_key(tmp_path, cases, params, pairs):
    run = store.read(invented_runs.write(tmp_path / "run", cases=cases, params=params))
    assert [tuple(map(str, pair.cases)) for pair in compare.within(run, 0.01).pairs] == pairs
