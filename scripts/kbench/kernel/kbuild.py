"""Running the kernel's make."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from kbench import ui
from kbench.errors import BuildError, DiskFull, KernelError
from kbench.host import paths, process
from kbench.host.paths import digest

# Fixed, so that a build depends on its inputs alone and names no machine.
_STAMPS = {
    "KBUILD_BUILD_USER": "kbench",
    "KBUILD_BUILD_HOST": "kbench",
    "KBUILD_BUILD_VERSION": "1",
    "KBUILD_BUILD_TIMESTAMP": "Wed Jun 21 00:00:00 UTC 2017",
    "LC_ALL": "C",
}

_REFUSAL = re.compile(
    r"^(\S+:\d+(:\d+)?: (fatal )?(error|syntax error|\*\*\*).*|.*(undefined reference to|"
    r"multiple definition of|undefined symbol:|No rule to make target|ERROR: modpost:).*)",
    re.MULTILINE | re.IGNORECASE,
)
_IN_THE_CACHE = r"(%s/trees/\w+|\.\.)/source/"
_OF_THE_MACHINE = re.compile(
    r"Killed signal|internal compiler error|out of memory|Cannot allocate memory|: not found$",
    re.MULTILINE,
)


def cpus() -> int:
    return len(os.sched_getaffinity(0))


def _first_refusal(output: str) -> str:
    """Return the first line in which a tool refuses the source, or "" if the machine failed."""
    found = _REFUSAL.search(output)
    return found[0].strip() if found and not _OF_THE_MACHINE.search(output) else ""


def make(what: str, *args: str, on_line_count: Callable[[int], None] | None = None) -> str:
    """Run make, clear of the variables of any make that started kbench. Returns its output."""
    env = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    with paths.scratch() as scratch, (log := scratch / "log").open("wb") as file:

        def watch() -> bool:
            if on_line_count:
                on_line_count(log.read_bytes().count(b"\n"))
            return True

        command = ["make", f"-j{cpus()}", *args]
        with process.group(command, env=env | _STAMPS, stdout=file, stderr=subprocess.STDOUT) as m:
            status = process.wait(m, watch)
        # The source is a copy in the cache, and a reader wants the paths of their own tree.
        output = re.sub(
            _IN_THE_CACHE % re.escape(str(paths.cache())), "", log.read_text(errors="replace")
        )
    if not status:
        return output
    errors = [line for line in output.splitlines() if not re.match(r"  [A-Z]{2,}\b", line)]
    detail = "\n".join(errors[-25:])
    if "No space left on device" in output:
        raise DiskFull(f"{paths.cache()} or {scratch.parent}")
    remedy = "`kbench doctor` lists missing tools; an old kernel may need an older cc=."
    if "unrecognized command-line option" in output:
        remedy = "Install the compiler that built this kernel, or build it from its source."
    elif refusal := _first_refusal(output):
        raise BuildError(f"{what} does not build", refusal, detail)
    raise KernelError(f"{what} does not build", remedy, detail)


def _module_files() -> list[Path]:
    files = (file for name in ("*.[ch]", "Kbuild*") for file in paths.MODULE_SOURCE.rglob(name))
    return sorted(file for file in files if not file.name.endswith(".mod.c"))


def module_digest() -> str:
    return digest(*(file.read_bytes() for file in _module_files()))


def build_module(what: str, target: Path, *args: str, folder: Path | None = None) -> None:
    """Build a copy of the module's source. `args` name the kernel's build folder.

    In a `folder` that is kept, only what has changed is compiled the next time.
    """
    with paths.staged(target) as partial:
        folder = folder or partial.parent
        folder.mkdir(exist_ok=True)
        for file in _module_files():
            copy = folder / file.relative_to(paths.MODULE_SOURCE)
            if not copy.exists() or copy.read_bytes() != file.read_bytes():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        try:
            output = make(f"the module for {what}", *args, f"M={folder}", "modules")
        except BuildError as error:  # the kernel itself is sound
            remedy = "kbench_mod/compat/ must learn of an interface that this kernel has changed."
            raise KernelError(error.cause, remedy, error.detail) from error
        for line in output.splitlines():
            if "warning:" in line.lower():
                ui.warn(f"building the module for {what}: {line.strip()}")
        (folder / "kbench.ko").replace(partial)
