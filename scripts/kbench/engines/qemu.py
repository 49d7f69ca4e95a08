"""The two engines that boot an x86 kernel in QEMU. They differ only in their flags."""

import functools
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kbench import packages, process
from kbench.engines import guest
from kbench.engines.base import Boot, Parallelism
from kbench.errors import KernelError, LabError
from kbench.kernel import installed
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec

_KVM_DEVICE = Path("/dev/kvm")
_PROBE_LIMIT_S = 10
# With one CPU an SMP kernel would strip its own lock prefixes, but for noreplace-smp.
_KERNEL_ARGS = ["console=ttyS0", "panic=-1", "noreplace-smp", "nokaslr"]
_MOUNT = "-t 9p -o version=9p2000.L,trans=virtio,msize=524288 virtme.initmount0"


class _Qemu(guest.Guest):
    arch = "x86_64"
    virtme_args: tuple[str, ...]
    qemu_args: tuple[str, ...]
    kernel_args: tuple[str, ...] = ()

    def locate(self, spec: Spec) -> Build | installed.Installed:
        if release := installed.release_of(spec):
            installed.require_bootable(release)
            return installed.Installed(spec, release)
        return super().locate(spec)

    def _virtme_command(self, boot: Boot) -> list[str]:
        """Have virtme-ng make the initramfs, with any 9p modules, and QEMU's command line."""
        built_here = not boot.kernel.image.name.startswith("vmlinuz")
        args = [
            f"--kimg={boot.kernel.image}",
            f"--mods={'none' if built_here else 'use'}",
            f"--memory={boot.memory_mib}M",
            # A kernel without ACPI reads the firmware's MP table, which lists one CPU a socket.
            f"--cpus={boot.cpus},sockets={boot.cpus}",
            f"--rwdir={boot.folder}",
            f"--busybox={guest.busybox()}",
            f"--save-initramfs={boot.folder}/initramfs",
            *("--force-initramfs", "--force-9p", "--disable-microvm", "--disable-monitor"),
            *("--dry-run", "--show-command", *self.virtme_args),
        ]
        run = "import sys; from virtme.commands.run import main; sys.exit(main())"
        try:
            printed = process.output([sys.executable, "-c", run, *args])
        except subprocess.CalledProcessError as error:
            cause = f"virtme-ng cannot boot {boot.kernel.label}"
            raise KernelError(cause, "Its message is above.", error.stderr) from error
        return shlex.split(printed.splitlines()[-1])

    @contextmanager
    def launcher(self, boot: Boot) -> Iterator[list[str]]:
        command = self._virtme_command(boot)
        # virtme-ng's own init starts udev and other daemons, which would run beside the
        # measurement and add half a minute to an emulated boot. The lab's init replaces it.
        init = guest.write_init(boot, _MOUNT, "reboot")
        args = [*_KERNEL_ARGS, *guest.KERNEL_ARGS, *self.kernel_args, boot.kernel.append]
        command[command.index("-append") + 1] = " ".join([*args, f"init={init}"])
        # Its second console would reopen, and so empty, whatever standard error is.
        command = [word.replace("path=/proc/self/fd/2", "path=/dev/null") for word in command]
        yield [*command, "-no-reboot", *self.qemu_args]


class Icount(_Qemu):
    name = "icount"
    counts_instructions = True
    blind_to = "caches, the cost of atomics, and speculation"
    virtme_args = ("--disable-kvm",)
    # One fixed CPU, the articles' Haswell, so that the kernel patches itself the same way
    # (retpolines, PTI) on every machine.
    qemu_args = ("-icount", "shift=0,sleep=off", "-cpu", "Haswell-noTSX,check=off")
    kernel_args = (
        # Calibrating the local APIC's timer is a busy loop that takes ten seconds to emulate.
        *("nolapic_timer", "no_timer_check", "tsc=reliable"),
        # This mitigation adds a jump to each return in the lower half of a cache line, so
        # any patch that moved code would change the count of functions it never touched.
        "indirect_target_selection=off",
    )

    def parallelism(self, specs: Sequence[Spec]) -> Parallelism:
        return Parallelism(1, "icount's CPUs take turns", "Use --engine kvm, host or uml.")


@functools.cache
def runs_a_guest(accelerator: str) -> bool:
    """Boot the firmware alone: it finds no disk and resets, which ends QEMU."""
    command = ["qemu-system-x86_64", "-accel", accelerator, "-nodefaults", "-display", "none"]
    command += ["-no-reboot", "-boot", "reboot-timeout=0"]
    deadline = time.monotonic() + _PROBE_LIMIT_S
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
    virtme_args = ()
    qemu_args = ("-machine", "accel=kvm")  # virtme-ng would fall back to emulation

    def check(self) -> None:
        # /dev/kvm can open where no guest runs, so it proves nothing alone.
        if not packages.unsupported():
            if not packages.cpu_flags() & {"vmx", "svm"}:
                remedy = "Turn on VT-x or AMD-V in the firmware, or nesting in the hypervisor."
                raise LabError("the CPU shows no hardware virtualisation (vmx or svm)", remedy)
            check_kvm_device(_KVM_DEVICE)
        super().check()
        if not runs_a_guest("kvm"):
            raise LabError("a test guest did not run under KVM", "Stop any other hypervisor.")
