"""Planted regressions in real kernels, found by compare, --series and bisection."""

import json
import re

import pytest

import planted
from planted import IPV4_LOOKUP, IPV6_LOOKUP, nops
from running import KBENCH, command, git, kbench

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]

SAME = "no significant change"


def judged(folder, scenario, spec, *options, status, size=1000):
    """The verdicts that are not SAME, by metric, and the table."""
    if not (run := folder / "run").exists():
        kernels = ["--kernel", "label=base", "--kernel", spec, "--sizes", size]
        kbench("run", scenario, "--engine", "icount", *kernels, "-o", run)
    found = json.loads(kbench("compare", run, *options, "--format", "json", status=status).stdout)
    changed = {change["metric"]: change for change in found["changes"] if change["verdict"] != SAME}
    changed.pop("lookup_estimate", None)  # it follows from the others
    return changed, kbench("compare", run, *options, status=status).stdout


def test_a_patch_goes_from_its_build_to_its_verdict(tmp_path):
    spec = planted.patch(tmp_path / "nops", (IPV4_LOOKUP, nops(23)))
    changed, table = judged(tmp_path, "ipv4-full", spec, status=1)
    # Inserting a route looks its gateway up.
    assert {name: change["difference"] for name, change in changed.items()} == {
        "lookup": pytest.approx(23, abs=0.001),
        "lookup_mean": pytest.approx(23, abs=0.001),
        "insert_instructions": pytest.approx(23 * 1000, abs=500),
    }
    assert re.search(r"^table lookup, ipv4-full .* insns +\+9.\d%$", table, re.M)
    assert re.search(r"net/ipv4/fib_trie.c:\d+  fib_table_lookup\(\)  \+23.0", table)
    (again := tmp_path / "again").mkdir()
    assert judged(again, "ipv4-full", spec, status=1)[0].keys() == changed.keys()
    points = map(json.loads, (again / "run/points.jsonl").read_text().splitlines())
    assert [point.get("reused") for point in points] == [True] * 4  # two kernels, two seeds


@pytest.mark.slow
def test_padding_is_reported_by_its_misses(tmp_path):
    spec = planted.patch(tmp_path / "padding", (planted.KEY_VECTOR, "\tchar planted[64];\n"))
    options = "--metric", "lookup_l2_misses"
    changed, table = judged(tmp_path, "ipv4-full", spec, *options, status=1, size=20_000)
    print(table)
    assert changed["lookup_l1_misses"]["change"] > 0.2
    assert changed["lookup_l2_misses"]["change"] > 0.5
    assert re.search(r"L2 misses .*\n  fib_table_lookup\(\)  \+\d.\d\d$", table, re.M)


@pytest.mark.slow
def test_moving_unrelated_code_changes_no_verdict(tmp_path):
    spec = planted.patch(tmp_path / "moved", (planted.NEW_SOCKET, nops(5003)))
    kernels = ["--kernel", "label=base", "--kernel", spec]
    kbench("run", "--engine", "icount", *kernels, "-o", tmp_path / "run")
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=3).stdout)
    assert found["conclusion"] == "Not judged: none of the changed code ran."
    assert {change["verdict"] for change in found["changes"]} == {SAME}


@pytest.mark.slow
def test_a_larger_fib_alias_is_reported_under_memory(tmp_path):
    spec = planted.patch(tmp_path / "alias", (planted.FIB_ALIAS, "\tu64 planted;\n"))
    changed, table = judged(tmp_path, "ipv4-full", spec, status=1)
    # An alias of 64 bytes no longer straddles two cache lines.
    assert {name: one["verdict"] for name, one in changed.items() if one["decides"]} == {
        "lookup_l1_misses": "fewer",
        "memory": "larger",
        "memory_after_lookups": "larger",
    }
    assert changed["trie_size"]["difference"] == 8192
    assert changed["memory"]["difference"] == pytest.approx(8 * 1000, rel=0.05)
    assert re.search(r"^memory, ipv4-full .* KiB +\+2.\d%$", table, re.M)
    assert "slab cache ip_fib_alias +7." in " ".join(table.split())
    judged(tmp_path, "ipv4-full", spec, "--metric", "lookup", status=0)


@pytest.mark.slow
def test_a_rare_slow_path_is_caught_by_default(tmp_path):
    rarely = f"\tif (unlikely(!(key & 63)))\n\t{nops(1000)}"
    spec = planted.patch(tmp_path / "rare", (IPV4_LOOKUP, rarely))
    changed, _ = judged(tmp_path, "ipv4-32", spec, "--threshold", "3", status=1)
    # One of the four gateways, which each insertion looks up, is among the rare addresses.
    assert changed.keys() == {
        "lookup",
        "lookup_mean",
        "lookup_mispredictions",
        "insert_instructions",
    }
    judged(tmp_path, "ipv4-32", spec, "--threshold", "3", "--metric", "lookup", status=0)
    assert changed["lookup_mean"]["difference"] == pytest.approx(1000 / 64 + 2, abs=3)


@pytest.mark.slow
def test_a_loop_in_every_insertion_is_reported(tmp_path):
    spec = planted.patch(tmp_path / "loop", (planted.IPV4_INSERT, planted.loop(20_000)))
    changed, _ = judged(tmp_path, "ipv4-full", spec, "--metric", "insert", status=1)
    costs = {"insert_instructions", "insert_rtnl_instructions"}
    assert changed.keys() == costs | {"insert_elapsed"}
    # Each route takes RTNL anew, so the longest hold has one loop.
    assert changed["insert_rtnl_instructions"]["difference"] == pytest.approx(40_001, abs=100)
    assert changed["insert_instructions"]["difference"] / 1000 == pytest.approx(40_001, abs=5)


@pytest.mark.slow
def test_added_instructions_are_counted(tmp_path):
    places = {"five": (IPV4_LOOKUP, 5), "fifty": (IPV4_LOOKUP, 50), "ipv6": (IPV6_LOOKUP, 50)}
    kernels = ["--kernel", "label=base"]
    for label, (place, count) in places.items():
        kernels += ["--kernel", planted.patch(tmp_path / label, (place, nops(count)))]
    kbench("run", "ipv4-full", "ipv6-full", "--engine", "icount", *kernels, "-o", tmp_path / "run")
    changes = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=1).stdout)
    found = {(c["kernel"], c["family"]): c for c in changes["changes"] if c["metric"] == "lookup"}
    # An IPv6 lookup walks the local table, then the main one.
    added = {("five", "ipv4"): 5, ("fifty", "ipv4"): 50, ("ipv6", "ipv6"): 100}
    assert len(found) == 6
    for key, change in found.items():
        assert change["difference"] == pytest.approx(added.get(key, 0), abs=0.001)
        assert change["verdict"] == ("more" if key in added else SAME)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("CONFIG_SMP=y", "dropped CONFIG_SMP=y"),
        ("CONFIG_IPV6_SUBTREE=n", "no option CONFIG_IPV6_SUBTREE"),
    ],
)
def test_an_option_that_does_not_take_is_named(uml, change, cause):
    assert cause in kbench("run", "--engine", "uml", "--kernel", change, status=2).stderr


@pytest.mark.slow
def test_a_series_names_the_commit(history):
    tree, commits = history
    done = kbench(
        "compare", "--series", f"{commits[0]}..HEAD", "ipv4-32", cwd=tree, status=1, timeout=3000
    )
    assert re.findall(r"(?:Worse|Better) from (\w+)", done.stdout) == [commits[6][:12]]
    assert done.stdout.startswith(f"Broken: {commits[4][:12]} does not build: net/ipv4/fib_trie.c:")
    assert max(map(len, done.stdout.splitlines())) <= 72
    assert git(tree, "status", "--porcelain", "--ignored") == ""


@pytest.mark.slow
def test_bisection_names_the_commit(history):
    tree, commits = history
    git(tree, "bisect", "start", commits[8], commits[0])
    try:
        command(
            "git", "bisect", "run", KBENCH, "bisect", commits[0], "ipv4-32", cwd=tree, timeout=3000
        )
        log = git(tree, "bisect", "log")
    finally:
        git(tree, "bisect", "reset")
    assert f"# first bad commit: [{commits[6]}]" in log
    assert f"git bisect skip {commits[4]}" in log


@pytest.mark.slow
def test_a_tree_that_routes_wrongly_is_bad_in_a_bisection(history):
    tree, commits = history
    file, anchor = tree / IPV4_LOOKUP[0], IPV4_LOOKUP[1]
    file.write_text(
        planted.inserted(file.read_text(), anchor, "\tif (key % 64 == 9)\n\t\treturn 1;\n")
    )
    try:
        done = kbench("bisect", commits[0], "ipv4-32", cwd=tree, status=1, timeout=3000)
    finally:
        git(tree, "checkout", ".")
    assert done.stdout.startswith("Wrong: ")


@pytest.mark.slow
def test_one_failed_lookup_in_100_000_is_wrong_in_each_of_ten_runs(tmp_path):
    fault = "\tif (unlikely(!get_random_u32_below(100000)))\n\t\treturn -EAGAIN;\n"
    spec = planted.patch(tmp_path / "flaky", (IPV4_LOOKUP, fault))
    run = ["run", "ipv4-full", "--sizes", 1000, "--engine", "icount", "--kernel", "label=base"]
    for trial in [*range(10), 9]:
        kbench(*run, "--kernel", spec, "-o", tmp_path / str(trial), status=3)
        printed = kbench("compare", tmp_path / str(trial), status=1).stdout
        assert printed.startswith("Wrong: flaky gave a wrong answer in ipv4-full.")
