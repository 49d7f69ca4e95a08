"""Routers in namespaces of this machine: their pages, and their counters under real packets."""

import os
import re
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import small_routers
from kbench.host import packages
from kbench.linux import namespaces
from running import KBENCH, command, kbench, rows, value
from saved_routers import (
    FORWARD,
    QUICKLY,
    after_its_packets,
    counters,
    page_of,
    point_of,
)

pytestmark = [pytest.mark.kernel, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]

# The families that each shared router forwards, and its way out.
SHARED = {
    # Its firewall draws each flow's uplink at random, so the largest flows decide which leads.
    "mwan3": (["ipv4"], r"from br-lan to (eth[12]) \(\d+%\) and (?!\1)eth[12] \(\d+%\)"),
    "openwrt": (["ipv4", "ipv6"], "from br-lan to wan for IPv4 and IPv6"),
    "pppoe": (["ipv4"], "from wired to ppp0"),
    "tailscale": (["ipv4"], "from tailscale0 to eth0"),
    "vyos": (["ipv4"], "from eth1 to eth0"),
    "wgquick": (["ipv4", "ipv6"], "from lan0 to wg0 for IPv4 and IPv6"),
}
SERVERS = "100.0.0.1", "200.0.0.1"  # which exist only in the test's own namespace
FLOWS = 40


def within(name, script):
    return command("nsenter", f"--net=/run/netns/{name}", "sh", "-ec", script).stdout


@contextmanager
def namespace():
    """Yields a new one's name. NAME-far and NAME-host, if anything makes them, go with it."""
    name = f"kbench-{uuid.uuid4().hex[:8]}"
    command("ip", "netns", "add", name)
    try:
        yield name
    finally:
        for each in Path("/run/netns").glob(f"{name}*"):
            command("ip", "netns", "delete", each.name)


def saved_from(name, script, folder):
    """One command does both, since a tunnel has a carrier only while a child of it lives."""
    settle = "while ip address | grep -q tentative; do sleep 0.2; done; sleep 1.2"
    within(name, f"{script}\n{settle}\n{KBENCH} snapshot -o {folder}")
    return folder


def _udp_socket(name):
    def make():
        with Path("/run/netns", name).open("rb") as file:
            namespaces.enter(file.fileno())
        opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        opened.settimeout(5)
        return opened

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(make).result()


def _talk(name):
    """Each flow goes from the host to a server, back, and there again."""
    with ExitStack() as stack:
        servers = [stack.enter_context(_udp_socket(f"{name}-far")) for _ in SERVERS]
        for server, address in zip(servers, SERVERS, strict=True):
            server.bind((address, 443))
        for number in range(FLOWS):
            server, client = servers[number % 2], stack.enter_context(_udp_socket(f"{name}-host"))
            client.connect(server.getsockname())
            for _ in range(2):
                client.send(b"there")
                server.sendto(b"back", server.recvfrom(100)[1])
                assert client.recv(100) == b"back"


def moved_by_real_packets(name, jack, host, router, uplinks):
    """Returns the rules whose counters move. The cables' far ends are in NAME-far."""
    command("ip", "netns", "add", f"{name}-host")
    far = [f"ip link set {jack} netns {name}-host", "ip link set lo up"]
    far += [f"ip address add {address}/24 dev {link}" for link, address in uplinks.items()]
    far += [f"ip address add {address} dev lo" for address in SERVERS]
    within(f"{name}-far", "\n".join(far))
    near = f"ip link set {jack} up; ip address add {host}/24 dev {jack}"
    # Its solicitations would cross the router's bridge, whose frames a firewall may count.
    within(f"{name}-host", f"echo 1 >/proc/sys/net/ipv6/conf/{jack}/disable_ipv6")
    within(f"{name}-host", f"{near}; ip route add default via {router}")
    within(name, "ip neighbour flush all; sleep 1.2")
    before = counters(within(name, "nft list ruleset"))
    _talk(name)
    after = counters(within(name, "nft list ruleset"))
    return {rule for rule, count in after.items() if count > before[rule]}


def moved_in_the_lab(saved, folder):
    """A table's chains of nft are in TABLE-native there, if the table is of iptables."""
    _, printed = after_its_packets(point_of(saved, direction="in"), folder, "nft list ruleset")
    moved = (rule for rule, count in counters(printed).items() if count)
    return {(table.removesuffix("-native"), *place) for table, *place in moved}


@pytest.mark.parametrize("router", ["HOME", pytest.param("BALANCED", marks=pytest.mark.slow)])
def test_real_packets_move_the_counters_that_the_labs_do(tmp_path, router):
    uplinks = {"up0-far": "198.51.100.254"}
    if router == "BALANCED":
        uplinks["up1-far"] = "203.0.113.254"
    with namespace() as name:
        moves = (f"ip link set {link} netns {name}-far up" for link in ["jack1-far", *uplinks])
        script = [FORWARD, getattr(small_routers, router), f"ip netns add {name}-far", *moves]
        saved = saved_from(name, "\n".join(script), tmp_path / "router")
        real = moved_by_real_packets(name, "jack1-far", "172.20.0.50", "172.20.0.1", uplinks)
    assert len(real) > 3
    assert moved_in_the_lab(saved, tmp_path / "job") == real


@pytest.mark.slow
@pytest.mark.parametrize(
    ("router", "jack", "subnet", "uplinks"),
    [
        ("openwrt", "lan1", "192.168.1", {"wan": "203.0.113.1"}),
        ("mwan3", "eth0", "192.168.21", {"eth1": "203.0.113.1", "eth2": "198.51.100.1"}),
        ("vyos", "eth1", "192.168.0", {"eth0": "203.0.113.1"}),
    ],
)
def test_they_do_so_in_the_shared_routers(shared, tmp_path, router, jack, subnet, uplinks):
    with namespace() as name:
        script = f"sh {shared}/samples/small-routers/{router}.sh"
        saved = saved_from(name, script, tmp_path / router)
        real = moved_by_real_packets(name, jack, f"{subnet}.50", f"{subnet}.1", uplinks)
    print(sorted(real))
    assert real
    assert moved_in_the_lab(saved, tmp_path / "job") == real


def _require_every_way(run, families, way_out):
    found = {(row["family"], row["params"]) for row in rows(run, metric="packet", pattern="zipf")}
    assert found == {(name, f"direction={way}") for name in families for way in ("out", "in")}
    assert value(run, "packet", family="ipv4", pattern="new-flows") > 0
    assert not rows(run, metric="packet_timed_share")
    page = page_of(run, "--cores", 1000)
    assert "1,000 cores are enough" in page
    assert re.search(way_out, page)


@pytest.mark.slow
@pytest.mark.parametrize("router", SHARED)
def test_each_shared_router_goes_from_its_snapshot_to_its_page(shared, tmp_path, router):
    with namespace() as name:
        saved = saved_from(
            name, f"sh {shared}/samples/small-routers/{router}.sh", tmp_path / router
        )
    kbench("run", saved, *QUICKLY, "-o", tmp_path / "run")
    _require_every_way(tmp_path / "run", *SHARED[router])


@pytest.mark.slow
@pytest.mark.skipif(not packages.which("firewalld"), reason="it needs firewalld")
def test_a_router_that_firewalld_has_set_up_does_the_same(tmp_path):
    """It runs in namespaces of its own for the network, the mounts and the processes."""
    script = f"""{FORWARD}; {small_routers.HOME}
        nft flush ruleset
        for folder in /run /var/log /etc/firewalld; do mount -t tmpfs tmpfs $folder; done
        mkdir /run/dbus; touch /etc/firewalld/firewalld.conf; dbus-daemon --system --fork
        offline() {{ firewall-offline-cmd --quiet "$@"; }}
        offline --zone external --add-interface up0; offline --zone home --add-interface house
        offline --new-policy out; offline --policy out --set-target ACCEPT
        offline --policy out --add-ingress-zone home
        offline --policy out --add-egress-zone external
        firewalld --nofork --nopid &
        for try in $(seq 60); do firewall-cmd --quiet --state && break; sleep 0.5; done
        {KBENCH} snapshot -o {tmp_path}/walled
    """
    command(
        "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script
    )
    assert "table inet firewalld" in (tmp_path / "walled/ruleset.txt").read_text()
    print(kbench("run", tmp_path / "walled", *QUICKLY, "-o", tmp_path / "run").stdout)
    _require_every_way(tmp_path / "run", ["ipv4", "ipv6"], "from house to up0 for IPv4 and IPv6")
