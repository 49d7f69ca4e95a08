"""What `kbench check` is asked to judge: commits, uncommitted changes, or files of patches."""

from dataclasses import dataclass, replace
from pathlib import Path

from kbench import ui
from kbench.errors import InputError
from kbench.host import paths
from kbench.kernel import applied, commits, ranges, ready, sources
from kbench.kernel.spec import Spec

_OUTSIDE = "Change to one, or give patch files and the --kernel that they apply to."


@dataclass(frozen=True)
class Subject:
    specs: list[Spec]  # the base first
    words: list[str]  # that name it to `kbench check`, with no path and no branch


def _of_commits(word: str, kernel: Spec, each: bool) -> Subject:
    if word and ".." not in word and ("/" in word or "." in word) and not kernel.source:
        _require_commit(word)
    tree = commits.tree_at(kernel.source, _OUTSIDE)
    if not word and commits.has_edits(tree):
        ui.say("Judging the uncommitted changes")
        specs = commits.against(tree, "HEAD", kernel, ("HEAD", "the patch"))
        return Subject(specs, [f"{sources.commit_of(tree, 'HEAD')[:12]}..HEAD"])
    span = word if ".." in word else ranges.of_commit(tree, word or ranges.last_change(tree))
    ui.say(f"Judging {span}")
    specs = commits.series(tree, span, kernel, each)
    # A commit's own hash changes once the verdict is in its message, so the tip is called HEAD.
    last, head = (sources.commit_of(tree, name or "HEAD") for name in (span.partition("..")[2], ""))
    return Subject(specs, [f"{specs[0].label}..{'HEAD' if last == head else last[:12]}"])


def _require_commit(word: str) -> None:
    """Raise for a word that looks like the name of a file, and names no commit either."""
    try:
        sources.commit_of(commits.tree_at(), word)
    except InputError as error:
        remedy = "Give patch files, a commit, or a range such as origin/main..HEAD."
        raise InputError(f"there is no file or commit {word!r}", remedy) from error


def _of_patches(words: list[str], kernel: Spec, each: bool, folder: Path) -> Subject:
    from kbench.kernel import mail  # It imports b4, which is slow to load.

    patches = mail.patches(words, folder)
    if not kernel.source or (paths.typed(kernel.source) / ".git").exists():
        remedy = "Change to one, or name the kernel to patch with --kernel."
        tree = commits.tree_at(kernel.source, remedy)
        # b4 checks each patch of a branch from the branch's tip.
        if found := [commit[:12] for commit in applied.as_commits(tree, patches)]:
            return _of_commits(f"{found[0]}~1..{found[-1]}", kernel, each)
        kernel = replace(kernel, source=str(tree))
        if commits.has_edits(tree) and applied.as_edits(tree, patches):
            ui.say("The tree has that among its uncommitted changes, so it is judged on HEAD")
            kernel = replace(kernel, source=f"{tree}@{sources.commit_of(tree, 'HEAD')}")
    return Subject(commits.patched(kernel, patches, each), [Path(word).name for word in words])


def _options(kernel: Spec, each: bool) -> list[str]:
    named = kernel.changes
    if kernel.source and not sources.is_local(kernel.source):
        named = [kernel.source, *named]
    options = ["--kernel", ",".join(named)] if named else []
    if each:
        options.append("--each")
    return options


def find(words: list[str], kernel: Spec, each: bool, folder: Path) -> Subject:
    if ready.kind_of(kernel):
        cause = f"{kernel.source} is already built, so it cannot be patched"
        raise InputError(cause, "Give --kernel a source, such as a tree or debian:6.12.")
    files = [word for word in words if word == "-" or Path(word).is_file()]
    if files or words[1:]:
        found = _of_patches(words, kernel, each, folder)
    else:
        found = _of_commits("".join(words), kernel, each)
    return replace(found, words=found.words + _options(kernel, each))
