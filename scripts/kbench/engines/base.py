"""What all engines share: the boot request, and the watchdog for a running lab."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from kbench.engines import containment, lab_folder
from kbench.engines.sandbox import View
from kbench.errors import InputError, KernelError, LabError
from kbench.host import cpus, packages, process
from kbench.kernel import sources
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.prebuilt import Prebuilt
from kbench.kernel.running import Running
from kbench.kernel.spec import Spec
from kbench.protocol import BOOTED, HEARTBEAT, PULSE, STATUS

LEAST_MEMORY_MIB = 384  # that a lab is given


class Unfinished(LabError):
    """A lab hung, or ended before its command did."""

    hung = False
    exited = False  # of its own accord, and not by a signal from this machine


class Unbootable(Unfinished, KernelError):
    """That happened before the module was loaded."""


def silence_limit_s() -> float:
    text = os.environ.get("KBENCH_TIMEOUT", "300")
    if not text.isdecimal() or len(text) > 9:
        raise InputError(f"KBENCH_TIMEOUT={text[:20]} is not a number", "Give whole seconds.")
    return int(text)


def require_packages(purpose: str, user: str) -> None:
    if reason := packages.unsupported():
        raise LabError(reason, packages.ELSEWHERE)
    if needs := packages.missing([purpose]):
        names = ", ".join(need.probe for need in needs)
        raise LabError(f"{user} needs {names}", packages.remedy(needs))


@dataclass(frozen=True)
class Boot:
    """One boot of a lab. It sees this machine's files read-only, and can write to `folder`."""

    kernel: Kernel
    folder: Path
    command: list[str]
    memory_mib: int
    pinned_to: Sequence[int] = ()  # CPUs of this machine
    cpus: int = 1
    plugins: Sequence[str] = ()  # for an emulator to load
    seed: int = 0  # of the kernel's random numbers, on an emulator
    # A job's folder, which a sealed lab performs in place of `command`.
    sealed_job: Path | None = None
    interactive: bool = False  # the console is the user's terminal
    # The command touches HEARTBEAT as it works, and counts as hung when it stops.
    heartbeat: bool = False
    # Given the lab's process id, and left before that process is ended.
    observer: Callable[[int], AbstractContextManager[object]] = nullcontext


@dataclass(frozen=True)
class Launch:
    """The command that starts a lab, and its view of this machine if it boots a kernel."""

    command: list[str]
    view: View | None
    attend: Callable[[], None] = lambda: None  # is called while the lab runs, and once after
    attend_every_s: float = 0.2
    has_quota: bool = True  # which a lab that runs nothing but kbench's own programs can do without


@dataclass(frozen=True)
class Parallelism:
    """How many of a lab's CPUs can really run at once, why no more, and how to get more."""

    cpus: int
    limit: str
    remedy: str
    readers_in_turn: int = 0  # how many it can have that need not run at once


ONE_CPU = Parallelism(1, "this command gives a lab one", "Use `kbench run`.")


class Engine(ABC):
    name: str
    arch: str
    blind_to = ""
    shared = False  # other programs run in its kernel
    has_module = True
    link_kind = "dummy"
    preallocates = False  # a lab takes all of its memory at once, and not as it touches it
    timed = True  # False if its TSC counts instructions, so that no clock in it tells the time
    orphan_signal = "TERM"  # what a lab with no PID namespace gets if kbench dies

    def check(self) -> None:
        """Raise the first obstacle to this engine, with its remedy. Downloads nothing."""
        require_packages(self.name, f"the {self.name} engine")

    def check_settings(self) -> None:
        """Raise for anything in the environment that every boot would fail on."""
        silence_limit_s()

    def require_sandbox(self, what: str) -> None:
        """Raise if a lab that runs `what`, a user's own input, could reach this machine's files."""
        return

    def default_source(self) -> str:
        return sources.default()

    @abstractmethod
    def locate(self, spec: Spec) -> Build | Prebuilt | Running:
        """Find the kernel for this engine; `.kernel()` on the result builds it."""

    def parallelism(self, specs: Sequence[Spec], cpu: int | None = None) -> Parallelism:
        """Return how many CPUs run at once on the most limited kernel, starting from `cpu`."""
        first = cpus.first(cpu)
        kind = cpus.core_type(first)
        limit = f"a lab takes only {kind} cores" if kind else "kbench may use no more here"
        return Parallelism(len(cpus.for_lab(first)), limit, "Use a larger machine.")

    def room_bytes(self) -> int:
        """Return the engine's own limit on the memory of all its labs together, if any."""
        return sys.maxsize

    def version(self) -> str:
        """Return the version of the program that runs the kernel, or "" if there is none."""
        return ""

    def refuses_plugin(self, plugin: Callable[[Path], str]) -> str:
        """Return why the plugin cannot load, or "". `plugin` is given a folder to write in."""
        return "it is no emulator"

    def settle(self, boot: Boot, pid: int) -> bool:
        """Do what can only be done to a running lab. It is called until it returns True."""
        return True

    @abstractmethod
    def launcher(self, boot: Boot) -> AbstractContextManager[Launch]:
        """Yield what starts the lab, and keep what it needs until it ends."""

    def run(self, boot: Boot, poll: Callable[[], None] = lambda: None) -> int:
        """Boot the lab and return its command's exit status. Call `poll` while it runs."""
        return self.supervise(boot, self.launcher(boot), poll)

    def supervise(
        self, boot: Boot, launcher: AbstractContextManager[Launch], poll: Callable[[], None]
    ) -> int:
        console = boot.folder / "console.log"
        limit_s = silence_limit_s()
        signs = [boot.folder / HEARTBEAT, *([boot.folder / PULSE] if boot.sealed_job else [])]
        heard_s, _ = process.stopwatch().read()
        settled, pid, last_beat = False, 0, 0

        def alive() -> bool:
            nonlocal settled, last_beat, heard_s
            settled = settled or self.settle(boot, pid)
            launch.attend()
            quota.poll()
            poll()
            if not boot.heartbeat and (boot.folder / BOOTED).exists():
                return True
            now, _ = process.stopwatch().read()
            beat = max((file.stat().st_mtime_ns for file in signs if file.exists()), default=0)
            if beat != last_beat:
                last_beat, heard_s = beat, now
            return now - heard_s < limit_s

        pin = (
            ["taskset", "--cpu-list", ",".join(map(str, boot.pinned_to))] if boot.pinned_to else []
        )
        with launcher as launch, console.open("ab") as log:
            streams = {"stdin": None} if boot.interactive else {"stdout": log}
            errors = None if boot.interactive else subprocess.STDOUT
            own = [boot.folder, *(launch.view.folders if launch.view else ())]
            own = own if launch.has_quota else []
            quota, command = lab_folder.Quota(own, boot.memory_mib), pin + launch.command
            starting = containment.started(
                command, boot.folder, launch.view, self.orphan_signal, stderr=errors, **streams
            )
            with starting as (lab, pid), boot.observer(pid):
                exit_status = process.wait(lab, alive, launch.attend_every_s)
            launch.attend()
        quota.require_kept()
        if (status := lab_folder.word(boot.folder / STATUS)).isdecimal():
            return int(status)
        booted, hung = (boot.folder / BOOTED).exists(), exit_status is None
        what = f"hung for {limit_s} s" if hung else "stopped"
        when = "before its command ended" if booted else "before the module was loaded"
        error = (Unfinished if booted else Unbootable)(
            f"the {self.name} lab of {boot.kernel.label} {what} {when}",
            "If it was only slow, raise KBENCH_TIMEOUT (seconds)."
            if hung
            else "The end of its console is above; `kbench doctor` checks this machine.",
            process.tail(console),
        )
        error.hung, error.exited = hung, exit_status == 0
        raise error
