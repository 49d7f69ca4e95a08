"""The oldest and the newest kernel, and a distribution's own."""

import shutil
from pathlib import Path

import pytest

from kbench.kernel import ready, sources, spec
from kbench.kernel.build import Build
from running import kbench, rows, run_scenario

pytestmark = pytest.mark.slow

OLDEST, *_, NEWEST = sources.history()
SMALL = ["ipv4-full", "ipv6-full", "--sizes", "5000"]


@pytest.mark.parametrize("source", [OLDEST, NEWEST])
@pytest.mark.parametrize(("engine", "arch"), [("uml", "um"), ("icount", "x86_64")])
def test_the_module_builds_cleanly_and_answers_rightly(tmp_path, source, engine, arch):
    kernel = Build(spec.parse(source), arch).kernel(with_headers=True)
    kernel.module.unlink()  # so that it is compiled again, and its warnings show
    shutil.rmtree(kernel.headers / "kbench-module", ignore_errors=True)
    options = ["--function", "all", "--kernel", source, "--engine", engine, "-o", tmp_path]
    done = kbench("run", *SMALL, *options)
    assert "building the module" not in done.stderr
    found = rows(tmp_path, metric="lookup")
    lacking = [row["function"] for row in found if not row["value"]]
    assert (len(found), lacking) == (6, ["fib6_lookup"] if source == NEWEST else [])
    assert ("exports it only with CONFIG_NFT_FIB_IPV6=m" in done.stderr) == bool(lacking)


@pytest.mark.parametrize("source", [OLDEST, NEWEST])
def test_what_stands_around_a_table_is_built_and_answers_rightly(tmp_path, source):
    text = """
        sizes = 300
        function = "all"
        case = [
            { rules = 3 },
            { paths = 4, objects = [false, true] },
            { vrfs = 2, in_vrf = true, rules = 2, vrf_by = ["iif", "l3mdev"] },
        ]
    """
    folder = run_scenario(tmp_path, text, "--kernel", source)
    assert len(rows(folder, metric="memory")) == 10
    (tmp_path / "six").mkdir()
    text = 'family = "ipv6"\nsizes = 300\ncase = [{ sources = 2 }, { exceptions = 2000 }]'
    assert len(rows(run_scenario(tmp_path / "six", text, "--kernel", source), metric="memory")) == 2


def test_a_distributions_kernel_is_measured_from_its_headers(tmp_path):
    releases = [path.parent.name for path in ready.MODULES.glob("*/build") if path.exists()]
    releases = [name for name in releases if Path(f"/boot/vmlinuz-{name}").exists()]
    if not (releases := [name for name in releases if "cloud" not in name]):
        pytest.skip("no kernel is installed with its headers")
    kbench(
        "run", *SMALL, "--kernel", f"installed:{releases[0]}", "--engine", "icount", "-o", tmp_path
    )
    assert [row["kernel"] for row in rows(tmp_path, metric="lookup")] == [releases[0]] * 2
