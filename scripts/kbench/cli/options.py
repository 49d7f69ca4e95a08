"""Options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kbench.errors import InputError
from kbench.scenarios.catalogue import DEFAULT_SEED

SEED = DEFAULT_SEED

Scenarios = Annotated[
    list[str] | None,
    Argument(
        metavar="[SCENARIO]...",
        help="What to measure: a FILE.toml of your own, a snapshot's folder, or a built-in "
        "scenario. The five "
        "plain route sets are ipv4-full, ipv4-32, ipv6-full, ipv6-48 and ipv6-128. "
        "ipv4-rules, ipv6-rules, vrf, ipv6-source, ipv6-pmtu, levels, forwarding, "
        "nexthops, cores and churn vary what stands around a lookup. life, failover, "
        "nexthop-life, namespaces, tables, expiry, listeners and ipv4-sync-mem change a "
        "table. firewall, encap, neighbours and addresses run "
        "scripts. With none, kbench measures plain route sets, unless a suite has more.",
        show_default=False,
    ),
]
_SPEC = (
    "The kernel to measure. Start with a source to build (debian:6.12, which is the "
    "default, 6.12.5, DIR, DIR@REV or a tarball), or with a kernel that is already "
    "built (built:DIR, debian-image:6.12 or installed). You can then add any of "
    ",patch=FILE ,config=FILE ,CONFIG_X=n ,cc=CC ,append=ARGS ,label=NAME "
    ",origin=TEXT."
)
Kernels = Annotated[
    list[str] | None,
    Option("--kernel", metavar="SPEC", help=f"{_SPEC} Repeat it to compare kernels."),
]
Kernel = Annotated[str, Option("--kernel", metavar="SPEC", help=_SPEC, show_default=False)]
Engine = Annotated[
    str,
    Option(
        "--engine",
        metavar="NAME",
        help="How the kernel is run. kvm and uml boot it and give times, icount boots it and "
        "counts instructions, and host uses the running kernel. auto means kvm if that "
        "works, and otherwise uml.",
    ),
]
Suite = Annotated[
    str,
    Option(
        "--suite",
        metavar="NAME",
        help="A ready-made choice of scenarios, sizes and destinations: quick, full, "
        "articles, verdict or history.",
        show_default=False,
    ),
]
Routes = Annotated[
    list[str] | None,
    Option(
        "--routes",
        metavar="FILE",
        help="A routing table to use in place of the synthetic full views. - means standard "
        "input. Repeat it to measure several tables.",
    ),
]
Sizes = Annotated[
    str,
    Option(
        "--sizes",
        metavar="N,...|all",
        help="The numbers of routes to measure, such as 1000,50k. all means the whole table, "
        "and 130% adds synthetic routes to it.",
        show_default=False,
    ),
]
Densities = Annotated[
    str,
    Option(
        "--density",
        metavar="D,...",
        help="How tightly the routes of ipv4-32 and ipv6-48 are packed: 1, 0.5, 0.1, 0.05, "
        "0.01 or 0.001.",
        show_default=False,
    ),
]
Patterns = Annotated[
    str,
    Option(
        "--pattern",
        metavar="NAME,...",
        help="How destinations are chosen: scan, random, zipf, repeat, dependent, miss, or "
        "trace:FILE for a capture or a list of addresses.",
        show_default=False,
    ),
]
Functions = Annotated[
    str,
    Option(
        "--function",
        metavar="NAME,...",
        help="Which lookup to measure: table, output or input, or all for these three. "
        "packet forwards whole packets, and bpf calls bpf_fib_lookup(). The name of a "
        "kernel function works too, as does that of a test loop from docs/counters.md.",
        show_default=False,
    ),
]
Setup = Annotated[
    str,
    Option(
        "--setup",
        metavar="FILE",
        help="A script that sets the lab up, and is not measured. With no --script and no "
        "scenario, kbench forwards packets through what it made.",
        show_default=False,
    ),
]
Script = Annotated[
    str,
    Option(
        "--script",
        metavar="FILE",
        help="A script of your own to measure in the lab. It gets each of --sizes as KBENCH_SIZE.",
        show_default=False,
    ),
]
Repeat = Annotated[
    int | None,
    Option(
        "--repeat",
        metavar="N",
        min=1,
        max=1000,
        help="How many times each measurement is made, each in a new boot. By default a "
        "count is made once, and a time as often as the suite says.",
    ),
]
Seed = Annotated[
    int,
    Option(
        "--seed",
        metavar="N",
        min=0,
        help="Another seed gives other routes and destinations, and a counted kernel other "
        "random numbers.",
    ),
]
Output = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="DIR",
        help="The folder for the results. The default is a new one in results/, or in the "
        "cache if you are in a kernel tree.",
    ),
]
Cpu = Annotated[
    int | None,
    Option(
        "--cpu",
        metavar="N",
        help="The CPU on which times are taken. The default is the last of the machine's "
        "fastest CPUs.",
    ),
]
Cluster = Annotated[
    str,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="The address of a Dask scheduler, whose workers then build and count the kernels.",
        show_default=False,
    ),
]
Threshold = Annotated[
    str,
    Option(
        "--threshold",
        metavar="PERCENT",
        help="A smaller change than this many percent does not set the exit status.",
    ),
]
Folders = Annotated[
    list[Path],
    Argument(metavar="DIR...", help="The folders that hold the results.", show_default=False),
]
Metrics = Annotated[
    str,
    Option(
        "--metric",
        metavar="NAME,...|all",
        help="Let only these metrics, such as lookup or memory, set the exit status. The default "
        "is every cost: lookups, packets, operations, waits for RCU and memory.",
        show_default=False,
    ),
]


def fraction(percent: str) -> float:
    """Parse the value of --threshold, such as "2" or "0.5%", into a fraction."""
    if not re.fullmatch(r"(\d{1,4}\.?|\d{0,4}\.\d+) ?%?", percent):
        raise InputError(f"--threshold {percent} is not a percentage", "Write 2 or 0.5%.")
    return float(percent.rstrip("% ")) / 100
