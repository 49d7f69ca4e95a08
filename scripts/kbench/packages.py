"""The system packages that kbench needs, and how to get them.

The Makefile runs this file before there is any environment, so it imports only
the standard library and works on an old Python.
"""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Need(NamedTuple):
    """`probe` is a command, a header's path or `import NAME`; the rest are package names."""

    probe: str
    apt: str
    dnf: str
    pacman: str


def _same(command: str, package: str = "") -> Need:
    return Need(command, *[package or command] * 3)


_PYTHON = [Need("import ensurepip", "python3-venv", "python3", "python")]
_MODULE = [_same("gcc"), _same("make"), _same("insmod", "kmod")]
_SHELL = [Need("ip", "iproute2", "iproute", "iproute2"), _same("taskset", "util-linux")]
_KERNEL = [
    *map(_same, ["flex", "bison", "bc", "perl", "git", "tar"]),
    Need("xz", "xz-utils", "xz", "xz"),
    Need("/usr/include/stdio.h", "libc6-dev", "glibc-devel", "glibc"),
    Need("static busybox", "busybox-static", "busybox", "busybox"),
]
_QEMU = [
    Need("qemu-system-x86_64", "qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86"),
    Need("/usr/include/gelf.h", "libelf-dev", "elfutils-libelf-devel", "libelf"),
    _same("file"),
]
_UML = _MODULE + _SHELL + _KERNEL
_PERF = Need("perf", "linux-perf", "perf", "perf")
_DOT = _same("dot", "graphviz")
_CHECKS = [
    _same("sparse"),
    _same("chromium"),
    Need("chromedriver", "chromium-driver", "chromedriver", "chromium"),
]
NEEDS = {
    "python": _PYTHON,
    "host": _MODULE + _SHELL,
    "uml": _UML,
    "kvm": _UML + _QEMU,
    "icount": _UML + _QEMU,
    "profile": [_PERF],
    "tree": [_DOT],
    # bgpdump is the tests' oracle; Fedora and Arch do not package it.
    "test": [*_UML, *_QEMU, *_CHECKS, _PERF, _DOT, Need("bgpdump", "bgpdump", "", "")],
}
_INSTALL = {
    "apt": ["apt-get", "install", "--yes", "--no-install-recommends"],
    "dnf": ["dnf", "install", "--assumeyes"],
    "pacman": ["pacman", "--sync", "--needed", "--noconfirm"],
}


def which(command: str) -> str | None:
    """Debian leaves sbin off the PATH of a user who is not root."""
    return shutil.which(command, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")


def _present(probe: str) -> bool:
    kind, _, name = probe.rpartition(" ")
    if kind == "import":
        return importlib.util.find_spec(name) is not None
    path = name if name.startswith("/") else which(name)
    if not path or not Path(path).exists():
        return False
    # A dynamically linked program names its loader near its start.
    return kind != "static" or b"/ld-" not in Path(path).read_bytes()[:4096]


def missing(purposes: Iterable[str]) -> list[Need]:
    needs = dict.fromkeys(need for purpose in purposes for need in NEEDS[purpose])
    return [need for need in needs if not _present(need.probe)]


def _manager() -> str | None:
    return next((name for name, command in _INSTALL.items() if which(command[0])), None)


def _install_command(manager: str, needs: list[Need]) -> list[str]:
    return _INSTALL[manager] + sorted({getattr(need, manager) for need in needs} - {""})


def remedy(needs: list[Need]) -> str:
    if manager := _manager():
        return f"sudo {shlex.join(_install_command(manager, needs))}"
    return f"Install what provides: {', '.join(need.probe for need in needs)}"


def unsupported() -> str | None:
    """Why this machine cannot measure at all."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return None
    return (
        f"measuring needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    )


ELSEWHERE = "Measure on another machine; `kbench routes`, `show` and `plot` work here."


def cpu_flags() -> set[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next((line for line in lines if line.startswith("flags")), "").split())


def _install(needs: list[Need]) -> bool:
    manager = _manager()
    if not manager or (os.geteuid() and not which("sudo")):
        return False
    # With nobody at a terminal to give a password, sudo must not ask for one.
    sudo = ["sudo", *([] if sys.stdin.isatty() else ["-n"])] if os.geteuid() else []
    prefix = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive"]
    if manager == "apt":
        subprocess.call([*prefix, "apt-get", "update"], stdout=sys.stderr)
    return subprocess.call(prefix + _install_command(manager, needs), stdout=sys.stderr) == 0


def main(purposes: list[str]) -> int:
    """Install what `purposes` need: keys of NEEDS, or `auto`."""
    if unknown := set(purposes) - {*NEEDS, "auto"}:
        print(
            f"error: no engine {min(unknown)!r}: use auto, kvm, uml, icount or host",
            file=sys.stderr,
        )
        return 2
    if set(purposes) - {"python", "tree"} and (reason := unsupported()):
        print(f"error: {reason}\n  {ELSEWHERE}", file=sys.stderr)
        return 3
    if "python" in purposes and sys.version_info < (3, 11):
        print("error: kbench needs Python 3.11: try make PYTHON=python3.11", file=sys.stderr)
        return 3
    if "auto" in purposes:
        purposes = [*set(purposes) - {"auto"}, "kvm" if cpu_flags() & {"vmx", "svm"} else "uml"]
    manager = _manager()
    needs = [need for need in missing(purposes) if not manager or getattr(need, manager)]
    if needs and not _install(needs):
        print(f"error: system packages are missing. Run:\n  {remedy(needs)}", file=sys.stderr)
        return 3
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
