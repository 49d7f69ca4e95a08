"""--cluster, on a Dask scheduler and workers that the tests start on loopback."""

import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import distributed
import pytest

import planted
from kbench.engines.choose import choose
from kbench.host import paths, process
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.routes.addresses import IPV6
from kbench.run import choice, plan
from kbench.run.cluster import bundle, task
from running import as_root_in_own_mounts, kbench, rows

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, file = folder, folder / "scheduler.json"
        self._start(
            "scheduler", [DASK, "scheduler", *LOOPBACK, "--port=0", "--scheduler-file", file]
        )
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = self.enter_context(distributed.Client(self.address, set_as_default=False))

    def _start(self, name, words, **env):
        (scratch := self.folder / name / "tmp").mkdir(parents=True, exist_ok=True)
        log = self.enter_context((self.folder / name / "log").open("w"))
        env = os.environ | {"TMPDIR": str(scratch)} | env
        return self.enter_context(process.group(words, env=env, stdout=log, stderr=log))

    def worker(self, name, *wrapper, **env):
        """Its cache is empty, unless `env` names another."""
        count = len(self.client.nthreads())
        words = [DASK, "worker", self.address, *LOOPBACK, "--no-nanny", "--nthreads=1"]
        env = {"KBENCH_CACHE": str(self.folder / name / "cache")} | env
        started = self._start(name, [*wrapper, *words, "--name", name], **env)
        self.client.wait_for_workers(count + 1, 120)
        return started

    def scratch(self, name):
        return list((self.folder / name / "tmp").glob("kbench-*"))


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as started:
        yield started


def test_a_plan_and_its_files_arrive_as_they_left(tmp_path):
    (file := tmp_path / "mine.toml").write_text('family = "ipv6"\nsizes = [10]\n')
    box, planned = bundle.Bundle(), plan.plan(plan.Options([str(file)]), "quick")
    packed = box.pack(planned)
    file.unlink()
    box.open(tmp_path / "far")
    (point,) = bundle.unpack(packed, tmp_path / "far").points
    assert point.scenario.family is IPV6
    assert (point.scenario.file.name, point.scenario.file.is_file()) == ("mine.toml", True)
    assert point.routes(1).digest() == planned.points[0].routes(1).digest()


def test_kbenchs_own_points_do_not_arrive_as_the_users(tmp_path):
    box = bundle.Bundle()
    offered = choice.offered(choose("icount").parallelism([Spec()]))
    points = bundle.unpack(box.pack(offered), tmp_path).points
    assert any(point.scripts for point in points)
    assert [point for point in points if choice.is_users(point) or point.foreign_input] == []
    assert box.files == {}


def test_times_are_not_taken_on_a_cluster():
    done = kbench("run", "--engine", "uml", "--cluster", "tcp://127.0.0.1:1", status=2)
    assert "cannot be compared across machines" in done.stderr


def test_a_worker_with_other_tools_is_refused_by_name(cluster, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name in ("gcc", "qemu-system-x86_64"):
        (tools / name).write_text(f"#!/bin/sh\necho {name} 99\n")
        (tools / name).chmod(0o755)
    cluster.worker("usual")
    cluster.worker("odd", PATH=f"{tools}:{os.environ['PATH']}")
    printed = kbench("run", "--cluster", cluster.address, "-o", tmp_path / "run", status=3).stderr
    assert "the worker odd is refused: its QEMU is qemu-system-x86_64 99" in printed
    assert "its gcc is gcc 99" in printed
    assert not (tmp_path / "run").exists()


@pytest.mark.build_tree
def test_a_built_kernel_is_sent_to_a_worker_and_counts_as_here(cluster, built_with_o, tmp_path):
    folder = built_with_o("x86_64")
    asked = ["run", "ipv6-128", "--sizes=10", "--repeat=2"]
    asked += ["--kernel", f"built:{folder},origin=the tests"]
    cluster.worker("only")
    first = kbench(*asked, "--cluster", cluster.address, "-o", tmp_path / "far").stderr
    assert "on only: Round 2 of 2 is done" in first
    kbench(*asked, "--engine=icount", "-o", tmp_path / "near")
    assert rows(tmp_path / "far", metric="lookup") == rows(tmp_path / "near", metric="lookup") != []
    (kernel,) = json.loads((tmp_path / "far/manifest.json").read_text())["kernels"]
    assert (kernel["commit"], "console=ttyS0" in kernel["cmdline"]) == ("the tests", True)
    assert cluster.scratch("only") == []
    again = kbench(*asked, "--cluster", cluster.address, "-o", tmp_path / "far").stderr
    assert "Resuming" in again
    assert "on only: Round" not in again


@pytest.mark.slow
@pytest.mark.build_tree
def test_a_patch_that_never_ran_is_not_judged_on_a_cluster_either(cluster, tmp_path):
    moved = planted.patch(tmp_path / "moved", (planted.NEW_SOCKET, planted.nops(5003)))
    asked = ["run", "ipv4-32", "--sizes=10", "--kernel", "label=base", "--kernel", moved]
    cluster.worker("only", KBENCH_CACHE=str(paths.cache()))
    for _ in ("run", "resume"):
        kbench(*asked, "--cluster", cluster.address, "-o", tmp_path / "run", timeout=3000)
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=3).stdout)
    assert found["conclusion"] == "Not judged: none of the changed code ran."
    assert len(json.loads((tmp_path / "run/manifest.json").read_text())["code"]) == 1


@pytest.mark.slow
@pytest.mark.build_tree
def test_check_on_a_cluster_finds_the_planted_line(cluster, tmp_path):
    planted.patch(patch := tmp_path / "forward.patch", (planted.IP_FORWARD, planted.nops(40)))
    cluster.worker("only", KBENCH_CACHE=str(paths.cache()))
    words = ["check", patch, "--kernel", "debian:6.12", "--cluster", cluster.address]
    printed = kbench(*words, "-o", tmp_path / "run", status=1, timeout=3000).stdout
    assert "\n  time " in printed
    assert "ip_forward()  +40.0" in printed
    assert "10 rules" not in (tmp_path / "run/points.jsonl").read_text()


def test_a_base_that_cannot_be_had_gives_way_to_the_next(x86):
    specs = Spec(label="new"), Spec(label="lost", cc="no-such-cc"), Spec(label="base")
    new, *bases = (task.Task(spec, "icount", rounds=1, drop_tree=False) for spec in specs)
    report = task.compare(task.Comparison(new, bases))
    assert (report.error, report.code.base, report.code.kernel) == (None, "base", "new")


def apart(folder, tree):
    """A command's start. What follows has a private copy of the cache, with no kernel in it.

    The build trees stay, to spare two whole builds. The user's tree is hidden.
    """
    cache = paths.cache()
    layers = f"lowerdir={cache},upperdir={folder}/upper,workdir={folder}/work"
    script = f"""set -e
        mkdir -p {folder}/upper {folder}/work
        mount -t overlay -o {layers} own {cache}
        mount -t tmpfs none {tree}
        rm -rf {cache}/kernels {cache}/counts {cache}/locks
        exec "$@" """
    return [
        "unshare",
        "--mount",
        *(["--map-root-user"] if os.geteuid() else []),
        "sh",
        "-c",
        script,
        "sh",
    ]


@pytest.mark.slow
@pytest.mark.build_tree
def test_a_series_outlives_a_worker_and_gives_the_table_of_one_machine(cluster, history, tmp_path):
    as_root_in_own_mounts("true")
    tree, commits = history
    Build(Spec(f"{tree}@{commits[2]}"), "x86_64").kernel(with_headers=True)
    asked = ["compare", "--series", f"{commits[2]}..{commits[6]}", "ipv4-32", "--sizes=1000"]
    options = {"cwd": tree, "status": 1, "timeout": 3000}
    workers = {
        name: cluster.worker(name, *apart(tmp_path / name, tree), KBENCH_CACHE=str(paths.cache()))
        for name in ("doomed", "lasting")
    }
    with ThreadPoolExecutor() as pool:
        far = pool.submit(
            kbench, *asked, "--cluster", cluster.address, "-o", tmp_path / "far", **options
        )
        wait_for(lambda: far.done() or list((tmp_path / "doomed/tmp").glob("*/console.log")), 1500)
        workers["doomed"].send_signal(signal.SIGKILL)  # in the middle of a boot
        far = far.result()
    assert workers["doomed"].wait() == -signal.SIGKILL
    assert cluster.scratch("doomed") == cluster.scratch("lasting") == []
    assert all(list((tmp_path / name / "upper/kernels").iterdir()) for name in workers)
    cluster.close()

    near = kbench(*asked, "-o", tmp_path / "near", **options)
    print(far.stdout)
    assert f"Worse from {commits[6][:12]}" in near.stdout
    assert f"{commits[4][:12]} does not build" in " ".join(near.stdout.split())
    assert far.stdout == near.stdout
    assert "fib_table_lookup()  +20.0" in far.stdout
    assert rows(tmp_path / "far", metric="lookup") == rows(tmp_path / "near", metric="lookup")
