"""SPECs for the commits of the kernel tree that kbench is started in."""

import subprocess
from dataclasses import replace
from pathlib import Path

from kbench.errors import InputError
from kbench.kernel import sources, spec
from kbench.kernel.spec import Spec

MAX_SERIES = 100


def _tree() -> Path:
    try:
        top = Path(sources.git(Path.cwd(), "rev-parse", "--show-toplevel"))
    except subprocess.CalledProcessError:
        top = None
    if not top or not sources.is_kernel_tree(top):
        raise InputError("this is not a kernel's git tree", "Change to one first.")
    return top


def _spec(source: str, label: str, changes: str) -> Spec:
    parsed = spec.parse(changes)
    if parsed.source or parsed.label:
        raise InputError(
            f"--with {changes}: it takes only changes", "Such as config=FILE,cc=gcc-11."
        )
    return replace(parsed, source=source, label=label)


def series(span: str, changes: str) -> list[Spec]:
    """Return a SPEC for the base of BASE..HEAD, then for each commit along first parents."""
    first, dots, last = span.partition("..")
    if not dots or not first or last.startswith("."):
        raise InputError(f"{span!r} is not a range of commits", "Write BASE..HEAD.")
    tree = _tree()
    base, head = (sources.commit_of(tree, name or "HEAD") for name in (first, last))
    commits = sources.git(
        tree, "rev-list", "--reverse", "--first-parent", f"{base}..{head}"
    ).split()
    if not commits:
        raise InputError(f"{span} holds no commit", "Write the older commit first.")
    if len(commits) > MAX_SERIES:
        cause = f"{span} holds {len(commits):,} commits, and the limit is {MAX_SERIES}"
        raise InputError(cause, "Bisect instead: see `kbench bisect --help`.")
    # If BASE has moved on since the series forked, its own changes are not the first commit's.
    parent = sources.commit_of(tree, f"{commits[0]}^")
    return [_spec(f"{tree}@{commit}", commit[:12], changes) for commit in [parent, *commits]]


def against(good: str, changes: str) -> list[Spec]:
    """Return a SPEC for the commit `good`, then one for the tree as it is now."""
    tree = _tree()
    earlier = f"{tree}@{sources.commit_of(tree, good)}"
    return [_spec(earlier, "good", changes), _spec(str(tree), "this", changes)]
