import functools
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import planted
from kbench.host import paths
from kbench.kernel import kbuild
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from running import ROOT, command, git

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_NEEDS_KERNEL = {"uml", "x86", "history"}


def pytest_addoption(parser):
    parser.addoption("--resume", action="store_true", help="skip what has passed with this source")


@functools.cache
def _passed_file(config):
    """The list of the tests that have passed. A change outside the test files starts it anew."""
    shared = "--", ".", ":!tests/*/test_*.py"
    state = git(ROOT, "ls-files", "--stage", *shared), git(ROOT, "diff", *shared)
    (file := config.cache.mkdir("passed") / paths.digest(*state)).touch()
    return file


@functools.cache
def _digest(test_file):
    return paths.digest((ROOT / test_file).read_bytes())


def _resumed_id(nodeid):
    """A test's name without its group, after a digest that changes with its own file."""
    return _digest(nodeid.partition("::")[0]) + " " + re.sub(r"@\w+$", "", nodeid)


class _Resume:
    def __init__(self, config):
        self._file = _passed_file(config)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            with self._file.open("a") as file:
                print(_resumed_id(report.nodeid), file=file)


def pytest_configure(config):
    """A script's background job ignores Ctrl-C, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for signum in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signum, signal.SIG_DFL)
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Resume(config))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A file's tests share their runs, and so a worker. So do all that use the one build tree."""
    passed = _passed_file(config).read_text().splitlines() if config.option.resume else []
    for item in items:
        uses_tree = item.get_closest_marker("build_tree")
        if uses_tree or _NEEDS_KERNEL & {*item.fixturenames} or item.get_closest_marker("slow"):
            item.add_marker("kernel")
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if _resumed_id(item.nodeid) in passed:
            item.add_marker(pytest.mark.skip("it has passed with this source"))
        item.add_marker(pytest.mark.xdist_group("build_tree" if uses_tree else item.path.stem))


@functools.cache
def _cache_without_kernels():
    """No source can be downloaded into it, since a file has the name of their folder."""
    folder = tempfile.TemporaryDirectory(prefix="kbench-test-cache-")
    Path(folder.name, "downloads").touch()
    (models := paths.cache("models")).mkdir(parents=True, exist_ok=True)
    Path(folder.name, "models").symlink_to(models)  # which take seconds to draw
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that is not marked as needing a kernel fails if it asks for one."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("kernel"):
            patch.setenv("KBENCH_CACHE", _cache_without_kernels().name)
        return (yield)


@pytest.fixture(scope="session")
def shared():
    if "KBENCH_SHARED" not in os.environ:
        pytest.skip("KBENCH_SHARED does not name the folder of real route files")
    return Path(os.environ["KBENCH_SHARED"])


@pytest.fixture(scope="session")
def uml():
    """The default kernel, built before any test's time limit starts."""
    return Build(Spec(), "um").kernel()


@pytest.fixture(scope="session")
def x86():
    return Build(Spec(), "x86_64").kernel()


@pytest.fixture(scope="session")
def built_with_o():
    """Returns an arch's build folder as a user's would be. kbench itself packs no bzImage."""

    def folder_of(arch):
        build = Build(Spec(), arch)
        folder = build.kernel(with_headers=True).headers
        if arch == "x86_64":
            with build.workspace.locked():
                build.laid_out()
                kbuild.make(build.label, *build._make_args, *build._for_counts(), "bzImage")
        return folder

    return folder_of


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def history(x86):
    """Eight commits on a base: the fourth does not build, and the sixth is slower.

    It is made anew in one place, where its build tree is found again.
    """
    tree = paths.cache("test-history")
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    command("tar", "--strip-components=1", "-xf", paths.cache("downloads", x86.commit), cwd=tree)
    git(tree, "init", "--quiet")
    git(tree, "-c", "core.compression=0", "-c", "core.bigFileThreshold=1", "add", "--force", ".")
    git(tree, "commit", "--quiet", "-m", "base")
    file = tree / planted.IPV4_LOOKUP[0]
    edits = {
        4: lambda text: text + "#error planted\n",
        5: lambda text: text.replace("#error planted\n", ""),
        6: lambda text: planted.inserted(text, planted.IPV4_LOOKUP[1], planted.nops(20)),
    }
    commits = [git(tree, "rev-parse", "HEAD")]
    for number in range(1, 9):
        file.write_text(
            edits.get(number, lambda text: text + "/* a comment */\n")(file.read_text())
        )
        git(tree, "commit", "--quiet", "-am", f"commit {number}")
        commits.append(git(tree, "rev-parse", "HEAD"))
    yield tree, commits
    shutil.rmtree(tree)
