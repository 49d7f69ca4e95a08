"""Performing a job: the controls, and then each of its steps."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kbench.guest import (
    alarms,
    controls,
    firewall,
    lookups,
    operation,
    pmtu,
    scripts,
    table,
    teardown,
    wire,
    work,
)
from kbench.guest.lab import Lab, Unavailable
from kbench.guest.listeners import Listeners
from kbench.linux import Failure, Wrong, namespaces, netlink, procfs
from kbench.protocol import BEGUN, ERROR, SYMBOLS, Error, Step

_WORK: dict[str, Callable[..., work.Work]] = {
    action.__name__: action
    for action in (
        *(work.send, work.send_lines, work.fill, work.dump, work.write, work.sleep),
        *(work.create_namespaces, work.delete_namespaces, scripts.script, wire.exchange),
    )
}
_CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")


def _arguments(step: Step) -> dict[str, Any]:
    return {name: value for name, value in step.items() if name != "do"}


def _perform(lab: Lab, step: Step) -> Any:
    """Do a step without measuring it. One that counts something returns that count."""
    if step["do"] in _WORK:
        return _WORK[step["do"]](lab, **_arguments(step))()["replies"]
    return _ACTIONS[step["do"]](lab, **_arguments(step))


def _operation(
    lab: Lab, name: str, before: list[Step], measured: Step, after: list[Step], **how: bool
) -> None:
    """Run an operation. An emulator that cannot count runs only those that others need."""
    gives_figure = lab.job["timed"] or lab.counts_operations
    if not (how.pop("essential") or gives_figure):
        return
    if how["limited"]:  # the lab may be ended in it
        lab.alarms.check()
        lab.write_readings()
    lab.beat()
    lab.forget_clones()
    for step in before:
        _perform(lab, step)
    cost = operation.measure(lab, name, _WORK[measured["do"]](lab, **_arguments(measured)), **how)
    lab.counts[name] = cost["replies"]
    for step in after:
        _perform(lab, step)
    if gives_figure:
        lab.readings["operations"][name] = cost


def _keep(lab: Lab, label: str, count: Step) -> None:
    lab.counts[label] = _perform(lab, count)


def _expect(lab: Lab, count: Step, wanted: int, what: str, since: str, at_least: bool) -> None:
    found, wanted = _perform(lab, count), wanted + (lab.counts[since] if since else 0)
    if found < wanted or (found > wanted and not at_least):
        raise Wrong(f"the kernel holds {found:,} {what}, and should hold {wanted:,}")


def _in_each_namespace(lab: Lab, count: int, step: Step) -> None:
    home = namespaces.open_own()
    for fd in range(work.FIRST_NAMESPACE_FD, work.FIRST_NAMESPACE_FD + count):
        lab.beat()
        namespaces.enter(fd)
        _perform(lab, step)
    namespaces.enter(home)
    os.close(home)


def _listen(lab: Lab, count: int) -> None:
    lab.listeners = Listeners(count, "objects" not in lab.missing)


def _use_clock(_: Lab, name: str) -> None:
    """Switch the clock source. The kernel ignores one that it cannot use, with no error."""
    _CLOCK_SOURCE.write_text(name)
    if _CLOCK_SOURCE.read_text().strip() != name:
        raise Failure(f"the kernel will not take {name} as its clock: boot it without highres=on")


def _count_flows(lab: Lab, name: str) -> None:
    lab.outputs[name] = str(procfs.tracked_flows()).encode()


_ACTIONS: dict[str, Callable[..., object]] = {
    "operation": _operation,
    "keep": _keep,
    "kept": lambda lab, label: lab.counts[label],
    "expect": _expect,
    "in_each_namespace": _in_each_namespace,
    "request": Lab.request,
    "listen": _listen,
    "use_clock": _use_clock,
    "expect_heard": lambda lab, wanted: lab.listeners.check(wanted),
    "count_routes": lambda lab, table: procfs.route_count(lab.family, table),
    "count_exceptions": lambda _: procfs.exception_count(),
    "count_namespaces": lambda lab: lab.module.namespaces(),
    "make_exceptions": pmtu.make_exceptions,
    "expect_exceptions": lambda _, count: pmtu.check_count(count),
    "read_empty_memory": table.read_empty_memory,
    "read_memory": table.read_memory,
    "read_shape": table.read_shape,
    "answer": table.answer,
    "lookups": lookups.lookups,
    "open_wire": wire.open_wire,
    "close_wire": wire.close_wire,
    "count_replies": wire.count_replies,
    "program": scripts.program,
    "load_firewall": firewall.load,
    "count_flows": _count_flows,
    "prepare_scripts": scripts.prepare,
    "set_up": scripts.set_up,
    "run_control_script": scripts.run_control,
    "read_script_memory": table.read_script_memory,
}


def _measure(lab: Lab, allocations: dict[str, int] | None) -> None:
    if SYMBOLS in lab.job["artifacts"] and not lab.is_sealed:
        (lab.out / SYMBOLS).write_bytes(Path("/proc/kallsyms").read_bytes())
    with teardown.afterwards(lab, allocations):
        controls.mark_idling(lab)
        with lab.shifted_by_seed():
            lab.build_network()
            controls.measure(lab)
            for step in lab.job["steps"]:
                lab.reseed()
                _perform(lab, step)
    lab.alarms.check()
    lab.write_readings()


def perform(
    inputs: Path,
    out: Path,
    export: Callable[..., None] | None = None,
    allocations: dict[str, int] | None = None,
) -> None:
    """Do a job. A sealed lab gives `export`, which lets kbench see the files in `out`."""
    print(BEGUN, flush=True)
    try:
        _measure(Lab(inputs, out, export), allocations)
    except (Failure, OSError, MemoryError) as failure:
        refused = failure if isinstance(failure, netlink.Refused) else None
        error: Error = {
            "cause": refused.reason if refused else str(failure) or "out of memory",
            "remedy": failure.remedy if isinstance(failure, scripts.Failed) else "",
            "route": refused.index if refused else None,
            "unavailable": isinstance(failure, Unavailable),
            "wrong": isinstance(failure, Wrong),
            "alarm": isinstance(failure, alarms.Alarmed),
        }
        (out / ERROR).write_text(json.dumps(error))


def main() -> None:
    inputs, out = map(Path, sys.argv[1:])
    perform(inputs, out)
