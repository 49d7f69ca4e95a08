"""One boot of one job: its lab is run, its answers are checked, and its instruments are read."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from kbench import cpus, metrics, operations, paths, process
from kbench.engines.base import Boot
from kbench.errors import LabError, WrongAnswer
from kbench.instruments.base import Instrument, Pictures, Taken
from kbench.kernel.image import Kernel
from kbench.measure import machine
from kbench.measure.deadline import Deadline, Overdue
from kbench.measure.job import Job
from kbench.measure.turns import Seat
from kbench.records import WRONG, Load, Record, Value
from kbench.worker import COMPLAINT, READINGS
from kbench.worker.protocol import Complaint, Readings


class _Lacking(Exception):
    """The kernel has not got what the point needs."""


def _readings(job: Job, out: Path, status: int) -> Readings:
    console = process.tail(out / "console.log")
    if status:
        raise LabError(
            f"the worker ended with status {status}", "The end of its console is above.", console
        )
    if not (out / COMPLAINT).exists():
        return msgspec.json.decode((out / READINGS).read_bytes(), type=Readings)
    complaint = msgspec.json.decode((out / COMPLAINT).read_bytes(), type=Complaint)
    cause = complaint["error"]
    if complaint["lacking"]:
        raise _Lacking(cause)
    if complaint["wrong"]:
        raise WrongAnswer(cause)
    if complaint["route"] is not None:
        cause = f"the kernel refused {job.routes.prefix(complaint['route'])}: {cause}"
    raise LabError(cause, "", console)


@contextmanager
def _watching(
    instruments: list[Instrument], seat: Seat | None, out: Path, pid: int
) -> Iterator[None]:
    with ExitStack() as stack:
        if seat:
            stack.enter_context(seat.taken(out, pid))
        for instrument in instruments:
            stack.enter_context(instrument.watching(out, pid))
        yield


def _unavailable(job: Job, reason: str) -> list[Value]:
    meter = job.rig.meter
    lookups = [v for one in job.lookups for v in meter.of_lookup(one, {"unavailable": reason})]
    costs = (operations.TABLE[name].costs[not meter.noisy] for name in job.point.operations)
    return lookups + [metrics.value(name, None, reason=reason) for name in costs]


def measure(
    job: Job, kernel: Kernel, cpu: int, boot: int = 0, sitting: str = "", seat: Seat | None = None
) -> tuple[Record, str]:
    """The record, and the command line that the kernel had."""
    facts: dict[str, Any] = {"kernel": kernel.label, "boot": boot, "sitting": sitting}
    found: dict[str, Any]
    found, cmdline = {"answers_checked": 0, "load": Load(0, 0)}, ""
    try:
        found, cmdline = _measure(job, kernel, cpu, seat)
    except _Lacking as lacking:
        found["values"] = _unavailable(job, str(lacking))
    except WrongAnswer as wrong:
        found["values"] = [metrics.value(WRONG, 1, reason=wrong.cause)]
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return Record(**job.point.place.place_fields, **facts, time=now, **found), cmdline


def _measure(job: Job, kernel: Kernel, cpu: int, seat: Seat | None) -> tuple[dict[str, Any], str]:
    """The fields of its record that come from the boot."""
    rig, point = job.rig, job.point
    with paths.scratch() as out:
        own = cpus.for_lab(seat.home if seat else cpu)[: point.cpus]
        request = Boot(
            kernel,
            out,
            job.command(out),
            job.memory_mib,
            pinned_to=own if rig.meter.noisy else (),
            cpus=point.cpus,
            plugins=[plugin for one in rig.instruments if (plugin := one.plugin(out))],
            heartbeat=True,
            observer=functools.partial(_watching, rig.instruments, seat, out),
        )
        load, deadline, status = seat.load if seat else machine.Load(own), Deadline(job, out), 0
        if seat:
            seat.announce(out)
        else:
            load.start()
        with suppress(Overdue):
            status = rig.engine.run(request, deadline.poll)
        if not seat:
            load.stop()
        deadline.require_unbroken()
        readings = _readings(job, out, status)
        try:
            answers, of_answers = job.check_answers(
                out, readings["lookups"], readings["operations"], readings["lacks"]
            )
        except WrongAnswer as error:
            drops = f". The kernel counted {readings['drops']}" * bool(readings["drops"])
            raise WrongAnswer(error.cause + drops) from error
        lookups = list(zip(job.lookups, readings["lookups"], strict=True))
        taken = Taken(point, lookups, readings, out)
        try:
            found = [instrument.read(taken) for instrument in rig.instruments]
        except (LookupError, ValueError) as error:  # it must not end the run of other kernels
            cause = f"kbench cannot read what this kernel reported ({error!r})"
            raise LabError(cause, "Please report it, with the kernel's version.") from error
    pictures = Pictures()
    for one in found:
        pictures |= one.pictures
    fields = {
        "answers_checked": answers,
        "load": load.shares(),
        "tsc_khz": int(readings["clock"]["tsc_khz"]),
        "values": [
            *(value for one in found for value in one.values),
            *of_answers,
            *job.untimed,
            *deadline.values(readings),
        ],
        **pictures,
    }
    return fields, " ".join(arg for arg in readings["cmdline"].split() if str(out) not in arg)
