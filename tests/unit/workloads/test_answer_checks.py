"""What the answer check forgives beside a writer. A race cannot be ordered, so these are files."""

import ipaddress

import numpy as np
import pytest

from kbench.engines.uml import Uml
from kbench.errors import LabError
from kbench.network import gateways
from kbench.network.setup import Setup
from kbench.routes import lpm
from kbench.routes.addresses import IPV4, IPV6
from kbench.routes.routeset import RouteSet
from kbench.workloads import ipv6_race
from kbench.workloads.answers import Checker, Expected
from running import first_job

UNKNOWN = 0xFF
READINGS = {"lookups": [{}], "missing": {}, "operations": {}}
# The same shape in both families: the last route comes and goes, and forks off beside the third.
TABLES = {
    IPV6: ["2000::/8", "2001::/16", "2001:100::/24", "3000::/8", "2001:200::/24"],
    IPV4: ["32.0.0.0/8", "32.1.0.0/16", "32.1.1.0/24", "48.0.0.0/8", "32.1.2.0/24"],
}
SETUP = Setup(gateways=64)  # so that each of the routes has its own
WIDEST, ABOVE, RIGHT, APART, CHURNED = range(5)


def _routes(family, prefixes):
    networks = list(map(ipaddress.ip_network, prefixes))
    rows = np.array([family.parse(str(network.network_address)) for network in networks])
    return RouteSet(family, rows, np.array([network.prefixlen for network in networks], np.uint8))


def _check(folder, family, route, length=None, count=1, beside_writer=True):
    """2,000 lookups of the third route, of which `count` find `route`."""
    routes = _routes(family, TABLES[family])
    hops = gateways.next_hops(routes, SETUP)
    assert len(set(hops)) == len(routes)
    found = np.full(2000, RIGHT)
    got = np.where(np.arange(2000) < count, route, RIGHT)
    answers = np.zeros((2000, 18), np.uint8)
    answers[:, : family.width] = gateways.pool(family, SETUP)[hops[got]]
    answers[:, 16], answers[:, 17] = got != lpm.MISS, routes.lengths[got]
    answers[:count, 17] = length or routes.lengths[route]
    answers.tofile(folder / "answers")
    checker = Checker(routes, SETUP, np.array([CHURNED]))
    expected = Expected(routes.addresses[found], found)
    return checker.check(expected, folder / "answers", beside_writer)


@pytest.mark.parametrize("length", [None, UNKNOWN])
def test_the_route_above_the_fork_is_forgiven_and_counted(tmp_path, length):
    assert _check(tmp_path, IPV6, ABOVE, length, count=2).overlooked == 2
    assert _check(tmp_path, IPV6, RIGHT, length).overlooked == 0


@pytest.mark.parametrize(
    ("family", "route", "options"),
    [
        pytest.param(IPV4, ABOVE, {}, id="IPv4, which has no such race"),
        pytest.param(IPV4, APART, {"length": UNKNOWN}, id="IPv4 through a foreign gateway"),
        pytest.param(IPV6, APART, {"length": UNKNOWN}, id="a foreign gateway"),
        pytest.param(IPV6, APART, {"length": 16}, id="the length of the route above alone"),
        pytest.param(IPV6, ABOVE, {"length": 20}, id="the gateway of the route above alone"),
        pytest.param(IPV6, WIDEST, {}, id="past a route that no fork hides"),
        pytest.param(IPV6, lpm.MISS, {}, id="no route, where one lies above the fork"),
        pytest.param(IPV6, CHURNED, {}, id="the route that is being added"),
        pytest.param(IPV6, ABOVE, {"count": 3}, id="too many"),
        pytest.param(IPV6, ABOVE, {"beside_writer": False}, id="with no writer"),
    ],
)
def test_anything_else_fails_the_point(tmp_path, family, route, options):
    with pytest.raises(LabError, match=f"wrong answers: {options.get('count', 1)} of"):
        _check(tmp_path, family, route, **options)


@pytest.mark.parametrize(
    ("others", "churned", "possible"),
    [
        (["2001:200::/24"], [1], {lpm.MISS}),
        (["2001:200::/24", "2001:300::/24"], [1], set()),  # a steady route keeps the fork
        (["2001:200::/24", "2001::/16", "::/0"], [1, 2], {2, 3}),
        (["2001:100:1::/48"], [1], set()),  # below the right route
    ],
)
def test_only_a_fork_that_comes_and_goes_hides_a_route(others, churned, possible):
    routes = _routes(IPV6, ["2001:100::/24", *others])
    assert ipv6_race.possible(routes, np.array(churned), routes.addresses[0], 0) == possible


def _job_with_one_raced_answer(folder, churn, file):
    job = first_job(folder, f'family = "ipv6"\nsizes = 1000\nchurn = {churn}', Uml(), cpus=2)
    routes, pool = job.inputs.routes, gateways.pool(IPV6)
    for name, destinations in (("cover", "cover"), ("0", job.lookups[0].destinations)):
        expected = job.inputs.expected[destinations]
        found = expected.found.copy()
        for n in (
            np.flatnonzero(~np.isin(found, job._workloads[1]._churned)) if name == file else ()
        ):
            if others := ipv6_race.possible(
                routes, job._workloads[1]._churned, expected.destinations[n], found[n]
            ):
                found[n] = others.pop()
                break
        columns = [
            pool[gateways.next_hops(routes)[found]],
            found != lpm.MISS,
            routes.lengths[found],
        ]
        np.column_stack(columns).astype(np.uint8).tofile(folder / f"{name}.answers")
    return job


def test_the_count_is_stored_and_said(tmp_path, capsys):
    _, values = _job_with_one_raced_answer(tmp_path, 1000, "0").check_answers(tmp_path, READINGS)
    assert [(one.metric, one.value) for one in values] == [("lookup_overlooked", 1)]
    assert "1 of the lookups overlooked a route" in capsys.readouterr().err


@pytest.mark.parametrize(("churn", "file"), [(0, "0"), (1000, "cover")])
def test_nothing_is_forgiven_while_the_writer_is_idle_or_not_started(tmp_path, churn, file):
    with pytest.raises(LabError, match="wrong answers: 1 of"):
        _job_with_one_raced_answer(tmp_path, churn, file).check_answers(tmp_path, READINGS)
