"""SPECs for the commits of a kernel tree, or for patches on top of a kernel."""

import subprocess
from dataclasses import replace
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths
from kbench.kernel import ranges, sources, spec
from kbench.kernel.spec import Spec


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


def series(tree: Path, span: str, changes: Spec, each: bool = True) -> list[Spec]:
    """Return a SPEC for the base of BASE..HEAD, then for each commit or for them all."""
    return [
        replace(changes, source=sources.at_commits(tree, step.heads), label=step.label)
        for step in ranges.steps(tree, span, each)
    ]


def against(tree: Path, good: str, changes: Spec, labels: tuple[str, str]) -> list[Spec]:
    """Return a SPEC for the commit `good`, then one for the tree as it is now."""
    earlier = f"{tree}@{sources.commit_of(tree, good)}"
    return [
        replace(changes, source=source, label=label)
        for source, label in zip((earlier, str(tree)), labels, strict=True)
    ]


def patched(base: Spec, patches: list[Path], each: bool) -> list[Spec]:
    """Return `base`, then a SPEC with each further patch, or one with all of them."""
    if each:
        ranges.require_short("the series", len(patches))
        steps = [(patches[:number], patch.name) for number, patch in enumerate(patches, 1)]
    else:
        steps = [(patches, "the patch")]
    return [replace(base, label=base.label or "base")] + [
        replace(base, patches=(*base.patches, *own), label=label) for own, label in steps
    ]


def has_edits(tree: Path) -> bool:
    """Return whether a tracked file has changed. A new file is built only if a Makefile has."""
    return bool(sources.git(tree, "status", "--porcelain", "--untracked-files=no"))
