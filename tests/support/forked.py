"""Running kbench in a fork of a process that has only imported it, which saves its start-up."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("forked", "kbench.cli.app", "kbench.report.verdict.formats"),
        *("kbench.report.terminal.show", "kbench.run.runner", "kbench.engines.choose"),
        *("kbench_plot.page", "pyroute2"),
    ]
)


def _kbench(words, folder, cwd, env):
    from kbench.cli.main import main

    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for fd, flags in enumerate((os.O_RDONLY, os.O_WRONLY, os.O_WRONLY)):
        os.dup2(opened := os.open(folder / str(fd), flags), fd)
        os.close(opened)
    sys.argv, sys.stdin = ["kbench", *words], os.fdopen(0, closefd=False)
    main()


def run(words, feed=b"", timeout=900, cwd=None, env=None):
    with tempfile.TemporaryDirectory(prefix="kbench-test-") as name:
        files = [Path(name, str(fd)) for fd in range(3)]
        for file, content in zip(files, (feed, b"", b""), strict=True):
            file.write_bytes(content)
        arguments = words, Path(name), cwd or Path.cwd(), dict(os.environ if env is None else env)
        (child := _CONTEXT.Process(target=_kbench, args=arguments)).start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"kbench {words} took over {timeout} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        out, err = (file.read_bytes().decode() for file in files[1:])
    return subprocess.CompletedProcess(words, child.exitcode, out, err)
