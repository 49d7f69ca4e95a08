"""kbench installed from a wheel and from git, and run elsewhere by a user who is not root."""

import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from kbench.host import paths
from other_user import NOBODY, python_for_anyone
from running import ROOT, command

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture(scope="module")
def home(uml):
    """The libraries and the built kernel are copied, so that nothing is downloaded."""
    with tempfile.TemporaryDirectory(prefix="kbench-test-") as name:
        folder = Path(name)
        ours = shutil.ignore_patterns("*kbench*", "*mypy*", "ruff*", "tests")
        shutil.copytree(sysconfig.get_path("purelib"), folder / "libraries", ignore=ours)
        cache = folder / ".cache/kbench"
        shutil.copytree(uml.image.parent, cache / "kernels" / uml.key)
        (cache / "downloads").mkdir()
        shutil.copy(paths.cache("downloads", uml.commit), cache / "downloads")
        if NOBODY:
            command("chown", "-R", "65534:65534", folder)
        yield folder


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_it_measures_and_draws(home, tmp_path, origin):
    if origin == "wheel":
        command(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+file://{ROOT}"
    else:
        pytest.skip("this is not a git checkout")
    target = home / origin
    command(*PIP, "install", *OFFLINE, "--target", target, requirement)
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "PYTHONPATH": f"{target}:{home}/libraries"}
    run = ["run", "ipv4-full", "--engine", "uml", "--sizes", "100", "--plot", "-o", f"{origin}-run"]
    done = command(python_for_anyone(), "-m", "kbench", *run, cwd=home, env=env, **NOBODY)
    assert "Building" not in done.stderr  # so the package holds the very same module source
    assert (home / f"{origin}-run/plots/ipv4-lookup.png").stat().st_uid != 0
    assert (
        "kbench = kbench.cli.main:main"
        in next(target.glob("kbench-*/entry_points.txt")).read_text()
    )
