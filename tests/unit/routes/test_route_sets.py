"""Route sets, patterns, traces, and the longest-prefix match that checks the kernel."""

import ipaddress
import re
import struct
from collections import Counter

import dpkt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kbench.errors import InputError
from kbench.network import gateways
from kbench.network.setup import Setup
from kbench.routes import fit, lpm, model, patterns
from kbench.routes.addresses import IPV4, IPV6
from kbench.routes.readers import read, traces
from kbench.routes.routeset import RouteSet
from kbench.run import plan
from kbench.scenarios import catalogue
from running import kbench

NAMES = catalogue.route_sets()


def synthetic(name, size, density=None, seed=1):
    return catalogue.synthetic(catalogue.named(name)[0], size, seed, density)


def numbers(rows):
    return [int.from_bytes(row.tobytes()) for row in rows]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.lengthy
def test_sets_are_whole_distinct_and_nested_from_1_to_2_million(name):
    smaller = None
    for size in (1, 1000, 600_000, 2_000_000):
        routes = synthetic(name, size, 0.001)
        keys = routes.keys()
        assert len(routes) == size
        assert (keys[1:] > keys[:-1]).all()
        assert ((routes.addresses & routes.masks) == routes.addresses).all()
        assert smaller is None or (keys[np.searchsorted(keys, smaller)] == smaller).all()
        smaller = keys


@pytest.mark.parametrize("name", ["ipv4-32", "ipv6-full", "ipv6-128"])
@pytest.mark.lengthy
def test_the_seed_decides(name):
    args = ["--size", 50]
    if name == "ipv4-32":
        args += ["--density", 0.1]
    listed = [kbench("routes", "list", name, *args, "--seed", seed).stdout for seed in (1, 1, 2)]
    assert listed[0] == listed[1] != listed[2]


@pytest.mark.parametrize("density", [1, 0.5, 0.1, 0.05, 0.01, 0.001])
def test_density_is_routes_over_slots(density):
    hosts = numbers(synthetic("ipv4-32", 4000, density).addresses)
    subnets = [hosts[start : start + 1000] for start in range(0, 4000, 1000)]
    sites = [n >> 80 for n in numbers(synthetic("ipv6-48", 1000, density).addresses)]
    for slots in [*subnets, sites]:
        assert 1000 / (slots[-1] - slots[0] + 1) == pytest.approx(density, rel=0.003)


def test_an_excerpt_holds_every_smaller_one_and_is_spread_over_the_table():
    table = synthetic("ipv6-48", 10_000)
    small, large = (set(numbers(table.excerpt(n, 5).addresses)) for n in (100, 5000))
    assert small < large
    assert 30 < sum(number < numbers(table.addresses)[5000] for number in small) < 70


@pytest.mark.lengthy
def test_the_committed_model_is_what_the_script_fits(shared, capsys):
    fit.main(str(shared / "tables/ris-2026.txt.gz"), "RIPE RIS, peer AS3333, 2026-05-11")
    assert capsys.readouterr().out == model.PARAMETERS.read_text()


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
@given(st.data())
def test_lpm_agrees_with_trying_every_route(family, data):
    # Few distinct bytes, so that prefixes nest and destinations hit.
    address = st.lists(
        st.sampled_from([0, 1, 128, 255]), min_size=family.width, max_size=family.width
    )
    pairs = data.draw(
        st.lists(st.tuples(address, st.integers(0, family.bits)), min_size=1, max_size=20)
    )
    given_rows, lengths = (np.array(column, np.uint8) for column in zip(*pairs, strict=True))
    routes = RouteSet(family, given_rows & family.masks[lengths], lengths).distinct()
    destinations = np.concatenate(
        [given_rows, np.array(data.draw(st.lists(address, min_size=1)), np.uint8)]
    )
    networks = list(map(ipaddress.ip_network, "".join(routes.text()).split()))
    for text, found in zip(
        family.texts(destinations), lpm.match(routes, destinations), strict=True
    ):
        holders = [i for i, network in enumerate(networks) if ipaddress.ip_address(text) in network]
        assert found == max(holders, key=lambda i: networks[i].prefixlen, default=lpm.MISS)


@pytest.mark.parametrize("name", NAMES)
def test_gateways_are_spread_evenly(name):
    uses = Counter(gateways.next_hops(synthetic(name, 6400), Setup(gateways=64)).tolist())
    assert len(uses) == 64
    assert 55 < min(uses.values()) <= max(uses.values()) < 150


def _drawn(pattern, name="ipv6-48", size=1000):
    routes = synthetic(name, size, 0.1)
    found = (
        patterns.pattern(pattern)
        .within(catalogue.named(name)[0].scan_range)
        .destinations(routes, 1)
    )
    return found, lpm.match(routes, found)


def test_random_takes_every_route_equally_and_dependent_takes_the_same():
    destinations, found = _drawn("random")
    assert set(Counter(found.tolist()).values()) == {100}
    assert len(set(numbers(destinations))) == 100_000
    assert (_drawn("dependent")[0] == destinations).all()


def test_zipf_halves_from_the_first_rank_to_the_second():
    (_, first), (_, second) = Counter(_drawn("zipf")[1].tolist()).most_common(2)
    assert first / second == pytest.approx(2, rel=0.1)


def test_repeat_stays_on_an_address():
    assert len(set(numbers(_drawn("repeat")[0][:1024]))) == 1


@pytest.mark.parametrize("name", NAMES)
def test_scan_ascends_over_hits_and_miss_never_hits(name):
    destinations, found = _drawn("scan", name)
    assert numbers(destinations) == sorted(numbers(destinations))
    assert (found != lpm.MISS).all()
    assert set(_drawn("miss", name)[1].tolist()) == {lpm.MISS}


def test_scan_weighs_routes_by_their_addresses(tmp_path):
    (tmp_path / "t").write_text("10.0.0.0/8\n10.0.0.0/9\n10.128.0.0/9\n20.0.0.0/8\n30.0.0.0/9\n")
    routes = read.table(str(tmp_path / "t")).routes["ipv4"]
    found = patterns.pattern("scan").destinations(routes, 1)
    shares = [(found[:, 0] == first).mean() for first in (10, 20, 30)]
    assert shares == pytest.approx([0.4, 0.4, 0.2], abs=0.01)


V4 = bytes(dpkt.ip.IP(src=bytes(4), dst=bytes([192, 0, 2, 1])))
V6 = bytes(dpkt.ip6.IP6(src=bytes(16), dst=IPV6.parse("2001:db8::1").tobytes()))
FRAMES = {
    1: [
        bytes(12) + b"\x81\x00\0\1\x08\x00" + V4,
        bytes(12) + b"\x86\xdd" + V6,
        bytes(12) + b"\x08\x06" + V4,
    ],
    113: [bytes(14) + b"\x08\x00" + V4, bytes(14) + b"\x86\xdd" + V6],
    276: [b"\x08\x00" + bytes(18) + V4, b"\x86\xdd" + bytes(18) + V6],
    101: [V4, V6, V6[:30]],
}


def _traced(path):
    found = traces.read(path)
    return IPV4.texts(found["ipv4"]) + IPV6.texts(found["ipv6"])


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize("link", FRAMES)
def test_a_capture_gives_its_destinations_unless_it_is_cut(tmp_path, writer, link):
    path = tmp_path / "capture"
    with path.open("wb") as file:
        writer(file, linktype=link).writepkts((1, frame) for frame in FRAMES[link])
    assert _traced(path) == ["192.0.2.1", "2001:db8::1"]
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(InputError, match="cut short"):
        traces.read(path)


def _block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(f"{order}I", len(body) + 12)
    return struct.pack(f"{order}I", kind) + size + body + size


@pytest.mark.parametrize("order", "<>")
def test_each_packet_of_a_pcapng_is_read_by_its_own_link_type(tmp_path, order):
    def block(kind, form, *fields, frame=b""):
        return _block(kind, struct.pack(order + form, *fields) + frame, order)

    ethernet = bytes(12) + b"\x08\x00" + V4
    section = block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)
    links = [block(1, "HHI", link, 0, 0) for link in (1, 101)]
    bare = block(6, "5I", 1, 0, 0, len(V6), len(V6), frame=V6)
    simple = block(3, "I", len(ethernet), frame=ethernet)
    later = section + links[1] + block(3, "I", len(V4), frame=V4)
    (path := tmp_path / "capture").write_bytes(section + b"".join(links) + bare + simple + later)
    assert _traced(path) == ["192.0.2.1", "192.0.2.1", "2001:db8::1"]


def test_mpls_and_pppoe_are_opened_and_each_skipped_packet_has_its_reason(tmp_path, capsys):
    packet = b"\x45\0\0\x14" + V4[4:]
    payloads = [
        b"\x88\x47\0\1\0\x40\0\2\1\x40" + packet,
        b"\x88\x64\x11\0\0\1\0\x2a\0\x57" + V6,
        b"\x88\x47\0\1\1\x40" + bytes(40),
        b"\x08\x06" + bytes(28),
        b"\x08\x00" + packet[:18],
    ]
    with (path := tmp_path / "capture").open("wb") as file:
        dpkt.pcap.Writer(file).writepkts((1, bytes(12) + payload) for payload in payloads)
    assert _traced(path) == ["192.0.2.1", "2001:db8::1"]
    assert re.findall(r"skipped 1 (.*)", capsys.readouterr().err) == [
        "MPLS packets whose payload is not IP",
        "packets that are not IP",
        "packets that were captured without their destination",
    ]


def test_the_shared_captures(shared):
    folder = shared / "samples/routers/traces"
    expected = dict(map(str.split, (folder / "expected.tsv").read_text().splitlines()[1:]))
    assert {name: str(len(_traced(folder / name))) for name in expected} == expected != {}
    assert _traced(folder / "two-link-types.pcapng") == ["198.51.100.1", "203.0.113.1"]


def test_an_address_list_as_users_save_it(tmp_path):
    path = tmp_path / "list"
    path.write_text(
        '\ufeffMy trace\r\ndst;bytes\r\n\r\n"192.0.2.1";60\r\n2001:DB8::1 # web\r\n192.0.2.1'
    )
    assert _traced(path) == ["192.0.2.1", "192.0.2.1", "2001:db8::1"]
    for text, cause in [
        ("192.0.2.1\n192.0.2\n", "line 2"),
        ("10.0.0.1,10.0.0.2\n", "more than one"),
        ("1,8.8.8.8\n2,1.1.1.300\n", "line 2: this looks like an address"),
        ("hello\n", "no address"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            traces.read(path)


def _sizes(suite, name, **options):
    return sorted(
        {point.size for point in plan.plan(plan.Options([name], **options), suite).points}
    )


def test_suites_have_their_sizes(tmp_path):
    assert _sizes("quick", "ipv6-full") == [1, 10, 100, 1000, 10_000, 100_000, 246_175]
    assert _sizes("articles", "ipv6-full")[-2:] == [20_000, 40_000]
    assert _sizes("history", "ipv4-32") == [500_000]
    assert _sizes("full", "ipv4-full")[-3:] == [1_000_000, 1_042_325, 2_000_000]
    (tmp_path / "t").write_text("".join(synthetic("ipv4-32", 150).text()))
    assert _sizes("quick", "ipv4-full", routes=[str(tmp_path / "t")]) == [1, 10, 100, 150]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenarios": ["ipv4"]}, "no scenario"),
        ({"suite": "fast"}, "no suite"),
        ({"sizes": "1,000"}, "not a number of routes"),
        ({"sizes": "9M"}, "past the limit"),
        ({"patterns": "linear"}, "no pattern"),
        ({"densities": "0.3"}, "no density"),
        ({"functions": "memcpy"}, "no function"),
        ({"scenarios": ["ipv6-48"], "functions": "fib_lookup"}, "names none for IPv6"),
        ({"scenarios": ["ipv6-full"], "routes": ["t"]}, "no IPv6 route"),
        ({"scenarios": ["ipv4-32"], "routes": ["t"]}, "no scenario named uses"),
        ({"sizes": "2", "routes": ["t"]}, "has 1 IPv4 routes, fewer than 2"),
        ({"routes": ["t", "./t"]}, "two tables"),
    ],
)
def test_bad_options_are_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t").write_text("10.0.0.0/8\n")
    with pytest.raises(InputError, match=cause):
        plan.plan(plan.Options(**options), "quick")


@pytest.mark.lengthy
def test_export_writes_every_density(tmp_path):
    kbench("routes", "export", tmp_path, "--size", "7")
    assert [len(path.read_text().split()) for path in tmp_path.iterdir()] == [7] * 15


@pytest.mark.parametrize("kept_bytes", [0, 1000])
@pytest.mark.lengthy
def test_a_synthetic_table_that_was_cut_in_the_cache_is_drawn_again(own_cache, kept_bytes):
    first = kbench("routes", "list", "ipv6-full", "--size", 50).stdout
    (file,) = own_cache.glob("models/*")
    file.write_bytes(file.read_bytes()[:kept_bytes])
    assert kbench("routes", "list", "ipv6-full", "--size", 50).stdout == first


@pytest.mark.parametrize("family", [IPV4, IPV6], ids=["ipv4", "ipv6"])
def test_a_listing_of_addresses_reads_back_as_they_were(family):
    rows = np.random.default_rng(1).integers(0, 256, (2000, family.width), np.uint8)
    rows[0], rows[1] = 0, 255
    *lines, last = family.listing(rows).decode().split("\n")
    assert (np.array(list(map(family.parse, lines))) == rows).all()
    assert last == family.listing(rows[:0]).decode() == ""
