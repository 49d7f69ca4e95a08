"""Building a kernel and its module into the cache."""

import functools
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kbench import ui
from kbench.errors import InputError, LabError
from kbench.host import packages, paths, process
from kbench.host.paths import digest
from kbench.kernel import kbuild, kconfig, objects, sources
from kbench.kernel.image import ADDRESSES, OBJECTS, Kernel, store_sizes
from kbench.kernel.progress import Pace
from kbench.kernel.spec import PRODUCTION, Spec


@dataclass(frozen=True)
class _Arch:
    target: str
    cpu_seconds: int  # roughly, for the minimal config
    counted: bool = False  # so its random numbers repeat, and its objects have tables of lines


_ARCHES = {
    "um": _Arch("linux", 340),
    "x86_64": _Arch("vmlinux", 480, counted=True),
}
# Lines of make's log: those of any kernel, and those that each option brings.
_STEPS, _STEPS_FOR_AN_OPTION = 750, 1.4
_C17 = 201710
_REPEATABLE = Path(__file__).with_name("configs") / "repeatable.h"


def estimate_s(arch: str) -> float:
    """Return the seconds that a first build takes on a quick machine that is idle."""
    return 30 + _ARCHES[arch].cpu_seconds / kbuild.cpus()


@functools.cache
def _defaults_past_c17(cc: str) -> bool:
    return int(process.output([cc, "-E", "-P", "-"], b"__STDC_VERSION__").strip("L\n")) > _C17


def compilers(cc: str, source: Path) -> list[str]:
    """Return make's CC and HOSTCC. Parts of old trees name no standard, and C23 reserves `bool`."""
    named = re.search(r"-std=gnu\d+", (source / "Makefile").read_text(errors="replace"))
    standard = f" {named[0]}" if named and _defaults_past_c17(cc) else ""
    host = ["HOSTCC=gcc -std=gnu11"] if _defaults_past_c17("gcc") else []
    return [f"CC={cc}{standard}", *host]


class Build:
    """The build of one SPEC for one arch. Without a `source`, it fetches or snapshots one."""

    def __init__(self, spec: Spec, arch: str, source: sources.Source | None = None) -> None:
        if re.search(r"[\s:]", str(paths.cache())):
            cause = f"kbuild cannot work in {paths.cache()}, which has a space or a colon"
            raise InputError(cause, "Set KBENCH_CACHE to another folder.")
        self._spec = spec
        self._added = kconfig.added(spec, arch)
        self._named = [*spec.options, *self._added]
        self._arch = arch
        self._compiler = sources.compiler_version(spec.cc)
        self._wishes = kconfig.wanted(spec, arch)
        self._source = source or sources.resolve(spec.source)
        self.workspace = self._source.workspace
        self.folder = self._folder_for(spec)
        self.key = self._current_key()
        self.workspace.keep()
        self._entry = paths.cache("kernels", self.key)
        self.label = spec.named_after(self._source.name)

    def _current_key(self) -> str:
        patches = (patch.read_bytes() for patch in self._spec.patches)
        return digest(self._source.identity, self.folder.name, _REPEATABLE.read_bytes(), *patches)

    def _folder_for(self, spec: Spec) -> Path:
        """Return the config's build folder, which patched kernels and other commits share."""
        return self.folder_beside(kconfig.text(kconfig.wanted(spec, self._arch)))

    @cached_property
    def _module(self) -> Path:
        return self._entry / f"kbench-{kbuild.module_digest()}.ko"

    @property
    def cached(self) -> bool:
        return self._module.exists()

    def folder_beside(self, config: str) -> Path:
        """Return the workspace's build folder for the text of a config."""
        return self.workspace.folder / f"{self._arch}-{digest(self._compiler, config)}"

    def make_args_in(self, folder: Path) -> list[str]:
        source = self.workspace.source
        where = ["-C", str(source), f"O={folder}", f"ARCH={self._arch}"]
        return [*where, *compilers(self._spec.cc, source)]

    @property
    def _make_args(self) -> list[str]:
        return self.make_args_in(self.folder)

    def check(self) -> None:
        """Raise for a patch that does not apply, or an option that the source does not have."""
        signs = self._wishes.get("CONFIG_SYSTEM_TRUSTED_KEYRING", kconfig.Wish("n")).value == "y"
        if signs and not self._entry.exists() and (needs := packages.missing(["certificates"])):
            raise LabError(f"the config of {self.label} needs OpenSSL", packages.remedy(needs))
        if not self._entry.exists() and (self._spec.patches or self._named):
            with self.workspace.locked(f"checking {self.label}"):
                self._lay_out()

    def _lay_out(self) -> None:
        self._stamp.unlink(missing_ok=True)
        self._source.lay_out(self._spec.patches)
        kconfig.require_defined(self._named, self.workspace.source)

    def _configure(self) -> None:
        base = self._folder_for(replace(self._spec, options={}, needs=(), is_router=False))
        if not self.folder.exists() and base.exists():
            with paths.staged(self.folder) as partial:
                process.output(["cp", "--archive", "--reflink=auto", base, partial])
        self.folder.mkdir(exist_ok=True)
        config = self.folder / ".config"
        if not kconfig.is_current(self.folder, self.workspace.source):
            kconfig.mark_stale(self.folder)
            self._make_config(config)
        kconfig.check(self._wishes, config)
        kconfig.mark_current(self.folder)

    def _make_config(self, config: Path) -> None:
        config.unlink(missing_ok=True)
        if not isinstance(self._spec.config, Path):
            kbuild.make(self.label, *self._make_args, "tinyconfig")
        with config.open("a") as file:
            file.write(kconfig.text(self._wishes))
        kbuild.make(self.label, *self._make_args, "olddefconfig")

    def _steps_left(self) -> int:
        """Estimate the build steps left, less the objects that an interrupted build made."""
        options = list(kconfig.read(self.folder / ".config").values()).count("y")
        steps = _STEPS + int(_STEPS_FOR_AN_OPTION * options)
        return max(steps - sum(1 for _ in self.folder.rglob("*.o")), steps // 20)

    def _for_counts(self) -> list[str]:
        """Return make's variables for a kernel that is counted. They edit no source."""
        header = self.folder / _REPEATABLE.name
        if not header.exists() or header.read_bytes() != _REPEATABLE.read_bytes():
            shutil.copyfile(_REPEATABLE, header)
        return [
            f"KCFLAGS={objects.compiler_flags(self.workspace.source)}",
            f"CFLAGS_random.o=-include {header.name}",
        ]

    def _compile(self) -> None:
        arch = _ARCHES[self._arch]
        first = not (self.folder / "vmlinux").exists()
        what = f"Building the kernel {self.label} for {self._arch}"
        if self._spec.chosen_config == PRODUCTION:
            what += " in the production config"
        if self._added:
            what += ", with the options that the scenarios need"
        ui.say(f"{what}. The first build takes minutes" if first else what)
        self._lay_out()
        if self._current_key() != self.key:
            raise InputError(f"a patch of {self.label} changed meanwhile", "Run it again.")
        self._configure()
        steps = self._steps_left()
        pace = Pace(self.label, steps if first else 0)
        with ui.progress() as bar:
            task = bar.add_task(self.label, total=steps if first else None)

            def advance(done: int) -> None:
                bar.update(task, completed=min(done, steps - 1))
                if bar.disable:
                    pace(done)

            targets = [
                arch.target,
                "modules_prepare",
                *(self._for_counts() if arch.counted else ()),
            ]
            kbuild.make(self.label, *self._make_args, *targets, on_line_count=advance)
        # The config's own modules are never built: ours needs only what the image exports.
        # Before 5.8, that list already has this name.
        if (exported := self.folder / "vmlinux.symvers").exists():
            shutil.copy(exported, self.folder / "Module.symvers")
        self._stamp.write_text(self.key)

    @property
    def _stamp(self) -> Path:
        """Return the file that holds the key of the kernel that the workspace last built."""
        return self.workspace.folder / "last-built"

    @property
    def _in_workspace(self) -> bool:
        return self._stamp.exists() and self._stamp.read_text() == self.key

    def _store(self) -> None:
        with paths.staged(self._entry) as partial:
            partial.mkdir()
            if _ARCHES[self._arch].counted:
                process.output(
                    ["objcopy", "--strip-all", self.folder / "vmlinux", partial / "image"]
                )
                shutil.copy(self.folder / ADDRESSES, partial / ADDRESSES)
            else:
                shutil.copy(self.folder / "vmlinux", partial / "image")
            shutil.copy(self.folder / ".config", partial / "config")
            facts = {
                "name": ",".join([self._source.name, *replace(self._spec, append="").changes]),
                "arch": self._arch,
                "release": (self.folder / "include/config/kernel.release").read_text().strip(),
                "workspace": self.workspace.name,
            }
            (partial / "kernel.json").write_text(json.dumps(facts))

    @contextmanager
    def beside(self, base: "Build") -> Iterator[tuple[str, str]]:
        """Lock the workspace that both share, and yield the snapshots of `base` and of this one."""
        if not self.folder.exists():  # it was pruned
            self.kernel(with_headers=True)
        with self.workspace.locked(f"comparing {self.label} with {base.label}"):
            for build in (base, self):
                if not build._source.knows(build._spec.patches):
                    build._lay_out()
            yield (
                base._source.snapshot(base._spec.patches),
                self._source.snapshot(self._spec.patches),
            )

    def laid_out(self) -> Path:
        """Put this kernel's source into the workspace, and return it. The caller holds the lock."""
        if not self._in_workspace:
            self._lay_out()
        return self.workspace.source

    def source_lines(self, file: str) -> list[str]:
        with self.workspace.locked(f"reading {self.label}"):
            source, generated = self.laid_out(), self.folder / file
            path = generated if generated.exists() else source / file
            return path.read_text(errors="replace").split("\n")

    def kernel(self, with_headers: bool = False) -> Kernel:
        """Build whatever the cache lacks. `with_headers` also brings the build tree back."""
        if with_headers or not self.cached:
            with self.workspace.locked(f"building {self.label} for {self._arch}"):
                if (with_headers or not self.cached) and not self._in_workspace:
                    self._compile()
                if not self._entry.exists():
                    self._store()
                if not self.cached:
                    store_sizes(self.folder / "vmlinux", self._entry)
                    if not (self._entry / OBJECTS).exists():
                        objects.keep(self.folder, self._entry / OBJECTS)
                    folder = self.folder / "kbench-module"
                    kbuild.build_module(self.label, self._module, *self._make_args, folder=folder)
        os.utime(self._entry)  # when it was last used, for `kbench cache`
        return Kernel(
            label=self.label,
            key=self.key,
            release=json.loads((self._entry / "kernel.json").read_text())["release"],
            commit=self._source.commit,
            compiler=self._compiler,
            changes=self._spec.changes,
            append=self._spec.append,
            needs=self._added,
            config_name=self._spec.config_name,
            config=self._entry / "config",
            image=self._entry / "image",
            module=self._module,
            headers=self.folder if self._in_workspace else None,
        )
