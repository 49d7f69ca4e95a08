"""Reading from a lab's console whether its kernel warned, crashed or leaked a network device."""

import re
from pathlib import Path
from typing import NamedTuple

from kbench.errors import LabError
from kbench.protocol import BEGUN
from kbench.results.records import FaultKind

_TIME = re.compile(r"^\[ *\d+\.\d+\] ", re.MULTILINE)
_CRASH = re.compile(
    r"^(BUG: (kernel NULL|unable to handle|\w+ stack guard).*|Oops: .*|kernel BUG at .*|"
    r"(general protection fault|divide error|invalid opcode).*|Kernel panic - .*)",
    re.MULTILINE,
)
# A real warning names a CPU, a source line, a lock or RCU. The kernel also prints WARNING for
# the CPU's vulnerabilities, which must not match.
_WARNING = re.compile(
    r"^(WARNING: (CPU: |\S+:\d+ |.*(lock|RCU)).*|BUG[: ].*|UBSAN: .*|"
    r".*\bdetected (\w+ )?stall.*|.*blocked for more than.*)",
    re.MULTILINE,
)
_HELD_LINK = re.compile(r"^unregister_netdevice: waiting for .*", re.MULTILINE)
_SIGNS = {FaultKind.CRASH: _CRASH, FaultKind.WARNING: _WARNING, FaultKind.LEAK: _HELD_LINK}
_FUNCTION = re.compile(r"^RIP: (?:\w+:)?([A-Za-z_]\w*)[\w.]*\+0x", re.MULTILINE)
_OF_THIS_BOOT = re.compile(r"CPU: \d+ (UID: \d+ )?PID: \d+ at |\+0x\w+/0x\w+|, CPU#.*")
_DID = {
    FaultKind.WARNING: "logged a warning",
    FaultKind.CRASH: "crashed",
    FaultKind.HANG: "hung",
    FaultKind.LEAK: "leaked a link",
}
_MOST_CHARACTERS = 1 << 20
_MOST_LINES = 80  # of a warning, with its stack


class Alarm(NamedTuple):
    kind: FaultKind
    error: str  # its first line
    text: str


class KernelFault(LabError):
    """A lab ended because of its kernel. `console` is all that the kernel printed."""

    def __init__(self, kind: FaultKind, error: str, console: str, remedy: str = "") -> None:
        last_lines = "\n".join(console.strip().splitlines()[-25:])
        super().__init__(f"the kernel {_DID[kind]}: {error}", remedy, last_lines)
        self.kind, self.error, self.console = kind, error, console


def _first_alarm(console: str) -> Alarm | None:
    """Return the earliest crash, warning or leaked link in this text, if there is one."""
    text = _TIME.sub("", console.replace("\r", ""))
    signs = [(found, kind) for kind, sign in _SIGNS.items() if (found := sign.search(text))]
    if not signs:
        return None
    found, kind = min(signs, key=lambda sign: sign[0].start())
    error, rest = _OF_THIS_BOOT.sub("", found[0]).strip(), text[found.start() :]
    if kind is FaultKind.CRASH and (function := _FUNCTION.search(rest)):
        error += f", in {function[1]}()"
    return Alarm(kind, error, "\n".join([error, *rest.splitlines()[1:_MOST_LINES]]))


def while_booting(console: str) -> Alarm | None:
    """Return the first alarm from before the lab's program began."""
    return _first_alarm(console.partition(BEGUN)[0])


def of_the_lab(console: str) -> Alarm | None:
    """Return the first alarm since the lab's program began or, if it never did, any crash."""
    booting, begun, rest = console.partition(BEGUN)
    if begun:
        return _first_alarm(rest)
    crash = _CRASH.search(text := _TIME.sub("", booting))
    return _first_alarm(text[crash.start() :]) if crash else None


def held_link(console: str) -> str:
    """Return the kernel's complaint about a link that something still holds, or ""."""
    found = _HELD_LINK.search(_TIME.sub("", console))
    return found[0].strip() if found else ""


def has_halted(console: str) -> bool:
    """Return whether the kernel shut down on request, as it does when a lab cannot go on."""
    return "reboot: " in console


def read(folder: Path) -> str:
    """Return the start of the console of the lab in `folder`."""
    if not (folder / "console.log").exists():
        return ""
    with (folder / "console.log").open(errors="replace") as file:
        return file.read(_MOST_CHARACTERS)
