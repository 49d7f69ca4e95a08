"""`kbench history`, `variants` and `bisect`, on the kernels that need no further build."""

import re

import pytest
from typer import Exit

from kbench.cli import verdict
from kbench.kernel import commits, spec
from running import kbench, rows


def test_a_history_leaves_out_a_kernel_that_cannot_be_had_and_draws_the_rest(uml, tmp_path):
    options = ["--engine", "uml", "--sizes", "10", "--repeat", "1", "-o", tmp_path]
    done = kbench("history", *options, "label=one", "nowhere", "append=quiet,label=two", status=3)
    assert "no result for kernel nowhere" in done.stderr
    assert [row["kernel"] for row in rows(tmp_path, metric="lookup")] == ["one"] * 5 + ["two"] * 5
    assert {"ipv4-history-lookup.svg", "ipv6-history-memory.svg"} <= {
        path.name for path in tmp_path.glob("plots/*")
    }


def test_a_dry_run_builds_nothing_and_says_what_it_would(own_cache):
    printed = kbench("history", "--engine", "icount", "--dry-run", "6.1.9", "6.6.9").stderr
    assert re.search(
        r"To build, .*: 6.1.9 \(x86_64\); 6.6.9 \(x86_64\)\nTo measure: 10 boots", printed
    )
    printed = kbench("variants", "ipv6-subtrees", "--engine", "uml", "--dry-run").stderr
    assert "CONFIG_IPV6_SUBTREES=n (um)\nTo measure: 60 boots" in printed
    assert not own_cache.exists()


@pytest.mark.slow
def test_a_variant_that_needs_x86_is_counted_with_each_bar_booted_its_own_way(x86, tmp_path):
    done = kbench("variants", "mitigations", "--engine", "uml", "--sizes", "10", "-o", tmp_path)
    assert "so icount counts its instructions" in done.stderr
    run = tmp_path / "mitigations"
    found = [(row["kernel"], row["unit"]) for row in rows(run, metric="lookup")]
    assert found == [("off", "instructions")] * 5 + [("on", "instructions")] * 5
    booted = re.findall(r'"cmdline": ".* (mitigations=\w+)', (run / "manifest.json").read_text())
    assert booted == ["mitigations=off", "mitigations=auto"]
    assert (run / "plots/mitigations.svg").exists()


@pytest.fixture
def step(uml, tmp_path, monkeypatch):
    """One step of a bisection, whose commit under test is the default kernel with `changes`."""

    def run(changes, good="", **options):
        specs = [spec.parse(f"{good}label=good"), spec.parse(f"{changes},label=this")]
        monkeypatch.setattr(commits, "tree_at", lambda: tmp_path)
        monkeypatch.setattr(commits, "against", lambda *_: specs)
        monkeypatch.chdir(tmp_path)
        verdict.bisect("good", ["ipv6-128"], engine="uml", sizes="1", repeat=3, **options)

    return run


@pytest.mark.parametrize("change", ["append=rdinit=/nothing", "append=ipv6.disable=1"])
def test_a_bisection_skips_a_commit_that_does_not_boot_or_fails_a_point(step, change):
    with pytest.raises(Exit) as skipped:
        step(change)
    assert skipped.value.exit_code == 125


def test_a_bisection_stops_if_the_good_commit_fails(step, capfd):
    with pytest.raises(Exit) as stopped:
        step("append=quiet", good="append=ipv6.disable=1,")
    assert stopped.value.exit_code == 128
    assert "no result for 3 of the points of good" in capfd.readouterr().err


def test_a_bisection_refuses_a_metric_that_its_engine_does_not_measure(step, capfd):
    with pytest.raises(Exit) as stopped:
        step("append=quiet", metric="insert_instructions")
    assert stopped.value.exit_code == 128
    assert "uml engine does not measure insert_instructions" in capfd.readouterr().err
