"""Which commits of a history are compared, so that none answers for another's changes."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from kbench import ui
from kbench.errors import InputError
from kbench.kernel import sources

MAX_SERIES = 100

_DEEPEN = "If the clone is shallow, fetch more of it with `git fetch --deepen`."
_B4_COVER = "--- b4-submit-tracking ---"


@dataclass(frozen=True)
class Step:
    """One tree of a row, in which each is compared with the one before."""

    heads: list[str]  # the commits whose merge it is, which is most often one commit
    label: str


def require_short(what: str, count: int) -> None:
    if count > MAX_SERIES:
        cause = f"{what} holds {count:,} commits, and the limit is {MAX_SERIES}"
        raise InputError(cause, "Bisect instead: see `kbench bisect --help`.")


def _parents(tree: Path, commit: str) -> list[str]:
    return sources.git(tree, "rev-parse", f"{commit}^@").split()


def _snapshot(tree: Path, heads: list[str]) -> str | None:
    """Return the git tree of these commits together, or None if they conflict."""
    if len(heads) == 1:
        return sources.tree_of(tree, heads[0])
    with sources.borrowed(tree) as repository:
        return repository.merged(tree, heads)


def _merge_bases(tree: Path, span: str, base: str, head: str) -> list[str]:
    try:
        bases = sources.git(tree, "merge-base", "--all", base, head).split()
    except subprocess.CalledProcessError as error:
        raise InputError(f"the two ends of {span} have no commit in common", _DEEPEN) from error
    if len(bases) > 1 and not _snapshot(tree, bases):
        cause = f"{span} has {len(bases)} merge bases, which conflict with each other"
        raise InputError(cause, "Merge the base into the branch, or rebase the branch.")
    return bases


def _with_commit(tree: Path, heads: list[str], commit: str) -> list[str]:
    """Return the fewest commits that hold all of `heads` and `commit`, which comes last."""
    if set(heads) <= set(_parents(tree, commit)):
        return [commit]
    needed = sources.git(tree, "merge-base", "--independent", *heads, commit).split()
    return [head for head in heads if head in needed] + [commit]


def _each(tree: Path, bases: list[str], commits: list[str]) -> list[Step]:
    """Merge the commits into the base one by one, and return a step for each that changes it.

    What the branch merged from its upstream is in the base, and what it merged from elsewhere has
    steps of its own. So a merge is left with only the edits that were made in it.
    """
    steps: list[Step] = []
    heads, previous = bases, _snapshot(tree, bases)
    conflicting = ""
    for commit in commits:
        heads, label = _with_commit(tree, heads, commit), commit[:12]
        snapshot = _snapshot(tree, heads)
        if not snapshot:
            conflicting = conflicting or label
            continue
        if conflicting:
            label = f"{conflicting} to {label}"
            ui.warn(
                f"{conflicting} conflicts with what was merged later, so {label} are judged as "
                "one. Rebase the branch to have each of them judged."
            )
        if snapshot != previous:
            steps.append(Step(heads, label))
        previous, conflicting = snapshot, ""
    return steps


def steps(tree: Path, span: str, each: bool) -> list[Step]:
    """Return the merge base of BASE..HEAD, then a step for each commit or one for them all."""
    first, dots, last = span.partition("..")
    if not dots or not first or last.startswith("."):
        raise InputError(f"{span!r} is not a range of commits", "Write BASE..HEAD.")
    base, head = (sources.commit_of(tree, name or "HEAD") for name in (first, last))
    bases = _merge_bases(tree, span, base, head)
    if bases == [head]:
        raise InputError(f"{span} holds no commit", "Write the older commit first.")
    start = Step(bases, "+".join(commit[:12] for commit in bases))
    whole = [Step([head], head[:12])]
    if not each:
        return [start, *whole]
    commits = sources.git(tree, "rev-list", "--reverse", "--topo-order", f"{base}..{head}").split()
    require_short(span, len(commits))
    return [start, *(_each(tree, bases, commits) or whole)]


def of_commit(tree: Path, name: str) -> str:
    """Return the range that holds this commit alone."""
    commit = sources.commit_of(tree, name)
    parents, short = _parents(tree, commit), commit[:12]
    if not parents:
        raise InputError(f"{name} has no parent to be compared with", _DEEPEN)
    if len(parents) > 1:
        raise InputError(
            f"{name} is a merge, and either of its sides may be the patch",
            f"Give {short}^2..{short} for the branch's own changes, "
            f"or {short}^1..{short} for what it merged.",
        )
    return f"{name}~1..{name}"


def _require_patches(tree: Path, name: str) -> None:
    """Raise if this empty commit is b4's cover letter, and its series does not stand under it."""
    message = sources.git(tree, "cat-file", "commit", name)
    if _B4_COVER not in message:
        return
    # Only a cover letter that follows its patches names the branch that they start from.
    if named := re.search(r'"base-branch": "(.+)"', message):
        try:
            base = sources.commit_of(tree, named[1])
        except InputError:  # The branch is in another clone.
            return
        if sources.git(tree, "rev-list", "--max-count=1", f"{base}..{name}~1"):
            return
    cause = f"{name} is the cover letter of a series that has no patch yet"
    raise InputError(cause, "Commit a patch, or name the commit to judge.")


def last_change(tree: Path) -> str:
    """Return a name for the last commit that is not empty."""
    name, passed = "HEAD", 0
    while True:
        commit = sources.commit_of(tree, name)
        parents = _parents(tree, commit)
        if len(parents) != 1 or sources.tree_of(tree, parents[0]) != sources.tree_of(tree, commit):
            return name
        _require_patches(tree, name)
        passed += 1
        name = f"HEAD~{passed}"
