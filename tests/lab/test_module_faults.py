"""Checks of the module that could pass by being blind, each beside a fault that it must see."""

import pytest

import planted
from kbench.engines import shell
from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from running import first_job, in_steps, measured, steps

pytestmark = pytest.mark.build_tree

# The kernel moves a dst that outlives its link to another link, so only its slab shows it.
DSTS = r"""
dsts() {
    for round in 1 2 3; do echo 1 >$K/ipv4/reset; done
    for cache in rtable ip6_dst_cache; do echo 1 >/sys/kernel/slab/$cache/shrink; done
    awk '/^(rtable|ip6_dst_cache) / { print $1, $2 }' /proc/slabinfo
}
echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
for n in 1 2 3 4; do ip link set out$n down; done
ip link add entry up type kbench; ip link set lo up
step before; dsts
ip link add eth0 up type kbench; ip route add 10.0.0.0/8 dev eth0; ip route add 2001::/16 dev eth0
for host in 10.0.0.1 2001::1; do ip neigh add $host dev eth0 lladdr 02:00:00:00:00:01; done
ip address add 192.0.2.9/32 dev eth0; ip address add 2002::9/128 dev eth0 nodad; sleep 0.1
step runs
for family in ipv4 ipv6; do
    cd $K/$family
    for function in $(grep -v chain functions); do
        echo 1 >reset; echo 10 >count; echo $function >function
        case $family$function in
        ipv4tcp*|ipv4udp_receive) echo 192.0.2.9;; ipv6tcp*|ipv6udp_receive) echo 2002::9;;
        ipv4*) echo 10.0.0.1;; *) echo 2001::1;;
        esac >destinations
        case $function in *input*|*receive*) echo entry >iif;; esac
        case $family$function in *noref|ipv4*receive*) echo 192.0.2.1 >src;; esac
        case $family$function in ipv6*receive*) echo 3000::1 >src;; esac
        grep hits= run
    done
done
ip link delete eth0
step after; dsts
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """It leaks a dst in each family. It warns as it loads, and again during a measurement."""
    kernel = Build(Spec(), "um").kernel(with_headers=True)
    reset = "\tkb_destinations_forget(family);\n\tkb_result_publish"
    return planted.in_module(
        kernel,
        tmp_path_factory.mktemp("faulty"),
        ("ipv4.c", "\tanswer_with(answer, rt);\n\tip_rt_put(rt);", "\tanswer_with(answer, rt);"),
        ("ipv6.c", "entry);\n\tdst_release(entry);\n}", "entry);\n}"),
        ("settings.c", reset, f"\tstatic int n;\n\tWARN_ON(n++ % 9 == 0 && n < 11);\n{reset}"),
    )


def _leaked(kernel, capfd):
    assert shell.run(Uml(), kernel, ["bash", "-c", in_steps(DSTS)], 256) == 0
    out = steps(capfd.readouterr().out)
    assert out["runs"].split() == ["hits=1"] * 20
    before, after = (dict(map(str.split, out[n].splitlines())) for n in ("before", "after"))
    return {cache for cache in before if int(after[cache]) > int(before[cache])}


def test_no_function_leaks_a_dst(uml, capfd):
    assert _leaked(uml, capfd) == set()


def test_a_leaked_dst_would_be_seen(faulty, capfd):
    assert _leaked(faulty, capfd) == {"rtable", "ip6_dst_cache"}


def test_a_warning_fails_the_point_though_the_kernel_had_warned_before(faulty, tmp_path):
    job = first_job(tmp_path, 'family = "ipv4"\nsizes = 10\nsamples = 100', Uml())
    with pytest.raises(LabError, match=r"logged a warning.*WARNING: .* kb_settings_reset"):
        measured(job, faulty)
