"""The module under KASAN, lockdep and kmemleak, and proof that each would speak up."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kbench.engines import shell
from kbench.engines.uml import Uml
from kbench.kernel import spec
from kbench.kernel.build import Build
from kbench.measure import boots, machine, plan
from kbench.measure.job import Job
from support import ALARMS, ROOT, SMP, command, in_steps, steps

pytestmark = pytest.mark.slow

KERNEL = "CONFIG_KASAN=y,CONFIG_PROVE_LOCKING=y,CONFIG_DEBUG_KMEMLEAK=y"
# kmemleak reports an object once it is five seconds old, and unchanged over two scans.
VERDICTS = """
rmmod kbench; sleep 6
for scan in 1 2 3; do echo scan >/sys/kernel/debug/kmemleak; done
step leaks; cat /sys/kernel/debug/kmemleak
step lockdep; grep debug_locks /proc/lockdep_stats
"""


@pytest.fixture(scope="module")
def kernel():
    return Build(spec.parse(KERNEL), "um").kernel(with_headers=True)


def _stress(kernel, operations, capfd):
    """Each module gets a boot of its own: on UML, KASAN cries wolf at a module loaded second."""
    python = Path(sys.executable).resolve()
    script = f"step stress; {python} -S {ROOT}/tests/lab/stress.py {operations}\n{VERDICTS}"
    assert shell.run(Uml(), kernel, ["bash", "-c", in_steps(script)], 2048) == 0
    return steps(capfd.readouterr().out)


def _assert_silent(out):
    assert out["leaks"] == ""
    assert out["lockdep"].split()[-1] == "1"
    assert not ALARMS.search(out["log"]), out["log"]


def test_100_000_random_operations_leave_all_three_silent(kernel, capfd):
    out = _stress(kernel, 100_000, capfd)

    def total(name):
        return sum(map(int, re.findall(rf"{name}=(\d+)", out["stress"])))

    assert total("operations") == 100_000, out["stress"]
    assert total("measured") > 500
    assert total("namespaces") > 20
    assert "churning=True" in out["stress"]
    _assert_silent(out)


class _CheckedUml(Uml):
    """Adds the checkers' verdicts to each boot, and gives them the memory that they take."""

    verdicts = None

    def run(self, boot):
        script = in_steps(f"{shlex.join(boot.command)} || exit\n{VERDICTS}")
        command = ["/bin/bash", "-c", f"exec >{boot.folder}/verdicts\n{script}"]
        status = super().run(replace(boot, command=command, memory_mib=2048))
        self.verdicts = steps((boot.folder / "verdicts").read_text())
        return status


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize("case", ["churn = 100_000", "readers = 2"])
def test_churn_and_cores_leave_all_three_silent_on_two_cpus(tmp_path, family, case):
    smp, engine = spec.parse(f"{SMP},{KERNEL}"), _CheckedUml()
    text = f'family = "{family}"\nsizes = 1000\nfunction = "all"\n{case}'
    (tmp_path / "mine.toml").write_text(text)
    planned = plan.plan(plan.Options([f"{tmp_path}/mine.toml"]), "quick", engine.parallelism([smp]))
    point = replace(planned.points[0], settings={"count": 20_000, "batch": 1})
    job = Job(point, planned.seed, engine, tmp_path)
    record = boots.measure_point(job, engine, Build(smp, "um").kernel(), machine.lab_cpu(None))
    rates = [v["value"] for v in record["values"] if v["metric"] in ("churn_rate", "lookup_rate")]
    assert len(rates) >= 2
    assert min(rates) > 100
    _assert_silent(engine.verdicts)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "step", "report"),
    [
        (
            "destinations.c",
            "list->len + KB_MAX_BATCH, addr",
            "list->len + KB_MAX_BATCH - 1, addr",
            "log",
            r"KASAN: slab-out-of-bounds(?s:.*)kb_measure",
        ),
        (
            "settings.c",
            "\tif (size >= sizeof(text))",
            "rcu_read_lock(); mutex_lock(&kb_lock); mutex_unlock(&kb_lock); rcu_read_unlock();\n"
            "\tif (size >= sizeof(text))",
            "log",
            "Invalid wait context|suspicious RCU usage",
        ),
        ("measure.c", "	kfree(ticks);\n", "", "leaks", "unreferenced object .* .size 8192"),
    ],
    ids=["kasan", "lockdep", "kmemleak"],
)
def test_each_checker_catches_a_planted_fault(
    kernel, capfd, tmp_path, file, right, wrong, step, report
):
    source = shutil.copytree(
        ROOT / "kbench_mod", tmp_path / "source", ignore=shutil.ignore_patterns("*.*o")
    )
    text = (source / file).read_text()
    assert right in text
    (source / file).write_text(text.replace(right, wrong))
    command("make", "-j2", "-C", source, f"KDIR={kernel.headers}", env={"PATH": "/usr/bin:/bin"})
    out = _stress(replace(kernel, module=source / "kbench.ko"), 1000, capfd)
    assert re.search(report, out[step]), out[step][:3000]
