"""Stored runs that were cut, copied or edited."""

import copy
import json
import os
import shutil
from contextlib import suppress

import pytest
from msgspec.structs import replace

import invented
import judged
from kbench.errors import InputError
from kbench.judge import compare
from kbench.report.terminal import show
from kbench.results import checks, store
from running import ROOT, kbench

TWO = {"a": [[100] * 3, [300] * 3], "b": [[100] * 3, [300] * 3]}


def test_repeated_lines_are_one_boot(tmp_path):
    """Two copies of one kernel, of which one had a slow boot."""
    manifest, points = invented.documents({"a": [[100]], "b": [[281]]})
    done = kbench("compare", invented.write(tmp_path, manifest, points * 10), status=3)
    assert "no verdict" in done.stdout
    assert "18 repeated lines, which count once" in done.stderr


@pytest.mark.parametrize("kept", [slice(-1), slice(6), slice(1, None)])
@pytest.mark.parametrize("counted", [{}, {"records": 12}], ids=["before runs had a count", "with"])
def test_a_finished_run_that_was_cut_is_not_whole(tmp_path, kept, counted):
    manifest, points = invented.documents(TWO, "icount", **counted)
    assert store.read(invented.write(tmp_path, manifest, points)).complete
    run = store.read(invented.write(tmp_path, manifest, points[kept]))
    assert "lacks some of its points" in next(checks.warnings(run))


def test_a_run_that_lost_its_last_round_does_not_pass(tmp_path):
    manifest, points = invented.documents(TWO, "icount", records=12)
    invented.write(tmp_path, manifest, [point for point in points if point["boot"] < 2])
    assert "could hide a regression" in kbench("compare", tmp_path, status=3).stdout


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m, p: p[1].update(kernel="mine"), "line 2: its kernel 'mine' is not in"),
        (lambda m, p: m["kernels"][0].update(label="mine"), "line 1: its kernel 'a' is not in"),
        (lambda m, p: m["kernels"][0].update(label="b"), "two kernels have one label"),
        (lambda m, p: p[0].update(scenario="mine"), "line 1: its point 'mine ipv4"),
        (lambda m, p: p[2]["values"][0].pop("unit"), "line 3 .* missing required field `unit`"),
        (lambda m, p: p[0]["values"][0].update(unit="s"), "its lookup is in 's', and not in ns"),
        (lambda m, p: p[0]["values"][0].update(value="1"), r"got `str` - at `\$.values\[0\]"),
        (lambda m, p: p[0]["values"].append(p[0]["values"][0]), "a figure twice"),
        (lambda m, p: p[0].update(params="oops"), "key=value"),
        (lambda m, p: p.append(p[0] | {"time": "later"}), "line 13 .* the boot of line 1"),
        (lambda m, p: p.append(p[0] | {"sitting": "other"}), "13 boots, and the run made 12"),
        (lambda m, p: m["machine"].pop("cpu"), "missing required field `cpu`"),
        (lambda m, p: m.update(kind="other"), "no kind of run"),
    ],
)
def test_an_edit_is_named(tmp_path, edit, cause):
    manifest, points = invented.documents(TWO, records=12)
    edit(manifest, points)
    with pytest.raises(InputError, match=cause):
        store.read(invented.write(tmp_path, manifest, points))


def test_the_manifest_is_written_only_for_a_boot_that_adds_to_it(tmp_path):
    run = invented.run({"a": [[100] * 4, [300]]}, route_sets={})
    first, second, third, fourth, other_point = run.points
    file = tmp_path / store.MANIFEST

    with store.writer(tmp_path, run.manifest) as writer:

        def rewrites(record, cmdline):
            os.utime(file, (0, 0))
            writer.append(record, "digest", cmdline)
            return file.stat().st_mtime != 0

        assert rewrites(first, "")
        assert rewrites(second, "quiet")
        assert rewrites(replace(third, tsc_khz=5), "quiet")
        assert not rewrites(replace(fourth, tsc_khz=6), "loud")
        assert rewrites(other_point, "quiet")
    stored = store.read(tmp_path)
    assert (stored.manifest.kernels[0].cmdline, stored.manifest.machine.tsc_khz) == ("quiet", 5)
    assert len(stored.points) == 5


def _without_each_part(document):
    for key in range(len(document)) if isinstance(document, list) else document:
        shorter = copy.copy(document)
        del shorter[key]
        yield shorter
        if isinstance(document[key], dict | list):
            for inner in _without_each_part(document[key]):
                changed = copy.copy(document)
                changed[key] = inner
                yield changed


def test_whatever_is_missing_a_run_is_read_or_refused(tmp_path, capsys):
    source = shutil.copytree(ROOT / "results/reference/step-call-padding", tmp_path / "run")
    manifest = json.loads((source / store.MANIFEST).read_text())
    points = list(map(json.loads, (source / store.POINTS).read_text().splitlines()))
    damaged = [(one, points) for one in _without_each_part(manifest)]
    damaged += [(manifest, [one, *points[1:]]) for one in _without_each_part(points[0])]
    read = 0
    for one in damaged:
        with suppress(InputError):
            run = store.read(invented.write(source, *one))
            list(checks.warnings(run))
            show.as_table(run, 32)
            judged.short_text(compare.within(run, 0.01))
            read += 1
    assert 20 < read < len(damaged) - 100
