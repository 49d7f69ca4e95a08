"""A private git repository that snapshots a kernel tree and lays it out for building.

A snapshot is a git tree object. Going from one to the next rewrites only the files
that differ, so kbuild rebuilds only those. The user's repository lends its objects,
and nothing is written to it.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from kbench import ui
from kbench.errors import InputError, LabError
from kbench.host import paths, process

# Debian's .gitignore hides the whole top level, so the kernel's own entries are let back in.
_TOP_LEVEL = (
    "Kbuild Kconfig Makefile Documentation arch block certs crypto drivers fs include init "
    "io_uring ipc kernel lib mm net rust samples scripts security sound tools usr virt"
)
# What makes kbuild call a tree unclean, in case there is no .gitignore to say so.
_PRODUCTS = "/.config /include/config /include/generated /arch/*/include/generated *.o .*.cmd"
_ONLY_OBJECTS = (
    "--no-tags --no-write-fetch-head --no-auto-gc --no-recurse-submodules --no-filter --refmap="
)
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "kbench"), ("EMAIL", "merge@kbench.invalid"))
}
# The two names of a file have no a/ and b/ if they are equal, or if a rename repeats the first.
_NO_PREFIX = re.compile(rb"(?m)^diff --git (.+) (?:\1$|.+\n(?:.*\n){1,3}(?:rename|copy) from \1$)")
_CONTEXT_LINE = re.compile(rb"(?m)^@@ .*\n(?:[-+\\].*\n)*+ ")


def _apply(patch: Path) -> list[str | Path]:
    """Return the `git apply` for a patch, which diff.noprefix or diff.context may have shaped."""
    content = patch.read_bytes()
    command: list[str | Path] = ["apply", "--whitespace=nowarn"]
    if _NO_PREFIX.search(content):
        command.append("-p0")
    if not _CONTEXT_LINE.search(content):
        command.append("--unidiff-zero")
    return [*command, patch]


class Repository:
    def __init__(self, folder: Path, object_format: str) -> None:
        self._folder = folder
        if not (folder / "HEAD").exists():
            folder.mkdir(parents=True, exist_ok=True)
            self._git("none", "init", "--quiet", "--bare", f"--object-format={object_format}")

    def _git(self, index: str, *args: str | Path, tree: Path | None = None, feed: str = "") -> str:
        env = {
            "PATH": os.environ["PATH"],
            "GIT_DIR": str(self._folder),
            "GIT_INDEX_FILE": str(self._folder / f"{index}.index"),
            "GIT_CONFIG_NOSYSTEM": "1",
        } | ({"GIT_WORK_TREE": str(tree)} if tree else {})
        # The caller holds the workspace's lock, so this one is a killed run's.
        (self._folder / f"{index}.index.lock").unlink(missing_ok=True)
        # Objects go into one uncompressed pack: the fastest way to take in 80,000 files.
        command = ["git", "-c", "core.compression=0", "-c", "core.bigFileThreshold=1", *args]
        return process.output(command, os.fsencode(feed), env=env, cwd=tree or self._folder)

    def _users_git(self, folder: Path, *args: str, feed: str = "") -> str:
        """Run git with the user's history and settings. Any new object is written here."""
        env = os.environ | _AUTHOR | {"GIT_OBJECT_DIRECTORY": str(self._folder / "objects")}
        # A partial clone fetches what it lacks, and would then tidy up.
        quiet = ["-c", "gc.auto=0", "-c", "maintenance.auto=false"]
        quiet += ["-c", "fetch.negotiationAlgorithm=noop", "-c", "fetch.writeCommitGraph=false"]
        command: list[str | Path] = ["git", "--no-optional-locks", "-C", folder, *quiet, *args]
        return process.output(command, os.fsencode(feed), env=env)

    def borrow(self, objects: Path) -> None:
        (self._folder / "objects" / "info" / "alternates").write_text(f"{objects}\n")

    def complete(self, folder: Path, commit: str) -> None:
        """Fetch what a partial clone lacks of `commit` into this repository, by its settings."""
        settings = self._users_git(folder, "config", "--list")
        remotes = re.findall(
            r"^(?:remote\.(.+)\.promisor=true|extensions\.partialclone=(.+))$", settings, re.M
        )
        for remote in map("".join, remotes):
            walk = self._users_git(
                folder, "rev-list", "--objects", "--no-walk", "--missing=print", commit
            )
            if missing := re.findall(r"^\?(\w+)", walk, re.MULTILINE):
                ui.say(
                    f"Fetching {len(missing):,} files that the partial clone lacks, from {remote}"
                )
                fetch = ["fetch", *_ONLY_OBJECTS.split(), "--stdin", "--", remote]
                try:
                    self._users_git(folder, *fetch, feed="\n".join(missing))
                except subprocess.CalledProcessError as error:
                    cause = f"{folder} is a partial clone, and {remote} did not give what it lacks"
                    raise LabError(
                        cause, "Check that `git fetch` works there.", error.stderr
                    ) from error

    def merged(self, folder: Path, commits: Sequence[str]) -> str | None:
        """Return the snapshot of the user's commits merged, or None if they conflict."""
        merge = ["merge-tree", "--write-tree", "--allow-unrelated-histories"]
        ours, snapshot = commits[0], None
        for theirs in commits[1:]:
            try:
                snapshot = self._users_git(folder, *merge, ours, theirs).strip()
            except subprocess.CalledProcessError as error:
                if error.returncode == 1:
                    return None
                cause = f"git cannot merge {theirs[:12]}, which takes git 2.38 or later"
                remedy = "Rebase the branch, or judge the range as a whole."
                raise LabError(cause, remedy, error.stderr) from error
            record = ["commit-tree", "--no-gpg-sign", "-p", ours, "-p", theirs, snapshot]
            ours = self._users_git(folder, *record).strip()
        return snapshot

    def changed_files(self, folder: Path, commits: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the new hash of each file that each commit changes. Empty commits are left out."""
        listing = ["diff-tree", "--stdin", "-r", "-z", "--raw", "--no-renames"]
        feed = "".join(f"{commit}\n" for commit in commits)
        fields = iter(self._users_git(folder, *listing, feed=feed).split("\0")[:-1])
        changed: dict[str, dict[str, str]] = {}
        files: dict[str, str] = {}
        for field in fields:
            if field.startswith(":"):  # It is ":MODE MODE OLD NEW STATUS", and the name follows.
                files[next(fields)] = field.split()[3]
            else:
                files = changed.setdefault(field, {})
        return changed

    def files_of(self, patch: Path) -> set[str]:
        """Return the files that a patch reads or writes, or none if git cannot read it."""
        names = ""
        for direction in ("--no-reverse", "--reverse"):
            with suppress(subprocess.CalledProcessError):  # `patched` says what is wrong with it
                names += self._git("patch", *_apply(patch), "--numstat", "-z", direction)
        return {line.split("\t", 2)[2] for line in names.split("\0") if line}

    def turns(self, patch: Path, old: str, new: str) -> bool:
        """Return whether the patch turns its files in the commit `old` into those in `new`."""
        files = sorted(self.files_of(patch))

        def load(commit: str) -> None:
            """Put only these files into the index, which is much faster than a whole kernel."""
            entries = self._git("none", "ls-tree", "-r", "-z", commit, "--", *files)
            self._git("patch", "read-tree", "--empty")
            self._git("patch", "update-index", "-z", "--index-info", feed=entries)

        load(old)
        try:
            self._git("patch", *_apply(patch), "--cached")
        except subprocess.CalledProcessError:
            return False
        patched = self._git("patch", "ls-files", "--stage")
        load(new)
        return patched == self._git("patch", "ls-files", "--stage")

    def take(self, folder: Path, head: str | None, excludes: Sequence[Path] = ()) -> str:
        """Snapshot a user's folder: `head`'s files as they are now, and new ones not ignored."""
        if head:
            self._git("user", "read-tree", "--reset", head, tree=folder)
        self._git("user", "update-index", "-q", "--refresh", tree=folder)
        patterns = [*(f"!/{name}" for name in _TOP_LEVEL.split()), *_PRODUCTS.split()]
        listing = ["ls-files", "-z", "--modified", "--others", "--exclude-per-directory=.gitignore"]
        listing += [f"--exclude-from={file}" for file in excludes]
        changed = self._git("user", *listing, *(f"--exclude={p}" for p in patterns), tree=folder)
        update = ["update-index", "-z", "--add", "--remove", "--replace", "--stdin"]
        self._git("user", *update, tree=folder, feed=changed)
        return self._git("user", "write-tree").strip()

    def adopt(self, source: Path, patches: Sequence[Path]) -> str:
        """Add the patches' files to the last snapshot, which must be checked out in `source`.

        They are added to a copy of the index: were this cut short, `check_out` would delete them.
        """
        files = sorted({name for patch in patches for name in self.files_of(patch)})
        feed = "".join(f"{name}\0" for name in files if (source / name).is_file())
        self._git("adopted", "read-tree", self._git("source", "write-tree").strip())
        self._git("adopted", "update-index", "-z", "--add", "--stdin", tree=source, feed=feed)
        return self._git("adopted", "write-tree").strip()

    def patched(self, snapshot: str, patches: Sequence[Path]) -> str:
        if not patches:
            return snapshot
        self._git("patch", "read-tree", snapshot)
        for patch in patches:
            try:
                self._git("patch", *_apply(patch), "--cached")
            except subprocess.CalledProcessError as error:
                raise InputError(
                    f"the patch {patch.name} does not apply",
                    "Make it against this source, with `git diff` or `git format-patch`.",
                    error.stderr,
                ) from error
        return self._git("patch", "write-tree").strip()

    def diff(self, base: str, new: str, options: list[str], files: list[str]) -> str:
        return self._git("none", "diff-tree", "-r", *options, base, new, "--", *files)

    def copy_out(self, snapshot: str, files: Collection[str], folder: Path) -> None:
        """Write those of these files that a snapshot has into `folder`."""
        listed = self._git("none", "ls-tree", "-rz", "--name-only", snapshot, "--", *files)
        for file in filter(None, listed.split("\0")) if files else ():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            content = self._git("none", "cat-file", "blob", f"{snapshot}:{file}")
            (folder / file).write_bytes(os.fsencode(content))

    def pack(self, snapshots: Sequence[str], folder: Path) -> tuple[Path, ...]:
        """Pack the snapshots without their history. Return the pack's file, then its index."""
        folder.mkdir()
        quickly = ["--window=0", "--no-reuse-object", "--compression=1", "--quiet"]
        feed = "".join(f"{snapshot}\n" for snapshot in snapshots)
        name = self._git("none", "pack-objects", "--revs", *quickly, folder / "pack", feed=feed)
        return tuple(folder / f"pack-{name.strip()}.{kind}" for kind in ("pack", "idx"))

    def receive(self, pack: Sequence[Path]) -> None:
        for file in pack:
            if not (target := self._folder / "objects/pack" / file.name).exists():
                with paths.staged(target) as partial:
                    shutil.copyfile(file, partial)

    def check_out(self, snapshot: str, source: Path) -> None:
        source.mkdir(exist_ok=True)
        self._git("source", "read-tree", "--reset", "-u", snapshot, tree=source)
