"""Running kbench as a user does."""

import csv
import io
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import pytest

import forked
from kbench.engines.base import Parallelism
from kbench.engines.qemu import Icount
from kbench.errors import WrongAnswer
from kbench.host import cpus, process
from kbench.report.terminal import show
from kbench.results import store
from kbench.run import plan
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.run.lab import measure
from kbench.scenarios.catalogue import DEFAULT_SEED

ROOT = Path(__file__).resolve().parents[2]
KBENCH = str(Path(sys.executable).with_name("kbench"))
ALARMS = re.compile(r"WARNING|BUG|Oops|Call Trace|leak|unregister_netdevice|stall", re.IGNORECASE)
HOSTILE = """=<script>alert("$x$")</script>'&amp;\\N'"""
SMP = "debian:7.3,CONFIG_SMP=y"


class EmulatedSmp(Icount):
    """Emulated CPUs that do run at once.

    The module refuses to time an emulated CPU, so this one hides what it is. Its times are void.
    """

    timed = True
    qemu_args = ("-accel", "tcg,thread=multi", "-cpu", "Haswell-noTSX,check=off,tcg-cpuid=off")
    kernel_args = ("no_timer_check", "tsc=reliable")


def command(*words, status=0, feed="", timeout=900, **options):
    pipe = subprocess.PIPE
    words = list(map(str, words))
    with process.group(words, stdin=pipe, stdout=pipe, stderr=pipe, **options) as child:
        out, err = child.communicate(feed.encode() if isinstance(feed, str) else feed, timeout)
    return _ended(
        subprocess.CompletedProcess(words, child.returncode, out.decode(), err.decode()), status
    )


def _ended(done, status):
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def kbench(*words, status=0, feed="", **options):
    """For a test of the installed command's start-up or of a pipe, use `command(KBENCH, ...)`."""
    feed = feed.encode() if isinstance(feed, str) else feed
    return _ended(forked.run(list(map(str, words)), feed, **options), status)


def as_root_in_own_mounts(script):
    words = ["unshare", "--mount"]
    if os.geteuid():
        words.append("--map-root-user")
    if subprocess.call([*words, "true"]):
        pytest.skip("this machine allows no mount namespace")
    return command(*words, "sh", "-c", script)


def rows(folder, **columns):
    with redirect_stdout(printed := io.StringIO()):
        show.as_csv(store.read(Path(folder)))
    printed.seek(0)
    return [row for row in csv.DictReader(printed) if columns.items() <= row.items()]


def value(folder, metric, **columns):
    (row,) = rows(folder, metric=metric, **columns)
    return float(row["value"])


def figures_of(folder, label):
    """Return every figure of one kernel's boots, with each function's part of it."""
    found = {
        (point.point_name, point.boot, one.metric, one.function): (one.value, one.functions)
        for point in store.read(Path(folder)).points
        if point.kernel == label
        for one in point.values
    }
    assert found
    return found


def run_scenario(folder, text, *options):
    """Returns the run's folder."""
    (folder / "mine.toml").write_text(f"samples = 1000\n{text}")
    kbench("run", folder / "mine.toml", "--engine", "uml", *options, "-o", folder / "run")
    return folder / "run"


def first_point(folder, text, cpus=1, **options):
    """Of a scenario, for an engine that the command would not allow it on."""
    (folder / "mine.toml").write_text(text)
    asked = plan.Options([str(folder / "mine.toml")], **options)
    return plan.plan(asked, "quick", Parallelism(cpus, "", "")).points[0]


def first_job(folder, text, engine, **options):
    return Job(first_point(folder, text, **options), DEFAULT_SEED, Harness(engine), folder)


def measured(job, kernel):
    """Returns the boot's record, or raises the wrong answer that it holds."""
    record, _ = measure(job, kernel, cpus.first(None))
    if record.wrong:
        raise WrongAnswer(record.wrong)
    return record


def svg_texts(file, grouped=False):
    """What it shows; `grouped`, by each of Graphviz's nodes and edges."""
    root = ElementTree.parse(file)
    assert root.find(".//{*}script") is None
    if not grouped:
        return [element.text for element in root.iterfind(".//{*}text")]
    return {
        group.findtext("{*}title"): [element.text for element in group.iterfind("{*}text")]
        for group in root.iterfind(".//{*}g/{*}g")
    }


def svg_caption(file):
    """The whole caption, which is in the file's metadata."""
    return ElementTree.parse(file).findtext(".//{*}description")


def in_steps(script):
    """`step NAME` starts a section of the output. The last, "log", is the kernel's."""
    prologue = """
        step() { echo "@@$1"; }
        K=/sys/kernel/debug/kbench
        dmesg --clear
        exec 2>&1
    """
    return f"{prologue}\n{script}\nstep log; dmesg\n"


def steps(out):
    return dict(re.findall(r"^@@(\S+)\n(.*?)(?=^@@|\Z)", out, re.MULTILINE | re.DOTALL))


def lab(script):
    return steps(kbench("shell", "--engine", "uml", feed=in_steps(script)).stdout)


def figures(text):
    return dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))


@contextmanager
def web_server(pages):
    """On loopback. A page is bytes, ("redirect", path) or ("cut", bytes). Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path)
            kind, body = page if isinstance(page, tuple) else ("whole", page)
            if page is None:
                return self.send_error(404)
            self.send_response(302 if kind == "redirect" else 200)
            if kind == "redirect":
                self.send_header("Location", body)
                body = b""
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return self.wfile.write(body[: len(body) // 2] if kind == "cut" else body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def git(folder, *args):
    identity = ["-c", "user.name=kbench tests", "-c", "user.email=tests@kbench.invalid"]
    return command("git", *identity, "-c", "gc.auto=0", *args, cwd=folder).stdout.strip()
