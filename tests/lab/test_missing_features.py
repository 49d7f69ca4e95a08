"""What kbench does with a kernel that lacks something.

No old kernel can be built here, so today's is given a module that reports such lacks.
"""

import re
import shutil

import pytest

import planted
from kbench.engines.qemu import Icount
from kbench.kernel import kconfig
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.run import plan
from kbench.workloads import registry
from kbench_plot import steps
from running import ROOT, first_job, kbench, lab, measured

LACKS = ("objects", "counts", "bare_links", "bare_lookups")


@pytest.fixture(scope="module")
def today():
    return Build(Spec(), "x86_64").kernel(with_headers=True)


@pytest.fixture(scope="module")
def lacking(today, tmp_path_factory):
    lines = "".join(f'\t"{name}=it has no {name}",\n' for name in LACKS)
    edit = ("compat/lacks.c", "\tNULL\n", f"{lines}\tNULL\n")
    return planted.in_module(today, tmp_path_factory.mktemp("lacking"), edit)


def test_the_probes_find_that_todays_kernel_lacks_nothing(uml):
    assert lab("step lacks; cat $K/ipv4/lacks $K/ipv6/unavailable; echo end")["lacks"] == "end\n"


def test_the_module_knows_every_need_of_a_point(tmp_path):
    known = set(re.findall(r'^\t"(\w+)=', (ROOT / "kbench_mod/compat/lacks.c").read_text(), re.M))
    workloads = [
        w for point in plan.plan(plan.Options(), "full").points for w in registry.of(point)
    ]
    needs = {need for workload in workloads for need, needed in workload.needs.items() if needed}
    known |= {function.name for function in registry.FUNCTIONS}
    assert {"objects", "packets", "l3mdev"} <= needs <= known


@pytest.mark.build_tree
def test_a_point_that_the_kernel_cannot_have_is_unavailable(lacking, tmp_path):
    job = first_job(tmp_path, 'family = "ipv4"\nsizes = 10\nobjects = true', Icount())
    values = {one.metric: (one.value, one.reason) for one in measured(job, lacking).values}
    assert values["lookup"] == values["insert_instructions"] == (None, "it has no objects")


@pytest.mark.build_tree
def test_lookups_are_counted_where_operations_are_not(lacking, tmp_path):
    """Its links get an address too, whose route must not stay in the tree."""
    record = measured(first_job(tmp_path, 'family = "ipv6"\nsizes = 1', Icount()), lacking)
    values = {one.metric: one for one in record.values}
    assert (values["nodes"].value, values["lookup"].value > 100) == (1, True)
    assert values["delete_instructions"].reason == "it has no counts"


@pytest.mark.build_tree
def test_doctor_names_the_options_that_a_built_kernel_lacks(today, tmp_path):
    for name in ("include/config/auto.conf", "include/config/kernel.release"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(today.headers / name, tmp_path / name)
    for name in ("arch/x86/boot/bzImage", "scripts/mod/modpost"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    config = tmp_path / "include/config/auto.conf"
    config.write_text(re.sub(r"CONFIG_(9P_FS|DUMMY|IPV6_SUBTREES)=y\n", "", config.read_text()))
    printed = kbench("doctor", f"built:{tmp_path}", status=3).stdout
    assert "lacks: CONFIG_DUMMY=y, CONFIG_9P_FS=y\n" in printed
    assert "also has CONFIG_IPV6_SUBTREES=y." in printed


@pytest.mark.build_tree
def test_an_option_that_an_old_source_does_not_have_is_not_asked_of_it(today, tmp_path):
    options = kconfig.read(today.config)
    del options["CONFIG_MULTIUSER"], options["CONFIG_DUMMY"]
    (tmp_path / "Kconfig").write_text("config DUMMY\n")
    assert kconfig.lacking(options, "x86_64", (), tmp_path) == ["CONFIG_DUMMY=y"]


def test_a_history_of_the_articles_suite_has_their_method_at_their_sizes():
    points = plan.plan(plan.Options(suite="articles", like="history"), "history").points
    assert [(p.size, p.patterns[0].name) for p in points] == [(500_000, "scan")] * 2 + [
        (40_000, "scan")
    ] * 3


def test_a_step_is_named_between_the_two_releases_that_it_parts():
    def named(*releases):
        return [step.release for step in steps.between("ipv4", *releases)]

    assert named("3.18.140", "4.1.15") == ["4.0", "4.1"]
    assert named("4.1.15", "6.12.122") == []
