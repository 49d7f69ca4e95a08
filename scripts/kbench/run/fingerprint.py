"""The versions of all the tools that a figure depends on, beside the kernel and the job.

A run stores them. They decide whether it may be resumed, whether a cached count may be reused,
and whether a cluster's worker may take part.
"""

import functools
import platform
from importlib import metadata

import numpy as np

from kbench.engines.base import Engine
from kbench.host import paths
from kbench.kernel import kbuild

_ONLY_READ_RUNS = ("cli", "judge", "report")  # so no figure depends on them


@functools.cache
def _kbench() -> str:
    """Return its version, with a digest that also tells two checkouts of one version apart."""
    source = (path for path in paths.PACKAGE.rglob("*") if path.suffix in (".py", ".c", ".h"))
    files = [*sorted(source), *sorted(paths.ROUTES.glob("*.*"))]
    others = [paths.MODULE_SOURCE, *(paths.PACKAGE / name for name in _ONLY_READ_RUNS)]
    own = (file for file in files if not any(map(file.is_relative_to, others)))
    digest = paths.digest(kbuild.module_digest(), *(file.read_bytes() for file in own))
    return f"{metadata.version('kbench')}+{digest}"


def of(engine: Engine) -> dict[str, str]:
    found = {"kbench": _kbench(), "Python": platform.python_version(), "numpy": np.__version__}
    qemu = engine.version().partition("\n")[0].removeprefix("QEMU emulator version ")
    return found | ({"QEMU": qemu} if qemu else {})
