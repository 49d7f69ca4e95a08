"""The report's first page, for the manual's router, and tables that are grown."""

import html
import re

import pytest

import invented
from kbench.errors import InputError
from kbench.report.graphs import datasets
from kbench.report.router_page import capacity
from kbench.report.router_page.capacity import Router
from kbench.run import plan
from kbench.scenarios.catalogue import DEFAULT_SEED
from running import ROOT, kbench, value


def test_the_manuals_router_is_answered_from_its_own_figures(uml, tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/router.md").read_text(), re.S)[1]
    (tmp_path / "router.toml").write_text(text)
    run = tmp_path / "run"
    kbench("run", tmp_path / "router.toml", "--engine", "uml", "--sizes", "2000", "-o", run)
    kbench("report", run, "--cores", 16, "--rate", "25G")
    page = html.unescape((run / "report.html").read_text())
    page = re.search(r'<section id="sizing">(.*?)</section>', page, re.S)[1]
    table = {
        cells[0]: cells[1:]
        for cells in (re.findall(r"<td>([^<\n]*)", line) or [""] for line in page.split("<tr>"))
    }
    case = "repair=group rules=20 vrf_routes=2000 vrfs=4"
    ns = value(run, "packet", family="ipv6", function="netif_receive_skb_list", params=case)
    assert table["Million IPv6 packets a second, for each core"][0] == f"{1e3 / ns:.2f}"
    assert int(table["Cores needed if all traffic is IPv6"][0]) == -(-ns * 25 // (84 * 8))
    assert "not measured" not in page
    for words in (
        "37.20 million a second",
        "No firewall is in it",
        "built for one CPU",
        "Each VRF has 2,000 routes",
    ):
        assert words in page
    assert re.search(r"With inline ECMP, the routes need [\d.]+ MiB in place of", page)


def test_a_case_past_its_limit_or_without_a_family_does_not_look_better():
    cases = [("ipv4", "group"), ("ipv6", "group"), ("ipv4", "replace"), ("ipv6", "replace")]
    cases = iter([*cases, ("ipv4", "object")])

    def edit(point):
        family, repair = next(cases)
        point.update(family=family, routes=10, params=f"repair={repair}")
        seconds = {"over": 60} if (family, repair) == ("ipv6", "replace") else {}
        of = {"function": "netif_receive_skb", "pattern": "random"}
        point["values"] += [
            invented.value("packet", 10 if repair == "object" else 1000, "ns", **of),
            invented.value("failover", None if seconds else 1, "s", **seconds),
        ]

    (dataset,) = datasets.merged([invented.plottable(invented.run({"a": [[9]] * 5}, edit=edit))])
    page = capacity.page(dataset, Router(4, 10, 64))
    assert dict(zip(page.headings, page.lines[-1].cells, strict=True)) == {
        "With a next-hop group": "2.00 s",
        "With one next-hop object": "not measured",
        "With one inline upstream": "over 61.00 s",
    }
    assert page.answer[0].startswith("4 cores are not enough")


def test_a_grown_column_has_its_own_size_and_each_column_differs_in_one_thing():
    cases = iter(
        [(table, objects) for table in ("mine", "mine+grown") for objects in ("no", "yes")]
    )

    def edit(point):
        table, objects = next(cases)
        grown = table != "mine"
        point.update(table=table, routes=130 if grown else 100, params=f"objects={objects}")
        size = (1 << 20) * (3 if grown else 1) * (2 if objects == "no" else 1)
        point["values"] = [
            invented.value("packet", 100, "ns", function="netif_receive_skb", pattern="random"),
            invented.value("memory", size, "bytes"),
        ]

    (dataset,) = datasets.merged([invented.plottable(invented.run({"a": [[9]] * 4}, edit=edit))])
    page = capacity.page(dataset, Router(4, 10, 64))
    assert page.headings == [
        "With inline next hops",
        "With next-hop objects",
        "With 130 IPv4 routes",
    ]
    assert page.lines[0].cells == ["100 IPv4"] * 2 + ["130 IPv4"]
    assert page.answer[-1] == "The graphs show 1 more case."


@pytest.mark.parametrize(
    ("cores", "start"),
    [(7, "are not enough"), (8, "are enough only at the low"), (12, "are enough for the work")],
)
def test_the_cores_are_a_range_from_the_users_traffic_to_random_with_the_interval(cores, start):
    times = iter([(500, 700), (505, 720), (510, 740)])

    def edit(point):
        both = zip(("zipf", "random"), next(times), strict=True)
        of = {"function": "netif_receive_skb_list"}
        point["values"] = [invented.value("packet", ns, "ns", pattern=p, **of) for p, ns in both]

    (dataset,) = datasets.merged([invented.plottable(invented.run({"a": [[9, 9, 9]]}, edit=edit))])
    # The intervals reach from 493 to 771 ns, and 14.88 million packets come each second.
    answer = capacity.page(dataset, Router(cores, 10, 64)).answer[0]
    assert answer.startswith(f"{cores} cores {start}")
    assert answer.endswith("Forwarding needs 8 to 12 for IPv4.")


@pytest.mark.parametrize(
    ("rate", "gigabits"), [("25G", 25), ("25", 25), ("2.5 Gbit/s", 2.5), ("100mbps", 0.1)]
)
def test_a_line_rate_is_read_as_people_type_it(rate, gigabits):
    assert Router.parse(1, rate, 64).gigabits == pytest.approx(gigabits)


@pytest.mark.parametrize("rate", ["0", "fast", "25,5G", "3 GB/s"])
def test_what_is_no_line_rate_is_refused(rate):
    with pytest.raises(InputError, match="not a line rate"):
        Router.parse(1, rate, 64)


def test_a_rate_is_refused_for_a_run_with_no_packets():
    done = kbench("report", ROOT / "tests/runs/full", "--rate", "25G", status=2)
    assert "need timed packets" in done.stderr


def test_a_grown_table_keeps_the_users_routes_and_says_that_it_is_grown(tmp_path):
    (file := tmp_path / "mine.txt").write_text("".join(f"10.{n}.0.0/16\n" for n in range(200)))
    asked = plan.Options(["ipv4-full"], routes=[str(file)], sizes="50%,all,130%")
    half, whole, grown = plan.plan(asked, "quick").points
    assert [(p.point_key.table, p.size) for p in (half, whole, grown)] == [
        ("mine.txt", 100),
        ("mine.txt", 200),
        ("mine.txt+grown", 260),
    ]
    given, larger = (set("".join(p.routes(DEFAULT_SEED).text()).split()) for p in (whole, grown))
    assert given < larger
    assert len(larger) == 260
