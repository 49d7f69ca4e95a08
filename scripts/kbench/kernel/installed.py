"""A distribution's kernel: its image as it is, and the module built from its headers."""

import os
import platform
import re
from pathlib import Path

from kbench import paths
from kbench.errors import InputError, LabError
from kbench.kernel import kbuild, kconfig, sources
from kbench.kernel.image import Kernel
from kbench.kernel.spec import Spec
from kbench.kernel.workspace import Workspace, digest

MODULES = Path("/lib/modules")


def release_of(spec: Spec) -> str | None:
    """The release that `spec` names, or None if it is a source to build."""
    found = re.fullmatch(r"installed(?::([^/]+))?", spec.source, re.IGNORECASE)
    return (found[1] or platform.release()) if found else None


def headers(release: str) -> Path:
    """KDIR, as for `make module`, stands in for the running kernel's."""
    override = os.environ.get("KDIR") if release == platform.release() else None
    folder = Path(override).absolute() if override else MODULES / release / "build"
    if not (folder / "Makefile").exists():
        others = sorted(found.parent.name for found in MODULES.glob("*/build") if found.exists())
        raise LabError(
            f"there are no headers for kernel {release} in {folder}",
            f"Install them (apt: linux-headers-{release}; dnf: kernel-devel; pacman: linux-headers)"
            + (f", or name one of: installed:{', installed:'.join(others)}" if others else "."),
        )
    return folder


def _image(release: str) -> Path:
    candidates = [Path(f"/boot/vmlinuz-{release}"), MODULES / release / "vmlinuz"]
    return next((path for path in candidates if path.exists()), candidates[0])


def require_bootable(release: str) -> None:
    image = _image(release)
    if not image.exists():
        raise LabError(f"there is no {image}", "Install the kernel's image, or name another.")
    if not os.access(image, os.R_OK):
        raise LabError(f"only root can read {image}", f"sudo chmod +r {image}")
    config = headers(release) / ".config"
    if config.exists() and kconfig.read(config).get("CONFIG_9P_FS", "n") == "n":
        cause = f"kernel {release} has no 9p, through which the lab reads this machine's files"
        raise LabError(cause, "Install the distribution's generic kernel, not its cloud one.")


class Installed:
    """The counterpart of `build.Build`."""

    cached = True

    def __init__(self, spec: Spec, release: str) -> None:
        if spec.patches or spec.config or spec.options:
            cause = "an installed kernel is already built, so it takes no patch or config"
            raise InputError(cause, "Name a source instead, such as debian:6.12.")
        self._spec = spec
        self._release = release
        self._headers = headers(release)
        self.label = spec.label or ",".join([release, *spec.changes])

    def check(self) -> None:
        sources.compiler_version(self._spec.cc)

    def kernel(self) -> Kernel:
        config = self._headers / ".config"
        options = kconfig.read(config) if config.exists() else {}
        symbols = self._headers / "Module.symvers"
        key = digest(self._release, repr(options), symbols.read_bytes() if symbols.exists() else "")
        build = digest(kbuild.module_digest(), sources.compiler_version(self._spec.cc))
        module = paths.cache("modules", f"{key}-{build}.ko")
        # BTF would need pahole and the kernel's vmlinux, which headers lack.
        args = ["-C", str(self._headers), "CONFIG_DEBUG_INFO_BTF_MODULES="]
        args += ["ARCH=um"] if options.get("CONFIG_UML") == "y" else []
        args += [f"CC={self._spec.cc}"] if self._spec.cc != Spec.cc else []
        with Workspace(key).locked():
            if not module.exists():
                kbuild.build_module(self.label, module, *args)
        return Kernel(
            label=self.label,
            key=key,
            release=self._release,
            commit=f"installed kernel {self._release}",
            compiler=options.get("CONFIG_CC_VERSION_TEXT", "unknown").strip('"'),
            changes=self._spec.changes,
            append=self._spec.append,
            config_name="its own",
            config=config,
            image=_image(self._release),
            module=module,
            headers=self._headers,
        )
