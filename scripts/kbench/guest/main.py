"""One point: its routes go in, and every reading of them is taken."""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from kbench.guest import (
    ADDRESSES,
    COMPLAINT,
    MAIN_TABLE,
    NAMES,
    READINGS,
    SYMBOLS,
    TREE,
    Failure,
    Lacking,
    Wrong,
    alarms,
    controls,
    on_namespaces,
    on_next_hops,
    on_routes,
    operations,
    pmtu,
)
from kbench.guest.lab import Lab
from kbench.guest.lookups import Lookups
from kbench.linux import netlink, procfs
from kbench.protocol import Complaint, Cost, Figures, Memory, Readings

_MOST_WAITS = 5
_NO_TSC = {"unit": "ns", "tsc_khz": "0"}
# What an instrument can ask to have copied out of the lab, while the table is whole.
_ARTIFACTS: dict[str, Callable[[Lab], str]] = {
    TREE: Lab.tree,
    SYMBOLS: lambda _: Path("/proc/kallsyms").read_text(),
}
_OPERATIONS: list[type[operations.OnTheTable]] = [
    *(on_routes.Dump, on_routes.Replace, on_routes.Expire, on_routes.Delete, on_routes.Failover),
    *(on_routes.InsertInOwnTables, on_namespaces.AddRules, on_namespaces.DeleteRules),
    *(on_namespaces.Create, on_namespaces.Delete),
    *(on_next_hops.Create, on_next_hops.Dump, on_next_hops.Flush, on_next_hops.LinkDown),
]


def _settled(lab: Lab) -> Memory:
    """Booting leaves frees to be done later, which would be taken off the routes' cost."""
    lab.outwait_frees(always=lab.counted)  # where sleeping takes no real time
    now = lab.memory()
    for _ in range(_MOST_WAITS):
        earlier, now = now, lab.memory()
        if all(
            now["slabs"].get(name, (0, 0))[0] == live
            for name, (live, _) in earlier["slabs"].items()
        ):
            break
    return now


def _load(lab: Lab, clock: operations.Clock) -> tuple[Cost, Figures, dict[str, Memory]]:
    """The insertion's cost, the tree's shape, and memory at three moments."""
    orders = lab.orders
    # Between the memory readings no file is opened for the first time: its inode would count.
    cover, others, exceptions = map(lab.input, ("cover", "others", "exceptions"))
    procfs.route_count(lab.family)
    lab.shape(MAIN_TABLE)
    with netlink.connect() as sock:  # the first that is closed shrinks the kernel's table of them
        sock.bind((0, 0))
    memory = {"empty": _settled(lab)}

    lab.send(orders["policy"], "a rule or a next hop")
    try:
        netlink.send_all(lab.sock, others, lab.beat)
    except netlink.Refused as error:
        raise Failure(f"the kernel refused a VRF's route: {error.reason}") from error
    lab.listeners.drain()
    cost = on_routes.Insert(lab).perform(clock)
    shape = lab.shape(lab.table)
    if orders["exceptions"]:
        pmtu.make_exceptions(lab.sock, exceptions, orders["exceptions"], lab.beat)
    lab.outwait_frees()
    memory["inserted"] = lab.memory()

    answers = lab.cover(cover)
    memory["looked_up"] = lab.memory()
    (lab.out / "cover.answers").write_bytes(answers)
    return cost, shape, memory


def _hand_in(lab: Lab, readings: Readings) -> None:
    """All that is known so far. The lab may be ended in the operation that follows."""
    if NAMES in lab.orders["artifacts"]:
        addresses = list(map(int, (lab.out / ADDRESSES).read_bytes().split()))
        with (lab.out / NAMES).open("a") as file:
            file.write(lab.module.names(addresses[lab.named :]))
        lab.named = len(addresses)
    (lab.out / READINGS).write_text(json.dumps(readings))


def _measure(lab: Lab, watch: alarms.Watch) -> None:
    orders, module, clock = lab.orders, lab.module, lab.clock
    lab.turns.next_stage()
    medians = controls.medians(module) if orders["module"] else {}
    scaling = controls.scaling(module, len(lab.cpus)) if orders["scaling"] else []
    lab.turns.next_stage()
    tsc = module.run({"function": "chain_256", "count": 1}) if orders["module"] else _NO_TSC
    insertion, shape, memory = _load(lab, clock)
    lookups = Lookups(lab).perform(clock)
    if orders["exceptions"]:
        pmtu.check_count(orders["exceptions"]["count"])
    for name in _ARTIFACTS.keys() & orders["artifacts"]:
        (lab.out / name).write_text(_ARTIFACTS[name](lab))
    limit = lab.route_limit if lab.family == "ipv6" else None
    readings: Readings = {
        "controls": medians,
        "scaling": scaling,
        "clock": tsc,
        "cpus": procfs.possible_cpus(),
        "cmdline": Path("/proc/cmdline").read_text().strip(),
        "lacks": lab.lacks,
        "memory": memory,
        "shape": shape,
        "drops": procfs.drops(),
        "max_size": [limit, procfs.limited_entries()] if limit else [],
        "lookups": lookups,
        "operations": {},
    }
    # An emulator that cannot count an operation has no other figure to give for it.
    wanted = lab.counted or not orders["counted"]
    if wanted:
        readings["operations"]["insert"] = insertion
    by_name = {operation.name: operation for operation in _OPERATIONS}
    for name in orders["operations"] if wanted else ():
        if name in orders["limited"]:
            watch.check()
            _hand_in(lab, readings)
        readings["operations"][name] = by_name[name](lab).perform(clock)
    watch.check()
    _hand_in(lab, readings)


def main() -> None:
    inputs, out = map(Path, sys.argv[1:])
    try:
        watch = alarms.Watch()
        _measure(Lab(inputs, out), watch)
    except (Failure, OSError, MemoryError) as error:
        refused = error if isinstance(error, netlink.Refused) else None
        complaint: Complaint = {
            "error": refused.reason if refused else str(error) or "out of memory",
            "route": refused.index if refused else None,
            "lacking": isinstance(error, Lacking),
            "wrong": isinstance(error, Wrong),
        }
        (out / COMPLAINT).write_text(json.dumps(complaint))
