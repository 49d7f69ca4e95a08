"""Running the user's scripts, and other programs, in a lab that was booted for them."""

import os
import re
import shlex
import signal
import time

from kbench.guest import processes, work
from kbench.guest.lab import Lab
from kbench.linux import Failure
from kbench.protocol import MOST_OUTPUT_BYTES, OUTPUT, SCRATCH_MOUNTS, SETTING_UP, TOO_MUCH_OUTPUT

# A new sysfs shows the links of the lab's own namespace.
_OWN_SYSFS = "mount -t sysfs sysfs /sys\nmount -t debugfs debugfs /sys/kernel/debug\n"
_NO_PROGRAM = re.compile(
    r"^.*: (?:line )?\d+: (?:exec: )?(\S+): (?:command )?not found$", re.MULTILINE
)
_NO_FEATURE = re.compile(
    r"^.*(Unknown device type|(Protocol|Operation|family) not supported|kind is unknown|"
    r"Could not process rule: No such file|encapsulation type not supported|"
    r"CONFIG_\w+ is not enabled|Cannot open netlink socket|cache initialization failed).*$",
    re.MULTILINE | re.IGNORECASE,
)
# Scripts that are at their limit may die of it before they are next counted.
_NO_FORK = re.compile(
    r": Cannot fork$|fork: (retry: )?Resource temporarily unavailable", re.MULTILINE
)
_PROGRAM_S = 600
_NOT_RUN = 126  # from this status up, the shell tells of a program that it lacks or that was killed
# Legacy iptables takes a lock, and the lab's /run is read-only.
_PROGRAM_ENVIRONMENT = {"LC_ALL": "C", "XTABLES_LOCKFILE": "/dev/xtables.lock"}
# It starts programs and reads files, and does no networking.
_CONTROL = "for n in 1 2 3 4 5 6; do head -c1 /proc/self/stat | cut -c1; sleep 0.01; done"
_LOOK_EVERY_S = 0.25
_CONFIG_REMEDY = (
    'Name the kernel\'s option in the scenario, as in config = ["CONFIG_VETH"], '
    "or add it to the kernel's SPEC, as in --kernel CONFIG_VETH=y."
)


class Failed(Failure):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


class _Command:
    """A shell command in a session of its own. It is watched until all of its work has ended."""

    def __init__(self, lab: Lab, name: str, limit_s: int) -> None:
        self._lab, self._name, self._limit_s = lab, name, limit_s
        self._output = lab.out / OUTPUT
        self._most_processes = processes.limit()
        self._pid = 0
        self._status: int | None = None  # of the shell itself

    def _start(
        self, line: str, environment: dict[str, str], scheduler: tuple[int, os.sched_param]
    ) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        self._pid = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", line],
            {"PATH": os.environ["PATH"], "HOME": "/tmp", "SHELL": "/bin/sh", **environment},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, str(self._output), flags, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setsid=True,
            setsigmask=(),
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # which Python ignores
            scheduler=scheduler,
        )

    def _reap(self) -> bool:
        """Collect the children that have ended, and return whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self._status is None:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _background(self) -> list[str]:
        """Name the processes that are still in its session, and those that this one adopted."""
        own = (p for p in processes.living() if p.session == self._pid or p.parent == os.getpid())
        return sorted({process.name for process in own})

    def _is_over(self, waits_for_session: bool) -> bool:
        has_children = self._reap()
        if self._status:
            return True
        return not has_children and not (waits_for_session and self._background())

    def _too_many_processes(self) -> Failed:
        cause = f"{self._name} had over {processes.MOST} processes at once, which is the limit"
        return Failed(cause, "Start fewer, or wait for some before starting more.")

    def _require_modest(self) -> None:
        if processes.count() > self._most_processes:
            raise self._too_many_processes()

    def _require_nothing_amiss(self) -> None:
        """Read the output, since a script that goes on after a failure may end with status 0."""
        if self._output.stat().st_size > MOST_OUTPUT_BYTES:
            raise Failed(*TOO_MUCH_OUTPUT)
        with self._output.open(errors="replace") as file:
            output = file.read(MOST_OUTPUT_BYTES)
        if _NO_FORK.search(output):
            raise self._too_many_processes()
        if found := _NO_PROGRAM.search(output):
            remedy = "Install it on this machine, whose files the lab sees."
            raise Failed(f"{self._name} needs the program {found[1]}, which was not found", remedy)
        if found := _NO_FEATURE.search(output):
            cause = f"{self._name} needs a feature that the kernel lacks: {found[0]}"
            raise Failed(cause, _CONFIG_REMEDY)

    def _overdue(self) -> Failed:
        slow = "If it was only slow, raise the scenario's time_limit."
        if self._status is None:
            return Failed(f"{self._name} did not end within {self._limit_s} s", slow)
        return Failed(
            f"the background work of {self._name} did not end within {self._limit_s} s: "
            f"{', '.join(self._background())}",
            f"Start a daemon in the set-up, as `setsid -f COMMAND`. {slow}",
        )

    def _wait(self, waits_for_session: bool) -> None:
        end = time.monotonic() + self._limit_s
        while not self._is_over(waits_for_session):
            self._require_modest()
            if (left_s := end - time.monotonic()) <= 0:
                self._require_nothing_amiss()
                raise self._overdue()
            signal.sigtimedwait([signal.SIGCHLD], min(left_s, _LOOK_EVERY_S))

    def run(
        self,
        line: str,
        environment: dict[str, str],
        waits_for_session: bool = False,
        may_fail: bool = False,
    ) -> int:
        with processes.ahead_of_children() as scheduler:
            try:
                self._start(line, environment, scheduler)
                self._wait(waits_for_session)
                self._require_nothing_amiss()
                if self._status and not (may_fail and 0 < self._status < _NOT_RUN):
                    cause = f"{self._name} failed with status {self._status}"
                    raise Failed(cause, "The end of its output is above.")
            except Failed:
                processes.stop_all(self._lab)
                raise
        self._lab.alarms.check()
        return self._status or 0


def prepare(lab: Lab, places: dict[str, str]) -> None:
    """Lay each of the job's copies over its original, where it finds the files beside it."""
    binds = (
        shlex.join(["mount", "--bind", str(lab.inputs / copy), place])
        for copy, place in places.items()
    )
    command = "\n".join(["set -e", SCRATCH_MOUNTS.format(folder=lab.out), _OWN_SYSFS, *binds])
    processes.bound()
    if not lab.is_sealed:  # which has only kbench's own scripts, and folders that it can write to
        _Command(lab, "preparing the lab for scripts", _PROGRAM_S).run(command, {})


def _in_folder(folder: str, command: list[str]) -> str:
    return f"cd {shlex.quote(folder)} && exec {shlex.join(command)}"


def set_up(
    lab: Lab, name: str, command: list[str], folder: str, environment: dict[str, str], limit_s: int
) -> None:
    """Run a script and its background jobs. A daemon leaves the session, and so goes on."""
    lab.beat()
    lab.publish(SETTING_UP, str(limit_s))
    line = _in_folder(folder, command)
    _Command(lab, name, limit_s).run(line, environment, waits_for_session=True)
    lab.publish(SETTING_UP, "")


def run_control(lab: Lab) -> None:
    """Show the emulator what any program leaves to RCU, timers and workqueues."""
    if not lab.counts_operations:
        return
    lab.settle()
    lab.module.mark_operation(True)
    _Command(lab, "a script that does nothing", _PROGRAM_S).run(f"({_CONTROL}) >/dev/null", {})
    lab.settle()
    lab.module.mark_operation(False)


def script(
    lab: Lab, name: str, command: list[str], folder: str, environment: dict[str, str], limit_s: int
) -> work.Work:
    """Return the work of a script, which lasts until the last process that it started ends."""
    measured = _Command(lab, name, limit_s)

    def do() -> None:
        lab.beat()
        with processes.adopting_orphans():
            measured.run(_in_folder(folder, command), environment)

    return work.timed(lab, do)


def program(lab: Lab, name: str, command: list[str], file: str, may_fail: bool) -> int:
    """Run a program on one of the job's files, and return its status."""
    out, errors = (shlex.quote(str(lab.out / f"{name}.{end}")) for end in ("out", "err"))
    line = f"{shlex.join(command)} <{shlex.quote(str(lab.inputs / file) if file else os.devnull)}"
    line += f" >{out} 2>{errors}" if may_fail else f" >{out}"
    lab.beat()
    return _Command(lab, name, _PROGRAM_S).run(line, _PROGRAM_ENVIRONMENT, may_fail=may_fail)
