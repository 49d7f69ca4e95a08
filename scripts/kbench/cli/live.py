"""The commands `live` and `snapshot`, which measure or save the router that kbench runs on."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from kbench import ui
from kbench.cli import options, results
from kbench.errors import InputError
from kbench.linux import TABLES

_Netns = Annotated[
    str, Option(metavar="NAME", help="Work in this namespace of `ip netns`.", show_default=False)
]


def live(
    netns: _Netns = "",
    iif: Annotated[
        str,
        Option(
            metavar="LINK",
            help="The link by which packets would come in. The default is the first that is up "
            "and forwards, preferably with an address, and is neither lo nor in a bridge.",
            show_default=False,
        ),
    ] = "",
    vrf: Annotated[
        str, Option(metavar="NAME", help="Come in by a link of this VRF.", show_default=False)
    ] = "",
    table: Annotated[
        str,
        Option(
            metavar="NUMBER|main",
            help="Look this table up directly, past the rules. It needs Linux 6.5.",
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
    from kbench.snapshots import files
    from kbench.this_router import live

    try:
        number = files.number(table or "0", TABLES)
    except ValueError as error:
        raise InputError(f"--table: {error}", "`ip -Numeric rule` shows the numbers.") from error
    drawn = several(patterns.split(","))
    asked = live.Request(drawn, netns, iif, time_limit, seed, cpu, output, vrf, number)
    folder, failure = live.measure(asked)
    results.show(folder, form)
    ui.say(f"Results: {folder}")
    if failure:
        raise failure


def snapshot(
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="The new folder for the snapshot."),
    ] = None,
    netns: _Netns = "",
    print_script: Annotated[
        bool,
        Option(
            "--print-script",
            help="Print a shell script that does the same on a router without kbench, and that "
            "writes a tar archive.",
        ),
    ] = False,
) -> None:
    """Save this router, so that `kbench run DIR` can rebuild it in a lab. It needs root.

    It changes nothing, and reads no key. Only you may read the folder, which holds addresses.
    """
    from kbench.snapshots import files
    from kbench.this_router import snapshot

    if print_script:
        print(files.SCRIPT.read_text(), end="")
    elif output:
        snapshot.take(netns, output)
        ui.say(f"To measure it: kbench run {shlex.quote(str(output))}")
    else:
        raise InputError("a snapshot needs a folder", "Name a new one with -o.")
