"""`kbench live`, on this machine's own kernel, in a namespace that the test makes."""

import ctypes
import os
import signal
import struct
import subprocess
import time
import uuid

import pytest

from kbench import process
from support import KBENCH, command, kbench, lab, rows, value

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")

FORWARDING = "net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding"


def inside(name, *words, **options):
    return command("ip", "netns", "exec", name, *words, **options).stdout


@pytest.fixture(scope="module")
def router():
    name = f"kbench-{uuid.uuid4().hex[:8]}"
    try:
        for scenario in ("ipv4-full", "ipv6-full"):
            kbench("routes", "inject", scenario, "--size", 5000, "--netns", name)
        inside(name, "sysctl", *(f"{key}=1" for key in FORWARDING))
        time.sleep(2)  # for the links' own multicast reports
        yield name
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=False)


def bpf_objects():
    """The ids of all the programs and maps."""
    found = set()
    for next_id in (11, 12):
        request = ctypes.create_string_buffer(12)
        while ctypes.CDLL(None).syscall(321, next_id, request, 12) == 0:
            found.add((next_id, struct.unpack_from("=I", request, 4)[0]))
            request[:4] = request[4:8]
    return found


def state(name):
    listings = "ip route show table all; ip -6 route show table all; ip -s link; ip neigh; ip rule"
    return inside(name, "sh", "-c", f"{listings}; sysctl -a -r '^net' 2>/dev/null")


def assert_gone(before):
    deadline = time.monotonic() + 5  # the kernel frees them after RCU
    while bpf_objects() - before and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not bpf_objects() - before


def test_it_measures_with_no_tool_changes_nothing_and_stores_a_run(router, tmp_path):
    before, objects = state(router), bpf_objects()
    (trace := tmp_path / "trace.txt").write_text(
        "".join(
            line.partition("/")[0] + "\n"
            for line in kbench("routes", "list", "levels", "--size", 50).stdout.splitlines()
        )
    )
    patterns = f"random,zipf,scan,repeat,dependent,miss,trace:{trace}"
    options = ["--netns", router, "--pattern", patterns, "-o", tmp_path / "run"]
    done = kbench("live", *options, env={"PATH": "/nonexistent", "HOME": str(tmp_path)})
    assert state(router) == before
    assert_gone(objects)
    assert "The IPv4 trie takes" in done.stdout
    assert "controls were off" not in done.stderr
    found = rows(tmp_path / "run", metric="lookup", unit="ns", routes="5000")
    assert [float(row["value"]) > 0 for row in found] == [True] * 14
    assert value(tmp_path / "run", "nodes", family="ipv6") > 5000
    assert "ipv4-patterns" in kbench("plot", tmp_path / "run").stdout
    kbench("report", tmp_path / "run")
    assert "bpf_fib_lookup" in (tmp_path / "run/report.html").read_text()


def test_ctrl_c_leaves_nothing(router, tmp_path):
    before, objects = state(router), bpf_objects()
    words = [KBENCH, "live", "--netns", router, "-o", tmp_path / "run"]
    with process.group(words, stderr=subprocess.PIPE) as child:
        while len(bpf_objects() - objects) < 3:
            assert child.poll() is None
            time.sleep(0.002)
        child.send_signal(signal.SIGINT)
        assert b"Traceback" not in child.communicate(timeout=20)[1]
    assert child.returncode == 130
    assert state(router) == before
    assert_gone(objects)
    assert not (tmp_path / "run").exists()


def test_routes_that_change_under_it_are_no_error(router, tmp_path):
    flap = "while :; do ip route add blackhole 1.0.0.0/25; ip route del 1.0.0.0/25; done"
    with process.group(["ip", "netns", "exec", router, "sh", "-c", flap]):
        kbench("live", "--netns", router, "--pattern", "random", "-o", tmp_path / "run")
    subprocess.run(["ip", "-n", router, "route", "flush", "1.0.0.0/25"], check=True)
    assert len(rows(tmp_path / "run", metric="lookup")) == 2


def test_a_link_in_a_vrf_is_refused(uml):
    """This machine's kernel may have no VRFs, and a lab's has."""
    out = lab(f"""
        ip link add red type vrf table 7; ip link set out1 master red
        step refused; {KBENCH} live --iif out1 -o /tmp/run
    """)
    assert "out1 is in a VRF" in out["refused"]


def test_what_is_lacking_is_named(router, tmp_path):
    def refusal(*words, status=3):
        return command(*words, "-o", tmp_path / "run", status=status).stderr

    assert "forwarding is off on every link" in refusal(
        "unshare",
        "--net",
        "sh",
        "-c",
        f'sysctl -q {"=0 ".join(FORWARDING)}=0; exec "$@"',
        "-",
        KBENCH,
        "live",
    )
    powerless = "setpriv", "--bounding-set=-bpf,-sys_admin,-net_admin,-perfmon"
    assert "needs root" in refusal(*powerless, KBENCH, "live", "--netns", router)
    assert "no network namespace" in refusal(KBENCH, "live", "--netns", "../x", status=2)
    assert "no link" in refusal(KBENCH, "live", "--netns", router, "--iif", "x", status=2)
