"""Telling a counted difference from chance, and choosing the boots that must confirm it."""

import pytest

import invented
from kbench.judge import compare, faults
from kbench.judge.change import SAME, UNJUDGED
from kbench.run import confirm


def seeded(before, after, exact=True):
    """Return a run in which each figure of a side is that of a further seed."""
    lookups = {"a": [before], "b": [after]}
    return invented.run(
        lookups, "icount", edit=lambda point: point.update(exact=exact), seeded=True
    )


def lookup(run):
    return next(c for c in compare.within(run, 0.01).changes if c.row.metric == "lookup")


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([200], [200], SAME),
        ([200], [200.1], "more"),
        ([200, 260], [205, 265], "more"),  # the seed moves both sides alike
        ([200, 200], [210, 195], SAME),
        ([200] * 6, [210, 211, 209, 212, 208, 210], "more"),
        ([200] * 6, [210, 191, 209, 192, 208, 199], SAME),
    ],
)
def test_only_the_differences_under_each_seed_decide(before, after, verdict):
    assert lookup(seeded(before, after)).verdict == verdict


@pytest.mark.parametrize(("misses", "verdict"), [(1, SAME), (16, "more")])
def test_a_cold_miss_in_a_small_sample_is_no_cost_of_each_call(misses, verdict):
    def of_128_calls(point):
        point["exact"] = True
        point["values"][0] |= {"samples": 16, "batch": 8}
        figure = misses / 128 if point["kernel"] == "b" else 0
        of = {"function": "fib_lookup", "pattern": "random"}
        point["values"].append(invented.value("lookup_l2_misses", figure, "count", **of))

    run = invented.run({"a": [[200]], "b": [[200]]}, "icount", edit=of_128_calls, seeded=True)
    changes = compare.within(run, 0.01).changes
    assert [c.verdict for c in changes if c.row.metric == "lookup_l2_misses"] == [verdict]


def test_a_lab_that_does_not_repeat_needs_three_boots():
    assert lookup(seeded([200], [210], exact=False)).verdict == UNJUDGED
    assert lookup(seeded([200] * 3, [210] * 3, exact=False)).verdict == "more"


@pytest.mark.parametrize(
    ("before", "after", "seeds"),
    [
        ([200], [200], set()),
        ([200], [210], {1}),
        ([200, 260], [210, 270], set()),
        ([200, 200], [220, 205], {2}),
        ([200] * 6, [230, 191, 229, 192, 228, 199], set()),  # the limit
    ],
)
def test_a_difference_gets_further_seeds_until_it_is_settled(before, after, seeds):
    wanted = confirm.wanted(seeded(before, after), 0.01)
    assert {(label, seed) for label, _, seed in wanted} == {(k, s) for k in "ab" for s in seeds}


@pytest.mark.parametrize(
    ("leaked", "seeds", "is_broken"),
    [([2], {1}, True), ([2, 0], set(), False), ([2, 2], {2}, True), ([2, 2, 2], set(), True)],
)
def test_a_leak_must_show_under_three_seeds(leaked, seeds, is_broken):
    def edit(point):
        kept = leaked[point["boot"]] if point["kernel"] == "b" else 0
        point.update(exact=True, left_over={"vmap_area": kept})

    same = [[200] * len(leaked)]
    run = invented.run({"a": same, "b": same}, "icount", edit=edit, seeded=True)
    wanted = confirm.wanted(run, 0.01)
    assert {(label, seed) for label, _, seed in wanted} == {(k, s) for k in "ab" for s in seeds}
    assert bool(faults.only_patched(run)) == is_broken
