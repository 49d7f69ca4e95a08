"""Finds the files of a kernel that needs no building: installed, Debian's, or a user's own."""

import os
import platform
import re
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.errors import InputError, LabError
from kbench.host import paths
from kbench.kernel import debian, kconfig
from kbench.kernel.spec import Spec

MODULES = Path("/lib/modules")

_SOURCE = re.compile(r"(installed)(?::([^/]+))?|(debian-image):(\d+\.\d+)|(built):(.+)", re.I)


@dataclass(frozen=True)
class Parts:
    name: str
    release: str
    origin: str  # for readers
    config_name: str
    headers: Path
    image: Path
    modules: Path  # the folder that has modules.order

    @property
    def config(self) -> Path:
        """Return the config that the build used. The .config may have been edited since."""
        return self.headers / "include/config/auto.conf"

    @property
    def options(self) -> dict[str, str]:
        return kconfig.read(self.config) if self.config.exists() else {}

    @property
    def compiler(self) -> str:
        """Return the compiler's version, from the config or, before 5.8, from compile.h."""
        header = self.headers / "include/generated/compile.h"
        match = re.search(r'LINUX_COMPILER "(.+)"', header.read_text()) if header.exists() else None
        known = self.options.get("CONFIG_CC_VERSION_TEXT", match[1] if match else "unknown")
        return known.strip('" ')

    @property
    def source(self) -> Path | None:
        """Return the tree that the kernel was built from, or None if that is not at hand."""
        trees = (self.headers / "source", self.headers)
        return next((tree for tree in trees if (tree / "init/main.c").exists()), None)

    @property
    def arch(self) -> str:
        return "um" if self.options.get("CONFIG_UML") == "y" else "x86_64"


def kind_of(spec: Spec) -> tuple[str, str] | None:
    """Return the kind and name of the built kernel in `spec`, or None for a source to build."""
    if not (match := _SOURCE.fullmatch(spec.source)):
        return None
    kind, *which = filter(None, match.groups())
    return kind.lower(), "".join(which)


def headers(release: str) -> Path:
    """Return a release's headers. For the running kernel KDIR overrides, as in `make module`."""
    override = os.environ.get("KDIR") if release == platform.release() else None
    folder = Path(override).absolute() if override else MODULES / release / "build"
    if not (folder / "Makefile").exists():
        others = sorted(build.parent.name for build in MODULES.glob("*/build") if build.exists())
        raise LabError(
            f"there are no headers for kernel {release} in {folder}",
            f"Install them (apt: linux-headers-{release}; dnf: kernel-devel; pacman: linux-headers)"
            + (f", or name one of: installed:{', installed:'.join(others)}" if others else "."),
        )
    return folder


def _installed(release: str) -> Parts:
    release = release or platform.release()
    images = [Path(f"/boot/vmlinuz-{release}"), MODULES / release / "vmlinuz"]
    image = next((path for path in images if path.exists()), images[0])
    origin = f"installed kernel {release}"
    return Parts(release, release, origin, "its own", headers(release), image, MODULES / release)


def _debians(series: str) -> Parts:
    root = debian.image(series)
    modules = next(root.glob("**/lib/modules/*/modules.order")).parent
    release = modules.name
    image = next(p for p in (root / f"boot/vmlinuz-{release}", modules / "vmlinuz") if p.exists())
    built_in = root / f"usr/src/linux-headers-{release}"
    return Parts(f"debian-image:{series}", release, root.name, "Debian's", built_in, image, modules)


def _built(text: str) -> Parts:
    folder = paths.typed(text).resolve()
    release = folder / "include/config/kernel.release"
    images = [
        path for name in ("linux", "arch/x86/boot/bzImage") if (path := folder / name).is_file()
    ]
    if not (release.exists() and images):
        raise InputError(
            f"no kernel was built in {folder}",
            "Name the folder that has its .config and its bzImage: with O=, that is the O= folder.",
        )
    if not (folder / "scripts/mod/modpost").exists():
        raise InputError(f"{folder} cannot build a module yet", "Run `make modules_prepare` there.")
    name = f"built:{folder.name}"
    return Parts(name, release.read_text().strip(), name, "its own", folder, images[0], folder)


def find(spec: Spec) -> Parts | None:
    """Return the parts of a built kernel, downloading it if need be, or None for a source."""
    named = kind_of(spec)
    if spec.origin and not (named and named[0] == "built"):
        raise InputError("origin= is for built:DIR", "kbench knows where other sources are from.")
    if not named:
        return None
    if spec.patches or spec.config or spec.options:
        cause = f"{spec.source} is already built, so it takes no patch or config"
        raise InputError(cause, "Name a source instead, such as debian:6.12.")
    kind, which = named
    parts = {"installed": _installed, "debian-image": _debians, "built": _built}[kind](which)
    return replace(parts, origin=spec.origin or parts.origin)
