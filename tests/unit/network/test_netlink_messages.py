"""pyroute2 reads kbench's netlink messages as what they are meant to say."""

import numpy as np
import pytest
from pyroute2.netlink.rtnl.fibmsg import fibmsg
from pyroute2.netlink.rtnl.marshal import MarshalRtnl

from kbench.linux import uapi
from kbench.network import gateways, route_messages, topology
from kbench.network.setup import Setup
from kbench.routes.addresses import IPV4, IPV6
from kbench.routes.routeset import RouteSet

PREFIXES = {IPV4: [("10.0.0.0", 8), ("192.0.2.0", 24)], IPV6: [("2a00::", 12), ("2a01:1::", 48)]}
both_families = pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])


def decoded(messages):
    return list(MarshalRtnl().parse(b"".join(map(bytes, messages))))


@both_families
def test_each_copy_of_a_route_has_its_prefix_its_gateways_and_its_number(family):
    starts, lengths = zip(*PREFIXES[family], strict=True)
    routes = RouteSet(family, np.array(list(map(family.parse, starts))), np.uint8(lengths))
    setup = Setup(paths=2, vrfs=1, in_vrf=True)
    found = decoded(route_messages.of(routes, setup=setup, table=setup.table))
    assert [(route.get("dst"), route["dst_len"]) for route in found] == PREFIXES[family]
    assert [route["header"]["sequence_number"] for route in found] == [0, 1]
    pool = family.texts(gateways.pool(family, setup))
    for route, hop in zip(found, gateways.next_hops(routes, setup), strict=True):
        assert route.get_attr("RTA_TABLE") == setup.table
        paths = [(path.get("gateway"), path["oif"]) for path in route.get("multipath")]
        assert paths == [(gateway, gateways.LINK_INDEX) for gateway in pool[hop : hop + 2]]


def test_a_vrf_gets_its_table_and_its_link():
    vrf, _, _, link, _, _, joined, up, _, _ = decoded(
        topology.entrance_messages(Setup(vrfs=1), False, "veth")
    )
    assert vrf.get(("linkinfo", "data", "vrf_table")) == 1000
    assert (link.get("ifname"), link.get(("linkinfo", "kind"))) == ("in1000", "veth")
    assert (joined.get("ifname"), joined.get("master")) == ("in1000", vrf["index"])
    assert up["flags"] == up["change"] == uapi.IFF_UP


@both_families
def test_only_the_last_rule_leads_to_a_table(family):
    rules = decoded(topology.rule_messages(family, Setup(rules=2)))
    assert all(isinstance(rule, fibmsg) and rule["family"] == family.af for rule in rules)
    found = [(r.get_attr("FRA_FWMARK"), r["action"], r.get_attr("FRA_TABLE")) for r in rules]
    assert found == [(1, uapi.FR_ACT_BLACKHOLE, None), (2, uapi.FR_ACT_TO_TBL, 254)]
