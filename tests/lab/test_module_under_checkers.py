"""The module under KASAN, lockdep and kmemleak, and proof that each would speak up."""

import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import planted
from kbench.engines import shell
from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.kernel import spec
from kbench.kernel.build import Build
from kbench.routes import patterns
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.scenarios.catalogue import DEFAULT_SEED
from running import ALARMS, ROOT, EmulatedSmp, first_point, in_steps, measured, steps

pytestmark = [pytest.mark.build_tree, pytest.mark.slow]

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
    script = f"step stress; {python} -S {ROOT}/tests/support/stress.py {operations}\n{VERDICTS}"
    assert shell.run(Uml(), kernel, ["bash", "-c", in_steps(script)], 2048) == 0
    return steps(capfd.readouterr().out)


def _assert_silent(out):
    assert out["leaks"] == ""
    assert out["lockdep"].split()[-1] == "1"
    assert not ALARMS.search(out["log"]), out["log"]


def test_packets_a_failover_and_namespaces_raise_no_alarm(kernel, tmp_path, monkeypatch):
    """The worker fails a point in which the kernel logs one."""
    # KASAN empties its quarantine only in an allocation that may sleep, which no packet's may.
    monkeypatch.setattr(patterns, "MIN_DESTINATIONS", 2000)
    text = (
        'sizes = 200\nsamples = 200\nfunction = ["packet", "bpf"]\npattern = ["random", "miss"]\n'
    )
    for number, keys in enumerate(['repair = "link_down"', "namespaces = 3"]):
        for family in ("ipv4", "ipv6"):
            (folder := tmp_path / f"{number}-{family}").mkdir()
            point = first_point(folder, f'{text}family = "{family}"\n{keys}')
            values = measured(Job(point, DEFAULT_SEED, Harness(Uml()), folder), kernel).values
            assert sum(one.metric == "packet" for one in values) == 4


def test_100_000_random_operations_leave_all_three_silent(kernel, capfd):
    out = _stress(kernel, 100_000, capfd)

    def total(name):
        return sum(map(int, re.findall(rf"{name}=(\d+)", out["stress"])))

    assert total("operations") == 100_000, out["stress"]
    assert total("measured") > 500
    assert total("namespaces") > 20
    assert "churning=True" in out["stress"]
    _assert_silent(out)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "step", "report"),
    [
        (
            "destinations.c",
            "\tif (settings->list.len) {",
            # A read, since a write would spoil the notes that KASAN keeps behind an object.
            "READ_ONCE(list->addrs[(list->len + KB_MAX_BATCH) * addr_len]);\n"
            "\tif (settings->list.len) {",
            "log",
            r"KASAN: slab-out-of-bounds(?s:.*)kb_measure",
        ),
        (
            "settings.c",
            "\tif (size >= sizeof(text))",
            # A mutex that nothing else holds, since a real sleep there can end in a panic.
            "static DEFINE_MUTEX(own);\n"
            "rcu_read_lock(); mutex_lock(&own); mutex_unlock(&own); rcu_read_unlock();\n"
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
    out = _stress(planted.in_module(kernel, tmp_path, (file, right, wrong)), 1000, capfd)
    assert re.search(report, out[step]), out[step][:3000]


class _CheckedSmp(EmulatedSmp):
    """With the checkers' verdicts after each boot."""

    verdicts = None

    def run(self, boot, poll):
        script = in_steps(f"{shlex.join(boot.command)} || exit\n{VERDICTS}")
        command = ["/bin/bash", "-c", f"exec >{boot.folder}/verdicts\n{script}"]
        status = super().run(replace(boot, command=command, memory_mib=2048), poll)
        self.verdicts = steps((boot.folder / "verdicts").read_text())
        return status


@pytest.fixture(scope="module")
def smp():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two CPUs")
    return Build(spec.parse(KERNEL), "x86_64").kernel(with_headers=True)


def _on_two_cpus(engine, kernel, folder, text):
    point = first_point(folder, f"sizes = 1000\n{text}", cpus=2)
    job = Job(
        replace(point, settings={"count": 20_000, "batch": 1}),
        DEFAULT_SEED,
        Harness(engine),
        folder,
    )
    return measured(job, kernel).values


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
@pytest.mark.parametrize(
    ("case", "metric"), [("churn = 100_000", "churn_rate"), ("readers = 2", "lookup_rate")]
)
def test_churn_and_cores_leave_all_three_silent_on_two_cpus(smp, tmp_path, family, case, metric):
    engine = _CheckedSmp()
    values = _on_two_cpus(engine, smp, tmp_path, f'family = "{family}"\nfunction = "all"\n{case}')
    rates = [one.value for one in values if one.metric == metric]
    assert len(rates) == 3
    assert min(rates) > 10
    _assert_silent(engine.verdicts)


def test_a_planted_fault_is_caught_on_two_cpus_too(smp, tmp_path):
    right = "\tkvfree(team);\n"
    wrong = f"{right}\terr = READ_ONCE(team->readers[0].error);\n"
    engine, faulty = _CheckedSmp(), planted.in_module(smp, tmp_path, ("readers.c", right, wrong))
    with pytest.raises(LabError, match="logged a warning"):
        _on_two_cpus(engine, faulty, tmp_path, 'family = "ipv4"\nreaders = 2')
    assert "KASAN: slab-use-after-free" in engine.verdicts["log"]
