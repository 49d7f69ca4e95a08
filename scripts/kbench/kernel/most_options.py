"""Compiling a few objects with nearly every option on, to see what a smaller config leaves out."""

import shutil
from contextlib import suppress
from pathlib import Path

from kbench.errors import KernelError
from kbench.kernel import kbuild, kconfig, objects
from kbench.kernel.build import Build

_BUT = Path(__file__).with_name("configs") / "most.config"


def compile_into(target: Path, build: Build, names: list[str]) -> None:
    """Compile these objects of `build`'s source, or as many as will. The caller holds the lock."""
    source, folder = build.laid_out(), build.folder_beside(_BUT.read_text())
    make = [*build.make_args_in(folder), f"KCFLAGS={objects.compiler_flags(source)}"]
    folder.mkdir(exist_ok=True)
    if not kconfig.is_current(folder, source):
        kbuild.make(build.label, *make, "allyesconfig", f"KCONFIG_ALLCONFIG={_BUT}")
        kconfig.mark_current(folder)
    for name in names:
        (folder / name).unlink(missing_ok=True)
    with suppress(KernelError):  # even this config lacks some files
        kbuild.make(build.label, *make, "--keep-going", *names)
    for name in names:
        if (folder / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / name, target / name)
