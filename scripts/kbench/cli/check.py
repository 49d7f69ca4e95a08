"""The command that leads from a patch to its verdict: check."""

import json
import re
import shlex
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
from typer import Argument, Exit, Option

from kbench import ui
from kbench.cli import options, results
from kbench.cli.verdict import always_a_verdict
from kbench.errors import InputError, LabError
from kbench.host import paths
from kbench.results.records import Mode

if TYPE_CHECKING:
    from kbench.judge.ruling import Gate
    from kbench.kernel.subject import Subject
    from kbench.run.plan import Options
    from kbench.run.request import Request
    from kbench.run.runner import Prepared


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    B4 = "b4"


def _prepared(
    subject: "Subject", own: "Options | None", mode: Mode, gate: "Gate", output: Path | None
) -> tuple["Request", "Prepared"]:
    """Build the kernels. If only a kernel with further options runs the patch, build those."""
    from kbench.engines.choose import choose
    from kbench.run import choice, request, runner
    from kbench.run.harness import Harness

    if not (harness := Harness(choose("icount"))).has_plugin:
        raise LabError("check needs kbench's QEMU plugin", "`kbench doctor` says how to get it.")
    gate.require_measured(harness.measures, harness.engine.name)
    whole = choice.offered(harness.engine.parallelism(subject.specs), own)
    asked = choice.within_config(whole, subject.specs[0])
    made = request.of_plan(asked, harness, subject.specs, mode, output=output)
    prepared = runner.prepare(made)
    if own or not choice.needs_config(whole, asked, prepared.manifest):
        return made, prepared
    ui.say("The patch's code needs a kernel with a firewall and tunnels")
    made = request.of_plan(whole, harness, subject.specs, mode, output=output)
    return made, runner.prepare(made)


def _measure(made: "Request", prepared: "Prepared") -> Path:
    """Boot every point that reaches the change, which may be none, and return the run's folder."""
    from kbench.kernel.source_diff import MAX_FILES
    from kbench.run import choice, runner

    manifest = msgspec.structs.replace(prepared.manifest, chose_points=True)
    if len(manifest.code) < len(prepared.kernels) - 1:
        cause = f"that changes over {MAX_FILES:,} files, which is the limit"
        raise InputError(cause, "Compare two versions with `kbench run --kernel A --kernel B`.")
    points = choice.reaching(made.plan.points, manifest)
    made = replace(made, plan=replace(made.plan, points=points))
    outcome = runner.boot(made, replace(prepared, manifest=manifest))
    ui.say(f"Results: {outcome.folder}")
    outcome.require_pair()
    return outcome.folder


def _quoted(word: str) -> str:
    """Quote a word for a shell, which leaves a revision's ~ and ^ alone."""
    return word if re.fullmatch(r"\w[\w~^./-]*", word, re.ASCII) else shlex.quote(word)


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
    form: Annotated[Format, Option("--format", case_sensitive=False)] = Format.TEXT,
    verbose: Annotated[
        bool, Option("--verbose", help="Print every change, and then the method and its limits.")
    ] = False,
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
    output: options.Output = None,
) -> None:
    """Judge a patch: count the work that runs its code, before and after.

    The exit status is 1 if the patched kernel is broken or wrong, or if a cost got worse. Otherwise
    it is 3 if some changed code did not run or could not be judged, and 0 only if all of it was.
    """
    from kbench.judge import compare
    from kbench.judge.ruling import Gate
    from kbench.kernel import spec
    from kbench.kernel.subject import find
    from kbench.report import brief, brief_formats, formats
    from kbench.run import plan

    # b4 takes any line on standard error for a failure.
    with always_a_verdict(form), ui.silenced(form is Format.B4), paths.scratch() as scratch:
        least, gate = options.fraction(threshold), Gate.parse(metric)
        own = None
        if scenarios or setup or script:
            own = plan.Options(scenarios or (), sizes=sizes, setup=setup, script=script)
        elif sizes:
            remedy = "Add --script or --scenario, or drop it."
            raise InputError("--sizes is for your own work", remedy)
        subject = find(words or [], spec.parse(kernel), each, scratch)
        mode = Mode.SERIES if each else Mode.CHECK
        folder = _measure(*_prepared(subject, own, mode, gate, output))
        comparison = compare.within(results.load(folder, for_verdict=True), least)
        files = [*(("--scenario", name) for name in scenarios or ()), ("--setup", setup)]
        files += [("--script", script), ("--sizes", sizes)]
        more = [word for option, name in files if name for word in (option, Path(name).name)]
        more += ["--metric", metric] if metric else []
        more += ["--threshold", threshold] if threshold != "1" else []
        command = " ".join(["kbench", "check", *map(_quoted, [*subject.words, *more])])
        said = brief.brief(comparison, gate, command, whole=verbose)
        if form is Format.JSON:
            print(json.dumps(formats.document(comparison, gate) | {"run": str(folder)}, indent=1))
        elif form is Format.B4:
            print(brief_formats.for_b4(said), end="")
        else:
            is_text = form is Format.TEXT
            print(brief_formats.as_text(said) if is_text else brief_formats.as_markdown(said))
            if verbose:
                print(
                    f"\n{(formats.as_text if is_text else formats.as_markdown)(comparison, gate)}"
                )
    raise Exit(said.status)
