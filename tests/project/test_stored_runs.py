"""The stored runs: those that the manual quotes, and those that earlier releases wrote."""

import json
import re
from xml.etree import ElementTree

import pytest

from invented import plottable
from kbench.results import store, summary
from kbench_plot import draw
from running import ROOT, rows

REFERENCE = ROOT / "results/reference"
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
SHOWN = {
    (page.parent / link).resolve()
    for page in PAGES
    for link in re.findall(r"!\[.*?\]\((.*?)\)", page.read_text())
}


@pytest.mark.parametrize(
    "manifest",
    sorted([*REFERENCE.rglob("manifest.json"), *ROOT.glob("tests/runs/**/manifest.json")]),
    ids=lambda path: str(path.parent.relative_to(ROOT)),
)
def test_a_stored_run_opens_whole(manifest):
    points = map(json.loads, manifest.with_name("points.jsonl").read_text().splitlines())
    stored = sum(len(point["values"]) for point in points)
    # A timed share is a field of its lookup, and no stored value of its own.
    shown = [row for row in rows(manifest.parent) if not row["metric"].endswith("_timed_share")]
    assert sum(int(row["boots"]) for row in shown) == stored > 0


@pytest.mark.parametrize(
    "folder",
    sorted(manifest.parent for manifest in REFERENCE.rglob("manifest.json")),
    ids=lambda folder: folder.name,
)
def test_every_stored_time_that_is_drawn_has_three_boots(folder):
    """A profile draws only shares of its samples, and a tree only its shape."""
    run = store.read(folder)
    times = [row for row in summary.rows(run) if row.unit == "ns" and row.metric != "control"]
    if run.manifest.kind not in ("profile", "tree"):
        assert bool(times) == (run.manifest.engine.unit == "ns")
        assert all(row.boots >= 3 for row in times)


def essence(svg):
    """Its words, its colours and the digest of its data. The rest varies with matplotlib."""
    root = ElementTree.fromstring(svg)
    words = sorted(text.text for text in root.iterfind(".//{*}text"))
    return root.findtext(".//{*}identifier"), words, set(re.findall(rb"#[0-9a-f]{6}\b", svg))


@pytest.mark.parametrize("file", sorted(SHOWN), ids=lambda path: f"{path.parts[-3]}/{path.stem}")
def test_a_graph_that_the_manual_shows_is_up_to_date(file):
    folders = [file.parent.parent]
    if folders[0].name == "history":
        folders = [REFERENCE / "history-articles", REFERENCE / "history-icount"]
    runs = [plottable(store.read(folder)) for folder in folders]
    drawn = next(one.render("svg") for _, one in draw.drawings(runs) if one.name == file.stem)
    assert (b"shading: MAD" in drawn) <= (b"PolyCollection" in drawn)
    assert essence(file.read_bytes()) == essence(drawn), "Run `make figures`."
