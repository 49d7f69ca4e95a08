"""The commands `compare` and `bisect`, which say whether a kernel got worse."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from kbench import ui
from kbench.cli import commits, options, printing, results
from kbench.cli.printing import Format
from kbench.errors import InputError, LabError
from kbench.host import process
from kbench.results.records import Mode

_GOOD = "good"  # its kernel's label
SKIP_COMMIT, STOP_BISECTION = 125, 128  # to git bisect run

_Engine = Annotated[
    str,
    Option(
        "--engine",
        metavar="NAME",
        help="How each commit's kernel is run. The default is icount, if this machine can run it.",
        show_default=False,
    ),
]
_Changes = Annotated[
    str,
    Option(
        "--with",
        metavar="CHANGES",
        help="Build every commit with these changes, such as config=FILE,cc=gcc-11.",
        show_default=False,
    ),
]


def compare(
    folders: Annotated[
        list[str] | None,
        Argument(
            metavar="DIR [DIR]",
            help="The folder of one run, or those of two. With --series, name the scenarios to "
            "measure instead.",
            show_default=False,
        ),
    ] = None,
    threshold: options.Threshold = "1",
    metric: options.Metrics = "",
    form: printing.FormatOption = Format.TEXT,
    verbose: printing.Verbose = False,
    series: Annotated[
        str,
        Option(
            metavar="BASE..HEAD",
            help="First measure each of these commits of the kernel tree that you are in. The "
            "options below apply only to this.",
            show_default=False,
        ),
    ] = "",
    changes: _Changes = "",
    engine: _Engine = "",
    suite: options.Suite = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    patterns: options.Patterns = "",
    setup: options.Setup = "",
    script: options.Script = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
    output: options.Output = None,
    cluster: options.Cluster = "",
) -> None:
    """Say what changed between the kernels of a run, between two runs, or between a run's cases.

    The exit status is 1 if the new kernel is broken or wrong, or if a cost got worse. Otherwise
    it is 3 if something could not be judged, and 0 only if everything was.
    """
    from kbench.judge import compare
    from kbench.judge.gate import Gate

    words = folders or []
    with printing.always_a_verdict(form):
        least, gate = options.fraction(threshold), Gate.parse(metric)
        if series:
            from kbench.kernel.commits import only_changes, tree_at
            from kbench.kernel.commits import series as specs_of
            from kbench.run import plan

            asked = commits.Commits(
                specs=specs_of(tree_at(), series, only_changes(changes)),
                mode=Mode.SERIES,
                work=plan.Options(
                    words, suite, routes or (), sizes, "", patterns, "", seed, setup, script
                ),
                engine=engine,
                repeat=repeat,
                output=output,
                cluster=cluster,
            )
            comparison = commits.compared(asked, gate, least)
        elif any(
            [
                changes,
                engine,
                suite,
                routes,
                sizes,
                patterns,
                setup,
                script,
                repeat,
                output,
                cluster,
            ]
        ):
            remedy = "To measure kernels, use `kbench run`."
            raise InputError("these options apply only with --series", remedy)
        elif len(words) not in (1, 2):
            remedy = "To measure and compare commits, use --series BASE..HEAD."
            raise InputError("compare takes the folder of one run, or those of two", remedy)
        else:
            first, *second = (results.load(Path(word), for_verdict=True) for word in words)
            comparison = (
                compare.between(first, second[0], least) if second else compare.within(first, least)
            )
        ruling = printing.print_verdict(comparison, gate, form, verbose)
    raise Exit(ruling.status)


@contextmanager
def _stopping_git() -> Iterator[None]:
    """Turn any failure into the exit status that stops `git bisect run`.

    git would take another status to mean a bad commit, and end by blaming the wrong one.
    """
    try:
        yield
    except Exception as error:
        ui.report(process.explained(error))
        raise Exit(STOP_BISECTION) from error


class BisectCommand(TyperCommand):
    """Makes a mistake in the options stop `git bisect run` too, and not mark a commit bad."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if getattr(error, "exit_code", 0):
                error.exit_code = STOP_BISECTION  # type: ignore[attr-defined]
            raise


def bisect(
    good: Annotated[str, Argument(metavar="GOOD", help="A commit from before the regression.")],
    scenarios: options.Scenarios = None,
    threshold: options.Threshold = "1",
    metric: options.Metrics = "",
    changes: _Changes = "",
    engine: _Engine = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    patterns: options.Patterns = "",
    setup: options.Setup = "",
    script: options.Script = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
) -> None:
    """Compare the kernel tree that you are in with the commit GOOD, for `git bisect run`.

    The exit status is 0 if the tree is no worse, 1 if it is worse or wrong, and 125 if it does
    not build, gives no figures or cannot be judged. A failure of GOOD or of this machine gives 128,
    which stops the bisection.
    """
    from kbench.judge.gate import Gate
    from kbench.judge.ruling import NOT_JUDGED
    from kbench.kernel.commits import against, only_changes, tree_at
    from kbench.run import plan

    with _stopping_git():
        least, gate = options.fraction(threshold), Gate.parse(metric)
        asked = commits.Commits(
            specs=against(tree_at(), good, only_changes(changes), (_GOOD, "this")),
            mode=Mode.BISECT,
            work=plan.Options(
                scenarios or (), "", routes or (), sizes, "", patterns, "", seed, setup, script
            ),
            engine=engine,
            repeat=repeat,
        )
        comparison = commits.compared(asked, gate, least)
        if _GOOD in comparison.runs[0].failed_kernels:
            raise LabError(f"the good commit {good} fails too", "The reasons are above.")
        ruling = printing.print_verdict(comparison, gate, Format.TEXT, verbose=False)
    raise Exit(SKIP_COMMIT if ruling.faults or ruling.status == NOT_JUDGED else ruling.status)
