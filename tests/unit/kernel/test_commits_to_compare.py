"""Which trees `kbench check` compares, with real git and b4 on a tree too small to build."""

import hashlib
import io
import os
import re
import sys
from pathlib import Path

import pytest

from kbench.errors import InputError
from kbench.kernel import commits, sources, spec, subject
from running import command, git

pytestmark = pytest.mark.usefixtures("own_cache")

BODY = "".join(f"\tstep({n});\n" for n in range(8))
TWINS = f"first()\n{BODY}second()\n{BODY}"


def commit(tree, name, text=None):
    """Commit a file of net/, and return the commit's label."""
    (tree / "net" / name).write_text(text or f"{name}\n")
    git(tree, "add", ".")
    git(tree, "commit", "--quiet", "-m", f"change {name}")
    return git(tree, "rev-parse", "HEAD")[:12]


def merge(tree, branch):
    git(tree, "merge", "--quiet", "--no-ff", "--no-edit", branch)


def upstream(tree, name, text=None):
    git(tree, "checkout", "--quiet", "main")
    commit(tree, name, text)
    git(tree, "checkout", "--quiet", "topic")


def start(folder, object_format):
    (folder / "net").mkdir(parents=True, exist_ok=True)
    for name in ("Kbuild", "Kconfig"):
        (folder / name).touch()
    (folder / "Makefile").write_text("VERSION = 6\nPATCHLEVEL = 12\n")
    git(folder, "init", "--quiet", "--initial-branch=main", f"--object-format={object_format}")
    git(folder, "config", "user.name", "kbench tests")
    git(folder, "config", "user.email", "tests@kbench.invalid")
    commit(folder, "fib.c", TWINS)
    git(folder, "checkout", "--quiet", "-b", "topic")


@pytest.fixture
def tree(request, tmp_path, monkeypatch):
    start(tmp_path / "linux", getattr(request, "param", "sha1"))
    monkeypatch.chdir(tmp_path / "linux")
    return tmp_path / "linux"


@pytest.fixture
def find(tmp_path_factory, monkeypatch):
    def found(*words, each=False, kernel="", feed=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(feed.encode())))
        return subject.find(list(words), spec.parse(kernel), each, tmp_path_factory.mktemp("mail"))

    return found


def files(one):
    source = sources.resolve(one.source)
    source.lay_out(one.patches)
    return {path.name: path.read_text() for path in (source.workspace.source / "net").iterdir()}


def steps(specs):
    """Return the label of each kernel after the base, and the files that it changes."""
    laid_out = [files(one).items() for one in specs]
    return [
        (one.label, " ".join(sorted({name for name, _ in before ^ after})))
        for one, before, after in zip(specs[1:], laid_out, laid_out[1:], strict=False)
    ]


def fingerprint(folder):
    return {p: hashlib.sha256(p.read_bytes()).digest() for p in folder.rglob("*") if p.is_file()}


def shown(tree, revision="HEAD"):
    return command("git", "show", "--format=email", revision, cwd=tree).stdout


def b4(tree, *words):
    folders = {name: str(tree.parent / "b4") for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME")}
    program = Path(sys.executable).with_name("b4")
    return command(program, "--offline-mode", *words, cwd=tree, env=os.environ | folders)


def with_line(text, after):
    """Add a line in the middle of the function `after`, where the other has the same context."""
    head, name, rest = text.partition(after)
    return head + name + rest.replace("\tstep(4);\n", "\tslow();\n\tstep(4);\n", 1)


@pytest.mark.parametrize("tree", ["sha1", "sha256"], indirect=True)
def test_what_a_branch_merged_from_upstream_is_in_its_base(tree, find):
    on_branch = []
    for number in (1, 2):
        on_branch.append((commit(tree, f"own{number}"), f"own{number}"))
        upstream(tree, f"theirs{number}")
        merge(tree, "main")
    on_branch.append((commit(tree, "own3"), "own3"))
    upstream(tree, "not merged")
    before = fingerprint(tree)
    assert steps(find("main..HEAD").specs) == [(on_branch[-1][0], "own1 own2 own3")]
    specs = find("main..HEAD", each=True).specs
    assert steps(specs) == on_branch
    assert specs == commits.series(tree, "main..", commits.only_changes(""))
    assert [sources.version(one.source) for one in specs] == [[6, 12]] * 4
    assert sources.resolve(specs[1].source).commit.startswith(f'{on_branch[0][0]} ("change own1")')
    assert fingerprint(tree) == before


def test_a_merge_answers_only_for_what_it_changes_itself(tree, find):
    git(tree, "checkout", "--quiet", "-b", "side")
    side = commit(tree, "side")
    git(tree, "checkout", "--quiet", "topic")
    head = commit(tree, "own")
    git(tree, "merge", "--quiet", "--no-commit", "side")
    merged = commit(tree, "slipped in")
    expected = [(head, "own"), (side, "side"), (merged, "slipped in")]
    assert steps(find("main..", each=True).specs) == expected


def test_two_merge_bases_are_both_in_the_base(tree, find):
    head = commit(tree, "own")
    for name in ("left", "right"):
        git(tree, "checkout", "--quiet", "-b", name, "main")
        commit(tree, name)
    for branch in ("main", "topic"):
        git(tree, "checkout", "--quiet", branch)
        merge(tree, "left")
        merge(tree, "right")
    assert [changed for _, changed in steps(find("main..").specs)] == ["own"]
    assert steps(find("main..", each=True).specs) == [(head, "own")]


def test_a_commit_that_conflicts_with_upstream_is_judged_with_its_resolution(tree, find, capsys):
    first, second = commit(tree, "own"), commit(tree, "both", "ours\n")
    upstream(tree, "theirs")
    upstream(tree, "both", "theirs\n")
    command("git", "merge", "main", cwd=tree, status=1)
    merged = commit(tree, "both", "ours and theirs\n")
    expected = [(first, "own"), (f"{second} to {merged}", "both")]
    assert steps(find("main..", each=True).specs) == expected
    assert f"{second} conflicts" in capsys.readouterr().err


def test_a_partial_clone_is_merged_and_searched_and_left_as_it_was(tree, find, monkeypatch):
    first = commit(tree, "fib.c", with_line(TWINS, "first"))
    patch = shown(tree)
    upstream(tree, "fib.c", TWINS + "third()\n")
    merge(tree, "main")
    last = commit(tree, "fib.c", "all new\n")
    git(tree, "config", "uploadpack.allowFilter", "true")
    git(tree.parent, "clone", "--quiet", "--filter=blob:none", tree.as_uri(), "partial")
    monkeypatch.chdir(clone := tree.parent / "partial")
    before = fingerprint(clone)
    assert steps(find("origin/main..", each=True).specs) == [(first, "fib.c"), (last, "fib.c")]
    assert steps(find("-", feed=patch).specs) == [(first, "fib.c")]
    assert fingerprint(clone) == before


@pytest.mark.parametrize("words", [[], ["HEAD"]])
def test_a_merge_alone_is_refused_with_the_two_ranges_that_it_may_mean(tree, find, words):
    commit(tree, "own")
    upstream(tree, "theirs")
    merge(tree, "main")
    with pytest.raises(InputError, match="is a merge") as raised:
        find(*words)
    spans = [word for word in raised.value.remedy.split() if ".." in word]
    assert [steps(find(span).specs)[0][1] for span in spans] == ["own", "theirs"]


def test_a_history_with_no_base_is_refused(tree, find):
    with pytest.raises(InputError, match="has no parent"):
        find()
    git(tree, "checkout", "--quiet", "--orphan", "apart")
    commit(tree, "own")
    with pytest.raises(InputError, match="no commit in common"):
        find("main..apart")


@pytest.mark.parametrize("strategy", ["commit", "tip-commit"])
def test_a_cover_letter_of_b4_is_no_patch(tree, find, strategy):
    upstream(tree, "theirs")
    git(tree, "checkout", "--quiet", "main")
    git(tree, "config", "b4.prep-cover-strategy", strategy)
    b4(tree, "prep", "--new", "series")
    with pytest.raises(InputError, match="has no patch yet"):
        find()
    cover = git(tree, "rev-parse", "HEAD")
    if strategy == "tip-commit":
        git(tree, "reset", "--quiet", "--hard", "main")
    head = commit(tree, "own")
    if strategy == "tip-commit":
        git(tree, "cherry-pick", "--allow-empty", cover)
    assert steps(find().specs) == [(head, "own")]
    assert steps(find(*find().words).specs) == [(head, "own")]
    assert steps(find("main..", each=True).specs) == [(head, "own")]


def test_an_empty_commit_is_passed_over_unless_it_is_named(tree, find):
    head = commit(tree, "own")
    git(tree, "commit", "--quiet", "--allow-empty", "-m", "nothing")
    (tree / "stray").touch()
    assert steps(find().specs) == [(head, "own")]
    assert steps(find("HEAD", each=True).specs) == [(git(tree, "rev-parse", "HEAD")[:12], "")]


SETTINGS = [
    "diff.context=3",
    "diff.context=0",
    "diff.context=1",
    "diff.context=12",
    "diff.noprefix=true",
    "diff.algorithm=patience",
    "diff.renames=false",
    "diff.renames=copies",
    "diff.suppressBlankEmpty=true",
]


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_patch_is_its_commit_and_applies_to_its_parent_whatever_the_settings(tree, find, setting):
    commit(tree, "old name", BODY)
    commit(tree, "order", "x\nx\nx\n\nonce\n")
    git(tree, "config", *setting.split("="))
    git(tree, "mv", "net/old name", "net/new name")
    (tree / "net/order").write_text("once\n\nx\nx\nx\n")
    (tree / "net/copy.c").write_text(TWINS)
    head = commit(tree, "fib.c", with_line(TWINS, "first"))
    commit(tree, "later")
    found = find("-", feed=shown(tree, head))
    assert found.words == [f"{git(tree, 'rev-parse', f'{head}~1')[:12]}..{head}"]
    patched = find("-", feed=shown(tree, head), kernel=f"{tree}@{head}~1").specs[1]
    assert patched.patches
    assert files(patched) == files(found.specs[1])


def test_the_same_lines_in_another_function_are_another_patch(tree, find):
    first = commit(tree, "fib.c", with_line(TWINS, "first"))
    second = commit(tree, "fib.c", both := with_line(with_line(TWINS, "first"), "second"))
    patches = {label: shown(tree, label) for label in (first, second)}
    for label, patch in patches.items():
        assert find("-", feed=patch).specs[1].label == label
        assert find("-", feed=re.sub(r"(?m)^index .*\n", "", patch)).specs[1].label == label
    git(tree, "reset", "--quiet", "--hard", first)
    assert find("-", feed=patches[first], kernel=str(tree)).specs[1].label == first
    new = find("-", feed=patches[second]).specs[1]
    assert (new.label, files(new)["fib.c"]) == ("the patch", both)


def test_a_patch_that_was_committed_at_an_offset_is_found(tree, find):
    commit(tree, "fib.c", with_line(TWINS, "first"))
    patch = shown(tree)
    git(tree, "checkout", "--quiet", "main")
    commit(tree, "fib.c", "header\n" + TWINS)
    command("git", "am", feed=patch, cwd=tree)
    assert find("-", feed=patch).specs[1].label == git(tree, "rev-parse", "HEAD")[:12]


def test_a_patch_of_the_uncommitted_changes_is_not_applied_twice(tree, find):
    (tree / "net/fib.c").write_text(edited := with_line(TWINS, "first"))
    for found in (find(), find("-", feed=git(tree, "diff") + "\n")):
        assert [files(one)["fib.c"] for one in found.specs] == [TWINS, edited]


def test_a_series_that_is_committed_is_its_commits(tree, find):
    first, second = commit(tree, "fib.c", with_line(TWINS, "first")), commit(tree, "own")
    series = git(tree, "format-patch", "--stdout", "main")
    assert steps(find("-", feed=series, each=True).specs) == [(first, "fib.c"), (second, "own")]
    git(tree, "reset", "--quiet", "--hard", first)
    with pytest.raises(InputError, match=f"stdin#1 is already the commit {first}, but stdin#2"):
        find("-", feed=series)


def test_each_patch_that_b4_checks_is_its_commit(tree):
    commits = [commit(tree, "fib.c", with_line(TWINS, "first")), commit(tree, "own")]
    (script := tree.parent / "finder.py").write_text(
        "import pathlib, sys, tempfile\n"
        "from kbench.kernel import spec, subject\n"
        "folder = pathlib.Path(tempfile.mkdtemp(dir=sys.path[0]))\n"
        "print('judged', subject.find(['-'], spec.Spec(), False, folder).specs[1].label)\n"
    )
    git(tree, "config", "b4.prep-cover-strategy", "branch-description")
    git(tree, "config", "b4.prep-perpatch-check-cmd", f"{sys.executable} {script}")
    git(tree, "config", "diff.context", "2")
    b4(tree, "prep", "--enroll", "main")
    printed = b4(tree, "prep", "--check").stderr
    assert [line.split()[-1] for line in printed.splitlines() if "judged" in line] == commits


def test_a_tree_may_change_its_object_format_and_be_sent_to_a_worker(tree, find, monkeypatch):
    sources.resolve(str(tree))
    (tree / ".git").rename(tree.parent / "former")
    start(tree, "sha256")
    head = commit(tree, "own")
    assert steps(find("-", feed=shown(tree)).specs) == [(head, "own")]
    (tree / "net/own").write_text("edited\n")
    assert steps(find().specs) == [("the patch", "own")]
    (sent,) = sources.for_sending([sources.resolve(str(tree))], tree.parent)
    monkeypatch.setenv("KBENCH_CACHE", str(tree.parent / "worker"))
    sent.lay_out(())
    assert (sent.workspace.source / "net/own").read_text() == "edited\n"
