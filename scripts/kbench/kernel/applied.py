"""Finding patches that a tree already has, and which might apply a second time elsewhere.

A commit is a patch if the patch turns its parent into it. The text of the two is not compared,
since git's settings change that, and since the same text may stand in two functions.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from kbench.errors import InputError
from kbench.kernel import ranges, sources
from kbench.kernel.source_snapshots import Repository


@dataclass(frozen=True)
class _Commit:
    name: str
    parent: str
    files: dict[str, str]  # the new hash of each that it changes


def _recent(tree: Path, repository: Repository) -> list[_Commit]:
    """Return the last commits, the latest first, without merges and empty ones."""
    listing = ["rev-list", "--parents", f"--max-count={ranges.MAX_SERIES}"]
    # A merge of the upstream may bring in many commits that are newer than the branch's own.
    lines = sources.git(tree, *listing, "--first-parent", "HEAD", "--").splitlines()
    lines += sources.git(tree, *listing, "HEAD", "--").splitlines()
    parents = {names[0]: names[1] for names in map(str.split, lines) if len(names) == 2}
    changed = repository.changed_files(tree, list(parents))
    return [_Commit(name, parents[name], files) for name, files in changed.items()]


def _find(tree: Path, repository: Repository, patch: Path, among: list[_Commit]) -> _Commit | None:
    files = repository.files_of(patch)
    hashes = re.findall(r"(?m)^index \w+\.\.(\w+)", patch.read_text(errors="replace"))
    found = None
    for commit in among:
        if not commit.files.keys() <= files:
            continue
        repository.complete(tree, commit.parent)
        if repository.turns(patch, commit.parent, commit.name):
            # A later commit may be this patch again at an offset. The hashes of its files tell
            # the two apart, and otherwise the earlier one is taken.
            if hashes and all(blob.startswith(tuple(hashes)) for blob in commit.files.values()):
                return commit
            found = commit
    return found


def as_commits(tree: Path, patches: list[Path]) -> list[str]:
    """Return the recent commits that these patches are, or nothing if the first is none."""
    with sources.borrowed(tree) as repository:
        recent = _recent(tree, repository)
        if not (first := _find(tree, repository, patches[0], recent)):
            return []
        found = [first.name]
        for patch in patches[1:]:
            children = [commit for commit in recent if commit.parent == found[-1]]
            if not (child := _find(tree, repository, patch, children)):
                raise InputError(
                    f"{patches[0].name} is already the commit {first.name[:12]}, "
                    f"but {patch.name} is not the commit after {found[-1][:12]}",
                    f"Give only the patches that the tree lacks, or add --kernel "
                    f"{tree}@{first.parent[:12]} to apply them all there.",
                )
            found.append(child.name)
    return found


def as_edits(tree: Path, patches: list[Path]) -> bool:
    """Return whether the patches' files are, uncommitted, just as the patches would leave them."""
    head, edited = sources.tree_of(tree, "HEAD"), sources.resolve(str(tree)).identity
    with sources.borrowed(tree) as repository:
        files = sorted({file for patch in patches for file in repository.files_of(patch)})
        try:
            patched = repository.patched(head, patches)
        except InputError:
            return False
        return not repository.diff(patched, edited, ["--name-only"], files)
