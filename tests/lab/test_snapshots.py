"""Saving a router, and rebuilding it in a real kernel."""

import itertools
import json
import re
import shutil

import pytest

import random_routers
from kbench.errors import InputError
from kbench.routes.addresses import FAMILIES
from kbench.run import plan
from kbench.snapshots import files, snapshot
from running import ROOT, kbench, rows, value
from saved_routers import QUICKLY, add_keys, edit, page_of, saved_in_a_lab

EDGE = ROOT / "docs/examples/edge"


def _rebuild_random_routers(folder, seeds, tunnels):
    scripts = {f"r{seed}": random_routers.script(folder, seed, tunnels) for seed in seeds}
    routers = saved_in_a_lab(folder, scripts)
    # The flows that the direction in answers have first gone out.
    for router, direction in zip(routers, itertools.cycle(["in", "out"])):
        add_keys(router, f'direction = "{direction}"')
    kbench("run", *routers, *QUICKLY, "-o", folder / "run")
    points = [json.loads(line) for line in (folder / "run/points.jsonl").open()]
    assert len(points) == 2 * len(seeds)
    assert all(point["answers_checked"] > 30 for point in points)
    assert not rows(folder / "run", metric="other_answers")
    assert not rows(folder / "run", metric="firewall_left_out")
    facts = json.loads((folder / "run/manifest.json").read_text())["routers"]
    for router in routers:
        saved, left_out = snapshot.read(router), facts[router.name]["left_out"]
        for name, family in FAMILIES.items():
            lines = len(list(files.lines(router / f"{name}-routes.txt")))
            lost = sum(
                n for kind, n in left_out.items() if kind.startswith(f"{family.title} routes")
            )
            assert len(saved.routes[name]) + lost == lines > 50
        text = "".join(file.read_text() for file in router.glob("ipv?-r*.txt"))
        assert left_out.get("rules with realms", 0) == text.count("realms")
        assert left_out.get("settings for TCP in routes", 0) <= text.count("initcwnd")
    return routers, {kind for of_router in facts.values() for kind in of_router["left_out"]}


@pytest.mark.kernel
def test_random_routers_are_rebuilt_with_equal_tables_and_answers(tmp_path):
    routers, left_out = _rebuild_random_routers(tmp_path, range(6), False)
    text = "".join(file.read_text() for router in routers for file in router.glob("*.txt"))
    for words in ("vrf table", "via inet6", "nhid 7", "onlink", "linkdown", "$(reboot)", "goto"):
        assert words in text
    for words in ("default via", "POINTOPOINT", "bridge_slave", "masquerade"):
        assert words in text
    assert {"settings for TCP in routes", "lifetimes of routes"} <= left_out


@pytest.mark.slow
def test_random_routers_with_vlans_and_tunnels_are_rebuilt(tmp_path):
    routers, left_out = _rebuild_random_routers(tmp_path, range(100, 120), True)
    text = "".join(file.read_text() for router in routers for file in router.glob("*.txt"))
    assert all(words in text for words in ("vlan protocol [34984]", "encap mpls", "encap seg6"))
    assert "IPv4 routes that encapsulate in ip" in left_out


@pytest.fixture
def edge(tmp_path):
    return shutil.copytree(EDGE, tmp_path / "edge")


def test_each_what_if_changes_one_thing_and_the_page_says_what(uml, edge, tmp_path):
    run, what = tmp_path / "run", ("--what-if", "objects,lose:up2", "--sizes", "all,1000%")
    add_keys(edge, 'direction = "out"')
    shown = kbench("run", edge, "--engine", "uml", "--pattern", "zipf", *what, "-o", run).stdout
    assert "IPv4 has 46 routes (28 unicast, 16 ECMP, 2 blackhole) in 2 tables" in " ".join(
        shown.split()
    )
    cases = {(row["table"], row["params"]) for row in rows(run, metric="packet")}
    out = "direction=out"
    assert cases == {
        *(
            ("edge", params)
            for params in (out, f"{out} what_if=objects", f"{out} what_if=lose:up2")
        ),
        ("edge+grown", out),
    }
    inline, objects = (
        value(run, "per_cpu_memory", family="ipv6", table="edge", params=params)
        for params in (out, f"{out} what_if=objects")
    )
    assert objects < inline / 3
    page = page_of(run, "--cores", 8)
    for words in ("With next-hop objects, the routes need", "With the loss of up2, the kernel rec"):
        assert words in page
    assert re.search(r"Forwarding needs \d+( to \d+)? for outbound IPv4", page)
    assert "No firewall is in it" in page
    assert "The rest lost their routes with up2." in page


def test_a_grown_table_keeps_the_mix_of_routes():
    small, _, grown, *_ = plan.plan(plan.Options([str(EDGE)], sizes="all,10000%"), "quick").points

    def ecmp(point):
        routes = point.router.routes
        free = routes.having(lambda shape: shape.protocol != 2 and shape.paths)
        return routes.having(lambda shape: shape.paths[1:])[free].mean()

    assert len(grown.router.prefixes) == grown.size == 100 * small.size
    assert ecmp(grown) == pytest.approx(ecmp(small), abs=0.03)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (
            "ipv4-answers",
            "table 100",
            "table 101",
            r"1 of the lab's \d+ answers are not the router's",
        ),
        ("ipv4-routes", "via 10.0.1.2", "via 10.9.9.9", r"ipv4-routes.txt:\d+: the kernel refused"),
        (
            "addresses",
            "10.0.3.1/24",
            "10.0.3.1/24\n2: up1 inet 10.7.7.7/32",
            "has a route to 10.7.7.7",
        ),
        (
            "ruleset",
            "# end",
            "table t { chain c { type filter hook forward priority 0; policy drop; }; }\n# end",
            "for packets from lan.*\n.*iif",
        ),
    ],
)
def test_a_lab_that_is_not_the_router_gives_no_figure(uml, edge, tmp_path, file, old, new, cause):
    edit(edge / f"{file}.txt", old, new)
    add_keys(edge, 'family = "ipv4"\ndirection = "out"')
    assert re.search(cause, kbench("run", edge, *QUICKLY, "-o", tmp_path / "run", status=3).stderr)


@pytest.mark.parametrize("file", sorted(path.name for path in EDGE.glob("*.txt")))
def test_a_file_that_is_cut_anywhere_or_missing_is_refused(edge, file):
    whole = (edge / file).read_bytes()
    for size in {0, len(whole) // 3, len(whole) // 2, len(whole) - 6, len(whole) - 3}:
        (edge / file).write_bytes(whole[:size])
        with pytest.raises(InputError, match=rf"{file}:\d+: the file is cut"):
            snapshot.read(edge)
    (edge / file).unlink()
    with pytest.raises(InputError, match=f"no file .*{file}"):
        snapshot.read(edge)


@pytest.mark.parametrize(
    ("file", "line", "cause"),
    [
        ("ipv4-routes", "9.0.0.1/8 dev up1", "has host bits set"),
        ("ipv4-routes", "9.0.0.0/33 dev up1", "too long"),
        ("ipv4-routes", "9.0.0.0/8 dev up9", "no link 'up9'"),
        ("ipv4-routes", "9.0.0.0/8 via 10.0.1.2", "names no link"),
        ("ipv4-routes", "9.0.0.0/8 dev up1 metirc 5", "the word 'metirc'"),
        ("ipv4-routes", "9.0.0.0/8 dev up1 table customers", "'customers' is not a number"),
        ("ipv4-routes", "9.0.0.0/8 nhid 77", "no next hop 77"),
        ("ipv4-routes", "2001:db8::/32 dev up1", "right family"),
        ("ipv6-routes", "2001:db8::/32 dev up1 metric", "ends too early"),
        ("ipv4-rules", "5: from all", "no action"),
        ("next-hops", "id 9 group 77", "no next hop 77"),
        ("links", "9: a/b: <UP> mtu 1500", "cannot be the name"),
        ("links", "2: other: <UP> mtu 1500", "an earlier link"),
        ("sysctls", "ipv4/conf/../../../kernel/core_pattern:1", "not written as"),
        ("sysctls", "ipv4/conf/../ip_forward:1", "no link '..'"),
        ("ipv4-answers", "1.1.1.1;reboot 0 x", "not an address"),
    ],
)
def test_a_wrong_line_is_refused_by_its_file_and_number(edge, file, line, cause):
    number = len((edge / f"{file}.txt").read_text().splitlines())
    edit(edge / f"{file}.txt", "# end", f"{line}\n# end")
    with pytest.raises(InputError, match=rf"{file}.txt:{number}: .*{re.escape(cause)}"):
        snapshot.read(edge)


def meaning(saved):
    routes = [
        (r.prefixes.digest(), [r.shapes[n] for n in r.shape_numbers]) for r in saved.routes.values()
    ]
    return routes, saved.rules, saved.links, saved.addresses, saved.sysctls, saved.left_out


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "# a title\n" + text.rstrip("\n"),
        # As other versions of iproute2 print it, or as people type it.
        lambda text: re.sub(r"(?m)^6 ", "Blackhole ", text).replace("proto 186", "proto BGP"),
        lambda text: text.replace("lookup 254", "lookup main").replace("scope 253", "scope link"),
        lambda text: text.replace("metric 20 ", "metric 20 rt_offload trap "),
        lambda text: text.replace(" pref medium", "").replace(" allmulti 0", " netns-immutable"),
    ],
)
def test_a_snapshot_means_the_same_however_it_was_saved(edge, change):
    before = [file.read_text() for file in edge.glob("*.txt")]
    for file in edge.glob("*.txt"):
        file.write_bytes(change(file.read_text()).encode())
    assert [file.read_bytes().decode() for file in edge.glob("*.txt")] != before
    assert meaning(snapshot.read(edge)) == meaning(snapshot.read(EDGE))


def test_what_a_lab_cannot_have_is_listed_with_counts(edge):
    tunnel = "9: wg0: <POINTOPOINT,UP> mtu 1420 qdisc noqueue\\    link/none \\    wireguard x"
    edit(edge / "links.txt", "# end", f"{tunnel}\n# end")
    edit(edge / "ipv6-routes.txt", "# end", "2001:db9::/32 encap ila 1:2:3:4 dev up1\n# end")
    edit(edge / "about.txt", "# end", "ipsec 12\n# end")
    edit(edge / "about.txt", "# end", "tc 3\n# end")
    edit(edge / "ruleset.txt", "# end", 'table ip t { chain c { xt match "x" } }\n# end')
    card = "8: e: <UP> mtu 1500 xdp qdisc cake\\    link/[1] 02:00:00:00:00:01 \\    prog/xdp id 4"
    edit(edge / "links.txt", "# end", f"{card}\n# end")
    tunsrc = "encap seg6 mode encap tunsrc 2001:db8::1 segs 1 [ 2001:db8:1::2 ]"
    edit(edge / "ipv6-routes.txt", "# end", f"2001:dba::/32 {tunsrc} dev up1\n# end")
    edit(
        edge / "ipv4-routes.txt", "# end", "9.0.0.0/8 dev up1 features ecn tcp_usec_ts 0x13\n# end"
    )
    assert snapshot.read(edge).left_out == {
        "IPsec policies": 12,
        "links with tc programs": 3,
        "links of type wireguard, for which plain links stand in": 1,
        "XDP programs": 1,
        "queueing disciplines of type cake": 1,
        "IPv6 routes that encapsulate in ila": 1,
        "own sources of SRv6 tunnels": 1,
        "settings for TCP in routes": 1,
        "rules of iptables that nft printed only in part": 1,
    }


def test_errors_in_the_words_of_musl_are_the_same_answers(uml, edge, tmp_path):
    edit(edge / "ipv4-routes.txt", "# end", "7 9.0.0.0/8\n# end")
    musl = ["9.0.0.0 0 RTNETLINK answers: Host is unreachable"]
    musl += ["8.0.0.0 0 RTNETLINK answers: Network unreachable"]
    edit(edge / "ipv4-answers.txt", "# end", "\n".join([*musl, "# end"]))
    add_keys(edge, 'family = "ipv4"\ndirection = "out"')
    kbench("run", edge, *QUICKLY, "-o", tmp_path / "run")
    assert not rows(tmp_path / "run", metric="other_answers")


def test_routes_from_ip_route_say_what_they_lose():
    printed = kbench("routes", "info", EDGE / "ipv4-routes.txt").stderr
    assert "ECMP routes (16) and its blackholes or the like (2) become plain" in printed
    assert "`kbench snapshot`" in printed
