"""A sealed lab: a counted one that sees none of this machine's files, and so repeats exactly.

A kernel boots once, as far as the lab's program, and QEMU saves that machine. Every point then
starts from it, and draws its random numbers from its own seed. Files go in and out through memory
that QEMU shares with kbench, so the lab never waits for this machine.
"""

import json
import mmap
import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from kbench import mailbox
from kbench.engines import sealed_files, vm
from kbench.engines.base import Boot, Launch
from kbench.engines.sandbox import View
from kbench.host import paths
from kbench.protocol import ADDRESSES, BOOTED, STATUS, SYMBOLS

_MEMORY, _STATE, _CONSOLE = "memory", "state", "console.log"
_LEAST_MIB = 1024
# The kernel's image and its initramfs lie below 4 GiB, and it allocates from the zone above. So a
# patch that makes the image larger changes neither the page allocator's work nor any address.
_MACHINE = "pc,acpi=off,smm=off,i8042=off,max-ram-below-4g=192M"
_MAILBOX_SLOT = 2
_SHARE_MEMORY = {
    "execute": "migrate-set-capabilities",
    "arguments": {
        "capabilities": [
            {"capability": name, "state": True} for name in ("x-ignore-shared", "events")
        ]
    },
}
# QEMU announces a restored machine to the network five times, by this machine's clock. Each of
# those timers would end a CPU's turn at a chance instruction, and let another CPU run.
_ANNOUNCE_NOTHING = {"execute": "migrate-set-parameters", "arguments": {"announce-rounds": 0}}
_KERNEL_ARGS = (
    # The tick stays periodic, so that each halt of the CPU is one jiffy to the plugin.
    *("nohz=off", "highres=off", "iommu=off", "swiotlb=noforce", "initramfs_async=0"),
    "realtime_init=1",  # see kernel/configs/repeatable.h
    "pti=off",  # which no figure includes, and which has QEMU flush its TLB in each system call
    "deferred_probe_timeout=0",  # or that work would fall into some operation, ten seconds on
    *("reboot=t", "tsc_early_khz=1000000", "8250.nr_uarts=1", "acpi=off"),
    "pci=resource_alignment=pci:1b36:0011",  # or the bell would not start a page
)


def _memory_mib(boot: Boot) -> int:
    """Round up, so that most points share a machine, and leave room for the job's files."""
    return max(_LEAST_MIB, 1 << (boot.memory_mib * 3 // 2 - 1).bit_length())


class _Monitor(ExitStack):
    """QEMU's monitor, over two FIFOs in the lab's folder. Commands may be sent before it starts."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / "monitor"
        self._to_qemu, self._from_qemu = self._fifo("in"), self._fifo("out")
        self._heard = b""
        self.send({"execute": "qmp_capabilities"})
        self.send(_SHARE_MEMORY)

    def _fifo(self, end: str) -> int:
        os.mkfifo(path := self.path.with_suffix(f".{end}"))
        self.callback(path.unlink)
        self.callback(os.close, fd := os.open(path, os.O_RDWR | os.O_NONBLOCK))
        return fd

    def send(self, command: object) -> None:
        os.write(self._to_qemu, json.dumps(command).encode() + b"\n")

    def has_said(self, word: bytes) -> bool:
        """Return whether QEMU has said this since the last time that it did."""
        with suppress(BlockingIOError):
            self._heard += os.read(self._from_qemu, 1 << 16)
        if found := word in self._heard:
            self._heard = self._heard.partition(word)[2]
        return found


@contextmanager
def _shared_memory(boot: Boot) -> Iterator[tuple[Path, mmap.mmap]]:
    with (path := boot.folder / "mailbox").open("w+b") as file:
        try:
            file.truncate(_memory_mib(boot) << 18)
            with mmap.mmap(file.fileno(), 0) as memory:
                yield path, memory
        finally:
            path.unlink()


class SavedMachine:
    """The saved machine that a boot starts from. `qemu` is the engine's part of the command."""

    def __init__(
        self, boot: Boot, qemu: Sequence[str], kernel_args: Sequence[str], version: str
    ) -> None:
        self._boot, self._qemu = boot, qemu
        self._append = " ".join([*kernel_args, *_KERNEL_ARGS, boot.kernel.append])
        inputs = [boot.kernel.key, sealed_files.identity(), version, self._append, *qemu]
        size = f"{_memory_mib(boot)} {boot.cpus}"
        name = paths.digest(
            *inputs, size, boot.kernel.module.read_bytes(), Path(__file__).read_bytes()
        )
        self.folder = paths.cache("machines", name)

    def _command(self, memory: str, mailbox_file: Path, monitor: Path, on_bell: str) -> list[str]:
        mib, cpus = _memory_mib(self._boot), self._boot.cpus
        return [
            *self._qemu,
            *("-machine", f"{_MACHINE},memory-backend=ram", "-bios", "qboot.rom"),
            *("-m", f"{mib}M", "-smp", f"{cpus},sockets={cpus}"),
            *("-object", f"memory-backend-file,id=ram,size={mib}M,mem-path={memory}"),
            *(
                "-object",
                f"memory-backend-file,id=box,size={mib // 4}M,mem-path={mailbox_file},share=on",
            ),
            *(
                "-device",
                f"ivshmem-plain,memdev=box,master=on,addr={_MAILBOX_SLOT}",
                "-device",
                "pvpanic-pci",
            ),
            *("-action", f"panic={on_bell}"),
            *("-chardev", f"pipe,id=monitor,path={monitor}", "-mon", "monitor,mode=control"),
            *("-kernel", str(self._boot.kernel.image), "-append", self._append),
        ]

    def _initramfs(self, folder: Path) -> Path:
        (root := folder / "root").mkdir()
        shutil.copyfile(self._boot.kernel.module, root / "kbench.ko")
        vm.pack(root, archive := folder / "initramfs.cpio")
        with archive.open("ab") as file, sealed_files.archive().open("rb") as rest:
            shutil.copyfileobj(rest, file)
        return archive

    def _symbols(self) -> str:
        """Return what /proc/kallsyms would, which is slow to read. The module is one symbol."""
        module, _ = _addresses(self._boot.folder / _CONSOLE)
        return f"{self._boot.kernel.addresses.read_text()}{module:x} t module [kbench]\n"

    @contextmanager
    def _saving(self, partial: Path) -> Iterator[Launch]:
        """Boot until the lab rings its bell, and then save the machine into `partial`."""
        boot = self._boot
        with _Monitor(boot.folder) as monitor, _shared_memory(boot) as (file, _):

            def attend() -> None:
                if not (partial / SYMBOLS).exists() and monitor.has_said(b"GUEST_PANICKED"):
                    (partial / SYMBOLS).write_text(self._symbols())
                    monitor.send(
                        {
                            "execute": "migrate",
                            "arguments": {"uri": f"exec:cat >{_quoted(partial / _STATE)}"},
                        }
                    )
                elif (partial / SYMBOLS).exists() and monitor.has_said(b'"completed"'):
                    (boot.folder / STATUS).write_text("0")
                    monitor.send({"execute": "quit"})

            ram = f"{_escaped(partial / _MEMORY)},share=on"
            command = self._command(ram, file, monitor.path, "pause")
            command += ["-seed", "1", "-initrd", str(self._initramfs(boot.folder))]
            command += [word for plugin in boot.plugins for word in ("-plugin", plugin)]
            yield Launch(command, View(folders=[partial]), attend, 0.02, has_quota=False)

    def save(self, run: Callable[[Boot, AbstractContextManager[Launch]], int]) -> None:
        """Make the machine, unless the cache has it. `run` is given a lab to see to its end."""
        paths.cache("locks").mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(paths.cache("locks", self.folder.name)):
            if not self.folder.exists():
                with paths.staged(self.folder) as partial:
                    partial.mkdir()
                    run(self._boot, self._saving(partial))
                    (self._boot.folder / STATUS).unlink()
                    _mark_running(partial / _STATE)
                    shutil.move(self._boot.folder / _CONSOLE, partial / _CONSOLE)
        os.utime(self.folder)  # when it was last used

    @contextmanager
    def restoring(self) -> Iterator[Launch]:
        boot = self._boot
        assert boot.sealed_job
        shutil.copyfile(self.folder / _CONSOLE, boot.folder / _CONSOLE)
        shutil.copyfile(self.folder / SYMBOLS, boot.folder / SYMBOLS)
        (boot.folder / BOOTED).touch()
        with _Monitor(boot.folder) as monitor, _shared_memory(boot) as (file, memory):
            inbox, outbox = mailbox.both(memory)
            for path in sorted(boot.sealed_job.iterdir()):
                inbox.put(path.name, path.read_bytes())

            def attend() -> None:
                for name, content in outbox.take():
                    (boot.folder / Path(name).name).write_bytes(content)

            for placing in _placing_mailbox(_addresses(self.folder / _CONSOLE)[1]):
                monitor.send(placing)
            monitor.send(_ANNOUNCE_NOTHING)
            monitor.send(
                {
                    "execute": "migrate-incoming",
                    "arguments": {"uri": f"exec:cat {_quoted(self.folder / _STATE)}"},
                }
            )
            ram = f"{_escaped(self.folder / _MEMORY)},share=off"
            command = self._command(ram, file, monitor.path, "shutdown")
            # Arming it later would have QEMU translate all the code a second time.
            command += [
                word for plugin in boot.plugins for word in ("-plugin", f"{plugin},armed=on")
            ]
            yield Launch(
                [*command, "-seed", str(boot.seed), "-incoming", "defer"],
                View(folders=[self.folder]),
                attend,
                has_quota=False,
            )


def _placing_mailbox(address: int) -> Iterator[object]:
    """Yield the commands that map the mailbox by PCI's registers, as the saved kernel had.

    QEMU restores no machine whose shared memory lies elsewhere than it did.
    """
    for register, value in ((0x18, address & 0xFFFF_FFFF), (0x1C, address >> 32), (0x04, 2)):
        for port, word in ((0xCF8, 1 << 31 | _MAILBOX_SLOT << 11 | register), (0xCFC, value)):
            line = f"o /w {port:#x} {word:#x}"
            yield {"execute": "human-monitor-command", "arguments": {"command-line": line}}


def _mark_running(state: Path) -> None:
    """The bell is QEMU's device for panics, and QEMU lets no machine go on after one."""
    stopped = b"guest-panicked"
    state.write_bytes(state.read_bytes().replace(stopped, b"running".ljust(len(stopped), b"\0")))


def _addresses(console: Path) -> list[int]:
    """Return those of the module and of the mailbox, which the lab printed before it was saved."""
    line = console.read_text(errors="replace").partition(ADDRESSES)[2].partition("\n")[0]
    return [int(word, 16) for word in line.split()]


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")
