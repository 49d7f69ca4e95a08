"""The exit status of `kbench compare`, and the sentence that explains it."""

import json
import re

import pytest

import invented
import judged
from invented import value
from kbench.judge import compare
from kbench.report.terminal import show
from kbench.report.wording.figures import percent
from kbench.results import metrics, store
from running import kbench

LOOKUP = {"function": "fib_lookup", "pattern": "random"}


def concluded(*runs, names=""):
    """The status, and the verdict on one line."""
    comparison = compare.between(*runs, 0.01) if runs[1:] else compare.within(*runs, 0.01)
    document, text = judged.as_json(comparison, names), judged.text(comparison, names)
    assert " ".join(text.split()).startswith(document["conclusion"])
    assert judged.markdown(comparison, names).split(":")[0] == text.split(":")[0]
    return document["status"], " ".join(text.split())


def counted(**figures):
    """Each keyword is a metric, with its figure before and after."""

    def edit(point):
        point["values"] = [one for one in point["values"] if one["metric"] not in figures]
        for name, sides in figures.items():
            facts = LOOKUP if name.startswith(metrics.MEDIANS) else {"slack": 0}
            if name.startswith(metrics.CALL):
                facts = LOOKUP | {"function": "udp_sendto"}
            unit = metrics.find(name).unit or "instructions"
            point["values"].append(value(name, sides[point["kernel"] == "b"], unit, **facts))
        point["exact"] = has_calls

    has_calls = any(name.startswith(metrics.CALL) for name in figures)  # which no old run has
    today = {"seeded": True, "records": 2} if has_calls else {}
    return invented.run({"a": [[200]], "b": [[200]]}, "icount", edit=edit, **today)


@pytest.mark.parametrize(
    "name",
    [
        *("lookup", "lookup_mean", "lookup_atomics", "lookup_l2_misses", "packet", "memory"),
        *("insert_instructions", "delete_instructions", "nexthop_dump_instructions"),
        *("delete_rcu_waits", "nexthop_flush_full_rcu_waits", "memory_after_lookups"),
    ],
)
def test_every_cost_decides_by_default(name):
    status, conclusion = concluded(counted(**{name: (10**7, 6 * 10**7)}))
    assert status == 1
    assert re.match(r"Worse: with ipv4-32, .* (takes|has) [\d,.]+ (MiB )?more ", conclusion)
    assert concluded(counted(**{name: (6 * 10**7, 10**7)}))[0] == 0
    assert concluded(counted(**{name: (10**7, 6 * 10**7)}), names="nodes")[0] == 0


@pytest.mark.parametrize("name", ["insert_l1_misses", "insert_atomics", "nodes", "trie_size"])
def test_a_count_that_chance_can_move_or_that_is_no_cost_decides_only_if_named(name):
    run = counted(**{name: (10**7, 6 * 10**7)})
    assert [concluded(run, names=names)[0] for names in ("", name)] == [0, 1]


def test_a_lookup_decides_in_a_scenario_that_is_about_something_else():
    run = invented.run({"a": [[200]], "b": [[3200]]}, "icount", operations={"ipv4-32": ["insert"]})
    assert concluded(run)[0] == 1


@pytest.mark.parametrize("kind", metrics.MEDIANS)
@pytest.mark.parametrize(
    ("instructions", "misses", "status"), [(270, 2, 0), (400, 2, 1), (230, 4, 1), (100, 4, 0)]
)
def test_the_estimate_decides_a_trade_off(kind, instructions, misses, status):
    figures = {"": (250, instructions), "_mean": (250, instructions), "_l2_misses": (3, misses)}
    figures["_estimate"] = (550, instructions + 100 * misses)
    run = counted(**{kind + suffix: sides for suffix, sides in figures.items()})
    assert concluded(run)[0] == status
    assert re.match(
        r"\w+: .* takes \d+ (more|fewer) [\w ]+ but \d+ (more|fewer) ", concluded(run)[1]
    )


@pytest.mark.parametrize("boots", [1, 2])
def test_too_few_boots_are_not_judged(boots):
    status, conclusion = concluded(invented.run({"a": [[100] * boots], "b": [[300] * boots]}))
    assert status == 3
    assert conclusion.startswith(
        "Not judged: there is no verdict on lookup, since a time needs 3 pairs"
    )


def test_two_timed_runs_are_not_judged():
    assert concluded(*(invented.run({"k": [[100] * 6]}) for _ in "ab"))[0] == 3
    assert concluded(*(invented.run({"k": [[100]]}, "icount") for _ in "ab"))[0] == 0


@pytest.mark.parametrize(("over", "status"), [(10, 1), (9, 1), (6, 1), (5, 3), (1, 3), (0, 0)])
def test_an_operation_past_its_limit_in_most_boots_is_a_regression(over, status):
    def edit(point):
        passed = point["kernel"] == "b" and point["boot"] < over
        facts = {"value": None, "over": 15} if passed else {}
        point["values"].append(value("failover", 0.3, "s") | facts)

    found, conclusion = concluded(invented.run({"a": [[100] * 10], "b": [[100] * 10]}, edit=edit))
    assert found == status
    assert ("over 15.00 in 9 of 10 boots" in conclusion) == (over == 9)


@pytest.mark.parametrize("lacking", ["a", "b", "ab"])
def test_a_point_that_a_kernel_cannot_have_is_not_judged(lacking):
    def edit(point):
        if point["kernel"] in lacking and point["routes"] > 1:
            point["values"] = [value("lookup", None, "instructions", reason="no VRFs", **LOOKUP)]

    run = invented.run({"a": [[200], [200]], "b": [[200], [200]]}, "icount", edit=edit)
    assert concluded(run)[0] == 3


def test_a_scenario_whose_operation_has_no_figure_is_not_judged():
    about = {"operations": {"ipv4-32": ["nexthop_dump"]}}
    run = invented.run({"a": [[200]], "b": [[200]]}, "icount", **about)
    assert concluded(run)[1].startswith("Not judged: this run has no figure for nexthop_dump.")
    assert [concluded(run, names=names)[0] for names in ("", "lookup")] == [3, 0]


@pytest.mark.parametrize(
    ("failed", "boots", "where"),
    [
        ("b", 1, "on b, and not on a"),
        ("a", 1, "on a, and not on b"),
        ("b", 2, "on b in some of its boots"),
    ],
)
def test_a_point_that_failed_is_named_with_its_kernel_and_its_cause(failed, boots, where):
    manifest, points = invented.documents(dict.fromkeys("ab", [[200] * boots] * 2), "icount")
    lost = next(point for point in points if point["kernel"] == failed)
    key = {name: lost[name] for name in ("scenario", "family", "table", "routes", "params")}
    failure = {"kernel": failed, "point": key, "cause": "mine.sh failed with status 1"}
    manifest |= {"failures": [failure], "complete": False}
    run = invented.typed(manifest, [point for point in points if point is not lost])
    status, text = concluded(run)
    assert status == 3
    assert text.startswith(f"Not judged: ipv4-32 (IPv4) failed {where}: {failure['cause']}.")
    assert judged.as_json(compare.within(run, 0.01), "")["failures"] == [failure]


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (900_915, 900_913, "-0.0002%"),
        (90_000_000, 90_000_001, "+0.000001%"),
        (10_000, 10_001, "+0.010%"),
    ],
)
def test_a_small_change_is_never_shown_as_zero(before, after, shown):
    assert percent(after / before - 1) == shown


def test_a_kernel_that_never_booted_is_not_judged():
    manifest, points = invented.documents({"a": [[200]], "b": [[200]]}, "icount")
    manifest |= {"left_out": {"b": "it hung"}, "complete": False}
    status, conclusion = concluded(invented.typed(manifest, points[:1]))
    assert (status, conclusion.split(".")[0]) == (3, "Not judged: b could not be measured")


@pytest.mark.parametrize("points", [1, 2])
@pytest.mark.parametrize(
    ("kernel", "status", "start"),
    [("b", 1, "Wrong: b gave"), ("a", 3, "Not judged: the baseline a gave")],
)
def test_a_wrong_answer_leads_the_verdict(tmp_path, points, kernel, status, start):
    def edit(point):
        if (point["kernel"], point["routes"]) == (kernel, 1):
            point["values"] = [value("wrong", 1, "count", reason="10.0.0.1 found no route")]

    invented.stored(tmp_path, {label: [[200]] * points for label in "ab"}, "icount", edit=edit)
    for names in ("", "memory"):
        found, conclusion = concluded(store.read(tmp_path), names=names)
        assert found == status
        assert conclusion.startswith(
            f"{start} a wrong answer in ipv4-32. {kernel} is wrong in ipv4-32"
        )
        assert "10.0.0.1 found no route" in conclusion


def test_a_run_with_a_wrong_answer_says_so_in_every_output(tmp_path, capsys):
    def edit(point):
        if point["kernel"] == "b":
            point["values"] = [value("wrong", 1, "count", reason="10.0.0.1 found no route")]

    invented.stored(tmp_path, {"a": [[200]], "b": [[200]]}, "icount", edit=edit)
    show.as_table(store.read(tmp_path), 32)
    assert capsys.readouterr().out.startswith("b is wrong in ipv4-32")
    show.as_csv(store.read(tmp_path))
    assert ",wrong,1," in capsys.readouterr().out
    kbench("report", tmp_path)
    assert "10.0.0.1 found no route" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ({"table": "theirs.txt"}, "their routes (1 of synthetic and 1 of theirs.txt)"),
        ({"edit": lambda p: p.update(routes=7)}, "their routes (1 of synthetic and 7 of synth"),
        ({"seed": 2}, "their seeds (1 and 2)"),
        ({"patterns": {"random": "digest"}}, "the destinations of random"),
        ({"fingerprint": {"QEMU": "10.0"}}, "QEMU (7.2 and 10.0)"),
    ],
)
def test_runs_that_differ_in_more_than_the_kernel_are_set_side_by_side(other, difference):
    first = invented.run({"k": [[300]]}, "icount", fingerprint={"QEMU": "7.2"})
    options = {"fingerprint": {"QEMU": "7.2"}} | other
    manifest, points = invented.documents({"k": [[320]]}, "icount", **options)
    if "routes" in difference:
        manifest["route_sets"] = dict.fromkeys(manifest["route_sets"], "other")
    status, conclusion = concluded(first, invented.typed(manifest, points))
    assert status == 3
    assert conclusion.startswith(f"Not judged: the runs differ in {difference}")
    assert "300.0 320.0 insns +6.7% no verdict" in conclusion
    assert "% more" not in conclusion


POINT = {"scenario": "ipv4-32", "family": "ipv4", "table": "synthetic", "routes": 1, "params": ""}


@pytest.mark.parametrize(
    ("faulty", "status", "start"),
    [("b", 1, "Broken: b crashes with ipv4-32 (IPv4): Oops."), ("ab", 3, "Not judged: a crashes")],
)
def test_a_crash_is_the_patchs_only_if_the_base_has_none(faulty, status, start):
    manifest, points = invented.documents({label: [[200], [200]] for label in "ab"}, "icount")
    crashes = [{"kernel": k, "kind": "crash", "error": "Oops", "point": POINT} for k in faulty]
    left = [point for point in points if point["routes"] > 1 or point["kernel"] not in faulty]
    found, conclusion = concluded(
        invented.typed(manifest | {"faults": crashes, "complete": False}, left)
    )
    assert (found, conclusion[: len(start)]) == (status, start)


@pytest.mark.parametrize(
    ("after", "leak"),
    [
        ({"kmalloc-64": 2}, ""),
        ({"kmalloc-64": 3}, "1 object of the slab cache kmalloc-64"),
        ({"kmalloc-96": 2}, ""),
        ({"kmalloc-64": 3, "task_struct": 1, "kworkers": 1}, ""),
        ({"kmalloc-64": 2, "task_struct": 1}, "1 object of the slab cache task_struct"),
        ({"ip6_dst_cache": 5000}, "5,000 objects of the slab cache ip6_dst_cache"),
        ({"VmallocUsed": 1024}, "1,024 KiB of vmalloc areas"),
    ],
)
def test_what_only_the_new_kernel_keeps_is_a_leak(after, leak):
    def edit(point):
        point["left_over"] = after if point["kernel"] == "b" else {"kmalloc-64": 2}

    status, conclusion = concluded(invented.run({"a": [[200]], "b": [[100]]}, "icount", edit=edit))
    assert status == bool(leak)
    assert conclusion.startswith(
        f"Broken: b leaks with ipv4-32 (IPv4): {leak}." if leak else "Better"
    )


@pytest.mark.parametrize(("chose_points", "status"), [(True, 3), (False, 0)])
def test_code_that_ran_in_part_sets_the_status_where_kbench_chose_the_points(chose_points, status):
    code = {"base": "a", "kernel": "b", "functions": {"f": ["f.c:1", "f.c:2"]}, "symbols": ["f"]}
    facts = {"code": [code], "chose_points": chose_points}
    lookups = {"a": [[200]], "b": [[200]]}
    run = invented.run(lookups, "icount", edit=lambda p: p.update(ran={"f.c:1": 1}), **facts)
    found, conclusion = concluded(run)
    assert found == status
    assert conclusion.startswith("Partly judged: 1 of the 2 changed lines ran") == chose_points
    assert "Never ran: line 2 in f()." in conclusion


@pytest.mark.parametrize("command", ["check", "compare"])
def test_a_failure_is_a_verdict_in_every_format(tmp_path, command):
    def printed(form):
        return kbench(command, "absent/a.patch", "--format", form, cwd=tmp_path, status=2)

    assert json.loads(printed("json").stdout)["status"] == 2
    for form in ("text", "markdown"):
        assert printed(form).stdout.startswith("Not judged: ")
    if command == "check":
        done = printed("b4")
        assert (done.stdout[:21], done.stderr) == ("WARNING: Not judged: ", "")
