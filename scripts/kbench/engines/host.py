"""The running kernel itself, in private network and mount namespaces."""

import functools
import os
import platform
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from kbench.engines.base import Boot, Engine, Launch
from kbench.errors import InputError, KernelError, LabError
from kbench.host import packages, process, reaper
from kbench.kernel import ready
from kbench.kernel.prebuilt import Prebuilt
from kbench.kernel.running import Running
from kbench.kernel.spec import Spec
from kbench.protocol import BOOTED, STATUS

_SCRIPT = """\
{prologue}
: >{folder}/{booted}
{command}
echo $? >{folder}/{status}
"""
_MOUNT = "test -d /sys/kernel/debug/kbench || mount -t debugfs debugfs /sys/kernel/debug || exit"
_BPF = "With --function bpf, the host engine needs no module."
_UNLOAD_SOON = 'for try in $(seq 50); do "$0" kbench && break; sleep 0.2; done'


_ONLY_RUNNING = InputError(
    "the host engine measures the running kernel, as it was booted",
    "Leave out --kernel, or use another engine.",
)


def _kmod(tool: str, *args: str | Path) -> None:
    process.output([packages.which(tool) or tool, *args])


def _unload() -> None:
    """Unload the module once it is idle. A worker that was just killed may still hold its files."""
    users = Path("/sys/module/kbench/refcnt")
    deadline = time.monotonic() + 10
    while users.exists() and int(users.read_text()) and time.monotonic() < deadline:
        time.sleep(0.1)
    _kmod("rmmod", "kbench")


def _load_dummy() -> None:
    """Load `dummy` with no links. Loaded on demand, it would add one to the machine's namespace.

    This fails, harmlessly, where it is built in and no module index exists.
    """
    with suppress(subprocess.CalledProcessError, FileNotFoundError):
        _kmod("modprobe", "dummy", "numdummies=0")


def _launch(boot: Boot, prologue: str = "") -> Launch:
    script = _SCRIPT.format(
        prologue=prologue,
        folder=shlex.quote(str(boot.folder)),
        command=shlex.join(boot.command),
        booted=BOOTED,
        status=STATUS,
    )
    return Launch(["unshare", "--net", "--mount", "sh", "-c", script], view=None)


def check_kernel_accepts_modules(root: Path) -> None:
    def says(name: str, word: str) -> bool:
        return (root / name).exists() and word in (root / name).read_text()

    if not (root / "proc/modules").exists() or says("proc/sys/kernel/modules_disabled", "1"):
        raise LabError("the running kernel loads no modules", f"Use --engine uml. {_BPF}")
    lockdown = "sys/kernel/security/lockdown"
    if (root / lockdown).exists() and not says(lockdown, "[none]"):
        raise LabError(
            "the kernel is locked down, usually by Secure Boot: it refuses unsigned modules "
            "and writable debugfs files",
            f"Turn Secure Boot off in this VM, or use --engine uml. {_BPF}",
        )
    if says("sys/module/module/parameters/sig_enforce", "Y"):
        remedy = f"Boot without module.sig_enforce and Secure Boot, or use --engine uml. {_BPF}"
        raise LabError("the kernel loads only signed modules", remedy)


class Host(Engine):
    name = "host"
    arch = "x86_64"
    shared = True

    def check(self) -> None:
        super().check()
        check_kernel_accepts_modules(Path("/"))
        ready.headers(platform.release())
        if os.geteuid():
            raise LabError("the host engine needs root", "Run it with sudo, in a lab VM.")
        if Path("/sys/module/kbench").exists():
            raise LabError("a kbench module is already loaded", "When it is idle: rmmod kbench")

    def locate(self, spec: Spec) -> Prebuilt | Running:
        running = [("installed", ""), ("installed", platform.release())]
        spec = replace(spec, source=spec.source or "installed")
        if ready.kind_of(spec) not in running or spec.append or not (parts := ready.find(spec)):
            raise _ONLY_RUNNING
        return Prebuilt(spec, parts, booted=False)

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[Launch]:
        _load_dummy()
        try:
            _kmod("insmod", boot.kernel.module)
        except subprocess.CalledProcessError as error:
            remedy = "dmesg has the reason. The headers must be those of the running kernel."
            raise KernelError("the module does not load", remedy, error.stderr) from error
        with reaper.undoing("sh", "-c", _UNLOAD_SOON, packages.which("rmmod") or "rmmod"):
            try:
                yield _launch(boot, _MOUNT)
            finally:
                _unload()


class HostWithoutModule(Host):
    """The host engine with no module, which can measure only bpf_fib_lookup()."""

    has_module = False

    @functools.cached_property
    def link_kind(self) -> str:  # type: ignore[override]
        """Return "dummy", or "veth" if there is none, as in many cloud and container kernels."""
        _load_dummy()
        return "dummy" if Path("/sys/module/dummy").exists() else "veth"

    def check(self) -> None:
        if reason := packages.unsupported():
            raise LabError(reason, packages.ELSEWHERE)
        if os.geteuid():
            raise LabError("the host engine needs root", "Run it with sudo.")

    def locate(self, spec: Spec) -> Running:
        if spec.source not in ("", "installed") or spec.changes:
            raise _ONLY_RUNNING
        return Running.here(spec.label)

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[Launch]:
        yield _launch(boot)
