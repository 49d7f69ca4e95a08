"""`kbench check` on patches that break the kernel, or whose code it cannot run."""

import json
import re
import time

import pytest

import planted
import planted_faults as faults
import real_patches
from running import kbench

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]
slow = pytest.mark.slow
KERNELS = ["debian:6.12", "debian:7.3"]


def first_sentence(text):
    return " ".join(text.split("\n\n")[0].split())


def check(folder, edits, status, kernel="debian:6.12"):
    """Return the verdict's first sentence, and the JSON of `compare`, which must agree with it."""
    planted.edited(patch := folder / "fault.patch", *edits, source=kernel)
    started, run = time.monotonic(), folder / "run"
    printed = kbench(
        "check", patch, "--no-time", "--kernel", kernel, "-o", run, status=status, timeout=3600
    ).stdout
    print(printed, f"{time.monotonic() - started:.0f} s")
    assert "/" + "kbench/trees" not in printed
    assert first_sentence(kbench("compare", run, status=status).stdout) == first_sentence(printed)
    found = json.loads(kbench("compare", run, "--format", "json", status=status).stdout)
    return first_sentence(printed), found


@pytest.mark.parametrize("kernel", ["debian:6.12", pytest.param("debian:7.3", marks=slow)])
def test_a_warning_is_broken_and_ends_the_run(tmp_path, kernel):
    printed, found = check(tmp_path, faults.WARNING, 1, kernel)
    assert re.match(
        r"Broken: the patched kernel warns with .*: WARNING: net/ipv4/ip_forward.c:\d+", printed
    )
    assert "ip_forward+0x" in (tmp_path / "run" / found["faults"][0]["log"]).read_text()
    assert len(found["faults"]) <= 2  # as many as boot at once


def test_a_syntax_error_is_broken_in_every_format(tmp_path):
    printed, found = check(tmp_path, faults.SYNTAX_ERROR, 1)
    assert re.match(r"Broken: .* does not build: net/ipv4/ip_forward.c:\d+:\d+: error: ", printed)
    assert (tmp_path / "run/points.jsonl").read_text() == ""
    words = ("check", tmp_path / "fault.patch", "--kernel", "debian:6.12", "-o", tmp_path / "run")
    words += ("--no-time",)
    assert json.loads(kbench(*words, "--format", "json", status=1).stdout)["conclusion"] == printed
    done = kbench(*words, "--format", "b4", status=1)
    assert (done.stdout.splitlines()[0], done.stderr) == (f"ERROR: {found['conclusion']}", "")


@slow
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("CRASH", r"crashes .*: BUG: kernel NULL pointer dereference.*, in ip6_pol_route\(\)"),
        ("CRASH_AT_BOOT", r"crashes .*: BUG: kernel NULL pointer dereference.*, in fib_trie_init"),
        ("WARNING_AT_BOOT", r"warns as it boots: WARNING: net/ipv4/fib_trie.c:\d+"),
        ("ENDLESS_LOOKUP", r"hangs with \d+k routes .*: no progress in [1-3]\d s"),
        ("DEADLOCK", r"hangs with \d+k routes "),
        (
            "LEAKED_LINK",
            r"leaks with \d+k routes .*: unregister_netdevice: waiting for \w+ to become free",
        ),
    ],
)
def test_a_fault_of_the_patched_kernel_leads_the_verdict(tmp_path, name, error):
    printed, _ = check(tmp_path, getattr(faults, name), 1)
    assert re.match(f"Broken: the patched kernel {error}", printed)


@slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_leak_is_broken_and_names_its_cache(tmp_path, kernel):
    printed, _ = check(tmp_path, faults.LEAKED_DSTS, 1, kernel)
    assert re.match(
        r"Broken: .* leaks .*: [\d,]{5} objects of the slab cache ip6_dst_cache", printed
    )


@slow
def test_a_cost_for_large_packets_is_worse(tmp_path):
    printed, _ = check(tmp_path, faults.LARGE_PACKETS, 1)
    assert re.match(
        r"Worse: with odd packets, IPv4 takes 200,000 more instructions for ea", printed
    )


@slow
@pytest.mark.parametrize("name", ["JUMBO_FRAMES", "JUMBO_FRAMES_ON_ONE_LINE"])
def test_a_cost_on_a_line_that_no_point_runs_is_not_passed(tmp_path, name):
    printed, _ = check(tmp_path, getattr(faults, name), 3)
    assert re.match(r"Partly judged: 1 of the 2 changed lines ran|Not judged: too little", printed)


@pytest.mark.parametrize(
    "name",
    [
        "OPTION_OFF",
        *(
            pytest.param(n, marks=slow)
            for n in ("EITHER_OPTION", "OPTION_ON", "OPTION_IN_AN_EXPRESSION")
        ),
    ],
)
def test_code_that_is_compiled_out_is_not_judged(tmp_path, name):
    printed, found = check(tmp_path, getattr(faults, name), 3)
    assert printed == "Not judged: this config builds none of the changed code."
    ((place, options),) = found["code"][0]["unbuilt"].items()
    assert place.startswith("net/ipv4/ip_forward.c:")
    assert ("CONFIG_NET_IPGRE=y" in options) == (name != "OPTION_ON")


@slow
def test_a_new_name_for_a_variable_is_no_change(tmp_path):
    edits = [
        (
            "net/ipv4/ip_forward.c",
            "\tu32 mtu;\n\tstruct iphdr *iph;",
            "\tstruct iphdr *iph;\n\tu32 mtu;",
        ),
        (
            "net/ipv4/ip_forward.c",
            "\treturn dst_output(net, sk, skb);",
            "\treturn (dst_output(net, sk, skb));",
        ),
    ]
    assert check(tmp_path, edits, 0)[0].startswith("No change: ")


@slow
def test_a_cast_in_an_inline_function_that_is_built_is_no_change(tmp_path):
    assert check(tmp_path, faults.CAST_IN_A_HEADER, 0)[0].startswith("No change: ")


@slow
def test_a_script_that_fails_only_on_the_patch_leads_the_verdict(tmp_path):
    printed, found = check(tmp_path, faults.REFUSED_SYSCTL, 3)
    assert re.match(r"Not judged: sysctls \(IPv6\) failed on the patch, and not on \S+", printed)
    assert printed.endswith(": write-sysctls.sh failed with status 1.")
    assert [failure["point"]["scenario"] for failure in found["failures"]] == ["sysctls"]


@slow
def test_a_macro_that_only_error_paths_use_is_not_judged(tmp_path):
    assert check(tmp_path, faults.MACRO_FOR_ERRORS, 3)[0].startswith("Not judged: ")


@slow
def test_a_variable_in_another_section_is_measured(tmp_path):
    printed, found = check(tmp_path, faults.NOT_READ_MOSTLY, 0)
    assert printed.startswith("No worse")
    assert found["code"][0]["data"] == ["ptype_base"]
    assert any(change["metric"] == "packet" for change in found["changes"])


@slow
def test_a_line_that_is_free_in_one_point_is_found_where_it_is_dear(tmp_path):
    printed, found = check(tmp_path, real_patches.ALWAYS_WAIT, 1)
    assert re.match(r"Worse: .* more RCU wait", printed)
    flushes = [c for c in found["changes"] if c["metric"] == "nexthop_flush_rcu_waits"]
    assert [(change["scenario"], change["difference"]) for change in flushes] == [
        ("500 next hops", 500)
    ] * 2


@slow
@pytest.mark.parametrize("size", [1, 3, 16, 33, 64, 100, 250, 1000, 4096, 5003])
@pytest.mark.parametrize("kernel", KERNELS)
def test_moving_code_is_no_leak_and_no_cost(tmp_path, size, kernel):
    file, anchor = planted.NEVER_RUN
    printed, found = check(tmp_path, [(file, anchor, planted.nops(size) + anchor)], 3, kernel)
    assert (printed, found["faults"]) == ("Not judged: none of the changed code ran.", [])
    assert {change["verdict"] for change in found["changes"]} == {"no significant change"}


@slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_sleep_under_rtnl_is_worse(tmp_path, kernel):
    printed, _ = check(tmp_path, faults.SLEEP_UNDER_RTNL, 1, kernel)
    # The kernel's timer wheel ends a sleep of 500 ms up to 32 ms late.
    assert re.match(r"Worse: .* 5[0-3]\d million more ticks", printed)
    verdict = kbench("compare", tmp_path / "run", status=1).stdout
    assert re.search(r"RTNL held .*\n  \w+_nexthop\(\)", verdict)


def _for_each(found, metric, scenario):
    (change,) = (
        c
        for c in found["changes"]
        if (c["metric"], c["scenario"], c["family"]) == (metric, scenario, "ipv4")
    )
    assert change["verdict"] == "more"
    return change["difference"] / change["routes"]


@pytest.mark.parametrize("kernel", [KERNELS[0], pytest.param(KERNELS[1], marks=slow)])
def test_five_instructions_in_an_operation_read_as_five(tmp_path, kernel):
    places = (planted.IPV4_INSERT, planted.IPV4_DELETE, planted.NEW_NEIGHBOUR)
    edits = [(file, anchor, planted.nops(5) + anchor) for file, anchor in places]
    printed, found = check(tmp_path, edits, 0, kernel)
    assert re.match(r"No worse by 1% or more: .* more instructions for each ", printed)
    read = [
        _for_each(found, "insert_instructions", "10k routes"),
        _for_each(found, "delete_instructions", "10k routes"),
        _for_each(found, "script_instructions", "1k neighbours"),
    ]
    assert read == pytest.approx([5, 5, 5], abs=0.5)
    verdict = kbench("compare", tmp_path / "run", "--verbose").stdout
    for function in ("fib_table_insert", "fib_table_delete", "___neigh_create"):
        assert re.search(rf"\.c:\d+  {function}\(\)  \+5(\.0+)?$", verdict, re.M)


@slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_141_instructions_in_an_insertion_are_shown_exactly(tmp_path, kernel):
    file, anchor = planted.IPV4_INSERT
    printed, found = check(tmp_path, [(file, anchor, planted.nops(141) + anchor)], 1, kernel)
    assert re.match(r"Worse: .* 141 more instructions for each route", printed)
    assert _for_each(found, "insert_instructions", "10k routes") == pytest.approx(141, abs=0.5)
