"""How long a snapshot of a large router takes, and its run. It needs root.

Usage: python -m benchmarks.snapshot ROUTES
"""

import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from kbench.host import paths
from kbench.results import store, summary
from kbench.results.rows import pick
from kbench.routes.readers import read
from kbench.routes.routeset import RouteSet

_KBENCH = Path(sys.executable).with_name("kbench")
_LAN = """
sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
ip link add lan up type veth peer host; ip link set host up
ip address add 10.0.3.1/24 dev lan; ip address add 2001:db8:3::1/64 dev lan nodad
sleep 3
"""


def _kbench(*words: object) -> str:
    """Run a command, and return its time and the most memory that one of its processes had."""
    started = time.monotonic()
    child = subprocess.Popen([_KBENCH, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"kbench {words[0]} failed.")
    return f"{time.monotonic() - started:.1f} s, {usage.ru_maxrss >> 10:,} MiB"


def _lookups(run: Path) -> str:
    rows = pick(summary.rows(store.read(run)), metric="lookup")
    return ", ".join(f"{row.family} {row.figure:,.0f} ns" for row in rows)


def _measure(name: str, sets: list[RouteSet], folder: Path) -> None:
    (folder / "routes.txt").write_text("".join(text for routes in sets for text in routes.text()))
    _kbench("routes", "inject", folder / "routes.txt", "--netns", name)
    subprocess.run(["ip", "netns", "exec", name, "sh", "-ec", _LAN], check=True)
    saved, helper = folder / "router", ("--pattern", "random")
    taken = _kbench("snapshot", "--netns", name, "-o", saved)
    print(f"{sum(map(len, sets)):,} routes: snapshot {taken}")
    print(f"  a boot of each family: {_kbench('run', saved, '--repeat', 1, '-o', folder / 'run')}")
    for turn in "123":
        _kbench("live", "--netns", name, "--iif", "lan", *helper, "-o", folder / f"live{turn}")
        _kbench("run", saved, "--function", "bpf", *helper, "--repeat", 1, "-o", folder / turn)
        print(f"  live: {_lookups(folder / f'live{turn}')}; lab: {_lookups(folder / turn)}")


def main(routes: str) -> None:
    table = read.table(routes)
    for part in (10, 1):
        name = f"kbench-{uuid.uuid4().hex[:8]}"
        sets = [whole.excerpt(len(whole) // part, 0) for whole in table.routes.values()]
        with paths.scratch() as folder:
            try:
                _measure(name, sets, folder)
            finally:
                subprocess.run(["ip", "netns", "delete", name], check=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
