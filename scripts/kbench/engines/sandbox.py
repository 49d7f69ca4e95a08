"""What a booted lab may read and write of this machine, enforced outside the guest."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# The name, in a lab's folder, of an empty file that stands in for /dev/null. The owner of a
# device could change its mode, so a lab gets no device that it can do without.
NULL = "null"


@dataclass(frozen=True)
class View:
    """A lab reads all of this machine's files, and may write to its folder and to these."""

    folders: Sequence[Path] = ()
    devices: Sequence[Path] = ()

    def writable(self, folder: Path) -> list[Path]:
        return [folder, *self.folders, *self.devices, Path(os.devnull)]


def variants() -> list[tuple[str, ...]]:
    """Return bubblewrap's options for each way of making the sandbox, from the best down."""
    own_user = ("--unshare-user",)
    if os.geteuid():
        return [own_user]
    # Under sudo, kbench itself may lie in a home that root reads only by this right. It opens no
    # read-only mount for writing. In a container, root may need a user namespace like anyone else.
    ways = [("--cap-add", "CAP_DAC_OVERRIDE"), own_user]
    return [(*way, "--cap-add", "CAP_SETPCAP") for way in ways]  # which confine.py gives up


def command(variant: Sequence[str], folder: Path, view: View) -> list[str]:
    """Return the words that run a command as the first process of a sandbox."""
    words: list[str | Path] = ["bwrap", "--die-with-parent", "--cap-drop", "ALL", *variant]
    words += ["--unshare-pid", "--as-pid-1", "--unshare-net", "--unshare-ipc", "--unshare-uts"]
    # This covers every mount, and no device on them can be opened.
    words += ["--ro-bind", "/", "/", "--proc", "/proc", "--remount-ro", "/proc"]
    words += ["--bind", folder / NULL, os.devnull]
    for writable in (folder, *view.folders):
        words += ["--bind", writable.resolve(), writable.resolve()]
    for device in view.devices:
        words += ["--dev-bind", device, device]
    return [*map(str, words), "--"]
