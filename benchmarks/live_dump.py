"""How long `kbench live` holds up a process that updates the IPv6 table. It needs root.

    python -m benchmarks.live_dump [--routes 240000] [--rate 200]

The updater spins while it waits for the table's lock, so the wait counts as its CPU time. Unlike
the time on the wall, that does not grow while other programs have the updater's CPU.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from pyroute2 import netns

from benchmarks.timing import KBENCH
from kbench.linux import netlink
from kbench.network import route_messages
from kbench.routes.addresses import IPV6
from kbench.routes.routeset import RouteSet

HELD_UP_S = 0.010


@dataclass(frozen=True)
class Trial:
    status: int
    errors: str
    updates: list[float]  # the CPU time of each, in seconds

    @property
    def held_up(self) -> int:
        return sum(seconds > HELD_UP_S for seconds in self.updates)


@contextmanager
def router(routes: int) -> Iterator[str]:
    """Yield the name of a new namespace that forwards IPv6 and has so many routes."""
    name = f"kbench-dump-{os.getpid()}"
    inject = [KBENCH, "routes", "inject", "ipv6-full", "--size", str(routes), "--netns", name]
    if (done := subprocess.run(inject, check=False, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)
    try:
        forwarding = ["net.ipv6.conf.all.forwarding=1", "net.ipv4.ip_forward=0"]
        subprocess.run(["ip", "netns", "exec", name, "sysctl", "-q", *forwarding], check=True)
        yield name
    finally:
        netns.remove(name)


def trial(name: str, rate: float) -> Trial:
    """Run `kbench live` on one CPU, and update a route from another."""
    route = RouteSet(IPV6, IPV6.parse("100::")[None], np.array([IPV6.bits], np.uint8))
    addition = route_messages.of(route).tobytes()
    changes = [addition, bytes(netlink.withdrawals(addition))]
    netns.pushns(name)
    sock = netlink.connect()
    netns.popns()
    cpus, updates = sorted(os.sched_getaffinity(0)), list[float]()
    with sock, tempfile.TemporaryDirectory() as folder:
        live = [KBENCH, "live", "--netns", name, "--pattern", "random", "--cpu", str(cpus[-1])]
        with subprocess.Popen(
            [*live, "-o", folder], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as child:
            os.sched_setaffinity(0, cpus[:1])
            try:
                while child.poll() is None or len(updates) % 2:
                    started = time.thread_time()
                    netlink.send(sock, changes[len(updates) % 2])
                    updates.append(time.thread_time() - started)
                    time.sleep(1 / rate)
            finally:
                os.sched_setaffinity(0, cpus)
            return Trial(child.returncode, child.communicate()[1], updates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", type=int, default=240_000)
    parser.add_argument("--rate", type=float, default=200, help="updates a second")
    parser.add_argument("--trials", type=int, default=5)
    asked = parser.parse_args()
    with router(asked.routes) as name:
        for _ in range(asked.trials):
            done = trial(name, asked.rate)
            print(
                f"status {done.status}: {done.held_up} of {len(done.updates):,} updates took over "
                f"{1000 * HELD_UP_S:.0f} ms, and the longest {1000 * max(done.updates):.1f} ms"
            )


if __name__ == "__main__":
    main()
