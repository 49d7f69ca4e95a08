"""Routers that FRR has programmed, from their snapshots to the printed page."""

import os
import shutil
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from kbench.host import process
from running import command, kbench, rows
from saved_routers import page_of, saved_in_a_lab

FRR = Path("/usr/lib/frr")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FRR.exists() or os.geteuid() != 0, reason="it needs FRR, and root"),
]

PREFIXES = 300
RULESET = """
table inet filter {
    set bogons { type ipv4_addr; flags interval; elements = { 192.168.0.0/16, 172.16.0.0/12 } }
    chain forward {
        type filter hook forward priority 0; policy drop;
        ct state established,related accept
        ct state invalid drop
        ip daddr @bogons counter drop
        iifname "lan" accept
    }
}
"""


def bgp(number, links, networks=()):
    """Sessions with no addresses, so that IPv4 routes get IPv6 next hops."""
    lines = [f"router bgp {number}", f"bgp router-id 192.0.2.{number % 100}"]
    lines += ["no bgp ebgp-requires-policy", "no bgp network import-check"]
    lines += ["bgp bestpath as-path multipath-relax"]
    lines += [f"neighbor {link} interface remote-as external" for link in links]
    for family, form in (("ipv4", "100.{}.{}.0/24"), ("ipv6", "2001:db8:{:x}{:02x}::/48")):
        lines += [f"address-family {family} unicast", *(f"neighbor {k} activate" for k in links)]
        lines += [f"network {form.format(64 + n // 256, n % 256)}" for n in networks]
        lines += ["exit-address-family"]
    return "\n".join(lines) + "\n"


def daemon(folder, name):
    places = ["-f", f"{folder}/{name}.conf", "-i", f"{folder}/{name}.pid", "-z", f"{folder}/zserv"]
    return [str(FRR / name), *places, "--vty_socket", str(folder), "-P", "0"]


@pytest.fixture
def edge():
    names = {role: f"kbench-{uuid.uuid4().hex[:8]}" for role in ("edge", "up1", "up2")}

    def inside(role, script):
        return command("ip", "netns", "exec", names[role], "sh", "-ec", script).stdout

    static = "ip route 203.0.113.0/24 blackhole\nipv6 route 2001:db8:dead::/48 blackhole\n"
    configs = {
        "edge": {"zebra": "", "bgpd": bgp(65001, ["up1", "up2"]), "staticd": static},
        "up1": {"zebra": "", "bgpd": bgp(65002, ["edge0"], range(PREFIXES))},
        "up2": {"zebra": "", "bgpd": bgp(65003, ["edge0"], range(PREFIXES // 3))},
    }
    with ExitStack() as stack:
        for role, name in names.items():
            command("ip", "netns", "add", name)
            stack.callback(command, "ip", "netns", "delete", name)
            inside(role, "sysctl net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1")
        for role in ("up1", "up2"):
            inside("edge", f"ip link add {role} up type veth peer edge0 netns {names[role]}")
            inside(role, "ip link set edge0 up")
        inside(
            "edge",
            f"""ip link set lo up; ip link add lan up type veth peer host; ip link set host up
            ip address add 10.0.3.1/24 dev lan; ip address add 2001:db8:3::1/64 dev lan nodad
            ip route add 198.18.0.0/15 via 10.0.3.9 table 100
            ip rule add to 198.18.0.0/15 lookup 100; ip -6 rule add fwmark 5 lookup 100
            echo '{RULESET}' | nft -f -""",
        )
        for role, config in configs.items():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.chown(folder, "frr")
            for name, text in config.items():
                (folder / f"{name}.conf").write_text(text)
                words = ["ip", "netns", "exec", names[role], *daemon(folder, name)]
                stack.enter_context(process.group(words))
                time.sleep(1)
        deadline = time.monotonic() + 120
        while inside("edge", "ip route; ip -6 route").count("nexthop via") < 4 * (PREFIXES // 3):
            assert time.monotonic() < deadline
            time.sleep(1)
        time.sleep(3)
        yield names["edge"]


def test_a_router_with_two_upstreams_goes_from_its_snapshot_to_the_page(edge, tmp_path):
    kbench("snapshot", "--netns", edge, "-o", tmp_path / "edge1")
    assert "via inet6 fe80" in (tmp_path / "edge1/ipv4-routes.txt").read_text()
    changes = "--what-if", "inline,no-firewall,lose:up2", "--sizes", "all,130%"
    run = tmp_path / "run"
    print(kbench("run", tmp_path / "edge1", *changes, "-o", run).stdout)
    assert not rows(run, metric="other_answers")
    page = page_of(run, "--cores", 8)
    for words in (
        *("100 ECMP, 1 blackhole) in 2 tables", "The lab is given the whole snapshot"),
        *("Your firewall is in it", "With inline next hops", "With the loss of up2"),
        "With no firewall, an outbound IPv4 packet takes",
    ):
        assert words in page


def test_a_router_with_vrfs_does_the_same_inside_a_lab(uml, tmp_path):
    routes = [
        f"ip route 100.{vrf}.{n}.0/24 10.0.{vrf}.{gateway} vrf {name}"
        for vrf, name, count in ((1, "red", 50), (2, "blue", 200))
        for n in range(count)
        for gateway in range(2, 3 + n % 2)
    ]
    config = "\n".join([*routes, "ip route 100.2.255.0/24 blackhole vrf blue"])
    script = f"""
        for n in 1 2; do
            name=$(echo red blue | cut -d ' ' -f $n); ip link add $name up type vrf table $n
            for link in in$n out$n; do ip link add $link master $name up type dummy; done
            ip address add 10.0.$n.1/24 dev out$n; ip address add 10.1.$n.1/24 dev in$n
        done
        mkdir -p -m 777 /run/frr; mount -t tmpfs tmpfs /var/tmp
        : >/run/frr/zebra.conf; echo '{config}' >/run/frr/staticd.conf
        {" ".join(daemon("/run/frr", "zebra"))} -d; {" ".join(daemon("/run/frr", "staticd"))} -d
        for try in $(seq 60); do ip route show vrf blue | grep -q 100.2.199 || sleep 1; done
        sleep 2
    """
    (saved,) = saved_in_a_lab(tmp_path, {"vrfs": script})
    kbench("run", saved, "--engine", "uml", "-o", tmp_path / "run")
    assert {row["routes"] for row in rows(tmp_path / "run", metric="packet")} == {"200"}
    page = page_of(tmp_path / "run")
    assert "125 ECMP" in page
    assert "come in by in2 for IPv4" in page
