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
    """A dependency: its `probe` (a command, header path or `import NAME`) and package names."""

    probe: str
    apt: str
    dnf: str
    pacman: str
    ubuntu: str = ""  # where it is not Debian's name


def _same(command: str, package: str = "") -> Need:
    return Need(command, *[package or command] * 3)


QEMU = "qemu-system-x86_64"

_PYTHON = [Need("import ensurepip", "python3-venv", "python3", "python")]
_MODULE = [_same("gcc"), _same("make"), _same("insmod", "kmod")]
_SHELL = [
    Need("ip", "iproute2", "iproute", "iproute2"),
    *(_same(c, "util-linux") for c in ("taskset", "setpriv", "unshare")),
]
_KERNEL = [
    *map(_same, ["flex", "bison", "bc", "perl", "git", "tar"]),
    Need("xz", "xz-utils", "xz", "xz"),
    Need("/usr/include/stdio.h", "libc6-dev", "glibc-devel", "glibc"),
    _same("busybox"),
    _same("bwrap", "bubblewrap"),
]
_QEMU = [
    Need(QEMU, "qemu-system-x86", "qemu-system-x86-core", "qemu-system-x86"),
    Need("/usr/include/gelf.h", "libelf-dev", "elfutils-libelf-devel", "libelf"),
]
_UML = _MODULE + _SHELL + _KERNEL
_PERF = Need("perf", "linux-perf", "perf", "perf", f"linux-tools-{platform.release()}")
_DOT = _same("dot", "graphviz")
# The programs that load a snapshot's firewall.
_FIREWALLS = {
    "nft": [_same("nft", "nftables")],
    "ipset": [_same("ipset")],
    "iptables-nft": [Need("iptables-nft-restore", "iptables", "iptables-nft", "iptables")],
    "iptables-legacy": [Need("iptables-legacy-restore", "iptables", "iptables-legacy", "iptables")],
}
_CHECKS = [
    *(need for needs in _FIREWALLS.values() for need in needs),
    _same("sparse"),
    _same("chromium"),
    Need("chromedriver", "chromium-driver", "chromedriver", "chromium"),
]
NEEDS = {
    "python": _PYTHON,
    "host": _MODULE + _SHELL,
    "uml": _UML,
    "kvm": _UML + _QEMU,
    "icount": _UML + _QEMU + _FIREWALLS["nft"],  # for the points of `check` with a firewall
    # A distribution's config makes a key, and a tool for certificates.
    "certificates": [
        Need("/usr/include/openssl/bio.h", "libssl-dev", "openssl-devel", "openssl"),
        _same("openssl"),
    ],
    "profile": [_PERF],
    "tree": [_DOT],
    **_FIREWALLS,
    # bgpdump is the tests' oracle; Fedora and Arch do not package it.
    "test": [*_UML, *_QEMU, *_CHECKS, _PERF, _DOT, Need("bgpdump", "bgpdump", "", "")],
}
OS_RELEASE = Path("/etc/os-release")
_INSTALL = {
    "apt": ["apt-get", "install", "--yes", "--no-install-recommends", "--no-remove"],
    "dnf": ["dnf", "install", "--assumeyes"],
    "pacman": ["pacman", "--sync", "--needed", "--noconfirm"],
}


def which(command: str) -> str | None:
    """Find a command on PATH or in sbin, which Debian leaves off the PATH of ordinary users."""
    return shutil.which(command, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")


def _present(probe: str) -> bool:
    kind, _, name = probe.rpartition(" ")
    if kind == "import":
        return importlib.util.find_spec(name) is not None
    path = name if name.startswith("/") else which(name)
    return bool(path and Path(path).exists())


def missing(purposes: Iterable[str]) -> list[Need]:
    needs = dict.fromkeys(need for purpose in purposes for need in NEEDS[purpose])
    return [need for need in needs if not _present(need.probe)]


def _manager() -> str | None:
    return next((name for name, command in _INSTALL.items() if which(command[0])), None)


def _install_command(manager: str, needs: list[Need]) -> list[str]:
    ubuntu = manager == "apt" and OS_RELEASE.exists() and "ubuntu" in OS_RELEASE.read_text()
    names = {(ubuntu and need.ubuntu) or getattr(need, manager) for need in needs}
    return _INSTALL[manager] + sorted(names - {""})


def remedy(needs: list[Need]) -> str:
    if manager := _manager():
        return f"sudo {shlex.join(_install_command(manager, needs))}"
    return f"Install what provides: {', '.join(need.probe for need in needs)}"


def unsupported() -> str | None:
    """Return why this machine cannot measure at all, or None if it can."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return None
    return (
        f"measuring needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    )


ELSEWHERE = "Measure on another machine; `kbench routes`, `show` and `plot` work here."


def _has_virtualisation() -> bool:
    return bool({"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()))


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
    automatic = "auto" in purposes
    purposes = ["uml" if purpose == "auto" else purpose for purpose in purposes]
    manager = _manager()
    needs = [need for need in missing(purposes) if not manager or getattr(need, manager)]
    if needs and not _install(needs):
        print(f"error: system packages are missing. Run:\n  {remedy(needs)}", file=sys.stderr)
        return 3
    # kvm is better, but uml will do: RHEL, for one, has no QEMU with 9p.
    if automatic and _has_virtualisation() and (needs := missing(["kvm"])) and not _install(needs):
        print(f"Going on without the kvm engine, which needs:\n  {remedy(needs)}", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
