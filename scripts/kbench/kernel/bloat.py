"""The change in a kernel's size, as its own scripts/bloat-o-meter reports it."""

import os
import subprocess
import sys
from pathlib import Path

from kbench import ui
from kbench.host import paths, process
from kbench.kernel.image import Kernel

# The cache keeps no vmlinux, only what nm printed of it. This stands in for nm, and prints that.
_NM = '#!/bin/sh\nexec cat "$2"\n'


def report(source: Path, base: Kernel, new: Kernel) -> str:
    """Return what the script in the tree `source` prints, or "" if it fails."""
    with paths.scratch(paths.cache()) as folder:  # where a program may be run, unlike in some /tmp
        (folder / "nm").write_text(_NM)
        (folder / "nm").chmod(0o755)
        (folder / "base").symlink_to(base.sizes)
        (folder / "new").symlink_to(new.sizes)
        command = [sys.executable, "-I", str(source / "scripts/bloat-o-meter"), "base", "new"]
        try:
            return process.output(command, cwd=folder, env={"PATH": f"{folder}:{os.defpath}"})
        except subprocess.CalledProcessError as error:
            ui.warn(f"this tree's bloat-o-meter fails: {' '.join(error.stderr.split()[-20:])}")
            return ""
