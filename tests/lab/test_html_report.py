"""The report, in a real browser, and the figures that it works out."""

import json
import os
import re
import shutil

import pytest
from selenium import webdriver

import invented
from kbench.host import packages
from kbench.report.graphs import datasets
from kbench.report.html_page import claims
from running import HOSTILE, ROOT, kbench, rows, svg_texts, value, web_server

REFERENCE = ROOT / "results/reference"
REPORTED = re.search(r"^REPORTED := (.*)", (ROOT / "Makefile").read_text(), re.M)[1].split()
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = packages.which("chromium")
    for flag in QUIET.split():
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    service = webdriver.ChromeService(packages.which("chromedriver"))
    with webdriver.Chrome(options, service) as chromium:
        yield chromium


def visit(browser, page, width=1200):
    """Returns the requests for anything else, and what the console said."""
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get(page.as_uri())
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    urls = {e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")}
    assert page.as_uri() in urls
    return urls - {page.as_uri()}, [entry["message"] for entry in browser.get_log("browser")]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The reference runs' report."""
    first = tmp_path_factory.mktemp("report") / REPORTED[0]
    shutil.copytree(
        REFERENCE / REPORTED[0], first, ignore=shutil.ignore_patterns("plots", "*.html")
    )
    kbench("report", first, *(REFERENCE / name for name in REPORTED[1:]))
    return first / "report.html"


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent.trim())"
    return browser.execute_script(script, selector)


@pytest.mark.parametrize("width", [1200, 375])
def test_no_request_leaves_the_file_the_console_is_silent_and_the_page_fits(browser, whole, width):
    assert visit(browser, whole, width) == (set(), [])
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_a_request_and_an_error_would_be_seen(browser, tmp_path):
    with web_server({}) as url:
        (tmp_path / "page.html").write_text(f"<img src='{url}/x'><script>oops</script>")
        requests, console = visit(browser, tmp_path / "page.html")
    assert f"{url}/x" in requests
    assert any("oops" in line for line in console)


def test_it_opens_with_the_forwarding_paths_answer(browser, whole):
    visit(browser, whole)
    point = {"scenario": "levels", "family": "ipv4", "routes": "1042325"}
    ns = value(whole.parent, "lookup", **point, function="ip_route_input_noref")
    assert texts(browser, "h1 + .cards .card:first-child b") == [
        f"{ns:,.0f} ns",
        f"{1000 / ns:.2f} million",
        f"{ns / 67.2:,.0%}",
        f"{value(whole.parent, 'memory', **point) / 2**20:.1f} MiB",
        f"{value(whole.parent, 'insert', **point):.3g} s",
    ]


def test_every_scenario_has_a_graph_with_its_data_and_its_command(browser, whole):
    visit(browser, whole)
    figures = len(texts(browser, "figure"))
    assert len(texts(browser, "figure:has(svg):has(code):has(td)")) == figures > 40
    drawn = {text.split()[0] for text in texts(browser, "figure td:first-child")}
    measured = {row["scenario"] for name in REPORTED[:3] for row in rows(REFERENCE / name)}
    assert measured
    assert drawn >= measured
    assert drawn >= {"cores", "churn", "nexthops", "life", "levels", "vrf"}
    verdicts = texts(browser, ".claims td:last-child")
    assert verdicts
    assert claims.MISSING not in verdicts


def test_then_and_now_is_computed_from_the_results():
    def verdicts(depth, engine="uml"):
        def edit(point):
            point |= {"scenario": "ipv4-full", "routes": 500_000}
            for one in point["values"]:
                one["pattern"] = one["pattern"] and "scan"
                one["value"] = depth if one["metric"] == "depth_max" else one["value"]

        run = invented.run({"k": [[70]]}, engine, suite="articles", edit=edit)
        lines, _ = claims.table(datasets.merged([invented.plottable(run)]))
        return {line.claim: (line.now, line.verdict) for line in lines}

    assert verdicts(7)["IPv4 maximum depth"] == ("7", claims.HOLDS)
    assert verdicts(3)["IPv4 maximum depth"] == ("3", claims.CHANGED)
    assert verdicts(3)["IPv4 lookup, 500,000 routes"] == ("70 ns (no interval)", claims.HARDWARE)
    assert verdicts(3)["IPv6 maximum depth"] == ("", claims.MISSING)
    assert verdicts(3, "icount")["IPv4 lookup, 500,000 routes"] == ("", claims.MISSING)


@pytest.mark.parametrize(
    ("shares", "verdict"),
    [
        ([51], claims.UNDECIDED),
        ([50, 51, 52], claims.HOLDS),
        ([40, 51, 62], claims.UNDECIDED),
        ([69, 70, 71], claims.CHANGED),
    ],
)
def test_a_sampled_claim_is_judged_by_its_interval(shares, verdict):
    left = iter(shares)

    def edit(point):
        point |= {"routes": 1000, "params": "rules=1"}
        point["values"] = [invented.value("share_walk", next(left), "%", function="fib_lookup")]

    profile = invented.run({"k": [[9] * len(shares)]}, kind="profile", edit=edit)
    runs = profile, invented.run({"k": [[70]]}, suite="articles")
    lines, _ = claims.table(datasets.merged(list(map(invented.plottable, runs))))
    assert next(line for line in lines if "IPv4 table walk" in line.claim).verdict == verdict


def test_each_claim_names_the_run_that_it_is_from(browser, whole):
    visit(browser, whole)
    marks = dict(
        zip(texts(browser, ".claims td:first-child"), texts(browser, ".claims small"), strict=True)
    )

    def source(claim):
        return next(note for note in texts(browser, "p.note") if note.startswith(marks[claim]))

    assert "Routes: ris-2026" in source("IPv4 lookup, 500,000 routes")
    assert "Routes: synthetic" in source("IPv4 trie, 2 million routes")
    assert "CONFIG_SMP=y" in source("IPv4 lookups a second, two cores against one")


def test_counts_give_no_rate_and_no_budget(browser, tmp_path):
    kbench("report", invented.stored(tmp_path, {"k": [[250]]}, "icount"))
    visit(browser, tmp_path / "report.html")
    assert texts(browser, ".card b")[:2] == ["250 instructions", "No times"]
    assert "Gbit" not in texts(browser, ".card")[0]


def test_a_label_and_a_file_name_stay_text_in_the_report_and_the_graphs(browser, tmp_path):
    invented.stored(tmp_path, {HOSTILE: [[10], [20]]}, table=f"{HOSTILE}.txt", command=HOSTILE)
    kbench("plot", tmp_path)
    kbench("report", tmp_path)
    assert visit(browser, tmp_path / "report.html") == (set(), [])
    assert texts(browser, "script") == []
    assert f"({HOSTILE}.txt)" in texts(browser, ".card small")[0]
    assert f"({HOSTILE})" in texts(browser, ".card .note")[0]
    assert f"({HOSTILE}.txt)" in " ".join(texts(browser, "svg text"))
    assert HOSTILE in texts(browser, "figure code")
    drawn = " ".join(svg_texts(tmp_path / "plots/ipv4-lookup.svg"))
    assert f"({HOSTILE}.txt)" in drawn
    assert f"({HOSTILE})" in drawn


@pytest.mark.parametrize(
    ("names", "sample"),
    [
        (["trees"], "ipv4-tree.png"),
        pytest.param(["parallel", "profile", "trees"], "ipv6-churn.svg", marks=pytest.mark.slow),
    ],
)
def test_the_same_runs_give_the_same_bytes(tmp_path, names, sample):
    def drawn(place):
        for name in names:
            shutil.copytree(REFERENCE / name, place / name, ignore=shutil.ignore_patterns("plots"))
        kbench("plot", *names, cwd=place)
        kbench("report", *names, cwd=place)
        return {p.name: p.read_bytes() for p in (place / names[0]).rglob("*.*")}

    first = drawn(tmp_path / "a")
    assert {"report.html", sample} <= first.keys()
    assert first == drawn(tmp_path / "b")
