"""The one way from a base and its patches to a comparison, for check, compare and bisect."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kbench import ui
from kbench.cli import options, results
from kbench.cli.run import engine_for, measure
from kbench.errors import InputError, LabError
from kbench.results.records import Mode

if TYPE_CHECKING:
    from kbench.engines.base import Engine
    from kbench.judge.compare import Comparison
    from kbench.judge.gate import Gate
    from kbench.kernel.spec import Spec
    from kbench.run.plan import Options
    from kbench.run.request import Request


@dataclass(frozen=True, kw_only=True)
class Commits:
    """What to measure of some commits, and where."""

    specs: list["Spec"]  # the base first
    mode: Mode
    work: "Options | None"  # the user's own scenarios
    chooses_points: bool = False  # kbench adds those that reach the changed code, as `check` does
    check_command: list[str] = field(default_factory=list)  # that repeats such a run
    seed: int = options.SEED  # of those points
    is_timed: bool = False  # those that run the changed code in a lookup or a packet are timed too
    engine: str = ""
    repeat: int | None = None
    output: Path | None = None
    cluster: str = ""


def _engine(name: str) -> "Engine":
    """Counts are exact and need one boot, which is what a walk over many commits wants."""
    from kbench.engines import choose

    if not name:
        obstacle = choose.obstacle("icount")
        name = "auto" if obstacle else "icount"
        ui.say(f"Not counting instructions: {obstacle.cause}" if obstacle else "Engine: icount")
    return choose.choose(name)


def request_for(commits: Commits) -> "Request":
    from kbench.kernel.spec import PRODUCTION
    from kbench.results.summary import MIN_BOOTS
    from kbench.run import choice, plan, request
    from kbench.run.harness import Harness

    harness = Harness(_engine(engine_for(commits.engine, commits.cluster)))
    mode, specs, output = commits.mode, commits.specs, commits.output
    if not commits.chooses_points:
        work = commits.work or plan.Options()
        made = request.make(work, harness, specs, mode, repeat=commits.repeat, output=output)
        if mode is Mode.BISECT and harness.engine.timed and made.rounds < MIN_BOOTS:
            cause = "a time needs more boots than that to be judged"
            raise InputError(cause, f"Use --repeat {MIN_BOOTS} or more.")
        return made
    if not harness.has_plugin:
        raise LabError("check needs kbench's QEMU plugin", "`kbench doctor` says how to get it.")
    specs = [replace(spec, usual_config=PRODUCTION) for spec in specs]
    offered = choice.offered(harness.engine.parallelism(specs), commits.work, commits.seed)
    usable = choice.within_config(offered, specs[0])
    return request.of_plan(
        usable, harness, specs, mode, output=output, check_command=commits.check_command
    )


def compared(commits: Commits, gate: "Gate", threshold: float) -> "Comparison":
    """Build and measure the commits, and compare each with its base."""
    from kbench.judge import compare
    from kbench.run import timing

    request = replace(request_for(commits), threshold=threshold, is_timed_too=commits.is_timed)
    gate.require_measured(request.harness.measures, request.harness.engine.name)
    outcome = measure(request, commits.cluster)
    ui.say(f"Results: {outcome.folder}")
    outcome.require_pair()
    if request.is_timed_too:
        timing.add_to(outcome.folder, request, gate)
    return compare.within(results.load(outcome.folder, for_verdict=True), threshold)
