"""A lab is kept apart from the machine, and nothing of it outlives kbench."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from kbench.engines import containment
from kbench.engines.sandbox import View
from kbench.host import paths, process
from kbench.kernel import sources, spec
from kbench.kernel.build import Build
from kbench.protocol import HEARTBEAT, PULSE
from running import KBENCH, ROOT, command

# kbench as it runs where no namespace is allowed, as in Docker. Like a large run it has many
# threads, and as each of them dies the lab may get its parent-death signal once more.
WITHOUT_NAMESPACES = [
    sys.executable,
    "-c",
    "import threading, time\n"
    "for _ in range(500): threading.Thread(target=time.sleep, args=[999], daemon=True).start()\n"
    "from kbench.engines import containment; containment._OWN_PIDS = ('false',)\n"
    "from kbench.engines import sandbox; sandbox.variants = list\n"
    "from kbench.engines.uml import Uml; Uml.require_sandbox = lambda *_: None\n"
    "from kbench.cli.main import main; main()",
]


_SANDBOX = "KBENCH_TEST_SANDBOX"


def _ran_in_a_sandbox(request, kbench):
    """Run the test again in a PID namespace of its own, if its lab is to have none.

    The processes of a killed UML may go on as this machine's, and signal or halt whatever they
    had meant to in the lab.
    """
    if kbench != WITHOUT_NAMESPACES or _SANDBOX in os.environ:
        return False
    if not containment.has_own_pids():
        pytest.skip("this machine allows no PID namespace to hold the test")
    words = [*containment.prefix(), "unshare", "--mount", "--map-root-user", "--mount-proc"]
    words = [word for word in words if word != "--map-root-user" or os.geteuid()]
    test = [sys.executable, "-m", "pytest", "-q", request.node.nodeid.partition("@")[0]]
    assert "1 passed" in command(*words, *test, cwd=ROOT, env=os.environ | {_SANDBOX: "1"}).stdout
    return True


def _descendants(pid):
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            children.setdefault(stat.read_text().rpartition(")")[2].split()[1], []).append(
                stat.parent.name
            )
        except OSError:
            continue
    found = [str(pid)]
    for one in found:
        found += children.get(one, [])
    return found[1:]


def _command_line(pid):
    return Path(f"/proc/{pid}/cmdline").read_text()


def _alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def _labs_at_work(scratch, sign_of_work):
    """Return their process ids. The trial of the plugin has a pulse too, but is no lab."""
    pids = set()
    for folder in scratch.iterdir():
        with suppress(FileNotFoundError):  # any folder may go at any moment
            if (folder / sign_of_work).exists():
                pids.add((folder / "pid").read_text().strip())
    return pids


@pytest.mark.timed
@pytest.mark.parametrize(
    ("engine", "kbench"),
    [("uml", [KBENCH]), ("icount", [KBENCH]), ("uml", WITHOUT_NAMESPACES)],
    ids=["uml", "icount", "uml without namespaces"],
)
def test_a_second_after_sigkill_nothing_is_left(uml, x86, request, tmp_path, engine, kbench):
    if _ran_in_a_sandbox(request, kbench):
        return
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    run = ["run", "ipv4-32", "--engine", engine, "--sizes", "500k", "--density", "1"]
    env = os.environ | {"TMPDIR": str(scratch)}
    with process.group([*kbench, *run], cwd=tmp_path, env=env, stderr=subprocess.DEVNULL) as child:
        # A sealed lab's heartbeat is only copied out at its end.
        sign_of_work = PULSE if engine == "icount" else HEARTBEAT
        family = []
        while not _labs_at_work(scratch, sign_of_work).intersection(family):
            assert child.poll() is None
            time.sleep(0.02)
            family = _descendants(child.pid)
        child.send_signal(signal.SIGKILL)
        time.sleep(1)
        assert list(filter(_alive, family)) == []
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("kbench", [[KBENCH], WITHOUT_NAMESPACES], ids=["with", "without"])
def test_no_process_of_a_killed_uml_goes_on_outside_it(request, tmp_path, kbench):
    """The lab cannot write to `tmp_path`. A shell that has lost its old kernel could."""
    oldest = sources.history()[0]
    Build(spec.parse(oldest), "um").kernel()
    if _ran_in_a_sandbox(request, kbench):
        return
    script = f"echo up; while :; do true 2>&- >{tmp_path}/escaped; done\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    shell = [*kbench, "shell", "--engine", "uml", "--kernel", oldest]
    for _ in range(10):  # it is a race
        with process.group(shell, **pipes) as child:
            child.stdin.write(script.encode())
            child.stdin.close()
            assert child.stdout.readline().strip() == b"up"
            family = _descendants(child.pid)
            (reaper,) = (int(p) for p in family if "reaper.py" in _command_line(p))
            os.kill(reaper, signal.SIGSTOP)  # on a busy machine it comes late
            child.send_signal(signal.SIGKILL)
            time.sleep(0.2)
            os.kill(reaper, signal.SIGCONT)
            for pid in family:
                containment.await_end(pid)
            assert list(filter(_alive, family)) == []
        assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("view", [None, View()], ids=["host", "booted"])
def test_a_lab_has_its_own_process_ids_and_no_right_to_reboot(tmp_path, view):
    if not containment.has_own_pids():
        pytest.skip("this machine allows no PID namespace")
    ask = ["sh", "-c", "echo $$; grep CapEff /proc/self/status"]
    with containment.started(ask, tmp_path, view, stdout=subprocess.PIPE) as (child, outer_pid):
        pid, _, capabilities = child.communicate()[0].split()
    assert int(pid) < 5 < outer_pid
    assert not int(capabilities, 16) & 1 << 22  # CAP_SYS_BOOT


def test_a_labs_program_keeps_its_personality_and_few_capabilities(tmp_path):
    """A recent User-mode Linux starts itself anew, to be rid of random addresses."""
    if not containment.walls().sandbox_options:
        pytest.skip("this machine allows no sandbox")
    ask = ["setarch", "-R", "cat", "/proc/self/personality", "/proc/self/status"]
    with containment.started(ask, tmp_path, View(), stdout=subprocess.PIPE) as (child, _):
        personality, *status = child.communicate()[0].split()
    assert personality == b"00040000"  # ADDR_NO_RANDOMIZE
    assert int(status[status.index(b"CapPrm:") + 1], 16) in (0, 1 << 1)  # CAP_DAC_OVERRIDE


def test_what_an_earlier_run_left_is_cleared_away_and_a_live_runs_folder_is_not(tmp_path):
    with paths.scratch(tmp_path) as live:
        dead, others = tmp_path / "kbench-scratch-dead", tmp_path / "kbench-mine"
        for folder in (dead, others, live):
            (folder / "inside").mkdir(parents=True)
            os.utime(folder, (0, 0))
        with paths.scratch(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {live, others, new}


def test_a_scratch_folder_is_locked_though_a_sweep_held_it_first(tmp_path, monkeypatch):
    make = paths.tempfile.mkdtemp

    def while_swept(**options):
        handle = os.open(name := make(**options), os.O_RDONLY)
        fcntl.flock(handle, fcntl.LOCK_EX)
        threading.Timer(0.1, os.close, [handle]).start()
        return name

    with monkeypatch.context() as patch:
        patch.setattr(paths.tempfile, "mkdtemp", while_swept)
        folder = (living := paths.scratch(tmp_path)).__enter__()
    time.sleep(0.2)
    os.utime(folder, (0, 0))
    with paths.scratch(tmp_path):
        assert folder.exists()
    living.__exit__(None, None, None)
