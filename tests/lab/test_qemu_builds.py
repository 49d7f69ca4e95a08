"""Other builds of QEMU than this machine's: without plugins, with a faulty KVM, and newer."""

import os
import shutil

import pytest

from debian_qemu import debians_qemu, script_for_qemu
from kbench.engines import choose, qemu
from kbench.host import cpus
from kbench.host.packages import QEMU
from kbench.kernel import apt
from running import figures_of, kbench, rows, value


def test_the_probe_tells_a_working_accelerator_from_none():
    assert qemu.runs_a_guest(("-accel", "tcg"))
    assert not qemu.runs_a_guest(("-accel", "nonsense"))


@pytest.mark.parametrize(("fault", "engine"), [("-cpu host", "uml"), ("nothing", "kvm")])
def test_auto_takes_kvm_only_if_a_labs_own_cpu_runs(tmp_path, monkeypatch, fault, engine):
    body = f'case "$*" in *"{fault}"*) exit 1;; esac; echo virtio-9p-pci'
    monkeypatch.setenv("PATH", script_for_qemu(tmp_path, body))
    monkeypatch.setattr(cpus, "flags", lambda: {"svm"})
    monkeypatch.setattr(qemu, "check_kvm_device", lambda _: None)
    for cached in ("runs_a_guest", "_has_9p"):
        monkeypatch.setattr(qemu, cached, getattr(qemu, cached).__wrapped__)
    assert choose.choose("auto").name == engine


def test_doctor_says_how_to_get_a_qemu_with_plugins(tmp_path):
    assert "cache misses and operations: yes" in kbench("doctor").stdout
    refusal = "echo '-plugin: plugin interface not enabled in this build' >&2; exit 1"
    body = f'case " $* " in *" -plugin "*) {refusal};; esac\nexec {shutil.which(QEMU)} "$@"'
    printed = kbench("doctor", env=os.environ | {"PATH": script_for_qemu(tmp_path, body)}).stdout
    assert "cache misses and operations: no: " in printed
    assert "--enable-plugins" in printed


def test_doctor_goes_on_past_a_qemu_that_crashes(tmp_path):
    printed = kbench(
        "doctor", env=os.environ | {"PATH": script_for_qemu(tmp_path, "exit 134")}
    ).stdout
    assert f"engine icount: no: {QEMU} fails" in printed
    assert "--engine auto means uml" in printed


def count(folder, **options):
    words = ["ipv4-full", "ipv6-full", "--engine", "icount", "--sizes", "1000", "-o", folder]
    kbench("run", *words, "--kernel", "label=one", "--kernel", "label=other", **options)
    return folder


@pytest.fixture(scope="module")
def own_counts(x86, tmp_path_factory):
    return count(tmp_path_factory.mktemp("own"))


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["trixie", "sid"])
def test_a_newer_qemu_repeats_itself_and_counts_the_same_lookups(own_counts, tmp_path, suite):
    if not apt.has_mirror():
        pytest.skip("apt has no Debian mirror")
    env = os.environ | {"PATH": debians_qemu(suite, tmp_path / "tree")}
    run = count(tmp_path / "run", env=env)
    assert figures_of(run, "one") == figures_of(run, "other")
    for family in ("ipv4", "ipv6"):
        for metric in ("lookup_mean", "lookup_instructions", "lookup_atomics"):
            theirs, ours = (
                value(f, metric, family=family, kernel="one") for f in (run, own_counts)
            )
            assert theirs == pytest.approx(ours, abs=0.05), (family, metric)
    assert {row["metric"] for row in rows(run)} == {row["metric"] for row in rows(own_counts)}
