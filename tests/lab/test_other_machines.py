"""Machines unlike this one: hybrid, large, with AMX, or in a container."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

import pytest
from msgspec.structs import replace

import invented
from kbench.engines import qemu, uml
from kbench.engines.base import Boot
from kbench.errors import InputError
from kbench.host import cpus
from kbench.kernel import sources, spec
from kbench.report.wording import captions
from kbench.run import limits, machine
from machines import ALDER_LAKE, SAPPHIRE_RAPIDS, pretend
from running import KBENCH, as_root_in_own_mounts, kbench


def test_a_containers_memory_limit_and_the_hosts_huge_pages_are_read(monkeypatch, tmp_path):
    pretend(monkeypatch, tmp_path, ALDER_LAKE)
    for name, text in {
        "proc/self/cgroup": "0::/ci/job",
        "sys/fs/cgroup/ci/memory.max": 1 << 30,
        "sys/fs/cgroup/ci/job/memory.max": "max",
        "sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (limits.memory_bytes(), machine.describe(0).huge_pages) == (512 << 20, "madvise")


def test_a_hybrid_cpu_gives_whole_performance_cores_first_and_no_other_type(monkeypatch, tmp_path):
    pretend(monkeypatch, tmp_path, ALDER_LAKE)
    assert cpus.for_lab(cpus.first(None)) == [*range(15, 0, -2), *range(14, -1, -2)]
    assert cpus.for_lab(cpus.first(17)) == [17, 23, 22, 21, 20, 19, 18, 16]
    limits = [qemu.Kvm().parallelism([spec.parse("")], cpu) for cpu in (None, 17)]
    assert [(one.cpus, one.limit.split()[-2]) for one in limits] == [
        (16, "performance"),
        (8, "efficiency"),
    ]
    manifest = replace(invented.run({"k": [[1]]}).manifest, machine=machine.describe(15))
    assert "i9-12900K (performance cores)" in captions.engine(manifest)


def test_a_large_machine_gives_no_second_thread_early_and_no_more_than_nr_cpus(
    monkeypatch, tmp_path
):
    pretend(monkeypatch, tmp_path, SAPPHIRE_RAPIDS)
    assert len({cpu % 56 for cpu in cpus.for_lab(cpus.first(None))[:56]}) == 56
    assert machine.describe(111).core_type is None

    def most(*texts):
        return qemu.Kvm().parallelism(list(map(spec.parse, texts)))

    assert (most("").cpus, most("").remedy) == (
        64,
        "Add CONFIG_SMP=y,CONFIG_NR_CPUS=112 to its SPEC.",
    )
    assert most("CONFIG_NR_CPUS=128").cpus == most("debian-image:6.12").cpus == 112
    assert most("", "CONFIG_NR_CPUS=8").cpus == 8
    assert most("CONFIG_SMP=n").cpus == 1


def test_with_amx_uml_takes_a_kernel_that_can_run(monkeypatch, tmp_path, own_cache, capsys):
    pretend(monkeypatch, tmp_path, SAPPHIRE_RAPIDS)
    uml._default_for_amx.cache_clear()
    assert sources.version(uml.Uml().default_source()) >= [6, 13]
    assert "cannot run on a CPU with AMX" in capsys.readouterr().err
    assert sources.version(qemu.Icount().default_source()) == [6, 12]
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/Makefile").write_text("VERSION = 6\nPATCHLEVEL = 9\n")
    for text in ("debian:6.12", "6.1.5", "v5.10", "/a/linux-6.12.tar.xz", f"{tmp_path}/tree"):
        with pytest.raises(InputError, match=r"before 6\.13 that fails on a CPU with AMX"):
            uml.Uml().locate(spec.parse(text))
    assert not own_cache.exists()


@pytest.mark.parametrize("options", ["noexec,size=4g", "size=64m"])
def test_uml_runs_beside_dockers_dev_shm(uml, options):
    mount = f"mount -t tmpfs -o {options} shm /dev/shm"
    done = as_root_in_own_mounts(f"{mount} && {KBENCH} shell --engine uml -- echo hello")
    assert done.stdout == "hello\n"


def test_a_lab_sees_all_of_tmp_while_another_program_deletes_files_there(x86):
    def come_and_go():
        while not done.is_set():
            with ExitStack() as brief:
                for _ in range(20):
                    brief.enter_context(NamedTemporaryFile(dir="/tmp"))

    done = threading.Event()
    with ExitStack() as stack:
        naming = {"dir": "/tmp", "prefix": "-kbench test\n"}
        kept = [stack.enter_context(NamedTemporaryFile(**naming)).name for _ in range(100)]
        churn = stack.enter_context(ThreadPoolExecutor()).submit(come_and_go)
        stack.callback(done.set)
        seen = kbench("shell", "--engine", "icount", "--", "stat", "-Lc%F", *kept).stdout
    churn.result()
    assert seen == "regular empty file\n" * 100


class _Uncounted(qemu.Icount):
    """One thread runs all its CPUs. With more, QEMU 7.2 may run code that is half patched."""

    qemu_args = ("-accel", "tcg,thread=single", "-cpu", "Haswell-noTSX,check=off")
    kernel_args = ("no_timer_check", "tsc=reliable")


class _Threaded(qemu.Icount):
    """A thread for each emulated CPU, as KVM has. For the reason above, the kernel starts one."""

    qemu_args = ("-accel", "tcg,thread=multi", "-cpu", "Haswell-noTSX,check=off")
    kernel_args = (*_Uncounted.kernel_args, "maxcpus=1")


def test_a_lab_of_24_cpus_sees_them_all(x86, tmp_path):
    boot = Boot(x86, tmp_path, ["sh", "-c", f"nproc >{tmp_path}/count"], 512, cpus=24)
    assert _Uncounted().run(boot) == 0
    assert (tmp_path / "count").read_text() == "24\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_each_virtual_cpus_thread_is_pinned_to_a_cpu_of_its_own(x86, tmp_path):
    lab_cpus, seen = cpus.for_lab(cpus.first(None))[:2], {}

    def look():
        if (tmp_path / "booted").exists() and not seen:
            for task in Path("/proc", (tmp_path / "pid").read_text().strip(), "task").iterdir():
                if found := re.match(r"CPU (\d)", (task / "comm").read_text()):
                    seen[int(found[1])] = os.sched_getaffinity(int(task.name))
            (tmp_path / "seen").touch()

    wait = ["sh", "-c", f"until [ -e {tmp_path}/seen ]; do sleep 0.1; done"]
    assert _Threaded().run(Boot(x86, tmp_path, wait, 256, lab_cpus, 2), look) == 0
    assert seen == {0: {lab_cpus[0]}, 1: {lab_cpus[1]}}


def test_this_machine_is_not_taken_for_an_emulator_and_an_emulator_is(x86, tmp_path):
    ask = "from kbench.host import cpus; raise SystemExit(10 + cpus.emulated())"
    python = str(Path(KBENCH).with_name("python"))
    path = f"PYTHONPATH={Path(cpus.__file__).parents[2]}"
    assert qemu.Icount().run(Boot(x86, tmp_path, ["env", path, python, "-S", "-c", ask], 256)) == 11
    assert not cpus.emulated()
