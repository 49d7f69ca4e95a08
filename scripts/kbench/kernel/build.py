"""Building a kernel and its module into the cache."""

import json
import os
import re
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kbench import paths, process, ui
from kbench.errors import InputError
from kbench.kernel import kbuild, kconfig, sources
from kbench.kernel.image import Kernel
from kbench.kernel.spec import Spec
from kbench.kernel.workspace import digest


@dataclass(frozen=True)
class _Arch:
    target: str
    image: str
    cpu_seconds: int  # roughly, for the minimal config
    log_lines: int  # likewise; they drive the progress bar


_ARCHES = {
    "um": _Arch("linux", "vmlinux", 380, 850),
    "x86_64": _Arch("bzImage", "arch/x86/boot/bzImage", 720, 1300),
}


def estimate_s(arch: str) -> float:
    """How long a first build takes."""
    return 30 + _ARCHES[arch].cpu_seconds / kbuild.cpus()


class Build:
    """One SPEC for one architecture. Making it fetches or snapshots the source."""

    def __init__(self, spec: Spec, arch: str) -> None:
        if re.search(r"[\s:]", str(paths.cache())):
            cause = f"kbuild cannot work in {paths.cache()}, which has a space or a colon"
            raise InputError(cause, "Set KBENCH_CACHE to another folder.")
        self._spec = spec
        self._arch = arch
        self._compiler = sources.compiler_version(spec.cc)
        self._wishes = kconfig.wanted(spec, arch)
        self._source = sources.resolve(spec.source)
        self._objects = self._objects_for(spec)
        self._key = self._current_key()
        self._source.workspace.keep()
        self._entry = paths.cache("kernels", self._key)
        self.label = spec.label or ",".join([self._source.name, *spec.changes])

    def _current_key(self) -> str:
        patches = (patch.read_bytes() for patch in self._spec.patches)
        return digest(self._source.identity, self._objects.name, *patches)

    def _objects_for(self, spec: Spec) -> Path:
        """Patched kernels and other commits share the build folder of their config."""
        config = kconfig.text(kconfig.wanted(spec, self._arch))
        return self._source.workspace.folder / f"{self._arch}-{digest(self._compiler, config)}"

    @cached_property
    def _module(self) -> Path:
        return self._entry / f"kbench-{kbuild.module_digest()}.ko"

    @property
    def cached(self) -> bool:
        return self._module.exists()

    @property
    def _make_args(self) -> list[str]:
        source = self._source.workspace.source
        return [
            "-C",
            str(source),
            f"O={self._objects}",
            f"ARCH={self._arch}",
            f"CC={self._spec.cc}",
        ]

    def check(self) -> None:
        """Raise for a patch that does not apply, or an option that the source does not have."""
        if not self._entry.exists() and (self._spec.patches or self._spec.options):
            with self._source.workspace.locked():
                self._lay_out()

    def _lay_out(self) -> None:
        self._stamp.unlink(missing_ok=True)
        self._source.lay_out(self._spec.patches)
        kconfig.require_defined(self._spec.options, self._source.workspace.source)

    def _configure(self) -> None:
        base = self._objects_for(replace(self._spec, options={}))
        if not self._objects.exists() and base.exists():
            with paths.staged(self._objects) as partial:
                process.output(["cp", "--archive", "--reflink=auto", base, partial])
        self._objects.mkdir(exist_ok=True)
        config = self._objects / ".config"
        config.unlink(missing_ok=True)
        if not self._spec.config:
            kbuild.make(self.label, *self._make_args, "tinyconfig")
        with config.open("a") as file:
            file.write(kconfig.text(self._wishes))
        kbuild.make(self.label, *self._make_args, "olddefconfig")
        kconfig.check(self._wishes, config)

    def _compile(self) -> None:
        arch = _ARCHES[self._arch]
        first = not (self._objects / arch.image).exists()
        if first and not self._spec.config:
            ui.say(f"Building {self.label} for {self._arch}: about "
                   f"{ui.duration(estimate_s(self._arch))}, once")  # fmt: skip
        else:
            ui.say(f"Building {self.label} for {self._arch}")
        self._lay_out()
        if self._current_key() != self._key:
            raise InputError(f"a patch of {self.label} changed meanwhile", "Run it again.")
        self._configure()
        with ui.progress() as bar:
            task = bar.add_task(self.label, total=arch.log_lines if first else None)
            kbuild.make(
                self.label,
                *self._make_args,
                arch.target,
                "modules_prepare",
                on_line_count=lambda n: bar.update(task, completed=min(n, arch.log_lines - 1)),
            )
        # The config's own modules are never built: ours needs only what the image exports.
        shutil.copy(self._objects / "vmlinux.symvers", self._objects / "Module.symvers")
        self._stamp.write_text(self._key)

    @property
    def _stamp(self) -> Path:
        """Names the kernel that the workspace last built."""
        return self._source.workspace.folder / "built"

    @property
    def _in_workspace(self) -> bool:
        return self._stamp.exists() and self._stamp.read_text() == self._key

    def _store(self) -> None:
        with paths.staged(self._entry) as partial:
            partial.mkdir()
            shutil.copy(self._objects / _ARCHES[self._arch].image, partial / "image")
            shutil.copy(self._objects / ".config", partial / "config")
            facts = {
                "name": ",".join([self._source.name, *replace(self._spec, append="").changes]),
                "arch": self._arch,
                "release": (self._objects / "include/config/kernel.release").read_text().strip(),
                "workspace": self._source.workspace.name,
            }
            (partial / "kernel.json").write_text(json.dumps(facts))

    def kernel(self, with_headers: bool = False) -> Kernel:
        """Build whatever the cache lacks. `with_headers` also brings the build tree back."""
        if with_headers or not self.cached:
            with self._source.workspace.locked():
                if (with_headers or not self.cached) and not self._in_workspace:
                    self._compile()
                if not self._entry.exists():
                    self._store()
                if not self.cached:
                    kbuild.build_module(self.label, self._module, *self._make_args)
        os.utime(self._entry)  # when it was last used, for `kbench cache`
        return Kernel(
            label=self.label,
            key=self._key,
            release=json.loads((self._entry / "kernel.json").read_text())["release"],
            commit=self._source.commit,
            compiler=self._compiler,
            changes=self._spec.changes,
            append=self._spec.append,
            config_name=self._spec.config.name if self._spec.config else "minimal",
            config=self._entry / "config",
            image=self._entry / "image",
            module=self._module,
            headers=self._objects if self._in_workspace else None,
        )
