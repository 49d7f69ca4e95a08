"""kbench replaces the files that it made, and no others."""

import shutil

import pytest

import invented
from kbench.cli import results
from kbench.engines.uml import Uml
from kbench.errors import InputError
from kbench.kernel.spec import Spec
from kbench.results import store
from kbench.run import plan, runner
from kbench.run.harness import Harness
from kbench.run.request import Request
from running import ROOT, kbench

MINE = "my own work"


def _request(folder):
    planned = plan.plan(plan.Options(["ipv4-32"], sizes="1"), "quick")
    return Request(planned, Harness(Uml()), [Spec()], output=folder)


def _open(folder):
    request = _request(folder)
    with runner.opened(request, runner.require_ready(request)):
        pass


def test_a_run_in_a_kernel_tree_leaves_its_files_and_hides_only_a_folder_of_its_own(tmp_path):
    for name in ("Kbuild", "Kconfig", "Makefile", "net/Kconfig", ".gitignore", ".lock"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(MINE)
    for folder in (tmp_path, tmp_path / "net", tmp_path / "new"):
        _open(folder)
    assert [(tmp_path / name).read_text() for name in (".gitignore", ".lock")] == [MINE] * 2
    assert not (tmp_path / "net/.gitignore").exists()
    assert (tmp_path / "new/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("name", [store.MANIFEST, store.POINTS])
def test_a_run_refuses_a_folder_with_another_programs_file(tmp_path, name):
    (tmp_path / name).write_text(MINE)
    with pytest.raises(InputError, match=name):
        _open(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [MINE]


@pytest.mark.parametrize("name", ["ipv4-lookup", "ipv4-tree"])
@pytest.mark.lengthy
def test_a_graph_replaces_only_a_graph_of_kbench(tmp_path, name):
    run = shutil.copytree(ROOT / "tests/runs/trees", tmp_path / "run")
    if name == "ipv4-lookup":
        invented.stored(run, {"a": [[100], [200], [300]]})
    for _ in range(2):
        results.plot([run], name, forms="svg,png,pdf")
    files = sorted((run / "plots").iterdir())
    assert len(files) == 4
    for file in files:
        drawn = file.read_bytes()
        file.write_text(MINE)
        with pytest.raises(InputError, match="kbench did not make it"):
            results.plot([run], name, forms="svg,png,pdf")
        assert file.read_text() == MINE
        file.write_bytes(drawn)


def test_the_report_replaces_only_a_report(tmp_path):
    invented.stored(tmp_path, {"a": [[100]]})
    for _ in range(2):
        results.report([tmp_path])
    (tmp_path / "report.html").write_text(MINE)
    assert "kbench did not make it" in kbench("report", tmp_path, status=2).stderr
    assert (tmp_path / "report.html").read_text() == MINE


@pytest.mark.lengthy
def test_an_export_replaces_only_a_list_of_kbench(tmp_path):
    for size in (1, 2):
        kbench("routes", "export", tmp_path, "--size", size)
    (file := tmp_path / "ipv4-full-synthetic.txt").write_text(f"# {MINE}\n10.0.0.0/8\n")
    kbench("routes", "export", tmp_path, "--size", 1, status=2)
    assert MINE in file.read_text()


def test_pruning_spares_the_users_files_in_the_caches_folder(own_cache):
    mine = ["models/mine.bin", "downloads/linux-notes.txt", "trees/oak", "tables/ris-notes"]
    kbenchs = ["models/ipv4-0123456789abcdef.npz", "downloads/linux-6.12.5.tar.xz"]
    kbenchs += ["tables/rrc00-bview.20260101.0000.gz"]
    for name in mine + kbenchs:
        (own_cache / name).parent.mkdir(parents=True, exist_ok=True)
        (own_cache / name).write_text(MINE)
    kbench("cache", "prune", "--all")
    assert [name for name in mine + kbenchs if (own_cache / name).exists()] == mine
