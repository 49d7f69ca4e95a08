"""The commands `profile` and `tree`, which show where a lookup's cost lies and what it walks."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from kbench.cli import options
from kbench.cli.run import conclude
from kbench.errors import InputError, LabError, unknown
from kbench.results.records import Mode, Params

if TYPE_CHECKING:
    from kbench.kernel.build import Build
    from kbench.scenarios.point import Point

MAX_TREE_ROUTES = 100

_SCENARIO_TREE_ROUTES = 12
# Long batches leave nothing to see but the lookups.
_PROFILED = {"batch": 1024, "count": 20_000}


def _print_counts(folder: Path, function: str, operation: str, builds: dict[str, "Build"]) -> None:
    """Print the annotated source of `function` if one is named, or else the cost by function."""
    from kbench.report.terminal import profiles
    from kbench.results import store, summary

    def source(kernel: str, file: str) -> list[str]:
        return builds[kernel].source_lines(file)

    rows = summary.rows(store.read(folder))
    listings = list(profiles.annotations(rows, source, operation))
    for text in listings or profiles.function_tables(rows, operation):
        print(f"\n{text}")
    if function and not listings:
        who = f"the {operation} never" if operation else "none of these lookups"
        remedy = "Name a function that is called or inlined there, and give -o a new folder."
        raise InputError(f"{who} ran {function}()", remedy)


def _with_and_without_a_rule(points: list["Point"], settings: dict[str, int]) -> list["Point"]:
    """Measure each point that has no parameters twice: with no policy rule, and with one."""
    return [
        replace(point, case=case, settings=settings)
        for point in points
        for case in ([point.case] if point.case else [Params(rules=0), Params(rules=1)])
    ]


def _points_performing(operation: str, points: list["Point"]) -> list["Point"]:
    """Return the points that perform an operation. Raise if none does."""
    if not (found := [point for point in points if operation in point.operations]):
        offered = dict.fromkeys(name for point in points for name in point.operations)
        raise unknown("operation of these scenarios called", operation, offered)
    return found


def profile(
    scenarios: options.Scenarios = None,
    kernels: options.Kernels = None,
    engine: Annotated[
        str,
        Option(
            metavar="NAME",
            help="How the kernel is run: uml or icount. The default is uml for lookups.",
            show_default=False,
        ),
    ] = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "1000",
    pattern: Annotated[str, Option(metavar="NAME", help="How destinations are chosen.")] = "random",
    functions: options.Functions = "all",
    operation: Annotated[
        str,
        Option(
            metavar="NAME",
            help="On icount, profile this operation of the scenarios, such as insert, and not "
            "their lookups.",
            show_default=False,
        ),
    ] = "",
    setup: options.Setup = "",
    script: options.Script = "",
    annotate: Annotated[
        str,
        Option(
            metavar="FUNCTION",
            help="On icount, print this function's source with the instructions of each line.",
            show_default=False,
        ),
    ] = "",
    seed: options.Seed = options.SEED,
    output: options.Output = None,
) -> None:
    """Draw a flame graph of each lookup function, without rules and with one.

    On uml, perf samples a kernel that is built with frame pointers. On icount, the graphs are
    exact counts of instructions and of cache misses, in any x86 kernel. A table then lists
    each function with its calls, misses and mispredictions, and a second kernel gets a graph of
    what differs. An operation or a script gets the table alone.
    """
    from kbench.engines.base import require_packages
    from kbench.engines.choose import choose
    from kbench.instruments.perf import Perf
    from kbench.instruments.tracing import FunctionTracer
    from kbench.kernel import ready, spec
    from kbench.run import plan, request, runner
    from kbench.run.harness import Harness
    from kbench.workloads.base import SCRIPT

    operation = operation.lower() or (SCRIPT if script else "")
    engine = engine or ("icount" if operation else "uml")
    if operation and engine.lower() != "icount":
        raise InputError("only counts can profile an operation or a script", "Use --engine icount.")
    if engine.lower() not in ("uml", "icount"):
        raise InputError(f"there is no profile on {engine!r}", "Use --engine uml or icount.")
    specs = [spec.parse(text) for text in kernels or [""]]
    harness, settings = Harness(choose(engine), whole_stacks=True), {}
    if annotate and (harness.engine.timed or any(map(ready.kind_of, specs))):
        cause = "--annotate needs counts, in a kernel that kbench builds"
        raise InputError(cause, "Use --engine icount, and give --kernel a source.")
    if harness.engine.timed:
        require_packages("profile", "`kbench profile`")
        specs = [replace(s, options={"CONFIG_FRAME_POINTER": "y"} | s.options) for s in specs]
        harness, settings = replace(harness, extras=(Perf(),)), _PROFILED
    if script and not scenarios:
        asked = plan.Options(sizes=sizes, seed=seed, setup=setup, script=script)
    else:
        named, lookups = scenarios or ["ipv4-full", "ipv6-full"], "" if operation else functions
        asked = plan.Options(
            named, "", routes or (), sizes, "", pattern, lookups, seed, setup, script
        )
    run_request = request.make(asked, harness, specs, Mode.PROFILE, repeat=1, output=output)
    planned = run_request.plan
    if len(planned.patterns) > 1:
        raise InputError("a profile is of one pattern", "Name one.")
    if any(function.is_control for point in planned.points for function in point.functions):
        raise InputError("a control makes no calls to profile", "Name a lookup function.")
    if operation:
        points = _points_performing(operation, planned.points)
    else:
        points = _with_and_without_a_rule(planned.points, settings)
    if not (harness.extras or harness.has_plugin):
        raise LabError("a counted profile needs the plugin", "Use another QEMU, or --engine uml.")
    run_request, function = (
        replace(run_request, plan=replace(planned, points=points)),
        annotate.rstrip("()"),
    )
    prepared = runner.prepare(run_request)
    tracer = FunctionTracer(function, operation) if function else prepared.tracer
    outcome = runner.boot(run_request, replace(prepared, tracer=tracer))
    conclude(outcome, plot=not operation)
    outcome.require_whole()
    _print_counts(outcome.folder, function, operation, prepared.builds)


def tree(
    source: Annotated[str, Argument(metavar="FILE|SCENARIO", show_default=False)],
    size: Annotated[
        str,
        Option(
            metavar="N",
            help=f"How many routes to draw, up to {MAX_TREE_ROUTES}. The default is all of "
            f"a file's, or {_SCENARIO_TREE_ROUTES} of a scenario's.",
            show_default=False,
        ),
    ] = "",
    kernel: options.Kernel = "",
    engine: options.Engine = "auto",
    seed: options.Seed = options.SEED,
    output: options.Output = None,
) -> None:
    """Draw the tree that the kernel builds for a few routes, with Graphviz."""
    from kbench.engines.base import require_packages
    from kbench.engines.choose import choose
    from kbench.instruments.shape import Listing
    from kbench.kernel import spec
    from kbench.run import plan, request, runner
    from kbench.run.harness import Harness
    from kbench.scenarios import catalogue

    if source.lower() in catalogue.built_in() or source.lower().endswith(".toml"):
        asked = plan.Options([source], sizes=size or str(_SCENARIO_TREE_ROUTES), seed=seed)
    else:
        asked = plan.Options(routes=[source], sizes=size or "all", seed=seed)
    harness = Harness(choose(engine), (Listing(),))
    run_request = request.make(asked, harness, [spec.parse(kernel)], Mode.TREE, output=output)
    if (
        most := max(p.size * (1 + p.setup.sources) for p in run_request.plan.points)
    ) > MAX_TREE_ROUTES:
        raise InputError(
            f"a tree of {most:,} routes is too large to draw: the limit is {MAX_TREE_ROUTES}",
            "Give --size N for an excerpt, or a shorter file.",
        )
    require_packages("tree", "`kbench tree`")
    outcome = runner.measure(run_request)
    conclude(outcome, plot=True)
    outcome.require_whole()
