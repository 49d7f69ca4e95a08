"""The running kernel, for measuring it with no module. Nothing is built, so it needs no headers."""

import platform
import re
from pathlib import Path

from msgspec.structs import replace

from kbench.host.paths import digest
from kbench.kernel.image import Kernel
from kbench.results.records import KernelFacts

_NONE = Path("/nonexistent")


class Running(Kernel):
    """The running kernel. It also has the methods of a `Build`, so it can stand in for one."""

    @classmethod
    def here(cls, label: str = "") -> "Running":
        banner, release = Path("/proc/version").read_text(), platform.release()
        compiler = re.search(r"\) \((.*?), [^,]*\) #", banner)
        return cls(
            label=label or release,
            key=digest(banner),
            release=release,
            commit="the running kernel",
            compiler=compiler[1] if compiler else "unknown",
            changes=[],
            append="",
            config_name="its own",
            config=_NONE,
            image=_NONE,
            module=_NONE,
            headers=None,
        )

    def check(self) -> None:
        pass

    def kernel(self) -> Kernel:
        return self

    def describe(self) -> KernelFacts:
        return replace(super().describe(), smp="SMP" in platform.version().split())
