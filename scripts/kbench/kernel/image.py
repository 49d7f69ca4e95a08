"""A kernel that is ready to boot."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from kbench.host import paths, process
from kbench.host.paths import digest
from kbench.kernel import kconfig, symbols
from kbench.results.records import KernelFacts

SIZES, OBJECTS, ADDRESSES = "sizes", "objects", "System.map"


def store_sizes(vmlinux: Path, entry: Path) -> None:
    """Store the sizes of vmlinux's symbols in `entry`, as scripts/bloat-o-meter reads them."""
    if vmlinux.exists():
        with paths.staged(entry / SIZES) as partial:
            partial.write_text(process.output(["nm", "--size-sort", vmlinux]))


@dataclass(frozen=True)
class Kernel:
    label: str
    key: str  # covers the source, patches, config and compiler
    release: str
    commit: str
    compiler: str
    changes: list[str]
    append: str
    config_name: str  # "minimal", "production", "its own" or the user's file
    config: Path
    image: Path
    module: Path
    headers: Path | None  # a folder that builds modules for it, if one is at hand
    loads: tuple[Path, ...] = ()  # its own modules that a lab needs, in order
    needs: tuple[str, ...] = ()  # the options that it was built with for the scenarios

    @property
    def objects(self) -> Path:
        """Return the folder of its object files. It exists if kbench built the kernel."""
        return self.image.with_name(OBJECTS)

    @property
    def addresses(self) -> Path:
        """Return the list of its symbols. It exists if kbench built the kernel for x86."""
        return self.image.with_name(ADDRESSES)

    @property
    def sizes(self) -> Path:
        """Return the list of its symbols' sizes. It exists if there was a vmlinux to read."""
        return self.image.with_name(SIZES)

    def code_sizes(self) -> dict[str, int]:
        """Return each function's size in bytes, or nothing if there was no vmlinux to read."""
        sizes: Counter[str] = Counter()
        for symbol in symbols.parse(self.sizes.read_text()) if self.sizes.exists() else ():
            sizes[symbol.function] += symbol.number
        return dict(sizes)

    def renamed(self, label: str) -> "Kernel":
        return replace(self, label=label)

    def describe(self) -> KernelFacts:
        """Return the facts about this kernel that a run's manifest stores."""
        options = kconfig.read(self.config) if self.config.exists() else {}
        enabled = {name: value for name, value in options.items() if value != "n"}
        return KernelFacts(
            label=self.label,
            key=self.key,
            release=self.release,
            commit=self.commit,
            compiler=self.compiler,
            changes=self.changes,
            append=self.append,
            smp="CONFIG_SMP" in enabled,
            config=self.config_name,
            needs=list(self.needs),
            config_digest=digest(*(f"{name}={value}" for name, value in enabled.items())),
        )
