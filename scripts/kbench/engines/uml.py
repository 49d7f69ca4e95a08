"""User-mode Linux: the kernel as a process, running natively on the CPU."""

import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from kbench import ui
from kbench.engines import containment, vm
from kbench.engines.base import LEAST_MEMORY_MIB, Boot, Launch
from kbench.engines.sandbox import View
from kbench.errors import InputError, LabError
from kbench.host import cpus, paths, process
from kbench.kernel import sources
from kbench.kernel.build import Build
from kbench.kernel.prebuilt import Prebuilt
from kbench.kernel.spec import Spec

# Earlier ones keep a process's registers in a buffer of fixed size, which AMX's do not fit.
_FIRST_FOR_AMX = [6, 13]


def memory_folder(mib: int) -> Path:
    """Return a folder with room for UML's memory, a file that it must be allowed to execute.

    Docker's /dev/shm is noexec, and 64 MiB.
    """
    asked = os.environ.get("TMPDIR")
    places = [
        asked,
        "/dev/shm",
        os.environ.get("XDG_RUNTIME_DIR"),
        tempfile.gettempdir(),
        "/var/tmp",
    ]
    for folder in (*map(Path, filter(None, places)), paths.cache()):
        usable = os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC
        if usable and shutil.disk_usage(folder).free >= mib << 20:
            return folder
    raise LabError(
        f"uml needs {mib:,} MiB for its memory, in a folder that is not mounted noexec",
        "Set TMPDIR to one.",
    )


@contextmanager
def _own_copy(image: Path, parent: Path) -> Iterator[Path]:
    """Yield a copy of the kernel's image, so that its code lies in other pages at each boot.

    All who run one file share its pages, and some sets of pages are slower than others. That
    would pass for a difference between two kernels, since it would be the same in every round.
    """
    with paths.scratch(parent) as folder:
        # Another thread's child would inherit a file that this process writes, and keep it busy.
        process.output(["cp", image, folder])
        yield folder / image.name


@functools.cache
def _default_for_amx() -> str:
    newest = sources.history()[-1]
    ui.say(f"Kernel: {newest}, since User-mode Linux before 6.13 cannot run on a CPU with AMX")
    return newest


class Uml(vm.VirtualMachine):
    name = "uml"
    arch = "um"
    blind_to = "mitigations, huge pages, and the locks that only an SMP kernel takes"
    halt, default_cpus, most_cpus = "poweroff", 2, 64
    # The processes of an older UML outlive a kernel that ends alone, and then make this machine's
    # system calls. UML ends them on one SIGTERM, but dies of a second, and each of kbench's
    # threads may cause one as it dies. So the kernel waits for the reaper, which ends all at once.
    orphan_signal = "STOP"

    def require_sandbox(self, what: str) -> None:
        """The guest's kernel is a process of this machine, which only the sandbox holds back."""
        if not (walls := containment.walls()).sandbox_options:
            raise LabError(
                f"on uml, {what} could write to this machine's files, "
                f"since this machine allows no sandbox ({walls.obstacle})",
                "Use --engine icount or kvm. Or let bwrap make user namespaces: by the sysctl "
                "user.max_user_namespaces, an AppArmor profile, or the container's options.",
            )

    def default_source(self) -> str:
        return _default_for_amx() if "amx_tile" in cpus.flags() else super().default_source()

    def locate(self, spec: Spec) -> Build | Prebuilt:
        if "amx_tile" in cpus.flags():
            spec = replace(spec, source=spec.source or self.default_source())
            if (sources.version(spec.source) or _FIRST_FOR_AMX) < _FIRST_FOR_AMX:
                raise InputError(
                    f"{spec.name} cannot run as User-mode Linux here: before 6.13 that fails on a "
                    "CPU with AMX",
                    "Use --engine kvm or icount, or a later kernel.",
                )
        return super().locate(spec)

    def room_bytes(self) -> int:
        return shutil.disk_usage(memory_folder(LEAST_MEMORY_MIB)).free

    def more_cpus(self, options: str) -> str:
        recent = sources.history()[-1]
        return f"Use --engine kvm or host, or a recent kernel: --kernel {recent},{options}."

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[Launch]:
        # hostfs takes the folder as its mount data until 6.10, and as hostfs= since.
        initramfs = self.initramfs(boot, "-t hostfs -o ro none", f"-t hostfs -o {boot.folder} none")
        arguments = [
            f"mem={boot.memory_mib}M",
            f"initrd={initramfs}",
            f"uml_dir={boot.folder}",
            "con=null",
            f"con0={'fd:0' if boot.interactive else 'null'},fd:1",
            # Under ptrace, UML's other way to run processes, it has one CPU.
            *([f"ncpus={boot.cpus}", "seccomp=on"] if boot.cpus > 1 else []),
            *vm.KERNEL_ARGS,
            *re.findall(r'(?:"[^"]*"|\S)+', boot.kernel.append),
        ]
        parent = memory_folder(boot.memory_mib + (boot.kernel.image.stat().st_size >> 20))
        with paths.scratch(parent) as memory, _own_copy(boot.kernel.image, parent) as image:
            command = ["env", f"TMPDIR={memory}", str(image), *arguments]
            yield Launch(command, View(folders=[memory]))
