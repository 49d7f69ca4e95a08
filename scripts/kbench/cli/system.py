"""The commands `doctor` and `cache`, which examine this machine and manage kbench's cache."""

import functools
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from kbench import ui
from kbench.errors import InputError, KbenchError, LabError
from kbench.host import cpus, packages, paths

_GIB = 2**30


def _print_check(name: str, check: Callable[[], object]) -> bool:
    """Run a check, print yes or no after `name`, and return whether it passed."""
    try:
        check()
    except KbenchError as error:
        print(f"{name}: no: {error.cause}\n    {error.remedy}")
        return False
    print(f"{name}: yes")
    return True


def _tuning() -> Iterator[str]:
    """Yield advice on whatever about this machine makes measurements noisy or impossible."""
    from kbench.engines import containment
    from kbench.results import checks
    from kbench.run import machine

    facts = machine.describe(cpus.first(None))
    yield from checks.noise_sources(facts)
    if not facts.invariant_tsc:
        yield checks.VARIABLE_TSC
    if facts.emulated:
        yield "this CPU is emulated, so only icount gives figures for lookups"
    if not (containment.walls().sandbox_options or containment.has_own_pids()):
        yield "this machine allows no PID namespace, so a lab can see its other processes"
    cache = next(folder for folder in [paths.cache(), *paths.cache().parents] if folder.exists())
    places = [(cache, 3, "a kernel's build. Set KBENCH_CACHE, or run `kbench cache prune`")]
    places += [(Path(tempfile.gettempdir()), 1, "a full view's job. Set TMPDIR")]
    for folder, gib, use in places:
        if folder.exists() and shutil.disk_usage(folder).free < gib * _GIB:
            yield f"{folder} has under {gib} GiB free, too little for {use}"


def _check_plugin() -> None:
    from kbench.engines.choose import ENGINES
    from kbench.instruments.model import Model

    if obstacle := ENGINES["icount"].refuses_plugin(Model().plugin):
        raise LabError(
            obstacle,
            "Put a QEMU with plugins, from 7.2 to 11.1, first on the PATH. Debian's has them. "
            "To build one in the source from https://www.qemu.org/download, run: ./configure "
            "--target-list=x86_64-softmmu --enable-plugins --enable-virtfs && make && "
            'export PATH="$PWD/build:$PATH"',
        )


def _examine(text: str) -> None:
    """Say whether the ready-built kernel that `text` names can be booted and measured."""
    from kbench.engines.choose import ENGINES
    from kbench.kernel import kconfig, prebuilt, ready, spec

    if not (parts := ready.find(parsed := spec.parse(text))):
        raise InputError(
            f"{text} is not a kernel that is already built",
            "Name built:DIR, installed or debian-image:X.Y. kbench configures the others itself.",
        )
    print(ui.printable(f"{parts.name} is Linux {parts.release}, built by {parts.compiler}."))
    engine = ENGINES["uml" if parts.arch == "um" else "icount"]
    usable = _print_check("A lab can boot it", lambda: prebuilt.require_bootable(parts))
    usable = usable and _print_check("The module builds", lambda: engine.locate(parsed).kernel())
    if unlike := ", ".join(kconfig.unlike_minimal(parts.options, parts.source)):
        print(f"note: kbench's own config also has {unlike}. Figures and scenarios depend on that.")
    if not usable:
        raise Exit(LabError.status)


def doctor(
    kernel: Annotated[
        str,
        Argument(
            metavar="[SPEC]",
            help="A kernel that is already built, such as built:DIR.",
            show_default=False,
        ),
    ] = "",
) -> None:
    """Say what this machine can run, and what to install or tune.

    With a SPEC, name instead the options that this kernel needs for kbench and does not have.
    The exit status is 3 if nothing can be measured.
    """
    if kernel:
        _examine(kernel)
        return
    if reason := packages.unsupported():
        print(f"No engine can run: {reason}.\n{packages.ELSEWHERE}")
        raise Exit(LabError.status)
    from kbench.engines.choose import ENGINES
    from kbench.engines.host import check_kernel_accepts_modules
    from kbench.kernel import ready, spec

    def bootable(name: str) -> None:
        ENGINES["icount"].locate(spec.parse(name)).check()

    usable = [
        name for name, engine in ENGINES.items() if _print_check(f"engine {name}", engine.check)
    ]
    if "icount" in usable:
        _print_check("icount's counts of cache misses and operations", _check_plugin)
    for name in usable:
        if not ENGINES[name].shared:
            check = functools.partial(ENGINES[name].require_sandbox, "a script")
            _print_check(f"scripts and shells on {name}", check)
    auto = "kvm" if "kvm" in usable else "uml"
    print(f"--engine auto means {auto}.\n")
    release = platform.release()
    _print_check("make module", lambda: ready.headers(release))
    _print_check("insmod", lambda: check_kernel_accepts_modules(Path("/")))
    others = sorted(path.parent.name for path in ready.MODULES.glob("*/kernel"))
    for name in (f"installed:{other}" for other in others or [release]):
        _print_check(f"--kernel {name}", functools.partial(bootable, name))
    print(f"\nDefault kernel: {ENGINES[auto].default_source()}\nCache: {paths.cache()}")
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
        Option(metavar="ID|NAME", help="Remove only this entry. It may be repeated."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Also remove kernels, downloads and tables.")
    ] = False,
    older_than: Annotated[
        int, Option(metavar="DAYS", min=0, help="Remove only what has been idle this long.")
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
