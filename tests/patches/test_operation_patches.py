"""Planted and real patches to forwarding and to operations, judged by the built-in scenarios."""

import json
import time

import pytest

import planted
import real_patches
from running import kbench, rows, value

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]

SAME = "no significant change"


def run(folder, scenario, before, after, *options):
    kernels = ["--kernel", before, "--kernel", after]
    kbench("run", scenario, "--engine", "icount", *kernels, *options, "-o", folder / "run")
    return folder / "run"


def verdicts(folder, status, *options, family=None):
    """Of each metric that changed anywhere."""
    print(kbench("compare", folder, *options, status=status).stdout)
    found = json.loads(
        kbench("compare", folder, *options, "--format", "json", status=status).stdout
    )
    changed = {}
    for change in found["changes"]:
        if change["verdict"] != SAME and family in (None, change["family"]):
            changed.setdefault(change["metric"], set()).add(change["verdict"])
    return changed


def test_planted_instructions_and_a_planted_wait_are_counted_for_each_route(tmp_path):
    additions = (
        (planted.IPV4_INSERT, planted.nops(200)),
        (planted.IPV4_DELETE, "\tsynchronize_rcu();\n"),
    )
    spec = planted.patch(tmp_path / "planted", *additions)
    folder = run(tmp_path, "ipv4-full", "label=base", spec, "--sizes", "1000")

    def added(metric):
        before, after = (value(folder, metric, kernel=label) for label in ("base", "planted"))
        print(metric, before, after)
        return (after - before) / 1000

    assert added("insert_instructions") == pytest.approx(200, abs=0.5)
    assert added("delete_rcu_waits") == added("delete_full_rcu_waits") == 1
    assert added("insert_rcu_waits") == 0
    table = " ".join(kbench("compare", folder, "--metric", "insert", status=1).stdout.split())
    assert "fib_table_insert() +200" in table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "before", "after", "metric", "verdict"),
    [
        ("expiry", "WALK_TO_EXPIRE", "", "expire_instructions", "fewer"),
        (
            "nexthop-life",
            "WAIT_IN_FULL",
            "ALWAYS_WAIT",
            "nexthop_link_down_full_rcu_waits",
            "fewer",
        ),
        ("nexthop-life", "ALWAYS_WAIT", "", "nexthop_flush_rcu_waits", "fewer"),
        ("nexthop-life", "", "RESUME_THE_DUMP", "nexthop_dump_instructions", "fewer"),
        ("nexthop-life", "", "FLUSH_ONCE", "nexthop_link_down_instructions", "fewer"),
        ("namespaces", "SHARED_BUCKETS", "", "namespace_delete_instructions", "fewer"),
    ],
)
def test_a_real_patch_gets_its_verdict(tmp_path, scenario, before, after, metric, verdict):
    specs = [
        planted.edited(tmp_path / name, *getattr(real_patches, name)) if name else "label=6.12"
        for name in (before, after)
    ]
    started = time.monotonic()
    folder = run(tmp_path, scenario, *specs)
    print(f"{time.monotonic() - started:.0f} s")
    found = verdicts(folder, 0, family="ipv6" if scenario == "expiry" else "ipv4")
    assert found[metric] == {verdict}
    # FLUSH_ONCE and SHARED_BUCKETS help only IPv4, and cost IPv6 a few instructions.
    pays = bool({before, after} & {"FLUSH_ONCE", "SHARED_BUCKETS"})
    assert verdicts(folder, 0)[metric] == ({verdict, "more"} if pays else {verdict})


@pytest.mark.slow
def test_instructions_planted_in_forwarding_are_a_packets_and_no_lookups(tmp_path):
    spec = planted.patch(tmp_path / "planted", (planted.IP_FORWARD, planted.nops(40)))
    folder = run(tmp_path, "forwarding", "label=base", spec, "--function", "packet,input,bpf")
    assert verdicts(folder, status=1).keys() - {"packet_estimate"} == {"packet", "packet_mean"}
    for function in ("netif_receive_skb", "netif_receive_skb_list"):
        of = {"function": function, "family": "ipv4"}
        before, after = (value(folder, "packet", kernel=k, **of) for k in ("base", "planted"))
        assert after - before == pytest.approx(40, abs=0.5)


@pytest.mark.slow
def test_route_hints_speed_up_lists_of_packets_to_one_address(tmp_path):
    spec = planted.edited(tmp_path / "no-hints", *real_patches.NO_HINTS)
    folder = run(tmp_path, "forwarding", spec, "label=6.12", "--pattern", "repeat")
    found = json.loads(kbench("compare", folder, "--format", "json").stdout)["changes"]
    moved = {c["function"]: c for c in found if c["metric"] == "packet" and c["verdict"] != SAME}
    assert moved.pop("netif_receive_skb_list")["change"] < -0.25
    # A packet that comes alone pays only for the test of whether there is a hint.
    assert moved.keys() <= {"netif_receive_skb"}
    assert all(0 < change["difference"] < 5 for change in moved.values())


@pytest.mark.slow
def test_a_larger_fib_sync_mem_waits_less_often(tmp_path):
    kbench("run", "ipv4-sync-mem", "--engine", "icount", "-o", tmp_path)
    print(kbench("compare", tmp_path).stdout)
    least, usual, most = (int(row["value"]) for row in rows(tmp_path, metric="insert_rcu_waits"))
    assert least > 4 * usual > 4 * most
