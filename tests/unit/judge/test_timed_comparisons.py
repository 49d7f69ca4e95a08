"""Intervals, verdicts and warnings."""

import json
import re

import numpy as np
import pytest
from scipy import stats

import invented
from kbench.judge import compare
from kbench.judge.change import SAME, UNJUDGED
from kbench.judge.noise import POWER
from kbench.results import checks, summary
from kbench.scenarios.catalogue import COMPARED_ROUNDS
from running import kbench


def changes(run, threshold=0.01):
    return [c for c in compare.within(run, threshold).changes if c.row.metric == "lookup"]


def verdicts(lookups, threshold=0.01, **options):
    return [change.verdict for change in changes(invented.run(lookups, **options), threshold)]


def noisy(rng, factor=1.0, points=5):
    """Boots that vary by 10%."""
    return 100 * factor * rng.lognormal(0, 0.1, (points, COMPARED_ROUNDS))


def test_the_interval_covers_the_truth_95_times_in_100():
    rng = np.random.default_rng(1)
    bounds = [summary.estimate(list(100 * rng.lognormal(0, 0.2, 4)))[1] for _ in range(2000)]
    assert np.mean([low < 100 < high for low, high in bounds]) == pytest.approx(0.95, abs=0.015)
    assert summary.estimate([1, 4]) == (2, None)


def test_the_test_is_a_paired_t_test_of_logarithms():
    rng = np.random.default_rng(2)
    a, b = noisy(rng, points=1), noisy(rng, 1.1, points=1)
    (change,) = changes(invented.run({"a": a, "b": b}))
    theirs = stats.ttest_rel(np.log(b[0]), np.log(a[0]))
    assert change.p_value == pytest.approx(theirs.pvalue)
    assert [change.low, change.high] == pytest.approx(np.expm1(theirs.confidence_interval()))


def test_slices_between_which_the_machine_changed_its_speed_do_not_hide_a_change():
    rng = np.random.default_rng(5)
    speeds = rng.choice([100, 200], (COMPARED_ROUNDS, 32))  # that both labs share

    def sliced(point):
        medians = speeds[point["boot"]] * (1.03 if point["kernel"] == "b" else 1.0)
        medians[rng.choice(32, rng.integers(4), replace=False)] *= 3
        point["values"][0] |= {
            "value": float(stats.gmean(medians)),
            "slice_medians": medians.tolist(),
        }

    lookups = dict.fromkeys("ab", np.ones((1, COMPARED_ROUNDS)))
    manifest, points = invented.documents(lookups, edit=sliced)
    (change,) = changes(invented.typed(manifest, points))
    assert (change.verdict, change.after / change.before) == ("slower", pytest.approx(1.03))
    for point in points:
        del point["values"][0]["slice_medians"]
    assert changes(invented.typed(manifest, points))[0].verdict == SAME


@pytest.mark.lengthy
def test_false_alarms_are_rare_over_a_whole_table():
    rng = np.random.default_rng(3)
    tables = [
        verdicts({"a": noisy(rng, points=10), "b": noisy(rng, points=10)}) for _ in range(200)
    ]
    assert sum(set(table) != {SAME} for table in tables) <= 5  # it takes Holm's correction


def test_the_smallest_change_is_one_that_would_be_seen():
    rng = np.random.default_rng(4)

    def change(factor):
        lookups = {"a": noisy(rng, points=1), "b": noisy(rng, factor, points=1)}
        return changes(invented.run(lookups))[0]

    smallest = np.sqrt(np.mean([np.log1p(change(1).smallest) ** 2 for _ in range(300)]))
    seen = np.mean([change(np.exp(smallest)).verdict == "slower" for _ in range(400)])
    assert seen == pytest.approx(POWER, abs=0.1)


def test_pairing_cancels_drift_and_the_threshold_decides_what_counts():
    drift = np.linspace(1000, 2000, 6)
    lookups = {"base": [drift], "up": [drift * 1.03], "down": [drift * 0.97]}
    assert verdicts(lookups) == ["slower", "faster"]
    assert verdicts(lookups, threshold=0.05) == [SAME] * 2
    assert verdicts(lookups, kind="series", threshold=0.05) == [SAME, "faster"]


@pytest.mark.parametrize(
    ("params", "after", "verdict"),
    [("paths=4", 19.333, SAME), ("paths=4", 21, "more"), ("", 19.333, "more")],
)
def test_l1_misses_that_follow_a_hashs_seed_are_no_change(params, after, verdict):
    """In a run without seeds, the hash that picks a path differs from boot to boot."""

    def edit(point):
        misses = {"base": 18.133, "new": after}[point["kernel"]]
        of = {"function": "fib_lookup", "pattern": "random"}
        point["values"].append(invented.value("lookup_l1_misses", misses, "count", **of))
        point["params"] = params

    run = invented.run({"base": [[100]], "new": [[100]]}, engine="icount", edit=edit)
    (pair,) = compare.within(run, 0.01).pairs
    assert [c.verdict for c in pair.changes if c.row.metric == "lookup_l1_misses"] == [verdict]


@pytest.mark.parametrize(
    ("operation", "after", "verdict"),
    [("delete", 8_766_108, SAME), ("delete", 9_500_000, "more"), ("insert", 8_766_108, "more")],
)
def test_a_deletions_longest_hold_of_rtnl_may_vary_as_it_does(operation, after, verdict):
    """In a run without seeds, it gets a wider margin than the hold of any other operation."""
    metric = f"{operation}_rtnl_instructions"

    def edit(point):
        hold = {"base": 8_314_327, "new": after}[point["kernel"]]
        point["values"].append(invented.value(metric, hold, "instructions"))

    run = invented.run({"base": [[100]], "new": [[100]]}, engine="icount", edit=edit)
    assert [c.verdict for c in compare.within(run, 0.01).changes if c.row.metric == metric] == [
        verdict
    ]


def test_one_step_of_the_clock_in_a_few_boots_is_no_verdict():
    assert verdicts({"a": [[10.0] * 3], "b": [[10.3] * 3]}) == [SAME]


def test_too_few_boots_or_boots_of_different_sittings_get_no_verdict():
    assert verdicts({"a": [[100, 100]], "b": [[200, 200]]}) == [UNJUDGED]
    run = invented.run(
        {"a": [[100] * 6], "b": [[200] * 6]}, edit=lambda p: p.update(sitting=p["kernel"])
    )
    assert [change.verdict for change in changes(run)] == [UNJUDGED]


def test_json_has_each_difference_and_the_threshold_is_checked(tmp_path):
    invented.stored(tmp_path, {"base": [[200], [1000]], "new": [[205], [1001]]}, "icount")
    found = json.loads(kbench("compare", tmp_path, "--format", "json", "--threshold", "3%").stdout)
    keys = "difference", "smallest", "verdict", "decides"
    assert [tuple(map(c.get, keys)) for c in found["changes"] if c["function"]] == [
        (5, 0.25 / 200, "more", False),
        (1, 0.25 / 1000, "more", False),
    ]
    assert found["conclusion"].startswith("No worse by 3% or more: with ipv4-32, 1 route, an IPv4")
    assert "not a percentage" in kbench("compare", tmp_path, "--threshold", "nan", status=2).stderr


def test_a_run_with_points_missing_does_not_pass(tmp_path):
    invented.stored(tmp_path, {"a": [[200], [300]], "b": [[200]]}, "icount", complete=False)
    assert "could hide a regression" in kbench("compare", tmp_path, status=3).stdout


def test_two_runs(tmp_path):
    other = {"machine": invented.MACHINE | {"cpu": "Another", "invariant_tsc": True}}
    other["route_sets"] = {"ipv4-32 (synthetic), 1 routes": "different"}
    a = invented.stored(tmp_path / "a", {"k": [[100] * 6]})
    b = invented.stored(tmp_path / "b", {"k": [[200] * 6]}, **other)
    counted = invented.stored(tmp_path / "c", {"k": [[200]]}, "icount")
    done = kbench("compare", a, b, status=3)
    assert "+100.0% no verdict" in done.stdout
    assert "different CPUs" in done.stderr
    assert done.stdout.startswith("Not judged: the runs differ in their routes")
    assert "is in ns and" in kbench("compare", a, counted, status=2).stderr
    assert "only one kernel" in kbench("compare", a, status=2).stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"lookups": {"k": [[100, 101, 99]]}}, None),
        (
            {"lookups": {"k": [[100, 130, 90]]}, "others": 1},
            r"between boots\. Likely cause: other programs",
        ),
        (
            {"lookups": {"k": [[100, 130]]}, "edit": lambda p: p["values"][0].update(slices=8)},
            "noisy run.*side by side, so their ratios",
        ),
        (
            {
                "lookups": {"k": [[100, 130]]},
                "machine": invented.MACHINE | {"governor": "powersave", "invariant_tsc": True},
            },
            "noisy run.*cpupower",
        ),
        ({"lookups": {"k": [[100]]}, "controls": (100, 212)}, "controls were off"),
        (
            {"lookups": {"k": [[100]]}, "controls": (258, 516), "engine": "icount"},
            "controls were off",
        ),
        ({"lookups": {"k": [[100]]}, "complete": False}, "lacks some"),
    ],
)
def test_warnings(options, words):
    found = list(checks.warnings(invented.run(**options)))
    assert [bool(re.search(words, text)) for text in found] == ([True] if words else [])
