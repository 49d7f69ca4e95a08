"""A lab to try things in by hand."""

import os
import shlex
import shutil
import sys
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kbench import ui
from kbench.engines import vm
from kbench.engines.base import Boot, Engine
from kbench.host import paths
from kbench.kernel.image import Kernel
from kbench.protocol import SCRATCH_MOUNTS

LINKS = [f"out{number}" for number in range(1, 5)]


def _script(engine: Engine, kernel: Kernel, folder: Path, command: str) -> str:
    env = {name: os.environ[name] for name in ("HOME", "TERM", "LANG") if name in os.environ}
    env["PATH"] = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    env["KBENCH_MODULE"] = str(kernel.module)
    env["PS1"] = "lab# "
    if kernel.headers:
        env["KDIR"] = str(kernel.headers)
    links = [f"link add {link} up type dummy" for link in LINKS]
    lines = [
        "" if engine.shared else SCRATCH_MOUNTS.format(folder=folder),
        *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
        f"printf '%s\\n' {shlex.join(['link set lo up', *links])} | ip -batch -",
        f"cd {shlex.quote(str(Path.cwd()))}",
        command,
    ]
    return "\n".join(lines)


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """Restore the terminal's settings on exit, since a lab that is killed leaves it raw."""
    saved = termios.tcgetattr(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)


def run(engine: Engine, kernel: Kernel, command: list[str], memory_mib: int) -> int:
    """Run `command`; with none, a shell on the terminal or the script on standard input."""
    if engine.shared:
        ui.warn(
            "this lab is the running kernel, so what it writes goes to this machine's real files"
        )
    with paths.scratch() as folder:
        if not command and sys.stdin.isatty():
            # The console is no controlling terminal, and without one Ctrl-C does nothing.
            own_terminal = "" if engine.shared else f"setsid -w {vm.busybox()} cttyhack"
            script = _script(engine, kernel, folder, f"{own_terminal} /bin/bash --norc")
            boot = Boot(kernel, folder, ["/bin/sh", "-c", script], memory_mib, interactive=True)
            with _terminal_restored():
                return engine.run(boot)

        # A console would mix the kernel's log into the output, so files carry it.
        (folder / "in").write_bytes(b"" if command else sys.stdin.buffer.read())
        stdin, stdout, stderr = (shlex.quote(str(folder / n)) for n in ("in", "out", "err"))
        script = f"exec <{stdin} >>{stdout} 2>>{stderr}\n"
        script += _script(engine, kernel, folder, shlex.join(command or ["/bin/bash"]))
        with (folder / "out").open("w+b") as out, (folder / "err").open("w+b") as err:

            def relay() -> None:
                for source, sink in ((out, sys.stdout), (err, sys.stderr)):
                    shutil.copyfileobj(source, sink.buffer)
                    sink.flush()

            try:
                return engine.run(
                    Boot(kernel, folder, ["/bin/sh", "-c", script], memory_mib), relay
                )
            finally:
                relay()
