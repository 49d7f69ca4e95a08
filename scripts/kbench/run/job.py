"""A point's job: the files and the steps for its lab, prepared outside the lab to save time."""

import functools
import json
import sys
from pathlib import Path

from kbench import ui
from kbench.host import cpus, paths, process
from kbench.protocol import JOB, JobFile, Readings
from kbench.results import metrics
from kbench.results.records import Value
from kbench.run import limits
from kbench.run.harness import Harness
from kbench.scenarios.definitions import SYSCTL
from kbench.scenarios.point import Point
from kbench.workloads import registry
from kbench.workloads.base import Inputs
from kbench.workloads.lookups import Lookups

# kbench's folder goes last on the path, or a package beside it could hide a standard module.
_IMPORT_GUEST = "import sys\nsys.path.append(sys.argv.pop(1))\nfrom kbench.guest import main\n"


@functools.cache
def _python() -> list[str]:
    """Return the command of a Python that starts quickly in a lab.

    It is isolated and has no site-packages, and its bytecode is compiled here beforehand.
    """
    python = [str(Path(sys.executable).resolve()), "-I", "-S"]
    python += ["-X", f"pycache_prefix={paths.cache('bytecode')}"]
    compiling = f"{_IMPORT_GUEST}import kbench.linux.bpf_lookup"
    process.output([*python, "-c", compiling, paths.PACKAGE.parent])
    return [*python, "-B"]


class Job:
    """Writes the lab's input into `folder`, and checks the answers that come back."""

    def __init__(
        self, point: Point, seed: int, harness: Harness, folder: Path, sliced: bool = False
    ) -> None:
        self.point, self.harness, self.folder = point, harness, folder
        engine, self._workloads = harness.engine, registry.of(point)
        self.inputs = inputs = Inputs(
            folder=folder,
            seed=seed,
            make_routes=functools.partial(point.routes, seed),
            timed=engine.timed,
            real_time=not cpus.emulated(),
            sliced=sliced,
            cache_bytes=cpus.largest_cache_bytes(),
            has_module=engine.has_module,
            link_kind=engine.link_kind,
            sealed=harness.seals(point),
        )
        sysctls = {name: value for w in self._workloads for name, value in w.sysctls().items()}
        of_case = {key: value for key, value in point.case.items() if key.startswith(SYSCTL)}
        file: JobFile = {
            "family": point.family.name,
            "cpus": point.cpus,
            "needs": [name for w in self._workloads for name, needed in w.needs.items() if needed],
            "links": [message.hex() for w in self._workloads for message in w.links(inputs)],
            "neighbours": [message.hex() for w in self._workloads for message in w.neighbours()],
            "sysctls": {name: str(value) for name, value in (sysctls | of_case).items()},
            "timed": engine.timed,
            "module": engine.has_module,
            "shared": engine.shared,
            "artifacts": [name for tool in harness.instruments for name in tool.artifacts],
            "steps": [step for workload in self._workloads for step in workload.steps(inputs)],
        }
        (folder / JOB).write_text(json.dumps(file))
        self.lookups = next((w.lookups for w in self._workloads if isinstance(w, Lookups)), [])
        uses_routes = any(workload.uses_routes for workload in self._workloads)
        self.routes_digest = inputs.routes.digest() if uses_routes else ""

    @property
    def memory_mib(self) -> int:
        destinations = sum(len(expected.found) for expected in self.inputs.expected.values())
        return limits.lab_bytes(self.point, destinations) >> 20

    def kernel_seed(self, boot: int) -> int:
        """Return the seed of the kernel's random numbers. Each further boot gets another."""
        return int(paths.digest(str(self.inputs.seed), str(boot))[:12], 16) + 1

    def command(self, out: Path) -> list[str]:
        """Return the command that performs the job in a lab, and writes its readings to `out`."""
        folders = paths.PACKAGE.parent, self.folder, out
        return [*_python(), "-c", f"{_IMPORT_GUEST}main.main()", *map(str, folders)]

    def check_answers(self, out: Path, readings: Readings) -> tuple[int, list[Value]]:
        """Return how many answers were checked, and the metrics that come of that."""
        outcomes = [workload.check(self.inputs, out, readings) for workload in self._workloads]
        values = [
            metrics.value(name, figure, self.harness.meter.unit, **facts)
            for outcome in outcomes
            for name, figure, facts in outcome.figures
        ]
        if overlooked := sum(v.value or 0 for v in values if v.metric == "lookup_overlooked"):
            ui.warn(
                f"{self.point.point_key.point_name}: beside the writer, {overlooked:,} of "
                "the lookups overlooked a route that never left. "
                "Linux does that now and then in IPv6; the point is kept."
            )
        return sum(outcome.answers for outcome in outcomes), values
