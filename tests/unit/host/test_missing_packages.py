"""What kbench tells a machine that lacks something."""

import os
import platform

import pytest

from kbench.engines import choose, qemu
from kbench.errors import LabError
from kbench.host import packages
from running import ROOT, command, kbench


@pytest.mark.parametrize(("system", "machine"), [("Linux", "aarch64"), ("Darwin", "x86_64")])
def test_a_machine_that_cannot_measure_is_told_first(monkeypatch, capsys, system, machine):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert packages.main(["auto"]) == 3
    assert f"{system} on {machine}" in capsys.readouterr().err
    for engine in ("auto", *choose.ENGINES):
        with pytest.raises(LabError, match="needs Linux on x86-64"):
            choose.choose(engine)


@pytest.mark.parametrize(
    ("tool", "line"),
    [
        ("apt-get", "sudo apt-get install --yes --no-install-recommends --no-remove busybox flex"),
        ("dnf", "sudo dnf install --assumeyes busybox flex"),
        ("pacman", "sudo pacman --sync --needed --noconfirm busybox flex"),
    ],
)
def test_a_user_who_may_not_install_gets_the_one_command(monkeypatch, capsys, tool, line):
    absent = {"flex", "busybox", "sudo", "apt-get", "dnf", "pacman"} - {tool}
    monkeypatch.setattr(packages, "which", lambda name: None if name in absent else "/bin/sh")
    monkeypatch.setattr(packages.os, "geteuid", lambda: 1000)
    assert packages.main(["uml"]) == 3
    assert line in capsys.readouterr().err


def test_doctor_judges_every_engine_and_gives_remedies(tmp_path, monkeypatch):
    lines = kbench("doctor").stdout.splitlines()
    assert {"engine uml: yes", "engine icount: yes"} <= set(lines)
    (tmp_path / qemu.QEMU).write_text("#!/bin/sh\n")  # it has no devices, so some engine must fail
    (tmp_path / qemu.QEMU).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    lines += kbench("doctor").stdout.splitlines()
    remedies = [lines[i + 1] for i, line in enumerate(lines) if ": no: " in line]
    assert remedies
    assert all(remedy.startswith("    ") and remedy.strip() for remedy in remedies)


def test_make_keeps_users_values_as_text_and_explains_missing_headers(tmp_path):
    planned = command("make", "-n", "-C", ROOT, "bench", "ROUTES=a b;`id`.txt").stdout
    assert '--routes "$ROUTES"' in planned
    assert (
        "No kernel headers"
        in command("make", "-C", ROOT, "module", f"KDIR={tmp_path}", status=2).stderr
    )
