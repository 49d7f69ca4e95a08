"""The host engine and `routes inject`, inside a lab."""

import csv
import io
import os
import sys

import pytest

from kbench.engines import host
from kbench.errors import LabError
from kbench.kernel import sources
from kbench.kernel.build import Build
from kbench.kernel.spec import Spec
from running import ALARMS, KBENCH, command, figures, lab

STEPS = f"""
export KBENCH_CACHE=/tmp/cache MPLCONFIGDIR=/tmp/matplotlib
mkdir /tmp/here; cd /tmp/here
state() {{ ip -br link; ip route show table all; ip -6 route show table all; ip netns; }}
ip address add 192.0.2.1/24 dev out1; ip route add default via 192.0.2.2
ip route add 2001:db8::/32 dev out2; sleep 0.5

step loaded; {KBENCH} run --engine host; echo "status=$?"
rmmod kbench
step before; state
step run
{KBENCH} run ipv4-32 ipv6-48 --engine host --sizes 500 --density 1 -o run; echo "status=$?"
step shell; {KBENCH} shell --engine host -- touch /tmp/here/written; ls /tmp/here
step killed
{KBENCH} shell --engine host -- sh -c 'touch /tmp/started; sleep 1234' &
until [ -e /tmp/started ] || ! kill -0 $!; do sleep 0.1; done; kill -KILL $!; sleep 3
echo "left=$(cat /proc/[0-9]*/comm | grep -c sleep)"
step after; state
step modules; cat /proc/modules
step csv; {KBENCH} show run --format csv 2>/dev/null

printf '0.0.0.0/0\\n192.0.2.0/24\\n192.0.2.1/32\\n169.254.1.0/24\\nfe80::/64\\n' >table.txt
step inject; {KBENCH} routes inject table.txt --netns mine; echo "status=$?"
step injected; ip -n mine route; ip -n mine -6 route
step again; {KBENCH} routes inject table.txt --netns mine; echo "status=$?"
echo 10.0.0.0/8 >more.txt
step more; {KBENCH} routes inject more.txt --netns mine && ip -n mine route
step own; ip netns attach own $$; {KBENCH} routes inject table.txt --netns own; echo "status=$?"
ip netns delete own; ip netns delete mine
step at-last; state

"""


@pytest.fixture(scope="module")
def out():
    headers = Build(Spec(), "um").kernel(with_headers=True).headers
    return lab(f"export KDIR={headers}\n{STEPS}")


@pytest.mark.build_tree
def test_it_measures_the_running_kernel_with_a_module_from_its_headers(out):
    assert figures(out["run"])["status"] == "0", out["run"]
    rows = [row for row in csv.DictReader(io.StringIO(out["csv"])) if row["metric"] == "lookup"]
    assert [(row["engine"], row["family"], row["unit"]) for row in rows] == [
        ("host", "ipv4", "ns"),
        ("host", "ipv6", "ns"),
    ]
    assert not ALARMS.search(out["log"])


@pytest.mark.build_tree
def test_it_leaves_the_labs_routes_alone_and_no_module_behind(out):
    assert "default via 192.0.2.2" in out["before"]
    assert out["before"] == out["after"] == out["at-last"]
    assert out["modules"] == ""


@pytest.mark.build_tree
def test_its_shell_says_that_it_writes_to_the_real_disk(out):
    assert "goes to this machine's real files" in out["shell"]
    assert "written" in out["shell"].split()


@pytest.mark.build_tree
def test_a_kbench_that_is_killed_leaves_no_process_and_no_module(out):
    assert (figures(out["killed"])["left"], out["modules"]) == ("0", "")


@pytest.mark.build_tree
def test_it_does_not_take_over_a_loaded_module(out):
    assert "rmmod kbench" in out["loaded"]
    assert figures(out["loaded"])["status"] == "3"


@pytest.mark.build_tree
def test_inject_holds_the_table_and_nothing_else(out):
    assert figures(out["inject"])["status"] == "0", out["inject"]
    found = [line.split()[0] for line in out["injected"].splitlines()]
    assert found == ["default", "169.254.1.0/24", "192.0.2.0/24", "192.0.2.1", "fe80::/64"]


@pytest.mark.build_tree
def test_inject_names_a_refused_route(out):
    assert "refused 0.0.0.0/0: File exists" in out["again"]
    assert figures(out["again"])["status"] == "3"


@pytest.mark.build_tree
def test_inject_adds_a_second_set_to_a_namespace(out):
    assert "10.0.0.0/8 via" in out["more"]
    assert "192.0.2.0/24 via" in out["more"]


@pytest.mark.build_tree
def test_inject_refuses_the_namespace_that_it_runs_in(out):
    assert figures(out["own"])["status"] == "2"


VETHS_IN_NEW_NAMESPACES = """
import time
from kbench.linux import namespaces, netlink, procfs
from kbench.network import topology
for _ in range(100):
    namespaces.enter()
    with netlink.connect() as sock:
        for message in topology.link_messages(kind="veth"):
            netlink.send(sock, message)
    at_once = procfs.route_count("ipv6")
    time.sleep(0.01)
    print(procfs.route_count("ipv6") - at_once)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")
@pytest.mark.skipif(sources.version(os.uname().release) < [6, 8], reason="it needs Linux 6.8")
def test_a_veth_has_all_its_own_routes_before_any_are_counted():
    assert set(command(sys.executable, "-c", VETHS_IN_NEW_NAMESPACES).stdout.split()) == {"0"}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("sys/kernel/security/lockdown", "none [integrity] confidentiality", "Secure Boot"),
        ("sys/module/module/parameters/sig_enforce", "Y", "signed"),
        ("proc/sys/kernel/modules_disabled", "1", "loads no modules"),
    ],
)
def test_obstacles_to_insmod_are_named(tmp_path, file, text, cause):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/modules").touch()
    host.check_kernel_accepts_modules(tmp_path)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    with pytest.raises(LabError, match=cause):
        host.check_kernel_accepts_modules(tmp_path)
