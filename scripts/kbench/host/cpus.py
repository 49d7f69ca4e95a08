"""This machine's CPUs: what they are, and which of them a lab gets."""

import ctypes
import functools
import mmap
import os
import re
from collections import Counter
from pathlib import Path

from kbench.errors import InputError

ROOT = Path("/")  # of /proc and /sys

# The kernel lists the CPUs of a hybrid Intel part under each type's performance counters.
_TYPES = {"cpu_core": "performance", "cpu_atom": "efficiency", "cpu_lowpower": "low-power"}
# push %rbx; mov $0x40000000, %eax; cpuid; mov %ebx, %eax; pop %rbx; ret
_HYPERVISOR_ID = bytes.fromhex("53 b800000040 0fa2 89d8 5b c3")


def info(key: str) -> str:
    match = re.search(rf"^{key}\s*: (.+)", (ROOT / "proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1].strip() if match else ""


def flags() -> set[str]:
    return set(info("flags").split())


def setting(name: str) -> str | None:
    """Return the text of a file in /sys/devices/system/cpu, or None if there is no such file."""
    path = ROOT / "sys/devices/system/cpu" / name
    return path.read_text().strip() if path.exists() else None


def _listed(text: str) -> set[int]:
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}


def core_type(cpu: int) -> str | None:
    """Return the CPU's core type on a hybrid processor, or None where all cores are alike."""
    files = ((name, ROOT / "sys/devices" / pmu / "cpus") for pmu, name in _TYPES.items())
    return next((name for name, f in files if f.exists() and cpu in _listed(f.read_text())), None)


def caches(cpu: int) -> dict[str, int]:
    """Return the size in bytes of the CPU's data cache at each level."""
    sizes = {}
    for size in sorted(ROOT.glob(f"sys/devices/system/cpu/cpu{cpu}/cache/index*/size")):
        kind, level = (size.with_name(name).read_text().strip() for name in ("type", "level"))
        if kind != "Instruction":
            sizes[f"L{level}"] = int(size.read_text().strip().removesuffix("K")) << 10
    return sizes


@functools.cache
def largest_cache_bytes() -> int:
    """Return the size of the largest cache of any CPU that kbench may use, or 0 if none is told."""
    return max((n for cpu in os.sched_getaffinity(0) for n in caches(cpu).values()), default=0)


def first(asked: int | None) -> int:
    """Return `asked`, or else the last of the fastest CPUs: IRQs and daemons favour the first."""
    allowed = os.sched_getaffinity(0)
    if asked is not None and asked not in allowed:
        raise InputError(f"CPU {asked} is not available", f"Use one of {sorted(allowed)}.")
    types = [*_TYPES.values(), None]
    return min(allowed, key=lambda n: (types.index(core_type(n)), -n)) if asked is None else asked


def for_lab(start: int) -> list[int]:
    """Return the CPUs that a lab may use, in the order that it takes them, from `start`.

    They are of one type, and no core gives a second thread while another is free.
    """
    alike = (cpu for cpu in os.sched_getaffinity(0) - {start} if core_type(cpu) == core_type(start))
    taken: Counter[str] = Counter()
    ranks = {}
    for cpu in [start, *sorted(alike, reverse=True)]:
        core = setting(f"cpu{cpu}/topology/thread_siblings_list") or str(cpu)
        ranks[cpu] = taken[core]
        taken[core] += 1
    return sorted(ranks, key=ranks.__getitem__)


def near(cpu: int) -> list[int]:
    """Return `cpu`, then a lab's CPUs that share its last-level cache, and so its memory."""
    lists = sorted(ROOT.glob(f"sys/devices/system/cpu/cpu{cpu}/cache/index*/shared_cpu_list"))
    sharing = _listed(lists[-1].read_text()) if lists else {cpu}
    return [other for other in for_lab(cpu) if other in sharing]


@functools.cache
def emulated() -> bool:
    """Return whether QEMU emulates this CPU. Only CPUID says so; a guest in it cannot tell."""
    if "hypervisor" not in flags():
        return False
    try:
        page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    except PermissionError:  # a security policy forbids it
        return False
    page.write(_HYPERVISOR_ID)
    call = ctypes.CFUNCTYPE(ctypes.c_uint32)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    return bool(call().to_bytes(4, "little") == b"TCGT")
