"""Debian's packages, through apt, which checks their signatures. Nothing here needs root."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths, process

_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_RELEASES = ("bullseye", "bookworm", "trixie", "forky")
_ROLLING = ("oldstable", "stable", "testing", "unstable", "sid")


def _own_suites() -> dict[str, str]:
    """Return the mirror of each Debian suite in this machine's apt configuration."""
    if not (shutil.which("apt-get") and _KEYRING.exists()):
        return {}
    # A flat source, such as "deb URL /", has neither a suite nor a component.
    fields = "$(REPO_URI)|$(RELEASE)|$(COMPONENT)"
    command = ["apt-get", "indextargets", "--no-release-info", "--format", fields]
    with paths.filling(Path(tempfile.gettempdir())):  # where apt unwraps its signed files
        targets = process.output(command)
    mirrors: dict[str, str] = {}
    for uri, suite, component in (line.rsplit("|", 2) for line in targets.splitlines() if line):
        ours = "debian" in uri.rstrip("/").rpartition("/")[2]
        if ours and component == "main" and suite.partition("-")[0] in _RELEASES + _ROLLING:
            mirrors.setdefault(suite, uri)
    return mirrors


def has_mirror() -> bool:
    return any(not suite.endswith("-security") for suite in _own_suites())


def _all_suites() -> dict[str, str]:
    mirrors: dict[str, str] = {}
    for suite, uri in reversed(_own_suites().items()):
        if suite.endswith("-security"):
            mirrors |= {f"{name}-security": uri for name in _RELEASES}
        else:
            backports = (f"{name}-backports" for name in _RELEASES)
            mirrors |= dict.fromkeys([*_RELEASES, *backports, "sid", "experimental"], uri)
    return mirrors


@dataclass(frozen=True)
class Lists:
    """One set of package lists."""

    options: tuple[str, ...] = ()

    def names(self, prefix: str) -> list[str]:
        return process.output(["apt-cache", *self.options, "pkgnames", prefix]).split()

    def depends(self, package: str) -> list[str]:
        command = ["apt-cache", *self.options, "depends", "--important", package]
        return [line.split()[-1] for line in process.output(command).splitlines() if ": " in line]


def _lists(folder: Path) -> Iterator[Lists]:
    """Yield the system's lists, then private ones of ever more suites, which leave those alone."""
    yield Lists()
    (folder / "lists" / "partial").mkdir(parents=True)
    private = Lists(
        (
            f"-oDir::Etc::SourceList={folder}/sources.list",
            f"-oDir::Etc::SourceParts={folder}/none",
            f"-oDir::State::Lists={folder}/lists",
            f"-oDir::Cache={folder}/lists",
        )
    )
    for suites in (_own_suites(), _all_suites()):
        entries = (f"deb [target=Packages] {uri} {suite} main\n" for suite, uri in suites.items())
        (folder / "sources.list").write_text("".join(entries))
        # Some suites are always retired or not yet open; the download says if it matters.
        with suppress(subprocess.CalledProcessError):
            process.output(["apt-get", *private.options, "update"])
        yield private


def download(what: str, choose: Callable[[Lists], list[str]], folder: Path) -> list[Path]:
    """Download the packages that `choose` names, from the first lists that have them."""
    stderr = ""
    for lists in _lists(folder):
        try:
            if names := choose(lists):
                process.output(["apt-get", *lists.options, "download", *names], cwd=folder)
                return [next(folder.glob(f"{name}_*.deb")) for name in names]
        except subprocess.CalledProcessError as error:
            stderr = error.stderr
    raise InputError(
        f"no suite of the Debian mirror gave {what}",
        "Check the version and the network, or name a kernel.org version or a tree.",
        stderr,
    )
