"""Graphs, the report, and stored runs."""

import csv
import random
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.text import Text
from msgspec.structs import replace as changed

import invented
from invented import plottable
from kbench.report.graphs import datasets
from kbench.report.html_page import headline
from kbench.report.terminal import short_answer, tables
from kbench.report.wording import captions
from kbench.results import store
from kbench.results.records import Params
from kbench.results.rows import pick
from kbench_plot import draw
from running import ROOT, kbench, rows, svg_caption, svg_texts

RUNS = ROOT / "tests/runs"


def first_graph(*plotted):
    _, graph = next(draw.drawings(list(plotted)))
    graph.figure.draw_without_rendering()
    return graph


def labels(axes):
    return [text.get_text() for text in axes.texts]


def lookup_graph(*runs):
    return first_graph(*map(plottable, runs))


def test_the_curve_is_the_data_and_the_caption_names_its_source():
    graph = lookup_graph(invented.run({"mine": [[10], [20], [40]]}))
    axes = graph.figure.axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[1, 10], [11, 20], [102, 40]]
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "Lookup time (ns)")
    assert all(
        words in graph.caption for words in ("Linux 6.12.0 (mine)", "uml on Test CPU", "not SMP")
    )


def test_counts_are_never_called_time():
    graph = lookup_graph(invented.run({"k": [[10], [20]]}, "icount"))
    assert graph.figure.axes[0].get_ylabel() == "Instructions per lookup"


def test_fifty_versions_are_in_order_and_legible_with_their_step_marked():
    versions = [f"{major}.{minor}" for major in (4, 5, 6) for minor in range(16)] + [
        "7.0-rc2",
        "7.0",
    ]
    lookups = {version: [[100 if version < "5" else 80]] for version in versions}
    run = invented.run(lookups, "icount", "history", releases=True)
    plotted = plottable(run)
    random.Random(1).shuffle(plotted.manifest.kernels)
    graph = first_graph(plotted)
    ticks = graph.figure.axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == versions
    assert not any(
        a.overlaps(b) for a, b in combinations([x.get_window_extent() for x in ticks], 2)
    )
    texts = {text.get_text(): text for text in graph.figure.axes[0].texts}
    assert [(name, text.xy) for name, text in texts.items() if "%" in name] == [("-20%", (16, 80))]
    assert texts["4.1"].get_position()[0] == 0.5  # the articles' step, between 4.0 and 4.1


def test_a_step_has_the_colour_of_the_line_that_it_is_seen_on():
    def of(scenario):
        lookups = {"5.10": [[100]], "6.1": [[80]]}
        return plottable(
            invented.run(
                lookups,
                "icount",
                "history",
                releases=True,
                edit=lambda p: p.update(scenario=scenario),
            )
        )

    axes = first_graph(of("ipv4-full"), of("ipv4-32")).figure.axes[0]
    curve, *triangles = axes.lines
    assert [one.get_marker() for one in triangles] == ["v", "v"]
    assert {one.get_color() for one in triangles} == {curve.get_color()}


def test_the_axis_holds_the_shading():
    def edit(point):
        (mad,) = (one for one in point["values"] if one["metric"] == "lookup_mad")
        mad["value"] = 15

    axes = lookup_graph(invented.run({"k": [[20], [40]]}, edit=edit)).figure.axes[0]
    assert 55 < axes.get_ylim()[1] < 60


def test_runs_of_different_days_share_a_graph_that_says_so():
    first = invented.run({"5.10": [[10]]}, kind="history", releases=True)
    second = invented.run({"5.9": [[20]]}, kind="history", releases=True, started="2026-02-02T00")
    graph = lookup_graph(first, second)
    assert graph.figure.axes[0].lines[0].get_ydata().tolist() == [20, 10]
    assert "different days (2026-01-01, 2026-02-02)" in graph.caption


def _stored_graphs(name):
    return {graph.name: graph for _, graph in draw.drawings([plottable(store.read(RUNS / name))])}


def test_the_articles_graphs_have_their_axes_and_their_memory():
    graphs = _stored_graphs("articles")
    for name in (
        f"ipv{v}-{kind}" for v in "46" for kind in ("lookup", "nodes", "insertion", "memory")
    ):
        scales = {(axes.get_xscale(), axes.get_yscale()) for axes in graphs[name].figure.axes}
        assert scales == {("log", "linear")}, name
    assert {row.metric for row in graphs["ipv4-memory"].rows} == {"trie_size"}
    of = {"scenario": "ipv6-full", "routes": "40000"}
    parts = {row["metric"]: row["value"] for row in rows(RUNS / "articles", **of)}
    caches = sum(int(parts[f"memory_after_lookups_{n}"]) for n in ("fib6_node", "ip6_dst_cache"))
    assert graphs["ipv6-memory"].figure.axes[0].lines[0].get_xydata()[-1].tolist() == [
        40_000,
        caches / 2**20,
    ]

    log, linear, close = (
        graphs[f"ipv4-rules{view}"].figure.axes[0] for view in ("", "-linear", "-first")
    )
    assert (log.get_xscale(), linear.get_xscale()) == ("symlog", "linear")
    none, one = linear.lines[0].get_ydata()[:2]
    assert labels(close) == [f"first rule: {one - none:+.0f} ns (one boot)"]


def test_densities_are_a_band_with_its_extremes_named_and_memory_is_for_each_route():
    graphs = _stored_graphs("full")
    axes = graphs["ipv4-lookup"].figure.axes[0]
    assert sorted(labels(axes)) == [
        "/32s, density 0.001",
        "/32s, density 1",
        "full view (synthetic)",
    ]
    assert len(axes.lines) == 3
    assert "A band spans the densities 1, 0.1 and 0.001" in graphs["ipv4-lookup"].caption
    assert 100 < graphs["ipv4-memory"].figure.axes[0].get_ylim()[1] < 1000


def test_no_label_lies_on_another_or_in_the_plot_or_outside_the_picture():
    labelled = set()
    for name, graph in _stored_graphs("full").items():
        axes = graph.figure.axes[0]
        if axes.patches or not name.startswith("ipv6"):
            continue
        graph.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in axes.texts]
        assert not any(a.overlaps(b) for a, b in combinations([*boxes, axes.bbox], 2)), name
        assert all(box.x1 <= graph.figure.bbox.x1 for box in boxes), name
        if boxes:
            labelled.add(name)
    assert {"ipv6-lookup", "ipv6-memory"} <= labelled


def test_a_mark_shows_where_the_table_outgrows_each_cache():
    def edit(point):
        point["values"].append(
            invented.value("memory_after_lookups", point["routes"] << 10, "bytes")
        )

    machine = invented.MACHINE | {"invariant_tsc": True, "caches": {"L1": 32 << 10, "L3": 1 << 30}}
    axes = lookup_graph(
        invented.run({"k": [[10], [20], [40]]}, machine=machine, edit=edit)
    ).figure.axes[0]
    assert labels(axes)[1:] == ["L1, 32 KiB"]
    assert axes.lines[1].get_xdata() == pytest.approx([32, 32])


def test_a_label_stays_text_in_files_pages_and_spreadsheets(tmp_path):
    label = "=cmd|$x^$ ../--><script>alert(1)</script>[red]"
    invented.stored(tmp_path, {label: [[10], [20]], "b": [[10], [20]]}, command=label)
    kbench("plot", tmp_path)
    kbench("report", tmp_path)
    pages = [tmp_path / "report.html", *tmp_path.glob("plots/*.svg")]
    assert len(pages) > 5
    assert not any("<script" in page.read_text() for page in pages)
    assert "<svg" in pages[0].read_text()
    assert rows(tmp_path)[0]["kernel"] == f"'{label}"
    assert label in kbench("show", tmp_path).stdout


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("manifest.json", "{", "damaged"),
        ("manifest.json", '{"format": 99}', "Upgrade"),
        ("points.jsonl", "[]\n", "line 1"),
        ("points.jsonl", "", "no finished point"),
    ],
)
def test_a_damaged_run_is_refused(tmp_path, file, text, cause):
    invented.stored(tmp_path, {"k": [[10]]})
    (tmp_path / file).write_text(text)
    assert cause in kbench("show", tmp_path, status=2).stderr


def _levels_run(name="levels", **manifest):
    """A stored run's `levels`, under any name."""
    run = plottable(store.read(RUNS / "full"))
    manifest = changed(run.manifest, **manifest)
    renamed = [
        changed(r, scenario=name, manifest=manifest) for r in pick(run.rows, scenario="levels")
    ]
    return replace(run, manifest=manifest, rows=renamed)


def test_ipv6_is_set_against_ipv4_whichever_was_measured_first():
    run = _levels_run()
    v4, v6 = (
        pick(run.rows, metric="lookup", routes=1000, function=name)[0].value
        for name in ("fib_lookup", "fib6_lookup")
    )
    first, second = (
        labels(first_graph(replace(run, rows=run.rows[::way])).figure.axes[0]) for way in (1, -1)
    )
    assert f"{v6:.1f}  ({v6 / v4:.1f} times IPv4)" in first
    assert first == second


def test_sizes_that_a_scenarios_own_graph_leaves_out_are_drawn_as_curves():
    def drawn(run):
        return {graph.name: graph.caption for _, graph in draw.drawings([run])}

    run = _levels_run("mine", own_scenarios=["mine"])
    assert list(drawn(run)) == ["levels-mine"]
    more = [changed(row, routes=10) for row in run.rows if row.routes == 1000]
    captions = drawn(
        replace(run, rows=[changed(row, params=Params(rules=9)) for row in more + run.rows])
    )
    assert {"ipv4-lookup", "ipv6-lookup"} <= captions.keys()
    assert "Scenario: mine, synthetic, rules 9." in captions["levels-mine"]


def _users_run(*cases, sizes=3):
    """Invented scenarios of a user's: each a name, its params and its function."""
    run = plottable(
        invented.run({"k": [[10], [20], [30]][:sizes]}, own_scenarios=[case[0] for case in cases])
    )
    users_rows = [
        changed(row, scenario=name, params=Params.parse(params), function=row.function and function)
        for name, params, function in cases
        for row in run.rows
        if row.metric != "control"
    ]
    return replace(run, rows=users_rows)


def test_series_that_coincide_are_one_line_which_names_them_and_no_other():
    graph = first_graph(
        _users_run(("a", "", "fib_lookup"), ("b", "", "fib_lookup"), ("c", "", "other"))
    )
    assert labels(graph.figure.axes[0]) == ["a (synthetic)\n= b (synthetic)"]
    assert len(graph.figure.axes[0].lines) == 1
    assert "Series that coincide are drawn as one" in graph.caption


def test_a_users_scenario_gets_bars_of_its_cases():
    run = _users_run(*(("mine", f"paths={n} vrfs=4", "fib_lookup") for n in (1, 2)), sizes=1)
    graphs = {graph.name: graph for _, graph in draw.drawings([run])}
    assert list(graphs) == ["ipv4-lookup", "ipv4-memory"]
    axes = graphs["ipv4-lookup"].figure.axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()] == ["paths 1", "paths 2"]
    assert [bar.get_width() for bar in axes.patches] == [10, 10]
    assert "Scenario: mine, synthetic, vrfs 4." in graphs["ipv4-lookup"].caption


def test_a_long_label_leaves_the_plot_its_room():
    params = "gateways=16 in_vrf=yes objects=yes paths=2 vrf_by=l3mdev vrf_routes=10000 vrfs=8"
    assert (
        first_graph(_users_run(("router", params, "fib_lookup")))
        .figure.axes[0]
        .get_position()
        .width
        > 0.6
    )


def test_the_answer_has_each_of_a_users_cases_or_says_how_many_there_are():
    def subjects(count):
        run = _users_run(*(("mine", f"gateways={n + 1}", "fib_lookup") for n in range(count)))
        return [card.subject for card in headline.cards(datasets.merged([run])[0], 32)]

    assert subjects(2) == [f"mine (IPv4, synthetic, gateways {n})" for n in (1, 2)]
    assert ["one of 5 cases" in subject for subject in subjects(5)] == [True] * 4


def test_a_caption_has_two_lines_and_the_rest_is_in_the_files_metadata(tmp_path):
    kbench(
        "plot",
        ROOT / "results/reference/articles-ris-2026",
        "--graph",
        "ipv6-lookup",
        "-o",
        tmp_path,
    )
    texts = svg_texts(tmp_path / "ipv6-lookup.svg")
    first = next(n for n, text in enumerate(texts) if text.startswith("Routes: ris-2026"))
    assert texts[first + 1].startswith("Linux 6.12.122 (debian:6.12). Engine: uml on ")
    assert texts[first + 2].startswith("IPv6: lookup time")
    assert "stays in a few short prefixes" in " ".join(texts)
    assert "Routes in the table, log scale" in texts
    assert "minimal config" in svg_caption(tmp_path / "ipv6-lookup.svg")


@pytest.mark.parametrize(
    ("run", "graph", "words"),
    [
        ("articles-ris-2026", "ipv4-rules", "1,000 routes (ris-2026.txt.gz)"),
        ("full", "ipv6-ecmp-insertion", "10,000 routes (synthetic)"),
        ("parallel", "ipv6-cores", "A dotted line is one core's rate"),
        ("parallel", "ipv6-cores-lookup", "A dash marks each core's own median"),
    ],
)
@pytest.mark.lengthy
def test_a_graph_says_itself_what_its_axes_do_not(tmp_path, run, graph, words):
    kbench("plot", ROOT / "results/reference" / run, "--graph", graph, "-o", tmp_path)
    assert words in " ".join(svg_texts(tmp_path / f"{graph}.svg"))


def test_a_time_for_each_route_is_not_drawn_where_one_system_call_is_most_of_it(tmp_path):
    kbench(
        "plot",
        ROOT / "results/reference/quick-ris-2026",
        "--graph",
        "ipv4-insertion",
        "-o",
        tmp_path,
    )
    drawn = csv.DictReader((tmp_path / "ipv4-insertion.csv").read_text().splitlines())
    assert min(int(row["routes"]) for row in drawn) == 1000


@pytest.mark.parametrize(("boots", "arrowheads"), [([90, 100, 110], 0), ([50, 100, 200], 1)])
def test_the_frame_holds_a_whisker_unless_that_would_flatten_the_curve(boots, arrowheads):
    run = invented.plottable(invented.run({"k": [[20, 20, 20], boots]}))
    found = {drawing.name: drawing for _, drawing in draw.drawings([run])}
    (axes,) = found["ipv4-lookup"].figure.axes
    assert [line.get_marker() for line in axes.lines].count("^") == arrowheads
    assert axes.get_ylim()[1] < 160


def test_the_labels_of_two_logarithmic_panels_stay_apart():
    run = invented.plottable(store.read(ROOT / "results/reference/full"))
    steep = [
        changed(row, value=row.routes**2 / 1e9, interval=None) if row.unit == "s" else row
        for row in run.rows
    ]
    drawn = draw.drawings([replace(run, rows=steep)])
    graph = next(one for _, one in drawn if one.name == "ipv4-dump-delete")
    graph.render("png")
    graph.figure.draw_without_rendering()  # at the figure's own resolution, as the extents are
    upper, lower = (axes.yaxis.label for axes in graph.figure.axes)
    assert all(label.get_text().endswith("log scale") for label in (upper, lower))
    assert not upper.get_window_extent().overlaps(lower.get_window_extent())


def test_one_history_breaks_its_lines_where_the_build_changes():
    folders = (ROOT / f"results/reference/history-{name}" for name in ("articles", "icount"))
    runs = [invented.plottable(store.read(folder)) for folder in folders]
    found = {drawing.name: drawing for _, drawing in draw.drawings(runs)}
    (axes,) = found["ipv4-history-lookup-random"].figure.axes
    versions = [label.get_text() for label in axes.get_xticklabels()]
    assert (versions[0], versions[-1], versions.count("6.12")) == ("2.6.39.4", "7.3", 1)
    assert np.flatnonzero(np.isnan(axes.lines[0].get_xdata())).tolist() == [versions.index("5.10")]
    assert not [line for line in axes.lines if list(line.get_xdata()) == [versions.index("5.10")]]
    (memory,) = found["ipv4-history-memory"].figure.axes
    assert [label.get_text() for label in memory.get_xticklabels()] == versions[-5:]


def test_a_first_run_ends_with_a_short_answer_beside_the_articles():
    answer = short_answer.text(store.read(ROOT / "results/reference/quick-ris-2026"))
    assert len(answer.splitlines()) < 20
    assert re.search(r"IPv4 routes +1,042,325 \(ris-2026.txt.gz\) +500,000", answer)
    assert re.search(r"lookup, random +[\d,.]+ ns \([\d,.]+ to [\d,.]+\) +450 ns", answer)


@pytest.mark.parametrize(("table", "named"), [("edge", ""), ("ris", "ris routes, ")])
def test_a_tables_heading_gives_a_routers_name_once(table, named):
    lookups = pick(_levels_run("edge").rows, function="fib_lookup", pattern="random")
    first, *_ = tables.tables([changed(row, table=table) for row in lookups], 1, 200)
    assert first.caption == f"edge, IPv4, {named}fib_lookup(), random destinations"
    detail = "IPv4, ris" if named else "IPv4"
    assert captions.route_set(changed(lookups[0], table=table)) == f"edge ({detail})"
