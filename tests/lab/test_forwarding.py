"""Whole packets and bpf_fib_lookup(), in real kernels."""

import os
import re
import shutil

import numpy as np
import pytest

from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.routes import lpm
from kbench.run.job import Job
from running import (
    command,
    figures,
    first_job,
    kbench,
    lab,
    measured,
    rows,
    run_scenario,
    svg_texts,
    value,
)

pytestmark = pytest.mark.usefixtures("uml")

PATTERNS = ["scan", "random", "zipf", "repeat", "dependent", "miss"]
BY_HAND = """
    sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
    for n in 1 2 3 4; do ip link set out$n down; done
    ip link add entry up type kbench
    ip link add sink up type kbench
    ip addr add 192.0.2.1/24 dev sink
    ip addr add 198.51.100.2/24 dev entry
    ip neigh add 192.0.2.2 dev sink lladdr 02:00:00:00:00:2a
    ip route add 10.0.0.0/8 via 192.0.2.2
    cd $K/ipv4
    echo netif_receive_skb >function; echo entry >iif; echo 198.51.100.1 >src
    echo 10.0.0.1 >destinations; echo 64 >batch
"""


def test_every_pattern_is_forwarded_and_looked_up_in_both_families(tmp_path):
    text = f'sizes = 300\npattern = {PATTERNS}\nfunction = ["packet", "input", "bpf"]'
    folder = run_scenario(tmp_path, text, "--plot")
    assert sum(float(row["value"]) > 0 for row in rows(folder, metric="packet")) == 2 * 2 * 6
    assert len(rows(folder, metric="lookup", function="bpf_fib_lookup")) == 2 * 6
    assert len(rows(folder, metric="packet_routing_share")) == 2 * 6
    assert "packets in lists" in svg_texts(folder / "plots/forwarding-mine.svg")


def test_packets_and_the_helper_pass_rules_vrfs_and_ecmp(tmp_path):
    cases = [
        "{rules = 3}",
        "{vrfs = 2, vrf_routes = 50, in_vrf = true}",
        '{vrfs = 2, vrf_routes = 50, in_vrf = true, vrf_by = "iif"}',
        "{paths = 4}",
        "{paths = 4, objects = true}",
    ]
    text = f'sizes = 200\nfunction = ["packet", "bpf"]\ncase = [{", ".join(cases)}]'
    folder = run_scenario(tmp_path, text)
    assert len(rows(folder, metric="packet")) == 2 * 2 * len(cases)
    assert [row["value"] for row in rows(folder, metric="paths_reached")] == ["4"] * 2 * 2 * 3


def test_readers_forward_packets_and_the_plugin_counts_them(x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 100\nreaders = 2\nfunction = "netif_receive_skb"'
    (tmp_path / "mine.toml").write_text(text)
    kbench("run", tmp_path / "mine.toml", "--engine", "icount", "-o", tmp_path / "run")
    module, plugin = (value(tmp_path / "run", f"packet_{one}") for one in ("mean", "instructions"))
    assert plugin == pytest.approx(module, rel=0.01)
    assert value(tmp_path / "run", "packet_atomics") >= 1  # the lock of its queue


@pytest.mark.parametrize("maker", ["hosts_in_four_subnets", "hosts_of_one_vendor"])
@pytest.mark.parametrize("function", ["packet", "bpf"])
def test_a_route_removed_unseen_fails_the_point(uml, tmp_path, maker, function):
    text = f'generator = "{maker}"\nsizes = 100\nsamples = 100\nfunction = "{function}"'
    job = first_job(tmp_path, text, Uml())
    routes, steps = tmp_path / "routes", tmp_path / "job.json"
    routes.write_bytes(routes.read_bytes()[routes.stat().st_size // 100 :])
    steps.write_text(
        steps.read_text()
        .replace('"wanted": 100,', '"wanted": 99,')
        .replace('"wanted": -100,', '"wanted": -99,')
    )
    cover = job.inputs.expected["cover"].found  # which the module's own lookup would fail first
    cover[cover == 0] = lpm.MISS
    reason = r".*The kernel counted Ip\w+ [1-9]" if function == "packet" else ""
    with pytest.raises(LabError, match=rf"should find \S+ via .* found no route{reason}"):
        measured(job, uml)


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_the_module_and_the_helper_agree_on_every_answer(uml, tmp_path, monkeypatch, family):
    found, check = [], Job.check_answers

    def keep(job, out, *more):
        found.extend(np.fromfile(out / f"{n}.answers", np.uint8).reshape(-1, 18) for n in range(4))
        return check(job, out, *more)

    monkeypatch.setattr(Job, "check_answers", keep)
    text = f'family = "{family}"\nsizes = 5000\nsamples = 100\nfunction = ["table", "bpf"]\n'
    measured(first_job(tmp_path, f'{text}pattern = ["random", "miss"]', Uml()), uml)
    hits, misses, helpers_hits, helpers_misses = found
    assert len(hits) > 90_000
    assert len(misses) > 0
    assert np.array_equal(hits[:, :17], helpers_hits[:, :17])
    assert np.array_equal(misses[:, 16], helpers_misses[:, 16])


def test_by_hand_a_packet_that_is_dropped_or_goes_elsewhere_is_not_timed():
    out = lab(f"""{BY_HAND}
        echo 10 >count
        step right; cat run; od -An -tx1 -N6 answers
        python3 -c '
import os, subprocess
fd = os.open("slices", os.O_RDONLY)
os.pread(fd, 9999, 0)
subprocess.run("ip neigh change 192.0.2.2 dev sink lladdr 02:00:00:00:00:2b".split())
print("@@elsewhere\\n" + os.pread(fd, 9999, 0).decode())'
        step dropped; ip route replace blackhole 10.0.0.0/8; cat run
        step unloaded; cd /; rmmod kbench; ip link show sink
    """)
    assert figures(out["right"])["samples"] == "10"
    assert "02 00 00 00 00 2a" in out["right"]
    assert "median" not in figures(out["elsewhere"])
    assert "changed during the run" in out["elsewhere"]
    assert "no packet left by a link of type kbench" in out["dropped"]
    assert "does not exist" in out["unloaded"]
    assert not re.search("WARNING|BUG", out["log"])


def test_by_hand_a_flow_is_answered_by_the_link_that_it_left_by():
    out = lab(f"""{BY_HAND}
        echo 10 >count; ip link add vpn up type kbench-tun; ip route replace 10.0.0.0/8 dev vpn
        echo 198.51.100.10 >src; echo 4 >src_count
        step replies; echo Replies >flows; cat run flows
        step link; od -An -td4 -j8 -N4 answers; ip -oneline link show entry | cut -d: -f1
        step wrong; echo answered >flows; cat flows
        step misses; echo 1 >time_misses; cat run
        step new; echo 0 >time_misses; echo new >flows; cat run
        step unloaded; cd /; rmmod kbench; ip link show vpn
    """)
    assert (figures(out["replies"])["samples"], out["replies"].split()[-1]) == ("10", "replies")
    assert len(set(out["link"].split())) == 1
    assert re.search("Invalid argument\nreplies", out["wrong"])
    assert "a miss opens no flow" in out["misses"]
    assert "new flows need conntrack" in out["new"]
    assert "does not exist" in out["unloaded"]
    assert not re.search("WARNING|BUG", out["log"])


# For each family: a source, a destination behind the sink, any other, and a gateway.
ADDRESSES = {
    "ipv4": ("203.0.113.1", "10.0.0.1", "11.0.0.1", "198.18.0.2"),
    "ipv6": ("3000::1", "2001:db8::1", "2001:db9::1", "fe80::2"),
}


def with_a_foreign_link(family):
    """The dummy link out1 is down. `sent` prints how many packets it was given."""
    source, inner, outer, _ = ADDRESSES[family]
    return f"""{BY_HAND}
        ip neigh add fe80::9 dev sink lladdr 02:00:00:00:00:2a
        ip route add 2001:db8::/32 via fe80::9 dev sink
        ip addr add 2001:db8:f::1/64 dev entry nodad
        ip link set out1 addrgenmode none; ip addr add 198.18.0.1/24 dev out1
        sent() {{ awk '/out1:/ {{ print $11 }}' /proc/net/dev; }}
        cd $K/{family}
        echo netif_receive_skb >function; echo entry >iif; echo {source} >src
        echo {inner} {outer} >destinations; echo 10 >count; echo 64 >batch
    """


@pytest.mark.parametrize("family", ADDRESSES)
def test_nothing_is_sent_by_a_link_that_is_not_the_modules(family):
    source, _, outer, gateway = ADDRESSES[family]
    cases = {
        "forwarded": f"ip route add {outer} via {gateway} dev out1",
        "error": f"ip route add {source} dev out1; ip route replace unreachable {outer}",
        "redirect": f"ip route replace {outer} via {gateway} dev out1; echo out1 >iif",
        "solicited": "ip link set out1 arp on; echo entry >iif",
        "listed": "ip link set out1 arp off; echo netif_receive_skb_list >function",
    }
    out = lab(
        f"{with_a_foreign_link(family)}\nip link set out1 up; sleep 2; step before; sent\n"
        + "".join(
            f"step {n}; {change}; cat run; step {n}-sent; sent\n" for n, change in cases.items()
        )
        + "step down; ip link set out1 down; cat run"
    )
    assert out["before"].strip().isdecimal()
    assert {name: out[f"{name}-sent"] for name in cases} == dict.fromkeys(cases, out["before"])
    assert all("packets could leave by out1" in out[name] for name in cases)
    assert figures(out["down"])["samples"] == "10"
    assert not re.search("WARNING|BUG", out["log"])


@pytest.mark.parametrize("family", ADDRESSES)
def test_no_other_link_comes_up_during_a_run_or_between_its_slices(family):
    _, inner, _, gateway = ADDRESSES[family]
    divert = f"ip link set out1 up && ip route add {inner} via {gateway} dev out1"
    out = lab(f"""{with_a_foreign_link(family)}
        step before; sent; echo 1000000 >count; echo 1024 >batch
        cat run >/dev/null & sleep 1
        step during; {divert}; sleep 0.2
        step sent; sent
        step others; ip link add more up type kbench && unshare -n ip link add x up type dummy
        step killed; kill -9 $!; wait; echo 10 >count
        python3 -c '
import os
fd = os.open("slices", os.O_RDONLY)
os.pread(fd, 9999, 0)
os.system("{divert}")
print("@@between\\n" + os.pread(fd, 9999, 0).decode())'
    """)
    assert out["before"].strip().isdecimal()
    assert out["sent"] == out["before"]
    assert "packets are being timed in this namespace" in out["during"]
    assert not out["others"]
    assert "packets could leave by out1" in out["between"]


@pytest.mark.parametrize("family", ADDRESSES)
def test_no_packet_stays_behind_to_cause_an_error_after_the_run(family):
    """One that waited for its neighbour would be answered with ICMP three seconds later."""
    source, _, outer, _ = ADDRESSES[family]
    out = lab(f"""{with_a_foreign_link(family)}
        ip route add {outer} dev sink; ip route add {source} dev entry
        step run; cat run
        ip link set out1 up; ip route replace {source} dev out1
        sleep 4
        step errors; nstat -asz IcmpOutDestUnreachs Icmp6OutDestUnreachs | awk '/^I/ {{ print $2 }}'
    """)
    assert figures(out["run"])["samples"] == "10"
    assert out["errors"].split() == ["0", "0"]


@pytest.mark.slow
@pytest.mark.build_tree
@pytest.mark.timed
def test_the_kernels_pktgen_is_forwarded_by_the_same_path(tmp_path):
    """It prints the times for the manual. pktgen's also holds making and freeing each packet."""
    uml = Build(Spec(), "um").kernel(with_headers=True)
    source = uml.headers / "source/net/core/pktgen.c"
    shutil.copy(source, tmp_path)
    (tmp_path / "Kbuild").write_text("obj-m := pktgen.o\n")
    command("make", "-C", uml.headers, f"M={tmp_path}", "ARCH=um", "modules")
    (module := uml.module.with_name("pktgen.ko")).write_bytes((tmp_path / "pktgen.ko").read_bytes())
    try:
        out = lab(f"""{BY_HAND}
            echo 30000 >count; echo 1 >readers; insmod {module}
            P=/proc/net/pktgen
            echo "add_device entry" >$P/kpktgend_0
            for line in "xmit_mode netif_receive" "count 2000000" "pkt_size 60" "dst 10.0.0.1" \
                    "src_min 198.51.100.1" "src_max 198.51.100.1" \
                    "flag !SHARED" \
                    "flag NO_TIMESTAMP" "dst_mac $(ip -br link show entry | awk '{{print $3}}')"; do
                echo "$line" >$P/entry
            done
            for round in 1 2 3 4 5; do
                step kbench$round; cat run
                step pktgen$round; echo start >$P/pgctrl; cat $P/entry
            done
            step forwarded; grep Ip: /proc/net/snmp | tail -1 | cut -d' ' -f7
        """)
    finally:
        module.unlink()
    for n in range(1, 6):
        theirs = 1e9 / int(re.search(r"(\d+)pps", out[f"pktgen{n}"])[1])
        ours = figures(out[f"kbench{n}"])
        print(
            f"packet {ours['mean']}, in all {1e9 / int(ours['rate']):.1f}, pktgen {theirs:.1f} ns"
        )
    assert int(out["forwarded"]) > 5 * (2_000_000 + 30_000 * 64)


@pytest.mark.skipif(os.geteuid() != 0, reason="the host engine needs root")
def test_the_host_engine_times_the_helper_with_no_module(tmp_path):
    options = ["--engine", "host", "--function", "bpf", "--sizes", "300"]
    kbench("run", "ipv4-full", "ipv6-full", *options, "-o", tmp_path)
    found = rows(tmp_path, metric="lookup", function="bpf_fib_lookup", engine="host", unit="ns")
    assert [float(row["value"]) > 0 for row in found] == [True, True]
    assert not rows(tmp_path, metric="memory")
