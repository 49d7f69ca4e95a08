"""SPECs, snapshots, configs and the cache, on a tree too small to build."""

import hashlib
import os
import threading

import pytest

from kbench.errors import InputError
from kbench.kernel import cache, commits, kconfig, sources, spec
from running import command, git, kbench

pytestmark = pytest.mark.usefixtures("own_cache")

PATCH = "--- a/net/fib.c\n+++ b/net/fib.c\n@@ -1 +1 @@\n-one\n+patched\n"


@pytest.fixture
def tree(tmp_path):
    folder = tmp_path / "my linux@home"
    (folder / "net").mkdir(parents=True)
    files = {
        "Kbuild": "",
        "Makefile": "",
        "Kconfig": "config A\nmenuconfig B\n",
        "net/fib.c": "one\n",
    }
    # As Debian's source has it, the whole top level is ignored.
    for name, text in (files | {".gitignore": "*.o\n.config\n/*\n"}).items():
        (folder / name).write_text(text)
    (tmp_path / "fix.patch").write_text(PATCH)
    return folder


@pytest.fixture
def repository(tree):
    git(tree, "init", "--quiet")
    git(tree, "add", "--force", ".")
    git(tree, "commit", "--quiet", "-m", "first")
    return tree


def laid_out(text, *patches):
    source = sources.resolve(str(text))
    source.lay_out(patches)
    folder = source.workspace.source
    return {
        str(p.relative_to(folder)): (p.read_text(), p.stat().st_mtime_ns)
        for p in folder.rglob("*")
        if p.is_file()
    }


def fingerprint(folder):
    return {p: hashlib.sha256(p.read_bytes()).digest() for p in folder.rglob("*") if p.is_file()}


def test_a_comma_separates_only_before_a_key(tree):
    patch = tree.parent / "fix.patch"
    parsed = spec.parse(
        f"a,b@v6.12,append=isolcpus=1,2,CONFIG_X=n,patch={patch},cc=gcc-11,append=x,label=a, b"
    )
    assert parsed == spec.Spec(
        "a,b@v6.12", (patch,), "", {"CONFIG_X": "n"}, "gcc-11", "isolcpus=1,2 x", "a, b"
    )
    assert spec.parse("CONFIG_X=y").source == ""


@pytest.mark.parametrize(
    "text", ["x,patch=absent", "x,label=", "x,cc=a,cc=b", "x,CONFIG_A=y\nCONFIG_B=y"]
)
def test_bad_specs(text):
    with pytest.raises(InputError):
        spec.parse(text)


def test_bad_sources(repository, tmp_path):
    for text, cause in [
        ("debian:6.12,pach=x", "no such file"),
        ("~net-next", "no such file"),
        (f"{repository}@v9", "no commit"),
        (f"{repository}/net", "not the source of a Linux kernel"),
        (f"{tmp_path}/fix.patch", "cannot unpack"),
    ]:
        with pytest.raises(InputError, match=cause):
            laid_out(text)


def test_uncommitted_changes_count_products_do_not_and_the_tree_is_untouched(repository):
    clean = sources.resolve(str(repository))
    assert clean.identity == sources.resolve(f"{repository}@HEAD").identity
    for product in (".config", "net/fib.o", "vmlinux"):
        (repository / product).write_text("built in place")
    assert sources.resolve(str(repository)).identity == clean.identity

    (repository / "net/fib.c").write_text("two\n")
    (repository / "net/new.c").write_text("new\n")
    before = fingerprint(repository)
    files = laid_out(repository)
    assert {name for name in files if name.startswith("net")} == {"net/fib.c", "net/new.c"}
    assert files["net/fib.c"][0] == "two\n"
    assert sources.resolve(str(repository)).commit == f"{clean.commit} with uncommitted changes"

    committed = laid_out(f"{repository}@HEAD")
    assert (committed["net/fib.c"][0], "net/new.c" in committed) == ("one\n", False)
    assert committed["Kconfig"] == files["Kconfig"]  # not even rewritten
    assert fingerprint(repository) == before


@pytest.mark.parametrize("kind", ["folder", "tarball"])
def test_a_patch_goes_on_and_comes_off_and_touches_nothing_else(tree, tmp_path, kind):
    if kind == "tarball":
        command("tar", "-caf", tmp_path / "linux.tar.xz", tree.name, cwd=tmp_path)
        tree = tmp_path / "linux.tar.xz"
    patch = tmp_path / "fix.patch"
    plain, patched = laid_out(tree), laid_out(tree, patch)
    assert [name for name in plain if plain[name] != patched[name]] == ["net/fib.c"]
    assert patched["net/fib.c"][0] == "patched\n"
    with pytest.raises(InputError, match=r"fix\.patch does not apply"):
        laid_out(tree, patch, patch)
    assert laid_out(tree)["net/fib.c"][0] == "one\n"


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_gives_any_commit_and_is_left_as_it_was(repository, tmp_path, left_out):
    for text in ("two", "three"):
        (repository / "net/fib.c").write_text(text)
        git(repository, "commit", "--quiet", "-am", text)
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", f"--filter={left_out}", repository.as_uri(), "partial")
    clone, patch = tmp_path / "partial", tmp_path / "fix.patch"
    before = fingerprint(clone)
    assert laid_out(f"{clone}@HEAD~1")["net/fib.c"][0] == "two"
    assert laid_out(f"{clone}@HEAD~2", patch)["net/fib.c"][0] == "patched\n"
    assert laid_out(clone)["net/fib.c"][0] == "three"
    assert fingerprint(clone) == before


def test_what_git_ignores_by_any_file_is_no_change(repository, tmp_path):
    (repository / ".git/info/exclude").write_text("*.notes\n")
    (tmp_path / "ignored").write_text("*.swp\n")
    git(repository, "config", "core.excludesFile", tmp_path / "ignored")
    for name in ("net/my.notes", "net/fib.c.swp"):
        (repository / name).touch()
    assert "uncommitted" not in sources.resolve(str(repository)).commit


def test_a_series_is_its_base_and_each_commit(repository, monkeypatch):
    for text in ("two", "three"):
        (repository / "net/fib.c").write_text(text)
        git(repository, "commit", "--quiet", "-am", text)
    monkeypatch.chdir(repository / "net")
    specs = commits.series(commits.tree_at(), "HEAD~2..", commits.only_changes("cc=gcc-11"))
    assert [laid_out(one.source)["net/fib.c"][0] for one in specs] == ["one\n", "two", "three"]
    assert {one.cc for one in specs} == {"gcc-11"}
    for span in ("HEAD", "HEAD..HEAD~1", "HEAD~1...HEAD"):
        with pytest.raises(InputError):
            commits.series(commits.tree_at(), span, commits.only_changes(""))


def test_a_mistake_stops_a_bisection_instead_of_blaming_a_commit(repository):
    assert "no commit" in kbench("bisect", "v9", cwd=repository, status=128).stderr
    assert "--nonsense" in kbench("bisect", "HEAD", "--nonsense", cwd=repository, status=128).stderr


def test_a_dropped_or_unknown_option_is_named(tree):
    config = tree / ".config"
    config.write_text("CONFIG_A=y\n")

    def check(text):
        parsed = spec.parse(text)
        wishes = {name: kconfig.Wish(value) for name, value in parsed.options.items()}
        kconfig.require_defined(parsed.options, tree)
        kconfig.check(wishes, config)

    check("CONFIG_A=y,CONFIG_B=n")
    with pytest.raises(InputError, match=r"dropped CONFIG_A=n \(got y\), CONFIG_B=y \(got n\)"):
        check("CONFIG_A=n,CONFIG_B=y")
    with pytest.raises(InputError, match="no option CONFIG_C"):
        check("CONFIG_C=n")


def test_a_users_config_replaces_the_minimal_one_but_not_the_labs_needs(tmp_path):
    (tmp_path / "mine").write_text("CONFIG_A=y\r\n# CONFIG_MODULES is not set\r\n")
    wishes = kconfig.wanted(spec.parse(f"config={tmp_path}/mine,CONFIG_B=y"), "um")
    assert [wishes[f"CONFIG_{name}"].value for name in ("A", "B", "MODULES", "HOSTFS")] == ["y"] * 4
    assert "CONFIG_IP_MULTIPLE_TABLES" not in wishes


def test_prune_spares_what_a_run_still_needs(tree):
    laid_out(tree)
    sources.resolve(str(tree)).workspace.keep()
    assert "in use" in kbench("cache", "prune", "--all").stderr
    (entry,) = cache.entries()
    assert cache.remove(entry)  # the run itself may drop its tree


def test_a_second_run_waits_and_prune_spares_a_tree_in_use(tree, capsys):
    laid_out(tree)
    workspace = sources.resolve(str(tree)).workspace
    second = threading.Thread(target=laid_out, args=(tree,))
    with workspace.locked("building this one"):
        second.start()
        assert "in use" in kbench("cache", "prune").stderr
        assert second.is_alive()
    second.join()
    assert f"process {os.getpid()} is building this one" in capsys.readouterr().err
    assert workspace.name in kbench("cache", "list").stdout
    kbench("cache", "prune", "--older-than", "1")
    assert [entry.kind for entry in cache.entries()] == ["tree"]
    kbench("cache", "prune")
    assert list(cache.entries()) == []
    assert list(workspace.folder.parent.iterdir()) == []
