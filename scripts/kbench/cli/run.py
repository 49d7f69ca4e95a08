"""The commands `run` and `shell`, which boot a kernel to measure it or to work in it."""

import importlib.util
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kbench import ui
from kbench.cli import options, results
from kbench.errors import LabError

if TYPE_CHECKING:
    from kbench.results.store import Run
    from kbench.run.request import Request
    from kbench.run.runner import Outcome


def engine_for(name: str, cluster: str) -> str:
    """Return the engine's name. On a cluster the default is icount, as machines differ in speed."""
    return "icount" if cluster and name.lower() in ("", "auto") else name


def measure(request: "Request", cluster: str) -> "Outcome":
    """Carry out a request on this machine, or on the Dask cluster at the address `cluster`."""
    from kbench.run import runner

    if not cluster:
        return runner.measure(request)
    if not importlib.util.find_spec("distributed"):
        raise LabError("--cluster needs Dask", "Install kbench with it: pip install '.[cluster]'")
    from kbench.run.cluster import client

    return client.measure(request, cluster)


def conclude(outcome: "Outcome", plot: bool, briefly: bool = False) -> "Run | None":
    """Print whatever was measured, even if some of it failed, and return the stored run.

    `briefly` prints only the summary of a full table's costs, if the run has one.
    """
    from kbench.report.terminal import short_answer, show

    if not outcome.points:
        return None
    stored = results.load(outcome.folder)
    if briefly and (answer := short_answer.text(stored)):
        print(answer)
        ui.say(f"For every figure: kbench show {outcome.folder}")
    else:
        show.as_table(stored, results.ROUTER_CPUS)
        ui.say(f"Results: {outcome.folder}")
    if plot:
        print(*results.draw([stored]), sep="\n")
    if len(stored.kernels) > 1:
        ui.say(f"For a verdict: kbench compare {outcome.folder}")
    return stored


def run(
    scenarios: options.Scenarios = None,
    kernels: options.Kernels = None,
    engine: options.Engine = "auto",
    suite: options.Suite = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    densities: options.Densities = "",
    patterns: options.Patterns = "",
    functions: options.Functions = "",
    setup: options.Setup = "",
    script: options.Script = "",
    what_ifs: Annotated[
        str,
        Option(
            "--what-if",
            metavar="CHANGE,...",
            help="Also measure a snapshot with each of these changes: objects or inline for its "
            "next hops, no-firewall, or lose:LINK.",
            show_default=False,
        ),
    ] = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
    output: options.Output = None,
    cpu: options.Cpu = None,
    cluster: options.Cluster = "",
    plot: Annotated[
        bool, Option("--plot", help="Also draw the graphs, and write the report.")
    ] = False,
) -> None:
    """Measure lookups, and what it costs to load the table, on one kernel or on several.

    The default suite is quick for one kernel, and verdict for several. If the run is
    interrupted, the same command resumes it.
    """
    from kbench.engines.choose import choose
    from kbench.kernel import spec
    from kbench.run import plan, request
    from kbench.run.harness import Harness

    specs = [spec.parse(text) for text in kernels or [""]]
    engine = engine_for(engine, cluster)
    chosen = choose(engine, needs_module=functions.strip().lower() not in ("bpf", "bpf_fib_lookup"))
    asked = plan.Options(
        scenarios or (),
        suite,
        routes or (),
        sizes,
        densities,
        patterns,
        functions,
        seed,
        setup,
        script,
        what_ifs,
    )
    run_request = request.make(asked, Harness(chosen), specs, repeat=repeat, output=output, cpu=cpu)
    outcome = measure(run_request, cluster)
    is_narrowed = any([scenarios, sizes, patterns, functions, setup, script, specs[1:]])
    stored = conclude(outcome, False, briefly=run_request.plan.suite == "quick" and not is_narrowed)
    if stored and plot:
        results.draw([stored])
        print(results.write_report([stored]))
    outcome.require_whole()


def shell(
    command: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", show_default=False)
    ] = None,
    kernel: options.Kernel = "",
    engine: options.Engine = "auto",
    memory: Annotated[
        int, Option(metavar="MIB", min=128, help="How much memory the booted kernel gets.")
    ] = 2048,
) -> None:
    """Boot a kernel with the module loaded, and open a shell in it.

    The shell has `ip`, and the dummy links out1 to out4. If you give a COMMAND, or a script on
    standard input, kbench runs it and exits with its status.
    """
    from kbench.engines import shell
    from kbench.engines.choose import choose
    from kbench.kernel import spec

    parsed = spec.parse(kernel)
    chosen = choose(engine)
    chosen.check_settings()
    chosen.require_sandbox("a shell")
    raise Exit(shell.run(chosen, chosen.locate(parsed).kernel(), command or [], memory))
