"""Fitting an operation's cost to its size, and judging one that passed its limit."""

import pytest

import invented
import judged
from kbench.errors import InputError
from kbench.judge import compare
from kbench.report.wording import findings
from kbench.results import checks, summary
from kbench.scenarios import catalogue
from running import first_point


def growing_run(cost, metric="nexthop_dump_instructions", unit="instructions", labels="a", boots=1):
    """`cost` takes a kernel's label and a size, and gives None for one that passed a limit."""

    def edit(point):
        figure = cost(point["kernel"], point["routes"])
        over = {"over": 60} if figure is None else {}
        point["values"].append(invented.value(metric, figure, unit, **over))

    engine = "uml" if unit == "s" else "icount"
    return invented.run({label: [[100] * boots] * 6 for label in labels}, engine, edit=edit)


@pytest.mark.parametrize(
    ("cost", "words"),
    [
        (lambda n: 1_000_000 + 700 * n, None),
        (lambda n: 50 * n * n.bit_length(), None),
        (lambda n: 700 * n + 30 * n * n, "with an exponent of 2.0: "),
    ],
)
def test_only_a_cost_that_outgrows_its_size_is_named(cost, words):
    sentences = findings.sentences(summary.rows(growing_run(lambda _, n: cost(n))))
    assert [words in sentence for sentence in sentences] == ([True] if words else [])


def test_a_limit_that_was_passed_bounds_the_exponent():
    run = growing_run(lambda _, n: None if n > 5000 else n * n / 1e7, "nexthop_dump", "s")
    (sentence,) = findings.sentences(summary.rows(run))
    assert "at least 2.4: " in sentence
    assert "and over 60 s for 10,004" in sentence


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (None, 2, "faster"),
        (2, None, "slower"),
        (None, 50, "no verdict"),
        (None, None, "no verdict"),
    ],
)
def test_a_side_past_its_limit_is_judged_only_against_one_well_within_it(before, after, verdict):
    run = growing_run(lambda label, _: {"a": before, "b": after}[label], "failover", "s", "ab")
    comparison = compare.within(run, 0.01)
    assert {c.verdict for c in comparison.changes if c.row.metric == "failover"} == {verdict}
    assert judged.ruling(comparison, "failover").status == {"faster": 0, "slower": 1}.get(
        verdict, 3
    )
    assert "over 60.00" in judged.text(comparison, "failover")


@pytest.mark.parametrize(("used", "warned"), [(4096, False), (4097, True)])
def test_a_lifted_max_size_is_told_where_it_mattered(used, warned):
    def edit(point):
        point["values"] += [
            invented.value("max_size", 4096, "count"),
            invented.value("max_size_used", used, "count"),
        ]

    warnings = checks.warnings(invented.run({"a": [[100]]}, edit=edit))
    assert any("max_size" in warning for warning in warnings) == warned


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('operation = "failover"', "needs the key repair"),
        ('repair = "group"\npaths = 4', "repair chooses the next hops itself"),
        ("expiring = 5", "only IPv6 routes expire"),
        ('family = "ipv6"\nsizes = 4\nexpiring = 5', "expiring is more than the 4 routes"),
        ("sysctl.fib_sync_mem = 1", "not the whole name of a setting under net"),
        ('sysctl."net.ipv4/../../kernel.panic" = 1', "not the whole name"),
        ('sysctl."net.ipv4.fib_sync_mem" = "1M"', "'1M' is not allowed"),
        ('operation = "replace"\ngateways = 1', "to another gateway"),
        ('operation = "delete"\nrepair = "group"', "takes the place of replace and delete"),
        ("sysctl = 3", "not allowed"),
    ],
)
def test_a_key_that_cannot_work_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        first_point(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        'sysctl."net.ipv4.fib_sync_mem" = 65536',
        "[sysctl]\nnet.ipv4.fib_sync_mem = [65_536]",
        '[mine.SYSCTL]\r\n"net/ipv4/FIB_sync_mem" = 65536\r\n',
        "[[case]]\nsysctl.net.ipv4.fib_sync_mem = 65536",
    ],
)
def test_a_sysctl_may_be_written_in_any_of_tomls_ways(tmp_path, text):
    assert str(first_point(tmp_path, text).case) == "net.ipv4.fib_sync_mem=65536"


def test_a_verdict_takes_a_scenarios_brief_keys():
    whole, brief = (catalogue.named("nexthop-life", brief)[0] for brief in (False, True))
    assert max(brief.sizes) < max(whole.sizes) == 1_000_000
    assert brief.operation == whole.operation
