"""What a run keeps on each worker, and the task that the worker is given for each kernel."""

import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from distributed import Reschedule, Worker, WorkerPlugin, get_worker

from kbench.engines.choose import ENGINES
from kbench.errors import KbenchError, LabError
from kbench.host import paths, process
from kbench.kernel import sources
from kbench.run import fingerprint
from kbench.run.cluster import task
from kbench.run.cluster.bundle import Bundle

_START = "from kbench.run.cluster import task; task.main()"


class Unlike(LabError):
    """A worker's tools differ, so its counts would not match this machine's."""


def _version(compiler: str) -> str:
    try:
        return sources.compiler_version(compiler).partition("\n")[0]
    except (KbenchError, OSError):
        return "none"


def tools(engine: str, compilers: list[str]) -> dict[str, str]:
    """Return this machine's fingerprint, with the compilers that it would build with."""
    return fingerprint.of(ENGINES[engine]) | {cc: _version(cc) for cc in compilers}


def require_alike(worker: str, remote: dict[str, str], local: dict[str, str]) -> None:
    """Raise if any tool has another version on the worker than on the user's machine."""
    if unlike := [name for name in local if remote.get(name) != local[name]]:
        listed = "; ".join(
            f"its {n} is {remote.get(n)}, and this machine's is {local[n]}" for n in unlike
        )
        raise Unlike(
            f"the worker {worker} is refused: {listed}",
            "Install the same on both, or stop that worker.",
        )


class Plugin(WorkerPlugin):  # type: ignore[misc]
    """Keeps a run's bundle on a worker. The scheduler also gives it to workers that join later."""

    def __init__(self, bundle: Bundle, engine: str, compilers: list[str]) -> None:
        self._bundle, self._asked = bundle, (engine, compilers)
        self._users_tools = tools(engine, compilers)

    def setup(self, worker: Worker) -> None:
        self._name, self._ended, self._cleanup = str(worker.name), threading.Event(), ExitStack()
        self._folder = self._cleanup.enter_context(paths.scratch())
        self._bundle.open(self._folder)
        self._bundle = Bundle()

    def teardown(self, worker: Worker) -> None:
        self._ended.set()
        self._cleanup.close()

    def perform(self, packed: bytes) -> tuple[str, task.Report]:
        """Run a task in a process of its own, which ends with the run or with the worker."""
        require_alike(self._name, tools(*self._asked), self._users_tools)
        with paths.scratch() as folder, (log := folder / "log").open("wb") as file:
            (folder / task.TASK).write_bytes(packed)
            command: list[str | Path] = [sys.executable, "-P", "-c", _START, self._folder, folder]
            with process.group(command, stdout=file, stderr=subprocess.STDOUT) as child:
                status = process.wait(child, lambda: not self._ended.is_set())
            if (
                status is None
            ):  # the run has ended, or this worker is closing and another must do it
                raise Reschedule
            if status:
                cause = f"kbench ended with status {status} on the worker {self._name}"
                error = LabError(cause, "Check its memory and its disk.", process.tail(log))
                return self._name, task.Report(error=error)
            report: task.Report = pickle.loads((folder / task.REPORT).read_bytes())
            report.log = log.read_text(errors="replace")
        return self._name, report


def perform(plugin: str, packed: bytes) -> tuple[str, task.Report]:
    """Run one task on this worker, and return the worker's name and the task's report."""
    instance: Plugin = get_worker().plugins[plugin]
    return instance.perform(packed)
