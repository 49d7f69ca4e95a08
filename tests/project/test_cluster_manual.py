"""The examples of docs/cluster.md, run as they are written."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from kbench.host import process
from running import ROOT, command, git, kbench

BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
RUN = ("run", "ipv4-full", "--sizes", "10", "--cluster")


def block(word):
    (found,) = (text for text in BLOCKS if word in text)
    return found


@pytest.fixture
def home(tmp_path):
    """The environment of a user who has no settings for Dask."""
    kept = {key: text for key, text in os.environ.items() if not key.startswith("DASK_")}
    programs = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return kept | {"HOME": str(tmp_path), "PATH": programs}


@pytest.mark.parametrize(
    ("settings", "scheme", "cause"),
    [
        ({}, "tls", "needs TLS settings"),
        ({"TLS__CA_FILE": "absent", "TLS__CLIENT__CERT": "absent"}, "tls", "cannot be used"),
        ({"TLS__CA_FILE": __file__, "TLS__CLIENT__CERT": __file__}, "tls", "cannot be used"),
        ({"REQUIRE_ENCRYPTION": "True"}, "tcp", "requires encryption"),
    ],
)
def test_missing_or_wrong_tls_settings_have_a_remedy(home, tmp_path, settings, scheme, cause):
    env = home | {f"DASK_DISTRIBUTED__COMM__{key}": text for key, text in settings.items()}
    done = kbench(*RUN, f"{scheme}://127.0.0.1:1", "-o", tmp_path / "run", env=env, status=2)
    assert cause in done.stderr


@pytest.mark.lengthy
def test_the_manuals_scheduler_admits_only_those_who_have_its_key(home, tmp_path):
    command("sh", "-ec", block("openssl"), env=home)
    start, file = block("dask scheduler").partition("#")[0].split(), tmp_path / "scheduler.json"
    loopback = ["--host=127.0.0.1", "--port=0", "--dashboard-address=127.0.0.1:0"]
    connect = "from kbench.run.cluster.client import _connected\nwith _connected({!r}): print('in')"
    with process.group([*start, *loopback, f"--scheduler-file={file}"], env=home):
        deadline = time.monotonic() + 60
        while not (file.exists() and file.read_text().endswith("}")):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        address = json.loads(file.read_text())["address"]
        assert address.startswith("tls://127.0.0.1:")
        assert command(sys.executable, "-c", connect.format(address), env=home).stdout == "in\n"
        other = home | {"HOME": str(tmp_path / "other")}
        command("sh", "-ec", block("openssl"), env=other)
        done = kbench(*RUN, address, "-o", tmp_path / "run", env=other, status=3)
    assert "certificate" in done.stderr


@pytest.mark.parametrize("merged_results", [False, True])
def test_the_gitlab_job_judges_only_the_merge_requests_commits(tmp_path, merged_results):
    def commit(subject):
        git(tmp_path, "commit", "--quiet", "--allow-empty", "-m", subject)
        return git(tmp_path, "rev-parse", "HEAD")

    git(tmp_path, "init", "--quiet")
    base, mine = commit("base"), commit("mine")
    if merged_results:
        git(tmp_path, "checkout", "--quiet", base)
        commit("someone else's")
        git(tmp_path, "merge", "--quiet", "--no-edit", mine)
    # GitLab leaves the second empty in an ordinary pipeline.
    env = os.environ | {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": base,
        "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": mine if merged_results else "",
    }
    (series,) = re.findall(r"--each (\S+)", block("GIT_DEPTH"))
    assert (
        command("sh", "-c", f"git rev-list {series}", cwd=tmp_path, env=env).stdout == f"{mine}\n"
    )
