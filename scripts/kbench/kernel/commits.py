"""SPECs for the commits of a kernel tree, or for patches on top of a kernel."""

import subprocess
from dataclasses import replace
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths, process
from kbench.kernel import sources, spec
from kbench.kernel.spec import Spec

MAX_SERIES = 100


def tree_at(folder: str = "", remedy: str = "Change to one first.") -> Path:
    """Return the top of the git tree that holds `folder`, or the one that kbench started in."""
    try:
        top = Path(sources.git(paths.typed(folder), "rev-parse", "--show-toplevel"))
    except subprocess.CalledProcessError:
        top = None
    if not top or not sources.is_kernel_tree(top):
        raise InputError(f"{folder or 'this'} is not a kernel's git tree", remedy)
    return top


def only_changes(changes: str) -> Spec:
    parsed = spec.parse(changes)
    if parsed.source or parsed.label:
        raise InputError(
            f"--with {changes}: it takes only changes", "Such as config=FILE,cc=gcc-11."
        )
    return parsed


def _require_short(what: str, count: int) -> None:
    if count > MAX_SERIES:
        cause = f"{what} holds {count:,} commits, and the limit is {MAX_SERIES}"
        raise InputError(cause, "Bisect instead: see `kbench bisect --help`.")


def series(tree: Path, span: str, changes: Spec, each: bool = True) -> list[Spec]:
    """Return a SPEC for the base of BASE..HEAD, then for each commit or for the last alone."""
    first, dots, last = span.partition("..")
    if not dots or not first or last.startswith("."):
        raise InputError(f"{span!r} is not a range of commits", "Write BASE..HEAD.")
    base, head = (sources.commit_of(tree, name or "HEAD") for name in (first, last))
    commits = sources.git(
        tree, "rev-list", "--reverse", "--first-parent", f"{base}..{head}"
    ).split()
    if not commits:
        raise InputError(f"{span} holds no commit", "Write the older commit first.")
    _require_short(span, len(commits) * each)
    # If BASE has moved on since the series forked, its own changes are not the first commit's.
    chosen = [sources.commit_of(tree, f"{commits[0]}^"), *(commits if each else commits[-1:])]
    return [replace(changes, source=f"{tree}@{commit}", label=commit[:12]) for commit in chosen]


def against(tree: Path, good: str, changes: Spec, labels: tuple[str, str]) -> list[Spec]:
    """Return a SPEC for the commit `good`, then one for the tree as it is now."""
    earlier = f"{tree}@{sources.commit_of(tree, good)}"
    return [
        replace(changes, source=source, label=label)
        for source, label in zip((earlier, str(tree)), labels, strict=True)
    ]


def patched(base: Spec, patches: list[Path], each: bool) -> list[Spec]:
    """Return `base`, then a SPEC with each further patch, or one with all of them."""
    _require_short("the series", len(patches) * each)
    steps = [(patches[:n], patches[n - 1].name) for n in range(1, len(patches) + 1)]
    return [replace(base, label=base.label or "base")] + [
        replace(base, patches=(*base.patches, *own), label=label)
        for own, label in (steps if each else [(patches, "the patch")])
    ]


def has_edits(tree: Path) -> bool:
    """Return whether a tracked file has changed. A new file is built only if a Makefile has."""
    return bool(sources.git(tree, "status", "--porcelain", "--untracked-files=no"))


def _ids(diffs: bytes) -> list[list[str]]:
    listed = process.output(["git", "patch-id", "--stable"], diffs)
    return [line.split() for line in listed.splitlines()]


def holding(tree: Path, patch: Path) -> str:
    """Return the recent commit that is this patch, if the patch no longer applies, or ""."""
    try:
        sources.git(tree, "apply", "--check", str(patch))
    except subprocess.CalledProcessError:
        recent = sources.git(tree, "rev-list", f"--max-count={MAX_SERIES}", "HEAD") + "\n"
        show: list[str | Path] = ["git", "-C", tree, "diff-tree", "--stdin", "--patch", "-M"]
        diffs = process.output(show, recent.encode()).encode(errors="surrogateescape")
        wanted = [identity for identity, _ in _ids(patch.read_bytes())]
        return next((commit for identity, commit in _ids(diffs) if [identity] == wanted), "")
    return ""
