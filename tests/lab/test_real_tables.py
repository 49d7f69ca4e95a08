"""Real full views in a real kernel, and the model beside them."""

import json

import pytest

from running import kbench, rows, value

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("uml")]

RIS, ROUTEVIEWS = "ris-2026.txt.gz", "routeviews-2015.dat.gz"
# Measured apart from kbench on 6.12: prefixes, depths, nodes and KiB; IPv6 prefixes and nodes.
SHAPES = {
    RIS: (1_042_325, 2.20, 4, 158_903, 125_418, 246_175, 464_816),
    ROUTEVIEWS: (606_138, 2.27, 7, 120_568, 75_082, 27_693, 52_965),
}
RUN = ["run", "--engine", "uml"]


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    tables = [word for name in SHAPES for word in ("--routes", shared / "tables" / name)]
    kbench(*RUN, "ipv4-full", "ipv6-full", *tables, "--sizes", "all", "-o", folder)
    return folder


def _metrics(folder, **columns):
    found = rows(folder, **columns)
    return {"routes": int(found[0]["routes"])} | {
        r["metric"]: float(r["value"] or 0) for r in found
    }


@pytest.mark.parametrize("table", SHAPES)
def test_a_whole_table_has_its_reference_shape(real, table):
    v4, v6 = (_metrics(real, table=table, family=family) for family in ("ipv4", "ipv6"))
    assert (v4["routes"], v6["routes"]) == (SHAPES[table][0], SHAPES[table][5])
    found = [v4[m] for m in ("routes", "depth_avg", "depth_max", "nodes")]
    found += [v4["trie_size"] / 1024, v6["routes"], v6["nodes"]]
    assert found == pytest.approx(SHAPES[table], rel=0.01)


def test_memory_is_what_meminfo_lost(real):
    points = map(json.loads, (real / "points.jsonl").read_text().splitlines())
    totals = [v for p in points if p["table"] == RIS for v in p["values"] if "meminfo" in v]
    assert len(totals) == 4
    for total in totals:
        assert total["value"] == pytest.approx(total["meminfo"], rel=0.05)


@pytest.fixture(scope="module")
def modelled(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for family, column in (("ipv4", 0), ("ipv6", 5)):
        sizes = ",".join(str(shape[column]) for shape in SHAPES.values())
        kbench(*RUN, f"{family}-full", "--sizes", sizes, "-o", folder / family)
    return folder


@pytest.mark.parametrize("table", SHAPES)
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize(
    ("metric", "tolerance"), [("depth_avg", 0.05), ("memory", 0.05), ("nodes", 0.15)]
)
def test_the_model_resembles_a_real_table(
    request, real, modelled, table, family, metric, tolerance
):
    if (table, family, metric) == (ROUTEVIEWS, "ipv4", "depth_avg"):
        request.applymarker(pytest.mark.xfail(strict=True, reason="5.3% off: see docs/routes.md"))
    theirs = _metrics(real, table=table, family=family)
    ours = value(modelled / family, metric, routes=str(theirs["routes"]))
    assert ours == pytest.approx(theirs[metric], rel=tolerance)


def test_an_mrt_dump_is_measured_whole(shared, tmp_path):
    dump = shared / "samples/bview.20020722.2337.gz"
    kbench(*RUN, "ipv4-full", "--routes", dump, "--sizes", "all", "-o", tmp_path)
    assert [(r["table"], r["routes"]) for r in rows(tmp_path, metric="lookup")] == [
        (dump.name, "112988")
    ]


def test_the_2026_table_answers_rightly_under_every_pattern(shared, tmp_path):
    table = shared / "tables" / RIS
    prefixes = kbench("routes", "list", table, "--size", "20000").stdout.split()
    (tmp_path / "trace").write_text("".join(prefix.split("/")[0] + "\n" for prefix in prefixes))
    patterns = f"scan,random,zipf,repeat,dependent,miss,trace:{tmp_path}/trace"
    args = ["--routes", table, "--sizes", "all", "--pattern", patterns, "-o", tmp_path / "run"]
    kbench(*RUN, "ipv4-full", "ipv6-full", *args)
    assert len(rows(tmp_path / "run", metric="lookup")) == 14
