"""`kbench run` on User-mode Linux: what it stores, and what survives a failure."""

import json
import os
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest

from kbench.engines.base import Boot
from kbench.engines.uml import Uml
from kbench.errors import KernelError, LabError, WrongAnswer
from kbench.host import process
from kbench.run import plan
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.workloads import steps
from running import KBENCH, kbench, lab, measured, rows, run_scenario, value

PATTERNS = ["scan", "random", "zipf", "repeat", "dependent", "miss"]
RUN = ["run", "--engine", "uml"]

pytestmark = pytest.mark.usefixtures("uml")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Every scenario under every pattern, with a table that has awkward routes in it."""
    folder = tmp_path_factory.mktemp("wide")
    awkward = "192.0.2.0/24 192.0.2.1/32 169.254.1.0/24 127.0.0.0/8 224.0.0.0/4 fe80::/64 ff00::/8"
    lists = (kbench("routes", "list", f"ipv{v}-full", "--size", 3000).stdout for v in "46")
    table = "".join(lists) + awkward.replace(" ", "\n") + "\n"
    (folder / "=table.txt").write_text(table)
    (folder / "trace.txt").write_text("192.0.2.1\n192.0.2.9\n0.0.0.1\n")
    patterns = ",".join([*PATTERNS, f"trace:{folder}/trace.txt"])
    args = ["--routes", folder / "=table.txt", "--sizes", "2000", "--density", "0.1"]
    done = kbench(*RUN, *args, "--pattern", patterns, "--plot", "-o", folder / "run")
    return folder, done


def test_every_scenario_has_every_pattern_and_metric(wide):
    found = rows(wide[0] / "run")
    scenarios = ["ipv4-full", "ipv4-32", "ipv6-full", "ipv6-48", "ipv6-128"]
    assert list(dict.fromkeys(row["scenario"] for row in found)) == scenarios
    for scenario in scenarios:
        of_scenario = [row for row in found if row["scenario"] == scenario]
        assert [row["pattern"] for row in of_scenario if row["metric"] == "lookup"][:6] == PATTERNS
        metrics = {row["metric"]: row for row in of_scenario}
        assert metrics.keys() >= {"depth_avg", "depth_max", "nodes", "insert", "insert_system"}
        assert 100 < float(metrics["memory"]["value"]) / 2000 < 1500
        assert {(row["low"], row["high"], row["boots"]) for row in of_scenario} == {("", "", "1")}
    assert "no figure for trace:trace.txt" in wide[1].stderr


def test_one_route_costs_some_hundreds_of_bytes_and_nothing_is_taken_off(tmp_path):
    found = rows(run_scenario(tmp_path, "sizes = 1"), metric="memory")
    assert [200 < float(row["value"]) < 1000 for row in found] == [True, True]


def test_memory_is_the_sum_of_its_parts_and_ipv6_grows_with_lookups(wide):
    found = {r["metric"]: float(r["value"] or 0) for r in rows(wide[0] / "run", scenario="ipv6-48")}
    parts = [
        size for name, size in found.items() if name.startswith("memory_") and "after" not in name
    ]
    assert sum(parts) == found["memory"]
    assert found["memory_ip6_dst_cache"] == 0
    assert found["memory_after_lookups_ip6_dst_cache"] > 2000 * 100
    assert found["base_memory"] + found["per_cpu_memory"] == found["memory_after_lookups"]


def test_the_manifest_says_what_was_measured(wide):
    manifest = json.loads((wide[0] / "run/manifest.json").read_text())
    (kernel,) = manifest["kernels"]
    assert kernel["release"].startswith("6.12")
    assert "slab_nomerge" in kernel["cmdline"]
    assert manifest["machine"]["tsc_khz"] > 500_000
    assert len(manifest["route_sets"]) == 5
    assert {row["table"] for row in rows(wide[0] / "run")} == {"'=table.txt", "synthetic"}


def test_the_graphs_are_drawn(wide):
    drawn = {path.name for path in (wide[0] / "run/plots").iterdir()}
    kinds = ("lookup", "nodes", "insertion", "memory", "patterns")
    assert drawn >= {
        f"ipv{v}-{kind}.{end}" for v in "46" for kind in kinds for end in ("svg", "png", "csv")
    }


def test_awkward_routes_load_whole_and_a_default_leaves_no_miss(wide, tmp_path):
    table = (wide[0] / "=table.txt").read_text() + "0.0.0.0/0\n::/0\n"
    args = ["--routes", "-", "--sizes", "all", "--pattern", "random,miss", "-o", tmp_path]
    done = kbench(*RUN, "ipv4-full", "ipv6-full", *args, feed=table)
    found = [(r["routes"], r["pattern"]) for r in rows(tmp_path, metric="lookup") if r["value"]]
    assert found == [("3006", "random"), ("3003", "random")]
    assert len(rows(tmp_path, metric="lookup", pattern="miss", value="")) == 2
    assert "no figure for miss" in done.stderr


def test_a_merged_cache_is_unavailable_and_three_boots_give_an_interval(tmp_path):
    args = ["--kernel", "append=slab_merge", "--sizes", "5000", "--repeat", "3", "-o", tmp_path]
    kbench(*RUN, "ipv6-128", *args)
    assert [row["value"] for row in rows(tmp_path, metric="memory_fib6_node")] == [""]
    assert value(tmp_path, "memory") > 5000 * 300
    (row,) = rows(tmp_path, metric="lookup")
    assert float(row["low"]) <= float(row["value"]) <= float(row["high"])
    assert row["boots"] == "3"


def _processes_that_mention(text):
    found = []
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [cmdline.parent.name] if text.encode() in cmdline.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing_behind_and_resumes(tmp_path, signum):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    args = [*RUN, "ipv4-32", "--sizes", "1,10,100,1000", "--density", "1", "--repeat", "2"]
    options = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(scratch)}}

    with process.group([KBENCH, *args], stderr=subprocess.PIPE, **options) as child:
        assert any(b"Round 1 of 2 is done" in line for line in child.stderr)
        while not _processes_that_mention(f"uml_dir={scratch}"):
            assert child.poll() is None
            time.sleep(0.01)
        child.send_signal(signum)
        assert b"the same command resumes" in child.stderr.read()
        assert child.wait() == 130
    assert _processes_that_mention(str(scratch)) == []
    assert list(scratch.iterdir()) == []

    (points,) = tmp_path.glob("results/*/points.jsonl")
    kept = points.read_text()
    points.write_text(kept + '{"kernel":"cut by a full di')
    assert "Resuming" in kbench(*args, **options).stderr
    assert points.read_text().startswith(kept)
    assert [row["routes"] for row in rows(points.parent, metric="lookup")] == [
        "1",
        "10",
        "100",
        "1000",
    ]
    assert (
        "other kernels, routes"
        in kbench(*args, "--seed", "1", "-o", points.parent, status=2).stderr
    )


def test_a_kernel_that_does_not_boot_shows_its_console_and_the_other_goes_on(tmp_path):
    kernels = ["--kernel", "label=good", "--kernel", "append=rdinit=/nothing,label=bad"]
    done = kbench(
        *RUN, "ipv6-128", *kernels, "--sizes", "1,2", "--repeat", "1", "-o", tmp_path, status=3
    )
    assert done.stderr.count("  | Kernel panic") == 1  # its second point is not tried
    assert "on bad: the kernel crashed: Kernel panic" in done.stderr
    assert [row["kernel"] for row in rows(tmp_path, metric="lookup")] == ["good", "good"]


@pytest.mark.slow
def test_a_kernel_that_joins_late_gets_partners_for_a_verdict(tmp_path):
    kernels = ["--kernel", "label=a", "--kernel", "label=b"]
    args = [*RUN, "ipv6-128", *kernels, "--sizes", "1", "--repeat", "3", "-o", tmp_path]
    kbench(*args)
    lines = (tmp_path / "points.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "points.jsonl").write_text("".join(n for n in lines if '"kernel":"a"' in n))
    kbench(*args)
    verdict = kbench("compare", tmp_path, "--format", "json", "--threshold", "1000").stdout
    assert {change["pairs"] for change in json.loads(verdict)["changes"]} == {3}
    other = [word.replace("label=b", "append=quiet,label=b") for word in map(str, args)]
    assert "other kernels" in kbench(*other, status=2).stderr


@pytest.mark.timed
def test_a_hung_lab_is_ended(uml, tmp_path, monkeypatch):
    monkeypatch.setenv("KBENCH_TIMEOUT", "4")
    boot = Boot(uml, tmp_path, ["sh", "-c", "echo last words; sleep 600"], 256, heartbeat=True)
    with pytest.raises(LabError, match="hung for 4 s") as caught:
        Uml().run(boot)
    assert "last words" in caught.value.detail
    assert _processes_that_mention(str(tmp_path)) == []


def test_a_module_that_does_not_load_is_the_kernels_failure(uml, tmp_path):
    with pytest.raises(KernelError, match="before the module was loaded"):
        Uml().run(Boot(replace(uml, module=uml.config), tmp_path, ["true"], 256))


@pytest.fixture(params=["ipv4-full", "ipv6-full"])
def job(request, tmp_path):
    planned = plan.plan(plan.Options([request.param], sizes="1000"), "quick")
    return Job(planned.points[0], planned.seed, Harness(Uml()), tmp_path)


def _measure_with_a_route_removed(job, uml, after_its_count, checks=("dump", "delete")):
    """It goes just before or just after the lab counts the routes that it inserted."""
    size, file = (job.folder / "routes").stat().st_size // 1000, job.folder / "job.json"
    (job.folder / "one").write_bytes((job.folder / "routes").read_bytes()[500 * size : 501 * size])
    whole = file.read_text()
    edited = json.loads(whole)
    edited["steps"] = [
        s for s in edited["steps"] if s.get("name") not in {"dump", "delete"} - {*checks}
    ]
    (insertion,) = (step for step in edited["steps"] if step.get("name") == "insert")
    insertion["after"].insert(after_its_count, steps.send("one", withdraw=True))
    file.write_text(json.dumps(edited))
    try:
        return measured(job, uml)
    finally:
        file.write_text(whole)


def test_a_route_removed_behind_the_labs_back_fails_the_answer_check(job, uml):
    assert measured(job, uml).answers_checked == 101_000
    with pytest.raises(WrongAnswer, match="holds 999 routes in its dump, and should hold 1,000"):
        _measure_with_a_route_removed(job, uml, True)
    # With no dump, only the answers can tell.
    with pytest.raises(WrongAnswer, match=f"should find {job.inputs.routes.prefix(500)}"):
        _measure_with_a_route_removed(job, uml, True, checks=())


def test_a_short_table_stops_the_point(job, uml):
    """IPv6 also counts the route of its empty table."""
    counts = "999 IPv4 routes, and should hold 1,000|1,000 IPv6 routes, and should hold 1,001"
    with pytest.raises(WrongAnswer, match=counts):
        _measure_with_a_route_removed(job, uml, False)


def test_the_first_of_a_flood_of_netlink_errors_is_named(job, uml):
    messages = (job.folder / "routes").read_bytes()
    size = len(messages) // 1000
    (job.folder / "routes").write_bytes(messages[: 8 * size] + messages[7 * size : 8 * size] * 992)
    with pytest.raises(LabError, match=f"refused {job.inputs.routes.prefix(7)}: File exists"):
        measured(job, uml)


def test_shell_passes_on_output_and_status_and_cannot_write_here(tmp_path):
    script = "echo 'a $b'; echo oops >&2; touch ~/from-the-lab 2>/dev/null; exit $((6 + $?))"
    done = kbench("shell", "--engine", "uml", "--", "sh", "-c", script, status=7)
    assert (done.stdout, done.stderr) == ("a $b\n", "oops\n")
    assert lab("step links; ip -br link")["links"].count("out") == 4
