"""Putting another QEMU than this machine's first on the PATH."""

import os
from pathlib import Path

from kbench.host.packages import QEMU
from kbench.kernel import apt
from running import command


def script_for_qemu(folder, body):
    """Returns a PATH on which it comes first."""
    (folder / QEMU).write_text(f"#!/bin/sh\n{body}\n")
    (folder / QEMU).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def debians_qemu(suite, folder):
    """Unpack it with all its libraries, and return a PATH that leads to it."""
    mirror = apt._all_suites()[suite]
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "archives/partial").mkdir(parents=True)
    (folder / "status").touch()
    (folder / "sources.list").write_text(f"deb [target=Packages] {mirror} {suite} main\n")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "Cache": ""}
    places |= {"State::Lists": "lists", "State::status": "status"}
    apt_get = ["apt-get", "-oDebug::NoLocking=1"]
    apt_get += [f"-oDir::{key}={folder}/{name}" for key, name in places.items()]
    command(*apt_get, "update")
    only_it = ["--yes", "--download-only", "--no-install-recommends", "qemu-system-x86"]
    command(*apt_get, "install", *only_it)
    for deb in folder.glob("archives/*.deb"):
        command("dpkg-deb", "--extract", deb, folder)
    lib, share = folder / "usr/lib/x86_64-linux-gnu", folder / "usr/share"
    # QEMU would take an optional module that it lacks from this machine's own version, and abort.
    for module in Path("/usr/lib/x86_64-linux-gnu/qemu").glob("*.so"):
        (lib / "qemu" / module.name).touch()
    return script_for_qemu(
        folder,
        f"QEMU_MODULE_DIR={lib}/qemu exec {lib}/ld-linux-x86-64.so.2 --library-path {lib} "
        f'{folder}/usr/bin/{QEMU} -L {share}/qemu -L {share}/seabios "$@"',
    )
