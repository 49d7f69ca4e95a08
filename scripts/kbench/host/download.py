"""Downloads into the cache, whole or not at all."""

from http import HTTPStatus
from pathlib import Path

import pooch

from kbench import ui
from kbench.errors import LabError
from kbench.host import paths

_TIMEOUT_S = 60


class NotFound(LabError):
    """The server answered that it has no such file."""


class _Bar:
    """A rich progress bar with the interface that pooch expects."""

    def __init__(self, name: str) -> None:
        self.total = 0
        self.progress = ui.progress()
        self._task = self.progress.add_task(name)

    def update(self, count: int) -> None:
        self.progress.update(self._task, total=self.total or None, advance=count)

    def reset(self) -> None:
        self.progress.reset(self._task)

    def close(self) -> None:
        self.progress.stop()


def fetch(url: str, target: Path, remedy: str, sha256: str | None = None) -> None:
    ui.say(f"Downloading {url}")
    pooch.get_logger().setLevel("ERROR")
    bar = _Bar(target.name)
    with paths.staged(target) as partial, bar.progress:
        downloader = pooch.HTTPDownloader(progressbar=bar, timeout=_TIMEOUT_S, chunk_size=1 << 16)
        try:
            downloader(url, str(partial), None)
        except OSError as error:  # the base of all that requests raises
            status = getattr(getattr(error, "response", None), "status_code", None)
            kind = NotFound if status == HTTPStatus.NOT_FOUND else LabError
            raise kind(f"cannot download {url}: {error}", remedy) from error
        if sha256 and (actual := pooch.file_hash(str(partial))) != sha256:
            raise LabError(f"{url} has the SHA-256 checksum {actual}, not {sha256}", remedy)
