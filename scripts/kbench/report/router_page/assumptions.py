"""Sentences that say what a router's estimate includes, and what it leaves out."""

from collections.abc import Iterator

from kbench.report.graphs.datasets import Dataset
from kbench.report.router_page.cases import Case
from kbench.report.wording import captions, router_facts
from kbench.report.wording.figures import listed
from kbench.results.records import LIVE, RouterFacts
from kbench.results.rows import pick

_TRAFFIC = {
    "random": "random destinations, which are the hardest case for the CPU's caches",
    "zipf": "zipf traffic, in which a few routes take most of the packets",
}


def _described_router(base: Case) -> Iterator[str]:
    """Describe a router that was built from a scenario's parameters, and not from a snapshot."""
    first, params = base.first, base.first.params
    yield f"The table has {base.sizes} routes ({first.table})."
    if words := captions.settings(first, "rules", "vrfs", "vrf_routes", "in_vrf", "repair"):
        yield f"The first column has {listed(words)}."
    if rules := params.get("rules"):
        noun = "rule" if rules == 1 else "rules"
        yield f"A packet is tried against {rules:,} {noun}, and the last matches."
    if vrfs := params.get("vrfs"):
        routes = min(int(params.get("vrf_routes", 1000)), first.routes)
        count = "There is one VRF" if vrfs == 1 else f"There are {vrfs:,} VRFs"
        each = "Each other VRF" if params.get("in_vrf") else "Each VRF"
        where = "lies in the last VRF" if params.get("in_vrf") else "is the main one"
        sentence = f"{count}. The table {where}."
        if vrfs != 1 or not params.get("in_vrf"):
            sentence += f" {each} has {routes:,} routes of each family."
        yield sentence
    if "repair" in params:
        yield "There are two upstreams, and one fails."
    elif "gateways" not in params:
        yield "The routes are spread over 64 gateways."


def _firewall(base: Case, facts: RouterFacts) -> str:
    """Say how much of the router's firewall the packets passed, and what conntrack knew of them."""
    if not facts.flows_established:
        return (
            "Your nftables ruleset is in it. Each packet is UDP, and of a flow that conntrack "
            "knows but has seen no reply to."
        )
    is_partial = router_facts.lacks_firewall_parts(base.rows)
    start = "Only a part of your firewall is in it" if is_partial else "Your firewall is in it"
    tracked = [
        f"{row.figure:,.0f} for {captions.family(name)}"
        for name, rows in base.families.items()
        for row in pick(rows, metric="tracked_flows")
    ]
    if not tracked:
        return f"{start}. Each packet is UDP, and conntrack tracks none."
    return f"{start}. Each packet is UDP, and of an established flow: {listed(tracked)}."


def _directions(base: Case) -> Iterator[str]:
    yield from router_facts.directions(base.rows)
    yield from router_facts.not_loaded(base.rows)
    if len({way.direction for way in base.ways}) > 1:
        yield "The cores are for that rate in one direction. Both at once need the sum."
    if any(map(base.new_flows, base.families)):
        yield "A new flow's figure is that of its first packet. It is not in the cores."


def _contents(base: Case) -> str:
    """Say which of the kernel's work the measured time includes."""
    first = base.first
    facts = first.manifest.routers.get(first.scenario)
    if first.scenario == LIVE:
        return (
            "The figure is that of the route lookup alone. The driver, the firewall and the rest "
            "of forwarding are not in it. `kbench snapshot` measures whole packets."
        )
    firewall = "No firewall is in it."
    if facts and facts.has_firewall:
        firewall = _firewall(base, facts)
    elif "setup" in first.params:
        firewall = f"Whatever {first.params['setup']} made is in it."
    return (
        f"The figure is the kernel's own work to forward a packet. {firewall} The network card's "
        "driver and any queueing discipline are not, so a real router needs more cores."
    )


def _machine(dataset: Dataset, base: Case) -> Iterator[str]:
    """Say which kernel and CPU were measured, and how they differ from the router's."""
    manifest, first = dataset.manifest, base.first
    (kernel,) = (built for built in dataset.kernels if built.label == first.kernel)
    facts, here = manifest.routers.get(first.scenario), captions.cpu(manifest)
    where = f"{here}, in a virtual machine" if manifest.machine.virtual else here
    start = f"It was measured on {manifest.day} with Linux {kernel.release}"
    if first.scenario == LIVE:
        yield f"{start}, on the router itself ({where}; the {dataset.engine} engine)."
        return
    start += f", on the {dataset.engine} engine. This machine's CPU is {where}."
    if not (facts and facts.cpu):
        yield f"{start} The times hold for your router only if it has a CPU like that."
    elif " ".join(facts.cpu.split()) == " ".join(manifest.machine.cpu.split()):
        yield f"{start} The router has a CPU of the same name, and runs Linux {facts.release}."
    else:
        other = f"The router's is {facts.cpu}, so its times will differ."
        yield f"{start} {other} It runs Linux {facts.release}."
    if not kernel.smp:
        yield "This kernel is built for one CPU, so it skips the locks that a router takes."
    if dataset.engine == "uml":
        yield "It ran as User-mode Linux, which has no huge pages, and no defences against Spectre."


def of(dataset: Dataset, cases: list[Case]) -> Iterator[str]:
    """Yield all the sentences. The first of `cases` is the router as it is."""
    base, costs = cases[0], cases[0].all_costs
    yield _contents(base)
    yield from _machine(dataset, base)
    contents = list(captions.routers(dataset.manifest))
    yield from contents or _described_router(base) if base.first.scenario != LIVE else contents
    yield from _directions(base)
    traffic = [_TRAFFIC.get(row.pattern, f"the destinations of {row.pattern}") for row in costs]
    spread = f", and over the 95% interval of {costs[0].boots} boots" if costs[0].interval else ""
    if len(set(traffic)) > 1:
        yield f"A range of cores runs from {traffic[0]}, to {traffic[-1]}{spread}."
    else:
        yield f"The cores are for {traffic[0]}{spread}."
    if not costs[0].interval and base.first.scenario != LIVE:
        yield "These times have no interval: --repeat 3 gives them one."
    yield "Several cores are taken to do that many times the work of one."
    yield from captions.timed_shares(row for case in cases for row in case.all_costs)
    if base.first.scenario != LIVE:
        yield "The times to load and to recover are the kernel's alone, without a routing daemon's."
