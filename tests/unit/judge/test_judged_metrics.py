"""What `kbench compare` judges, what sets its exit status, and how its table reads."""

import json
import os
import re
import shlex
import subprocess

import pytest

import invented
import judged
from invented import value
from kbench.judge import compare
from kbench.judge.change import SAME, UNJUDGED
from kbench.report.terminal import show
from kbench.report.verdict import formats, whole
from kbench.results import metrics, store
from kbench_plot import draw
from running import KBENCH, ROOT, kbench

REFERENCE = ROOT / "results/reference"
RUNS = sorted(manifest.parent for manifest in REFERENCE.rglob("manifest.json"))


def having(metric, unit, before, after, boots=1, engine="icount", **manifest):
    """Arguments for `invented`: kernels a and b, which differ in one metric alone."""

    def edit(point):
        side = after if point["kernel"] == "b" else before
        facts = side if isinstance(side, dict) else {"value": side}
        point["values"] = [one for one in point["values"] if one["metric"] != metric]
        point["values"].append(value(metric, 0, unit) | facts)
        if metrics.is_timed(unit):
            wobble = point["boot"] % 2 / 100 if point["kernel"] == "b" else 0
            point["values"][-1]["value"] *= 1 + point["boot"] / 10 + wobble

    lookups = {label: [[200] * boots] for label in "ab"}
    return {"lookups": lookups, "engine": engine, "edit": edit, **manifest}


def verdict_on(metric, *args, **kwargs):
    comparison = compare.within(invented.run(**having(metric, *args, **kwargs)), 0.01)
    return next(change.verdict for change in comparison.changes if change.row.metric == metric)


def memory(size, slack=0):
    return {"value": size, "slack": slack}


@pytest.mark.parametrize(
    ("metric", "unit", "before", "after", "verdict"),
    [
        ("nodes", "count", 400, 410, "larger"),
        ("nodes", "count", 0, 1, "larger"),
        ("depth_avg", "count", 2.2, 2.1, "smaller"),
        ("depth_max", "count", 5, 5, SAME),
        ("paths_reached", "count", 4, 1, "fewer"),
        ("lookup_mean", "instructions", 250, 265, "more"),
        ("insert_instructions", "instructions", 10_000_000, 10_120_000, SAME),
        ("insert_instructions", "instructions", 10_000_000, 10_130_000, "more"),
        ("memory", "bytes", memory(190_000), memory(198_000), "larger"),
        ("memory", "bytes", memory(10_000), memory(11_000), SAME),
        ("memory", "bytes", memory(2 << 20, 0), memory(3 << 20, 1 << 20), SAME),
        ("memory", "bytes", memory(2 << 20, 1 << 19), memory(3 << 20, 1 << 19), "larger"),
        ("memory", "bytes", 229_376, 352_507, SAME),  # stored with no slack
    ],
)
def test_a_figure_changes_only_by_more_than_its_noise(metric, unit, before, after, verdict):
    assert verdict_on(metric, unit, before, after) == verdict


@pytest.mark.parametrize(
    ("metric", "unit", "verdict"),
    [
        *((name, "s", "slower") for name in ("insert", "dump", "delete")),
        ("lookup_rate", "1/s", "faster"),
    ],
)
def test_every_time_is_tested_over_pairs_of_boots(metric, unit, verdict):
    assert verdict_on(metric, unit, 1, 1.5, 6, "uml") == verdict
    assert verdict_on(metric, unit, 1, 1, 6, "uml") == SAME
    assert verdict_on(metric, unit, 1, 1.5, 2, "uml") == UNJUDGED


def test_memory_that_other_programs_share_is_not_judged():
    manifest, points = invented.documents(**having("memory", "bytes", memory(10**6), memory(10**7)))
    manifest["engine"] = manifest["engine"] | {"shared": True}
    changes = compare.within(invented.typed(manifest, points), 0.01).changes
    assert [c.verdict for c in changes if c.row.metric == "memory"] == [UNJUDGED]


def test_metric_chooses_what_sets_the_exit_status(tmp_path):
    invented.stored(tmp_path, **having("memory", "bytes", memory(10**6), memory(2 * 10**6)))
    text = kbench("compare", tmp_path, status=1).stdout
    assert re.search(r"memory, ipv4-32 .*MiB +\+100.0%", text)
    kbench("compare", tmp_path, "--metric", "nodes,Lookup")
    for names in ("memory", "all", "nodes, MEMORY"):
        done = kbench("compare", tmp_path, "--metric", names, "--format", "json", status=1)
        assert json.loads(done.stdout)["regression"]
    assert "'memory'" in kbench("compare", tmp_path, "--metric", "memroy", status=2).stderr
    assert "no figure for dump" in kbench("compare", tmp_path, "--metric", "dump", status=3).stdout


def test_the_history_reports_the_growth_of_ipv6_memory_and_json_keeps_its_order():
    run = REFERENCE / "history-icount"
    step = kbench("compare", run, status=1).stdout.split("\n\n")[2]
    assert step.startswith("debian:6.1 to debian:6.12")
    assert re.search(r"memory, ipv6-full +19.70 +29.47 MiB +\+49.6%", step)
    assert "memory, ipv4-full" not in step
    changes = json.loads(kbench("compare", run, "--format", "json", status=1).stdout)["changes"]
    assert {"lookup", "memory", "nodes"} <= {change["metric"] for change in changes}
    changes = [change for change in changes if change["metric"] == "lookup"]
    assert len(changes) == 20
    assert [change["kernel"] for change in changes[::5]] == [
        f"debian:{version}" for version in ("6.1", "6.12", "7.2", "7.3")
    ]


def test_two_boots_of_one_kernel_with_other_memory_are_no_change():
    comparison = compare.within(store.read(ROOT / "tests/runs/mitigations"), 0.01)
    assert max(abs(change.change) for change in comparison.changes) > 0.3
    assert {change.verdict for change in comparison.changes} == {SAME}


def test_the_table_has_a_line_for_each_change_and_one_for_the_rest(tmp_path):
    label = "a-long-label|<b>\n" * 6
    command = "kbench run --kernel '.@HEAD~1' --kernel 'my tree' --sizes 1,11 -o ~/mine --seed 2017"
    lookups = {"base": [[200], [1000]], label: [[205], [1001]]}
    invented.stored(tmp_path, lookups, "icount", command=command)
    text = kbench("compare", tmp_path, "--threshold", "0.5", "--verbose", status=1).stdout
    assert max(map(len, text.splitlines())) <= 72
    assert re.findall(r"^(\S.*?) +200.0 +205.0 insns +\+2.5%$", text, re.M) == [
        "table lookup, ipv4-32, 1 route"
    ]
    printed, commands = " ".join(text.split()), text.rpartition(":\n")[2]
    order = [
        *("+2.5%", "+0.1%", "No change in 8 other figures", "commit of base", "not SMP"),
        *("unreported if it was under", "Not judged: insert, dump and delete", "blind to caches"),
        *("Compiler: gcc 12.", "Counted by kbench 0 (icount) with synthetic routes"),
    ]
    assert sorted(order, key=printed.index) == order
    assert "could see" not in printed
    assert list(map(shlex.split, commands.replace("\\\n", "").splitlines())) == [
        shlex.split(command.replace("-o ~/mine", "") + " -o again"),
        ["kbench", "compare", "again", "--threshold", "0.5"],
    ]
    markdown = kbench("compare", tmp_path, "--format", "markdown", status=1).stdout
    assert r"label\|\<b\>?a-long" in markdown
    assert re.search(r"\n    table lookup, ipv4-32, 1 route +200.0 +205.0 insns +\+2.5%", markdown)


@pytest.mark.parametrize("option", ["--cluster tcp://head:8786", "--cluster=tcp://head:8786"])
def test_the_command_that_repeats_a_verdict_needs_no_cluster(tmp_path, option):
    command = f"kbench run {option} --engine icount"
    invented.stored(tmp_path, {"a": [[200]], "b": [[200]]}, "icount", command=command)
    assert "kbench run --engine icount -o again" in kbench("compare", tmp_path, "--verbose").stdout


def test_a_trade_off_shows_both_sides_its_weights_and_the_function(tmp_path):
    counts = {
        "a": {"mean": 250, "instructions": 250, "l2_misses": 3, "estimate": 550},
        "b": {"mean": 270, "instructions": 270, "l2_misses": 2, "estimate": 470},
    }

    def edit(point):
        for name, count in counts[point["kernel"]].items():
            unit = metrics.find(f"lookup_{name}").unit or "instructions"
            of = {"function": "fib_lookup", "pattern": "random"}
            parts = {"walk": count - 1, "same": 1}
            point["values"].append(value(f"lookup_{name}", count, unit, functions=parts, **of))

    manifest, points = invented.documents({"a": [[250]], "b": [[270]]}, "icount", edit=edit)
    for kernel, size in zip(manifest["kernels"], (0, 64), strict=True):
        kernel["code_sizes"] = {"walk": size}
    invented.write(tmp_path, manifest, points)
    printed = " ".join(kbench("compare", tmp_path, "--verbose").stdout.split())
    assert printed.startswith(
        "Better: with ipv4-32, an IPv4 table lookup takes 1 fewer L2 miss but 20 more"
    )
    assert "walk() -1 in all 250.0 270.0 insns +8.0% walk() +20.0" in printed
    assert "not a time: instructions + 100 x L2 misses + 100 x transfers." in printed
    assert " ns " not in printed


def test_a_count_that_was_zero_has_an_amount_as_its_limit(tmp_path):
    invented.stored(tmp_path, **having("lookup_transfers", "count", 0, 0.03))
    assert "under 0.05 in lookup_transfers" in " ".join(
        kbench("compare", tmp_path, "--verbose").stdout.split()
    )


def test_runs_that_share_only_their_memory_do_not_pass(tmp_path):
    def other_pattern(point):
        for one in point["values"]:
            one["pattern"] = one["pattern"] and "zipf"

    first = invented.stored(tmp_path / "a", {"k": [[100]]}, "icount")
    second = invented.stored(tmp_path / "b", {"k": [[200]]}, "icount", edit=other_pattern)
    assert "no figure for lookup" in kbench("compare", first, second, status=3).stdout
    kbench("compare", first, second, "--metric", "memory")


def test_a_run_of_one_kernel_sets_its_cases_against_each_other():
    done = kbench("compare", REFERENCE / "full", "--format", "json")
    entries = [c for c in json.loads(done.stdout)["changes"] if c["scenario"] == "nexthops"]
    sides = {(entry["base_params"], entry["params"]) for entry in entries}
    assert ("gateways=64 objects=no paths=64", "gateways=64 objects=yes paths=64") in sides
    assert all(len(set(base.split()) - set(new.split())) == 1 for base, new in sides)
    text = kbench("compare", REFERENCE / "full", "--metric", "memory", status=1).stdout
    (block,) = re.findall(r"\nobjects=no to objects=yes\n(.*?)\n\n", text, re.S)
    assert re.search(r"ipv6 memory, nexthops, gateways=64, paths=64\s.* -9\d.\d%", block)


@pytest.mark.parametrize("name", ["full", "parallel", "history-uml", "variants/ipv6-subtrees"])
def test_no_row_repeats_anothers_name_and_the_text_fits_a_commit_message(name):
    comparison = compare.within(store.read(REFERENCE / name), 0)
    ruling = judged.ruling(comparison, "all")
    for change in comparison.changes:
        change.verdict = UNJUDGED  # so that each has a row
    verdict = whole.verdict(comparison, ruling)
    assert verdict.steps
    for step in verdict.steps:
        assert len({(row.subject, row.counted) for row in step.rows}) == len(step.rows) > 0
    assert max(map(len, formats.as_text(verdict).splitlines())) <= 72


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_show_fits_80_columns(folder, capsys):
    show.as_table(store.read(folder), 32)
    assert 40 < max(map(len, capsys.readouterr().out.splitlines())) <= 80


@pytest.mark.parametrize(("after", "status"), [(200, 0), (300, 1)])
def test_a_reader_that_leaves_early_changes_no_exit_status(tmp_path, after, status):
    invented.stored(tmp_path, {"a": [[200]], "b": [[after]]}, "icount", controls=(1, 1))
    gone, pipe = os.pipe()
    os.close(gone)
    for words, wanted in ((["compare"], status), (["show", "--format", "csv"], 0)):
        assert subprocess.call([KBENCH, *words, tmp_path], stdout=pipe, stderr=pipe) == wanted
    os.close(pipe)


def test_one_row_of_the_table_has_a_metric_shown_judged_and_drawn(monkeypatch, capsys):
    row = metrics.Metric("leaves", metrics.COUNT, "The trie's leaves.", metrics.LARGER)
    monkeypatch.setattr(metrics, "TABLE", [*metrics.TABLE, row])
    metrics.find.cache_clear()
    try:
        arguments = having("leaves", "count", 100, 150)
        run = invented.run(**arguments | {"lookups": {label: [[1], [1]] for label in "ab"}})
        show.as_table(run, 1)
        assert "leaves" in capsys.readouterr().out
        assert judged.ruling(compare.within(run, 0.01), "leaves").status == 1
        captions = {one.name: one.caption for _, one in draw.drawings([invented.plottable(run)])}
        assert captions["ipv4-leaves-b"].startswith(row.meaning)
    finally:
        metrics.find.cache_clear()


@pytest.mark.parametrize(("ticks_before", "status"), [(12_000_000, 0), (4000, 1)])
def test_instructions_that_save_far_more_sleep_are_not_worse(ticks_before, status):
    def edit(point):
        is_new = point["kernel"] == "b"
        point["exact"] = True
        point["values"] += [
            value("delete_rtnl_instructions", 2400 if is_new else 2100, "instructions"),
            value("delete_rtnl_elapsed", 2400 if is_new else ticks_before, "ticks", resolution=1),
        ]

    lookups = {label: [[200]] for label in "ab"}
    run = invented.run(lookups, "icount", edit=edit, seeded=True, records=2)
    assert judged.ruling(compare.within(run, 0.01)).status == status
