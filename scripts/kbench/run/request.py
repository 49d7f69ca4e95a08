"""What a command asks to have measured. Every command makes its request in this one way."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kbench.engines.base import ONE_CPU
from kbench.errors import InputError
from kbench.judge.compare import DEFAULT_THRESHOLD_PERCENT
from kbench.kernel import ready
from kbench.kernel.spec import Spec
from kbench.results.records import Mode, Variant
from kbench.run import plan
from kbench.run.harness import Harness
from kbench.workloads.wire import Wire

_SUITES = {Mode.HISTORY: "history", Mode.TREE: "tree"}
_USE_A_BOOT = "Use an engine that boots a kernel: kvm, uml or icount."
_ON_SEVERAL_CPUS = (Mode.RUN, Mode.SERIES, Mode.BISECT, Mode.CHECK)


@dataclass(frozen=True)
class Request:
    plan: plan.Plan
    harness: Harness
    specs: list[Spec]
    mode: Mode = Mode.RUN
    repeat: int | None = None
    output: Path | None = None
    cpu: int | None = None
    drop_trees: bool = False
    threshold: float = DEFAULT_THRESHOLD_PERCENT / 100  # a count that moves this much is confirmed
    variant: Variant | None = None
    # The command that repeats a `kbench check`. If it is set, kbench boots only the points that
    # choice.reaching() picks for the changed code.
    check_command: list[str] = field(default_factory=list)
    is_timed_too: bool = False  # timing.py follows, and until it has, the run lacks its times

    @property
    def keep_going(self) -> bool:
        """Return whether the run goes on past a kernel that cannot be fetched or built."""
        return self.mode.stepwise

    @property
    def rounds(self) -> int:
        rounds = self.plan.compared_rounds if self.specs[1:] else self.plan.rounds
        return self.repeat or (rounds if self.harness.engine.timed else 1)


def of_plan(
    planned: plan.Plan, harness: Harness, specs: list[Spec], mode: Mode, **how: Any
) -> Request:
    """Return the request for a plan. Each kernel gets the config options that its points need."""
    if harness.engine.shared and any(point.scripts or point.router for point in planned.points):
        cause = f"the {harness.engine.name} engine runs no script and rebuilds no snapshot"
        raise InputError(cause, _USE_A_BOOT)
    for point in planned.points:
        if harness.engine.shared and Wire(point).is_wanted:
            cause = f"{point.scenario.name} changes limits of the whole machine"
            raise InputError(cause, _USE_A_BOOT)
        if point.foreign_input:
            harness.engine.require_sandbox(point.foreign_input)
    return Request(
        planned,
        replace(harness, built_kernels=not any(map(ready.kind_of, specs))),
        [spec.needing(planned.config, bool(planned.routers)) for spec in specs],
        mode,
        **how,
    )


def make(
    options: plan.Options, harness: Harness, specs: list[Spec], mode: Mode = Mode.RUN, **how: Any
) -> Request:
    """Plan the points that the options ask for. `how` has the request's further fields."""
    engine = harness.engine
    suite = _SUITES.get(mode, "quick" if mode is Mode.RUN and not specs[1:] else "verdict")
    cpus = engine.parallelism(specs, how.get("cpu")) if mode in _ON_SEVERAL_CPUS else ONE_CPU
    planned = plan.plan(options, suite, cpus, engine.timed)
    return of_plan(planned, harness, specs, mode, **how)
