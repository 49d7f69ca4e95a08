"""The first process of a lab that boots, on this machine's files."""

import re
import shlex
import tempfile
from pathlib import Path

from kbench import packages
from kbench.engines.base import BOOTED, STATUS, Boot, Engine
from kbench.errors import InputError

# slab_nomerge keeps each cache's own line in /proc/slabinfo.
KERNEL_ARGS = ["slab_nomerge", "loglevel=5"]

# Until /proc is the guest's own, busybox cannot find itself, so it is named in full.
_INIT = """\
#!{busybox} sh
bb={busybox}
$bb mount -t proc proc /proc
$bb mount -t sysfs sysfs /sys
$bb mount -t debugfs debugfs /sys/kernel/debug
$bb mount -t devtmpfs devtmpfs /dev
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
if {mount} {folder} && $bb insmod {module}; then
    : >{folder}/{booted}
    {command}
    echo $? >{folder}/{status}
    $bb sync
fi
$bb {halt} -f
"""


def busybox() -> Path:
    return Path(packages.which("busybox") or "busybox").resolve()


class Guest(Engine):
    """An engine that boots a kernel."""

    def check_settings(self) -> None:
        super().check_settings()
        if not re.fullmatch(r"[\w/.+-]+", scratch := tempfile.gettempdir(), re.ASCII):
            cause = f"the kernel's command line cannot carry the path {scratch}"
            raise InputError(cause, "Set TMPDIR to a folder with a plain name.")


def write_init(boot: Boot, mount_options: str, halt: str) -> Path:
    """`mount_options` mount the writable folder; `halt` is the applet that ends this engine."""
    init = boot.folder / "init"
    init.write_text(
        _INIT.format(
            busybox=busybox(),
            mount=f"$bb mount {mount_options}",
            folder=boot.folder,
            module=shlex.quote(str(boot.kernel.module)),
            command=shlex.join(boot.command),
            booted=BOOTED,
            status=STATUS,
            halt=halt,
        )
    )
    init.chmod(0o755)
    return init
