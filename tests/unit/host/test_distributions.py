"""Other distributions, their packages, and their compilers."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from kbench.engines import qemu, vm
from kbench.host import packages
from kbench.kernel import apt, build, sources
from kbench.kernel.progress import Pace
from running import command, kbench


@pytest.mark.skipif(not apt.has_mirror(), reason="needs a Debian mirror")
def test_a_flat_apt_source_is_passed_over(tmp_path, monkeypatch):
    """apt only reads these lines: nothing is fetched."""
    (tmp_path / "sources.list").write_text(
        "deb http://127.0.0.1/cuda/debian12 /\ndeb http://127.0.0.1/k8s ./\n"
        "deb http://127.0.0.1/debian bookworm main\n"
    )
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "{tmp_path}/none";'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert apt._own_suites() == {"bookworm": "http://127.0.0.1/debian/"}
    assert "Default kernel: debian:" in kbench("doctor").stdout


def test_off_debian_the_history_is_of_late_stable_releases(monkeypatch):
    monkeypatch.setattr(apt, "has_mirror", lambda: False)
    releases = [list(map(int, name.split("."))) for name in sources.history()]
    assert [release[:2] for release in releases] == [[5, 10], [6, 1], [6, 12], [7, 2], [7, 3]]
    assert all(release[2] > 0 for release in releases)
    monkeypatch.setattr(apt, "has_mirror", lambda: True)
    assert sources.history() == [f"debian:{major}.{minor}" for major, minor, _ in releases]


def test_an_older_tree_gets_its_own_standard_from_a_compiler_with_a_newer_default(tmp_path):
    """As in arch/x86/boot/compressed, the second rule starts its flags afresh."""
    (tmp_path / "Makefile").write_text(
        "KBUILD_CFLAGS := -std=gnu11\nafresh:\n\t@echo __STDC_VERSION__ | $(CC) -E -P -\n"
    )
    newer = tmp_path / "newer-gcc"
    newer.write_text('#!/bin/sh\nexec gcc -std=gnu2x "$@"\n')
    newer.chmod(0o755)

    def standard(*variables):
        return command("make", "-s", "-C", tmp_path, *variables).stdout.strip()

    assert standard(f"CC={newer}") > "202"
    assert standard(*build.compilers(str(newer), tmp_path)) == "201112L"


@pytest.fixture
def distribution(monkeypatch, tmp_path):
    """Returns the commands that were run to install. Those that name a `refused` package fail."""

    def pretend(manager, absent, os_release="", refused="nothing"):
        absent = {*absent, "apt-get", "dnf", "pacman"} - {manager}
        (tmp_path / "os-release").write_text(os_release)
        monkeypatch.setattr(packages, "OS_RELEASE", tmp_path / "os-release")
        monkeypatch.setattr(packages, "which", lambda name: None if name in absent else "/bin/sh")
        monkeypatch.setattr(packages, "_has_virtualisation", lambda: True)
        run = []
        monkeypatch.setattr(subprocess, "call", lambda w, **_: run.append(w) or refused in w)
        return run

    return pretend


def test_make_bench_goes_on_with_uml_where_qemu_cannot_be_installed(distribution, capsys):
    run = distribution("dnf", {qemu.QEMU, "flex"}, refused="qemu-system-x86-core")
    assert packages.main(["auto"]) == 0
    assert run[0][-2:] == ["--assumeyes", "flex"]
    assert "Going on without the kvm engine" in capsys.readouterr().err
    assert packages.main(["kvm"]) == 3


def test_a_qemu_without_9p_is_no_engine(tmp_path, monkeypatch):
    (tmp_path / qemu.QEMU).write_text("#!/bin/sh\necho 'name \"virtio-blk-pci\", bus PCI'\n")
    (tmp_path / qemu.QEMU).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert "engine icount: no: this QEMU has no 9p" in kbench("doctor").stdout


@pytest.mark.parametrize(
    ("os_release", "package"),
    [
        ("ID=debian", "linux-perf"),
        ("ID=ubuntu\nID_LIKE=debian", f"linux-tools-{platform.release()}"),
    ],
)
def test_perf_has_each_distributions_name_and_no_package_is_removed(
    distribution, os_release, package
):
    run = distribution("apt-get", {"perf"}, os_release)
    assert packages.main(["profile"]) == 0
    assert run[-1][-2:] == ["--no-remove", package]


def test_a_busybox_that_is_linked_dynamically_will_do(tmp_path, monkeypatch):
    """Its libraries go into the initramfs. `ip`, which is never static, stands in for it."""
    shutil.copy(packages.which("ip"), tmp_path / "busybox")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert packages.missing(["uml"]) == []
    names = {Path(library).name.partition(".")[0] for library in vm.libraries(vm.busybox())}
    assert names >= {"libc", "ld-linux-x86-64"}


def test_the_time_left_follows_the_builds_own_pace(capsys):
    now = [0]
    pace = Pace("linux", 1000, lambda: now[0])
    for now[0], done in ((5, 50), (60, 100), (70, 110), (600, 500), (1500, 1200)):
        pace(done)
    assert capsys.readouterr().err.splitlines() == [
        "linux: 10% built, about 9 min left",
        "linux: 50% built, about 10 min left",
        "linux: still building after 25 min",
    ]
