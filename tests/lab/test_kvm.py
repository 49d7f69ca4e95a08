"""The kvm engine, inside an emulated AMD machine. Its answers are real, and its times are not.

The machine runs on Debian 13's QEMU, because QEMU 7.2 often stops when two CPUs use its SVM.
"""

import json
import os
import shlex
import shutil
import sys

import pytest

from debian_qemu import debians_qemu
from kbench.engines.base import Boot
from kbench.engines.qemu import Icount
from kbench.host import paths
from kbench.kernel import apt, prebuilt, ready, spec
from running import KBENCH, kbench, rows

pytestmark = [
    pytest.mark.build_tree,
    pytest.mark.slow,
    pytest.mark.skipif(not apt.has_mirror(), reason="the emulated machine runs Debian's kernel"),
]

SCENARIO = """
sizes = 100
samples = 100
function = "all"
pattern = "trace:seen.txt"
routes = "table.txt"
[one]
[two]
readers = 2
"""
KEEP_A_VM = """
import fcntl, os, signal
fcntl.ioctl(os.open("/dev/kvm", os.O_RDWR), 0xAE01, 0)  # KVM_CREATE_VM
os.fork() or signal.pause()
"""


class _AmdMachine(Icount):
    qemu_args = ("-accel", "tcg,thread=multi", "-cpu", "max,vendor=AuthenticAMD,+svm,+npt")
    kernel_args = ("no_timer_check", "tsc=reliable", "mitigations=off", "maxcpus=1")


@pytest.fixture(scope="module")
def run(built_with_o, tmp_path_factory):
    folder, outer = tmp_path_factory.mktemp("amd"), spec.parse("debian-image:6.12")
    table = kbench("routes", "list", "levels", "--size", 100).stdout
    (folder / "table.txt").write_text(table)
    (folder / "seen.txt").write_text("".join(f"{n.partition('/')[0]}\n" for n in table.split()))
    (folder / "kvm.toml").write_text(SCENARIO)
    # Its module is built out here, where that takes seconds.
    inner = f"built:{built_with_o('x86_64')}"
    entry = Icount().locate(spec.parse(inner)).kernel().image.parent
    shutil.copytree(entry, folder / "cache/modules" / entry.name)

    loads = prebuilt.modules(ready.find(outer), ["kvm-amd"])
    script = f"""
        exec >{folder}/log 2>&1
        for module in {shlex.join(map(str, loads))}; do insmod $module; done
        # The first VM patches the scheduler, and an emulated second CPU may go on with the
        # half-patched code. So one is made, and kept, before that CPU starts.
        {sys.executable} -I -S -c {shlex.quote(KEEP_A_VM)}
        echo 1 >/sys/devices/system/cpu/cpu1/online; taskset -p 3 $$
        mount -t tmpfs tmpfs /run; cp -r {folder}/cache /run
        export KBENCH_CACHE=/run/cache TMPDIR=/run KBENCH_TIMEOUT=1800 HOME=/run
        export PYTHONPATH={paths.PACKAGE.parent} PATH={shlex.quote(os.environ["PATH"])}
        cd {folder}; {KBENCH} run kvm.toml --kernel {inner} -o /run/run; status=$?
        cp -r /run/run {folder}; exit $status
    """
    boot = Boot(Icount().locate(outer).kernel(), folder, ["bash", "-c", script], 4096, cpus=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", debians_qemu("trixie", tmp_path_factory.mktemp("qemu")))
        assert _AmdMachine().run(boot) == 0, (folder / "log").read_text()
    return folder


def test_auto_takes_kvm_and_every_answer_is_right_with_one_cpu_and_with_two(run):
    assert "Engine: kvm (a test guest ran under KVM)" in (run / "log").read_text()
    points = list(map(json.loads, (run / "run/points.jsonl").read_text().splitlines()))
    assert sorted((point["params"], point["family"]) for point in points) == [
        (params, family) for params in ("", "readers=2") for family in ("ipv4", "ipv6")
    ]
    assert all(point["answers_checked"] > 350 for point in points)


def test_no_emulated_time_is_stored(run):
    found = rows(run / "run")
    assert {row["unit"] for row in found if row["value"]} == {"count", "bytes"}
    assert len([row for row in found if row["metric"] == "lookup"]) == 12
    assert "CPU is emulated, so no time is real" in kbench("show", run / "run").stderr
