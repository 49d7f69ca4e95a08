"""A layout that kbench does not know is refused, with a command that makes a list of it."""

import bz2
import gzip
import lzma

import pytest

from kbench.errors import InputError
from kbench.routes.readers import read
from running import command, kbench

A, B, C = "172.16.0.0/12", "198.18.0.0/15", "2001:db8:7::/48"
LAYOUTS = {
    "second column": f"[Peer]\nAllowedIPs = {A}, {C}\nAllowedIPs = 10.0.0.0/8, {B}\n",
    "under one title": f"prefix\n{A},{B},{C},10.0.0.0/8\n",
    "titled column": f"network,backup\n{A},{B}\n{C},10.0.0.0/8\n",
    "later row": f"{A},x\n{B},{C}\n10.0.0.0/8,y\n",
    "one line": f"{A} {B} {C} 10.0.0.0/8\n",
    "set": f"set s {{\n\telements = {{ {A},\n\t\t{B},\n\t\t{C},\n\t\t10.0.0.0/8 }}\n}}\n",
    "commands": "".join(f"add s {one}\n" for one in (A, B, C, "10.0.0.0/255.0.0.0")),
    "glued to words": f"R{A} 0\nip4:{B}\nroute6:{C}\nR10.0.0.0/8 1\n",
    "JSON": f'{{"a": [{{"net": "{A}"}}, "{B}", "{C}", "10.0.0.0/8"]}}\n',
    "JSON's second key": f'{{"cidr": "{A}", "more": "{B}, {C}"}}\n{{"cidr": "10.0.0.0/8"}}\n',
    "ip route in one line": f"{A} dev a {B} dev a {C} dev a 10.0.0.0/8 dev a\n",
    "BIRD's filter": f"route {A} drop;\nroute 10.0.0.0/8 drop;\ndefine OURS = [ {B}, {C} ];\n",
}


def extracted(name, folder, feed=""):
    """What kbench reads in the output of the command that ends its refusal."""
    refusal = kbench("routes", "list", "--", name, status=2, cwd=folder, feed=feed).stderr
    listed = command("sh", "-c", refusal.splitlines()[-1], cwd=folder, feed=feed).stdout
    return set(kbench("routes", "list", "-", feed=listed).stdout.split())


def read_after_extraction(file, folder):
    with pytest.raises(InputError) as refusal:
        read.table(str(file))
    (folder / "list").write_text(command("sh", "-c", refusal.value.remedy.splitlines()[-1]).stdout)
    tables = read.table(str(folder / "list")).routes.values()
    return [set("".join(routes.text()).split()) for routes in tables]


@pytest.mark.parametrize("name", LAYOUTS)
def test_no_prefix_is_dropped_and_the_command_finds_them_all(tmp_path, name):
    (tmp_path / "file").write_text(LAYOUTS[name])
    assert read_after_extraction(tmp_path / "file", tmp_path) == [{A, B, "10.0.0.0/8"}, {C}]


def test_the_command_takes_each_form_of_an_ipv6_prefix(tmp_path):
    forms = {"::/0", "::1/128", "64:ff9b::/96", "400::/6", "fd00::/8", "1:2:3:4:5:6:7:8/128"}
    (tmp_path / "file").write_text("".join(f"permit {form.upper()};\n" for form in forms))
    assert read_after_extraction(tmp_path / "file", tmp_path) == [set(), forms]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_the_command_unpacks_the_file(tmp_path, pack):
    (tmp_path / "file").write_bytes(pack(f"allow {A}\nallow {C}\n".encode()))
    assert read_after_extraction(tmp_path / "file", tmp_path) == [{A}, {C}]


@pytest.mark.parametrize("name", ["-r it's $(touch made) *; [b].conf", "-"])
def test_the_printed_command_runs_whatever_the_file_is_called(tmp_path, name):
    text = f"allow {A}\nallow {C}\n"
    (tmp_path / name).write_text(text)
    assert extracted(name, tmp_path, feed=text if name == "-" else "") == {A, C}
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_a_bsds_table_keeps_its_default_and_host_routes(tmp_path):
    heading = "Destination  Gateway  Flags  Netif\n"
    (tmp_path / "file").write_text(
        f"Routing tables\n\nInternet:\n{heading}default  link#2  US  tun0\n{A}  link#1  U  em0\n"
        f"127.0.0.1  link#3  UH  lo0\n\nInternet6:\n{heading}default  link#2  US  tun0\n"
        "fe80::%em0/64  link#1  U  em0\n"
    )
    expected = [{"0.0.0.0/0", A, "127.0.0.1/32"}, {"::/0", "fe80::/64"}]
    assert read_after_extraction(tmp_path / "file", tmp_path) == expected


@pytest.mark.parametrize("text", ["Not Found\n", f"{A} dev a\nDump terminated\n", f"{A}\n10.1."])
def test_a_broken_file_is_not_offered_the_command(tmp_path, text):
    (tmp_path / "file").write_text(text)
    with pytest.raises(InputError) as refusal:
        read.table(str(tmp_path / "file"))
    assert "grep" not in refusal.value.remedy


def test_the_shared_lists_give_their_counts_after_extraction(shared, tmp_path):
    folder, found, expected = shared / "samples/lists", {}, {}
    for line in (folder / "expected.tsv").read_text().splitlines()[1:]:
        name, ipv4, ipv6, *_ = line.split("\t")
        try:
            read.table(str(folder / name))
        except InputError as error:
            if "\n" in error.remedy:
                found[name] = list(map(len, read_after_extraction(folder / name, tmp_path)))
                expected[name] = [int(ipv4), int(ipv6)]
    assert found == expected
    assert len(found) >= 9
