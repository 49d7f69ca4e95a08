"""What the engines that boot a kernel share: an initramfs that enters this machine's files."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kbench.engines import containment
from kbench.engines.base import Boot, Engine, Parallelism
from kbench.errors import InputError, LabError
from kbench.host import packages, process
from kbench.kernel import kconfig, ready
from kbench.kernel.build import Build
from kbench.kernel.prebuilt import Prebuilt
from kbench.kernel.spec import Spec
from kbench.protocol import BOOTED, STATUS, TMP_NAMES

# slab_nomerge keeps each cache's own line in /proc/slabinfo.
KERNEL_ARGS = ["slab_nomerge", "loglevel=5"]

# 5.10 cannot take hostfs as its root without CONFIG_BLOCK, and a distribution has 9p in modules.
# In a user namespace root's files belong to nobody, as whom a setuid `mount` would then run.
_EARLY_INIT = """\
#!/busybox sh
{loads}
/busybox mount -o nosuid {mount} /host
exec /busybox switch_root /host {init}
"""
# Until /proc is the guest's own, busybox cannot find itself, so it is named in full.
_INIT = """\
#!{busybox} sh
bb={busybox}
$bb mount -t proc proc /proc
$bb mount -t sysfs sysfs /sys
$bb mount -t debugfs debugfs /sys/kernel/debug
$bb mount -t devtmpfs devtmpfs /dev
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
if $bb mount {mount} {folder} && $bb insmod {module}; then
    : >{folder}/{booted}
    {command}
    echo $? >{folder}/{status}
    $bb sync
fi
$bb {halt} -f
"""
_MODULE_OPTIONS = {"dummy": "numdummies=0"}


def busybox() -> Path:
    return Path(packages.which("busybox") or "busybox").resolve()


@functools.cache
def libraries(program: Path) -> list[str]:
    try:
        return re.findall(r"(/\S+) \(0x", process.output(["ldd", program]))
    except subprocess.CalledProcessError:  # it is static
        return []


def pack(root: Path, archive: Path) -> None:
    """Write a folder as an initramfs, which holds no time and no user of this machine."""
    files = sorted(root.rglob("*"))
    for path in files:
        os.utime(path, (0, 0), follow_symlinks=False)
    names = "".join(f"{path.relative_to(root)}\n" for path in files)
    command: list[str | Path] = [busybox(), "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive]
    process.output(command, names.encode(), cwd=root)


class VirtualMachine(Engine):
    """An engine that boots a kernel."""

    halt: str  # the applet of busybox that ends it
    default_cpus: int  # what CONFIG_NR_CPUS is unless it is set
    most_cpus: int

    def check_settings(self) -> None:
        super().check_settings()
        if not re.fullmatch(r"[\w/.+-]+", scratch := tempfile.gettempdir(), re.ASCII):
            cause = f"the kernel's command line cannot carry the path {scratch}"
            raise InputError(cause, "Set TMPDIR to a folder with a plain name.")

    def require_sandbox(self, what: str) -> None:
        """QEMU keeps this machine's files read-only, but would make any link in a lab's folder."""
        if not (walls := containment.walls()).filtered:
            raise LabError(
                f"{what} could write to this machine's files, "
                f"since this machine allows no seccomp filter ({walls.obstacle})",
                "Run kbench on Linux 4.17 or later, with CONFIG_SECCOMP_FILTER.",
            )

    def locate(self, spec: Spec) -> Build | Prebuilt:
        named = ready.kind_of(spec)
        # Only a user's own build can be User-mode Linux, so no other is fetched to find out.
        parts = ready.find(spec) if named and (self.arch != "um" or named[0] == "built") else None
        if not named:
            return Build(spec, self.arch)
        if not parts or parts.arch != self.arch:
            others = "kvm or icount" if self.arch == "um" else "uml"
            cause = f"the {self.name} engine cannot boot {spec.source}"
            raise InputError(cause, f"Use --engine {others}.")
        return Prebuilt(spec, parts)

    def _built_for(self, spec: Spec) -> int:
        if (named := ready.kind_of(spec)) and named[0] == "debian-image":
            return self.most_cpus
        wishes = {} if named else kconfig.wanted(spec, self.arch)
        parts = ready.find(spec)
        options = parts.options if parts else {name: wish.value for name, wish in wishes.items()}
        count = options.get("CONFIG_NR_CPUS", "")
        if options.get("CONFIG_SMP") != "y":
            return 1
        return int(count) if count.isdecimal() else self.default_cpus

    def parallelism(self, specs: Sequence[Spec], cpu: int | None = None) -> Parallelism:
        machine, built_for = super().parallelism(specs, cpu), min(map(self._built_for, specs))
        if machine.cpus <= min(built_for, self.most_cpus):
            return machine
        if built_for >= self.most_cpus:
            return Parallelism(self.most_cpus, f"{self.name} has no more", "Use --engine host.")
        smp = f"CONFIG_SMP=y,CONFIG_NR_CPUS={min(machine.cpus, self.most_cpus)}"
        return Parallelism(built_for, f"the kernel is built for {built_for}", self.more_cpus(smp))

    def more_cpus(self, options: str) -> str:
        return f"Add {options} to its SPEC."

    def initramfs(self, boot: Boot, root_mount: str, folder_mount: str) -> Path:
        """Build the initramfs. The `mount` arguments are for the root and the writable folder."""
        init, root = boot.folder / "init", boot.folder / "initramfs"
        init.write_text(
            _INIT.format(
                busybox=busybox(),
                mount=folder_mount,
                folder=boot.folder,
                module=shlex.quote(str(boot.kernel.module)),
                command=shlex.join(boot.command),
                booted=BOOTED,
                status=STATUS,
                halt=self.halt,
            )
        )
        in_tmp = (os.fsencode(path.name) for path in Path("/tmp").iterdir())
        (boot.folder / TMP_NAMES).write_bytes(b"\0".join(in_tmp))
        files = {"busybox": busybox()} | {module.name: module for module in boot.kernel.loads}
        files |= {library.lstrip("/"): Path(library) for library in libraries(busybox())}
        for name, source in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / name)
        (root / "host").mkdir()
        options = {
            m.name: _MODULE_OPTIONS.get(m.stem.partition("-")[2], "") for m in boot.kernel.loads
        }
        loads = "\n".join(f"/busybox insmod /{name} {words}" for name, words in options.items())
        (root / "init").write_text(_EARLY_INIT.format(loads=loads, mount=root_mount, init=init))
        for script in (init, root / "init"):
            script.chmod(0o755)
        archive = boot.folder / "initramfs.cpio"
        pack(root, archive)
        return archive
