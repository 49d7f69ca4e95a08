"""A figure is of what its label says: its destinations, its tools, and time that really passed."""

import os
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest

import invented
import judged
import planted
from kbench.engines.uml import Uml
from kbench.errors import InputError
from kbench.host import process
from kbench.judge import compare
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.protocol import RUNNING
from kbench.report.wording import findings
from kbench.results import store, summary
from kbench.routes import lpm, patterns
from kbench.routes.readers import read
from kbench.run import fingerprint, plan, runner
from kbench.run.harness import Harness
from kbench.run.request import Request
from kbench.scenarios import catalogue
from running import KBENCH, kbench, rows, svg_caption, svg_texts


def _traced(folder, routed, status=0):
    (folder / "table.txt").write_text("10.0.0.0/8\n")
    hits = [f"10.0.{n >> 8}.{n & 255}" for n in range(routed)]
    (folder / "trace").write_text("\n".join(hits + ["192.0.2.1"] * 100_000))
    options = ["--routes", folder / "table.txt", "--pattern", f"trace:{folder}/trace", "--plot"]
    options += ["--sizes", "all", "--engine", "uml", "-o", folder / "run"]
    return kbench("run", "ipv4-full", *options, status=status)


def test_a_handful_of_routed_addresses_gives_no_figure(uml, tmp_path):
    done = _traced(tmp_path, 1, status=3)
    assert "only 1 of its 100,001 destinations can be timed" in done.stderr
    assert [row["value"] for row in rows(tmp_path / "run", metric="lookup")] == [""]


def test_every_output_states_the_share_that_was_timed(uml, tmp_path):
    done, run = _traced(tmp_path, 25_000), tmp_path / "run"
    words = "Only 20% of the destinations of trace:trace were timed: 25,000 of 125,000."
    assert f"{words} The rest have no route" in " ".join(done.stdout.split())
    assert [row["value"] for row in rows(run, metric="lookup_timed_share")] == ["20.0"]
    (graph, *_) = (f for f in run.glob("plots/*.csv") if ",lookup," in f.read_text())
    assert ",lookup_timed_share,20.0," in graph.read_text()
    assert words in svg_caption(graph.with_suffix(".svg"))
    assert "20% of the destinations timed" in " ".join(svg_texts(graph.with_suffix(".svg")))
    kbench("report", run)
    assert words in (run / "report.html").read_text()
    comparison = compare.between(store.read(run), store.read(run), 0.01)
    assert words in " ".join(judged.text(comparison).split())
    assert judged.as_json(comparison)["changes"][0]["timed_share"] == 0.2


def test_a_trace_of_an_earlier_release_has_its_share_too():
    def edit(point):
        point["values"][0] |= {"pattern": "trace:t", "hits": 1, "misses": 100_000}

    (sentence,) = findings.sentences(summary.rows(invented.run({"a": [[26]]}, edit=edit)))
    assert sentence == "Only 0.001% of the destinations of trace:t were timed: 1 of 100,001."


@pytest.mark.parametrize(
    ("name", "covering"),
    [
        ("ipv4-full", "0.0.0.0/0"),
        ("ipv4-full", "0.0.0.0/1 128.0.0.0/1"),
        ("ipv6-full", "::/0"),
        ("ipv6-full", "2000::/3 fc00::/7"),
    ],
)
def test_a_scan_passes_over_a_default_route_and_its_parts(tmp_path, name, covering):
    (of,) = catalogue.named(name)
    plain = catalogue.synthetic(of, 1000, 1)
    (tmp_path / "wide").write_text(covering.replace(" ", "\n"))
    wide = read.table(str(tmp_path / "wide")).routes[of.family.name]
    scan = patterns.pattern("scan").within(of.scan_range)
    swept = scan.destinations((plain + wide).distinct(), 1)
    assert len(swept) > 0
    assert np.array_equal(swept, scan.destinations(plain, 1))
    matches = lpm.match(wide, scan.destinations(wide, 1))
    assert len(matches) > 0
    assert lpm.MISS not in matches


def test_a_failover_is_not_said_to_take_less_than_a_boot_did():
    def edit(point):
        point["params"] = "repair=group"
        seconds = 0.0016 if point["boot"] == 2 else 0.0003
        point["values"].append(invented.value("failover", seconds, "s"))

    (sentence,) = findings.sentences(summary.rows(invented.run({"a": [[9] * 3]}, edit=edit)))
    assert (
        "takes 0.52 ms when a group loses a member (1.60 ms in the slowest of 3 boots)" in sentence
    )


def _request(folder, kernels=1):
    planned = plan.plan(plan.Options(["ipv4-full"], sizes="100"), "quick")
    return Request(planned, Harness(Uml()), [Spec()] * kernels, repeat=1, output=folder)


def test_a_run_is_not_resumed_with_other_tools(tmp_path, monkeypatch):
    request = _request(tmp_path / "run")
    with runner.opened(request, manifest := runner.require_ready(request)):
        assert manifest.fingerprint.keys() == {"kbench", "Python", "numpy"}
    assert store.unfinished(tmp_path, runner.require_ready(request)) == request.output
    monkeypatch.setattr(Uml, "version", lambda _: "QEMU emulator version 10.0.2\nCopyright")
    with pytest.raises(InputError, match=r"differ in QEMU \(unknown and 10.0.2\)"):
        runner.require_ready(request)
    monkeypatch.undo()
    monkeypatch.setattr(fingerprint, "_kbench", lambda: "later")
    with pytest.raises(InputError, match=r"differ in kbench \(\S+ and later\)"):
        runner.require_ready(request)
    later = runner.require_ready(replace(request, output=None))
    assert store.unfinished(tmp_path, later) is None


@pytest.mark.build_tree
@pytest.mark.kernel
def test_a_lookup_that_fails_while_it_is_timed_is_stored_and_outlasts_a_retry(
    tmp_path, monkeypatch
):
    """Its answers are right, and one batch in 5,000 loses a hit."""
    kernel = Build(Spec(), "um").kernel(with_headers=True)
    fault = (
        "\t{\n\t\tstatic int n;\n\n\t\t*hits = batch.hits - (batch.hits && ++n % 5000 == 0);\n\t}"
    )
    flaky = planted.in_module(kernel, tmp_path, ("sampler.c", "\t*hits = batch.hits;", fault))
    monkeypatch.chdir(tmp_path)
    folders = set()
    for second in (flaky, kernel):
        kernels = [kernel.renamed("base"), second.renamed("new")]
        monkeypatch.setattr(runner, "_kernels", lambda *_, chosen=kernels: (chosen, {}))
        outcome = runner.measure(_request(None, kernels=2))
        assert [point.kernel for point in outcome.points if point.wrong] == ["new"]
        folders.add(outcome.folder)
    (folder,) = folders
    printed = " ".join(kbench("compare", folder, status=1).stdout.split())
    assert printed.startswith("Wrong: new gave a wrong answer in ipv4-full.")
    assert "batches, a lookup did not find what it had found before" in printed


@pytest.mark.timed
def test_a_suspend_is_neither_a_passed_limit_nor_a_time(uml, tmp_path):
    """kbench and its lab stand still together, in the middle of an operation."""
    text = 'family = "ipv4"\nsizes = 20\nsamples = 100\nnamespaces = 100\ntime_limit = 4'
    (tmp_path / "mine.toml").write_text(text)
    words = [
        "env",
        f"TMPDIR={tmp_path}",
        KBENCH,
        "run",
        "mine.toml",
        "--engine",
        "uml",
        "-o",
        "run",
    ]
    with process.group(words, cwd=tmp_path, stderr=subprocess.PIPE) as child:
        while not (running := [f for f in tmp_path.glob(f"*/{RUNNING}") if f.read_text()]):
            assert child.poll() is None
            time.sleep(0.005)
        pids = child.pid, int(running[0].with_name("pid").read_text())
        for signum, seconds in ((signal.SIGSTOP, 5), (signal.SIGCONT, 0)):
            for pid in pids:
                os.kill(pid, signum)
            time.sleep(seconds)
        assert b"the machine stood still for" in child.stderr.read()
        assert child.wait() == 0
    found = [row["value"] for row in rows(tmp_path / "run") if row["metric"][:10] == "namespace_"]
    assert [0 < float(seconds) < 4 for seconds in found] == [True, True]
