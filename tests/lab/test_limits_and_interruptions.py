"""Huge input, Ctrl-C at a bad moment, and a full disk: each ends quickly, with a plain message."""

import gzip
import os
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from kbench.errors import InputError
from kbench.host import process
from kbench.run import plan
from running import KBENCH, ROOT, as_root_in_own_mounts, command, in_steps, kbench, steps

_CPU_SECONDS, _BYTES = 20, 1 << 30


def capped(*words, **options):
    """The kernel ends a kbench that passes either cap, and its status is then not 2."""

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_DATA, (_BYTES, _BYTES))

    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return command(KBENCH, *words, status=2, preexec_fn=cap, env=env, **options).stderr


@pytest.mark.parametrize(
    ("first", "line", "cause"),
    [
        (b"", b"\n", "expands more than 500 times"),
        (b"10.0.0.0/8 dev a\n", b"\n", "expands more than 500 times"),
        (b'[{"dst": "10.0.0.0/8"},', b" ", "a run of blanks or a JSON string is over 262,144"),
        (b"", b"x\n", "over 100,000 of its lines hold no route"),
    ],
)
def test_two_gigabytes_in_two_megabytes_of_gzip(tmp_path, first, line, cause):
    member = gzip.compress(line * ((8 << 20) // len(line)))
    (bomb := tmp_path / "bomb").write_bytes(gzip.compress(first) + member * 256)
    assert cause in capped("routes", "info", bomb)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sysctl" + ".a" * 2000 + " = 1", "nests over 20 deep"),
        ("[a" + '."b"' * 200_000 + "]", "nests over 20 deep"),
        ("rules = " + "[" * 2000 + "]" * 2000, "nests over 20 deep"),
        ("rules = " + "{a = " * 100 + "1" + "}" * 100, "nests over 20 deep"),
        ("rules = " + "9" * 5000, "value has 5000 digits"),
        ("rules = 0x" + "f" * 5000, "a number of over 64 bits"),
        ('sizes = "' + "9" * 5000 + '"', "is not a number of routes"),
    ],
    ids=lambda value: value[:24],
)
def test_a_scenario_that_is_too_deep_or_too_long(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    assert cause in capped("run", "--engine", "uml", tmp_path / "mine.toml")


@pytest.mark.parametrize("text", ["0.1", "0.10", ".1", "1e-1"])
def test_a_density_is_a_number_however_it_is_written(text):
    (point,) = plan.plan(plan.Options(["ipv4-32"], sizes="10", densities=text), "quick").points
    assert point.density == 0.1


def test_no_hint_is_given_where_no_key_is_near(tmp_path):
    (tmp_path / "mine.toml").write_text("link = 1")
    with pytest.raises(InputError, match="no key 'link'") as caught:
        plan.plan(plan.Options([str(tmp_path / "mine.toml")]), "quick")
    assert "nearest" not in caught.value.remedy


def test_a_newline_in_a_name_breaks_no_table(uml, tmp_path):
    (tmp_path / "two\nlines.txt").write_text("10.0.0.0/8\n11.0.0.0/8\n")
    scenario = '["a\\nb"]\nfamily = "ipv4"\nroutes = "two\\nlines.txt"\nsamples = 1000\n'
    (tmp_path / "mine.toml").write_text(
        scenario + "rules = [0, 1000]\n[c]\nfamily = 'ipv4'\nsizes = 1"
    )
    shown = kbench(
        "run", "mine.toml", "--engine=uml", "--repeat=3", "-o", "run", cwd=tmp_path
    ).stdout
    markdown = kbench("compare", tmp_path / "run", "--format", "markdown").stdout
    assert re.search(r"^    ipv4 table lookup, a\?b ", markdown, re.M)
    for text in (shown, markdown):
        assert "a?b" in text
        assert "a\nb" not in text
        assert "two\nlines" not in text


def _catches_sigterm(pid):
    """Which Python itself does not, so kbench's own code has begun."""
    fields = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    return int(fields["SigCgt"], 16) >> signal.SIGTERM - 1 & 1


@pytest.mark.parametrize("delay_s", [0, 0.02, 0.1, 0.4, 1.5, 3])
@pytest.mark.timed
def test_ctrl_c_many_times_from_the_start_on(uml, tmp_path, delay_s):
    (scratch := tmp_path / "scratch").mkdir()
    with process.group(
        [KBENCH, "run", "--engine", "uml", "-o", tmp_path / "run"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while not _catches_sigterm(child.pid):
            assert child.poll() is None
        time.sleep(delay_s)
        for gap_s in (0.001, 0.03, 0.2):
            child.send_signal(signal.SIGINT)
            time.sleep(gap_s)
        printed = child.stderr.read().decode()
        assert child.wait() == 130
    assert "Traceback" not in printed
    assert "KeyboardInterrupt" not in printed
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ("64k", "TMPDIR={disk} {kbench} run ipv6-128 --sizes 10 --engine uml -o {folder}/run"),
        ("2m", "TMPDIR={disk} {kbench} run ipv6-128 --sizes 10 --engine uml -o {folder}/run"),
        ("8k", "{kbench} run ipv6-128 --sizes 10 --engine uml -o {disk}/run"),
        ("8k", "{kbench} plot {root}/tests/runs/articles -o {disk}/plots"),
        ("8k", "{kbench} routes export {disk}/lists --size 10000"),
    ],
    ids=["a job", "a lab", "results", "graphs", "lists"],
)
def test_a_full_disk_is_named_by_its_path(uml, tmp_path, size, words):
    (disk := tmp_path / "disk").mkdir()
    typed = words.format(disk=disk, kbench=KBENCH, folder=tmp_path, root=ROOT)
    done = as_root_in_own_mounts(f"mount -t tmpfs -o size={size} none {disk}; {typed}; echo $?")
    assert f"error: the disk that holds {disk}" in done.stderr
    assert done.stderr.count("error:") == 1
    assert done.stdout.split()[-1] == "3"


def test_a_full_standard_output_is_named():
    done = as_root_in_own_mounts(f"{KBENCH} routes list ipv4-32 --size 10 >/dev/full; echo $?")
    assert (done.stdout, "standard output: No space left" in done.stderr) == ("3\n", True)


SMALL_LAB = """
ip route add 10.0.0.0/8 dev out1
step upload
yes 2001:db8::1 | head -n 8000000 >$K/ipv6/destinations
step run
cat $K/ipv6/run
step close
exec 5>$K/ipv4/destinations
echo 10.0.0.1 >&5
echo 1000000 >$K/ipv4/count; echo 1024 >$K/ipv4/batch; echo chase_16m >$K/ipv4/function
cat $K/ipv4/run 5>&- & sleep 1
exec 5>&-
kill $! && echo closed during the run
wait
step next
echo 10 >$K/ipv4/count; echo fib_lookup >$K/ipv4/function
cat $K/ipv4/run
"""


def test_an_upload_that_does_not_fit_is_refused_and_closing_one_never_waits(uml):
    words = ["shell", "--engine", "uml", "--memory", "128"]
    out = steps(kbench(*words, feed=in_steps(SMALL_LAB), timeout=300).stdout)
    assert "Cannot allocate memory" in out["upload"]
    assert "error=the last upload to destinations did not fit in memory" in out["run"]
    assert "closed during the run" in out["close"]
    assert "destinations=list\nhits=1\n" in out["next"]
    assert "oom" not in out["log"].lower()
