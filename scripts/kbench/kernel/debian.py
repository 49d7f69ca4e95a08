"""Debian's kernels in the cache, as source or ready built. Each stays as it was first fetched."""

import re
import shutil
from pathlib import Path

from kbench import ui
from kbench.errors import InputError
from kbench.host import paths, process
from kbench.kernel import apt


def _require_mirror(spec: str, series: str) -> None:
    if not apt.has_mirror():
        raise InputError(
            f"{spec}:{series} needs a Debian mirror in apt's configuration",
            f"Name a kernel.org release instead, such as --kernel {series}.N",
        )


def _version(deb: Path) -> str:
    return process.output(["dpkg-deb", "--field", deb, "Version"]).strip()


def tarball(series: str) -> Path:
    """Return the source tarball of Debian's kernel `series`, such as 6.12, fetching it once."""
    package = f"linux-source-{series}"
    folder = paths.cache("downloads")
    if cached := sorted(folder.glob(f"{package}_*.tar.xz")):
        return cached[-1]
    _require_mirror("debian", series)
    ui.say(f"Downloading Debian's {package}")
    with paths.scratch() as scratch:
        (deb,) = apt.download(package, lambda _: [package], scratch)
        process.output(["dpkg-deb", "--extract", deb, scratch / "files"])
        target = folder / f"{package}_{_version(deb)}.tar.xz"
        with paths.staged(target) as partial:
            shutil.copyfile(scratch / f"files/usr/src/{package}.tar.xz", partial)
    return target


def _image_packages(series: str, lists: apt.Lists) -> list[str]:
    """List the newest generic kernel, its headers, and the packages of `series` that they need."""
    named = (
        re.fullmatch(
            rf"linux-headers-({re.escape(series)}\.\d+(?:[-+][\d.]+|\+[\w.+]+)?-amd64)", name
        )
        for name in lists.names(f"linux-headers-{series}.")
    )
    images = set(lists.names(f"linux-image-{series}."))
    releases = [match[1] for match in named if match and f"linux-image-{match[1]}" in images]
    if not releases:
        return []
    release = max(releases, key=lambda text: list(map(int, re.findall(r"\d+", text))))
    packages = [f"linux-image-{release}", f"linux-headers-{release}"]
    for package in packages:
        packages += [
            name
            for name in lists.depends(package)
            if re.match(rf"linux-(?!image)\w+-{re.escape(series)}\b", name)
            and name not in packages
            and not name.endswith("-unsigned")
        ]
    return packages


def image(series: str) -> Path:
    """Return a folder that is laid out as / would be, with the kernel and its headers installed."""
    folder = paths.cache("downloads")
    if cached := sorted(folder.glob(f"linux-image-{series}_*")):
        return cached[-1]
    _require_mirror("debian-image", series)
    ui.say(f"Downloading Debian's kernel {series} and its headers")
    with paths.scratch() as scratch:
        what = f"a kernel {series} with its headers"
        debs = apt.download(what, lambda lists: _image_packages(series, lists), scratch)
        target = folder / f"linux-image-{series}_{_version(debs[0])}"
        with paths.staged(target) as partial:
            for deb in debs:
                process.output(["dpkg-deb", "--extract", deb, partial])
            # Each flavour's Makefile names the common one by its installed path.
            for makefile in partial.glob("usr/src/*-amd64/Makefile"):
                here = "$(dir $(abspath $(lastword $(MAKEFILE_LIST))))../"
                makefile.write_text(makefile.read_text().replace("/usr/src/", here))
    return target
