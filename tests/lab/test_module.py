"""The module by hand, in a real kernel. One lab runs every step; each test reads its own."""

import re

import numpy as np
import pytest

from kbench.linux import procfs
from kbench.workloads.registry import FUNCTIONS
from running import ALARMS, ROOT, figures, lab

STEPS = r"""
try() { "$@"; echo "status=$?"; }
put() { echo "$2" >"$K/$1"; }
fresh() { put ipv4/reset; put ipv6/reset; put ipv4/count 2000; put ipv6/count 2000; }

step levels4; cat $K/ipv4/levels; step levels6; cat $K/ipv6/levels
fresh
step no-route; try cat $K/ipv4/run; try cat $K/ipv4/samples
step no-route6; try cat $K/ipv6/run

step article
ip address add 203.0.113.2/31 dev out1; ip address add 203.0.113.4/31 dev out2
ip address add 203.0.113.6/31 dev out3; ip address add 203.0.113.8/31 dev out4
ip route add default via 203.0.113.5 table 100
ip route add 192.0.2.0/25 table 100 nexthop via 203.0.113.7 nexthop via 203.0.113.9
for host in 47 48 49 50; do ip route add 192.0.2.$host via 203.0.113.3 table 100; done
cat /proc/net/fib_triestat

ip route add 10.0.0.0/25 dev out1
ip route add blackhole 10.0.0.128/26
ip route add 2001:db8::/64 dev out1
put ipv4/dst_start 10.0.0.0; put ipv4/dst_end 10.0.0.255
step half-hit; cat $K/ipv4/run
step samples; cat $K/ipv4/samples
step histogram; cat $K/ipv4/histogram
step misses; put ipv4/time_misses 1; cat $K/ipv4/run; put ipv4/time_misses 0
step odd-count; put ipv4/count 7; put ipv4/batch 3; cat $K/ipv4/run
step odd-samples; cat $K/ipv4/samples
step one-address; put ipv4/dst_end 10.0.0.0; cat $K/ipv4/run
step reversed; put ipv4/dst_start 10.0.0.9; try cat $K/ipv4/run

fresh
put ipv6/dst_start 2001:db8::ffff:ffff:ffff:fff0; put ipv6/dst_end 2001:db8:0:1::7
step boundary; cat $K/ipv6/run
put ipv6/dst_start 2001:db8::8000:0:0:0; put ipv6/dst_end 2001:db8:0:1:8000::
step wide-boundary; cat $K/ipv6/run
put ipv6/dst_start ::; put ipv6/dst_end ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff
step everything; cat $K/ipv6/run

printf '10.0.0.1\r\n\n10.0.0.2, 11.0.0.1\n10.0.0.3' >$K/ipv4/destinations
step list; cat $K/ipv4/run
step bad-list; printf '10.0.0.1\n10.0.0.300' >$K/ipv4/destinations; try cat $K/ipv4/run
step bad-settings
for setting in count=0 count=1000001 count=-1 batch=1025 warmup=101 src=::1 dst_end=1.2.3 \
        function=nonsense iif=a/b iif=a-name-that-is-too-long; do
    try put "ipv4/${setting%=*}" "${setting#*=}"
done
echo "count=$(cat $K/ipv4/count)"

fresh; put ipv4/destinations 192.0.2.49
step iif6; put ipv6/iif out1; cat $K/ipv6/run
step no-link; put ipv4/iif nowhere; try cat $K/ipv4/run; put ipv4/iif ''
ip rule add fwmark 7 table 100; ip rule add from 198.51.100.1 table 100
ip rule add iif out2 table 100
step no-rule; cat $K/ipv4/run
step mark; put ipv4/mark 0x7; cat $K/ipv4/run; put ipv4/mark 0
step src; put ipv4/src 198.51.100.1; cat $K/ipv4/run; put ipv4/src 0.0.0.0
step iif; put ipv4/iif out2; cat $K/ipv4/run
step oif; put ipv4/oif out1; cat $K/ipv4/run; od -An -tu1 -w18 $K/ipv4/answers
step other-oif; put ipv4/oif out2; cat $K/ipv4/run >/dev/null; od -An -tu1 -w18 $K/ipv4/answers

fresh; put ipv4/destinations 192.0.2.1; put ipv4/mark 7; put ipv4/function ip_route_input_noref
step no-iif; try cat $K/ipv4/run; put ipv4/iif out1
step no-src; try cat $K/ipv4/run; put ipv4/src 198.51.100.9
step no-forwarding; try cat $K/ipv4/run; echo 1 >/proc/sys/net/ipv4/ip_forward
step forwarded; cat $K/ipv4/run
step one-reader; put ipv4/readers 1; cat $K/ipv4/run
step too-many-readers; put ipv4/readers 2; try cat $K/ipv4/run; put ipv4/readers 1
put ipv4/count 1000000; put ipv4/batch 1024
step reader-killed; cat $K/ipv4/run & sleep 0.2; kill $!; try wait $!; cat /proc/[0-9]*/comm
ip link add brief up type dummy; put ipv4/iif brief
step link-goes; cat $K/ipv4/run & sleep 0.2; timeout 5 ip link delete brief; wait

fresh; put ipv4/destinations 10.0.0.1; put ipv6/destinations 2001:db8::1
step namespace; unshare --net cat $K/ipv4/run
step tree
unshare --net sh -c "ip link add eth0 up type dummy; ip -6 route flush dev eth0
    for prefix in 2001:db8::/32 2001:db8::/48 2001:db8:1::/48
    do ip route add \$prefix dev eth0; done
    cat $K/ipv6/tree"

put ipv4/count 300000; put ipv4/batch 256
step two-readers; cat $K/ipv4/run >/tmp/a & cat $K/ipv4/run >/tmp/b; wait; cat /tmp/a /tmp/b
step vanishing
exec 3<$K/ipv4/run; cat <&3 & sleep 0.2; ip route del 10.0.0.0/25; wait; exec 3<&-
ip route add 10.0.0.0/25 dev out1
put ipv4/count 1000000; put ipv4/batch 1024; put ipv4/warmup 100
step rmmod; exec 3<$K/ipv4/run; cat <&3 & exec 3<&-; sleep 0.2; try rmmod kbench
step killed; kill $!; try wait $!
step released; cat $K/ipv6/run >/dev/null; try rmmod kbench
"""


@pytest.fixture(scope="module")
def out(uml):
    by_hand = re.search(r"### By hand.*?```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    # The lab has the module built already, and test_c_style.py builds it with make.
    by_hand = by_hand.replace("make module", "").replace("kbench_mod/kbench.ko", "$KBENCH_MODULE")
    return lab(f'step readme; rmmod kbench; sudo() {{ "$@"; }}\n{by_hand}\n{STEPS}')


def test_the_readmes_by_hand_path_gives_a_figure(out):
    found = figures(out["readme"])
    assert (found["unit"], found["samples"], found["function"]) == ("ns", "100000", "fib_lookup")
    assert 0 < float(found["p5"]) <= float(found["median"]) <= float(found["p95"])
    assert int(found["batch"]) >= int(found["tsc_step"])


@pytest.mark.parametrize("version", "46")
def test_the_instrument_declares_the_functions_that_the_module_has(out, version):
    declared = {f.name: f.level for f in FUNCTIONS if f.family in ("", f"ipv{version}")}
    del declared["bpf_fib_lookup"]
    assert figures(out[f"levels{version}"]) == declared


def test_the_log_is_clean(out):
    assert "address 2 refused" in out["log"]  # so this is the log
    assert not ALARMS.search(out["log"]), out["log"]


def test_the_ipv4_articles_example_has_its_statistics(out):
    assert procfs.trie_statistics(out["article"], "Id 100") == {
        "depth_avg": "2.33",
        "depth_max": "3",
        "leaves": "6",
        "prefixes": "6",
        "nodes": "3",
        "pointers": "12",
        "null_pointers": "4",
        "size_kib": "1",
    }


@pytest.mark.parametrize(
    ("step", "hits", "misses"),
    [
        ("half-hit", 128, 128),
        ("one-address", 1, 0),
        ("boundary", 16, 8),
        ("wide-boundary", 1 << 17, 1 << 17),
        ("everything", 1 << 10, (1 << 18) - (1 << 10)),  # ff00::/8, of the local table
        ("list", 3, 1),
        ("mark", 1, 0),
        ("src", 1, 0),
        ("iif", 1, 0),
        ("forwarded", 1, 0),
    ],
)
def test_hits_are_counted_and_timed_alone(out, step, hits, misses):
    found = figures(out[step])
    assert (int(found["hits"]), int(found["misses"])) == (hits, misses)
    assert (found["timed"], found["discarded"]) == ("hits", "0")


def test_misses_can_be_timed_instead(out):
    assert figures(out["misses"]).items() >= {"timed": "misses", "discarded": "0"}.items()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("no-route", "no destination has a route"),
        ("no-route6", "no destination has a route"),
        ("no-rule", "no destination has a route"),
        ("namespace", "no destination has a route"),
        ("reversed", "dst_start is above dst_end"),
        ("bad-list", "upload to destinations failed"),
        ("iif6", "overwrites iif"),
        ("no-link", "no interface nowhere"),
        ("no-iif", "set iif"),
        ("no-src", "set src"),
        ("no-forwarding", "ip_forward=1"),
        ("too-many-readers", "lower readers"),
        ("link-goes", "iif went away"),
    ],
)
def test_a_run_that_cannot_measure_says_why(out, step, cause):
    found = figures(out[step])
    assert cause in found["error"]
    assert "median" not in found
    assert found.get("status") != "0"


def test_answers_give_gateway_and_prefix_and_follow_oif(out):
    def answer(step):
        return list(map(int, out[step].splitlines()[-1].split()))

    assert answer("oif") == [203, 0, 113, 3, *[0] * 12, 1, 32]
    assert answer("other-oif") == [203, 0, 113, 5, *[0] * 12, 1, 0]


def test_a_refused_setting_keeps_the_old_one(out):
    assert re.findall(r"status=(\d+)", out["bad-settings"]) == ["1"] * 10
    assert figures(out["bad-settings"])["count"] == "2000"


@pytest.mark.parametrize(
    ("run", "raw", "count"), [("half-hit", "samples", 2000), ("odd-count", "odd-samples", 7)]
)
def test_the_statistics_equal_numpys(out, run, raw, count):
    samples = np.array(out[raw].split(), float)
    median = np.median(samples)
    expected = {"median": median, "mad": np.median(abs(samples - median))}
    expected |= {f"p{p}": np.percentile(samples, p) for p in (1, 5, 25, 75, 95, 99)}
    assert len(samples) == count
    assert float(figures(out[run])["p999"]) == pytest.approx(np.percentile(samples, 99.9), abs=1e-5)
    assert {key: float(figures(out[run])[key]) for key in expected} == pytest.approx(
        expected, abs=1e-7
    )


@pytest.mark.parametrize(("run", "raw"), [("half-hit", "samples"), ("odd-count", "odd-samples")])
def test_the_mean_is_of_all_samples_but_those_interrupted(out, run, raw):
    samples, found = np.sort(np.array(out[raw].split(), float)), figures(out[run])
    kept = len(samples) - int(found["interrupted"])
    assert kept > len(samples) / 2
    assert samples[:kept].mean() - 1e-5 <= float(found["mean"]) <= samples[-kept:].mean() + 1e-5


def test_the_histogram_holds_every_sample_once(out):
    samples = np.array(out["samples"].split(), float)
    bins = np.array(re.findall(r"from=(\S+) to=(\S+) count=(\d+)", out["histogram"]), float)
    assert [((low <= samples) & (samples <= high)).sum() for low, high, _ in bins] == list(
        bins[:, 2]
    )
    assert bins[:, 2].sum() == len(samples)


def test_the_ipv6_tree_has_the_shape_worked_out_by_hand(out):
    # root - /32 - /47 - the two /48s
    assert figures(out["tree"]) == {
        "nodes": "4",
        "prefixes": "3",
        "depth_avg": "2.33333",
        "depth_max": "3",
    }


def test_two_readers_each_get_a_whole_run(out):
    assert re.findall(r"^samples=(\d+)", out["two-readers"], re.M) == ["300000", "300000"]


def test_a_pinned_reader_gives_its_median_and_a_rate_and_ends_with_its_run(out):
    found = figures(out["one-reader"])
    assert (found["cpu0"], found["samples"]) == (found["median"], "2000")
    # The rate also pays for what lies between batches.
    assert 0 < int(found["rate"]) < 1e9 / float(found["min"])
    assert figures(out["reader-killed"]) == {"status": "143"}
    assert "kthreadd" in out["reader-killed"]
    assert "kbench/" not in out["reader-killed"]


def test_batches_after_a_route_went_are_not_mixed_in(out):
    found = figures(out["vanishing"])
    assert 0 < int(found["discarded"]) == 300_000 - int(found["samples"])


def test_rmmod_is_refused_during_a_run_which_can_be_killed(out):
    assert "in use" in out["rmmod"]
    assert figures(out["killed"]) == {"status": "143"}


def test_after_a_run_was_killed_the_module_can_be_removed(out):
    assert out["released"].split() == ["status=0"]
