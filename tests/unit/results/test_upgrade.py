"""What earlier releases stored is read as today's records."""

import pytest

import invented
from kbench.report.graphs import datasets
from kbench.report.router_page import capacity
from kbench.results import store, summary
from kbench.results.records import LIVE
from running import ROOT

ONE_BOOT = {"a": [[100]]}


def test_a_run_without_levels_has_those_of_the_articles_functions():
    folder = ROOT / "tests/runs/history-icount"
    assert '"levels"' not in (folder / store.MANIFEST).read_text()
    rows = summary.rows(store.read(folder), "lookup")
    assert {(row.family, row.level) for row in rows} == {("ipv6", "output")}


def test_stored_levels_are_kept():
    levels = {"fib_lookup": "input"}
    assert invented.run(ONE_BOOT, levels=levels).manifest.levels == levels


@pytest.mark.parametrize(
    ("stored", "scenario", "sorts"),
    [
        ({}, "ipv4-32", ["history"]),
        ({"suite": "quick"}, "ipv4-32", ["history", ""]),
        ({}, LIVE, ["history", ""]),
    ],
)
def test_a_run_without_a_suite_joins_a_history_unless_it_is_live(stored, scenario, sorts):
    history = invented.run(ONE_BOOT, kind="history")
    other = invented.run(ONE_BOOT, edit=lambda point: point.update(scenario=scenario), **stored)
    merged = datasets.merged(list(map(invented.plottable, [history, other])))
    assert [dataset.sort for dataset in merged] == sorts


@pytest.mark.parametrize(("params", "is_one_way"), [("", True), ("direction=out", False)])
def test_a_snapshots_flows_without_a_direction_had_no_replies(params, is_one_way):
    def edit(point):
        point.update(scenario="edge", params=params)
        of = {"function": "netif_receive_skb_list", "pattern": "random"}
        point["values"].append(invented.value("packet", 500, "ns", **of))

    routers = {"edge": {"digest": "d", "holds": [], "has_firewall": True}}
    run = invented.run(ONE_BOOT, edit=edit, routers=routers)
    (dataset,) = datasets.merged([invented.plottable(run)])
    page = capacity.page(dataset, capacity.Router(4, 10, 64))
    assert ("has seen no reply to" in page.assumptions[0]) == is_one_way


def test_a_trace_without_a_count_of_destinations_had_its_hits_timed():
    def edit(point):
        point["values"][0].update(pattern="trace:mine", hits=30, misses=10)

    (row,) = summary.rows(invented.run(ONE_BOOT, edit=edit), "lookup")
    assert row.timed_part == (30, 40)


@pytest.mark.parametrize(("kind", "chose_points"), [("check", True), ("run", False)])
def test_a_check_has_always_chosen_its_points(kind, chose_points):
    assert invented.run(ONE_BOOT, kind=kind).manifest.chose_points == chose_points
