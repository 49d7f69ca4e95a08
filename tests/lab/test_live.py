"""`kbench live`, on this machine's own kernel, in a namespace that the test makes."""

import ctypes
import json
import os
import re
import signal
import struct
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import numpy as np
import pytest
from pyroute2 import netns

from benchmarks import live_dump
from kbench.host import process
from kbench.linux.bpf_lookup import Probe
from kbench.network import rule_lookup
from kbench.network.tables import Kind
from kbench.results import store
from kbench.routes.addresses import FAMILIES, IPV6
from kbench.this_router import paced_dump, route_dump
from running import KBENCH, command, kbench, lab, rows, value

pytestmark = [pytest.mark.kernel, pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")]

FORWARDING = "net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"


def inside(name, *words, **options):
    return command("ip", "netns", "exec", name, *words, **options).stdout


@pytest.fixture(scope="module")
def router():
    name = f"kbench-{uuid.uuid4().hex[:8]}"
    try:
        for scenario in ("ipv4-full", "ipv6-full"):
            kbench("routes", "inject", scenario, "--size", 5000, "--netns", name)
        inside(name, "sysctl", *(f"{key}=1" for key in FORWARDING))
        time.sleep(2)  # for the links' own multicast reports
        yield name
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=False)


def bpf_objects():
    """The ids of all the programs and maps."""
    found = set()
    for next_id in (11, 12):
        request = ctypes.create_string_buffer(12)
        while ctypes.CDLL(None).syscall(321, next_id, request, 12) == 0:
            found.add((next_id, struct.unpack_from("=I", request, 4)[0]))
            request[:4] = request[4:8]
    return found


def state(name):
    listings = "ip route show table all; ip -6 route show table all; ip -s link; ip neigh; ip rule"
    return inside(name, "sh", "-c", f"{listings}; sysctl -a -r '^net' 2>/dev/null")


def assert_gone(before):
    deadline = time.monotonic() + 5  # the kernel frees them after RCU
    while bpf_objects() - before and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not bpf_objects() - before


@pytest.mark.timed
def test_it_measures_with_no_tool_changes_nothing_and_stores_a_run(router, tmp_path):
    before, objects = state(router), bpf_objects()
    (trace := tmp_path / "trace.txt").write_text(
        "".join(
            line.partition("/")[0] + "\n"
            for line in kbench("routes", "list", "levels", "--size", 50).stdout.splitlines()
        )
    )
    patterns = f"random,zipf,scan,repeat,dependent,miss,trace:{trace}"
    options = ["--netns", router, "--pattern", patterns, "-o", tmp_path / "run"]
    done = kbench("live", *options, env={"PATH": "/nonexistent", "HOME": str(tmp_path)})
    assert state(router) == before
    assert_gone(objects)
    assert "The IPv4 trie takes" in done.stdout
    assert "controls were off" not in done.stderr
    found = rows(tmp_path / "run", metric="lookup", unit="ns", routes="5000")
    assert [float(row["value"]) > 0 for row in found] == [True] * 14
    assert value(tmp_path / "run", "nodes", family="ipv6") > 5000
    graphs = kbench("plot", tmp_path / "run").stdout.split()
    assert [graph.rpartition("/")[2] for graph in graphs] == [
        "ipv4-patterns.svg",
        "ipv6-patterns.svg",
    ]
    kbench("report", tmp_path / "run", "--rate", "25G")
    assert "Route lookups alone need" in (tmp_path / "run/report.html").read_text()
    assert "bpf_fib_lookup" in (tmp_path / "run/report.html").read_text()


@pytest.mark.timed
def test_ctrl_c_leaves_nothing(router, tmp_path):
    before, objects = state(router), bpf_objects()
    words = [KBENCH, "live", "--netns", router, "-o", tmp_path / "run"]
    with process.group(words, stderr=subprocess.PIPE) as child:
        while len(bpf_objects() - objects) < 3:
            assert child.poll() is None
            time.sleep(0.002)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.communicate(timeout=20)[1]
    assert child.returncode == 130
    assert state(router) == before
    assert_gone(objects)
    assert not (tmp_path / "run").exists()


def test_routes_that_change_under_it_are_no_error(router, tmp_path):
    flap = "while :; do ip route add blackhole 1.0.0.0/25; ip route del 1.0.0.0/25; done"
    with process.group(["ip", "netns", "exec", router, "sh", "-c", flap]):
        kbench("live", "--netns", router, "--pattern", "random", "-o", tmp_path / "run")
    subprocess.run(["ip", "-n", router, "route", "flush", "1.0.0.0/25"], check=True)
    assert len(rows(tmp_path / "run", metric="lookup")) == 2


def test_a_vrf_is_timed_and_a_table_past_the_rules(uml):
    """This machine's kernel may have no VRFs, and a lab's has."""
    out = lab(f"""
        sysctl -q net.ipv4.ip_forward=1
        ip link add red up type vrf table 7; ip link set out1 master red
        for n in 1 2 3; do ip route add 10.$n.0.0/16 dev out1 table 7; done
        ip route add 20.0.0.0/8 nexthop dev out2 nexthop dev out3; ip route add blackhole 21.0.0.0/8
        ip route add 30.0.0.0/8 dev out2 table 9
        live() {{ {KBENCH} live --pattern zipf "$@" -o /tmp/run$2; }}
        step vrf; live --vrf red
        step table; live --table 9
        step absent; live --vrf blue
    """)
    vrf, table = (" ".join(out[name].split()) for name in ("vrf", "table"))
    holds = (
        "IPv4 has 6 routes (4 unicast, 1 ECMP, 1 blackhole) in 3 tables (3 in 7, 2 in main, 1 in 9)"
    )
    assert f"In this router, {holds}, 4 rules" in vrf
    assert re.search(r"iif out1, lookup 7, .* 3 \d+\.\d", vrf)
    assert re.search(r"direct yes, iif out2, lookup 9, .* 1 \d+\.\d", table)
    assert "no link is in a VRF 'blue'" in out["absent"]


def test_what_is_lacking_is_named(router, tmp_path):
    def refusal(*words, status=3):
        return command(*words, "-o", tmp_path / "run", status=status).stderr

    assert "forwarding is off on every link" in refusal(
        "unshare",
        "--net",
        "sh",
        "-c",
        f'sysctl -q {"=0 ".join(FORWARDING)}=0; exec "$@"',
        "-",
        KBENCH,
        "live",
    )
    powerless = "setpriv", "--bounding-set=-bpf,-sys_admin,-net_admin,-perfmon"
    printed = refusal(*powerless, KBENCH, "live", "--netns", router)
    assert "needs root" in printed
    assert "sudo" not in printed
    assert "no network namespace" in refusal(KBENCH, "live", "--netns", "../x", status=2)
    assert "no link" in refusal(KBENCH, "live", "--netns", router, "--iif", "x", status=2)


LINKS = """
link set lo up
link add wan up type veth peer name far
link set far up
addr add 192.0.2.1/24 dev wan
addr add 2001:db8:ffff::1/64 dev wan nodad
"""
GATEWAYS = {"ipv4": "192.0.2.2", "ipv6": "2001:db8:ffff::2"}
both_families = pytest.mark.parametrize("family", FAMILIES)


def prefix(family, number):
    return f"10.0.{number}.0/24" if family == "ipv4" else f"2001:db8:{number}::/48"


def routes(family, words, numbers=range(40)):
    """`words` has {} for each prefix, and VIA for the gateway."""
    words = words.replace("VIA", f"via {GATEWAYS[family]} dev wan")
    return [f"route add {words.format(prefix(family, number))}" for number in numbers]


@pytest.fixture
def small(family):
    """Gives a function that makes a router of lines for `ip`. It forwards only this family."""
    name = f"kbench-{uuid.uuid4().hex[:8]}"

    def make(*lines):
        command("ip", "-n", name, "-batch", "-", feed=LINKS)
        command("ip", f"-{family[-1]}", "-n", name, "-batch", "-", feed="\n".join(lines))
        states = (f"{key}={int(family in key)}" for key in FORWARDING)
        inside(name, "sysctl", *states)
        while "state UP" not in inside(name, "ip", "link", "show", "wan"):
            time.sleep(0.05)
        return name

    command("ip", "netns", "add", name)
    yield make
    command("ip", "netns", "delete", name)


@contextmanager
def entered(name):
    netns.pushns(name)
    try:
        yield
    finally:
        netns.popns()


def live(name, folder, *options, pattern="random", status=0):
    """Returns what it printed, its one record, and that record's lookups by pattern."""
    done = kbench(
        "live", "--netns", name, "--pattern", pattern, *options, "-o", folder, status=status
    )
    (record,) = store.read(folder).points
    lookups = {value.pattern: value for value in record.values if value.metric == "lookup"}
    return " ".join((done.stdout + done.stderr).split()), record, lookups


def connected(family):
    """How many routes the links bring: IPv6 has the link-local one too."""
    return 1 + (family == "ipv6")


@both_families
def test_lookups_enter_by_a_real_link_and_meet_its_rules(small, family, tmp_path):
    name = small(
        *routes(family, "{} VIA table 1000"),
        *routes(family, "default VIA table 10", [0]),
        "rule add iif lo lookup 10",
        "rule add iif wan lookup 1000",
    )
    printed, record, lookups = live(name, tmp_path / "wan")
    assert "iif wan, lookup 1000+main" in printed
    assert record.routes == 40 + connected(family)
    assert lookups["random"].tables["1000"] > 30 * lookups["random"].tables["main"]
    assert "not timed: 1 in tables that did not answer" in printed
    assert "iif far, lookup main" in live(name, tmp_path / "far", "--iif", "far")[0]


@both_families
def test_a_table_that_a_rule_hides_gives_the_times_no_label(small, family, tmp_path):
    name = small(
        *routes(family, "{} VIA"),
        *routes(family, "default VIA table 100", [0]),
        "rule add lookup 100",
    )
    _, record, lookups = live(name, tmp_path)
    assert (str(record.params), record.routes) == ("iif=wan lookup=100", 1)
    assert lookups["random"].tables == {"100": lookups["random"].measured}
    assert record.routes_left_out == {"in tables that did not answer": 40 + connected(family)}
    # IPv6 counts the nodes of all its tables together, so it has no figure for one of them.
    nodes = [one.value for one in record.values if one.metric == "nodes"]
    assert [count < 5 for count in nodes] == ([True] if family == "ipv4" else [])


@both_families
def test_routes_that_encapsulate_are_timed(small, family, tmp_path):
    name = small(*routes(family, "{} encap ip id 7 dst 192.0.2.9 dev wan"))
    random = live(name, tmp_path)[2]["random"]
    assert random.measured > 0.97 * random.destinations > 90_000


@pytest.mark.parametrize(
    ("family", "words", "reason"),
    [
        ("ipv4", "unreachable {}", "40 of type blackhole"),
        ("ipv6", "blackhole {}", "40 of type blackhole"),
        ("ipv4", "{} tos 0x10 VIA", "40 dead, or only for some sources or TOS"),
        ("ipv6", "{} from 2001:db8:aa00::/56 VIA", "40 dead, or only for some sources"),
    ],
)
def test_routes_that_cannot_be_timed_are_counted(small, family, words, reason, tmp_path):
    printed, record, lookups = live(small(*routes(family, words)), tmp_path)
    assert f"routes were not timed: {reason}" in printed
    assert record.routes == 40 + connected(family)
    share = lookups["random"].measured / lookups["random"].destinations
    assert share == pytest.approx(1 / record.routes, rel=0.05)


@pytest.mark.parametrize("family", ["ipv4"])
def test_a_run_with_no_time_fails(small, family, tmp_path):
    strays = "".join(f"11.0.{n // 256}.{n % 256}\n" for n in range(1000))
    (trace := tmp_path / "trace.txt").write_text(f"10.0.0.1\n{strays}")
    name = small(*routes(family, "{} VIA"))
    printed, _, lookups = live(name, tmp_path / "run", pattern=f"trace:{trace}", status=3)
    (lookup,) = lookups.values()
    assert (lookup.value, lookup.measured, lookup.destinations) == (None, 1, 1001)
    assert "no lookup was timed" in printed
    inside(name, "ip", "rule", "add", "blackhole")
    done = kbench("live", "--netns", name, "-o", tmp_path / "none", status=3)
    assert "no table answers a lookup by wan" in done.stderr


@pytest.mark.parametrize("family", ["ipv4"])
def test_a_run_that_its_limit_cuts_is_not_complete(small, family, tmp_path):
    traces = [tmp_path / f"{number}.txt" for number in range(200)]
    for trace in traces:
        trace.write_text("10.0.0.1\n")
    name, pattern = small(*routes(family, "{} VIA")), ",".join(f"trace:{t}" for t in traces)
    printed, _, lookups = live(name, tmp_path / "run", "--time-limit", 1, pattern=pattern, status=3)
    assert "Raise --time-limit" in printed
    assert not store.read(tmp_path / "run").complete
    assert lookups["trace:0.txt"].value > 0
    assert "time limit" in lookups["trace:199.txt"].reason


@both_families
@pytest.mark.parametrize(
    "policy",
    [
        ["to {2} lookup 7", "not to {3} lookup 8"],
        ["fwmark 1 lookup 7", "not fwmark 1 lookup 8"],
        ["oif wan lookup 7", "iif far lookup 7", "iif wan lookup 8"],
        ["to {1} goto 103", "to {2} prohibit", "lookup 7", "nop", "lookup 8"],
        ["dport 53 lookup 7", "ipproto tcp lookup 7", "tos 0x10 lookup 7", "ipproto udp lookup 8"],
        ["uidrange 5-9 lookup 7", "from {5} lookup 7", "l3mdev", "fwmark 0/1 lookup 8"],
        ["lookup 8 suppress_prefixlength 0", "lookup 7"],
        ["lookup 9", "lookup 7"],
    ],
    ids=" / ".join,
)
def test_the_table_that_is_named_is_the_one_that_answers_the_helper(small, family, policy):
    """Each table has a gateway of its own, which the helper's answer gives."""
    of, prefixes = FAMILIES[family], [prefix(family, number) for number in range(8)]
    gateways = {table: GATEWAYS[family][:-1] + str(table) for table in (7, 8, 9, 254)}
    held_by = {7: prefixes[:4], 8: [*prefixes[1:3], "default"], 9: prefixes[:2], 254: prefixes[:6]}
    name = small(
        *(f"route add {p} via {gateways[t]} table {t}" for t in held_by for p in held_by[t]),
        f"route add throw {prefixes[2]} table 9",
        f"route add blackhole {prefixes[3]} table 9",
        *(f"rule add pref {n} {rule.format(*prefixes)}" for n, rule in enumerate(policy, 100)),
    )
    destinations = np.array([of.parse(text.partition("/")[0]) for text in prefixes])
    with entered(name), Probe(family, {"iif": "wan"}, tuple) as probe:
        rules = rule_lookup.matching(of, paced_dump.rules(of, tuple), rule_lookup.Packet("wan"))
        read = rules, route_dump.tables(of, tuple)
        answers = np.frombuffer(probe.answer(destinations.tobytes()), np.uint8).reshape(-1, 18)
    tables, kinds = rule_lookup.follow(*read, destinations, tuple)
    known = tables != rule_lookup.UNKNOWN
    named = [
        gateways[t] if k == Kind.FORWARDS else ""
        for t, k in zip(tables, kinds, strict=True)
        if t != rule_lookup.UNKNOWN
    ]
    found = zip(of.texts(answers[known, : of.width]), answers[known, 16], strict=True)
    assert named == [gateway if hit else "" for gateway, hit in found]
    assert known.sum() >= (8 if family == "ipv4" else 2)


@pytest.fixture(scope="module")
def full_view():
    with live_dump.router(240_000) as name:
        yield name


@pytest.mark.timed
def test_a_quiet_ipv6_table_is_read_whole(full_view):
    with entered(full_view):
        assert len(route_dump.tables(IPV6, tuple)[254].routes) == 240_000


@pytest.mark.timed
def test_a_changing_ipv6_table_does_not_hold_its_updater_up(full_view):
    done = live_dump.trial(full_view, rate=200)
    assert done.held_up <= 1
    assert done.status == 3
    assert "--routes FILE" in done.errors


@pytest.mark.timed
def test_a_dump_ends_at_a_slow_call_that_it_did_not_foresee(full_view, monkeypatch):
    """A route comes before each call once most of the table is read."""
    calls = []

    def update():
        calls.append(None)
        if len(calls) >= 600:
            for verb in ("add", "delete"):
                command("ip", "route", verb, "blackhole", "100::/64")

    monkeypatch.setattr(paced_dump, "_WALKED_AGAIN_BYTES", 1 << 40)
    monkeypatch.setattr(paced_dump, "SLOW_CALL_S", paced_dump.SLOW_CALL_S / 4)
    with entered(full_view), pytest.raises(paced_dump.Busy, match="one call"):
        paced_dump.routes(IPV6, update)
    assert len(calls) <= 600


def test_the_limit_on_locked_memory_is_raised_before_the_first_program_is_loaded():
    script = """
import json, resource
from kbench.linux import bpf
resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]))
call = bpf._call
bpf._call = lambda *a: print(json.dumps(resource.getrlimit(resource.RLIMIT_MEMLOCK))) or call(*a)
bpf.require_support()
"""
    soft, hard = json.loads(command(sys.executable, "-c", script).stdout)
    assert soft == hard != 0
