"""Taking a snapshot of the running kernel's router. It changes nothing."""

import struct
import subprocess
from pathlib import Path

from kbench.errors import InputError, LabError
from kbench.host import packages, paths, process
from kbench.network import paced_dump
from kbench.routes.addresses import FAMILIES, Family
from kbench.run import gently
from kbench.snapshots import files

_SAVED_ROUTES = struct.pack("=I", 0x45311224)  # how the output of `ip route save` starts
_LIMIT_S = 3600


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


def take(netns: str, folder: Path) -> None:
    if reason := packages.unsupported():
        raise LabError(reason, "Use the script that `kbench snapshot --print-script` prints.")
    if folder.is_symlink() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise InputError(f"{folder} is in the way", "Name a new folder with -o.")
    with paths.staged(folder.absolute()) as partial, gently.entered(netns):
        partial.mkdir()
        try:
            for family in FAMILIES.values():
                _save_routes(family, partial)
        except paced_dump.Busy as error:
            cause = (
                f"kbench stopped reading the {family.title} table, so as not to hold up its updates"
            )
            raise LabError(f"{cause}: {error}", "Run it again when the table is quiet.") from error
        process.output(["sh", files.SCRIPT, partial])
