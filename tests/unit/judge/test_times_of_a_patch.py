"""How the times that `kbench check` takes beside its counts decide its verdict."""

import json
import re
import shutil

import pytest

import invented
from invented import value
from kbench.judge.times import MARGIN
from kbench.results import metrics
from running import kbench

STEADY = (1, 1.001, 0.999, 1.002)
NOISY = (0.8, 1.25, 0.9, 1.1)
MORE_INSTRUCTIONS = {"lookup": (200, 220), "lookup_mean": (200, 220)}
TRADE = MORE_INSTRUCTIONS | {"lookup_mispredictions": (3, 2.9), "lookup_estimate": (320, 336)}


def checked(folder, ratios, counts=None, timing=None, engine=None, **manifest):
    """Stores a check whose patched kernel took so many times its base's time in each round."""
    figures = {"lookup": (200, 200), "lookup_mean": (200, 200)} | (counts or {})

    def edit(record):
        side, of = record["kernel"] == "b", {"function": "fib_lookup", "pattern": "random"}
        record["exact"] = True
        record["values"] = record["values"][2:4] + [
            value(name, sides[side], metrics.find(name).unit or "instructions", **of)
            for name, sides in figures.items()
        ]

    facts = {"kind": "check", "seeded": True, "levels": {"fib_lookup": "table"}}
    timings = [{"kernel": "b"} | (timing or {"folder": "timed-1"})]
    kernels = {"a": [[1]], "b": [[1]]}
    manifest |= facts | {"timings": timings, "records": 2}
    invented.stored(folder, kernels, "icount", edit=edit, **manifest)
    if ratios:
        times = {"a": [[100] * len(ratios)], "b": [[100 * ratio for ratio in ratios]]}
        timed, points = invented.documents(times, records=2 * len(ratios), **facts)
        invented.write(folder / "timed-1", timed | ({"engine": engine} if engine else {}), points)
    return folder


def verdict(folder, status, *options):
    return " ".join(kbench("compare", folder, *options, status=status).stdout.split())


def times(factor, rounds=STEADY):
    return [factor * ratio for ratio in rounds]


def test_a_slower_time_is_worse_though_no_count_changed(tmp_path):
    printed = verdict(checked(tmp_path, times(1.1)), 1)
    assert printed.startswith("Worse: with ipv4-32, an IPv4 table lookup takes 10.1% more time.")
    assert re.search(r"200.0 200.0 insns .* time 100.0 110.1 ns \+10.1% \+-0.\d", printed)
    assert "Counted and timed by kbench 0 (icount, uml, Test CPU)" in printed


def test_the_row_that_the_first_sentence_is_about_leads_an_unchanged_time(tmp_path):
    folder = checked(tmp_path, times(1))
    records = [json.loads(line) for line in (folder / "points.jsonl").read_text().splitlines()]
    for record, cost in zip(records, (9e6, 8e6), strict=True):
        record["values"].append(value("insert_instructions", cost, "instructions"))
    (folder / "points.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in records))
    assert re.match(r"Better: .* to insert .* before after insert, .* time ", verdict(folder, 0))


@pytest.mark.parametrize("factor", [1, 1.044, 0.977])
def test_what_moving_code_can_do_to_a_time_is_no_change(tmp_path, factor):
    assert verdict(checked(tmp_path, times(factor)), 0).startswith("No worse: ")
    assert "A time that counts as unchanged is within" in verdict(tmp_path, 0, "--verbose")


@pytest.mark.parametrize("ratios", [times(1, NOISY), times(1.1, NOISY), times(1 + MARGIN + 0.001)])
def test_a_time_that_is_not_settled_is_not_called_unchanged(tmp_path, ratios):
    printed = verdict(checked(tmp_path, ratios), 3)
    assert printed.startswith("Partly judged: no count is worse, but the time has no verdict")
    assert "too noisy" in printed
    assert "--no-time" in printed


def test_a_time_that_could_not_be_taken_is_said_to_be_missing(tmp_path):
    timing = {"obstacle": "a kernel for uml does not have the changed code"}
    assert f"since {timing['obstacle']}." in verdict(checked(tmp_path, [], timing=timing), 3)
    assert verdict(tmp_path, 0, "--metric", "lookup_mean").startswith("No worse")
    printed = verdict(checked(tmp_path, [], MORE_INSTRUCTIONS, timing), 1)
    assert f"It was not timed, since {timing['obstacle']}." in printed


def test_a_run_that_lost_its_times_does_not_pass(tmp_path):
    shutil.rmtree(checked(tmp_path, times(1)) / "timed-1")
    assert "the timed run did not finish" in verdict(tmp_path, 3)


def test_a_manifest_cannot_lead_to_another_folder(tmp_path):
    checked(tmp_path, [], timing={"folder": "../other"})
    assert "is not as kbench writes it" in kbench("compare", tmp_path, status=2).stderr


@pytest.mark.parametrize("counts", [TRADE, MORE_INSTRUCTIONS])
def test_only_a_surely_better_time_outranks_the_counts(tmp_path, counts):
    printed = verdict(checked(tmp_path, times(0.8), counts), 0)
    assert printed.startswith("Better: with ipv4-32, an IPv4 table lookup takes 20.0% less time")
    for ratios in (times(1), times(0.8, NOISY)):
        assert verdict(checked(tmp_path, ratios, counts), 1).startswith("Worse: ")


def test_a_slower_time_outranks_a_better_estimate(tmp_path):
    counts = TRADE | {"lookup_mispredictions": (3, 1), "lookup_estimate": (320, 260)}
    assert "takes 10.1% more time but" in verdict(checked(tmp_path, times(1.1), counts), 1)


@pytest.mark.parametrize("name", ["lookup_atomics", "lookup_fences", "lookup_indirect_calls"])
def test_a_time_outranks_no_cost_that_its_engine_is_blind_to(tmp_path, name):
    counts = {name: (0, 1), "lookup_estimate": (200, 230)}
    assert verdict(checked(tmp_path, times(0.8), counts), 1).startswith("Worse: ")
    kvm = {"name": "kvm", "unit": "ns", "blind_to": ""}
    assert verdict(checked(tmp_path, times(0.8), counts, engine=kvm), 0).startswith("Better: ")


def test_a_new_transfer_is_worse_whatever_is_saved(tmp_path):
    counts = {"lookup": (400, 200), "lookup_mean": (400, 200), "lookup_estimate": (400, 300)}
    printed = verdict(checked(tmp_path, times(0.5), counts | {"lookup_transfers": (0, 1)}), 1)
    assert "takes 1 more cache line from another CPU" in printed


@pytest.mark.parametrize(("estimate", "status"), [(336, 0), (640, 1)])
def test_two_cpus_go_by_the_time_of_one_only_if_their_counts_rose_alike(tmp_path, estimate, status):
    points = checked(tmp_path, times(0.8), TRADE) / "points.jsonl"
    records = list(map(json.loads, points.read_text().splitlines()))
    for record in json.loads(json.dumps(records)):
        *_, last = record["values"]
        last["value"] = estimate if record["kernel"] == "b" else 320
        record["values"].append(last | {"metric": "lookup_transfers", "value": 0, "unit": "count"})
        records.append(record | {"params": "readers=2"})
    manifest = json.loads((tmp_path / "manifest.json").read_text()) | {"records": 4}
    manifest["route_sets"]["ipv4-32 (synthetic) readers=2, 1 routes"] = "r"
    assert verdict(invented.write(tmp_path, manifest, records), status)


def test_a_series_marks_the_commit_that_only_its_time_makes_worse(tmp_path):
    file = checked(tmp_path, times(1.1)) / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"kind": "series"}))
    assert "Worse from b" in verdict(tmp_path, 1)


def test_json_keeps_the_times_apart_from_the_counts(tmp_path):
    found = json.loads(verdict(checked(tmp_path, times(1.1)), 1, "--format", "json"))
    assert {change["unit"] for change in found["changes"]} == {"instructions"}
    (time,) = found["times"]
    assert (time["engine"], time["verdict"], time["decides"]) == ("uml", "slower", True)
    assert time["low"] < 0.1 < time["high"]


def test_the_verdict_names_the_data_and_gives_the_size(tmp_path):
    line = {"written": "net->hits", "writer": "forward", "used": "net->genid", "user": "route"}
    structure = {"name": "net", "sizes": [64, 72], "slab_sizes": [64, 96]}
    data = {"base": "a", "kernel": "b", "shared_lines": [line | {"transfers": 1}]}
    data["structures"] = [structure | {"lines": {"lookup": [[0], [0, 1, 2, 5]]}}]
    bloat = "add/remove: 0/0 grow/shrink: 1/0 up/down: 9/0 (9)\nforward  10  19  +9\n"
    code = {"base": "a", "kernel": "b", "bloat": bloat}
    checked(tmp_path, times(1.1), data=[data], code=[code])
    printed = verdict(tmp_path, 1)
    assert "net->genid now shares a line with net->hits, which forward() writes." in printed
    assert "struct net has 72 (was 64) bytes, slab size 96 (was 64); lookups touch" in printed
    assert "its lines 0-2,5 (was 0)." in printed
    assert "Size: add/remove: 0/0 grow/shrink: 1/0 up/down: 9/0 (9) Counted" in printed
    assert "(9) forward 10 19 +9" in verdict(tmp_path, 1, "--verbose")
