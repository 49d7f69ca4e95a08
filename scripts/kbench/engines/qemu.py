"""The two engines that boot an x86 kernel in QEMU. They differ only in their flags."""

import functools
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench.engines import vm
from kbench.engines.base import Boot, Launch, Parallelism
from kbench.engines.sandbox import View
from kbench.engines.sealed import SavedMachine
from kbench.errors import LabError
from kbench.host import cpus, packages, paths, process
from kbench.host.packages import QEMU
from kbench.kernel.spec import Spec

_BARE = (QEMU, "-nodefaults", "-display", "none", "-no-reboot")
_MACHINE = (*_BARE, "-machine", "q35")
_CONSOLE = ("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console")
_FIXED_DATE = ("-rtc", "base=2020-01-01,clock=vm")
_KVM_DEVICE = Path("/dev/kvm")
_PROBE_LIMIT_S, _EMULATED_PROBE_LIMIT_S = 10, 120
# With one CPU an SMP kernel would strip its own lock prefixes, but for noreplace-smp.
_KERNEL_ARGS = ["console=ttyS0", "panic=-1", "noreplace-smp", "nokaslr"]
_MOST_READERS = 16
_9P = "-t 9p -o version=9p2000.L,trans=virtio,msize=524288"


def _share(tag: str, folder: Path, *options: str) -> list[str]:
    device = ["local", f"id={tag}", f"path={folder}", "security_model=none", "multidevs=remap"]
    return [
        *("-fsdev", ",".join([*device, *options])),
        *("-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"),
    ]


@functools.cache
def _has_9p() -> bool:
    try:
        return "virtio-9p-pci" in process.output([QEMU, "-device", "help"])
    except subprocess.CalledProcessError as error:
        remedy = "Install QEMU again, or use --engine uml."
        raise LabError(f"{QEMU} fails to list its devices", remedy, error.stderr) from error


@functools.cache
def _version() -> str:
    return process.output([QEMU, "--version"])


def _seeded(boot: Boot) -> list[str]:
    """Return the options that give an emulated lab the same random numbers and date each time."""
    return ["-seed", str(boot.seed), *_FIXED_DATE] if boot.seed else []


class _Qemu(vm.VirtualMachine):
    arch = "x86_64"
    halt, default_cpus, most_cpus = "reboot", 64, 255  # more would need an IOMMU
    qemu_args: tuple[str, ...]
    kernel_args: tuple[str, ...] = ()
    devices: tuple[Path, ...] = ()

    def check(self) -> None:
        super().check()
        if not _has_9p():
            cause = "this QEMU has no 9p, through which a lab reads this machine's files"
            raise LabError(cause, "Use --engine uml, or another build of QEMU.")

    def version(self) -> str:
        return _version()

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[Launch]:
        # Only a user at a terminal changes files while a lab runs.
        cache = "none" if boot.interactive else "loose"
        initramfs = self.initramfs(boot, f"{_9P},ro,access=any,cache={cache} root", f"{_9P} lab")
        args = [*_KERNEL_ARGS, *vm.KERNEL_ARGS, *self.kernel_args, boot.kernel.append]
        command = [
            *_MACHINE,
            *("-name", "kbench,debug-threads=on", "-m", f"{boot.memory_mib}M"),
            # A kernel without ACPI reads the firmware's MP table, which lists one CPU a socket.
            *("-smp", f"{boot.cpus},sockets={boot.cpus}"),
            *_share("root", Path("/"), "readonly=on"),
            *_share("lab", boot.folder),
            *_CONSOLE,
            *_seeded(boot),
            *("-kernel", str(boot.kernel.image), "-initrd", str(initramfs)),
            *("-append", " ".join(args), *self.qemu_args),
            *(word for plugin in boot.plugins for word in ("-plugin", plugin)),
        ]
        yield Launch(command, View(devices=self.devices))

    def settle(self, boot: Boot, pid: int) -> bool:
        """Pin each virtual CPU's thread to a CPU of its own. Return whether all are pinned."""
        pinned = 0
        with suppress(OSError):  # it may have ended
            for task in Path(f"/proc/{pid}/task").iterdir() if boot.pinned_to else ():
                if match := re.match(r"CPU (\d+)/", (task / "comm").read_text()):
                    os.sched_setaffinity(int(task.name), [boot.pinned_to[int(match[1])]])
                    pinned += 1
        return pinned == len(boot.pinned_to)


class Icount(_Qemu):
    name = "icount"
    timed = False
    blind_to = "caches, the cost of atomics, and speculation"
    # One fixed CPU, the articles' Haswell, so that the kernel patches itself the same way
    # (retpolines, PTI) on every machine.
    qemu_args = ("-icount", "shift=0,sleep=off", "-cpu", "Haswell-noTSX,check=off")
    kernel_args = (
        # Calibrating the local APIC's timer is a busy loop that takes ten seconds to emulate.
        *("nolapic_timer", "no_timer_check", "tsc=reliable"),
        # This mitigation adds a jump to each return in the lower half of a cache line, so
        # any patch that moved code would change the count of functions it never touched.
        "indirect_target_selection=off",
        # RCU then frees in a thread of its own, and not in whichever one a tick falls into.
        "rcutree.use_softirq=0",
    )

    def run(self, boot: Boot, poll: Callable[[], None] = lambda: None) -> int:
        if not boot.sealed_job:
            return super().run(boot, poll)
        qemu = [*_BARE, *_CONSOLE, *_FIXED_DATE, *self.qemu_args]
        kernel_args = [*_KERNEL_ARGS, *vm.KERNEL_ARGS, *self.kernel_args]
        machine = SavedMachine(boot, qemu, kernel_args, self.version())
        machine.save(lambda boot, launcher: self.supervise(boot, launcher, poll))
        return self.supervise(boot, machine.restoring(), poll)

    def parallelism(self, specs: Sequence[Spec], cpu: int | None = None) -> Parallelism:
        readers = min(_MOST_READERS, *map(self._built_for, specs))
        return Parallelism(1, "icount's CPUs take turns", "Use --engine kvm, host or uml.", readers)

    def refuses_plugin(self, plugin: Callable[[Path], str]) -> str:
        command = [
            QEMU,
            "-machine",
            "none",
            "-accel",
            "tcg",
            "-display",
            "none",
            "-monitor",
            "stdio",
        ]
        with paths.scratch() as folder:
            try:
                process.output([*command, "-plugin", plugin(folder)], b"quit\n")
            except subprocess.CalledProcessError as error:
                return f"this QEMU does not load kbench's plugin ({' '.join(error.stderr.split())})"
        return ""


@functools.cache
def runs_a_guest(qemu_args: tuple[str, ...]) -> bool:
    """Boot the firmware alone in a lab's machine: it finds no disk and resets, which ends QEMU."""
    command = [*_MACHINE, *qemu_args, "-boot", "reboot-timeout=0"]
    deadline = time.monotonic() + (_EMULATED_PROBE_LIMIT_S if cpus.emulated() else _PROBE_LIMIT_S)
    with process.group(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as qemu:
        return process.wait(qemu, lambda: time.monotonic() < deadline) == 0


def check_kvm_device(device: Path) -> None:
    if not device.exists():
        raise LabError(f"there is no {device}", "sudo modprobe kvm_intel (or kvm_amd)")
    if not os.access(device, os.R_OK | os.W_OK):
        remedy = 'sudo usermod -aG kvm "$USER", then log in again'
        raise LabError(f"{device} is closed to this user", remedy)


class Kvm(_Qemu):
    name = "kvm"
    # Memory that the host has yet to give would cost a fault in the middle of a measurement.
    qemu_args = ("-accel", "kvm", "-cpu", "host", "-mem-prealloc")
    preallocates = True
    devices = (_KVM_DEVICE,)
    # A lab is stopped while others take their turns, which these watchdogs would take for a hang.
    kernel_args = ("nowatchdog", "tsc=nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1")

    def check(self) -> None:
        # /dev/kvm can open where no guest runs, so it proves nothing alone.
        if not packages.unsupported():
            if not cpus.flags() & {"vmx", "svm"}:
                remedy = "Turn on VT-x or AMD-V in the firmware, or nesting in the hypervisor."
                raise LabError("the CPU shows no hardware virtualisation (vmx or svm)", remedy)
            check_kvm_device(_KVM_DEVICE)
        super().check()
        if not runs_a_guest(self.qemu_args):
            raise LabError(
                f"a test guest did not run under KVM, with {' '.join(self.qemu_args)}",
                "Stop any other hypervisor, or use --engine uml.",
            )
