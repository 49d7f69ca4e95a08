"""What a writer can choose in `kbench plot`, and the data beside each graph."""

import csv
import itertools

import matplotlib.colors
import matplotlib.image
import numpy as np
import pytest

from kbench_plot import theme
from running import ROOT, kbench, rows, svg_texts

RUN = ROOT / "tests/runs/full"
# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])


def plot(folder, *options, status=0):
    return kbench("plot", RUN, "-o", folder, *options, status=status)


def test_graphs_series_size_format_and_style_are_chosen_and_the_data_lies_beside(tmp_path):
    options = ["--graph", "IPv4-lookup,*4-ecmp", "--series", "ipv4-32, nexthops,density=0.1"]
    plot(tmp_path, *options, "--format", "pdf,png,svg", "--size", "6x4", "--style", "dark")
    assert {path.name for path in tmp_path.iterdir()} == {
        f"ipv4-{name}.{form}"
        for name in ("lookup", "ecmp")
        for form in ("pdf", "png", "svg", "csv")
    }
    assert (tmp_path / "ipv4-lookup.pdf").read_bytes().startswith(b"%PDF")
    picture = matplotlib.image.imread(tmp_path / "ipv4-lookup.png")
    assert (picture.shape[1], picture[0, 0, :3].max() < 0.2) == (900, True)
    texts = svg_texts(tmp_path / "ipv4-lookup.svg")
    assert any("/32s" in text for text in texts)
    assert not any("full view" in text for text in texts)

    def data(name):
        with (tmp_path / f"ipv4-{name}.csv").open() as file:
            return [row for row in csv.DictReader(file) if row["metric"] == "lookup"]

    stored = rows(RUN, metric="lookup", scenario="ipv4-32", params="density=0.1")
    assert (
        [(r["density"], r["routes"], r["value"]) for r in data("lookup")]
        == [("0.1", r["routes"], r["value"]) for r in stored]
        != []
    )
    assert {(row["objects"], row["paths"]) for row in data("ecmp")} >= {
        ("True", "2"),
        ("False", "64"),
    }


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--graph", "ipv4-lokup", "'ipv4-lookup'"),
        ("--series", "ipv4-33", "'ipv4-32'"),
        ("--series", "ipv6,ipv4-32", "no figure is of all of"),
        ("--format", "jpeg", "pdf"),
        ("--size", "800x600", "in inches"),
        ("--style", "drak", "'dark'"),
        ("--style", ROOT / ".ci/run", "no matplotlib style"),
    ],
)
def test_a_wrong_choice_is_named_and_nothing_is_written(tmp_path, option, text, cause):
    assert cause in plot(tmp_path / "out", option, text, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_style_of_matplotlibs_or_a_file_gives_the_colours_but_cannot_make_text_code(tmp_path):
    (tmp_path / "mine").write_text("axes.prop_cycle: cycler(color=['123456'])\ntext.usetex: True")
    with theme.applied(str(tmp_path / "mine")):
        assert (theme.colour(3), matplotlib.rcParams["text.usetex"]) == ("#123456", False)
    with theme.applied("GGplot"):
        assert theme.colour(0) == "#e24a33"


def least_distance(colours, vision):
    """In CIELAB."""
    rgb = np.array([matplotlib.colors.to_rgb(colour) for colour in colours])
    seen = (rgb**2.2 @ np.transpose(VISIONS[vision])).clip(0.001, 1)
    x, y, z = np.cbrt(seen @ TO_XYZ.T).T
    places = np.c_[116 * y, 500 * (x - y), 200 * (y - z)]
    return min(np.linalg.norm(a - b) for a, b in itertools.combinations(places, 2))


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("style", theme.KBENCH_STYLES)
def test_colour_blind_readers_can_tell_the_colours_apart(style, vision):
    with theme.applied(style):
        colours = [*map(theme.colour, range(5)), matplotlib.rcParams["axes.facecolor"]]
    assert least_distance(colours, vision) > 15
    assert least_distance(["#2ca02c", "#d62728"], "deuteranopia") < 15  # matplotlib's own fail
