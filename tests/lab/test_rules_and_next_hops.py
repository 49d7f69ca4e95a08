"""Every function, and what stands around a table, in real kernels. A stored point has passed
the answer check."""

import json
import re
import shutil

import pytest

from kbench.engines.qemu import Icount
from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.host import paths
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.workloads import registry
from kbench.workloads.functions import Function
from running import ROOT, first_job, kbench, measured, rows, run_scenario, value

pytestmark = pytest.mark.usefixtures("uml")


def metrics(record):
    return {value.metric: value.value for value in record.values}


def test_every_function_answers_rightly_among_awkward_routes(tmp_path):
    awkward = "0.0.0.0/0 127.0.0.0/8 224.0.0.0/4 198.51.100.0/24 ::/0 fe80::/64 2001:db8::/32"
    table = kbench("routes", "list", "levels", "--size", 500).stdout + awkward.replace(" ", "\n")
    (tmp_path / "table.txt").write_text(table + "\n")
    folder = run_scenario(tmp_path, 'routes = "table.txt"\nfunction = "all"\nrules = [0, 3]')
    found = [row["function"] for row in rows(folder, metric="lookup", params="rules=3")]
    assert found == [
        *("fib_lookup", "ip_route_output_flow", "ip_route_input_noref"),
        *("fib6_lookup", "ip6_route_output_flags", "ip6_route_input_lookup"),
    ]
    assert all(float(row["value"]) > 0 for row in rows(folder, metric="lookup"))


def test_misses_are_misses_at_every_level(tmp_path):
    folder = run_scenario(tmp_path, 'sizes = 500\nfunction = "all"\npattern = "miss"')
    assert len(rows(folder, metric="lookup", pattern="miss")) == 6


def test_ecmp_lookups_reach_every_path_but_a_bare_lookup_picks_none(tmp_path):
    text = 'sizes = 200\nfunction = "all"\npaths = [2, 64]\nobjects = [false, true]'
    found = rows(run_scenario(tmp_path, text), metric="paths_reached")
    assert len(found) == 2 * 2 * 6
    for row in found:
        bare = row["function"] in ("fib_lookup", "fib6_lookup")
        assert float(row["value"]) == (1 if bare else int(row["params"].rpartition("=")[2])), row


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize("by", ["iif", "l3mdev"])
def test_a_packet_finds_its_own_vrf_and_another_fails_the_check(tmp_path, uml, family, by):
    text = f'family = "{family}"\nsizes = 100\nvrfs = 3\nin_vrf = true\nvrf_by = "{by}"\n'
    job = first_job(tmp_path, text + "samples = 100", Uml())
    assert metrics(measured(job, uml))["nodes"] > 30
    (tmp_path / "job.json").write_text(
        (tmp_path / "job.json").read_text().replace('"in1002"', '"in1001"')
    )
    with pytest.raises(LabError, match="wrong answers"):
        measured(job, uml)


def test_a_source_finds_its_own_route_and_another_fails_the_check(tmp_path, uml):
    job = first_job(tmp_path, 'family = "ipv6"\nsizes = 100\nsources = 4\nsamples = 100', Uml())
    assert metrics(measured(job, uml))["nodes"] > 100 * (2 + 4)
    (tmp_path / "job.json").write_text(
        (tmp_path / "job.json").read_text().replace("ffff:3::1", "ffff:2::1")
    )
    with pytest.raises(LabError, match="wrong answers"):
        measured(job, uml)


def test_exceptions_cost_memory_once_and_not_for_each_cpu(tmp_path):
    folder = run_scenario(tmp_path, 'family = "ipv6"\nsizes = 1000\nexceptions = [0, 20_000]')
    none, many = (
        {
            name: value(folder, name, params=f"exceptions={n}")
            for name in ("memory", "per_cpu_memory")
        }
        for n in (0, 20_000)
    )
    assert many["memory"] - none["memory"] > 20_000 * 200
    assert many["per_cpu_memory"] == pytest.approx(none["per_cpu_memory"], rel=0.25)


def test_exceptions_that_the_kernel_drops_fail_the_point(tmp_path, uml):
    job = first_job(tmp_path, 'family = "ipv6"\nsizes = 1\nexceptions = 30_000', Uml())
    with pytest.raises(LabError, match="of the 30,000 exceptions"):
        measured(job, uml)


@pytest.mark.slow
def test_a_tables_life_has_its_steps_and_its_tenths_add_up(tmp_path):
    kbench("run", "life", "--engine", "uml", "--sizes", "10000", "--plot", "-o", tmp_path)
    points = {(row["family"], row["params"]) for row in rows(tmp_path)}
    assert len(points) == 4
    for family, params in points:
        found = {r["metric"]: r["value"] for r in rows(tmp_path, family=family, params=params)}
        tenths = sum(float(found[f"insert_tenth_{n}"]) for n in range(1, 11))
        assert tenths == pytest.approx(float(found["insert"]), abs=1e-5)
        assert min(float(found["dump"]), float(found["delete"])) > 0
    assert {path.stem for path in tmp_path.glob("plots/*.svg")} == {
        f"ipv{v}-{name}" for v in "46" for name in ("life", "life-tenths", "replace")
    }


def test_shuffling_changes_the_order_alone(tmp_path):
    def messages(order):
        first_job(tmp_path, f'family = "ipv4"\nsizes = 500\norder = "{order}"', Uml())
        packed = (tmp_path / "routes").read_bytes()
        return [
            packed[n : n + len(packed) // 500] for n in range(0, len(packed), len(packed) // 500)
        ]

    ordered, shuffled = messages("sorted"), messages("shuffled")
    assert ordered != shuffled
    assert sorted(ordered) == sorted(shuffled)


@pytest.mark.slow
def test_each_rule_costs_the_same_instructions_and_vrfs_cost_none(x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 50\n[[case]]\nrules = [0, 1, 11, 21]\n'
    text += '[[case]]\nvrfs = [1, 11]\nin_vrf = true\nvrf_by = ["iif", "l3mdev"]'
    text += '\n[[case]]\nvrfs = [1, 11]\nin_vrf = true\nvrf_by = "iif"\nrules = 1'
    folder = run_scenario(tmp_path, text, "--engine", "icount")
    cost = {row["params"]: float(row["value"]) for row in rows(folder, metric="lookup")}
    each = (cost["rules=11"] - cost["rules=1"]) / 10
    assert each > 3
    assert cost["rules=21"] - cost["rules=11"] == pytest.approx(10 * each, abs=1)
    assert cost["rules=1"] - cost["rules=0"] > 3 * each

    def ten_more(params):
        return cost[f"in_vrf=yes {params} vrfs=11"] - cost[f"in_vrf=yes {params} vrfs=1"]

    assert ten_more("vrf_by=iif") > 30
    assert ten_more("rules=1 vrf_by=iif") == pytest.approx(ten_more("vrf_by=iif"), abs=1)
    assert abs(ten_more("vrf_by=l3mdev")) < 10


@pytest.mark.parametrize(
    ("family", "text", "expected"),
    [("ipv6", "readers = 1", "lookup_reader_1"), ("ipv4", "churn = 20_000", "lookup_p999")],
)
def test_cores_and_churn_answer_rightly_on_emulated_smp(x86, tmp_path, family, text, expected):
    """The command refuses churn here, where CPUs take turns. `make test-all` has real ones."""
    job = first_job(tmp_path, f'family = "{family}"\nsizes = 200\n{text}', Icount(), cpus=2)
    record = measured(job, x86)
    assert metrics(record)[expected] > 0
    assert record.answers_checked > 95_000
    assert {value.unit for value in record.values} == {"instructions", "count", "bytes", "points"}


@pytest.mark.slow
def test_the_manuals_example_runs_as_written_and_ends_with_its_total(tmp_path):
    page = (ROOT / "docs/scenarios.md").read_text()
    text, command = re.search(r"```toml\n(.*?)```.*?```sh\nkbench (.*?)\n", page, re.S).groups()
    (tmp_path / "edge.toml").write_text(text)
    last = " ".join(kbench(*command.split(), cwd=tmp_path).stdout.split("\n\n")[-1].split())
    (folder,) = tmp_path.glob("results/*")
    found = rows(folder, metric="memory")
    assert [(row["routes"], "vrfs=8" in row["params"]) for row in found] == [
        ("1042325", True),
        ("246175", True),
    ]
    total = sum(float(row["value"]) for row in found) / 2**20
    assert last.startswith(f"Total memory of edge (synthetic): {total:.1f} MiB")
    assert "for 1,042,325 IPv4 routes" in last
    assert json.loads((folder / "manifest.json").read_text())["own_scenarios"] == ["edge"]


@pytest.mark.build_tree
def test_a_new_function_needs_one_c_file_and_one_row(tmp_path, monkeypatch):
    source = shutil.copytree(paths.MODULE_SOURCE, tmp_path / "source")
    added = """static const struct kb_function added[] = {
        { .name = "added", .level = KB_TABLE, .time = time_table, .answer = answer_table },
        { .name = "absent", .level = KB_TABLE, .unavailable = "no such symbol" },
    };
    static const struct kb_function *const functions[] = KB_FUNCTIONS(added, added + 1, """
    text = (source / "ipv4.c").read_text()
    start = "static const struct kb_function *const functions[] =\n\tKB_FUNCTIONS("
    assert start in text
    (source / "ipv4.c").write_text(text.replace(start, added))
    monkeypatch.setattr(paths, "MODULE_SOURCE", source)
    declared = [Function(name, "table", "ipv4") for name in ("added", "absent")]
    monkeypatch.setattr(registry, "FUNCTIONS", (*registry.FUNCTIONS, *declared))
    job = first_job(
        tmp_path,
        'family = "ipv4"\nsizes = 100\ngenerator = "hosts_in_four_subnets"',
        Uml(),
        functions="added,absent",
    )
    kernel = Build(Spec(), "um").kernel()
    try:
        record = measured(job, kernel)
    finally:
        kernel.module.unlink()
    added, absent = (value for value in record.values if value.metric == "lookup")
    assert (added.function, added.hits, added.misses) == ("added", 100_000, 0)
    assert (absent.value, absent.reason) == (None, "no such symbol")
