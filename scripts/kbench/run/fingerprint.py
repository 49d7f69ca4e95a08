"""The versions of all the tools that a figure depends on, beside the kernel and the job.

A run stores them. They decide whether it may be resumed, whether a cached count may be reused,
and whether a cluster's worker may take part.
"""

import functools
import platform
from importlib import metadata
from pathlib import Path

import numpy as np

from kbench.engines.base import Engine
from kbench.host import paths
from kbench.kernel import kbuild

_ONLY_READ_RUNS = ("cli", "judge", "report")  # no figure depends on these packages


@functools.cache
def data_files() -> list[Path]:
    """Return the scenarios, scripts and parameters that the fingerprint covers."""
    return sorted([*paths.ROUTES.glob("*.*"), *paths.ROUTES.glob("scripts/*")])


@functools.cache
def _kbench() -> str:
    """Return kbench's version, with a digest that tells two checkouts of one version apart."""
    source = (path for path in paths.PACKAGE.rglob("*") if path.suffix in (".py", ".c", ".h"))
    files = [*sorted(source), *data_files()]
    others = [paths.MODULE_SOURCE, *(paths.PACKAGE / name for name in _ONLY_READ_RUNS)]
    measuring = (file for file in files if not any(map(file.is_relative_to, others)))
    digest = paths.digest(kbuild.module_digest(), *(file.read_bytes() for file in measuring))
    return f"{metadata.version('kbench')}+{digest}"


def of(engine: Engine) -> dict[str, str]:
    """Return the version of each tool, by its name."""
    found = {"kbench": _kbench(), "Python": platform.python_version(), "numpy": np.__version__}
    qemu = engine.version().partition("\n")[0].removeprefix("QEMU emulator version ")
    return found | ({"QEMU": qemu} if qemu else {})
