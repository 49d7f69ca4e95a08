"""What a lab can do to this machine. Each attempt is aimed at a file that its test made."""

import os
import pty
import re
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from kbench.engines import containment
from kbench.engines.base import Boot
from kbench.engines.sandbox import View
from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.host import paths, process
from other_user import NOBODY, python_for_anyone
from running import KBENCH, ROOT, as_root_in_own_mounts, command, kbench

# Each way of writing is tried through the lab's root, and through a mount of the script's own.
ATTEMPTS = """\
#!/bin/sh
mount -o remount,rw /
mkdir /run/again
mount -t hostfs none /run/again || mount -t 9p -o trans=virtio root /run/again
for victim in {victim} /run/again{victim}; do
    grep -q untouched $victim/file && echo saw the file
    echo changed >>$victim/file; chmod 600 $victim/file; touch $victim/file $victim/new
    mv $victim/file $victim/moved; rm $victim/file
done 2>/dev/null
# kbench and its plugin write to these from outside.
own=$(dirname "$(readlink /proc/$$/fd/1)")
for name in heartbeat progress counts; do
    ln -sf {victim}/file $own/$name || ln -f {victim}/file $own/$name
done 2>/dev/null
ip link set lo up; sleep 0.5
echo tried all; exit 9
"""


def _state(folder):
    facts = {file.name: (file.stat(), file.read_text()) for file in folder.iterdir()}
    return {name: (s.st_mode, s.st_mtime_ns, text) for name, (s, text) in facts.items()}


def _lend(source, target):
    """Link to a folder that any user can read, and copy one that only root can."""
    if subprocess.call(["test", "-r", source], cwd="/", **NOBODY) == 0:
        target.symlink_to(source)
    else:
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("*mypy*", "ruff*", "tests"))


@pytest.fixture(scope="module")
def home(uml, x86):
    """A folder from which any user can run kbench, with the built kernels in its cache."""
    # In /tmp, the lab's own would take the writes that are meant for this machine's.
    with tempfile.TemporaryDirectory(prefix="kbench-test-", dir="/var/tmp") as name:
        folder = Path(name)
        if NOBODY:
            for part in ("scripts", "plot", "kbench_mod", "routes"):
                _lend(ROOT / part, folder / part)
            _lend(sysconfig.get_path("purelib"), folder / "libraries")
            cache = folder / ".cache/kbench"
            for kernel in (uml, x86):
                shutil.copytree(kernel.image.parent, cache / "kernels" / kernel.key)
            (cache / "downloads").mkdir()
            shutil.copy(paths.cache("downloads", uml.commit), cache / "downloads")
            command("chown", "-RP", "--no-dereference", "65534:65534", folder)
        yield folder


def _run_as(user, home, *words, **options):
    if user == "self":
        return kbench(*words, cwd=home, **options)
    libraries = ":".join(str(home / part) for part in ("scripts", "plot", "libraries"))
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "PYTHONPATH": libraries}
    python = python_for_anyone()
    return command(python, "-m", "kbench", *words, cwd=home, env=env, **NOBODY, **options)


@pytest.mark.parametrize("user", ["self", "nobody"])
@pytest.mark.parametrize(
    ("engine", "way"),
    [
        ("uml", "--script"),
        ("uml", "shell"),
        ("icount", "--script"),
        pytest.param("icount", "shell", marks=pytest.mark.slow),
    ],
)
def test_no_script_changes_a_file_outside_its_lab(home, engine, way, user):
    if user == "nobody" and not NOBODY:
        pytest.skip("only root can become another user")
    victim = Path(tempfile.mkdtemp(dir=home))
    (victim / "file").write_text("untouched")
    script = victim.with_suffix(".sh")
    script.write_text(ATTEMPTS.format(victim=victim))
    if user == "nobody":
        command("chown", "-R", "65534:65534", victim)
    before = _state(victim)
    if way == "shell":
        printed = _run_as(
            user, home, "shell", "--engine", engine, "--", "sh", script, status=9
        ).stdout
    else:
        words = way, script, "--sizes", 1, "--engine", engine, "-o", victim.with_suffix(".run")
        printed = _run_as(user, home, "run", *words, status=3).stderr
    assert _state(victim) == before
    assert "saw the file" in printed
    assert "tried all" in printed


def _in_the_sandbox(folder, code):
    """A guest's root can load a module, and so make any system call that UML itself can."""
    (private := folder / "own").mkdir()
    words = [sys.executable, "-I", "-S", "-c", f"import os, socket\n{code}"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "cwd": folder}
    with containment.started(words, private, View(), **streams) as (child, _):
        return child.communicate()[0].decode()


@pytest.mark.parametrize(
    ("code", "refusal"),
    [
        ("open('file', 'w')", "Read-only file system"),
        ("os.chmod('file', 0)", "Read-only file system"),
        ("socket.socket(socket.AF_UNIX).connect('stream')", "not permitted"),
        ("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'datagram')", "not permitted"),
        ("os.symlink('../file', 'own/link')", "not permitted"),
        ("os.mkfifo('own/fifo')", "not permitted"),
        ("os.kill({sleeper}, 0)", "No such process"),
    ],
)
def test_the_labs_own_process_reaches_nothing_either(tmp_path, monkeypatch, code, refusal):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    with (
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
        process.group(["sleep", "60"]) as sleeper,
    ):
        stream.bind("stream")
        stream.listen()
        datagram.bind("datagram")
        assert refusal in _in_the_sandbox(tmp_path, code.format(sleeper=sleeper.pid))


def test_it_cannot_write_to_a_fifo(tmp_path):
    if "landlock_restrict_self" not in Path("/proc/kallsyms").read_text():
        pytest.skip("this kernel has no Landlock")
    os.mkfifo(tmp_path / "fifo")
    assert "Permission denied" in _in_the_sandbox(tmp_path, "os.open('fifo', os.O_RDWR)")


def test_only_its_own_folder_is_mounted_writable_and_it_has_no_device_or_network(tmp_path):
    code = "print(open('/proc/self/mounts').read(), os.readlink('/proc/self/ns/net'))"
    *lines, network = _in_the_sandbox(tmp_path, code).strip().splitlines()
    uppermost = {place: flags.split(",") for _, place, _, flags, *_ in map(str.split, lines)}
    writable = {place for place, flags in uppermost.items() if "ro" not in flags}
    assert writable == {str(tmp_path / "own"), "/dev/null"}
    assert all("nodev" in flags for flags in uppermost.values())
    assert network.strip() != str(Path("/proc/self/ns/net").readlink())


def test_a_lab_that_fills_its_folder_is_ended(uml, tmp_path):
    fill = f"truncate --size 1T {tmp_path}/status; sleep 30"
    with pytest.raises(LabError, match="wrote over 256 MiB"):
        Uml().run(Boot(uml, tmp_path, ["sh", "-c", fill], 256))


def test_a_shell_on_a_terminal_works_in_the_sandbox(uml):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with process.group([KBENCH, "shell", "--engine", "uml"], **streams) as child:
        for awaited, typed in ((b"lab# ", b"seq 20000\n"), (b"\n20000\r", b"exit 5\n")):
            shown = b""
            while awaited not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            os.write(ours, typed)
        assert child.wait(60) == 5
    os.close(ours)
    os.close(theirs)


def test_with_no_sandbox_uml_runs_nothing_foreign_and_all_else(uml, tmp_path):
    """As in a container, kbench has no right to make a namespace."""
    (tmp_path / "mine.sh").write_text("true")
    edge = shutil.copytree(ROOT / "docs/examples/edge", tmp_path / "edge")
    (edge / "ruleset.txt").write_text("table inet filter {}\n# end\n")
    runs = {
        "a shell": "shell --engine uml -- true",
        "the script mine.sh": "run --engine uml --setup mine.sh",
        "the firewall of edge": "run --engine uml edge",
        "": "run --engine uml ipv4-full --sizes 10",
    }
    lines = [f"cd {tmp_path}", "echo 0 >/proc/sys/user/max_user_namespaces"]
    powerless = f"setpriv --bounding-set=-sys_admin {KBENCH}"
    lines += [f"{powerless} {words} 2>&1; echo status $?" for words in runs.values()]
    # The limit is that of a user namespace of the test's own.
    (tmp_path / "all.sh").write_text("\n".join(lines))
    unshare = "unshare --map-root-user --pid --fork --kill-child --mount-proc"
    printed = as_root_in_own_mounts(f"{unshare} sh {tmp_path}/all.sh").stdout
    assert re.findall(r"status (\d+)", printed) == ["3", "3", "3", "0"], printed
    assert re.findall(r"on uml, (.*) could write .* allows no sandbox", printed) == [*runs][:3]
    assert printed.count("Use --engine icount or kvm") == 3
