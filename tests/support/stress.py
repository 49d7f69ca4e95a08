"""Seeded random operations on the module's files, while routes and namespaces come and go.

Runs inside a lab: python stress.py OPERATIONS
"""

import ctypes
import fcntl
import os
import random
import signal
import subprocess
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

PROCESSES = 4
ROOT = Path("/sys/kernel/debug/kbench")
FORWARD = Path("/proc/sys/net/ipv4/ip_forward")
FORWARD6 = Path("/proc/sys/net/ipv6/conf/all/forwarding")
SINK = """link set lo up
link add sink up type kbench
addr add 10.0.0.70/32 dev lo
addr add 192.0.2.1/24 dev sink
neigh add 192.0.2.2 dev sink lladdr 02:00:00:00:00:02
neigh add fe80::2 dev sink lladdr 02:00:00:00:00:02
route add 10.0.0.64/26 via 192.0.2.2
route add 2001:db8::40/122 via fe80::2 dev sink
"""
PREFIXES = {"ipv4": "10.0.0.", "ipv6": "2001:db8::"}
SLOW = ("chain_512", "chase_256k", "chase_16m")
JUNK = [b"", b"\n", b"\0", b"-1", b"0x", b"9" * 30, b"\xff" * 70, b"::", b"1.2.3", b"a" * 5000]
CHURN = "".join(
    f"route {verb} {prefix} dev out1\n"
    for verb in ("replace", "delete")
    for n in range(0, 256, 16)
    for prefix in (
        f"10.0.0.{n}/28",
        f"2001:db8::{n:x}/124",
        f"2001:db8::{n:x} from 2001:db8:1::/64",
    )
)


def address(rng, family):
    return PREFIXES[family] + str(rng.randrange(100))


def setting(rng, family):
    """Sizes stay small, so that a run takes milliseconds under the checkers."""
    functions = (ROOT / family / "functions").read_text().split()
    values = {
        "count": rng.choice([1, 2, 3, 20]),
        "warmup": rng.randrange(3),
        "batch": rng.choice([0, 1, 2, 7, 65]),
        "mark": rng.randrange(3),
        "dependent": rng.randrange(2),
        "time_misses": int(rng.random() < 0.2),
        "readers": rng.choice([0, 0, 1, 1, 1, 1, 1, 2]),
        "table": rng.choice([254, 254, 255, 7]),
        "iif": rng.choice([""] * 10 + ["out1"] * 9 + ["gone"]),
        "oif": rng.choice([""] * 8 + ["out1", "gone"]),
        "function": rng.choice([name for name in functions if name not in SLOW]),
        "rewarm": rng.choice([0, 1, 300]),
        "modelled": int(rng.random() < 0.01),
        "src": address(rng, family),
        "dst_start": PREFIXES[family] + str(rng.randrange(50)),
        "dst_end": PREFIXES[family] + str(rng.randrange(30, 100)),  # so, now and then reversed
    }
    name = rng.choice(list(values))
    junk = [text for text in JUNK if text != b"::"]  # as dst_start, it would make runs long
    # An empty write never reaches the module, hence the newline.
    return name, rng.choice(junk) if rng.random() < 0.2 else f"{values[name]}\n".encode()


def make_small(family):
    for name, text in (
        ("count", 5),
        ("dst_start", address(random.Random(1), family)),
        ("dst_end", PREFIXES[family] + "99"),
    ):
        (ROOT / family / name).write_text(str(text))


def refuse_tcp_to_others():
    """Each connection to an address that is not this machine's would wait a second in vain."""
    for family in ("-4", "-6"):
        subprocess.run(["ip", family, "rule", "add", "ipproto", "tcp", "prohibit"], check=True)


def new_namespace():
    assert ctypes.CDLL(None).unshare(0x40000000) == 0
    refuse_tcp_to_others()
    FORWARD.write_text("1")
    FORWARD6.write_text("1")
    script = "link add out1 up type kbench\nroute add 10.0.0.0/26 dev out1\n" + SINK
    subprocess.run(
        ["ip", "-batch", "-"],
        input=f"{script}route add 2001:db8::/122 dev out1\n".encode(),
        check=True,
    )


def exchange_frames(rng):
    """Send a few ARP requests, or junk, to whichever links have the lowest indices."""
    request = bytes.fromhex("ffffffffffff 020000000002 0806 0001080006040001 020000000002")
    request += bytes([192, 0, 2, 2, *bytes(6), 192, 0, 2, 1])
    with (ROOT / "wire").open("r+b", buffering=0) as wire:
        for _ in range(rng.randrange(5)):
            frame = rng.choice([request, request, rng.choice(JUNK)])
            wire.write(rng.randrange(2, 4).to_bytes(4, "little") + frame)
        if rng.random() < 0.8:
            fcntl.ioctl(wire, 0)
            wire.read(rng.choice([3, 2000]))


def operate(rng, held, done, moves):
    family = rng.choice(list(PREFIXES))
    folder = ROOT / family
    roll = rng.random()
    if roll < 0.45:
        name, text = setting(rng, family)
        (folder / name).write_bytes(text)
    elif roll < 0.55:
        words = [address(rng, family).encode() for _ in range(rng.choice([0, 1, 9, 9, 9, 1100]))]
        junk = rng.choice(JUNK)
        text = b"\n".join([*words, junk] if rng.random() < 0.1 else words)
        with (folder / "destinations").open("wb", buffering=0) as file:
            cut = rng.randrange(len(text) + 1)
            file.write(text[:cut])
            file.write(text[cut:])
    elif roll < 0.552:
        with (ROOT / "ballast").open("rb"):
            exchange_frames(rng)
    elif roll < 0.6:
        done["measured"] += b"median=" in (folder / "run").read_bytes()
    elif roll < 0.8:
        (
            folder
            / rng.choice(
                [
                    "samples",
                    "histogram",
                    "answers",
                    "tree",
                    "nodes",
                    "functions",
                    "src",
                    "iif",
                    "namespaces",
                ]
            )
        ).read_bytes()
    elif roll < 0.87 and len(held) < 8:
        name = rng.choice(
            ["samples", "histogram", "answers", "count", "function", "slices", "rtnl"]
        )
        held.append(os.open(folder / name, os.O_RDONLY))
    elif roll < 0.94 and held:
        os.pread(
            rng.choice(held),
            rng.choice([1, 17, 5000]),
            rng.choice([0, 0, 3, 100, 10**9, 0x81000000]),
        )
    elif roll < 0.9985 and held:
        os.close(held.pop(rng.randrange(len(held))))
    elif 0.9985 < roll < 0.9997 and moves:
        new_namespace()
        done["namespaces"] += 1
    elif roll >= 0.9997:
        (folder / "reset").write_text("1")
        make_small(family)
    else:
        (folder / "count").read_bytes()


def work(seed, operations):
    rng, held, done = random.Random(seed), [], Counter()
    for _ in range(operations):
        with suppress(OSError):
            # Half the processes stay where the routes churn; the others move on and on.
            operate(rng, held, done, moves=seed % 2)
        done["operations"] += 1
    print("done", *(f"{name}={count}" for name, count in done.items()), flush=True)


def main(operations):
    refuse_tcp_to_others()
    FORWARD.write_text("1")
    for family in PREFIXES:
        make_small(family)
    Path("/tmp/churn").write_text(CHURN)
    loop = "while ip -force -batch /tmp/churn; do sleep 0.2; done"
    churn = subprocess.Popen(["sh", "-c", loop], start_new_session=True)
    children = []
    for seed in range(PROCESSES):
        if pid := os.fork():
            children.append(pid)
            continue
        try:
            work(seed, operations // PROCESSES)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    for pid in children:
        os.waitpid(pid, 0)
    print(f"churning={churn.poll() is None}")
    os.killpg(churn.pid, signal.SIGKILL)


main(int(sys.argv[1]))
