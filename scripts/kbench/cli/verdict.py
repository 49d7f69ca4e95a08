"""The commands that judge kernels: compare and bisect."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kbench import ui
from kbench.cli import options, results
from kbench.errors import InputError, KernelError, LabError
from kbench.records import Mode

if TYPE_CHECKING:
    from kbench.engines.base import Engine
    from kbench.judge.compare import Comparison

REGRESSION = 1
SKIP_COMMIT = 125  # to git bisect run

_Engine = Annotated[
    str,
    Option(
        "--engine",
        metavar="NAME",
        help="For commits. Default: icount where it can run.",
        show_default=False,
    ),
]
_Changes = Annotated[
    str,
    Option(
        "--with",
        metavar="CHANGES",
        help="Changes to every commit's SPEC, such as config=FILE,cc=gcc-11.",
        show_default=False,
    ),
]


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def _fraction(percent: str) -> float:
    if not re.fullmatch(r"(\d{1,4}\.?|\d{0,4}\.\d+) ?%?", percent):
        raise InputError(f"--threshold {percent} is not a percentage", "Write 2 or 0.5%.")
    return float(percent.rstrip("% ")) / 100


def _engine(name: str) -> "Engine":
    """Counts are exact and need one boot, which is what a walk over many commits wants."""
    from kbench.engines import choose

    if not name:
        obstacle = choose.obstacle("icount")
        name = "auto" if obstacle else "icount"
        ui.say(f"Not counting instructions: {obstacle.cause}" if obstacle else "Engine: icount")
    return choose.choose(name)


def _print(comparison: "Comparison", form: Format) -> None:
    from kbench.present import verdicts

    for warning in comparison.warnings:
        ui.warn(warning)
    forms = {"text": verdicts.as_text, "markdown": verdicts.as_markdown, "json": verdicts.as_json}
    print(forms[form](comparison))


def compare(
    folders: Annotated[
        list[str] | None,
        Argument(
            metavar="DIR [DIR]",
            help="One run or two. With --series: the scenarios to measure.",
            show_default=False,
        ),
    ] = None,
    threshold: options.Threshold = "1",
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TEXT,
    series: Annotated[
        str,
        Option(
            metavar="BASE..HEAD",
            help="In a kernel tree: measure each commit first, with the options below.",
            show_default=False,
        ),
    ] = "",
    changes: _Changes = "",
    engine: _Engine = "",
    suite: options.Suite = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    patterns: options.Patterns = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
    output: options.Output = None,
) -> None:
    """Say whether lookups changed, between the kernels of a run or between two runs.

    Exits 1 if any point is slower, and otherwise 3 if the run lacks a kernel or a point.
    """
    from kbench.judge import compare

    least = _fraction(threshold)
    words = folders or []
    if series:
        from kbench.kernel import commits
        from kbench.measure import plan, session
        from kbench.measure.rig import Rig

        specs = commits.series(series, changes)
        asked = plan.Options(words, suite, routes or (), sizes, patterns=patterns, seed=seed)
        chosen = _engine(engine)
        request = session.Request(
            plan.plan(asked, "verdict", chosen.parallelism(specs)),
            Rig(chosen),
            specs,
            Mode.SERIES,
            repeat,
            output,
            keep_going=True,
        )
        outcome = session.measure(request)
        ui.say(f"Results: {outcome.folder}")
        if len(specs) - len(outcome.left_out) < 2 or not outcome.has_points:
            outcome.require_whole()
        words = [str(outcome.folder)]
    elif any([changes, engine, suite, routes, sizes, patterns, repeat, output]):
        raise InputError("options that measure need --series", "Or measure with `kbench run`.")
    if len(words) not in (1, 2):
        raise InputError("compare takes one run's folder, or two", "Or use --series BASE..HEAD.")
    runs = [results.load(Path(word)) for word in words]
    comparison = (
        compare.between(runs[0], runs[1], least) if runs[1:] else compare.within(runs[0], least)
    )
    _print(comparison, form)
    if comparison.regressed:
        raise Exit(REGRESSION)
    if not all(run.manifest.complete for run in runs):
        cause = "what is missing from the run could hide a regression"
        raise LabError(cause, "Mend what failed, and run its command again.")


def bisect(
    good: Annotated[str, Argument(metavar="GOOD", help="A commit from before the regression.")],
    scenarios: options.Scenarios = None,
    threshold: options.Threshold = "1",
    changes: _Changes = "",
    engine: _Engine = "",
    routes: options.Routes = None,
    sizes: options.Sizes = "",
    patterns: options.Patterns = "",
    repeat: options.Repeat = None,
    seed: options.Seed = options.SEED,
) -> None:
    """One step for `git bisect run`: compare the kernel tree here with the commit GOOD.

    Exits 0 if it is no slower, 1 if it is, 125 if it does not build or boot,
    and 128, which stops the bisection, on any other failure.
    """
    from kbench.judge import compare
    from kbench.kernel import commits
    from kbench.measure import plan, session
    from kbench.measure.rig import Rig
    from kbench.results import summary

    least = _fraction(threshold)
    specs = commits.against(good, changes)
    chosen = _engine(engine)
    asked = plan.Options(scenarios or (), "", routes or (), sizes, patterns=patterns, seed=seed)
    planned = plan.plan(asked, "verdict", chosen.parallelism(specs))
    request = session.Request(planned, Rig(chosen), specs, Mode.BISECT, repeat)
    if request.rig.meter.noisy and request.rounds < summary.MIN_BOOTS:
        raise InputError(
            "so few boots give no verdict", f"Use --repeat {summary.MIN_BOOTS} or more."
        )
    chosen.locate(specs[0]).kernel()
    try:
        chosen.locate(specs[1]).kernel()
    except (KernelError, InputError) as error:
        ui.report(error)
        raise Exit(SKIP_COMMIT) from error
    outcome = session.measure(request)
    if outcome.failed == {specs[1].name}:
        raise Exit(SKIP_COMMIT)
    outcome.require_whole()
    comparison = compare.within(results.load(outcome.folder), least)
    _print(comparison, Format.TEXT)
    raise Exit(REGRESSION if comparison.regressed else 0)
