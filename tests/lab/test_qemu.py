"""The engines that use QEMU. KVM's guests are tested only where KVM works."""

import json
import os

import pytest

from kbench.engines import choose, qemu
from kbench.engines.base import Boot
from kbench.errors import LabError
from running import kbench, rows, value

pytestmark = pytest.mark.usefixtures("x86")


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    folders = [tmp_path_factory.mktemp("icount") for _ in range(2)]
    for folder in folders:
        options = ["--sizes", "1000", "--pattern", "random,dependent", "-o", folder]
        kbench("run", "ipv4-full", "ipv6-full", "--engine", "icount", *options)
    return folders


def test_the_controls_read_their_lengths(twice):
    controls = rows(twice[0], metric="control")
    assert len(controls) == 4
    for row in controls:
        assert float(row["value"]) == pytest.approx(int(row["function"][-3:]), abs=1)


def test_no_emulated_time_is_shown_and_separate_counts_get_a_verdict(twice):
    units = {row["unit"] for row in rows(twice[0])}
    assert units == {"instructions", "count", "bytes", "points", "ticks"}
    found = json.loads(kbench("compare", *twice, "--metric", "all", "--format", "json").stdout)
    assert {change["verdict"] for change in found["changes"]} == {"no significant change"}
    assert {change["metric"] for change in found["changes"]} >= {
        *("lookup", "lookup_mean", "memory", "nodes", "depth_max"),
        *("insert_instructions", "dump_instructions", "delete_instructions"),
    }


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_dependent_adds_the_few_instructions_that_chain_each_lookup_to_the_last(twice, family):
    apart, chained = (
        value(twice[0], "lookup_mean", family=family, pattern=p) for p in ("random", "dependent")
    )
    assert 0.9 < chained - apart < 8


def test_under_plain_emulation_the_module_gives_no_figure(x86, tmp_path):
    class Emulated(qemu.Icount):
        qemu_args = ()

    read = f"cat /sys/kernel/debug/kbench/ipv4/run >{tmp_path}/out"
    assert Emulated().run(Boot(x86, tmp_path, ["sh", "-c", read], 256)) == 1
    assert "the CPU is emulated" in (tmp_path / "out").read_text()


def test_a_missing_or_closed_kvm_device_has_a_remedy(tmp_path, monkeypatch):
    with pytest.raises(LabError) as missing:
        qemu.check_kvm_device(tmp_path / "kvm")
    (tmp_path / "kvm").touch()
    monkeypatch.setattr(os, "access", lambda *_: False)  # root is refused nothing
    with pytest.raises(LabError) as closed:
        qemu.check_kvm_device(tmp_path / "kvm")
    assert "modprobe" in missing.value.remedy
    assert "usermod" in closed.value.remedy


def test_auto_says_what_it_chose_and_measures_with_it(uml, tmp_path):
    expected = "uml" if choose.obstacle("kvm") else "kvm"
    done = kbench("run", "ipv6-128", "--sizes", "10", "-o", tmp_path)
    assert f"Engine: {expected} (" in done.stderr
    assert {(r["engine"], r["unit"]) for r in rows(tmp_path, metric="lookup")} == {(expected, "ns")}
