"""A counted lab repeats to the last digit, and its own choices set no figure."""

import pytest

from kbench.results import store
from kbench.run import choice
from running import figures_of, kbench

pytestmark = pytest.mark.usefixtures("x86")

SOME_OF_EACH_KIND = """
sizes = 300
[hashed]
paths = 4
function = ["input", "packet"]
[operations]
family = "ipv4"
operation = ["replace", "nexthop_create", "nexthop_dump", "nexthop_flush", "nexthop_link_down"]
namespaces = 3
extra_rules = 100
table_writers = 1
listeners = 1
"""


def twins(labels, spec=""):
    """Return the options that boot one kernel under each label. No twin is taken from the cache."""
    return [word for label in labels for word in ("--kernel", f"{spec}label={label}")]


def counted(folder, text, *options):
    folder.mkdir(exist_ok=True)
    (folder / "mine.toml").write_text(text)
    kbench("run", folder / "mine.toml", "--engine", "icount", *options, "-o", folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    return counted(tmp_path_factory.mktemp("twice"), SOME_OF_EACH_KIND, *twins("ab"))


def test_two_boots_give_the_same_figures_to_the_last_digit(twice):
    assert not any(point.reused for point in store.read(twice).points)
    assert figures_of(twice, "a") == figures_of(twice, "b")


def test_another_seed_gives_the_kernel_other_random_numbers(tmp_path):
    """The routes are the same in both boots, so only the kernel's own hashes can differ."""
    text = 'family = "ipv4"\nsizes = 300\npaths = 4\nfunction = "input"'
    first, second = store.read(counted(tmp_path, text, "--repeat", "2")).points
    assert first.values != second.values
    (seeded,) = store.read(counted(tmp_path / "seeded", text, "--seed", "7")).points
    assert seeded.values not in (first.values, second.values)


def test_the_seed_chooses_which_operation_refills_the_free_pages(tmp_path):
    """If the boot alone chose that, two kernels could differ in it alike under every seed."""
    text = 'family = "ipv6"\nsizes = 2000'  # which needs more pages than a CPU's lists hold
    refills = {
        one.functions.get("__rmqueue_pcplist")
        for point in store.read(counted(tmp_path, text, "--repeat", "4")).points
        for one in point.values
        if one.metric == "insert_instructions"
    }
    assert max(refills) - min(refills) > 1000


def test_the_chain_of_gateways_is_under_a_twentieth_of_an_insertion_unless_asked_for(tmp_path):
    """The kernel hashes a route's next hops by their link, so one link's gateways share a chain."""
    run = counted(
        tmp_path, 'family = "ipv4"\nsizes = 2000\ncase = [{gateways = 1}, {}, {gateways = 64}]'
    )
    costs = {
        point.params.get("gateways"): one.value
        for point in store.read(run).points
        for one in point.values
        if one.metric == "insert_instructions"
    }
    assert costs[1] < costs[None] < costs[1] / 0.95
    assert costs[64] > costs[1] / 0.8


@pytest.mark.slow
@pytest.mark.parametrize("source", ["debian:6.12", "debian:7.3"])
def test_every_point_of_check_is_the_same_in_five_boots(tmp_path, source):
    kernels = twins("abcde", f"{source},config=production,")
    kbench("run", choice.SCENARIOS, "--engine", "icount", *kernels, "-o", tmp_path, timeout=3600)
    first, *others = (figures_of(tmp_path, label) for label in "abcde")
    for other in others:
        assert other.keys() == first.keys()
        assert [key for key in first if other[key] != first[key]] == []
