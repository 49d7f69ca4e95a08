"""Calls on sockets, exchanges of frames, and what daemons ask, in real kernels."""

import pytest

from kbench.host import paths
from kbench.results import store
from kbench.scenarios import catalogue
from kbench.workloads import neighbours, sockets
from kbench.workloads.wire import Wire
from running import figures_of, kbench, rows, run_scenario, svg_texts, value

CALLS = {function.name for function in sockets.FUNCTIONS}
BOTH = ("ipv4", "ipv6")


def counted(folder, text, *options, status=0):
    (folder / "mine.toml").write_text(text)
    words = ["run", folder / "mine.toml", "--engine", "icount", *options, "-o", folder / "run"]
    done = kbench(*words, status=status)
    return folder / "run", done.stderr


def test_each_call_is_timed_checked_and_drawn_in_both_families(uml, tmp_path):
    text = 'sizes = 200\nfunction = "socket"\ncase = [{}, {rules = 3}, {paths = 4, objects = true}]'
    folder = run_scenario(tmp_path, text, "--plot")
    medians = rows(folder, metric="call", unit="ns")
    assert len(medians) == 2 * 3 * len(CALLS)
    assert {row["function"] for row in medians} == CALLS
    assert all(float(row["value"]) > 0 for row in medians)
    assert {row["value"] for row in rows(folder, metric="paths_reached")} == {"4"}
    assert "TCP connection" in svg_texts(folder / "plots/sockets-mine.svg")


def test_calls_are_counted_exactly_and_senders_share_their_packets_identity(x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 50\nfunction = "socket"\npattern = "repeat"\nreaders = 2'
    twins = ["--kernel", "label=a", "--kernel", "label=b"]
    run, _ = counted(tmp_path, text, "--suite", "check", *twins)
    assert figures_of(run, "a") == figures_of(run, "b")
    transfers = {f: value(run, "call_transfers", kernel="a", function=f) for f in CALLS}
    assert transfers["udp_sendto"] >= 1 > 10 * transfers["udp_send"]
    for (_, _, metric, function), (_, parts) in figures_of(run, "a").items():
        if metric == "call_instructions":
            assert not any("apic_timer" in name for name in parts), function
            assert ("fib_table_lookup" in parts) == (function not in ("udp_send", "tcp_request"))


def test_calls_are_not_counted_on_a_clock_that_cannot_stand_still(x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 5\nfunction = "udp_send"'
    _, printed = counted(
        tmp_path, text, "--kernel", "config=production,append=highres=on", status=3
    )
    assert "will not take jiffies as its clock" in printed


def test_the_packets_that_need_no_timer_are_timed_and_drawn(uml, tmp_path):
    names = ["odd-packets", "resolution", "overflow"]
    kbench("run", *names, "--engine", "uml", "--sizes", "150", "--plot", "-o", tmp_path)
    for name in names:
        for half in catalogue.named(name):
            for operation in half.operation:
                assert value(tmp_path, operation, family=half.family.name) > 0
    assert value(tmp_path, neighbours.LIMIT, family="ipv4") == 1024
    assert "gc_thresh3" in kbench("show", tmp_path).stdout
    assert "IPv6: time to send redirects" in svg_texts(tmp_path / "plots/ipv6-redirect-send.svg")


def test_another_operation_does_not_enlarge_the_table_that_is_to_overflow(uml, tmp_path):
    text = 'family = "ipv4"\nsizes = 2000\noperation = ["echo", "neighbour_overflow"]'
    assert value(run_scenario(tmp_path, text), neighbours.LIMIT) == 1024


def test_what_waits_for_a_timer_is_counted_and_gets_no_time(uml, x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 5\noperation = "neighbour_fail"'
    (timed,) = rows(run_scenario(tmp_path, text), metric="neighbour_fail")
    assert timed["value"] == ""
    (other := tmp_path / "counted").mkdir()
    (point,) = store.read(counted(other, text)[0]).points
    (cost,) = (one for one in point.values if one.metric == "neighbour_fail_instructions")
    assert {"neigh_timer_handler", "__icmp_send"} <= cost.functions.keys()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            'operation = "echo"\nsysctl."net.ipv4.icmp_echo_ignore_all" = 1',
            'should send 5 frames of the kind "echo reply" by lan, and it sent 0',
        ),
        (
            'operation = "pmtu_single"\nsysctl."net.ipv4.ip_no_pmtu_disc" = 2',
            "holds 0 route exceptions, and should hold 5",
        ),
        (
            'operation = "router_advertisement"\nconfig = ["IPV6_ROUTER_PREF", "IPV6_ROUTE_INFO"]\n'
            'sysctl."net.ipv6.conf.default.accept_ra_defrtr" = 0',
            "holds 0 advertised default routes",
        ),
    ],
)
def test_a_kernel_that_does_not_answer_gets_no_figure(x86, tmp_path, text, cause):
    family = "ipv6" if "ipv6" in text else "ipv4"
    run, printed = counted(tmp_path, f'family = "{family}"\nsizes = 5\n{text}', status=3)
    assert cause in printed
    assert {row["metric"] for row in rows(run)} == {"wrong"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sizes = 5\noperation = ["echo", "insert"]', "echo has a router of its own"),
        ('sizes = 5\noperation = "echo"\nrules = 3', "does not go with rules"),
        ('sizes = 5\noperation = "dad"', "dad is for IPv6"),
        ('sizes = 1001\noperation = "neighbour_age"', "takes at most 1,000 neighbours"),
        ('operation = "echo"', "takes at most 50,000 packets"),
        ('sizes = 5\nfunction = "socket"\nvrfs = 1\nin_vrf = true', "not measured with in_vrf"),
        ('sizes = 5\nfunction = ["socket", "input"]', "sockets are measured on a host"),
        ('sizes = 5\nfunction = "socket"\npattern = "miss"', "sends nothing to a miss"),
        (
            'family = "ipv4"\nsizes = 99\noperation = "neighbour_resolve"\n'
            'sysctl."net.ipv4.neigh.default.gc_thresh3" = 100',
            "takes at most 36 neighbours",
        ),
    ],
)
def test_what_cannot_go_together_is_refused(tmp_path, text, cause):
    assert cause in counted(tmp_path, text, status=2)[1]


def test_check_has_a_point_for_every_exchange_and_every_script_of_a_daemon():
    offered = catalogue.named(str(paths.ROUTES / "check.toml"))
    operations = {name for half in offered for name in half.operation}
    assert {operation.name for operation in Wire.operations} <= operations
    scripts = {case.get("script") for half in offered for case in half.cases}
    assert {case["script"] for case in catalogue.named("daemons")[0].cases} <= scripts


@pytest.mark.slow
def test_what_daemons_ask_is_timed_in_both_families(uml, tmp_path):
    kbench("run", "daemons", "--engine", "uml", "--sizes", "3", "-o", tmp_path, timeout=3600)
    assert len(rows(tmp_path, metric="script")) == 2 * len(catalogue.named("daemons")[0].cases)
