"""A scenario's own net.* settings."""

import difflib
import os
from pathlib import Path

from kbench.linux import Failure


def _file(name: str) -> Path:
    return Path("/proc/sys", *name.split("."))


def _hint(name: str) -> str:
    files = Path("/proc/sys/net").rglob("*")
    names = [".".join(file.parts[3:]) for file in files if file.is_file()]
    near = difflib.get_close_matches(name, names, 1, 0.8)
    return f"the nearest is {near[0]}" if near else "check its name, and the scenario's config"


class Sysctls:
    """Made in the namespace that the lab starts in, which alone has the machine-wide ones."""

    def __init__(self, settings: dict[str, str], shared: bool) -> None:
        self._settings, self._shared = settings, shared
        self._first = {n: os.open(_file(n), os.O_WRONLY) for n in settings if self._writable(n)}

    @staticmethod
    def _writable(name: str) -> bool:
        return _file(name).is_file() and bool(_file(name).stat().st_mode & 0o200)

    def apply(self) -> None:
        """Write the sysctls, from the lab's own namespace."""
        for name, value in self._settings.items():
            if not (own := self._writable(name)) and name not in self._first:
                raise Failure(f"this kernel has no sysctl {name} that can be set: {_hint(name)}")
            if not own and self._shared:
                raise Failure(f"{name} holds for the whole machine: use an engine that boots")
            try:
                if own:
                    _file(name).write_text(value)
                else:
                    os.write(self._first[name], value.encode())
            except OSError as error:
                raise Failure(f"the kernel refused {name}={value}: {error.strerror}") from error
