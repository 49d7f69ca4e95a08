"""From a file to the kernel, in fresh namespaces of the running kernel."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyroute2 import netns

from benchmarks import timing
from benchmarks.timing import KBENCH, Cost
from kbench.linux import netlink
from kbench.network import gateways, route_messages, topology
from kbench.routes.readers import read
from kbench.routes.routeset import RouteSet

_NAME = f"kbench-speed-{os.getpid()}"


@contextmanager
def _namespace(scratch: Path) -> Iterator[None]:
    """With kbench's link in it, and one route of each family that no table has."""
    seeds = scratch / "seeds.txt"
    seeds.write_text("240.0.0.1/32\n100::1/128\n")
    timing.command(KBENCH, "routes", "inject", seeds, "--netns", _NAME)
    try:
        yield
    finally:
        # Deleting the link frees its routes now, and not beside the next contender.
        subprocess.run(["ip", "-n", _NAME, "link", "delete", topology.LINK], check=False)
        netns.remove(_NAME)
        time.sleep(1)


def _ready_made(scratch: Path, sets: list[RouteSet]) -> Cost:
    messages = [route_messages.of(routes).tobytes() for routes in sets]
    with _namespace(scratch):
        netns.pushns(_NAME)
        sock = netlink.connect()
        netns.popns()
        started = time.perf_counter()
        with sock:
            for encoded in messages:
                netlink.send_all(sock, encoded)
        return Cost(time.perf_counter() - started)


def _command(scratch: Path, *words: str | Path) -> Cost:
    with _namespace(scratch):
        return timing.command(*words)


def run(table: Path, scratch: Path, rounds: int) -> None:
    sets = [routes for routes in read.table(str(table)).routes.values() if len(routes)]
    batch = scratch / "batch"
    with batch.open("w") as file:
        for routes in sets:
            vias = routes.family.texts(gateways.pool(routes.family)[gateways.next_hops(routes)])
            for prefix, via in zip("".join(routes.text()).split(), vias, strict=True):
                file.write(f"route add {prefix} via {via} dev {topology.LINK} onlink\n")
    print(f"Injection of {table.name}, {sum(map(len, sets)):,} routes")
    inject = [KBENCH, "routes", "inject", "--netns", _NAME]
    ours, ready, ip, reading = timing.side_by_side(
        {
            "kbench routes inject, from start to exit": lambda: _command(scratch, *inject, table),
            "sending ready-made messages": lambda: _ready_made(scratch, sets),
            "ip -batch": lambda: _command(scratch, "ip", "-n", _NAME, "-batch", batch),
            "kbench routes info (reading alone)": lambda: timing.command(
                KBENCH, "routes", "info", table
            ),
        },
        rounds,
    )
    timing.target("speed against ip -batch, at least 2", r := ip.seconds / ours.seconds, r >= 2)
    timing.target(
        "cost against ready-made, at most 1.2", r := ours.seconds / ready.seconds, r <= 1.2
    )
    timing.target("reading against insertion, under 1", r := reading.seconds / ready.seconds, r < 1)

    print("Memory at 2,000,000 synthetic routes")
    costs = timing.side_by_side(
        {
            f"kbench routes inject {name}": lambda name=name: _command(
                scratch, *inject, name, "--size", "2M"
            )  # type: ignore[misc]
            for name in ("ipv4-full", "ipv6-full")
        },
        rounds=1,
    )
    timing.target("peak in GiB, under 1", gib := max(c.peak_mib for c in costs) / 1024, gib < 1)
