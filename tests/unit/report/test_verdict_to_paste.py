"""The short verdict must be fit for a commit message."""

import re

import pytest

import invented
import judged
from invented import value
from kbench.judge import compare
from kbench.results import metrics
from running import kbench

BASE = '0123456789ab ("a public commit")'


def documents(figures, lookups=(200, 200), engine="icount", boots=1, point=(), **manifest):
    """`figures` has each metric's two sides, which are values or fields of one."""

    def edit(record):
        record.update(point, routes=1000)
        record["values"] = [one for one in record["values"] if one["metric"] not in figures]
        for name, sides in figures.items():
            side = sides[record["kernel"] == "b"]
            facts = {"function": "fib_lookup", "pattern": "random"} if "lookup" in name else {}
            unit = metrics.find(name).unit or invented.ENGINES[engine]["unit"]
            fields = side if isinstance(side, dict) else {"value": side}
            record["values"].append(value(name, 0, unit, slack=0, **facts) | fields)

    kernels = {label: [[figure] * boots] for label, figure in zip("ab", lookups, strict=True)}
    return invented.documents(kernels, engine, edit=edit, **manifest)


def short(*args, **kwargs):
    return judged.short_text(compare.within(invented.typed(*documents(*args, **kwargs)), 0.01))


def one_line(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("after", "opening"),
    [
        (150, "Better:"),
        (199, "Better:"),
        (200, "No worse:"),
        (201, "No worse by 1%"),
        (250, "Worse:"),
    ],
)
def test_an_improvement_is_called_better(after, opening):
    assert short({}, (200, after)).startswith(opening)


def test_an_operation_costs_so_much_for_each_route():
    printed = short({"insert_instructions": (154_440_311, 102_201_093)})
    assert "takes 52,200 fewer instructions for each route to insert" in one_line(printed)
    assert re.search(r"^insert, ipv4-32 +154,440 +102,201 insns/route +-33.8%$", printed, re.M)


def test_a_slight_change_among_millions_of_instructions_keeps_its_digits():
    figures = {"insert_instructions": (10_102_945_000, 10_102_394_000)}
    printed = short(figures, point={"exact": True}, seeded=True)
    assert re.search(r"^insert, ipv4-32 +10,102,945 +10,102,394 insns/route ", printed, re.M)


def test_the_causes_add_up_with_a_row_for_the_rest():
    spread = {f"small{number}": 0.1 for number in range(100)}
    before = {"value": 200, "functions": {"walk": 100, "select": 100}}
    after = {"value": 198.1, "functions": {"walk": 91.1, "select": 97, **spread}}
    printed = short({"lookup_mean": (200, 198.1), "lookup_instructions": (before, after)})
    assert re.findall(r"^  (\S.*?)  ([-+][\d.]+)$", printed, re.M) == [
        ("walk()", "-8.9"),
        ("select()", "-3.0"),
        ("the rest", "+10.0"),
    ]


def test_every_kind_of_cost_that_got_worse_has_a_row_and_the_rest_is_stored(tmp_path):
    operations = ("insert", "dump", "delete", "replace", "nexthop_dump", "failover", "expire")
    figures = {f"{name}_instructions": (10**7, 10**8) for name in operations}
    figures |= {"memory": (3 << 20, 4 << 20), "delete_rcu_waits": (100, 102)}
    invented.write(tmp_path, *documents(figures, (200, 220)))
    printed = kbench("compare", tmp_path, status=1).stdout
    assert len(printed.splitlines()) <= 14
    for row in (r"table lookup.*\+10.0%", r"insns/route +\+900", r"MiB +\+33.3%", "RCU waits"):
        assert re.search(row, printed)
    assert printed.count("+900.0%") < len(operations)
    whole = kbench("compare", tmp_path, "--verbose", status=1).stdout
    assert (whole.count("+900.0%"), "more changed" in whole) == (len(operations), False)


@pytest.mark.parametrize(
    ("family", "function", "row", "clause"),
    [
        ("ipv4", "fib_lookup", "ipv4 table lookup, mine", "an IPv4 table lookup"),
        ("ipv6", "ip6_route_output_flags", "ipv6 output path, mine", "lookup on the output path"),
    ],
)
def test_a_lookup_says_which_it_is(family, function, row, clause):
    sides = [{"value": figure, "function": function} for figure in (200, 300)]
    printed = short({"lookup": sides}, point={"family": family, "scenario": "mine"})
    assert f"\n{row} " in printed
    assert f"{clause} takes 100 more instructions" in one_line(printed)


def test_the_footer_names_the_base_the_config_and_the_routes_and_no_branch():
    facts = {"kind": "check", "command": "kbench check private..HEAD"}
    manifest, points = documents(
        {}, (200, 220), public_command=["kbench", "check", "a.patch"], **facts
    )
    manifest["kernels"][0]["commit"] = BASE
    printed = one_line(judged.short_text(compare.within(invented.typed(manifest, points), 0.01)))
    assert "with synthetic routes, on Linux 6.12.0, x86-64, minimal config" in printed
    assert printed.endswith("base 0123456789ab: kbench check a.patch")
    assert "private" not in printed


@pytest.mark.parametrize("users", [[], ["ipv4-32"]])
def test_only_the_users_script_is_said_to_leave_something_out(users):
    printed = short({"script_left_out": (10**8, 10**8)}, own_scenarios=users)
    assert ("The script's count leaves out" in printed) == bool(users)


def test_a_time_has_one_line_and_no_twin():
    manifest, points = documents({"lookup_mean": (101, 121)}, (100, 120), "uml", boots=6)
    printed = judged.text(compare.within(invented.typed(manifest, points), 0.01))
    assert re.search(r"^table lookup, ipv4-32 +100.0 +120.0 ns +\+20.0% \+-0.\d$", printed, re.M)
    assert printed.count(" ns ") == 1
