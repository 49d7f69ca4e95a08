"""The kinds of kernel source: what identifies each, and how it is laid out for a build."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from kbench import ui
from kbench.errors import InputError
from kbench.host import paths, process
from kbench.host.paths import digest
from kbench.kernel import apt, debian, kernel_org, spec
from kbench.kernel.source_snapshots import Repository
from kbench.kernel.workspace import Workspace


@dataclass(frozen=True)
class Source(ABC):
    name: str  # short, and free of this machine's paths
    identity: str  # changes whenever the content does
    commit: str  # the commit, package or tarball, for readers
    workspace: Workspace

    @abstractmethod
    def lay_out(self, patches: Sequence[Path]) -> None:
        """Put this source, patched, into the workspace. The caller holds the lock."""

    def knows(self, patches: Sequence[Path]) -> bool:
        """Return whether `snapshot` can do without a `lay_out` of these patches first."""
        return True

    def snapshot(self, patches: Sequence[Path]) -> str:
        """Return the git tree of this source, patched. The caller holds the lock."""
        return self.workspace.repository().patched(self.identity, patches)


@dataclass(frozen=True)
class _Tree(Source):
    pack: tuple[Path, ...] = ()  # its objects, where it came from another machine

    def lay_out(self, patches: Sequence[Path]) -> None:
        repository = self.workspace.repository()
        if self.pack:
            repository.receive(self.pack)
        repository.check_out(self.snapshot(patches), self.workspace.source)


@dataclass(frozen=True)
class _Tarball(Source):
    path: Path

    def _seen(self, patches: Sequence[Path]) -> Path:
        return self.workspace.folder / f"adopted-{digest(*(p.read_bytes() for p in patches))}"

    def knows(self, patches: Sequence[Path]) -> bool:
        return not patches or self._seen(patches).exists()

    def snapshot(self, patches: Sequence[Path]) -> str:
        """Return a git tree that has only the files which some patch has touched."""
        pristine = (self.workspace.folder / "pristine").read_text()
        return self.workspace.repository().patched(pristine, patches)

    def lay_out(self, patches: Sequence[Path]) -> None:
        source = self.workspace.source
        if not source.exists():
            self._unpack()
        pristine = self.workspace.folder / "pristine"
        if not (patches or pristine.exists()):
            return
        repository = self.workspace.repository()
        # A patch's files join the snapshot the first time that it is seen.
        if not self.knows(patches):
            if pristine.exists():
                repository.check_out(pristine.read_text(), source)
            with paths.staged(pristine) as partial:
                partial.write_text(repository.adopt(source, patches))
            repository.check_out(pristine.read_text(), source)
            self._seen(patches).touch()
        repository.check_out(self.snapshot(patches), source)

    def _unpack(self) -> None:
        ui.say(f"Unpacking {self.path.name}")
        with paths.staged(self.workspace.source) as partial:
            partial.mkdir()
            unpack = ["tar", "--extract", "--no-same-owner", "--strip-components=1", "--file"]
            try:
                process.output([*unpack, self.path], cwd=partial)
            except subprocess.CalledProcessError as error:
                remedy = "Check that it is a whole tarball, and that the disk has 2 GiB free."
                raise InputError(f"cannot unpack {self.path}", remedy, error.stderr) from error
            _require_kernel(partial, self.path)


def is_kernel_tree(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("Kbuild", "Kconfig", "Makefile", "net"))


def _require_kernel(folder: Path, given: Path) -> None:
    if not is_kernel_tree(folder):
        raise InputError(
            f"{given} is not the source of a Linux kernel",
            "Name the top of the tree, which holds Kbuild, Kconfig and net/, or its tarball.",
        )


def git(folder: Path, *args: str) -> str:
    """Run a read-only git command in the user's repository, and return its output."""
    return process.output(["git", "--no-optional-locks", "-C", folder, *args]).strip()


def commit_of(folder: Path, revision: str) -> str:
    try:
        return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except subprocess.CalledProcessError as error:
        cause = f"{folder} has no commit {revision!r}"
        raise InputError(cause, "`git log` there lists them.", error.stderr) from error


def _excludes(folder: Path) -> list[Path]:
    """Return the files other than .gitignore that say what the user's git ignores."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    users = git(folder, "config", "--type=path", f"--default={usual}", "core.excludesFile")
    files = [folder / users, folder / git(folder, "rev-parse", "--git-path", "info/exclude")]
    return [file for file in files if file.is_file()]


def tree_of(folder: Path, commit: str) -> str:
    """Return a commit's git tree, which a partial clone need not fetch for this."""
    return git(folder, "cat-file", "commit", commit).split()[1]  # Its first line is "tree ID".


def at_commits(folder: Path, commits: Sequence[str]) -> str:
    """Return the source that is one commit, or the merge of several. Each is a whole hash."""
    return f"{folder}@{'+'.join(commits)}"


def _merged_in(revision: str) -> list[str]:
    """Return the commits of a revision that `at_commits` wrote, or else the revision alone."""
    if re.fullmatch(r"[0-9a-f]{40,}(\+[0-9a-f]{40,})+", revision):
        return revision.split("+")
    return [revision]


def _workspace(folder: Path) -> Workspace:
    """Return a git tree's workspace. A repository cannot change its object format."""
    object_format = git(folder, "rev-parse", "--show-object-format")
    if object_format == Workspace.object_format:
        return Workspace(digest(str(folder)))
    return Workspace(digest(str(folder), object_format), object_format)


@contextmanager
def borrowed(folder: Path) -> Iterator[Repository]:
    """Lock a git tree's workspace, and yield its repository, which sees the tree's objects."""
    workspace = _workspace(folder)
    with workspace.locked(f"taking a snapshot of {folder}"):
        repository = workspace.repository()
        repository.borrow(folder / git(folder, "rev-parse", "--git-path", "objects"))
        yield repository


def _unversioned(folder: Path) -> Source:
    workspace = Workspace(digest(str(folder)))
    with workspace.locked(f"taking a snapshot of {folder}"):
        snapshot = workspace.repository().take(folder, None)
    return _Tree(folder.name, snapshot, f"snapshot {snapshot[:12]}", workspace)


def _tree(folder: Path, revision: str) -> Source:
    _require_kernel(folder, folder)
    if not (folder / ".git").exists():
        if revision:
            raise InputError(f"{folder} is not a git repository", f"Leave out @{revision}.")
        return _unversioned(folder)
    heads = [commit_of(folder, name) for name in _merged_in(revision or "HEAD")]
    *others, head = heads
    with borrowed(folder) as repository:
        for own in heads:
            repository.complete(folder, own)
        if others:
            snapshot = repository.merged(folder, heads)
        elif revision:
            snapshot = tree_of(folder, head)
        else:
            snapshot = repository.take(folder, head, _excludes(folder))
    if not snapshot:
        raise InputError(f"the commits {revision} conflict", "Merge them, and name the merge.")
    subject = git(folder, "log", "-1", "--no-show-signature", "--format=%s", head)
    commit = f'{head[:12]} ("{subject}")'
    if others:
        commit += f" merged with {' and '.join(other[:12] for other in others)}"
    elif snapshot != tree_of(folder, head):
        commit += " with uncommitted changes"
    name = f"{folder.name}@{revision}" if revision else folder.name
    return _Tree(name, snapshot, commit, _workspace(folder))


@functools.cache
def _checksum(path: Path, _state: tuple[int, int]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _tarball(name: str, path: Path) -> Source:
    identity = _checksum(path, (path.stat().st_ctime_ns, path.stat().st_size))
    return _Tarball(name, identity, path.name, Workspace(identity[:16]), path)


def default() -> str:
    cached = any(paths.cache("downloads").glob("linux-source-6.12_*"))
    return "debian:6.12" if cached or apt.has_mirror() else kernel_org.PINNED


def history() -> list[str]:
    """Return the kernels that `kbench history` takes by default, oldest first."""
    debians = apt.has_mirror()
    return [f"debian:{series}" if debians else late for series, late in kernel_org.LATE.items()]


def _tree_and_revision(text: str) -> tuple[Path, str] | None:
    if (folder := paths.typed(text)).is_dir():
        return folder.resolve(), ""
    # Both a folder's name and a revision may hold an @.
    for at in (match.start() for match in re.finditer("@", text)):
        if (folder := paths.typed(text[:at])).is_dir():
            return folder.resolve(), text[at + 1 :] or "HEAD"
    return None


def version(text: str) -> list[int]:
    """Return a source's series, such as [6, 12], or [] if it does not say. Nothing is fetched."""
    if tree := _tree_and_revision(text.removeprefix("built:")):
        folder, revision = tree[0], _merged_in(tree[1])[0]
        try:
            makefile = next(folder.glob("source/Makefile"), folder / "Makefile")
            top = git(folder, "show", f"{revision}:Makefile") if revision else makefile.read_text()
        except (OSError, subprocess.CalledProcessError):
            return []
        match = re.search(r"^VERSION = (\d+)\nPATCHLEVEL = (\d+)", top, re.MULTILINE)
    else:
        match = re.search(r"(\d+)\.(\d+)", Path(text).name)
    return list(map(int, match.groups())) if match else []


def resolve(text: str) -> Source:
    """Find, download or snapshot the source that a SPEC starts with."""
    text = text or default()
    if match := re.fullmatch(r"debian:(\d+\.\d+)", text, re.IGNORECASE):
        return _tarball(text.lower(), debian.tarball(match[1]))
    path = paths.typed(text)
    if path.is_file():
        return _tarball(path.name, path.absolute())
    if tree := _tree_and_revision(text):
        return _tree(*tree)
    if re.fullmatch(r"v?\d+\.\d+(\.\d+)?", text):
        return _tarball(text, kernel_org.tarball(text.removeprefix("v")))
    raise spec.unknown_source(text)


def is_local(text: str) -> bool:
    """Return whether a source names files on this machine, and not something to download."""
    return paths.typed(text).is_file() or bool(_tree_and_revision(text))


def for_sending(sources: Sequence[Source], folder: Path) -> list[Source]:
    """Return the sources with their trees packed into `folder`, one pack for each workspace."""
    packs = {}
    for workspace in {source.workspace for source in sources if isinstance(source, _Tree)}:
        ui.say("Packing the kernel tree for the workers")
        snapshots = [source.identity for source in sources if source.workspace == workspace]
        with workspace.locked("packing its snapshots"):
            packs[workspace] = workspace.repository().pack(snapshots, folder / workspace.name)
    return [replace(s, pack=packs[s.workspace]) if isinstance(s, _Tree) else s for s in sources]


def compiler_version(cc: str) -> str:
    if not shutil.which(cc):
        raise InputError(f"there is no compiler {cc!r}", "Install it, or name another with cc=.")
    return process.output([cc, "--version"]).partition("\n")[0]
