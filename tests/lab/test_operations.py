"""The operations that change a table, in real kernels."""

import json

import pytest

from kbench.engines.qemu import Icount
from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.linux import encode
from kbench.network import bulk, route_messages
from kbench.network.setup import REPAIRS
from kbench.results import metrics
from kbench.run.harness import Harness
from kbench.workloads.failover import Failover
from running import first_job, kbench, measured, rows, run_scenario, svg_texts, value

pytestmark = pytest.mark.usefixtures("uml")

NEXT_HOPS = ["nexthop_create", "nexthop_dump", "nexthop_flush", "nexthop_link_down"]
EVERYTHING = f"""
operation = {["replace", *NEXT_HOPS]}
sizes = 300
namespaces = 3
extra_rules = 100
table_writers = 1
listeners = 1
"""
FURTHER = ["replace", "tables_insert", "rule_add", "rule_delete", *NEXT_HOPS]
FURTHER += ["namespace_create", "namespace_delete"]


def words(done):
    return " ".join((done.stdout + done.stderr).split())


@pytest.fixture(scope="module")
def failover(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failover")
    kbench("run", "failover", "--engine", "uml", "--sizes", "300", "--plot", "-o", folder)
    return folder


def test_each_repair_is_timed_said_in_one_sentence_and_drawn(failover):
    timed = {(row["family"], row["params"]) for row in rows(failover, metric="failover")}
    assert timed == {(family, f"repair={way}") for family in ("ipv4", "ipv6") for way in REPAIRS}
    assert words(kbench("show", failover)).count("recovering from a lost upstream takes") == 2
    assert "a group loses a member" in svg_texts(failover / "plots/ipv6-failover.svg")
    kbench("report", failover)
    assert "recovering from a lost upstream takes" in (failover / "report.html").read_text()


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize("way", REPAIRS)
def test_a_repair_that_does_nothing_fails_its_point(uml, tmp_path, monkeypatch, family, way):
    monkeypatch.setattr(Failover, "_repair", lambda *_: b"")
    text = f'family = "{family}"\nsizes = 100\nsamples = 100\nrepair = "{way}"'
    with pytest.raises(LabError, match="wrong answers"):
        measured(first_job(tmp_path, text, Uml()), uml)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("replacements", "wrong answers"),
        ("next-hop-flush", "holds 300 next hops, and should hold 0"),
        ("next-hop-link-down", "holds 300 next hops, and should hold 0"),
        ("own-tables", "ended a dump with an error"),
    ],
)
def test_an_operation_that_does_nothing_fails_its_point(uml, tmp_path, file, cause):
    job = first_job(tmp_path, f'family = "ipv6"\nsamples = 100\n{EVERYTHING}', Uml())
    (tmp_path / file).write_bytes(b"")
    if file == "replacements":  # the same routes again, so that they can still be deleted
        bulk.set_flags(same := route_messages.of(job.inputs.routes), encode.REPLACE)
        (tmp_path / file).write_bytes(bytes(same))
    with pytest.raises(LabError, match=cause):
        measured(job, uml)


def test_a_route_that_should_have_expired_fails_its_point(uml, tmp_path):
    job = first_job(tmp_path, 'family = "ipv6"\nsizes = 100\nsamples = 100\nexpiring = 10', Uml())
    lasting = route_messages.expiring_in
    assert any(v.metric == "expire" and v.value > 0 for v in measured(job, uml).values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(route_messages, "expiring_in", lambda messages, _: lasting(messages, 3600))
        job = first_job(tmp_path, (tmp_path / "mine.toml").read_text(), Uml())
    with pytest.raises(LabError, match="holds 111 routes after a collection, and should hold 106"):
        measured(job, uml)


def test_every_operation_is_timed_in_both_families(tmp_path):
    folder = run_scenario(tmp_path, EVERYTHING, "--plot")
    found = rows(folder, unit="s")
    for name in FURTHER:
        assert [float(row["value"]) > 0 for row in found if row["metric"] == name] == [True] * 2
        assert (folder / f"plots/ipv4-{name.replace('_', '-')}.svg").exists()


def test_routes_are_replaced_whatever_their_next_hops(tmp_path):
    cases = '[{paths = 2}, {paths = 2, objects = true}, {sources = 2}, {order = "shuffled"}]'
    text = f'family = "ipv6"\nsizes = 100\noperation = "replace"\ncase = {cases}'
    assert len(rows(run_scenario(tmp_path, text), metric="replace")) == 4


@pytest.mark.timed
def test_a_long_failover_has_its_time_under_rtnl(tmp_path):
    text = 'family = "ipv4"\nsizes = 400_000\nrepair = "replace"'
    folder = run_scenario(tmp_path, text)
    assert 0 < value(folder, "failover_rtnl") <= value(folder, "failover")


@pytest.mark.parametrize(
    ("engine", "size", "metric", "over"),
    [
        ("uml", 60_000, "nexthop_link_down", "over 1 s"),
        ("icount", 3_000, "nexthop_link_down_instructions", "over 50 M insns"),
    ],
)
@pytest.mark.timed
def test_an_operation_past_its_limit_is_a_result(x86, tmp_path, engine, size, metric, over):
    text = f'family = "ipv4"\nsizes = [100, {size}]\noperation = "nexthop_link_down"\n'
    (tmp_path / "mine.toml").write_text(f"{text}time_limit = 1\nsamples = 100")
    done = kbench("run", tmp_path / "mine.toml", "--engine", engine, "--plot", "-o", tmp_path / "r")
    assert " over " in done.stdout
    (row,) = rows(tmp_path / "r", metric=metric, routes=str(size))
    assert (row["value"], float(row["low"])) == ("", 1 if engine == "uml" else 50e6)
    assert value(tmp_path / "r", "lookup", routes=str(size)) > 0
    assert over in svg_texts(tmp_path / "r/plots/ipv4-nexthop-link-down.svg")


def test_a_sysctl_takes_effect(tmp_path):
    """Hashed by their one source, all packets take the same path."""
    text = 'family = "ipv4"\nsizes = 1000\npaths = 4\nfunction = "input"\n'
    text += "sysctl.net.ipv4.fib_multipath_hash_policy = 3\n"
    text += 'sysctl."net.ipv4.fib_multipath_hash_fields" = [1, 2]\n'
    text += 'sysctl."net.ipv4.fib_sync_mem" = 65536'
    by_source, by_destination = rows(run_scenario(tmp_path, text), metric="paths_reached")
    assert (by_source["value"], by_destination["value"]) == ("1", "4")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('"net.ipv4.fib_sync_men" = 1', "this kernel has no sysctl net.ipv4.fib_sync_men"),
        ('"net.ipv4.fib_sync_mem" = 1', "the kernel refused net.ipv4.fib_sync_mem=1"),
    ],
)
def test_a_sysctl_that_does_not_take_is_named(uml, tmp_path, line, cause):
    with pytest.raises(LabError, match=cause):
        measured(first_job(tmp_path, f"sizes = 10\n[sysctl]\n{line}", Uml()), uml)


@pytest.mark.slow
def test_writers_fill_their_own_tables_on_two_cpus(x86, tmp_path):
    """The emulator's CPUs take turns, so only the check is of use."""
    job = first_job(tmp_path, "sizes = 500\ntable_writers = 2", Icount(), cpus=2)
    assert "tables_insert_instructions" in {one.metric for one in measured(job, x86).values}


def test_listeners_cost_an_insertion_instructions(x86, tmp_path):
    (tmp_path / "mine.toml").write_text('family = "ipv4"\nsizes = 500\nlisteners = [0, 2]')
    done = kbench("run", tmp_path / "mine.toml", "--engine", "icount", "-o", tmp_path / "run")
    assert "with no netlink listener" in words(done)
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json").stdout)
    (change,) = (one for one in found["changes"] if one["metric"] == "insert_instructions")
    assert 100 < change["difference"] / 500 / 2 < 2000


def test_a_timed_harness_offers_the_counts_that_it_takes_and_no_others():
    names = "paths_reached", "nodes", "insert_rcu_waits", "lookup_l1_misses"
    assert [Harness(Uml()).measures(metrics.find(name)) for name in names] == [
        True,
        True,
        False,
        False,
    ]
