"""A small router's own traffic, through links that behave like its own, in a real kernel."""

import re
import shutil

import pytest

import small_routers
from kbench.errors import InputError
from kbench.kernel import apt, kconfig, prebuilt, ready, spec
from kbench.run import plan
from running import ROOT, kbench, rows, value
from saved_routers import (
    QUICKLY,
    add_keys,
    after_its_packets,
    counters,
    edit,
    page_of,
    point_of,
    saved_in_a_lab,
)

pytestmark = pytest.mark.kernel

RULESET = "nft list ruleset"
FLOWS = 1000


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    scripts = {
        "home": small_routers.HOME,
        "fast": small_routers.FAST_HOME,
        "tunnel": small_routers.tunnelled(),
        "gateway": small_routers.tunnelled("via 10.9.0.1", "via fd99::1"),
        "dialled": small_routers.DIALLED,
        "node": small_routers.NODE,
        "tagged": small_routers.TAGGED,
    }
    folders = saved_in_a_lab(tmp_path_factory.mktemp("saved"), scripts)
    return dict(zip(scripts, folders, strict=True))


@pytest.fixture
def home(saved, tmp_path):
    return shutil.copytree(saved["home"], tmp_path / "home")


def exits(record):
    (links,) = (value.links for value in record.values if value.metric == "exit_links")
    return set(links)


def test_a_home_router_has_a_figure_for_each_direction_and_for_new_flows(saved, tmp_path):
    shown = kbench("run", saved["home"], *QUICKLY, "-o", (run := tmp_path / "run")).stdout
    packets = rows(run, metric="packet")
    assert {(row["family"], row["params"], row["pattern"]) for row in packets if row["value"]} == {
        (family, f"direction={direction}", pattern)
        for family in ("ipv4", "ipv6")
        for direction, pattern in (("out", "zipf"), ("out", "new-flows"), ("in", "zipf"))
    }
    assert "were timed" not in shown
    page = page_of(run, "--cores", 64)
    assert re.search(
        r"64 cores are enough .* for outbound IPv4, \d+ for inbound IPv4, \d+ for outb", page
    )
    for words in (
        "the direction out is from house to up0 for IPv4 and IPv6",
        "the replies, which go to house",
        "Million new IPv6 flows a second",
        "Your firewall is in it. Each packet is UDP, and of an established flow",
    ):
        assert words in page


@pytest.mark.parametrize(("direction", "timed", "other"), [("out", 1, 0), ("in", 0, 1)])
def test_the_timed_packets_are_of_established_flows(saved, tmp_path, direction, timed, other):
    point = point_of(saved["home"], direction=direction)
    record, printed = after_its_packets(point, tmp_path / "job", RULESET)
    rules = [counters(printed)["gate", "passing", place] for place in range(4)]
    assert rules[timed] > 2 * rules[other] > 0
    assert rules[3] == 0
    # Each timed new flow passes NAT's rule, which only a first packet does, and none stays.
    opened = counters(printed)["gate", "hiding", 0]
    assert opened == rules[2]
    assert opened > 100 * FLOWS if direction == "out" else opened == FLOWS
    assert [v.value for v in record.values if v.metric == "tracked_flows"] == [FLOWS]


def test_there_are_as_many_flows_as_the_router_had_or_as_the_scenario_says(home, tmp_path):
    edit(home / "about.txt", "# end", "flows 2500\n# end")
    add_keys(home, 'family = "ipv4"\ndirection = "in"\ncase = [{}, {flows = 70}]')
    kbench("run", home, *QUICKLY, "--pattern", "random", "-o", tmp_path / "run")
    found = {row["params"]: row["value"] for row in rows(tmp_path / "run", metric="tracked_flows")}
    assert found == {"direction=in": "2500", "direction=in flows=70": "70"}


def test_a_flowtable_on_the_ports_takes_the_established_flows_over(saved, tmp_path):
    point = point_of(saved["fast"], direction="in")
    _, printed = after_its_packets(point, tmp_path / "job", RULESET)
    assert [counters(printed)["gate", "passing", place] for place in (1, 2)] == [FLOWS, 0]


def test_a_tunnel_has_one_neighbour_for_all_its_destinations(saved, tmp_path):
    listing = "ip -4 neighbour show nud all dev vpn"
    record, printed = after_its_packets(point_of(saved["tunnel"]), tmp_path / "job", listing)
    assert (exits(record), len(printed.splitlines())) == ({"vpn"}, 1)


def test_a_default_route_with_no_gateway_is_taken_by_the_link_that_has_hosts(saved, tmp_path):
    point = point_of(saved["dialled"], direction="in")
    record, _ = after_its_packets(point, tmp_path / "job", "true")
    assert (exits(record), point.router.source) == ({"office"}, "172.20.0.77")


def test_a_node_is_entered_from_behind_its_nat_and_never_by_its_uplink(saved):
    (point, _) = plan.plan(plan.Options([str(saved["node"])]), "quick").points
    assert (point.family.name, point.router.entrance.name) == ("ipv4", "pods")
    assert list(point.router.prefixes.text()) == ["0.0.0.0/0\n"]


def test_a_router_whose_inside_is_down_is_not_entered_by_its_other_uplink(saved, tmp_path):
    tunnel = shutil.copytree(saved["tunnel"], tmp_path / "tunnel")
    edit(tunnel / "links.txt", "office@office-far: <", "office@office-far: <NO-CARRIER,")
    with pytest.raises(InputError, match="the router forwards no IPv4"):
        plan.plan(plan.Options([str(tunnel)]), "quick")


def test_packets_turn_back_on_one_link_only_if_it_is_named(saved, tmp_path):
    node = shutil.copytree(saved["node"], tmp_path / "node")
    add_keys(node, 'iif = "card"')
    record, _ = after_its_packets(point_of(node, "ipv6"), tmp_path / "job", "true")
    assert exits(record) == {"card"}


def test_frames_come_in_by_the_bottom_link_with_the_tags_of_its_vlans(saved, tmp_path):
    record, printed = after_its_packets(point_of(saved["tagged"]), tmp_path / "job", RULESET)
    assert exits(record) == {"inner"}
    assert counters(printed)["t", "jack", 0] > counters(printed)["t", "trunk", 0] > FLOWS


def test_a_share_that_the_firewall_drops_comes_with_its_reason(home, tmp_path):
    rules = "ip daddr 1.0.0.0-20.0.0.0 drop; "
    rules += "ct state new limit rate over 1/day burst 2000 packets drop"
    edit(home / "ruleset.txt", "policy drop;", f"policy drop; {rules}")
    add_keys(home, 'family = "ipv4"\ndirection = "out"')
    done = kbench("run", home, *QUICKLY, "--pattern", "random", "-o", tmp_path / "run")
    printed = " ".join(done.stdout.split())
    assert re.search(r"Only 9\d\S*% of the .* The rest are dropped by the firewall", printed)
    assert "no figure for new-flows" in done.stderr
    assert [row["value"] for row in rows(tmp_path / "run", pattern="new-flows")] == [""] * 3


def test_replies_that_are_dropped_give_no_figure(home, tmp_path):
    edit(home / "ruleset.txt", "policy drop;", "policy drop; iifname up0 drop")
    add_keys(home, 'family = "ipv4"\ndirection = "in"')
    printed = kbench("run", home, *QUICKLY, "-o", tmp_path / "run", status=3).stderr
    assert re.search(
        r'for replies to packets from house, no packet left.*\n.*direction = "out"', printed
    )


@pytest.mark.parametrize(
    ("keys", "directions"),
    [
        ('direction = "OUT"', ["out"]),
        ('direction = "both"', ["out", "in"]),
        ('direction = ["in", "out"]', ["in", "out"]),
    ],
)
def test_the_key_direction_takes_either_or_both(home, keys, directions):
    add_keys(home, f'family = "ipv4"\n{keys}')
    points = plan.plan(plan.Options([str(home)]), "quick").points
    assert [point.case["direction"] for point in points] == directions


@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ('direction = "up"', {}, "no value 'up'"),
        ('direction = "in"', {"functions": "bpf"}, "is of whole packets"),
        ('iif = "jack2"', {}, "jack2 is a port of house"),
        ("", {"what_ifs": "lose:jack1"}, "come in by jack1, so it cannot be lost"),
    ],
)
def test_traffic_that_cannot_be_is_refused(home, keys, options, cause):
    add_keys(home, keys)
    with pytest.raises(InputError, match=cause):
        plan.plan(plan.Options([str(home)], **options), "quick")


def test_only_a_snapshot_has_directions(tmp_path):
    (tmp_path / "mine.toml").write_text('direction = "in"')
    with pytest.raises(InputError, match="only a snapshot has directions"):
        plan.plan(plan.Options([str(tmp_path / "mine.toml")]), "quick")
    lookups = plan.plan(plan.Options([str(ROOT / "docs/examples/edge")], functions="bpf"), "quick")
    assert {point.case["direction"] for point in lookups.points} == {"out"}


def _counted(folder, routers, keys):
    copies = [shutil.copytree(router, folder / router.name) for router in routers]
    for copy in copies:
        add_keys(copy, keys)
    options = "--engine", "icount", "--pattern", "random", "-o", folder / "run"
    print(kbench("run", *copies, *options).stdout)
    return lambda **columns: value(folder / "run", "packet", pattern="random", **columns)


@pytest.mark.slow
def test_a_flowtable_on_the_ports_makes_an_established_flow_cheaper(saved, tmp_path):
    count = _counted(tmp_path, [saved["home"], saved["fast"]], 'family = "ipv4"')
    for params in ("direction=out", "direction=in"):
        assert count(scenario="fast", params=params) < count(scenario="home", params=params) / 2


@pytest.mark.slow
def test_a_tunnel_costs_the_same_whether_its_route_names_a_gateway_or_not(saved, tmp_path):
    count = _counted(tmp_path, [saved["tunnel"], saved["gateway"]], 'direction = "out"')
    for family in ("ipv4", "ipv6"):
        without, named = (count(scenario=name, family=family) for name in ("tunnel", "gateway"))
        assert without == pytest.approx(named, rel=0.1)


@pytest.mark.slow
@pytest.mark.skipif(not apt.has_mirror(), reason="needs a Debian mirror")
def test_debians_own_kernel_gets_the_modules_that_a_router_needs(tmp_path):
    fast = small_routers.FAST_HOME.removeprefix(small_routers.HOME_LINKS)
    fast = fast.replace("ifname up0", 'ifname "up*"')
    (saved,) = saved_in_a_lab(tmp_path, {"all": small_routers.BALANCED + fast})
    add_keys(saved, 'family = "ipv4"\ndirection = "out"')
    options = "--engine", "icount", "--kernel", "debian-image:6.12", "--pattern", "random"
    print(kbench("run", saved, *options, "-o", tmp_path / "run").stdout)
    assert not rows(tmp_path / "run", metric="firewall_left_out")
    assert value(tmp_path / "run", "packet", pattern="new-flows") > 0
    parts = ready.find(spec.parse("debian-image:6.12"))
    modular = (name for name in kconfig.router_options() if parts.options.get(name) == "m")
    assert prebuilt.modules(
        parts, [module for name in modular for module in prebuilt.modules_of(name)]
    )
