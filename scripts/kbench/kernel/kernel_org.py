"""Release tarballs from kernel.org."""

import os
import re
from pathlib import Path

from kbench.errors import InputError
from kbench.host import download, paths

# The default where there is no Debian mirror. The checksum is that of
# kernel.org's sha256sums.asc, as Buildroot records it.
PINNED = "6.12.80"
PINNED_SHA256 = "c92591d896e79ecddbc3319136f0c2f855e832b397de7593f013ad7590a43e53"
# The default history. A series' first release lacks the fixes for later compilers and binutils.
LATE = {"5.10": "5.10.262", "6.1": "6.1.195", "6.12": "6.12.122", "7.2": "7.2.13", "7.3": "7.3.8"}

_MIRROR = "https://cdn.kernel.org/pub/linux/kernel"
_REMEDY = (
    "Check the version and the network, set KBENCH_KERNEL_MIRROR to another mirror, "
    "or name another source: a tarball, a tree, or on Debian one such as debian:6.12."
)


def _published_sha256(folder_url: str, name: str) -> str:
    with paths.scratch() as scratch:
        sums = scratch / "sha256sums.asc"
        download.fetch(f"{folder_url}/{sums.name}", sums, _REMEDY)
        text = sums.read_text(errors="replace")
    if not (match := re.search(rf"^([0-9a-f]{{64}}) +{re.escape(name)}$", text, re.MULTILINE)):
        raise InputError(f"{folder_url}/{sums.name} does not list {name}", _REMEDY)
    return match[1]


def tarball(version: str) -> Path:
    # kernel.org calls 6.12.0 "6.12".
    name = f"linux-{re.sub(r'^([0-9]+[.][0-9]+)[.]0$', lambda m: m[1], version)}.tar.xz"
    target = paths.cache("downloads", name)
    if not target.exists():
        mirror = os.environ.get("KBENCH_KERNEL_MIRROR", _MIRROR).rstrip("/")
        folder_url = f"{mirror}/v{version.split('.')[0]}.x"
        sha256 = PINNED_SHA256 if version == PINNED else _published_sha256(folder_url, name)
        download.fetch(f"{folder_url}/{name}", target, _REMEDY, sha256)
    return target
