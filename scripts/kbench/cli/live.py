"""The command that measures the running kernel's own table."""

from typing import Annotated

from typer import Option

from kbench import ui
from kbench.cli import options, results


def live(
    netns: Annotated[
        str,
        Option(metavar="NAME", help="Measure in this namespace of `ip netns`.", show_default=False),
    ] = "",
    iif: Annotated[
        str,
        Option(
            metavar="LINK",
            help="The link by which packets would come in. The default is the first that is up "
            "and forwards, preferably with an address, and is neither lo nor in a bridge or VRF.",
            show_default=False,
        ),
    ] = "",
    patterns: options.Patterns = "random,zipf,scan,repeat,dependent,miss",
    form: Annotated[
        results.Format, Option("--format", case_sensitive=False)
    ] = results.Format.TABLE,
    time_limit: Annotated[
        int, Option(metavar="SECONDS", min=1, help="Stop after this long, with status 3.")
    ] = 120,
    seed: options.Seed = options.SEED,
    output: options.Output = None,
    cpu: options.Cpu = None,
) -> None:
    """Time lookups in the table that the running kernel holds now. It needs root.

    It loads no module, sends no packet, and changes no route, link, neighbour or sysctl.
    """
    from kbench.routes.patterns import several
    from kbench.run import live

    asked = live.Request(several(patterns.split(",")), netns, iif, time_limit, seed, cpu, output)
    folder, failure = live.measure(asked)
    results.show(folder, form)
    ui.say(f"Results: {folder}")
    if failure:
        raise failure
