"""Starts a lab behind the strongest walls that this machine allows, and finds its process.

No lab may outlive kbench, signal other processes or reboot the machine. A booted one also gets
the sandbox, and gives up the system calls that would lead out of it.
"""

import functools
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kbench.engines import sandbox
from kbench.engines.sandbox import View
from kbench.host import paths, process

_PID = "pid"
# When a namespace's first process ends, the kernel kills all the others in it.
_OWN_PIDS = ("unshare", "--pid", "--fork", "--kill-child")
_AS_USER = ("--user", "--map-current-user")
_NO_REBOOT = ("setpriv", "--bounding-set=-sys_boot", "--inh-caps=-sys_boot")
# The lab is not the first process itself, since that one ignores most signals.
_FIRST = ("sh", "-c", '"$@"; exit', "lab")
_CONFINE = Path(__file__).with_name("confine.py")
_CREDENTIALS = struct.Struct("iII")  # struct ucred, which starts with the process id


@dataclass(frozen=True)
class Walls:
    sandbox_options: Sequence[str] = ()  # none if there is no sandbox
    filtered: bool = False  # the lab can make no socket, link or FIFO
    obstacle: str = ""  # why they are not stronger


_NO_WALLS = Walls()


@functools.cache
def prefix() -> tuple[str, ...]:
    """Return the strictest wrapper for a lab with no sandbox. A container may allow none."""
    for words in ((*_NO_REBOOT, *_OWN_PIDS, *_FIRST), (*_OWN_PIDS, *_AS_USER, *_FIRST), _NO_REBOOT):
        try:
            process.output([*words, "true"])
        except subprocess.CalledProcessError:
            continue
        return words
    return ()


def has_own_pids() -> bool:
    return "--pid" in prefix()


def _confining(within: Walls, folder: Path, view: View, to_kbench: int) -> list[str]:
    """Return the words that go before a command. They say its process id on `to_kbench`."""
    (folder / sandbox.NULL).touch()
    writable = view.writable(folder) if within.filtered else []
    words = list(map(str, [sys.executable, "-I", "-S", _CONFINE, to_kbench, *writable, "--"]))
    if within.sandbox_options:
        return [*sandbox.command(within.sandbox_options, folder, view), *words]
    return words


@functools.cache
def walls() -> Walls:
    """Return the strongest walls within which a command runs here."""
    obstacle = ""
    with paths.scratch() as folder:
        for options in (*sandbox.variants(), ()):
            tried = Walls(options, True, obstacle)
            try:
                process.output([*_confining(tried, folder, View(), 1), "true"])
            except subprocess.CalledProcessError as error:
                obstacle = " ".join(error.stderr.split()) or f"{error.cmd[0]} failed"
            except FileNotFoundError:
                obstacle = "bwrap is not installed"
            else:
                return tried
    return Walls(obstacle=obstacle)


def _sender(channel: socket.socket) -> int | None:
    """Wait for a message, and return its sender's process id. Return None if none can come."""
    message, extras, _, _ = channel.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
    return int(_CREDENTIALS.unpack(extras[0][2])[0]) if message else None


@contextmanager
def started(
    command: list[str], folder: Path, view: View | None, orphan_signal: str = "TERM", **streams: Any
) -> Iterator[tuple["subprocess.Popen[bytes]", int]]:
    """Yield the child that ends when `command` does, and the process id of `command` itself.

    A lab that boots no kernel has no `view`. If kbench dies, the command's namespace ends. With
    none, the command gets `orphan_signal`.
    """
    within, pid = walls() if view else _NO_WALLS, None
    outer = []
    if not within.sandbox_options:
        outer = ["setpriv", f"--pdeathsig={'KILL' if has_own_pids() else orphan_signal}", *prefix()]
    try:
        with ExitStack() as stack:
            ours, theirs = map(stack.enter_context, socket.socketpair())
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            words = [*outer, *_confining(within, folder, view or View(), theirs.fileno()), *command]
            streams.setdefault("stdin", stack.enter_context((folder / sandbox.NULL).open("rb")))
            child = stack.enter_context(
                process.group(words, grace_s=0, pass_fds=[theirs.fileno()], **streams)
            )
            theirs.close()
            pid = _sender(ours) or child.pid
            (folder / _PID).write_text(f"{pid}\n")
            yield child, pid
    finally:
        if pid:
            await_end(pid)


def await_end(pid: int) -> None:
    """Wait up to 5 s for `pid` to end. A namespace empties a moment after its maker is killed."""
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return
        except OSError:
            return
        time.sleep(0.005)
