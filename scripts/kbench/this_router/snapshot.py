"""Taking a snapshot of the running kernel's router. It changes nothing."""

import os
import select
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

from kbench.errors import InputError, LabError
from kbench.host import packages, paths, process
from kbench.linux import netlink
from kbench.routes.addresses import FAMILIES, Family
from kbench.snapshots import files
from kbench.this_router import gently, paced_dump

_SAVED_ROUTES = struct.pack("=I", 0x45311224)  # how the output of `ip route save` starts
_LIMIT_S = 3600
# Netlink's groups for links, for each family's routes and rules, and for next hops.
_CHANGES = sum(1 << group - 1 for group in (1, 7, 8, 11, 19, 32))


def _save_routes(family: Family, folder: Path) -> None:
    """`ip route` could hold an IPv6 table's lock for long, so it only prints what was read."""
    replies = paced_dump.routes(family, gently.Pace(_LIMIT_S))
    with (raw := folder / "dump").open("wb") as file:
        file.writelines([_SAVED_ROUTES, *replies])
    version = f"-{family.name[-1]}"
    command = [packages.which("ip") or "ip", "-Numeric", "-oneline", version, "route", "showdump"]
    with raw.open("rb") as dump, (folder / f"{family.name}-routes.txt").open("ab") as text:
        subprocess.run(
            command, stdin=dump, stdout=text, stderr=subprocess.PIPE, text=True, check=True
        )
        text.write(f"{files.END}\n".encode())
    raw.unlink()


def _save(folder: Path) -> None:
    try:
        for family in FAMILIES.values():
            _save_routes(family, folder)
    except paced_dump.Busy as error:
        raise LabError(str(error), "Run it again when the table is quiet.") from error
    process.output(["sh", files.SCRIPT, folder])


def _note_changes(about: Path) -> None:
    """The script knows only of the changes that came after the routes were read."""
    text = about.read_text(errors="surrogateescape").replace("changing 1\n", "")
    about.write_text(f"changing 1\n{text}", errors="surrogateescape")


def _keep_private(folder: Path) -> None:
    """Let only the user who ran the command read it. Under sudo, that is not root."""
    ids = [os.environ.get(name, "") for name in ("SUDO_UID", "SUDO_GID")]
    for path in (*folder.iterdir(), folder):
        path.chmod(0o700 if path is folder else 0o600)
        if all(map(str.isdecimal, ids)):
            with suppress(OSError):  # some file systems have no owners
                os.chown(path, int(ids[0]), int(ids[1]))


def _require_iproute2() -> None:
    try:
        process.output([packages.which("ip") or "ip", "-Numeric", "link", "show", "lo"])
    except (OSError, subprocess.CalledProcessError) as error:
        cause = "a snapshot needs the ip of iproute2 5.3 or later, and BusyBox's will not do"
        raise LabError(cause, "Install iproute2.") from error


def take(netns: str, folder: Path) -> None:
    if reason := packages.unsupported():
        raise LabError(reason, "Use the script that `kbench snapshot --print-script` prints.")
    if folder.is_symlink() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise InputError(f"{folder} is in the way", "Name a new folder with -o.")
    _require_iproute2()
    with paths.staged(folder.absolute()) as partial, gently.entered(netns):
        partial.mkdir()
        with netlink.connect() as listener:
            listener.bind((0, _CHANGES))
            _save(partial)
            if select.select([listener], [], [], 0)[0]:
                _note_changes(partial / "about.txt")
        _keep_private(partial)
