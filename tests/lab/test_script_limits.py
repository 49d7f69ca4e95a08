"""Scripts that flood their lab, or leave work behind them, in real kernels."""

import re
import sys
import time

import pytest

from running import KBENCH, command, kbench, rows
from test_scripts import SCRIPTS, failure, script

# Runs a command, and prints the most memory that one of its processes had, in KiB.
PEAK = (
    "import resource, subprocess, sys; subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
BOMB = "bomb() { bomb | bomb & }; bomb"


@pytest.mark.parametrize("key", ["setup", "script"])
def test_a_script_that_prints_a_gigabyte_is_ended(uml, tmp_path, key):
    mine = script(tmp_path, "head -c 1G /dev/zero")
    words = ("run", f"--{key}", mine, "--sizes", 1, "--engine", "uml", "-o", tmp_path / "run")
    done = command(sys.executable, "-c", PEAK, KBENCH, *words)
    assert "printed over 16 MiB" in done.stderr[-1000:]
    assert len(done.stderr) < 100_000
    assert int(done.stdout.split()[-1]) < 600 << 10


@pytest.mark.parametrize(
    ("engine", "key", "text"),
    [
        ("uml", "script", BOMB),
        ("uml", "setup", f"#!/bin/sh\n{BOMB}"),
        pytest.param("uml", "setup", "while :; do setsid sleep 99 & done", marks=pytest.mark.slow),
        pytest.param("icount", "script", BOMB, marks=pytest.mark.slow),
        pytest.param("icount", "setup", BOMB, marks=pytest.mark.slow),
    ],
)
def test_a_script_that_forks_without_end_is_ended(uml, x86, tmp_path, engine, key, text):
    printed = failure(tmp_path, text, "--engine", engine, key=key, more="sizes = 1")
    assert "mine.sh had over 500 processes at once" in printed


def test_a_set_up_that_stops_the_labs_own_program_is_ended_from_outside(uml, tmp_path):
    started = time.monotonic()
    printed = failure(tmp_path, "kill -STOP $PPID", key="setup", more="sizes = 1\ntime_limit = 1")
    assert "the set-up did not end within its limit of 4 s" in printed
    assert time.monotonic() - started < 60


def test_background_work_is_counted(x86, tmp_path):
    work = f"sh {SCRIPTS}/add-neighbours.sh"
    script(tmp_path, work, "a-plain.sh")
    script(tmp_path, f"(sleep 2; {work}) &", "b-job.sh")
    text = f'setup = "{SCRIPTS}/link.sh"\nscript = ["a-plain.sh", "b-job.sh"]\nsizes = 1000'
    (tmp_path / "mine.toml").write_text(text)
    kbench("run", tmp_path / "mine.toml", "--engine", "icount", "-o", tmp_path / "run")
    plain, job = (float(r["value"]) for r in rows(tmp_path / "run", metric="script_instructions"))
    assert job == pytest.approx(plain, rel=0.02)


def test_a_set_ups_jobs_end_first_its_daemons_stay_and_a_scripts_are_timed(uml, tmp_path):
    setup = "(sleep 0.5; touch /tmp/ready) &\nsetsid -f sh -c 'echo $$ >/tmp/daemon; sleep 1000'"
    mine = "test -e /tmp/ready; kill -0 $(cat /tmp/daemon); setsid -f sleep 1"
    words = "--setup", script(tmp_path, setup, "setup.sh"), "--script", script(tmp_path, mine)
    kbench("run", *words, "--engine", "uml", "-o", tmp_path / "run")
    (row,) = rows(tmp_path / "run", metric="script")
    assert row["unit"] == "s"
    assert 1 < float(row["value"]) < 30


@pytest.mark.parametrize(
    ("key", "text"), [("script", "setsid -f sleep 99"), ("setup", "sleep 99 &")]
)
def test_background_work_that_never_ends_fails_the_point(uml, tmp_path, key, text):
    printed = failure(tmp_path, text, key=key, more="sizes = 1\ntime_limit = 1")
    assert re.search(
        r"background work of mine.sh did not end within \d s: sleep\n.*setsid", printed
    )
