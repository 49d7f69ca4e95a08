"""Scenario files, and the points that are planned from them. Nothing here boots."""

import os
import shutil

import pytest

from kbench.engines.base import Parallelism
from kbench.errors import InputError
from kbench.run import plan
from kbench.scenarios import catalogue
from running import ROOT, kbench

FOUR = Parallelism(4, "no more", "None.")
CLEAN = 'family = "ipv4"\nsizes = 1000\nvrf_by = "iif"\nvrfs = [1, 2]\npattern = "zipf"\n'


def points(*names, suite="quick", parallelism=FOUR, **options):
    return plan.plan(plan.Options(list(map(str, names)), **options), suite, parallelism).points


def described(found):
    return [(p.point_key, p.functions, [one.name for one in p.patterns], p.samples) for p in found]


@pytest.fixture
def written(tmp_path):
    def write(text, name="mine.toml"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.lengthy
def test_the_built_in_scenarios_are_an_ordinary_file(tmp_path):
    copy = shutil.copy(ROOT / "routes/scenarios.toml", tmp_path)
    shutil.copytree(ROOT / "routes/scripts", tmp_path / "scripts")
    assert described(points(copy)) == described(points(*catalogue.built_in()))


def test_the_full_suite_has_every_scenario_of_a_table_and_reaches_two_million():
    found, every = points(suite="full"), list(catalogue.built_in())
    named = list(dict.fromkeys(point.scenario.name for point in found))
    assert named == every[: len(named)]
    assert not any(point.scripts for point in found)
    assert all(p.scripts or not p.point_key.table for p in points(*every[len(named) :]))
    assert max(point.size for point in found) == 2_000_000
    for name in ("ipv4-rules", "ipv6-rules"):
        counts = [point.setup.rules for point in found if point.scenario.name == name]
        assert len(counts) >= 8
        assert (min(counts), max(counts)) == (0, 1000)


def test_the_articles_suite_scans_a_table_without_its_default_route(written):
    table = written("0.0.0.0/0\n10.0.0.0/8\n", "table.txt")
    (point,) = points("ipv4-full", suite="articles", routes=[str(table)], sizes="all")
    assert "".join(point.routes(1).text()) == "10.0.0.0/8\n"
    assert [pattern.name for pattern in point.patterns] == ["scan"]


def test_a_suite_leaves_out_the_exceptions_that_its_pattern_cannot_hold(capsys):
    found = points(suite="full", patterns="scan")
    assert {point.number("exceptions") for point in found} == {0, 100, 1000}
    assert "Leaving out part of ipv6-pmtu" in capsys.readouterr().err


def test_a_scenario_with_ecmp_times_a_function_that_picks_a_path(written):
    def timed(text):
        found = points(written(f'family = "ipv4"\nsizes = 10\n{text}'))
        return {function.name for point in found for function in point.functions}

    assert timed("paths = 1") == {"fib_lookup"}
    assert timed("paths = [1, 2]") == {"ip_route_output_flow"}
    assert timed("paths = 2\nvrfs = 1\nin_vrf = true") == {"ip_route_input_noref"}


def test_a_suite_adds_no_density_that_the_scenario_lacks(written):
    text = 'generator = "evenly_spaced_48s"\nsizes = "suite"\ndensities = 0.5'
    assert {point.density for point in points(written(text))} == {0.5}


def test_keys_above_the_first_header_hold_for_every_scenario(written):
    text = 'family = "ipv4"\nsizes = 10\nRules = 1\n[a]\n[b]\nrules = 2'
    found = [(p.scenario.name, p.size, p.setup.rules) for p in points(written(text))]
    assert found == [("a", 10, 1), ("b", 10, 2)]


def test_a_built_in_scenario_says_that_the_table_is_smaller_than_it_asks(written, capsys):
    (point,) = points("ipv4-rules", routes=[str(written("10.0.0.0/8", "table.txt"))])[:1]
    assert point.size == 1
    assert "has 1 IPv4 routes, fewer than 1,000" in capsys.readouterr().err


def test_a_smaller_size_shrinks_the_vrfs_and_their_label(written):
    text = 'family = "ipv4"\nvrfs = 2\nvrf_routes = [500, 600]'
    (point,) = points(written(text), sizes="12")
    assert str(point.point_key.params) == "vrf_routes=12 vrfs=2"


def test_lists_and_cases_give_a_point_for_each_combination(written):
    text = 'family = "ipv6"\nsizes = 10\nobjects = [false, true]\n'
    text += "[[case]]\npaths = [2, 4]\n[[case]]\ngateways = 1\nobjects = false\n"
    assert [str(point.point_key.params) for point in points(written(text))] == [
        *("objects=no paths=2", "objects=no paths=4", "objects=yes paths=2", "objects=yes paths=4"),
        "gateways=1 objects=no",
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n\r\n"),
        "\ufeff# My router\n" + CLEAN,
        CLEAN.upper(),
        CLEAN.replace("vrf_by", "vrf-by").replace("1000", '["1k"]'),
        "[mine]\n" + CLEAN,
    ],
)
def test_a_file_as_users_save_it_plans_the_same(written, text):
    assert described(points(written(text))) == described(points(written(CLEAN)))


def test_files_are_found_beside_the_scenario_and_merged(written, monkeypatch):
    written("10.0.0.0/8\n11.0.0.0/8\n", "a.txt")
    written("11.0.0.0/8\n12.0.0.0/8\n", "b.txt")
    written("10.0.0.1\n", "seen.txt")
    monkeypatch.chdir("/")
    (point,) = points(written('routes = ["a.txt", "b.txt"]\npattern = "trace:seen.txt"'))
    assert (point.size, point.point_key.table) == (3, "a.txt+b.txt")
    assert point.patterns[0].name == "trace:seen.txt"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gatways = 4", ["no key 'gatways'", "nearest is 'gateways'"]),
        ("[r]\n[[r.case]]\npath = 4", ["[r]: case: there is no key 'path'", "nearest is 'paths'"]),
        ('order = "shufled"', ["order: there is no value 'shufled'", "nearest is 'shuffled'"]),
        ('family = "ip6"', ["nearest is 'ipv6'"]),
        ('pattern = "zipff"', ["no pattern 'zipff'", "nearest is 'zipf'"]),
        ('function = "inptu"', ["no function 'inptu'", "nearest is 'input'"]),
        ("paths = 65", ["paths: 65 is not allowed", "from 1 to 64"]),
        ('vrfs = "8"', ["no quotes"]),
        ("vrfs = true", ["whole number"]),
        ('objects = "yes"', ["true or false"]),
        ("sizes = 0.5", ["sizes: '0.5' is not a number of routes"]),
        ("rules = []", ["empty"]),
        ("rules = 1\nRULES = 2", ["twice"]),
        ("My router\nrules = 1", ["not TOML", "line 1"]),
        ("", ["no scenario"]),
        ("#" * (1 << 20) + "\nrules = 1", ["over 1 MiB"]),
        (f"rules = {list(range(100))}\nvrfs = {list(range(100))}", ["over 1,000 cases"]),
        ("sources = 2", ["for IPv6"]),
        ("in_vrf = true", ["needs a VRF"]),
        ("sizes = 10\nvrfs = 2\nvrf_routes = 11", ["more than its 10 routes"]),
        ('family = "ipv6"\nsizes = 9\nexceptions = 200\npattern = "repeat"', ["hits 128"]),
        ('family = "ipv4"\nscan_range = ["2.0.0.0", "1.0.0.0"]', ["ends before it starts"]),
        ('vrfs = 1\nin_vrf = true\nfunction = "output"', ["cannot enter a VRF"]),
        ('routes = "nowhere.mrt"', ["nowhere.mrt"]),
        ('generator = "evenly_spaced_48s"\nfamily = "ipv4"', ['family = "ipv6"']),
        ('scan_range = ["1.0.0.0", "2.0.0.0"]', ["two IPv6 addresses"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_wrong_is_named(written, text, words):
    with pytest.raises(InputError) as caught:
        points(written(text))
    message = f"{caught.value.cause} {caught.value.remedy}"
    assert "mine" in message
    assert all(word in message for word in words), message


def test_routes_times_paths_is_capped_by_memory(written, monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 2**22, "SC_PAGE_SIZE": 4096}.get)
    text = 'family = "ipv6"\npaths = 64\nsizes = 200_000\n'
    with pytest.raises(InputError, match=r"paths=64 need up to .* GiB, and a lab may have 8\.0"):
        points(written(text))
    assert len(points(written(text + "objects = true"))) == 1


@pytest.mark.parametrize(
    ("scenario", "engine", "remedy"),
    [
        ("cores", "uml", "CONFIG_SMP=y"),
        ("churn", "uml", "CONFIG_SMP=y"),
        ("churn", "icount", "take turns"),
    ],
)
def test_an_engine_without_parallel_cpus_says_so(scenario, engine, remedy):
    printed = kbench("run", scenario, "--engine", engine, status=2).stderr
    assert "real parallel CPU" in printed
    assert remedy in printed


def test_readers_go_from_one_to_all_in_one_size_of_lab():
    found = points("cores", sizes="10", functions="fib_lookup")
    assert [(point.number("readers"), point.cpus) for point in found] == [
        (n, 4) for n in (1, 2, 3, 4)
    ]


def test_each_level_has_a_function_in_both_families_and_a_vrf_needs_the_input_path():
    found = points("levels", sizes="10")
    assert {point.family.name for point in found} == {"ipv4", "ipv6"}
    for point in found:
        assert [function.level for function in point.functions] == ["table", "output", "input"]
    assert {f.name for point in points("vrf") for f in point.functions} == {
        "fib_lookup",
        "ip6_route_input_lookup",
    }
