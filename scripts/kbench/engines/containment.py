"""Keeps a lab from outliving kbench, signalling other processes or rebooting the machine."""

import functools
import subprocess
import time
from pathlib import Path

from kbench.host import process

_PID = "pid"
# When a namespace's first process ends, the kernel kills all the others in it.
_OWN_PIDS = ("unshare", "--pid", "--fork", "--kill-child")
_AS_USER = ("--user", "--map-current-user")
_NO_REBOOT = ("setpriv", "--bounding-set=-sys_boot", "--inh-caps=-sys_boot")
# The lab is not the first process itself, since that one ignores most signals.
_FIRST = ("sh", "-c", '"$@"; exit', "lab")
# /proc is still the machine's, so it gives the id by which kbench knows the lab.
_SAY_PID = 'read -r pid rest </proc/self/stat; echo "$pid" >"$0"; exec "$@"'


@functools.cache
def prefix() -> tuple[str, ...]:
    """Return the strictest wrapper command that works here. A container may allow no namespace."""
    for words in ((*_NO_REBOOT, *_OWN_PIDS, *_FIRST), (*_OWN_PIDS, *_AS_USER, *_FIRST), _NO_REBOOT):
        try:
            process.output([*words, "true"])
        except subprocess.CalledProcessError:
            continue
        return words
    return ()


def has_own_pids() -> bool:
    return "--pid" in prefix()


def contained(command: list[str], folder: Path, orphan_signal: str = "TERM") -> list[str]:
    """If kbench dies, the command's namespace ends. With none, the command gets `orphan_signal`."""
    signal = "KILL" if has_own_pids() else orphan_signal
    return [
        "setpriv",
        f"--pdeathsig={signal}",
        *prefix(),
        "sh",
        "-c",
        _SAY_PID,
        str(folder / _PID),
        *command,
    ]


def lab_pid(child: "subprocess.Popen[bytes]", folder: Path) -> int:
    """Return the process id of the lab's command, which is a descendant of `child`."""
    file = folder / _PID
    while child.poll() is None and not (file.exists() and file.read_text()):
        time.sleep(0.002)
    return int(file.read_text() or child.pid) if file.exists() else child.pid


def await_end(pid: int) -> None:
    """Wait up to 5 s for `pid` to end. A namespace empties a moment after `unshare` is killed."""
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return
        except OSError:
            return
        time.sleep(0.005)
