"""Labs that are timed side by side."""

import itertools
import json
import os
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from kbench.engines.qemu import Icount, Kvm
from kbench.engines.uml import Uml
from kbench.host import cpus, process
from kbench.instruments.module import Timer
from kbench.kernel import spec
from kbench.run import limits, machine, plan, runner
from kbench.run.groups import Groups
from kbench.run.harness import Harness
from kbench.run.interleave import Interleaver
from kbench.run.job import Job
from kbench.run.request import Request
from kbench.workloads import slices
from running import figures, kbench, lab, rows


def measured(folder, scenarios, sizes, *kernels):
    planned = plan.plan(plan.Options(scenarios, sizes=sizes, densities="1"), "verdict")
    specs = [spec.parse(kernel) for kernel in kernels]
    runner.measure(Request(planned, Harness(Uml()), specs, repeat=1, output=folder))
    return list(map(json.loads, (folder / "points.jsonl").read_text().splitlines()))


@pytest.mark.timed
def test_one_lab_runs_at_a_time_in_a_timed_stage_and_each_has_many_turns(
    uml, tmp_path, monkeypatch
):
    """At each turn's end, the host's own kernel is asked which labs are stopped."""
    ask, seen = Interleaver.ask, []

    def stopped(pid):
        """On a busy host, one may not have run since it was sent the signal."""
        status = Path(f"/proc/{pid}/status").read_text()
        pending = int(re.search(r"ShdPnd:\s+(\w+)", status)[1], 16)
        return "(stopped)" in status or pending >> signal.SIGSTOP - 1 & 1

    def running():
        pids = [int(file.read_text()) for file in (tmp_path / "scratch").glob("*/pid")]
        for _ in range(20):  # it may be between the signal and the stop
            if not (pids := [pid for pid in pids if not stopped(pid)]):
                break
            time.sleep(0.001)
        return pids

    def watched(turns, slot, position):
        if int(slot.position) % 2:
            seen.append((int(slot.position), turns.slots.index(slot), running()))
        ask(turns, slot, position)

    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(Interleaver, "ask", watched)
    points = measured(tmp_path / "run", ["ipv4-32"], "10000", "label=a", "label=b", "label=c")
    assert len({point["sitting"] for point in points}) == 1
    assert sum(bool(others) for *_, others in seen) <= 2  # a busy host may be late with a signal
    assert seen == sorted(seen, key=lambda turn: turn[0])
    turns = Counter(stage for stage, slot, _ in seen if slot == 0)
    # The controls, the insertion, the lookups with their 8 slices, the dump and the deletion.
    assert list(turns.values()) == [1, 10, 1 + 8, 1, 10]
    lookups = [slot for stage, slot, _ in seen if stage == 5]
    assert max(len(list(same)) for _, same in itertools.groupby(lookups)) <= 2


def test_no_two_boots_run_their_kernel_from_the_same_file(uml, tmp_path, monkeypatch):
    """A file keeps its pages, and unlucky ones would slow one side in all the rounds."""
    kill, programs = os.kill, {}

    def watched(pid, signum):
        """While a file is open, no other gets its inode."""
        if signum == signal.SIGCONT and pid not in programs:
            programs[pid] = os.open(f"/proc/{pid}/exe", os.O_RDONLY)
        kill(pid, signum)

    monkeypatch.setattr(os, "kill", watched)
    for name in ("first", "second"):
        measured(tmp_path / name, ["ipv4-32"], "1", "label=a", "label=b")
    stored, *booted = uml.image.stat(), *map(os.fstat, programs.values())
    for program in programs.values():
        os.close(program)
    assert len({(file.st_dev, file.st_ino) for file in (stored, *booted)}) == 5
    assert [(file.st_size, file.st_nlink) for file in booted] == [(stored.st_size, 0)] * 4


def in_session(leader):
    for pid in (int(folder.name) for folder in Path("/proc").glob("[0-9]*")):
        with suppress(ProcessLookupError):
            if os.getsid(pid) == leader:
                yield pid


@pytest.mark.skipif(not cpus.near(cpus.first(None))[1:], reason="needs two CPUs")
def test_labs_get_ready_on_different_cpus_and_are_all_timed_on_one(uml, tmp_path, monkeypatch):
    """A UML lab is several processes: its kernel, and one for each of its programs."""
    kill, seen = os.kill, []

    def watched(pid, signum):
        """Each lab is let go by a signal, and then these are the CPUs of its processes."""
        if signum == signal.SIGCONT:
            group = list(in_session(pid))
            seen.append((len(group), set().union(*map(os.sched_getaffinity, group))))
        kill(pid, signum)

    monkeypatch.setattr(os, "kill", watched)
    measured(tmp_path, ["ipv4-32"], "1", "label=a", "label=b")
    timing, other = cpus.near(cpus.first(None))[:2]
    assert min(processes for processes, _ in seen) > 1
    # Of a lab's ten stages after the first, five are not timed. One lab's home is elsewhere.
    assert [used for _, used in seen if used != {timing}] == [{other}] * 5


def test_a_graphs_points_are_one_group_and_a_lab_that_is_alone_takes_no_slices(uml, tmp_path):
    together = measured(tmp_path / "graph", ["ipv4-32", "ipv6-48"], "1,10", "")
    (alone,) = measured(tmp_path / "alone", ["ipv4-32"], "1", "")
    assert len({point["sitting"] for point in together}) == 1 < len(together)
    for point, count in ((together[0], 80), (alone, None)):
        (lookup,) = (one for one in point["values"] if one["metric"] == "lookup")
        assert (lookup.get("slices"), lookup["samples"]) == (count, 20_000)
        assert len(lookup.get("slice_medians", ())) == (count or 0)
        assert point["answers_checked"] > 100_000


@pytest.mark.parametrize(("size", "parts"), [("100", 1), ("10k", 10)])
def test_a_small_table_is_not_cut_into_tenths_to_be_inserted(
    uml, tmp_path, monkeypatch, size, parts
):
    costs, operation = {}, Timer._operation

    def noted(timer, name, cost, point):
        costs[name] = cost
        return operation(timer, name, cost, point)

    monkeypatch.setattr(Timer, "_operation", noted)
    measured(tmp_path, ["ipv4-full"], size, "")
    assert len(costs["insert"]["tenths"]) == parts


def test_kernels_that_do_not_fit_at_once_each_meet_their_base(uml, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 1)
    points = measured(tmp_path, ["ipv4-32"], "1", "label=a", "label=b", "label=c")
    met = {}
    for point in points:
        met.setdefault(point["sitting"], set()).add(point["kernel"])
    assert list(met.values()) == [{"a", "b"}, {"a", "c"}]
    changes = json.loads(kbench("compare", tmp_path, "--format", "json", status=3).stdout)[
        "changes"
    ]
    assert [change["pairs"] for change in changes if change["metric"] == "lookup"] == [1, 1]


def test_a_series_is_chained_and_points_that_do_not_fit_are_parted_by_family(monkeypatch):
    points = plan.plan(
        plan.Options(["ipv4-32", "ipv6-48", "vrf"], sizes="1,10", densities="1"), "quick"
    ).points
    monkeypatch.setattr(limits, "memory_bytes", lambda: 500 << 20)
    groups = Groups(Uml())
    assert list(groups.of_kernels(points[0], [*"abcdef"], stepwise=True)) == [
        [*"abc"],
        [*"cde"],
        [*"ef"],
    ]
    found = list(groups.of_points(points))
    assert [[point.scenario.name for point in group] for group in found[:2]] == [
        ["ipv4-32"] * 2,
        ["ipv6-48"] * 2,
    ]
    assert Counter(itertools.chain(*found)) == Counter(points)
    assert max(map(len, found)) == 3


def test_a_group_of_labs_that_preallocate_fits_with_all_that_they_are_given(monkeypatch, tmp_path):
    points = plan.plan(plan.Options(["ipv4-32"], sizes="1,2,3,4,5", densities="1"), "quick").points
    monkeypatch.setattr(limits, "memory_bytes", lambda: 1 << 30)
    assert 2 * (given := Job(points[0], 1, Harness(Kvm()), tmp_path).memory_mib) < 1024 < 3 * given
    assert list(map(len, Groups(Kvm()).of_points(points))) == [2, 2, 1]
    assert list(map(len, Groups(Uml()).of_points(points))) == [5]
    monkeypatch.setattr(Uml, "room_bytes", lambda _: 500 << 20)
    assert list(map(len, Groups(Uml()).of_points(points))) == [3, 2]


def test_one_lab_of_the_first_group_that_does_not_boot_costs_only_its_point(
    uml, tmp_path, monkeypatch
):
    """Its kernel is told to run an init that does not exist."""
    run, boots = Uml.run, itertools.count()

    def first_broken(engine, boot, poll):
        broken = replace(boot, kernel=replace(uml, append="rdinit=/none init=/none"))
        return run(engine, boot if next(boots) else broken, poll)

    monkeypatch.setattr(Uml, "run", first_broken)
    planned = plan.plan(plan.Options(["ipv4-32"], sizes="1,2", densities="1"), "quick")
    request = Request(planned, Harness(Uml()), [spec.Spec()], repeat=2, output=tmp_path)
    outcome = runner.measure(request)
    assert (outcome.left_out, len(outcome.failures)) == ({}, 1)
    assert sorted(row["boots"] for row in rows(tmp_path, metric="lookup")) == ["1", "2"]


@pytest.mark.timed
def test_a_lab_that_waits_for_longer_than_the_time_limit_is_not_taken_for_hung(uml, tmp_path):
    options = ["--engine", "uml", "--sizes", "1,1M", "--density", "1", "-o", tmp_path]
    kbench("run", "ipv4-32", *options, env=os.environ | {"KBENCH_TIMEOUT": "8"})
    assert len(rows(tmp_path, metric="lookup")) == 2


def test_a_verdict_has_large_tables_where_it_is_counted_and_more_rounds_where_it_is_timed():
    timed, counted = (plan.plan(plan.Options(), "verdict", timed=timed) for timed in (True, False))
    assert [point.size for point in timed.points] == [1000] * 5
    assert Counter(point.size for point in counted.points) == {1000: 5, 20_000: 2}
    sized = plan.plan(plan.Options(sizes="10"), "verdict")

    def rounds(planned, engine, kernels=2):
        return Request(planned, Harness(engine), [spec.Spec()] * kernels).rounds

    assert (rounds(timed, Uml()), rounds(sized, Uml())) == (15, 10)
    assert rounds(counted, Icount()) == rounds(timed, Uml(), kernels=1) == 1


def test_each_slice_of_an_ordered_pattern_is_a_whole_pass():
    settings, count = slices.cut({"count": 100_000}, 1000, least_samples=12_500)
    assert (settings["count"], count) == (12_500, 8)
    assert slices.cut({"count": 1000}, 1000, least_samples=12_500) == (settings, 8)
    assert slices.cut({"count": 10**6}, 1000, least_samples=10**6)[1] == 1


@pytest.mark.parametrize(
    ("family", "size", "pattern", "cache_mib", "rewarm"),
    [
        ("ipv4", 10_000, "random", 32, 160_000),
        ("ipv6", 50_000, "random", 32, 33_554),
        ("ipv6", 50_000, "random", 8, 33_554),
        ("ipv6", 50_000, "random", 96, 100_663),
        ("ipv6", 50_000, "random", 0, 200_000),
        ("ipv6", 50_000, "zipf", 32, 200_000),  # most of its lookups bring nothing new
    ],
)
def test_a_slice_is_warmed_until_its_table_is_cached_or_the_cache_is_full(
    family, size, pattern, cache_mib, rewarm, tmp_path, monkeypatch
):
    monkeypatch.setattr(cpus, "largest_cache_bytes", lambda: cache_mib << 20)
    asked = plan.Options([f"{family}-full"], sizes=str(size), patterns=pattern)
    (point,) = plan.plan(asked, "quick").points
    (lookup,) = Job(point, 1, Harness(Uml()), tmp_path, sliced=True).lookups
    assert lookup.settings["rewarm"] == rewarm


@pytest.mark.parametrize(("sliced", "count"), [(False, 0), (True, 8)])
def test_a_list_in_order_is_timed_whole_however_few_samples_the_suite_takes(
    sliced, count, tmp_path
):
    options = plan.Options(["ipv4-32"], sizes="10", densities="1", patterns="repeat")
    (point,) = plan.plan(options, "quick").points
    (lookup,) = Job(point, 1, Harness(Uml()), tmp_path, sliced).lookups
    assert (lookup.settings["count"] * 8, lookup.slices) == (128 * 1024, count)


def test_the_slices_file_keeps_its_settings_and_goes_on_where_it_ended(uml):
    """Half of the destinations lose their route, so a slice says by failing where it is."""
    printed = lab("""
        ip route add 10.0.0.0/24 dev out1; ip route add 10.0.1.0/24 dev out1
        echo 10.0.0.0 >$K/ipv4/dst_start; echo 10.0.1.255 >$K/ipv4/dst_end
        echo 8 >$K/ipv4/batch; echo 32 >$K/ipv4/count; echo 100 >$K/ipv4/rewarm
        python3 - <<'END'
import os
K = "/sys/kernel/debug/kbench/ipv4"
file = os.open(f"{K}/slices", os.O_RDONLY)
for step, then in (("first", "del"), ("second", "add"), ("third", "del")):
    print(f"@@{step}\\n{os.pread(file, 4096, 0).decode()}", flush=True)
    os.system(f"echo 1 >{K}/reset; ip route {then} 10.0.1.0/24 dev out1")
END
    """)
    first, second, third = (figures(printed[step]) for step in ("first", "second", "third"))
    assert (first["hits"], first["samples"]) == ("512", "32")
    assert "routes changed" in second["error"]
    assert (third["samples"], third["batch"], "hits" in third) == ("32", "8", False)


@pytest.mark.parametrize(("stage", "paused_s"), [(0, 0), (1, 7), (2, 0)])
def test_only_a_pause_in_a_timed_stage_spoils_a_group(stage, paused_s, monkeypatch):
    clock = SimpleNamespace(read=lambda: (0, clock.paused_s), paused_s=100)
    monkeypatch.setattr(process, "stopwatch", lambda: clock)
    group = Interleaver([1, 1], [0], machine.Load([0]), seed=1)
    for now in range(3):
        for slot in group.slots:
            group.ask(slot, now)
        if now == stage:
            clock.paused_s += 7
        assert group.load.paused_s() == (paused_s if now >= stage else 0)
