"""Route files: what is written reads back, and what is doubtful is refused."""

import bz2
import csv
import gzip
import io
import ipaddress
import json
import lzma
import struct

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from xopen import xopen

from benchmarks import mrt_writer as mrt
from kbench.errors import InputError
from kbench.routes.readers import collector, read
from route_texts import SAVED_AS, WRITERS, route_n
from running import command, kbench

NET = ipaddress.ip_network
networks = st.lists(
    st.one_of(
        st.builds(lambda a, n: NET((a, n), strict=False), st.ip_addresses(v=4), st.integers(0, 32)),
        st.builds(
            lambda a, n: NET((a, n), strict=False), st.ip_addresses(v=6), st.integers(0, 128)
        ),
    ),
    min_size=1,
    max_size=12,
)
SAMPLE = list(
    map(
        NET,
        [
            "10.0.0.0/8",
            "0.0.0.0/0",
            "192.0.2.0/24",
            "192.0.2.7/32",
            "fd00::/8",
            "::/0",
            "2001:db8::1/128",
        ],
    )
)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "table.gz"  # the suffix must not matter

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read.table(str(path))

    load.path = path
    return load


def prefixes(table):
    return {
        NET(line) for routes in table.routes.values() for line in "".join(routes.text()).split()
    }


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(networks)
@example([ipaddress.ip_network("0:1:0:1:0:1:1:0/112"), ipaddress.ip_network("0.0.0.0/0")])
def test_what_is_written_reads_back(load, name, written):
    assert prefixes(load(WRITERS[name][1](written))) == set(written)


@pytest.mark.parametrize("name", WRITERS)
def test_however_it_was_saved(load, name):
    called, write = WRITERS[name]
    for how, save in SAVED_AS.items():
        table = load(save(write(SAMPLE)))
        doubts = [text for text in table.warnings if "become plain routes" not in text]
        assert (how, table.format, prefixes(table), doubts) == (
            how,
            called,
            set(SAMPLE),
            [],
        )


def test_route_n(load):
    ipv4 = [network for network in SAMPLE if network.version == 4]
    for save in SAVED_AS.values():
        assert prefixes(load(save(route_n(ipv4)))) == set(ipv4)


# What stands beside routes in some router's output. An address that starts a line and has
# nothing after it is left out, since in a plain list that is a host.
_hop = st.sampled_from(["192.0.2.77", "203.0.113.9", "2001:db8::77", "fe80::1"])
_number = st.one_of(st.integers(0, 30), st.integers(129, 70_000))
_indent = st.sampled_from(["", " ", "    ", "       ", "\t", " " * 21])
strays = st.one_of(
    st.builds("{}{}{}{}".format, _indent, _hop, st.sampled_from([" ", "\t", " " * 30]), _number),
    st.builds("{}{} 4 {} {} 0 01:10:00".format, _indent, _hop, _number, _number),
    st.builds("{}{}".format, st.sampled_from(["   ", "       ", " " * 21]), _hop),
    st.builds("{}via {}, Ethernet0/{}".format, _indent, _hop, _number),
    st.builds("{}[{}/{}] via {}".format, _indent, _number, _number, _hop),
    st.builds("{}Next hop: {}, metric {}".format, _indent, _hop, _number),
    st.builds("{}{}".format, _indent, _number),
    st.builds("{} packets, {} bytes".format, _number, _number),
    st.builds("Total: {} routes".format, _number),
    st.builds("No. of Routes: {}".format, _number),
    st.builds("Routes of {}, saved at 12:30:00".format, _hop),
    st.sampled_from(["Prefix  Next Hop", "VRF: red", "Codes: S - static", "-" * 20, "Network"]),
)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=40)
@given(networks, st.lists(st.tuples(st.integers(0), strays), min_size=1, max_size=4))
def test_stray_lines_give_the_same_prefixes_or_a_refusal(load, name, written, added):
    lines = WRITERS[name][1](written).splitlines()
    for place, stray in added:
        lines.insert(place % (len(lines) + 1), stray)
    try:
        assert prefixes(load("\n".join(lines) + "\n")) == set(written)
    except InputError as error:
        assert error.remedy


@pytest.mark.parametrize("name", ["list", "pyasn", "ip -j route", "frr json", "json lines", "csv"])
@pytest.mark.lengthy
def test_a_file_of_many_chunks(load, name):
    many = [NET((n << 8, 24)) for n in range(1 << 16, (1 << 16) + 40_000)]
    table = load(WRITERS[name][1](many + SAMPLE))
    assert (len(table.routes["ipv4"]), len(table.routes["ipv6"]), table.duplicates) == (
        40_004,
        3,
        0,
    )


MRT_WRITERS = {
    "v1": lambda nets: b"".join(map(mrt.table_dump, nets)),
    "v2": lambda nets: mrt.peer_table() + b"".join(mrt.rib(n, 2) for n in nets),
    "add-path": lambda nets: (
        mrt.peer_table() + b"".join(mrt.rib(n, 2, add_path=True) for n in nets)
    ),
}


@pytest.mark.parametrize("name", MRT_WRITERS)
@settings(max_examples=20)
@given(networks)
def test_mrt_reads_back_and_bgpdump_agrees(load, name, written):
    assert prefixes(load(gzip.compress(MRT_WRITERS[name](written)))) == set(written)
    theirs = command("bgpdump", "-m", load.path).stdout
    assert {NET(line.split("|")[5]) for line in theirs.splitlines()} == set(written)


def test_mrt_with_big_generic_and_useless_records_in_two_tables(load):
    big = mrt.rib(SAMPLE[0], 2000)
    generic = mrt.record(13, 6, bytes(4) + b"\0\2\1" + mrt.nlri(SAMPLE[4]) + mrt.entries(1))
    multicast = mrt.record(13, 3, bytes(4) + mrt.nlri(SAMPLE[2]) + mrt.entries(1))
    table = load(
        mrt.peer_table("red")
        + big
        + mrt.peer_table("blue")
        + generic
        + multicast
        + mrt.rib(SAMPLE[3], 0)
    )
    assert len(big) > 1 << 16
    assert prefixes(table) == {SAMPLE[0], SAMPLE[4]}
    assert table.skipped == {"multicast routes": 1, "prefixes with no path": 1}
    assert "red, blue" in table.warnings[0]


@pytest.mark.parametrize("shortfall", [0, 4], ids=["true length", "RIS in 2000"])
def test_each_entry_of_a_table_dump_record_is_read(load, shortfall):
    def record(nets, shortfall):
        body = bytes(4) + b"".join(mrt.table_dump(net)[16:] for net in nets)
        return struct.pack(">IHHI", 0, 12, 1, len(body) - shortfall) + body

    content = record(SAMPLE[:3], shortfall) + record(SAMPLE[3:4], shortfall)
    assert prefixes(load(content)) == set(SAMPLE[:4])
    with pytest.raises(InputError, match="cut short"):
        load(content[:-1])
    with pytest.raises(InputError, match="length does not fit"):
        load(record(SAMPLE[:3], 3))


@given(networks, st.data())
def test_an_mrt_file_cut_inside_a_record_is_refused(load, written, data):
    last = mrt.rib(written[0])
    cut = data.draw(st.integers(1, len(last) - 1))
    with pytest.raises(InputError, match=r"offset \d+: it is cut short"):
        load(MRT_WRITERS["v2"](written) + last[:cut])


@pytest.mark.parametrize("name", MRT_WRITERS)
@settings(max_examples=150)
@given(
    networks,
    st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=4),
    st.booleans(),
)
def test_corrupted_mrt_is_refused_or_a_valid_table(load, name, written, damage, packed):
    content = MRT_WRITERS[name](written)
    content = bytearray(gzip.compress(content, mtime=0) if packed else content)
    for place, byte in damage:
        content[place % len(content)] = byte
    try:
        table = load(bytes(content))
    except InputError as error:
        assert error.remedy
    else:
        assert 1 <= len(prefixes(table)) <= len(written)  # ipaddress accepts each


def _zstd(data):
    with xopen(buffer := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(data)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, _zstd])
def test_compression_is_seen_through_and_a_cut_is_not(load, compress):
    packed = compress(WRITERS["list"][1](SAMPLE).encode())
    assert prefixes(load(packed + compress(b"1.0.0.0/8\n"))) == {*SAMPLE, NET("1.0.0.0/8")}
    assert len(kbench("routes", "list", "-", feed=packed).stdout.split()) == len(SAMPLE)
    with pytest.raises(InputError, match="cut short"):
        load(packed[:-3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("\n\n", "holds no route"),
        ("404 Not Found\n", "holds no route: its first line is '404 Not Found'"),
        ('{"error": "quota"}', "holds no route"),
        ("<!DOCTYPE html>\n<p>10.0.0.0/8</p>\n", "line 1: it is a web page"),
        ("10.0.0.0/8\n\n10.0.0.0/33\n", "line 3: .* at most 32 bits"),
        ("10.0.0.0/8\n300.0.0.0/8\n", "line 2: .* not an IPv4 address"),
        ("10.0.0.0/8\n010.0.0.0/8\n", "line 2: .* not an IPv4 address"),
        ("10.0.0.0/8\n10.1.0/24\n", "line 2: this looks like a route"),
        ("10.0.0.0/8\n10.1.", "line 2: this looks like a route"),
        ("10.0.0.0/8\n10.1.0.0/", "line 2: this looks like a route"),
        ("10.0.0.0/8\n10.1.0.0/1x\n", "line 2: this looks like a route"),
        ("10.0.0.0/8\n2001:db8::g/32\n", "line 2: this looks like a route"),
        ("10.0.0.0/8\n10.1.0.0 255.0.255.0\n", "line 2: .* nor a netmask"),
        ("10.0.0.0/8 11.0.0.0/8\n", "line 1: .* more than one prefix"),
        ("10.0.0.0/8,11.0.0.0/8\n", "line 1: several columns"),
        ("network,asn\n10.0.0.0,24\n", "line 2: no column gives the prefix length"),
        ("asn,prefix\n1,10.0.0.0/8\n2,10.1.0/16\n", "line 3: this looks like a route"),
        ('prefix,name\n10.0.0.0/8,"a\n11.0.0.0/8,b\n', "cut or malformed"),
        ("ip route 10.0.0.0/8 null0\nip route 11.0.0.0/8 null0\n", "line 1: there is a prefix"),
        ("Inside 12.0.0.0/8\n10.0.0.0/8\n11.0.0.0/8\n", "line 1: there is a prefix"),
        ("10.0.0.0/8\n10.1.0.0/2", "line 2: it seems to be cut short"),
        ("10.0.0.0/8\n10.1.0.0", "line 2: it seems to be cut short"),
        ("10.0.0.0/8 dev a\nblackhole 2001:db8::/3", "line 2: it seems to be cut short"),
        *(
            (f"{heading}\nCodes: S - static\nS 10.0.0.0/8\nS 11.0.0.0/8\n", "headings count 3")
            for heading in (
                "IPv6 Routing Table - default - 3 entries",
                "inet.0: 3 destinations, 4 routes",
                "    Destinations : 3    Routes : 4",
            )
        ),
        ("route 10.0.0.0/8 blackhole;\nroute 10.1.0/24 blackhole;\n", "line 2: this is no route"),
        ("route 10.0.0.0/8 blackhole;\nroute 10.1.0.0 blackhole;\n", "line 2: this is no route"),
        ("10.0.0.0/8 dev a\nblackhole 10.0.0/8\n", "line 2: this looks like a route"),
        ("*> 10.0.0.0/8 192.0.2.1 0 i\n --More-- \n", "line 2: a pager"),
        ("*> 10.0.0.0/8 192.0.2.1 0 i\n*> 10.1.0.0  192.0.2.1 0 i\n", "line 2: .* classful"),
        ("*> 10.0.0.0/8 192.0.2.1 0 i\n*> 10.1.", "line 2: this looks like a route"),
        ("Gateway of last resort is not set\nS   10.1.0.0 [1/0]\n", "line 2: no heading .* mask"),
        (" 10.0.0.0/24 is subnetted, 1 subnets\nS   11.1.1.0 [1/0]\n", "line 2: no heading"),
        (
            " 10.0.0.0/24 is subnetted, 1 subnets\nS 10.0.1.0\nS 11.0.0.0/8\nS 10.2.0.0/16\n",
            "line 4: this `show ip route` was edited",
        ),
        ("S>* 10.0.0.0/8 [1/0] via ::1\nS>* 11.0.0/8 [1/0] via ::1\n", "line 2: .* an address"),
        ("Prefix  Next Hop\n10.0.0.0/8 drop\n      11.0.0.0/8\n", "a route or a next hop"),
        ("Dest Prefix[Flags]\n10.0.0.0/8 Local\nNo. of Routes: 2\n", "footer counts 2 routes"),
        ("10.0.0.0/8\n11.0.0.0/8\nTotal: 1 prefixes\n", "line 3: its footer counts 1"),
        ("10.0.0.0/8 Remote BGP\n  192.0.2.2  0\n", "line 2: this is no list"),
        ("10.0.0.0/8 192.0.2.1\n192.0.2.2\n", "line 2: this is no list"),
        ("10.0.0.0/8\n    192.0.2.2\n", "line 2: .* not indented alike"),
        ("192.0.2.2 4 64497 120\n192.0.2.3 4 64498 120\n", "cannot be a prefix length"),
        ("a,192.0.2.64,8\n", "cannot be a prefix length"),
        ("192.0.2.2 0.0.0.0\n", "either of two columns"),
        ("10.0.0.0/8\nnext hop 192.0.2.2\n", "line 2: this line holds an address"),
        ("10.0.0.0/8 static\ndefault  -  static\n", "line 2: this looks like a route"),
        ("10.0.0.0/8 dev a\n192.0.2.2\n", "line 2: this looks like a route"),
        ("10.0.0.1/8 vlan1 up\n11.0.0.1/8 vlan2 up\n", "the addresses of interfaces"),
        ("Address is, 10.0.0.1/32\n" + "up\n" * 9, "9 of its lines are text"),
        ("Neighbor  V  AS MsgRcvd\n192.0.2.0 4 64497 1\n", "`show bgp summary`"),
        ("192.0.2.2 dev a lladdr 00:00:5e:00:53:01 STALE\n", "`ip neigh`"),
        ('[{"dst":"192.0.2.2","dev":"a","state":["FAILED"]}]', "`ip neigh`"),
        ("::/0\n  no route\nfe80::/10\n  receive for Null0\n", "`show ipv6 cef`"),
        ("10.0.0.0/8, epoch 0\n  recursive via 192.0.2.2\n", "detailed form of `show ip cef`"),
        ("0.0.0.0/0\n  not in use\n10.0.0.0/8\n", "line 2: .* this line is indented"),
        ("Destination Gateway Genmask Flags\nlink-local * 255.255.0.0 U\n", "line 2: .* a name"),
        ("U|W|2.0|a|b|||64497|192.0.2.2|10.0.0.0/8||\n", "BGP updates"),
        (" 0 chain=forward dst-address=10.0.0.0/8 action=drop\n", "firewall rules"),
        ("test|ZZ|ipv4|10.0.0.0|8|20200101|assigned\n", "delegations"),
        ("; Prefixes-v4 : 2\n10.0.0.0/8\t1\n", "cut short: its header counts 2"),
        ("BGP4MP|1|A|192.0.2.1|1|10.0.0.0/8|1|IGP||\n", "line 1: it holds BGP updates"),
        ("TABLE_DUMP2|1|B|192.0.2.1|1|10.0.0.0/2", "line 1: the line is cut short"),
        ('[{"dst":"10.0.0.0/8"},{"dst":"11.0.', "the JSON is cut short"),
        ('{"routes": {\n"10.0.0.0/8": [],\n', "the JSON is cut short"),
        ('{"CIDR":"10.0.0.0/8"}\n{"CIDR":"10.0.0.0/88"}\n', "line 2: an entry is no route"),
        ('{"prefixes": [{"ip_prefix": "10.0.0.0/8"}]}', "no known format"),
        ("10.0.0.0/8\n11/8\n", "line 2: this looks like a route"),
        ("10.0.0.0/8\ndefault\n", "line 2: this looks like a route"),
        ("ip,asn\n10.0.0.1,13\n", "no column gives the prefix length"),
        ("ipv4 prefix,ipv6 prefix\n10.0.0.0/8,\n11.0.0.0/8,::/0\n", "line 3: several columns"),
        ("Destination Gateway Flags\n10/8 192.0.2.1 UGS\n", "netstat"),
        ("10.0.0.0 0.0.0.0 255.0.0.0\n", "line 1: either of two columns"),
        ("10.0.0.0/8 dev a\nDump terminated\n", "line 2: the output was broken off"),
        ("\x1b[2K10.0.0.0/8 dev a\n", "control codes"),
        ('{"routes": {"1.0.0.0/24": [], "2.0.x.0/24": []}}', "an entry is no route"),
        ("[[" * 5000, "JSON is nested over"),
        ('[{\n"dst": "10.0.0.0/8"\n"dev": "a"\n}]\n', "line 3: the JSON is malformed at '\"dev"),
        ('[{"dst":"10.0.0.0/8"}]\n]\n', "line 2: the JSON is malformed"),
        ('[{"dst":"10.0.0.0/8"},{"dst":"11.0.\n', "line 1: the JSON is cut short"),
        ('{"a": "' + "}" * 600_000, "a JSON string is over"),
        ('{"a": ' + "9" * 5000 + "}", "the JSON is malformed"),
        ("10.0.0.0/8\n".encode("utf-16"), "neither MRT nor UTF-8"),
        (mrt.record(16, 4, bytes(40)), "offset 0: it holds BGP updates"),
        (mrt.peer_table(), "holds no route"),
        (mrt.rib(SAMPLE[0]) + struct.pack(">IHHI", 0, 13, 2, 1 << 31), "the limit is 16 MiB"),
        ("10.0.0.0/8\n" + "x" * 600_000, "line 2: the line is longer"),
        (bz2.compress(b"10.0.0.0/8\n" * 2_000_000), "expands more than"),
        (bz2.compress(b"10.0.0.0/8\n") + b"XZh" + bytes(100_000), "goes on past its end"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_doubtful_file_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(InputError, match=rf"table\.gz.*{cause}") as caught:
        load(content)
    assert caught.value.remedy


def test_a_prompt_may_follow_json_on_its_line(load):
    first, second = (WRITERS["ip -j route"][1]([network]).strip() for network in SAMPLE[2:4])
    text = f"{first}[root@r1 ~]# ip -j route show table 7\n{second}[root@r1 ~]# "
    assert prefixes(load(text)) == set(SAMPLE[2:4])


def test_the_far_end_of_a_tunnel_is_no_route(load):
    text = '[{"dst":"10.0.0.0/8","encap":"ip","dst":"192.0.2.7","dev":"a"}]'
    assert prefixes(load(text)) == {NET("10.0.0.0/8")}


def test_colours_are_removed_from_json_that_is_one_long_line(load):
    many = [NET((n << 8, 24)) for n in range(1 << 16, (1 << 16) + 9000)]
    text = WRITERS["ip -j route"][1](many).replace(",", "," + "\x1b[1;39m\x1b[0m" * 5)
    assert prefixes(load(text)) == set(many)


def test_too_many_prefixes_are_refused(load, monkeypatch):
    monkeypatch.setattr(collector, "MAX_PREFIXES", 6)
    assert len(prefixes(load(WRITERS["list"][1](SAMPLE[:6] * 3)))) == 6
    with pytest.raises(InputError, match="more than 6 distinct"):
        load(WRITERS["list"][1](SAMPLE))


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("10.0.0.0/8 dev a\n11.0.0.0/8 dev b table red\n", "main, red"),
        ('[{"dst":"10.0.0.0/8"},{"dst":"11.0.0.0/8","table":"red"}]', "main, red"),
        (
            "Table a:\n10.0.0.0/8 blackhole [s 10:00] *\n"
            "Table b:\n11.0.0.0/8 blackhole [s 10:00] *\n",
            "a, b",
        ),
        ("Instance a:\n*> 10.0.0.0/8 0.0.0.0\nInstance b:\n*> 11.0.0.0/8 0.0.0.0\n", "a, b"),
        (
            '{"a":{"vrfName":"a","routes":{"10.0.0.0/8":[]}},'
            '"b":{"vrfName":"b","routes":{"11.0.0.0/8":[]}}}',
            "a, b",
        ),
        ("VRF a:\nS>* 10.0.0.0/8 via ::1\nVRF c:\nVRF b:\nS>* 11.0.0.0/8 via ::1\n", ": a, b"),
        ("S 10.0.0.0/8 [1/0]\nRouting Table: b\nS 11.0.0.0/8 [1/0]\n", "default, b"),
        ("*> 10.0.0.0/8 ::1\nVRF: b\n*> 11.0.0.0/8 ::1\n", "default, b"),
        ("netns: a\n10.0.0.0/8 dev a\nnetns: b\n11.0.0.0/8 dev a\n", "netns: a, netns: b"),
        ('{"a":{"10.0.0.0/8":[{}]},"b":{"11.0.0.0/8":[{}]}}', "a, b"),
        ('{"10.0.0.0/8":[{"table":254}],"11.0.0.0/8":[{"table":7}]}', "default, table 7"),
        ("vrf,prefix\na,10.0.0.0/8\nb,11.0.0.0/8\n", "a, b"),
        ("*> 10.0.0.0/8 ::1\n*> 11.0.0.0/8 ::1\nDisplayed  3 routes\n", "counts 3 routes"),
        ("10.0.0.0/8\n11.0.0.0/8", "last line has no end"),
        ('{"vrfs":{"a":{"routes":{"10.0.0.0/8":{}}},"b":{"routes":{"11.0.0.0/8":{}}}}}', "a, b"),
    ],
)
def test_warnings(load, content, warning):
    table = load(content)
    assert prefixes(table) == {NET("10.0.0.0/8"), NET("11.0.0.0/8")}
    assert [warning in text for text in table.warnings] == [True]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('[{"dst":"10.0.0.0/8","encap":"ip","dst":"192.0.2.9"}]', "10.0.0.0/8"),
        ("Next Hop,Network Address,Prefix Length\n192.0.2.1,10.1.0.0,16\n", "10.1.0.0/16"),
        ("gateway,address,netmask\n192.0.2.1,10.1.0.0,255.255.0.0\n", "10.1.0.0/16"),
        ("network,prefix,nexthop\n10.0.0.0,8,192.0.2.1\n", "10.0.0.0/8"),
        ("*> 10.0.0.0  2001:DB8::1  0 i\n*> 0.0.0.0  swp1  0 i\n", "10.0.0.0/8 0.0.0.0/0"),
        ("*>e64:ff9b::/96 ::1 0 i\n*&i2.0.0.0/24 192.0.2.1 0 i\n", "64:ff9b::/96 2.0.0.0/24"),
        (
            "*> ::/0 ::1 0 i\n  e64:ff9b::/96 ::1 0 i\n * # 2.0.0.0/8 ::1 i\n",
            "::/0 64:ff9b::/96 2.0.0.0/8",
        ),
        ('{"fd00::/8":[{"prefix":"fc00::/8 from fd00::/8"}]}', "fc00::/8"),
        (
            "Destination  Gateway\ndefault  -\nfd00::/8  ::1\ndefault  192.0.2.1\n",
            "::/0 fd00::/8 0.0.0.0/0",
        ),
        ("Prefix  Next Hop\n0.0.0.0/0  no route\n10.0.0.0/8  drop\n", "10.0.0.0/8"),
        (
            "Codes: S - static\nS*  0.0.0.0 0.0.0.0 [1/0]\nS   10.0.0.0 255.0.0.0\n",
            "0.0.0.0/0 10.0.0.0/8",
        ),
        ("prefix,source,comment\n10.0.0.0/8,11.0.0.0/8,was 12.0.0.0/8\n", "10.0.0.0/8"),
        ("inet.0: 2 destinations, 2 routes (1 active, 1 hidden)\n* 10.0.0.0/8 S 5\n", "10.0.0.0/8"),
        (
            "router id 192.0.2.1;\nprotocol static { route 10.0.0.0/8 drop; route ::/0 drop; }\n"
            "/* route 11.0.0.0/8 drop;\nroute 12.0.0.0/8 drop; */ route 13.0.0.0/8 drop;\n"
            "route 14.0.0.0/8 max 24 as 64496;\n",
            "10.0.0.0/8 ::/0 13.0.0.0/8",
        ),
        ("6 10.0.0.0/8 proto 4\n2 10.0.0.1 dev a\n", "10.0.0.0/8"),
        ("network,length\n10.0.0.0,8.0\n", "10.0.0.0/8"),
        ("TABLE_DUMP2|7|1|B|192.0.2.1|1|10.0.0.0/8|1|IGP|192.0.2.1|0|0||NAG||\n", "10.0.0.0/8"),
        ("10.0.0.0/8\n192.0.2.7\n", "10.0.0.0/8 192.0.2.7/32"),
        ("default metric 1\n\tnexthop via 192.0.2.1\nfd00::/8 dev a\n", "0.0.0.0/0 fd00::/8"),
        ("fc00::1 encap seg6local action End.DT6 table local dev a\n", "fc00::1/128"),
        ("BIRD 2.0 ready.\n::/0 unicast [a 1]\n65000:1 10.0.0.0/24 unicast [a 1]\n", "::/0"),
    ],
)
def test_corners_of_the_formats(load, content, expected):
    assert prefixes(load(content)) == set(map(NET, expected.split()))


def test_a_bare_default_takes_the_files_family_and_local_routes_are_skipped(load):
    table = load("default dev tun0 metric 9\n2001:db8::/64 dev a\nlocal ::1 dev lo table local\n")
    assert prefixes(table) == {NET("::/0"), NET("2001:db8::/64")}
    assert table.skipped == {"routes of the local table": 1}


def test_info_counts_what_it_merged_masked_and_skipped():
    text = "# mine\n10.0.0.0/8\n10.1.2.3/8\n10.0.0.0/8\n2001:DB8::1/32\n10.0.0.0/24\n"
    info = json.loads(kbench("routes", "info", "-", "--json", feed=text).stdout)
    assert (
        info.items()
        >= {"format": "list", "ipv4": 2, "ipv6": 1, "duplicates": 2, "host_bits_masked": 2}.items()
    )
    assert info["lengths"] == {"ipv4": {"8": 1, "24": 1}, "ipv6": {"32": 1}}
    assert "Skipped: 1 comments" in kbench("routes", "info", "-", feed=text).stdout
    assert "No such file" in kbench("routes", "info", "absent", status=2).stderr


@pytest.mark.parametrize("folder", ["samples", "samples/routers", "samples/lists"])
def test_the_shared_samples(shared, folder):
    with (shared / folder / "expected.tsv").open() as file:
        expected = list(csv.DictReader(file, delimiter="\t"))
    assert len(expected) > (15 if folder == "samples/lists" else 20)
    for row in expected:
        try:
            table = read.table(str(shared / folder / row["file"]))
            found = [str(len(routes)) for routes in table.routes.values()]
        except InputError:
            found = ["refuse", "refuse"]
        allowed = [[row["ipv4"], row["ipv6"]]]
        if row.get("may_refuse") == "yes":
            allowed.append(["refuse", "refuse"])
        assert found in allowed, row["file"]
