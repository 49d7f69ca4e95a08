"""The module's files for one family."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from kbench.linux import Failure, Wrong
from kbench.protocol import Figures, Settings

# A lab is given only destinations that it can time, so these errors are the kernel's.
_UNLIKE_THE_TABLE = re.compile(
    "(no|every) destination has|no packet left|no call got|new flows need|the routes changed"
)


def _key_values(text: bytes) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.decode().splitlines())


def measured(file: FileIO) -> Figures:
    """Measure with a single read, since after a failure's text the next one gives its errno."""
    figures = _key_values(os.pread(file.fileno(), 1 << 14, 0))
    if "median" not in figures:
        error = figures.get("error", "out of memory")
        if _UNLIKE_THE_TABLE.match(error):
            raise Wrong(f"wrong answers: {error.partition(':')[0]}")
        raise Failure(f"the module did not measure: {error}")
    return figures


def unspoiled(figures: Figures) -> Figures:
    """Raise if a batch was discarded, which in a steady table means that a lookup failed."""
    if lost := int(figures["discarded"]):
        what = "a lookup did not find what it had found before"
        if figures.get("function", "").startswith("netif_"):
            what = "a packet was dropped or left by another gateway"
        elif figures.get("function", "").startswith(("udp_", "tcp_")):
            what = "a call failed, or its packet went astray"
        batches = lost + int(figures["samples"])
        raise Wrong(f"wrong answers: in {lost:,} of {batches:,} batches, {what}")
    return figures


class Folder:
    def __init__(self, family: str, cpus: list[int]) -> None:
        """Open the files. The caller stays on the first of `cpus`, and readers use them all."""
        self._cpus = cpus
        self._path = Path("/sys/kernel/debug/kbench", family)

    def read(self, name: str) -> bytes:
        return (self._path / name).read_bytes()

    def reset(self) -> None:
        """Restore the defaults, free the module's buffers, and wait for RCU's deferred frees."""
        (self._path / "reset").write_text("1")

    def unavailable(self) -> dict[str, str]:
        """Return the functions that this kernel lacks, and why."""
        return _key_values(self.read("unavailable"))

    def missing(self) -> dict[str, str]:
        """Return what a lab cannot do on this kernel, and why."""
        return _key_values(self.read("lacks"))

    def mark_operation(self, is_open: bool) -> None:
        (self._path / "operation").write_text(str(int(is_open)))

    @contextmanager
    def sampling_rtnl(self) -> Iterator[Figures]:
        """Yield a dictionary that gets the samples of the RTNL lock on the way out."""
        samples: Figures = {}
        with (self._path / "rtnl").open("rb", buffering=0) as file:
            started = time.monotonic()
            yield samples
            samples["seconds"] = str(time.monotonic() - started)
            samples |= _key_values(file.read(256))

    def turns(self) -> FileIO:
        """Open the file of which a writer reads a byte for each of its turns, until a run ends."""
        return (self._path / "turn").open("rb", buffering=0)

    def ballast(self) -> FileIO:
        """Open the file that holds a random amount of the kernel's memory."""
        return (self._path.parent / "ballast").open("rb", buffering=0)

    def wire(self) -> FileIO:
        """Open the far end of the module's links, in this thread's namespace."""
        return (self._path.parent / "wire").open("r+b", buffering=0)

    def namespaces(self) -> int:
        """Return how many are alive, once the dead ones are torn down."""
        return int(self.read("namespaces"))

    def _of_table(self, name: str, table: int) -> bytes:
        (self._path / "table").write_text(str(table))
        return self.read(name)

    def tree(self, table: int) -> dict[str, str]:
        return _key_values(self._of_table("tree", table))

    def nodes(self, table: int) -> str:
        return self._of_table("nodes", table).decode()

    def _set(self, settings: Settings, destinations: bytes) -> None:
        self.reset()
        for name, value in settings.items():
            try:
                (self._path / name).write_text(str(value))
            except OSError as error:
                raise Failure(f"the module refused {name}={value}: {error.strerror}") from error
        (self._path / "destinations").write_bytes(destinations)

    def run(self, settings: Settings, destinations: bytes = b"") -> Figures:
        """Measure with `settings`, and defaults for the rest."""
        self._set(settings, destinations)
        os.sched_setaffinity(0, self._cpus if "readers" in settings else self._cpus[:1])
        with (self._path / "run").open("rb", buffering=0) as file:
            figures = measured(file)
        os.sched_setaffinity(0, self._cpus[:1])
        return figures

    def slices(self, settings: Settings, destinations: bytes) -> FileIO:
        """Open a file that keeps these settings, from the first time that it is `measured`."""
        self._set(settings, destinations)
        return (self._path / "slices").open("rb", buffering=0)


class Absent(Folder):
    """Stands in for the folder on a kernel that has not loaded the module."""

    def reset(self) -> None:
        pass

    def unavailable(self) -> dict[str, str]:
        return {}

    def missing(self) -> dict[str, str]:
        return {}

    def tree(self, table: int) -> dict[str, str]:
        return {}

    @contextmanager
    def sampling_rtnl(self) -> Iterator[Figures]:
        yield {}

    def wire(self) -> FileIO:
        raise Failure("only kbench's module can exchange frames with the kernel")

    def namespaces(self) -> int:
        raise Failure("only kbench's module can tell when a namespace has gone")
