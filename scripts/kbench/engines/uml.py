"""User-mode Linux: the kernel as a process, running natively on the CPU."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kbench import process
from kbench.engines import guest
from kbench.engines.base import Boot, Parallelism
from kbench.kernel import kconfig
from kbench.kernel.spec import Spec

_DEFAULT_CPUS, _MOST_CPUS = 2, 64  # of CONFIG_NR_CPUS

# 5.10 cannot take hostfs as its root without CONFIG_BLOCK, so an initramfs enters it.
_EARLY_INIT = """\
#!/busybox sh
/busybox mount -t hostfs -o ro none /host
exec /busybox switch_root /host {init}
"""


def _initramfs(boot: Boot, init: Path) -> Path:
    root = boot.folder / "initramfs"
    (root / "host").mkdir(parents=True)
    shutil.copy(guest.busybox(), root / "busybox")
    (root / "init").write_text(_EARLY_INIT.format(init=init))
    (root / "init").chmod(0o755)
    archive = boot.folder / "initramfs.cpio"
    pack: process.Command = [guest.busybox(), "cpio", "-o", "-H", "newc", "-F", archive]
    process.output(pack, b"busybox\nhost\ninit\n", cwd=root)
    return archive


def _most_cpus(spec: Spec) -> int:
    wishes = {name: wish.value for name, wish in kconfig.wanted(spec, "um").items()}
    count = wishes.get("CONFIG_NR_CPUS", "")
    if wishes.get("CONFIG_SMP") != "y":
        return 1
    return int(count) if count.isdecimal() else _DEFAULT_CPUS


class Uml(guest.Guest):
    name = "uml"
    arch = "um"
    blind_to = "mitigations and huge pages, and to locks unless SMP"

    def parallelism(self, specs: Sequence[Spec]) -> Parallelism:
        built_for, machine = min(map(_most_cpus, specs)), super().parallelism(specs)
        if built_for >= machine.cpus:
            return machine
        return Parallelism(
            built_for,
            "this User-mode Linux is built for no more",
            "Use --engine kvm or host, or a recent kernel with SMP: "
            f"--kernel debian:7.3,CONFIG_SMP=y,CONFIG_NR_CPUS={min(machine.cpus, _MOST_CPUS)}.",
        )

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[list[str]]:
        # hostfs takes the folder as its mount data until 6.10, and as hostfs= since.
        mount = f"-t hostfs -o {boot.folder} none"
        init = guest.write_init(boot, mount, "poweroff")
        yield [
            str(boot.kernel.image),
            f"mem={boot.memory_mib}M",
            f"initrd={_initramfs(boot, init)}",
            f"uml_dir={boot.folder}",
            "con=null",
            f"con0={'fd:0' if boot.interactive else 'null'},fd:1",
            # Under ptrace, UML's other way to run processes, it has one CPU.
            *([f"ncpus={boot.cpus}", "seccomp=on"] if boot.cpus > 1 else []),
            *guest.KERNEL_ARGS,
            *re.findall(r'(?:"[^"]*"|\S)+', boot.kernel.append),
        ]
