"""Running the user's scripts, and other programs, in a lab that was booted for them."""

import os
import re
import shlex
import signal
import time

from kbench.guest import work
from kbench.guest.lab import Lab
from kbench.linux import Failure
from kbench.protocol import OUTPUT, SCRATCH_MOUNTS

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
_PROGRAM_S = 600
_CONFIG_REMEDY = (
    'Name the kernel\'s option in the scenario, as in config = ["CONFIG_VETH"], '
    "or add it to the kernel's SPEC, as in --kernel CONFIG_VETH=y."
)


class Failed(Failure):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause)
        self.remedy = remedy


def _run(lab: Lab, command: str, environment: dict[str, str], limit_s: float) -> int | None:
    """Return the status of a shell command, or None if it passed the limit and was ended."""
    output = (os.POSIX_SPAWN_OPEN, 1, str(lab.out / OUTPUT), os.O_WRONLY | os.O_CREAT, 0o644)
    actions = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), output]
    (lab.out / OUTPUT).write_bytes(b"")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    pid = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", command],
        {"PATH": os.environ["PATH"], "HOME": "/tmp", "SHELL": "/bin/sh", **environment},
        file_actions=[*actions, (os.POSIX_SPAWN_DUP2, 1, 2)],
        setsid=True,
        setsigmask=(),
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # which Python ignores
    )
    end = time.monotonic() + limit_s
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if not signal.sigtimedwait([signal.SIGCHLD], max(end - time.monotonic(), 0)):
            os.killpg(pid, signal.SIGKILL)
            return None
    return os.waitstatus_to_exitcode(ended[1])


def _require_success(lab: Lab, name: str, status: int | None, limit_s: int) -> None:
    """A script that goes on after a failed command may end with status 0, so read its output."""
    output = (lab.out / OUTPUT).read_text(errors="replace")
    if found := _NO_PROGRAM.search(output):
        remedy = "Install it on this machine, whose files the lab sees."
        raise Failed(f"{name} needs the program {found[1]}, which was not found", remedy)
    if found := _NO_FEATURE.search(output):
        raise Failed(f"{name} needs a feature that the kernel lacks: {found[0]}", _CONFIG_REMEDY)
    if status is None:
        remedy = "If it was only slow, raise the scenario's time_limit."
        raise Failed(f"{name} did not end within {limit_s} s", remedy)
    if status:
        raise Failed(f"{name} failed with status {status}", "The end of its output is above.")
    lab.alarms.check()


def prepare(lab: Lab, places: dict[str, str]) -> None:
    """Lay each of the job's copies over its original, where it finds the files beside it."""
    binds = (
        shlex.join(["mount", "--bind", str(lab.inputs / copy), place])
        for copy, place in places.items()
    )
    command = "\n".join(["set -e", SCRATCH_MOUNTS.format(folder=lab.out), _OWN_SYSFS, *binds])
    _require_success(
        lab, "preparing the lab for scripts", _run(lab, command, {}, _PROGRAM_S), _PROGRAM_S
    )


def script(
    lab: Lab, name: str, command: list[str], folder: str, environment: dict[str, str], limit_s: int
) -> work.Work:
    def do() -> None:
        lab.beat()
        line = f"cd {shlex.quote(folder)} && exec {shlex.join(command)}"
        _require_success(lab, name, _run(lab, line, environment, limit_s), limit_s)

    return work.timed(lab, do)


def program(lab: Lab, name: str, command: list[str], file: str, may_fail: bool) -> None:
    out, errors = (shlex.quote(str(lab.out / f"{name}.{end}")) for end in ("out", "err"))
    line = f"{shlex.join(command)} <{shlex.quote(str(lab.inputs / file) if file else os.devnull)}"
    lab.beat()
    status = _run(lab, f"{line} >{out}" + f" 2>{errors}" * may_fail, {"LC_ALL": "C"}, _PROGRAM_S)
    _require_success(lab, name, 0 if may_fail and status == 1 else status, _PROGRAM_S)
