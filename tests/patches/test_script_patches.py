"""Planted and real patches that only a script, a tunnel or the RTNL lock shows."""

import json
import re
import time

import pytest

import planted
import real_patches
from running import ROOT, kbench, value

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]

SCRIPTS = ROOT / "routes/scripts"
UNDER_RTNL = ("net/ipv4/devinet.c", "\tifa = rtm_to_ifaddr(net, nlh, &valid_lft, &prefered_lft")
BEFORE_RTNL = ("net/ipv4/devinet.c", "\t\t\tif (!rtnl_trylock()) {\n\t\t\t\t/* Restore the orig")
WARNS = (
    "net/core/neighbour.c",
    "\tndm = nlmsg_data(nlh);\n\tif (ndm->ndm_ifindex) {\n\t\tdev = __dev",
)


def test_planted_costs_and_waits_are_found_under_a_script(tmp_path):
    spec = planted.patch(
        tmp_path / "planted",
        (planted.NEW_NEIGHBOUR, planted.nops(200)),
        (UNDER_RTNL, "\tsynchronize_rcu();\n"),
        (BEFORE_RTNL, "\t\t\tsynchronize_rcu();\n"),
        (WARNS, "\tWARN_ON(nlh->nlmsg_type == RTM_DELNEIGH);\n"),
    )
    (tmp_path / "under.sh").write_text("ip address add 192.0.2.1 dev lan")
    (tmp_path / "outside.sh").write_text("echo 0 >/proc/sys/net/ipv4/conf/lan/forwarding")
    names = [str(SCRIPTS / "add-neighbours.sh"), "under.sh", "outside.sh"]
    (tmp_path / "mine.toml").write_text(f'setup = "{SCRIPTS}/link.sh"\nscript = {names}')
    kernels, run = (
        ("--engine", "icount", "--kernel", "label=base", "--kernel", spec),
        tmp_path / "r",
    )
    kbench("run", tmp_path / "mine.toml", *kernels, "-o", run)

    def added(metric, name):
        of = {"params": f"script={name}.sh setup=link.sh"}
        before, after = (
            value(run, f"script_{metric}", kernel=k, **of) for k in ("base", "planted")
        )
        return after - before

    print(added("instructions", "add-neighbours") / 1000)
    assert added("instructions", "add-neighbours") / 1000 == pytest.approx(200, rel=0.05)
    assert (added("rcu_waits", "under"), added("rtnl_waits", "under")) == (1, 1)
    assert (added("rcu_waits", "outside"), added("rtnl_waits", "outside")) == (1, 0)
    verdict = " ".join(kbench("compare", run, "--verbose", status=1).stdout.split())
    print(verdict)
    assert re.search(r"RCU waits under RTNL 0 1 from 0 inet_rtm_newaddr\(\) \+1", verdict)
    assert re.search(r"net/core/neighbour.c:\d+ ___neigh_create\(\) \+200", verdict)

    (tmp_path / "warns.sh").write_text("ip neigh del 192.0.2.2 dev lo || echo the last words")
    words = ("--script", tmp_path / "warns.sh", "--engine", "icount", "--kernel", spec)
    printed = kbench("run", *words, "-o", tmp_path / "warned", status=3).stderr
    assert re.search(r"the last words\n.*the kernel logged a warning", printed)


def check(folder, edits, *options, status):
    planted.edited(folder / "real.patch", *edits)
    started = time.monotonic()
    words = (folder / "real.patch", "--kernel", "debian:6.12", *options, "-o", folder / "run")
    printed = kbench("check", *words, "--no-time", status=status, timeout=3600).stdout
    print(printed, f"{time.monotonic() - started:.0f} s")
    return " ".join(printed.split())


@pytest.mark.slow
def test_a_dump_under_rtnl_is_worse_and_its_function_is_named(tmp_path):
    printed = check(tmp_path, real_patches.LOCKED_DUMP, status=1)
    assert re.match(r"Worse: .* in one hold of RTNL.* to dump the routes", printed)
    assert "inet_dump_fib()" in printed


@pytest.mark.slow
def test_a_second_walk_for_each_ipsec_policy_is_worse(tmp_path):
    printed = check(tmp_path, real_patches.WALK_THE_POLICIES, status=1)
    assert re.match(r"Worse: with 1k IPsec policies.*net/xfrm/xfrm_policy.c:\d+", printed)


@pytest.mark.slow
def test_one_copy_fewer_in_srv6_is_better(tmp_path):
    printed = check(tmp_path, real_patches.COPY_ONLY_IF_NEEDED, status=0)
    assert re.match(r"Better: with SRv6 at layer 2, an IPv6 packet takes [\d,]+ fewer", printed)
    (kernel, _) = json.loads((tmp_path / "run/manifest.json").read_text())["kernels"]
    assert (kernel["config"], kernel["needs"]) == ("production", [])
