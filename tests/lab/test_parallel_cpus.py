"""Cores, churn and several writers, on CPUs that really run at once."""

import json
import os

import pytest

from running import SMP, kbench, rows, value

pytestmark = [
    pytest.mark.timed,
    pytest.mark.slow,
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parallel")
    options = ["--engine", "uml", "--kernel", SMP, "--sizes", "10000", "--function", "input"]
    kbench("run", "cores", "churn", "life", *options, "--plot", "-o", folder, timeout=1800)
    return folder


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_each_reader_has_a_median_and_the_run_a_rate_and_a_control(run, family):
    found = {row["metric"]: row for row in rows(run, family=family, params="readers=2")}
    assert {name for name in found if "reader" in name} == {"lookup_reader_1", "lookup_reader_2"}
    assert (found["lookup_rate"]["unit"], found["control_scaling"]["unit"]) == ("1/s", "ratio")
    medians = sorted(float(found[f"lookup_reader_{n}"]["value"]) for n in (1, 2))
    assert medians[0] <= float(found["lookup"]["value"]) <= medians[1]


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_churn_times_single_lookups_and_never_passes_its_rate(run, family):
    for rate in (0, 1000, 100_000):
        of = {"family": family, "params": f"churn={rate}"}
        tail = [value(run, metric, **of) for metric in ("lookup", "lookup_p99", "lookup_p999")]
        assert tail == sorted(tail)
        assert bool(rate) <= value(run, "churn_rate", **of) <= rate
    points = map(json.loads, (run / "points.jsonl").read_text().splitlines())
    assert {p["values"][0]["batch"] for p in points if p["scenario"] == "churn"} == {1}


def test_two_writers_load_the_whole_table_and_each_scenario_is_drawn(run):
    one, two = (
        value(run, "nodes", family="ipv6", params=f"order=sorted writers={n}") for n in (1, 2)
    )
    assert one == two
    names = ("cores", "cores-lookup", "churn", "churn-rate", "life", "life-tenths", "replace")
    assert {path.stem for path in run.glob("plots/*.svg")} == {
        f"ipv{v}-{name}" for v in "46" for name in names
    }
