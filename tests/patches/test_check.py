"""`kbench check` on real patches to a real kernel, with no scenario named."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

import planted
import real_patches
from planted import loop, nops
from running import KBENCH, command, git, kbench, svg_texts

pytestmark = [pytest.mark.build_tree, pytest.mark.usefixtures("x86")]

RULE_MATCH = ("net/core/fib_rules.c", "\tiifindex = READ_ONCE(rule->iifindex);\n\tif (iifindex &&")
NFTABLES = (
    "net/netfilter/nft_tunnel.c",
    "\tpriv->key = ntohl(nla_get_be32(tb[NFTA_TUNNEL_KEY]));\n",
)
# Each is a place, the function of the source that holds it, and the figure that must show it.
COSTS = {
    "multipath": (
        ("net/ipv4/fib_semantics.c", "\tif (unlikely(res->fi->nh)) {\n\t\tnexthop_path_fib"),
        "fib_select_multipath",
        r"ipv4 \w+ path",
    ),
    "group": (
        ("net/ipv4/nexthop.c", "\tif (nhg->hash_threshold)\n\t\treturn nexthop_select_path_hthr"),
        "nexthop_select_path",
        r"ipv\d \w+ path",
    ),
    "exception": (
        ("net/ipv6/route.c", "\thlist_for_each_entry_rcu(rt6_ex, &(*bucket)->chain, hlist) {\n"),
        "__rt6_find_exception_rcu",
        "ipv6 output path, PMTU exceptions",
    ),
    "source": (
        ("net/ipv6/ip6_fib.c", "\t\t\t\t\tsfn = fib6_node_lookup_1(subtree,\n"),
        "fib6_node_lookup_1",
        "ipv6 output path, source routes",
    ),
    "forward": (
        ("net/ipv6/ip6_output.c", "\tif (skb->pkt_type != PACKET_HOST)\n"),
        "ip6_forward",
        r"ipv6 (listed )?packet",
    ),
    "replace": (
        ("net/ipv4/fib_trie.c", "\t\t\tfi_drop = fa->fa_info;\n"),
        "fib_table_insert",
        "ipv4 replace",
    ),
    "teardown": (
        (
            "net/ipv4/fib_frontend.c",
            "\t\thlist_for_each_entry_safe(tb, tmp, head, tb_hlist) {\n\t\t\thlist_del",
        ),
        "ip_fib_net_exit",
        r"ipv\d namespace delete",
    ),
}


def check(patch, *options, status):
    """Returns the verdict, which must be short and must name nothing of this machine."""
    words = ["check", patch, "--kernel", "debian:6.12", "-o", patch.parent / "run", *options]
    printed = kbench(*words, "--no-time", status=status, timeout=3000).stdout
    print(printed)
    if not options:
        assert len(printed.splitlines()) <= 14
        assert max(map(len, printed.splitlines())) <= 72
        assert not re.search(rf"{patch.parent}|\.tar|(lookup|packet|insert)_[a-z]+ ", printed)
    return printed


def planted_line(patch):
    """The FILE:LINE of a patch's first new line, which follows three of context."""
    file, start = re.search(r"\+\+\+ b/(\S+)\n@@ \S+ \+(\d+)", patch.read_text()).groups()
    return f"{file}:{int(start) + 3}"


def test_a_cost_in_rule_matching_is_found_and_what_did_not_run_is_named(tmp_path):
    places = (RULE_MATCH, planted.NEVER_RUN, NFTABLES)
    planted.patch(patch := tmp_path / "rules.patch", *((place, nops(41)) for place in places))
    printed = check(patch, status=1)
    text = " ".join(printed.split())
    assert re.match(
        r"Worse: with 10 rules, an IPv\d .*lookup.* takes \d+ more instructions\.", text
    )
    assert f"  {planted_line(patch)}  fib_rule_match()  +" in printed
    assert "Never ran: ipv4_blackhole_route(). Called by a pointer in: xfrm4_policy_afinfo." in text
    assert "net/netfilter/nft_tunnel.c (needs CONFIG_NFT_TUNNEL=y)" in text
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=1).stdout)
    assert found["code"][0]["never_ran"] == ["ipv4_blackhole_route"]
    measured = {f"{change['family']} with {change['scenario']}" for change in found["changes"]}
    assert {"ipv4 with 10 rules", "ipv6 with a VRF"} <= measured
    assert "ipv4 with 4 paths" not in measured
    assert "ipv4_blackhole_route()" in kbench("compare", tmp_path / "run", status=1).stdout


def test_comments_need_no_boot_though_they_move_a_line_that_a_warning_quotes(tmp_path):
    place = ("net/ipv4/fib_frontend.c", "static void ip_fib_net_exit(")
    planted.patch(patch := tmp_path / "comment.patch", (place, "/* Two lines\n * of it. */\n"))
    assert check(patch, status=0).startswith("No change: the patch changes no machine code")
    assert (tmp_path / "run/points.jsonl").read_text() == ""
    assert kbench("compare", tmp_path / "run").stdout.startswith("No change: ")


@pytest.mark.slow
@pytest.mark.parametrize("name", COSTS)
def test_a_planted_cost_is_found_on_its_line(tmp_path, name):
    place, function, figure = COSTS[name]
    planted.patch(patch := tmp_path / f"{name}.patch", (place, loop(500)))
    printed = check(patch, status=1)
    assert re.search(
        rf"^{figure}.*\n(.*\n)?  {planted_line(patch)}  {function}\(\) ", printed, re.M
    )


@pytest.mark.slow
def test_code_that_nothing_runs_is_not_judged_and_moves_no_figure(tmp_path):
    planted.patch(patch := tmp_path / "moved.patch", (planted.NEVER_RUN, nops(5003)))
    printed = check(patch, status=3)
    assert printed.startswith("Not judged: none of the changed code ran.\n\nNever ran: ipv4_blackh")
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=3).stdout)
    assert {change["verdict"] for change in found["changes"]} == {"no significant change"}


@pytest.mark.slow
def test_work_that_the_plugin_cannot_follow_gives_no_all_clear(tmp_path):
    planted.patch(patch := tmp_path / "moved.patch", (planted.NEVER_RUN, nops(5003)))
    (mine := tmp_path / "mine.toml").write_text('family = "ipv4"\nsizes = 100\nfunction = "bpf"')
    printed = check(patch, "--scenario", mine, status=3)
    assert printed.startswith("Not judged: it is unknown whether the changed code ran.")


@pytest.mark.slow
def test_code_that_the_config_leaves_out_is_not_judged(tmp_path):
    place = ("net/ipv4/fib_trie.c", "\tthis_cpu_inc(stats->gets);\n")
    planted.patch(patch := tmp_path / "stats.patch", (place, loop(500)))
    assert "(needs CONFIG_IP_FIB_TRIE_STATS=y)" in " ".join(check(patch, status=3).split())


@pytest.mark.slow
def test_one_more_argument_shows_its_exact_cost(tmp_path):
    planted.edited(patch := tmp_path / "argument.patch", *real_patches.ONE_MORE_ARGUMENT)
    printed = check(patch, "--threshold", "5", status=3)
    assert printed.startswith("Partly judged: ")
    assert re.search(r"^ipv4 (table lookup|\w+ path).* insns +\+\d\.\d%$", printed, re.M)
    found = json.loads(kbench("compare", tmp_path / "run", "--format", "json", status=1).stdout)
    assert "fib_lookup" in found["code"][0]["missed"]
    assert "fib_lookup" not in found["code"][0]["never_ran"]
    plain = (c for c in found["changes"] if c["scenario"] == "10k routes")
    assert [(c["metric"], round(c["difference"])) for c in plain if c["verdict"] == "more"] == [
        ("lookup", 3),
        ("lookup_mean", 3),
        ("insert_instructions", 2 * 10_000),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["INDIRECT_LOOKUP", "INDIRECT_RULES"])
def test_undoing_direct_calls_is_worse_by_its_indirect_calls(tmp_path, name):
    planted.edited(patch := tmp_path / "indirect.patch", *getattr(real_patches, name))
    assert re.match(r"Worse: .* more indirect calls", " ".join(check(patch, status=1).split()))


@pytest.mark.slow
def test_two_kernels_get_a_differential_flame_graph(tmp_path):
    spec = planted.patch(tmp_path / "nops", (planted.IPV4_LOOKUP, nops(23)))
    options = ["--engine", "icount", "--function", "table", "-o", tmp_path / "run"]
    kbench("profile", "ipv4-full", "--kernel", "label=base", "--kernel", spec, *options)
    graph = tmp_path / "run/plots/ipv4-flame-diff-fib_lookup-instructions-rules=0.svg"
    assert "fib_table_lookup" in svg_texts(graph)
    assert re.search(r"<title>fib_table_lookup: .*, \+23.00 of its own<", graph.read_text())


@pytest.mark.slow
def test_each_commit_of_a_range_gets_its_own_verdict(history):
    tree, commits = history
    words = ["check", "HEAD~3..HEAD~1", "--each", "--no-time"]
    printed = kbench(*words, cwd=tree, status=1, timeout=3000).stdout
    assert printed.startswith(f"Worse in {commits[6][:12]}: ")
    assert f'{commits[7][:12]} ("commit 7")\nIt changes no machine code.' in printed


@pytest.mark.slow
def test_b4_fails_the_one_patch_of_a_branch_that_costs(history, tmp_path):
    tree, commits = history
    b4, home = Path(sys.executable).with_name("b4"), {"XDG_DATA_HOME": str(tmp_path)}
    env = os.environ | home | {"KBENCH_CACHE": str(tree.parent), "XDG_CACHE_HOME": str(tmp_path)}
    git(tree, "config", "user.name", "kbench tests")
    git(tree, "config", "user.email", "tests@kbench.invalid")
    git(tree, "config", "b4.prep-perpatch-check-cmd", f"{KBENCH} check --no-time --format b4 -")
    git(tree, "tag", "fork", commits[5])
    git(tree, "checkout", "--quiet", "-b", "series", commits[7])
    try:
        command(b4, "--offline-mode", "prep", "--enroll", "fork", cwd=tree, env=env)
        done = command(b4, "--offline-mode", "prep", "--check", cwd=tree, env=env, timeout=3000)
    finally:
        git(tree, "checkout", "--quiet", "--detach", commits[8])
    printed = done.stdout + done.stderr
    assert "kbench: ERROR: Worse: with 10k routes, an IPv4 table lookup takes 20 more" in printed
    assert "Success: 1, " in printed
