"""The QEMU plugin's counts, in a real kernel."""

import json
import os
import re
import shutil

import pytest

from kbench.engines.qemu import QEMU
from kbench.report.terminal import profiles
from kbench.results import store, summary
from running import ROOT, kbench, rows, svg_texts, value

pytestmark = pytest.mark.usefixtures("x86")

COUNTS = ("atomics", "l1_misses", "l2_misses")


def counted(folder, text, *options, **more):
    (folder / "mine.toml").write_text(text)
    words = ["run", folder / "mine.toml", "--engine", "icount", *options, "-o", folder / "run"]
    return kbench(*words, **more)


@pytest.fixture(scope="module")
def controls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("controls")
    counted(
        folder,
        """
        family = "ipv4"
        sizes = 1
        [alone]
        function = ["chase_16k", "chase_256k", "chase_16m", "locks_16"]
        [hidden]
        function = ["loop_8", "loop_64", "fences_16", "divisions_16", "indirect_16"]
        [together]
        function = ["shared_line", "own_line"]
        readers = 2
        """,
    )
    return folder / "run"


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("chase_16k", [0, 0, 0]),
        ("chase_256k", [0, 64, 0]),
        ("chase_16m", [0, 64, 64]),
        ("locks_16", [16, 0, 0]),
    ],
)
def test_a_control_reads_its_known_atomics_and_misses(controls, function, expected):
    assert [value(controls, f"lookup_{name}", function=function) for name in COUNTS] == expected


@pytest.mark.parametrize(
    ("function", "name", "expected"),
    [
        ("loop_8", "mispredictions", 0),
        ("loop_64", "mispredictions", 1),
        ("fences_16", "fences", 16),
        ("divisions_16", "divisions", 16),
        ("indirect_16", "indirect_calls", 16),
    ],
)
def test_a_control_reads_what_instructions_hide(controls, function, name, expected):
    """The predictor needs a few batches to learn their length."""
    kinds = dict.fromkeys(("fences", "divisions", "indirect_calls"), 0) | {name: expected}
    found = {kind: value(controls, f"lookup_{kind}", function=function) for kind in kinds}
    assert found == pytest.approx(kinds, abs=0.002 if name == "mispredictions" else 0)


@pytest.mark.parametrize(("function", "expected"), [("shared_line", 1), ("own_line", 0)])
def test_two_cpus_take_one_line_from_each_other_and_leave_two_alone(controls, function, expected):
    assert value(controls, "lookup_transfers", function=function) == expected


@pytest.mark.slow
def test_a_dst_that_the_cpus_share_moves_its_reference_count_and_their_own_do_not(tmp_path):
    """The line of a path MTU exception's count is read, and then written."""
    (tmp_path / "table.txt").write_text("2001:db8::/32\n")
    (tmp_path / "seen.txt").write_text("2001:db8::1\n")
    keys = 'routes = "table.txt"\npattern = "trace:seen.txt"\nexceptions = [0, 1]\nreaders = 4'
    counted(tmp_path, f'family = "ipv6"\n{keys}')
    assert [float(row["value"]) for row in rows(tmp_path / "run", metric="lookup_transfers")] == [
        0,
        2,
    ]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """One kernel twice, on tables that are larger than the model's caches."""
    folder = tmp_path_factory.mktemp("twins")
    counted(folder, "sizes = 20_000", "--kernel", "label=a", "--kernel", "label=b")
    return folder / "run"


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_the_plugin_and_the_module_count_the_same_instructions(twins, family):
    plugin, module = (
        value(twins, metric, family=family, kernel="a")
        for metric in ("lookup_instructions", "lookup_mean")
    )
    assert plugin == pytest.approx(module, rel=0.005)


@pytest.mark.parametrize(("family", "atomics"), [("ipv4", 0), ("ipv6", 2)])
def test_two_boots_agree_on_atomics_and_misses(twins, family, atomics):
    first, second = (
        [value(twins, f"lookup_{name}", family=family, kernel=label) for name in COUNTS]
        for label in "ab"
    )
    assert first[0] == second[0] == atomics
    assert first[1] > first[2] > 1
    assert second == first
    assert '"reused"' not in (twins / "points.jsonl").read_text()


def test_a_kernel_against_itself_changes_no_metric_and_no_function(twins):
    found = json.loads(kbench("compare", twins, "--metric", "all", "--format", "json").stdout)
    assert {change["verdict"] for change in found["changes"]} == {"no significant change"}
    assert [cause for change in found["changes"] for cause in change["causes"]] == []


def test_the_functions_add_up_to_the_whole(twins):
    point = json.loads((twins / "points.jsonl").read_text().splitlines()[0])
    names = {"lookup_instructions", "lookup_l2_misses"}
    found = [one for one in point["values"] if one["metric"] in names]
    assert {one["metric"] for one in found} == names
    for one in found:
        functions = one["functions"]
        assert sum(functions.values()) == pytest.approx(one["value"], abs=0.02)
        assert re.match(r"fib6?_(table|node)_lookup", max(functions, key=functions.get))


def test_a_profile_draws_exact_flame_graphs_of_instructions_and_misses(tmp_path):
    options = ["--engine", "icount", "--function", "table", "-o", tmp_path]
    printed = kbench("profile", "ipv4-full", *options).stdout
    # With a rule, a lookup tries the local table before the one that the rule names.
    assert re.findall(r"^fib_table_lookup +([\d.]+) ", printed, re.M) == ["1.00", "2.00"]
    graph = (tmp_path / "plots/ipv4-flame-fib_lookup-instructions.svg").read_text()
    assert re.search(r"<title>fib_table_lookup: [\d.]+ instructions \(", graph)
    texts = svg_texts(tmp_path / "plots/ipv4-flame-fib_lookup-instructions.svg")
    assert {"fib_table_lookup", "fib_rules_lookup"} <= set(texts)
    assert f"No rule: {value(tmp_path, 'lookup_mean', params='rules=0'):.0f}"[:-1] in " ".join(
        texts
    )
    assert "fib_table_lookup" in svg_texts(tmp_path / "plots/ipv4-flame-fib_lookup-l1_misses.svg")


@pytest.mark.build_tree
def test_a_functions_lines_add_up_to_its_instructions(tmp_path):
    options = ["--engine", "icount", "--function", "table", "--annotate", "fib_table_lookup"]
    printed = kbench("profile", "ipv4-full", *options, "-o", tmp_path).stdout
    listing = printed.split("net/ipv4/fib_trie.c\n")[1]
    assert re.search(r"^ +[\d.]+ +\d+ +index = get_cindex\(key, n\);", listing, re.M)
    point = next(p for p in store.read(tmp_path).points if not p.params["rules"])
    (counted,) = [v for v in point.values if v.metric == "lookup_instructions"]
    in_lines = sum(counted.lines["fib_table_lookup"].values())
    assert in_lines == pytest.approx(counted.functions["fib_table_lookup"], abs=0.05)


@pytest.mark.slow
def test_cores_is_counted_for_up_to_16_readers_and_drawn(tmp_path):
    kbench("run", "cores", "--engine", "icount", "--sizes", "1000", "--plot", "-o", tmp_path)
    found = rows(tmp_path, metric="lookup_transfers", family="ipv6")
    assert [row["params"] for row in found] == [f"readers={n}" for n in (1, 2, 4, 8, 16)]
    assert not rows(tmp_path, metric="lookup_rate")
    assert any("taken from another CPU" in t for t in svg_texts(tmp_path / "plots/ipv6-cores.svg"))


def test_a_qemu_with_no_plugins_still_counts_instructions_and_says_what_it_lacks(tmp_path):
    """The real QEMU, behind the refusal that a build without plugins gives."""
    refusal = "echo '-plugin: plugin interface not enabled in this build' >&2; exit 1"
    (tmp_path / QEMU).write_text(
        f'#!/bin/sh\ncase " $* " in *" -plugin "*) {refusal};; esac\n'
        f'exec {shutil.which(QEMU)} "$@"\n'
    )
    (tmp_path / QEMU).chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = counted(tmp_path, 'family = "ipv4"\nsizes = 10', env=env)
    assert "counts only instructions here, and no atomics, cache misses" in done.stderr
    assert value(tmp_path / "run", "lookup_mean") > 50
    assert not rows(tmp_path / "run", metric="lookup_l1_misses")
    printed = kbench("compare", tmp_path / "run", tmp_path / "run", status=3).stdout
    assert printed.startswith("Not judged: a side has no figure for insert_instructions")
    kbench("compare", tmp_path / "run", tmp_path / "run", "--metric", "lookup")


@pytest.mark.build_tree
def test_an_operation_and_a_script_are_profiled_for_each_route_with_their_misses(tmp_path):
    words = ["ipv4-full", "--operation", "insert", "--annotate", "fib_table_insert"]
    printed = kbench("profile", *words, "-o", tmp_path / "insert").stdout
    assert re.search(r"^ +[\d.]+ +\d+ +fi = fib_create_info\(cfg, extack\);", printed, re.M)
    (table,) = profiles.function_tables(summary.rows(store.read(tmp_path / "insert")), "insert")
    assert re.search(r"^function +calls +insns +share +L1 +L2 +mispredicted$", table, re.M)
    calls, *_, l1, _, mispredicted = re.search(r"^fib_table_insert (.*)", table, re.M)[1].split()
    assert (calls, float(l1) > 0, float(mispredicted) > 0) == ("1.00", True, True)
    script = ROOT / "routes/scripts/add-addresses.sh"
    printed = kbench(
        "profile", "--script", script, "--sizes", "50", "-o", tmp_path / "script"
    ).stdout
    assert re.search(r"^inet_rtm_newaddr +1.00 ", printed, re.M)


def test_a_writer_takes_lines_from_a_lookup_and_a_second_reader_takes_none(tmp_path):
    (mine := tmp_path / "mine.toml").write_text(
        'family = "ipv4"\nsizes = 100\nfunction = "output"\n'
        '[beside]\nwriter = "routes"\n[both]\nreaders = 2\n'
    )
    kbench("run", mine, "--engine", "icount", "--suite", "check", "-o", run := tmp_path / "run")
    assert value(run, "lookup_transfers", scenario="beside") >= 1 / 8
    assert value(run, "lookup_transfers", scenario="both") == 0
