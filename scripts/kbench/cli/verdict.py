"""The commands that judge kernels: compare and bisect."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kbench import ui
from kbench.cli import options, results
from kbench.cli.run import engine_for, measure
from kbench.errors import InputError, KernelError
from kbench.host import process
from kbench.results.records import Mode

if TYPE_CHECKING:
    from kbench.engines.base import Engine
    from kbench.judge.compare import Comparison
    from kbench.judge.ruling import Gate

SKIP_COMMIT = 125  # to git bisect run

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


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def _engine(name: str) -> "Engine":
    """Counts are exact and need one boot, which is what a walk over many commits wants."""
    from kbench.engines import choose

    if not name:
        obstacle = choose.obstacle("icount")
        name = "auto" if obstacle else "icount"
        ui.say(f"Not counting instructions: {obstacle.cause}" if obstacle else "Engine: icount")
    return choose.choose(name)


@contextmanager
def always_a_verdict(form: str) -> Iterator[None]:
    """Print a verdict for a failure too, so that a program can always read the output."""
    try:
        yield
    except Exception as error:
        from kbench.report import formats

        failure = process.explained(error)
        print(formats.failure(failure, form))
        if form == "b4":  # which takes any line on standard error for a failed patch
            raise Exit(failure.status) from error
        raise


def _conclude(comparison: "Comparison", gate: "Gate", form: Format) -> int:
    """Print the verdict, and return its exit status."""
    from kbench.report import formats

    for warning in comparison.warnings:
        ui.warn(warning)
    laid_out = {"text": formats.as_text, "markdown": formats.as_markdown, "json": formats.as_json}
    print(laid_out[form](comparison, gate))
    return gate.rule(comparison).status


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
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TEXT,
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
    from kbench.judge.ruling import Gate

    with always_a_verdict(form):
        least, gate = options.fraction(threshold), Gate.parse(metric)
        words = folders or []
        if series:
            from kbench.kernel import commits
            from kbench.run import plan, request
            from kbench.run.harness import Harness

            specs = commits.series(commits.tree_at(), series, commits.only_changes(changes))
            asked = plan.Options(
                words, suite, routes or (), sizes, "", patterns, "", seed, setup, script
            )
            harness = Harness(_engine(engine_for(engine, cluster)))
            made = request.make(asked, harness, specs, Mode.SERIES, repeat=repeat, output=output)
            gate.require_measured(harness.measures, harness.engine.name)
            outcome = measure(made, cluster)
            ui.say(f"Results: {outcome.folder}")
            outcome.require_pair()
            words = [str(outcome.folder)]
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
            raise InputError(
                "these options apply only with --series", "To measure kernels, use `kbench run`."
            )
        if len(words) not in (1, 2):
            raise InputError(
                "compare takes the folder of one run, or those of two",
                "To measure and compare commits, use --series BASE..HEAD.",
            )
        runs = [results.load(Path(word), for_verdict=True) for word in words]
        comparison = (
            compare.between(runs[0], runs[1], least) if runs[1:] else compare.within(runs[0], least)
        )
        status = _conclude(comparison, gate, form)
    raise Exit(status)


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

    The exit status is 0 if the tree is no worse, 1 if it is worse, wrong or broken, and 125 if it
    does not build or cannot be judged. A failure of GOOD or of this machine gives 128, which stops
    the bisection.
    """
    from kbench.judge import compare
    from kbench.judge.ruling import NOT_JUDGED, Gate
    from kbench.kernel import commits
    from kbench.results import summary
    from kbench.run import plan, request, runner
    from kbench.run.harness import Harness

    least, gate = options.fraction(threshold), Gate.parse(metric)
    specs = commits.against(
        commits.tree_at(), good, commits.only_changes(changes), ("good", "this")
    )
    chosen = _engine(engine)
    asked = plan.Options(
        scenarios or (), "", routes or (), sizes, "", patterns, "", seed, setup, script
    )
    made = request.make(asked, Harness(chosen), specs, Mode.BISECT, repeat=repeat)
    if chosen.timed and made.rounds < summary.MIN_BOOTS:
        raise InputError(
            "a time needs more boots than that to be judged",
            f"Use --repeat {summary.MIN_BOOTS} or more.",
        )
    gate.require_measured(made.harness.measures, chosen.name)
    runner.require_ready(made)
    chosen.locate(made.specs[0]).kernel()
    try:
        chosen.locate(made.specs[1]).kernel()
    except (KernelError, InputError) as error:
        ui.report(error)
        raise Exit(SKIP_COMMIT) from error
    outcome = runner.measure(made)
    good_label = outcome.kernels[0]
    wrong = (point.kernel for point in outcome.points if point.wrong)
    if good_label in {*outcome.left_out, *outcome.failed_points, *wrong}:
        outcome.require_whole()
    status = _conclude(
        compare.within(results.load(outcome.folder, for_verdict=True), least), gate, Format.TEXT
    )
    raise Exit(SKIP_COMMIT if status == NOT_JUDGED else status)
