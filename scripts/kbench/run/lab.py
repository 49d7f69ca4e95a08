"""One boot of one job: its lab is run, its answers are checked, and its instruments are read."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from kbench.engines.base import Boot, Unfinished
from kbench.errors import LabError, WrongAnswer
from kbench.host import cpus, paths, process
from kbench.instruments.base import Instrument, Pictures, Taken
from kbench.kernel.image import Kernel
from kbench.protocol import ERROR, OUTPUT, READINGS, Error, Readings
from kbench.results import metrics
from kbench.results.records import WRONG, FaultKind, Load, Record, Value
from kbench.run import console, machine
from kbench.run.console import KernelFault
from kbench.run.deadline import Deadline, Overdue, Paused
from kbench.run.interleave import Slot
from kbench.run.job import Job
from kbench.run.watchdog import Watchdog
from kbench.workloads.flows import OTHER_WAY_IN
from kbench.workloads.registry import OPERATIONS


class _Unavailable(Exception):
    """The kernel has not got what the point needs."""


def _readings(job: Job, out: Path, status: int) -> Readings:
    """Return the readings that the lab left in `out`, or raise the failure that it reported."""
    last_lines = process.tail(out / "console.log")
    if status:
        raise LabError(
            f"the lab's program ended with status {status}",
            "The end of its console is above.",
            last_lines,
        )
    try:
        if not (out / ERROR).exists():
            return msgspec.json.decode((out / READINGS).read_bytes(), type=Readings)
        error = msgspec.json.decode((out / ERROR).read_bytes(), type=Error)
    except msgspec.DecodeError as damage:
        remedy = "A script must leave the files of the lab's own folder alone."
        raise LabError(f"the lab's answer is damaged: {damage}", remedy) from damage
    cause = error["cause"]
    if error["unavailable"]:
        raise _Unavailable(cause)
    if error["alarm"]:
        raise KernelFault(FaultKind.WARNING, cause, console.read(out))
    if error["wrong"] and job.point.router:  # only the router itself knows the right answers
        entrance = job.point.router.entrance.name
        raise LabError(f"for packets from {entrance}, {cause.partition(': ')[2]}", OTHER_WAY_IN)
    if error["wrong"]:
        raise WrongAnswer(cause)
    if error["route"] is not None:
        cause = f"the kernel refused {job.inputs.routes.prefix(error['route'])}: {cause}"
    raise LabError(cause, error["remedy"], "" if error["remedy"] else last_lines)


@contextmanager
def _with_script_output(out: Path) -> Iterator[None]:
    """Add the end of a script's output to any failure of its lab."""
    try:
        yield
    except LabError as error:
        if (out / OUTPUT).exists():
            error.detail = "\n".join(filter(None, [error.detail, process.tail(out / OUTPUT)]))
        raise


@contextmanager
def _blaming_the_kernel(out: Path) -> Iterator[None]:
    """Turn a lab's failure into its kernel's fault, if the console shows one."""
    try:
        yield
    except Paused:
        raise
    except LabError as error:
        if alarm := console.of_the_lab(text := console.read(out)):
            raise KernelFault(alarm.kind, alarm.error, text) from error
        if isinstance(error, Unfinished) and error.hung:
            raise KernelFault(FaultKind.HANG, error.cause, text, error.remedy) from error
        if isinstance(error, Unfinished) and error.exited and not console.has_halted(text):
            raise KernelFault(FaultKind.CRASH, "it reset with no message", text) from error
        raise


@contextmanager
def _watching(
    instruments: list[Instrument], slot: Slot | None, watchdog: Watchdog, out: Path, pid: int
) -> Iterator[None]:
    """Attach the watchdog, the lab's slot and the instruments to the running lab, `pid`."""
    with ExitStack() as stack:
        stack.enter_context(watchdog.watching(pid))
        if slot:
            stack.enter_context(slot.taken(out, pid))
        for instrument in instruments:
            stack.enter_context(instrument.watching(out, pid))
        yield


def _unavailable(job: Job, reason: str) -> list[Value]:
    """Return an empty value, with the reason, for each of the job's lookups and operations."""
    meter = job.harness.meter
    lookups = [v for each in job.lookups for v in meter.of_lookup(each, {"unavailable": reason})]
    costs = (OPERATIONS[name].costs[not job.harness.engine.timed] for name in job.point.operations)
    return lookups + [metrics.value(name, None, reason=reason) for name in costs]


def measure(
    job: Job,
    kernel: Kernel,
    cpu: int,
    boot: int = 0,
    session: str = "",
    slot: Slot | None = None,
    base_cpu_s: float = 0,
) -> tuple[Record, str]:
    """Boot the lab, and return its record with the command line that the kernel had.

    `base_cpu_s` is the CPU time that the same job took on the base kernel. With it, a hang is
    detected sooner.
    """
    facts: dict[str, Any] = {"kernel": kernel.label, "boot": boot, "session": session}
    found: dict[str, Any]
    found, cmdline = {"answers_checked": 0, "load": Load(0, 0)}, ""
    try:
        found, cmdline = _measure(job, kernel, cpu, boot, slot, base_cpu_s)
    except _Unavailable as unavailable:
        found["values"] = _unavailable(job, str(unavailable))
    except WrongAnswer as wrong:
        found["values"] = [metrics.value(WRONG, 1, reason=wrong.cause)]
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Record(**job.point.point_key.key_fields, **facts, time=now, **found), cmdline


def _measure(
    job: Job, kernel: Kernel, cpu: int, boot: int, slot: Slot | None, base_cpu_s: float
) -> tuple[dict[str, Any], str]:
    """Return the fields of the record that come from the boot, and the command line."""
    harness, point = job.harness, job.point
    with paths.scratch() as out, _with_script_output(out), _blaming_the_kernel(out):
        watchdog = Watchdog(out, base_cpu_s)
        lab_cpus = cpus.for_lab(slot.home if slot else cpu)[: point.cpus]
        request = Boot(
            kernel,
            out,
            [] if job.inputs.sealed else job.command(out),
            job.memory_mib,
            pinned_to=lab_cpus if harness.engine.timed else (),
            cpus=point.cpus,
            seed=0 if harness.engine.timed else job.kernel_seed(boot),
            sealed_job=job.folder if job.inputs.sealed else None,
            plugins=[plugin for tool in harness.instruments if (plugin := tool.plugin(out))],
            heartbeat=True,
            observer=functools.partial(_watching, harness.instruments, slot, watchdog, out),
        )
        load = slot.load if slot else machine.Load(lab_cpus)
        deadline, status = Deadline(job, out, load), 0
        if slot:
            slot.announce(out)
        else:
            load.start()

        def poll() -> None:
            deadline.poll()
            watchdog.poll()

        with suppress(Overdue):
            status = harness.engine.run(request, poll)
        if not slot:
            load.stop()
        deadline.require_unbroken()
        readings = _readings(job, out, status)
        try:
            answers, of_answers = job.check_answers(out, readings)
        except WrongAnswer as error:
            drops = f". The kernel counted {readings['drops']}" if readings["drops"] else ""
            raise WrongAnswer(error.cause + drops) from error
        lookups = list(zip(job.lookups, readings["lookups"], strict=True))
        taken = Taken(point, lookups, readings, out)
        try:
            found = [instrument.read(taken) for instrument in harness.instruments]
        except (LookupError, ValueError) as error:  # it must not end the run of other kernels
            cause = f"kbench cannot read what this kernel reported ({error!r})"
            raise LabError(cause, "Please report it, with the kernel's version.") from error
        at_boot = console.while_booting(console.read(out))
    pictures = Pictures()
    for reading in found:
        pictures |= reading.pictures
    fields = {
        "answers_checked": answers,
        "load": load.shares(),
        "left_over": readings["left_over"],
        "boot_warning": at_boot.text if at_boot else "",
        "exact": job.inputs.sealed,
        "cpu_s": 0 if harness.engine.timed else watchdog.cpu_s,
        "tsc_khz": int(readings["clock"]["tsc_khz"]),
        "values": [
            *(value for reading in found for value in reading.values),
            *of_answers,
            *deadline.values(readings),
        ],
        **pictures,
    }
    return fields, " ".join(arg for arg in readings["cmdline"].split() if str(out) not in arg)
