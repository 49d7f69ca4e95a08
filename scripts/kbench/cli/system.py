"""The commands about this machine: doctor and cache."""

import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from kbench import packages, paths, ui
from kbench.errors import LabError

_GIB = 2**30


def _verdict(name: str, check: Callable[[], object]) -> bool:
    try:
        check()
    except LabError as error:
        print(f"{name}: no: {error.cause}\n    {error.remedy}")
        return False
    print(f"{name}: yes")
    return True


def _tuning() -> Iterator[str]:
    from kbench.measure import machine
    from kbench.results import checks

    facts = machine.describe(machine.lab_cpu(None))
    yield from checks.noise_sources(facts)
    if not facts.invariant_tsc:
        yield checks.VARIABLE_TSC
    cache = next(folder for folder in [paths.cache(), *paths.cache().parents] if folder.exists())
    places = [(cache, 3, "a kernel's build. Set KBENCH_CACHE, or run `kbench cache prune`")]
    places += [(Path(tempfile.gettempdir()), 1, "a full view's job. Set TMPDIR")]
    places += [(Path("/dev/shm"), 3, "uml's memory with a full view. Enlarge it, or set TMPDIR")]
    for folder, gib, use in places:
        if folder.exists() and shutil.disk_usage(folder).free < gib * _GIB:
            yield f"{folder} has under {gib} GiB free, too little for {use}"


def doctor() -> None:
    """Say what this machine can run, and what to install or tune. Exits 3 if it cannot measure."""
    if reason := packages.unsupported():
        print(f"No engine can run: {reason}.\n{packages.ELSEWHERE}")
        raise Exit(LabError.status)
    from kbench.engines.choose import ENGINES
    from kbench.engines.host import check_kernel_accepts_modules
    from kbench.kernel import installed, sources

    usable = [name for name, engine in ENGINES.items() if _verdict(f"engine {name}", engine.check)]
    print(f"--engine auto means {'kvm' if 'kvm' in usable else 'uml'}.\n")
    release = platform.release()
    _verdict("make module", lambda: installed.headers(release))
    _verdict("insmod", lambda: check_kernel_accepts_modules(Path("/")))
    others = sorted(path.parent.name for path in installed.MODULES.glob("*/kernel"))
    for one in others or [release]:
        _verdict(f"--kernel installed:{one}", lambda one=one: installed.require_bootable(one))  # type: ignore[misc]
    print(f"\nDefault kernel: {sources.default()}\nCache: {paths.cache()}")
    for advice in _tuning():
        print(f"note: {advice}.")
    if not usable:
        raise Exit(LabError.status)


def list_cache() -> None:
    """List the cached kernels, build trees, downloads and tables."""
    from kbench.kernel import cache

    print(f"{'kind':<9}{'MiB':>6} {'days idle':>9}  {'id':<17} name")
    for entry in cache.entries():
        key = entry.path.name if entry.workspace else ""
        name = f"{entry.name} ({entry.arch})" if entry.arch else entry.name
        size = entry.size_bytes() / 2**20
        print(ui.printable(f"{entry.kind:<9}{size:>6.0f} {entry.age_days:>9.0f}  {key:<17} {name}"))


def prune_cache(
    only: Annotated[
        list[str] | None,
        Option(metavar="ID|NAME", help="Only this entry, of any kind. May be repeated."),
    ] = None,
    everything: Annotated[bool, Option("--all", help="Kernels, downloads and tables too.")] = False,
    older_than: Annotated[
        int, Option(metavar="DAYS", min=0, help="Only what has been idle this long.")
    ] = 0,
) -> None:
    """Remove build trees. Their kernels' images and modules stay, and still boot."""
    from kbench.kernel import cache

    freed = 0
    for entry in cache.select(only or [], everything, older_than):
        size = entry.size_bytes()
        if cache.remove(entry):
            ui.say(f"Removed {entry.kind} {entry.name}")
            freed += size
    ui.say(f"Freed {freed / 2**20:,.0f} MiB")
