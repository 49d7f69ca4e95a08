"""The commands `history` and `variants`, which measure many versions or configs of the kernel."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kbench import ui
from kbench.cli import options
from kbench.cli.run import conclude, engine_for, measure
from kbench.errors import InputError
from kbench.results.records import Mode, Variant

if TYPE_CHECKING:
    from kbench.run.request import Request


_VARIANT_SIZE = "1000"
_DryRun = Annotated[bool, Option("--dry-run", help="Only say what would be built and measured.")]


def _announce(requests: list["Request"]) -> None:
    """Say which kernels must be built and how many boots are needed, and how long that takes."""
    from kbench.kernel import build, cache, ready
    from kbench.run import schedule

    # By name: to know for certain, each source would have to be downloaded first.
    have = {(entry.name, entry.arch) for entry in cache.kernels()}
    wanted = {
        (
            replace(
                named,
                source=named.source or request.harness.engine.default_source(),
                append="",
                label="",
            ).name,
            request.harness.engine.arch,
        ): None
        for request in requests
        for named in request.specs
        if not ready.kind_of(named)
    }
    if cached := [name for name, arch in wanted if (name, arch) in have]:
        ui.say(f"In the cache: {'; '.join(cached)}")
    if lacking := [key for key in wanted if key not in have]:
        seconds = sum(build.estimate_s(arch) for _, arch in lacking)
        names = "; ".join(f"{name} ({arch})" for name, arch in lacking)
        ui.say(
            f"To build, in {ui.duration(seconds)} if this machine is quick and idle, and"
            f" up to {2 * len(lacking)} GiB: {names}"
        )
    each = [
        schedule.estimate_s(point, request.harness)
        for request in requests
        for point in request.plan.points * request.rounds * len(request.specs)
    ]
    ui.say(f"To measure: {len(each)} boots, in about {ui.duration(sum(each))}")


def history(
    kernels: Annotated[
        list[str] | None,
        Argument(
            metavar="[SPEC]...",
            help="The kernels, written as for --kernel of `kbench run`. The default is late "
            "releases from 5.10 to 7.3, which are Debian's if this machine has a Debian "
            "mirror.",
            show_default=False,
        ),
    ] = None,
    engine: options.Engine = "auto",
    suite: Annotated[
        str,
        Option(
            metavar="NAME",
            help="With articles, destinations are scanned in order and no default route is kept.",
            show_default=False,
        ),
    ] = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    patterns: options.Patterns = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
    output: options.Output = None,
    cpu: options.Cpu = None,
    cluster: options.Cluster = "",
    drop_trees: Annotated[
        bool,
        Option(
            "--drop-trees",
            help="Remove each kernel's build tree once it is built, to save disk space.",
        ),
    ] = False,
    dry_run: _DryRun = False,
) -> None:
    """Measure kernel versions at the articles' sizes, and draw their progression.

    A kernel that fails to build or boot is left out. The same command resumes an
    interrupted run.
    """
    from kbench.engines.choose import choose
    from kbench.kernel import sources, spec
    from kbench.run import plan
    from kbench.run.harness import Harness
    from kbench.run.request import make

    chosen = choose(engine_for(engine, cluster))
    specs = [spec.parse(text) for text in kernels or sources.history()]
    asked = plan.Options(
        (), suite, routes or (), sizes, patterns=patterns, seed=seed, like="history"
    )
    how = {"repeat": repeat, "output": output, "cpu": cpu, "drop_trees": drop_trees}
    run_request = make(asked, Harness(chosen), specs, Mode.HISTORY, **how)
    _announce([run_request])
    if not dry_run:
        outcome = measure(run_request, cluster)
        conclude(outcome, plot=True)
        outcome.require_whole()


def variants(
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="[VARIANT]...",
            help="The variants to measure, by their names in routes/variants.toml. The default "
            "is all of them.",
            show_default=False,
        ),
    ] = None,
    kernel: options.Kernel = "",
    engine: options.Engine = "auto",
    sizes: options.Sizes = "",
    repeat: options.Repeat = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Each variant gets a folder in this one."),
    ] = None,
    cpu: options.Cpu = None,
    dry_run: _DryRun = False,
) -> None:
    """Measure one kernel with and without some options, and draw a bar graph of each.

    A variant that needs an x86 kernel is counted on icount if the engine is uml.
    """
    from kbench.engines.choose import choose
    from kbench.kernel import spec
    from kbench.run import plan, runner
    from kbench.run.harness import Harness
    from kbench.run.request import make
    from kbench.scenarios import catalogue

    chosen = choose(engine)
    if chosen.name == "host":
        raise InputError("the host engine cannot boot a variant", "Use kvm, uml or icount.")
    requests = []
    for name in map(str.lower, names or catalogue.entries("variant")):
        variant = catalogue.entry("variant", name)
        able = choose("icount") if variant.get("x86") and chosen.arch == "um" else chosen
        if able is not chosen:
            ui.say(f"{name} needs an x86 kernel, so icount counts its instructions")
        bars = variant.pop("bars").items()
        specs = [
            replace(spec.parse(",".join(filter(None, [kernel, change]))), label=label)
            for label, change in bars
        ]
        sets = [n for n in catalogue.route_sets() if n.startswith(variant.get("family", ""))]
        asked = plan.Options(sets, sizes=sizes or _VARIANT_SIZE)
        how = {"repeat": repeat if able.timed else None, "output": output and output / name}
        facts = Variant(name, **variant)
        requests.append(
            make(asked, Harness(able), specs, Mode.VARIANT, cpu=cpu, variant=facts, **how)
        )
    _announce(requests)
    outcomes = []
    for request in [] if dry_run else requests:
        outcomes.append(runner.measure(request))
        conclude(outcomes[-1], plot=True)
    for outcome in outcomes:
        outcome.require_whole()
