"""`kbench tree` and `kbench profile`."""

import json

import pytest

from kbench.results import parts
from running import HOSTILE, ROOT, kbench, rows, svg_texts, value

SIX = ROOT / "docs/examples/six-routes.txt"


def boxes(svg):
    """Each node's lines, and the edges between them by each one's first."""
    groups = svg_texts(svg, grouped=True)
    nodes = {name: lines for name, lines in groups.items() if "->" not in name and lines}
    edges = {
        (*(nodes.get(end, ["empty"])[0] for end in name.split("->")), lines[0].strip())
        for name, lines in groups.items()
        if "->" in name
    }
    return list(nodes.values()), edges


@pytest.fixture(scope="module")
def six(uml, tmp_path_factory):
    """Under a name and a label that a page, a graph or a spreadsheet could take for code."""
    folder = tmp_path_factory.mktemp("tree")
    table = folder / HOSTILE.replace("/", "")
    table.write_bytes(SIX.read_bytes())
    kbench("tree", table, "--engine", "uml", "--kernel", f"label={HOSTILE}", "-o", folder / "run")
    return folder / "run"


def test_the_six_route_trie_has_the_nodes_that_the_article_lists(six):
    nodes, edges = boxes(six / "plots/ipv4-tree.svg")
    assert sorted(nodes) == sorted(
        [
            ["0.0.0.0/0", "bits 2, full 0, empty 2"],
            ["0.0.0.0", "fib_alias /0"],
            ["192.0.2.0/26", "bits 2, full 0, empty 1"],
            ["192.0.2.0", "fib_alias /25"],
            ["192.0.2.48/30", "bits 2, full 0, empty 1"],
            *([f"192.0.2.{host}", "fib_alias /32"] for host in (47, 48, 49, 50)),
        ]
    )
    assert {edge[1:] for edge in edges if edge[0] == "192.0.2.0/26"} == {
        ("192.0.2.0", "00"),
        ("empty", "01"),
        ("192.0.2.47", "10"),
        ("192.0.2.48/30", "11"),
    }


def test_the_radix_tree_branches_where_its_prefixes_first_differ(six):
    nodes, edges = boxes(six / "plots/ipv6-tree.svg")
    assert [lines[0] for lines in nodes if not lines[1:]] == ["2001:db8::/46", "2001:db8:2::10/127"]
    assert edges == {
        ("::/0", "2001:db8::/32", "0"),
        ("2001:db8::/32", "2001:db8::/46", "0"),
        ("2001:db8::/46", "2001:db8:1::/48", "0"),
        ("2001:db8::/46", "2001:db8:2::/48", "1"),
        ("2001:db8:2::/48", "2001:db8:2::10/127", "0"),
        ("2001:db8:2::10/127", "2001:db8:2::10/128", "0"),
        ("2001:db8:2::10/127", "2001:db8:2::11/128", "1"),
    }


def test_a_label_and_a_file_name_stay_text_in_trees_and_csv(six):
    drawn = " ".join(svg_texts(six / "plots/ipv4-tree.svg"))
    assert HOSTILE in drawn
    assert HOSTILE.replace("/", "") in drawn
    assert {(row["kernel"], row["table"]) for row in rows(six)} == {
        (f"'{HOSTILE}", f"'{HOSTILE.replace('/', '')}")
    }


def test_too_large_a_tree_is_refused_before_any_build(own_cache):
    printed = kbench("tree", "ipv4-full", "--size", "101", status=2).stderr
    assert "too large to draw: the limit is 100" in printed
    assert not own_cache.exists()


def test_a_stack_belongs_to_its_innermost_owner():
    rules = "loop;fib6_rule_lookup;fib_rules_lookup"
    assert parts.percents(
        {
            "loop;fib6_rule_lookup": 1,
            f"{rules};fib6_get_table": 2,
            f"{rules};fib6_rule_action;ip6_pol_route;rt6_find_cached_rt": 3,
            f"{rules};fib6_rule_action;ip6_pol_route;fib6_table_lookup;find_match": 4,
        }
    ) == {"walk": 40, "rules": 20, "rest": 40}


@pytest.mark.slow
def test_each_function_gets_its_own_flame_graph_and_rules_show_only_with_a_rule(tmp_path):
    kbench("profile", "-o", tmp_path, timeout=1800)
    assert len(list(tmp_path.glob("plots/*-flame-*.svg"))) == 6
    points = list(map(json.loads, (tmp_path / "points.jsonl").read_text().splitlines()))
    assert {point["params"] for point in points} == {"rules=0", "rules=1"}
    for point in points:
        assert point["stacks"]
        for function, stacks in point["stacks"].items():
            of = {"function": function, "params": point["params"]}
            shares = {part: value(tmp_path, f"share_{part}", **of) for part in parts.NAMES}
            assert sum(shares.values()) == pytest.approx(100, abs=0.2)
            assert shares["walk"] > 10
            assert (shares["rules"] > 1) == (point["params"] == "rules=1")
            # fib_lookup() is inlined.
            assert function == "fib_lookup" or any(f";{function};" in stack for stack in stacks)
