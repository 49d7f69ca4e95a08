"""Names and sentences that say which routes, kernel and machine a figure was measured with."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from kbench.results.kernel_releases import version_order
from kbench.results.records import SYNTHETIC, KernelFacts, Manifest, PointKey, RouterFacts, word
from kbench.results.rows import Row, by
from kbench.workloads.functions import USUAL_LEVELS

LEVELS = {"table": "table lookup", "output": "output path", "input": "forwarding path"}
OTHER_LEVELS = {"bpf": "BPF helper", "packet": "whole packet"}
HANDOVERS = {
    "netif_receive_skb": "packets one by one",
    "netif_receive_skb_list": "packets in lists",
}

CALLS = {
    "udp_sendto": "UDP sendto()",
    "udp_send": "connected UDP send()",
    "udp_receive": "UDP receive",
    "tcp_connect": "TCP connection",
    "tcp_request": "TCP request",
}

REPAIRS = {
    "replace": "the daemon replaces every route",
    "link_down": "the link goes down under ECMP",
    "object": "one next-hop object is replaced",
    "group": "a group loses a member",
    "resilient_group": "a resilient group loses a member",
}

_SETTINGS = {
    "repair replace": "one inline upstream",
    "repair link_down": "inline ECMP",
    "repair object": "one next-hop object",
    "repair group": "a next-hop group",
    "repair resilient_group": "a resilient group",
    "objects no": "inline next hops",
    "objects yes": "next-hop objects",
    "vrf_by iif": "iif rules",
    "vrf_by l3mdev": "VRFs behind l3mdev",
    "in_vrf yes": "lookups in the last VRF",
    "in_vrf no": "lookups in the main table",
}
_GENERATED = ("ipv4-32", "ipv6-48", "ipv6-128")


def printable(text: str) -> str:
    """Replace unprintable characters, which a file name may hold and XML may not."""
    return "".join(c if c.isprintable() else "?" for c in text)


def mib(size: float) -> str:
    """Write a number of bytes in MiB, or in KiB if it is under 1 MiB."""
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size / 2**10:,.1f} KiB"


def family(name: str) -> str:
    """Turn "ipv4" or "ipv6" into "IPv4" or "IPv6"."""
    return name.replace("ip", "IP")


def settings(row: PointKey, *but: str) -> list[str]:
    """Return a phrase for each of a point's parameters, except those named in `but`."""
    pairs = ((key, word(value)) for key, value in row.params.without(*but).items())
    return [
        _SETTINGS.get(f"{key} {text}")
        or f"{key.replace('_', ' ') if key.islower() and '.' not in key else key} {text}"
        for key, text in pairs
    ]


def shared_keys(rows: Sequence[PointKey]) -> list[str]:
    """Return the names of the parameters that have the same value in all the rows."""
    return [k for k, v in rows[0].params.items() if all(row.params.get(k) == v for row in rows)]


def route_set(row: PointKey) -> str:
    """Name a point's routes: its scenario, then any family, table and parameters that add to it."""
    scenario = row.scenario
    implied = SYNTHETIC if scenario in _GENERATED else scenario  # A snapshot names both.
    notes = [
        "" if scenario.startswith(row.family) else family(row.family),
        "" if row.table == implied else row.table,
        *settings(row),
    ]
    detail = ", ".join(filter(None, notes))
    return printable(f"{scenario} ({detail})" if detail else scenario)


def lookup(row: Row) -> str:
    """Name a row's pattern of destinations, after its kernel function unless that is usual."""
    usual = row.function in USUAL_LEVELS
    return printable(", ".join(filter(None, ["" if usual else row.function, row.pattern])))


def timed_shares(rows: Iterable[Row]) -> Iterator[str]:
    """Yield a warning for each pattern in which some destinations could not be timed."""
    for pattern, of_pattern in by((row for row in rows if row.timed_part), "pattern").items():
        least = min(of_pattern, key=lambda row: row.timed_share)
        timed, drawn = least.timed_part or (1, 1)
        # Rounded down, so that nearly all never reads as all.
        percent = math.floor(1000 * timed / drawn) / 10 or float(f"{100 * timed / drawn:.1g}")
        where = (
            f" at the least, in {route_set(least)}" if len(by(of_pattern, "timed_part")) > 1 else ""
        )
        why = next((f" The rest {v.reason}." for _, v in least.readings if v.reason), "")
        yield printable(
            f"Only {percent:g}% of the destinations of {pattern} were timed{where}: "
            f"{timed:,} of {drawn:,}.{why}"
        )


def _compiler(text: str) -> str:
    return re.sub(r" ?\(.*\)", "", text)


def _distinct(words: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(words))


def config(facts: KernelFacts) -> str:
    """Name the kernel config that a kernel was built with."""
    name = f"kbench's {facts.config}" if facts.config in ("minimal", "production") else facts.config
    return f"{name} config with the scenario's options" if facts.needs else f"{name} config"


def _build(kernels: list[KernelFacts]) -> str:
    configs = map(config, kernels)
    smp = ("SMP" if k.smp else "not SMP" for k in kernels)
    return ", ".join(map(_distinct, (configs, smp, (_compiler(k.compiler) for k in kernels))))


def kernel(facts: KernelFacts) -> str:
    """Return a sentence with a kernel's release, its config and its compiler."""
    label = "" if facts.label == facts.release else f" ({facts.label})"
    return f"Linux {facts.release}{label}, {_build([facts])}."


def cpu(manifest: Manifest) -> str:
    machine = manifest.machine
    notes = [
        f"{machine.core_type} cores" if machine.core_type else "",
        "emulated" if machine.emulated else "",
    ]
    return machine.cpu + "".join(f" ({note})" for note in notes if note)


def machine(manifest: Manifest) -> str:
    """Describe the machine's CPU, and those of its settings that affect times."""
    host = manifest.machine
    words = {True: "on", False: "off", None: "unknown"}
    facts = [
        host.cpu,
        *([f"{host.cpus} CPUs"] if host.cpus else []),
        "a virtual machine" if host.virtual else "bare metal",
        f"governor {host.governor or 'unknown'}",
        f"boost {words[host.boost]}",
        f"SMT {words[host.smt]}",
        f"{'an' if host.invariant_tsc else 'no'} invariant TSC",
    ]
    return ", ".join(facts) + "."


def engine(manifest: Manifest) -> str:
    """Return a sentence on how the kernel was run, and on what that way cannot measure."""
    facts = manifest.engine
    where = f"on {cpu(manifest)}" if facts.timed else "(instructions counted in QEMU, not time)"
    blind = f", blind to {facts.blind_to}" if facts.blind_to else ""
    return f"Engine: {facts.name} {where}{blind}."


def left_out(facts: RouterFacts) -> str:
    """Return a sentence that lists the parts of a router's snapshot that were not rebuilt."""
    counts = "; ".join(f"{kind} ({count:,})" for kind, count in facts.left_out.items())
    return f"The lab leaves out: {counts}." if counts else "The lab is given the whole snapshot."


def routers(manifest: Manifest) -> Iterator[str]:
    """Yield a paragraph for each measured router, on its routes, its rules and its input links."""
    for name, facts in manifest.routers.items():
        links = " and ".join(
            f"{link} for {family(family_name)}" for family_name, link in facts.entrances.items()
        )
        rebuilt = [f"Packets come in by {links}.", left_out(facts)] if facts.digest else []
        yield printable(
            " ".join([f"In {name if facts.digest else 'this router'},", *facts.holds, *rebuilt])
        )


def caption(kernels: list[KernelFacts], manifests: list[Manifest]) -> str:
    """Return a full caption, which names the kernels, how they were run, and when."""
    if len(kernels) == 1:
        built = kernel(kernels[0])
    else:
        releases = sorted({facts.release for facts in kernels}, key=version_order)
        span = ", ".join(releases) if len(releases) <= 5 else f"{releases[0]} to {releases[-1]}"
        built = f"Linux {span}; {_build(kernels)}."
    days = sorted({manifest.day for manifest in manifests})
    when = f"Measured {days[0]}"
    if len(days) > 1:
        when = f"Runs made on different days ({', '.join(days)}): the machine may have changed"
    elif len(manifests) > 1:
        when += f", in {len(manifests)} separate runs"
    return " ".join([built, *dict.fromkeys(map(engine, manifests)), f"{when}."])
