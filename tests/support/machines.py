"""/proc and /sys of machines that are not at hand, in the layout that Linux gives them."""

import os

from kbench.host import cpus

_COMMON = "fpu tsc sse2 avx2 constant_tsc nonstop_tsc"

# The model, further flags, each core's threads, and the CPUs under each hybrid PMU.
# tools/perf/Documentation/intel-hybrid.txt, in Linux, has the lists of this Alder Lake.
ALDER_LAKE = (
    "12th Gen Intel(R) Core(TM) i9-12900K",
    "vmx",
    [[n, n + 1] for n in range(0, 16, 2)] + [[n] for n in range(16, 24)],
    {"cpu_core": "0-15", "cpu_atom": "16-23"},
)
SAPPHIRE_RAPIDS = (
    "Intel(R) Xeon(R) Platinum 8480+",
    "amx_bf16 amx_tile amx_int8",
    [[n, n + 56] for n in range(56)],
    {},
)


def pretend(monkeypatch, folder, machine):
    model, flags, cores, types = machine
    numbers = sorted(cpu for core in cores for cpu in core)
    files = {f"sys/devices/{pmu}/cpus": text for pmu, text in types.items()}
    files["proc/cpuinfo"] = "\n".join(
        f"processor\t: {n}\nmodel\t\t: 151\nmodel name\t: {model}\nflags\t\t: {_COMMON} {flags}\n"
        for n in numbers
    )
    for core in cores:
        listed = ("-" if core[-1] - core[0] == 1 else ",").join(map(str, core))
        files |= {
            f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": listed for n in core
        }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    monkeypatch.setattr(cpus, "ROOT", folder)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(numbers))
