"""Users' scripts, and packets through their set-up, in real kernels."""

import json
import re

import pytest

from kbench.engines.base import ONE_CPU
from kbench.engines.host import Host
from kbench.errors import InputError
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from kbench.results import store
from kbench.run import choice, plan, request
from kbench.run.harness import Harness
from running import ROOT, first_point, kbench, rows, run_scenario, svg_texts, value

SCRIPTS = ROOT / "routes/scripts"
IMAGE = ("--engine", "icount", "--kernel", "debian-image:6.12")


def script(folder, text, name="mine.sh"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def failure(folder, text, *options, key="script", more=""):
    script(folder, text)
    (folder / "mine.toml").write_text(f'family = "ipv4"\n{key} = "mine.sh"\n{more}')
    engine = options or ("--engine", "uml")
    done = kbench("run", folder / "mine.toml", *engine, "-o", folder / "run", status=3)
    assert not (folder / "run/points.jsonl").read_text()
    return done.stderr


def test_a_script_alone_loads_no_routes_and_one_beside_a_table_does(tmp_path):
    script(tmp_path, "true")
    alone = first_point(tmp_path, 'script = "mine.sh"\nenv.N = 3')
    assert (alone.operations, alone.point_key.point_name) == (
        ["script"],
        "mine ipv4 N=3 script=mine.sh, size 1,000",
    )
    for words in ("rules = 2", 'function = "input"', 'operation = ["lookup", "script"]'):
        beside = first_point(tmp_path, f'script = "mine.sh"\nsizes = 10\n{words}')
        assert beside.operations == ["insert", "script"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('script = "absent.sh"', "there is no script"),
        ('script = "empty.sh"', "is empty"),
        ('script = "binary"', "cannot be read as text"),
        ('script = ["mine.sh", "other/mine.sh"]', "two scripts would be called mine.sh"),
        ('script = "mine.sh"\nenv.rules = 1', "'rules' is not allowed"),
        ('script = "mine.sh"\nenv.A = "two words"', "'two words' is not allowed"),
        ('config = "VETH; reboot"', "is not allowed"),
        ('iif = "vlan1"', "a script must make"),
        ('flows = 500\npattern = "repeat"\nsizes = 10', "each flow needs a destination"),
    ],
)
def test_bad_keys_are_refused_before_any_build(tmp_path, text, cause):
    (tmp_path / "other").mkdir()
    for name, content in {"mine.sh": "true", "other/mine.sh": ":", "empty.sh": "\n"}.items():
        script(tmp_path, content, name)
    (tmp_path / "binary").write_bytes(b"\x7fELF\xff\xfe")
    with pytest.raises(InputError, match=cause):
        first_point(tmp_path, text)


@pytest.mark.parametrize("key", ["setup", "script"])
def test_the_host_engine_runs_no_script(tmp_path, key):
    asked = plan.Options(**{key: str(script(tmp_path, "true"))})
    with pytest.raises(InputError, match="runs no script"):
        request.make(asked, Harness(Host()), [Spec()])


def test_only_a_scenario_that_needs_options_changes_the_kernel():
    assert plan.plan(plan.Options(), "full").config == ()
    assert choice.within_config(choice.offered(ONE_CPU), Spec()).config == ()
    assert "CONFIG_NF_TABLES" in plan.plan(plan.Options(["firewall"]), "quick").config
    with pytest.raises(InputError, match="sets it otherwise"):
        Spec(options={"CONFIG_VETH": "n"}).needing(("CONFIG_VETH",))


def test_a_misspelt_option_is_named_before_the_build(uml):
    with pytest.raises(InputError, match="no option CONFIG_VETHH"):
        Build(Spec(needs=("CONFIG_VETHH",)), "um").check()


def test_a_script_gets_its_size_its_folder_and_the_lab_and_an_edited_one_is_not_resumed(
    uml, tmp_path
):
    (folder := tmp_path / "a folder; $(reboot)").mkdir()
    script(folder, "ip link add lan up type dummy", "beside.sh")
    setup = script(folder, ". ./beside.sh", "set up.sh")
    text = "\ufeff#!/bin/sh -e\r\ntest -d /sys/class/net/lan\r\n"
    text += "touch /tmp/made-in-a-lab /run/made-in-a-lab\r\n"
    text += 'for n in $(seq "$KBENCH_SIZE"); do echo "neigh add 10.0.$((n / 256)).$((n % 256)) '
    text += 'dev lan lladdr 02:00:00:00:00:01"; done | ip -batch -\r\n'
    mine, run = script(folder, text), tmp_path / "run"
    words = ("run", "--setup", setup, "--script", mine, "--sizes", "500,5000", "--engine", "uml")
    kbench(*words, "--plot", "-o", run)
    assert value(run, "script", routes="500") > 0
    small, large = (value(run, "script_memory", routes=size) for size in ("500", "5000"))
    assert 400 < (large - small) / 4500 < 700  # a neighbour takes 512 bytes
    assert "Size, log scale" in svg_texts(run / "plots/ipv4-script.svg")
    stored = json.loads((run / "manifest.json").read_text())["scripts"]
    assert stored["script/mine.sh"] == text[1:].replace("\r", "")
    script(folder, "ip link add lan up type dummy; ip link set lan name other", "beside.sh")
    assert "failed with status" in kbench(*words, "-o", run, status=3).stderr
    assert len((run / "superseded.jsonl").read_text().splitlines()) == 2
    assert (run / "points.jsonl").read_text() == ""
    mine.write_text("true")
    assert "mine.sh was edited" in kbench(*words, "-o", run, status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("echo the end; exit 7", r"\| the end\n.*failed with status 7"),
        ("false\ntrue", "failed with status 1"),
        ("echo waiting; sleep 1000", r"\| waiting\n.*did not end within (its limit of )?3 s"),
        ("#!/bin/sh\nno-such-tool\ntrue", "needs the program no-such-tool.*\n  Install it"),
        ("#!/bin/sh\nip link add type veth\ntrue", "kernel lacks: .*Unknown device.*\n.*config ="),
    ],
)
def test_a_script_that_goes_wrong_fails_its_point(uml, tmp_path, text, cause):
    assert re.search(cause, failure(tmp_path, text, more="time_limit = 3"))


def test_a_busy_script_is_ended_on_an_emulator(x86, tmp_path):
    printed = failure(tmp_path, "while :; do :; done", "--engine", "icount", more="time_limit = 1")
    assert "did not end within" in printed


def test_a_script_that_does_no_networking_gets_no_count(x86, tmp_path):
    words = ("--script", script(tmp_path, "ls -l /etc >/dev/null"), "--engine", "icount")
    assert "no networking" in kbench("run", *words, "-o", tmp_path / "run", status=3).stderr
    assert [row["value"] for row in rows(tmp_path / "run", metric="script_instructions")] == [""]
    assert value(tmp_path / "run", "script_left_out") > 1e6


def test_idle_programs_are_left_out_of_a_scripts_count(x86, tmp_path):
    idle = "for n in $(seq $IDLE); do sleep 0.01; cat /etc/passwd >/dev/null; done"
    script(tmp_path, f"{idle}\n. {SCRIPTS}/add-neighbours.sh")
    text = f'setup = "{SCRIPTS}/link.sh"\nscript = "mine.sh"\nsizes = 2000\nenv.IDLE = [0, 7, 30]'
    (tmp_path / "mine.toml").write_text(text)
    shown = kbench("run", tmp_path / "mine.toml", "--engine", "icount", "-o", tmp_path / "run")
    counted, left_out = (
        [float(row["value"]) for row in rows(tmp_path / "run", metric=f"script_{name}")]
        for name in ("instructions", "left_out")
    )
    print(counted, left_out)
    assert len(counted) == 3
    assert max(counted) / min(counted) < 1.005
    assert max(left_out) > 2 * min(left_out)
    assert "by neigh_add()" in " ".join(shown.stdout.split())


def test_a_reverse_path_filter_is_measured(x86, tmp_path):
    text = 'family = "ipv4"\nsizes = 100\nfunction = "netif_receive_skb"\nflows = 200\n'
    text += 'sysctl."net.ipv4.conf.all.rp_filter" = [0, 1, 2]'
    (tmp_path / "mine.toml").write_text(text)
    kbench("run", tmp_path / "mine.toml", "--engine", "icount", "-o", tmp_path / "run")
    off, strict, loose = (float(row["value"]) for row in rows(tmp_path / "run", metric="packet"))
    assert min(strict, loose) > off + 100  # a second lookup


def test_the_filter_also_passes_packets_in_a_vrf_and_behind_rules(uml, tmp_path):
    text = 'family = "ipv4"\nsizes = 100\nfunction = ["packet", "input"]\nvrf_routes = 5\n'
    text += 'sysctl."net.ipv4.conf.all.rp_filter" = 1\n'
    text += (
        'case = [{rules = 2}, {vrfs = 2, in_vrf = true}, {vrfs = 2, in_vrf = true, vrf_by = "iif"}]'
    )
    assert len(rows(run_scenario(tmp_path, text), metric="packet")) == 2 * 3


def test_a_misspelt_sysctl_gets_a_hint(uml, tmp_path):
    more = 'sizes = 1\nsysctl."net.ipv4.conf.all.rp_fliter" = 1'
    printed = failure(tmp_path, "true", key="setup", more=more)
    assert "the nearest is net.ipv4.conf.all.rp_filter" in printed


@pytest.mark.parametrize("prefix", ["0.0.0.0/0", "128.0.0.0/1"])
@pytest.mark.parametrize("action", ["blackhole", "prohibit"])
def test_a_set_up_that_drops_packets_fails_the_point(uml, tmp_path, prefix, action):
    more = 'sizes = 100\nsamples = 100\nfunction = "packet"'
    back = "ip link set lo up; ip address add 192.0.2.9 dev $KBENCH_IN"  # for the ICMP errors
    text = f"{back}\nip rule add to {prefix} iif $KBENCH_IN {action}"
    assert "the set-up drops the packets" in failure(tmp_path, text, key="setup", more=more)


@pytest.mark.kernel
def test_a_ready_kernel_loads_its_modules_for_a_firewall_and_a_tagged_vlan(tmp_path):
    vlan = "ip link add link $KBENCH_IN name tagged up type vlan id 5"
    script(tmp_path, f"{vlan}\n. {SCRIPTS}/firewall.sh")
    text = 'family = "ipv6"\nsizes = 100\nflows = 100\nfunction = "netif_receive_skb"\n'
    text += 'config = ["NF_TABLES", "NF_CONNTRACK", "NFT_CT", "VLAN_8021Q"]\niif = "tagged"\n'
    text += 'setup = "mine.sh"\nenv = { MATCH = "conntrack", RULES = [0, 50] }'
    (tmp_path / "mine.toml").write_text(text)
    kbench("run", tmp_path / "mine.toml", *IMAGE, "-o", tmp_path / "run")
    few, many = (float(row["value"]) for row in rows(tmp_path / "run", metric="packet"))
    assert 20 < (many - few) / 50 < 300
    ran = (tmp_path / "run/points.jsonl").read_text()
    assert all(name in ran for name in ("vlan_do_receive", "nf_conntrack_in", "nft_do_chain"))


@pytest.mark.kernel
def test_a_ready_kernel_that_lacks_an_option_says_so_before_it_boots(tmp_path):
    (tmp_path / "mine.toml").write_text('config = ["KASAN", "VETH"]\nsizes = 1')
    done = kbench("run", tmp_path / "mine.toml", *IMAGE, "-o", tmp_path / "run", status=2)
    assert "lacks: CONFIG_KASAN\n" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("verdict", ["drop", "reject"])
def test_a_firewall_rule_that_drops_packets_fails_the_point(tmp_path, verdict):
    text = "ip address add 192.0.2.9 dev $KBENCH_IN\nnft 'add table ip t; "
    text += (
        f"add chain ip t c {{ type filter hook forward priority 0; }}; add rule ip t c {verdict}'"
    )
    more = 'sizes = 100\nflows = 100\nfunction = "packet"\nconfig = ["NF_TABLES", "NFT_REJECT"]'
    printed = failure(tmp_path, text, *IMAGE, key="setup", more=more)
    assert "the set-up drops the packets" in printed


@pytest.mark.slow
def test_deleting_links_beside_neighbours_grows_as_a_square(x86, tmp_path):
    shown = kbench("run", "neighbours", "--engine", "icount", "-o", tmp_path).stdout
    print(shown)
    steep = re.findall(r"exponent of ([\d.]+): [^(]*\(([^)]*)\)", " ".join(shown.split()))
    assert len(steep) == 2
    assert all("delete-links.sh" in where for _, where in steep)
    assert shown.count("neigh_flush_dev()") == 2
    walks = {
        point.routes: value.functions["neigh_flush_dev"]
        for point in store.read(tmp_path).points
        for value in point.values
        if point.family == "ipv4" and "delete" in str(point.params)
        if value.metric == "script_instructions"
    }
    # Each link's deletion walks every entry and every bucket, and the buckets are a power of two.
    each_link = {size: count / (size // 8 + 1) for size, count in walks.items()}
    assert 4096 / 1024 < each_link[4000] / each_link[800] < 4000 / 800


@pytest.mark.slow
def test_one_of_the_kernels_selftests_runs_unedited(x86, tmp_path):
    source = Build(Spec(), "x86_64").workspace.source
    test = source / "tools/testing/selftests/net/vrf_strict_mode_test.sh"
    print(kbench("run", "--script", test, "--engine", "icount", "-o", tmp_path).stdout)
    assert value(tmp_path, "script_instructions") > 1e6
