"""The user's own scripts: one that sets the lab up, and one that is measured."""

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from kbench.network import topology
from kbench.protocol import SEALED_SCRIPTS, Step
from kbench.workloads import keys, steps
from kbench.workloads.base import (
    FLOW_BYTES,
    PROGRAMS_BYTES,
    SCRIPT,
    SETUP,
    Inputs,
    Operation,
    Parameters,
    Script,
    Workload,
)

RUN = Operation(SCRIPT, "run the script", noun="size", key=SCRIPT, runs_programs=True)
BEFORE, AFTER = "before the script", "after the script"  # readings of the memory

_BYTES_FOR_EACH = 4000
_SHARING = 4  # a set-up gets so many times the limit, since other labs set up at the same time
_WITHOUT_SHEBANG = ["/bin/bash", "-e"]


def _command(script: Script, path: Path) -> list[str]:
    """Read the first line as the kernel would, so that the file need not be executable."""
    first = script.text.partition("\n")[0]
    named = first[2:].strip().split(maxsplit=1) if first.startswith("#!") else []
    return [*(named or _WITHOUT_SHEBANG), str(path)]


def _environment(point: Parameters) -> dict[str, str]:
    environment: dict[str, object] = {"KBENCH_SIZE": point.size, "KBENCH_FAMILY": point.family.name}
    if point.loads_routes:
        environment |= {
            "KBENCH_IN": topology.entrance(point.setup.table),
            "KBENCH_OUT": topology.LINK,
            "KBENCH_TABLE": point.setup.table,
        }
    variables = {key: value for key, value in point.case.items() if keys.is_variable(key)}
    return {name: str(value) for name, value in (variables | environment).items()}


def _running(point: Parameters, inputs: Inputs, key: str) -> Step:
    script = point.scripts[key]
    path = Path(SEALED_SCRIPTS, script.path.name) if inputs.sealed else script.path
    return steps.step(
        "set_up" if key == SETUP else "script",
        name=str(point.case[key]),
        command=_command(script, path),
        folder=str(path.parent),
        environment=_environment(point),
        limit_s=point.time_limit * (_SHARING if key == SETUP else 1),
    )


class SetUp(Workload):
    """Gets the lab ready for both scripts, and runs the first."""

    keys: ClassVar = {SETUP: keys.TEXT}
    uses_routes = False

    @property
    def is_wanted(self) -> bool:
        return bool(self.point.case.keys() & {SETUP, SCRIPT})

    @property
    def memory_bytes(self) -> int:
        return PROGRAMS_BYTES + self.point.size * (
            FLOW_BYTES * len(self.point.patterns) if self.point.loads_routes else _BYTES_FOR_EACH
        )

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        places = {
            inputs.file(key, script.text.encode()): str(script.path)
            for key, script in self.point.scripts.items()
            if not inputs.sealed
        }
        yield steps.step("prepare_scripts", places=places)
        if SETUP in self.point.scripts:
            yield _running(self.point, inputs, SETUP)


class Measured(Workload):
    keys: ClassVar = {SCRIPT: keys.TEXT}
    operations = (RUN,)
    uses_routes = False

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        before, after = (steps.step("read_script_memory", moment=m) for m in (BEFORE, AFTER))
        control = steps.step("run_control_script")
        yield RUN.step(_running(self.point, inputs, SCRIPT), [control, before], [after])
