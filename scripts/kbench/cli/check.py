"""The command that leads from a patch to its verdict: check."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from kbench.cli import commits, options, printing
from kbench.cli.printing import Format
from kbench.errors import InputError
from kbench.host import paths
from kbench.results.records import Mode


def _without_paths(scenarios: list[str], setup: str, script: str, sizes: str) -> list[str]:
    """Return the options that name the user's own work, with each file by its name alone."""
    given = [("--scenario", name) for name in scenarios]
    given += [("--setup", setup), ("--script", script), ("--sizes", sizes)]
    return [word for option, name in given if name for word in (option, Path(name).name)]


def check(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[RANGE | PATCH... | -]",
            help="A commit, a range such as origin/main..HEAD, or files of patches or mails. "
            "- means standard input. The default is the uncommitted changes, or else the last "
            "commit.",
            show_default=False,
        ),
    ] = None,
    kernel: Annotated[
        str,
        Option(
            metavar="SPEC",
            help="The kernel that the patches apply to, such as debian:6.12, or changes to the "
            "build, such as CONFIG_X=y. The default is the tree that you are in.",
            show_default=False,
        ),
    ] = "",
    each: Annotated[bool, Option("--each", help="Judge each commit or patch by itself.")] = False,
    no_time: Annotated[
        bool, Option("--no-time", help="Go by the counts alone, and time nothing.")
    ] = False,
    form: printing.FormatOption = Format.TEXT,
    verbose: printing.Verbose = False,
    scenarios: Annotated[
        list[str] | None,
        Option("--scenario", metavar="NAME|FILE.toml", help="Measure this scenario as well."),
    ] = None,
    setup: options.Setup = "",
    script: options.Script = "",
    sizes: Annotated[
        str,
        Option(metavar="N,...", help="The sizes of --script or --scenario.", show_default=False),
    ] = "",
    threshold: options.Threshold = "1",
    metric: options.Metrics = "",
    seed: options.Seed = options.SEED,
    output: options.Output = None,
    cluster: options.Cluster = "",
) -> None:
    """Judge a patch: count and time the work that runs its code, before and after.

    The exit status is 1 if the patched kernel is broken or wrong, or if a cost got worse. Otherwise
    it is 3 if some changed code did not run or could not be judged, and 0 only if all of it was.
    """
    from kbench.judge.gate import Gate
    from kbench.kernel import spec, subject
    from kbench.run import plan

    with printing.always_a_verdict(form), paths.scratch() as scratch:
        least, gate = options.fraction(threshold), Gate.parse(metric)
        work = None
        if scenarios or setup or script:
            work = plan.Options(scenarios or (), sizes=sizes, seed=seed, setup=setup, script=script)
        elif sizes:
            remedy = "Add --script or --scenario, or drop it."
            raise InputError("--sizes is for your own work", remedy)
        patches = subject.find(words or [], spec.parse(kernel), each, scratch)
        own_words = _without_paths(scenarios or [], setup, script, sizes)
        if seed != options.SEED:
            own_words += ["--seed", str(seed)]
        if no_time:
            own_words.append("--no-time")
        asked = commits.Commits(
            specs=patches.specs,
            mode=Mode.SERIES if each else Mode.CHECK,
            work=work,
            chooses_points=True,
            check_command=["kbench", "check", *patches.words, *own_words],
            seed=seed,
            is_timed=not no_time,
            engine="icount",
            output=output,
            cluster=cluster,
        )
        ruling = printing.print_verdict(commits.compared(asked, gate, least), gate, form, verbose)
    raise Exit(ruling.status)
