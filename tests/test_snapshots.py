"""Saving a router, and rebuilding it in a real kernel."""

import base64
import html
import io
import json
import os
import re
import shlex
import shutil
import tarfile

import pytest

import random_routers
from kbench.engines.base import ONE_CPU
from kbench.errors import InputError
from kbench.routes.addresses import FAMILIES
from kbench.run import choice, plan
from kbench.snapshots import files, snapshot
from support import KBENCH, ROOT, command, kbench, rows, value

EDGE = ROOT / "docs/examples/edge"
QUICKLY = ("--engine", "uml", "--repeat", 1, "--pattern", "zipf")
FORWARD = "sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1"


def with_every_option():
    """The one further kernel that `kbench check` may build."""
    options = ",".join(f"{name}=y" for name in choice.offered(ONE_CPU).config)
    return "--kernel", f"{options},label=6.12"


def saved_in_a_lab(folder, scripts, *options):
    """Each script makes a router in a namespace of its own, which the printed script then saves."""
    (folder / "save.sh").write_text(kbench("snapshot", "--print-script").stdout)
    for name, text in scripts.items():
        (folder / f"{name}.sh").write_text(f"{FORWARD}\n({text}\n) >&2\nsh <{folder}/save.sh")
    each = (f"unshare --net sh {folder}/{name}.sh | base64 -w0; echo" for name in scripts)
    done = kbench("shell", "--engine", "uml", *options, feed="\n".join(each))
    print(done.stderr)
    for name, line in zip(scripts, done.stdout.split(), strict=True):
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(line))) as archive:
            archive.extractall(folder / name, filter="data")
    return [folder / name for name in scripts]


def page_of(run, *options):
    kbench("report", run, *options)
    page = re.search(
        r'<section id="sizing">(.*?)</section>', (run / "report.html").read_text(), re.S
    )
    return html.unescape(page[1])


def _rebuild_random_routers(folder, seeds, tunnels, *options):
    scripts = {}
    for seed in seeds:
        batch = folder / f"{seed}.batch"
        batch.write_text("\n".join(random_routers.commands(seed, tunnels)) + "\n")
        scripts[f"r{seed}"] = f"ip -force -batch {batch} 2>/dev/null; sleep 0.2"
    routers = saved_in_a_lab(folder, scripts, *options)
    kbench("run", *routers, *QUICKLY, *options, "-o", folder / "run")
    points = [json.loads(line) for line in (folder / "run/points.jsonl").open()]
    assert len(points) == 2 * len(seeds)
    assert all(point["answers_checked"] > 30 for point in points)
    assert not rows(folder / "run", metric="other_answers")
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
    return routers, {kind for own in facts.values() for kind in own["left_out"]}


def test_random_routers_are_rebuilt_with_equal_tables_and_answers(uml, tmp_path):
    routers, left_out = _rebuild_random_routers(tmp_path, range(6), False)
    text = "".join(file.read_text() for router in routers for file in router.glob("*.txt"))
    for words in ("vrf table", "via inet6", "nhid 7", "onlink", "linkdown", "$(reboot)", "goto"):
        assert words in text
    assert {"settings for TCP in routes", "lifetimes of routes"} <= left_out


@pytest.mark.slow
def test_random_routers_with_vlans_and_tunnels_are_rebuilt(tmp_path):
    routers, left_out = _rebuild_random_routers(
        tmp_path, range(100, 120), True, *with_every_option()
    )
    text = "".join(file.read_text() for router in routers for file in router.glob("*.txt"))
    assert all(words in text for words in ("vlan protocol", "encap mpls", "encap seg6"))
    assert "IPv4 routes that encapsulate in ip" in left_out


@pytest.fixture
def edge(tmp_path):
    return shutil.copytree(EDGE, tmp_path / "edge")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_each_what_if_changes_one_thing_and_the_page_says_what(uml, edge, tmp_path):
    run, what = tmp_path / "run", ("--what-if", "objects,lose:up2", "--sizes", "all,1000%")
    shown = kbench("run", edge, "--engine", "uml", "--pattern", "zipf", *what, "-o", run).stdout
    assert "IPv4 has 46 routes (28 unicast, 16 ECMP, 2 blackhole) in 2 tables" in " ".join(
        shown.split()
    )
    cases = {(row["table"], row["params"]) for row in rows(run, metric="packet")}
    assert cases == {
        *(("edge", params) for params in ("", "what_if=objects", "what_if=lose:up2")),
        ("edge+grown", ""),
    }
    inline, objects = (
        value(run, "per_cpu_memory", family="ipv6", table="edge", params=params)
        for params in ("", "what_if=objects")
    )
    assert objects < inline / 3
    page = page_of(run, "--cores", 8)
    for words in ("With next-hop objects, the routes need", "With the loss of up2, the kernel rec"):
        assert words in page
    assert re.search(r"Forwarding needs \d+( to \d+)? for IPv4", page)
    assert "No firewall is in it" in page


def test_a_grown_table_keeps_the_mix_of_routes():
    small, grown = plan.plan(plan.Options([str(EDGE)], sizes="all,10000%"), "quick").points[:2]

    def ecmp(point):
        routes = point.router.routes
        free = routes.having(lambda shape: shape.protocol != 2)
        return routes.having(lambda shape: shape.paths[1:])[free].mean()

    assert len(grown.router.prefixes) == grown.size == 100 * small.size
    assert ecmp(grown) == pytest.approx(ecmp(small), abs=0.03)


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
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
        ("ipv4-rules", "32766:", "9: iif lan prohibit\n32766:", "for packets from lan.*\n.*iif"),
    ],
)
def test_a_lab_that_is_not_the_router_gives_no_figure(uml, edge, tmp_path, file, old, new, said):
    edit(edge / f"{file}.txt", old, new)
    edit(edge / "scenario.toml", "snapshot =", 'family = "ipv4"\nsnapshot =')
    assert re.search(said, kbench("run", edge, *QUICKLY, "-o", tmp_path / "run", status=3).stderr)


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
    edit(edge / "ruleset.txt", "# end", 'table ip t { chain c { xt match "x" } }\n# end')
    assert snapshot.read(edge).left_out == {
        "IPsec policies": 12,
        "links of type wireguard, for which plain links stand in": 1,
        "IPv6 routes that encapsulate in ila": 1,
        "rules of iptables, and with them the whole ruleset": 1,
    }


def test_routes_from_ip_route_say_what_they_lose():
    said = kbench("routes", "info", EDGE / "ipv4-routes.txt").stderr
    assert "ECMP routes (16) and its blackholes or the like (2) become plain" in said
    assert "`kbench snapshot`" in said


@pytest.mark.kernel
@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
def test_the_command_changes_nothing_and_saves_what_the_script_does(tmp_path):
    state = "ip route show table all; ip -6 route show table all; ip rule; ip neigh; ip address"
    script = f"""
        {FORWARD}; ip -batch veth.batch; sleep 2
        while ip address | grep -q tentative; do sleep 0.2; done; sleep 0.2; ({state}) >before
        {shlex.quote(KBENCH)} snapshot -o one; mkdir other; sh {files.SCRIPT} | tar -x -C other
        ({state}) >after; {shlex.quote(KBENCH)} snapshot -o one || echo $?
    """
    (tmp_path / "veth.batch").write_text(
        re.sub(
            r"link add (\w+) up type dummy",
            r"link add \1 up type veth peer \1p\nlink set \1p up",
            (EDGE.parent / "edge.batch").read_text(),
        )
    )
    done = command("unshare", "--net", "sh", "-ec", script, cwd=tmp_path)
    assert (done.stdout, "is in the way" in done.stderr) == ("2\n", True)
    assert (tmp_path / "before").read_text() == (tmp_path / "after").read_text()
    one, other = (
        {f.name: f.read_text() for f in (tmp_path / n).iterdir()} for n in ("one", "other")
    )
    assert one == other
    assert len(snapshot.read(tmp_path / "one").routes["ipv6"]) > 40
