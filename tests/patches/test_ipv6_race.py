"""The race of docs/ipv6-race.md is real, and the page's patch ends it."""

import os
from dataclasses import replace

import pytest

import planted
from kbench.kernel import spec
from kbench.kernel.build import Build
from kbench.run.harness import Harness
from kbench.run.job import Job
from kbench.scenarios.catalogue import DEFAULT_SEED
from kbench.workloads import answers
from running import ROOT, EmulatedSmp, first_point, measured

pytestmark = [pytest.mark.timed, pytest.mark.build_tree, pytest.mark.slow]

BEFORE_THE_CHILDREN = ("net/ipv6/ip6_fib.c", "\t\tRCU_INIT_POINTER(ln->parent, in);\n")
DELAY = "\t\tfor (int i = 0; i < 200000; i++)\n\t\t\tbarrier();\n"
REMEDY = ROOT / "docs/steps/fib6-link-children-first.patch"


def _overlooked(folder, patches):
    folder.mkdir()
    kernel = Build(spec.parse(patches), "x86_64").kernel()
    point = first_point(folder, 'family = "ipv6"\nsizes = 1000\nchurn = 100_000', cpus=2)
    point = replace(point, settings={"count": 20_000, "batch": 1})
    record = measured(Job(point, DEFAULT_SEED, Harness(EmulatedSmp()), folder), kernel)
    (count,) = [one.value for one in record.values if one.metric == "lookup_overlooked"]
    print(f"{folder.name}: {count:,.0f} of {record.answers_checked:,}")
    return count


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_a_widened_window_spoils_answers_only_without_the_patch(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_ANSWERS_PER_OVERSIGHT", 1)
    widened = planted.patch(tmp_path / "widened.patch", (BEFORE_THE_CHILDREN, DELAY))
    assert _overlooked(tmp_path / "plain", widened) > 10
    assert _overlooked(tmp_path / "patched", f"patch={REMEDY},{widened}") == 0
