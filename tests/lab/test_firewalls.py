"""A snapshot's firewall is saved whole, loaded as what it is, and read back."""

import re
import shutil

import pytest

import small_routers
from kbench.errors import InputError, LabError
from kbench.host import packages
from kbench.routes.addresses import IPV4, IPV6
from kbench.run import plan
from kbench.snapshots import nftables, snapshot, statements
from running import ROOT, kbench, rows
from saved_routers import (
    QUICKLY,
    add_keys,
    after_its_packets,
    counters,
    edit,
    page_of,
    point_of,
    saved_in_a_lab,
)


@pytest.fixture(scope="module")
def saved(uml, tmp_path_factory):
    (folder,) = saved_in_a_lab(tmp_path_factory.mktemp("saved"), {"two": small_routers.BALANCED})
    add_keys(folder, 'direction = "out"')
    return folder


@pytest.fixture
def balanced(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "two")


@pytest.fixture
def edge(tmp_path):
    return shutil.copytree(ROOT / "docs/examples/edge", tmp_path / "edge")


def given(folder, name, text):
    (folder / f"{name}.txt").write_text(f"{text}\n# end\n")
    return folder


def line_of(file, words):
    return next(n for n, line in enumerate(file.read_text().splitlines(), 1) if words in line)


def test_iptables_and_ipsets_are_loaded_as_what_they_are(saved, tmp_path):
    listing = "nft list ruleset 2>/dev/null; iptables-legacy-save -c | sed 's/^/#/'"
    record, printed = after_its_packets(point_of(saved), tmp_path / "job", listing)
    assert snapshot.read(saved).left_out == {}
    values = {value.metric: value for value in record.values}
    assert "firewall_left_out" not in values
    assert min(values["exit_links"].links[name] for name in ("up0", "up1")) > 30_000
    assert re.search(r"#\[[1-9]\d+:\d+\] -A FORWARD -m conntrack", printed)
    assert "xt match" in printed
    assert ("own", "c", 0) in counters(printed)
    assert all(counters(printed).values())

    def chains(text):
        return sorted(name for table in nftables.parse(text) for name in nftables.chains(table))

    assert chains(printed) == chains((saved / "ruleset.txt").read_text())


def test_what_cannot_be_loaded_is_left_out_by_itself_and_named(balanced, tmp_path):
    unknown = {
        "ruleset": ('oifname "up0"', 'frobnicate all\nosf name Linux counter\noifname "up0"'),
        "ipsets": ("# end", "create macs hash:mac\nadd macs 02:00:00:00:00:01\n# end"),
        "iptables-nft": ("-A PRE", "-A PREROUTING -m set --match-set macs src -j DROP\n-A PRE"),
        "iptables-legacy": ("COMMIT", "-A FORWARD -m quota --quota 1 -j DROP\nCOMMIT"),
    }
    for name, change in unknown.items():
        edit(balanced / f"{name}.txt", *change)
    shown = " ".join(kbench("run", balanced, *QUICKLY, "-o", tmp_path / "run").stdout.split())
    assert [row["value"] for row in rows(tmp_path / "run", metric="firewall_left_out")] == ["5"]
    assert re.search(r"from house to up[01] \(\d+%\) and up[01]", shown)
    page = page_of(tmp_path / "run", "--cores", 1000)
    for name, words in [
        *(("ruleset", "frobnicate"), ("ruleset", "osf name"), ("ipsets", "create macs")),
        *(("iptables-nft", "macs src"), ("iptables-legacy", "quota")),
    ]:
        place = f"{name}.txt:{line_of(balanced / f'{name}.txt', words)} ("
        assert (place in shown, place in page) == (True, True)
    assert "enough" not in page
    assert "A part of the firewall was left out" in page


def test_a_table_with_an_owner_stays_and_an_offload_is_named(balanced, tmp_path):
    flowtable = "flowtable f { hook ingress priority 0; devices = { up0 }; flags offload; }"
    edit(balanced / "ruleset.txt", "table ip own {", f"table ip own {{\nflags owner\n{flowtable}")
    _, printed = after_its_packets(point_of(balanced), tmp_path / "job", "nft list table ip own")
    assert (counters(printed)["own", "c", 0] > 0, "flowtable f" in printed) == (True, True)
    assert snapshot.read(balanced).left_out == {"offloads of nftables to a network card": 1}


def test_a_ruleset_that_the_lab_does_not_keep_gives_no_figure(balanced, tmp_path):
    edit(balanced / "ruleset.txt", "# end", "flush chain ip own c\n# end")
    with pytest.raises(LabError, match="did not hold the rules of chain c of table ip own"):
        after_its_packets(point_of(balanced), tmp_path / "job", "true")


def test_translations_of_iptables_in_an_earlier_snapshot_are_named(balanced, tmp_path):
    for file in (*balanced.glob("ip*tables-*.txt"), balanced / "ipsets.txt"):
        file.unlink()
    as_saved = snapshot.read(balanced).left_out
    edit(balanced / "about.txt", "nft v", "# nft v")
    edit(balanced / "ruleset.txt", "# Warning: table ip nat", "#")
    assert snapshot.read(balanced).left_out == as_saved
    shown = " ".join(kbench("run", balanced, *QUICKLY, "-o", tmp_path / "run").stdout.split())
    assert "rules of iptables that nft printed only in part (1)" in shown
    assert "for which nft's translations stand in (2)" in shown
    assert "enough" not in page_of(tmp_path / "run", "--cores", 1000)


@pytest.mark.parametrize(
    "rule",
    [
        'iifname "a" xt match "set" counter accept',
        'iifname "a" # xt_conntrack counter accept',
        'iifname "a" # match-set near dst counter drop',
        "# xt_recent counter drop",
    ],
)
def test_a_rule_that_nft_printed_in_part_is_left_out_alone(edge, rule):
    chain = f'chain FORWARD {{\n{rule}\ncounter comment "# xt match"\n}}'
    read = snapshot.read(given(edge, "ruleset", f"table ip filter {{\n{chain}\n}}"))
    assert read.left_out["rules of iptables that nft printed only in part"] == 1
    assert [each.text for each in statements.walk(read.firewall.parts[0].statements)] == [
        *("table ip filter", "chain FORWARD", 'counter comment "# xt match"')
    ]


def test_a_table_of_nfts_own_is_not_taken_from_what_iptables_makes_of_it(edge):
    given(edge, "ruleset", "table ip raw { chain PREROUTING { tcp dport { 1, 2 } drop; }; }")
    read = snapshot.read(given(edge, "iptables-nft", "*raw\n-A PREROUTING -j DROP\nCOMMIT"))
    assert ([part.tool.file for part in read.firewall.parts], read.left_out) == (["ruleset"], {})


def test_a_ruleset_is_split_into_its_statements_however_it_is_laid_out():
    text = """define x = { 1,
        2 } # a list
    table t { set s { type mark; elements = { 1,
        2 } }
      chain c
    """.replace("chain c", 'chain c { policy drop; iifname "a;}" \\\n accept; jump {\ndrop\n}; }}')
    found = [
        (each.line, " ".join(each.text.split())) for each in statements.walk(nftables.parse(text))
    ]
    assert found == [
        *((1, "define x = { 1, 2 } # a list"), (3, "table t"), (3, "set s"), (3, "type mark")),
        *((3, "elements = { 1, 2 }"), (5, "chain c"), (5, "policy drop")),
        *((5, 'iifname "a;}" accept'), (6, "jump { drop }")),
    ]


def test_conntrack_and_nat_are_found_for_their_own_family(edge):
    given(edge, "ruleset", 'table ip6 t { chain c { accept comment "ct masquerade"; }; }')
    rule = "-A POSTROUTING -s 10.1.0.0/16 ! -o inner -j MASQUERADE"
    firewall = snapshot.read(given(edge, "iptables-nft", f"*nat\n{rule}\nCOMMIT")).firewall
    assert (firewall.tracks(IPV4), firewall.tracks(IPV6)) == (True, False)
    assert (firewall.nat_sources(IPV4), firewall.nat_links) == ([(b"\n\1\0\0", 16)], set())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("ruleset", "table t {\nchain c {\n}", "1: a brace opens"),
        ("ruleset", "table t {\n}\n}", "3: a brace closes"),
        ("iptables-nft", "*filter\n-A INPUT -j DROP", "1: this table has no line COMMIT"),
        ("iptables-nft", "-A INPUT -j DROP", "1: it is not a line that iptables-save prints"),
        *(
            ("ip6tables-legacy", f"*raw\n-A OUTPUT {option} x\nCOMMIT", "2: .* --modprobe")
            for option in ("-M", "-vM", "--modprobe", "--modp=y", '"--mod\\probe"', '-i "a"-M')
        ),
        ("ipsets", "add absent 10.0.0.1", "1: it is not a line that `ipset save` prints"),
        ("ipsets", "create a hash:ip\nsave -file x", "2: .* no option of ipset"),
    ],
)
def test_what_those_programs_do_not_print_is_refused_by_its_line(edge, name, text, cause):
    with pytest.raises(InputError, match=f"{name}.txt:{cause}"):
        snapshot.read(given(edge, name, text))


def test_a_program_that_this_machine_lacks_is_named_before_any_build(edge, monkeypatch):
    which = packages.which
    monkeypatch.setattr(packages, "which", lambda name: None if name == "ipset" else which(name))
    with pytest.raises(LabError, match="firewall needs ipset"):
        plan.plan(plan.Options([str(given(edge, "ipsets", "create a hash:ip"))]), "quick")
