"""Counted boots, kept in the cache. The base of one verdict need not boot again for the next."""

from pathlib import Path

import msgspec

from kbench import paths, records
from kbench.kernel.image import Kernel
from kbench.measure import fingerprint
from kbench.measure.job import Job
from kbench.records import Record

_Kept = tuple[Record, str]  # with the kernel's command line


def _file(job: Job, kernel: Kernel) -> Path:
    """Named for all that a count depends on."""
    inputs = (paths.digest(file.read_bytes()) for file in sorted(job.folder.iterdir()))
    boot = kernel.key, kernel.append, kernel.module.read_bytes(), str(job.memory_mib)
    rig, point = job.rig, job.point
    tools = fingerprint.of(rig.engine), rig.modelled, rig.whole_stacks
    asked = repr((tools, point.place, point.scenario.time_limit))
    return paths.cache("counts", kernel.key, paths.digest(asked, *boot, *inputs))


def keep(job: Job, kernel: Kernel, record: Record, cmdline: str) -> None:
    with paths.staged(_file(job, kernel)) as partial:
        partial.write_bytes(msgspec.json.encode((record, cmdline), enc_hook=records.encode_params))


def find(job: Job, kernel: Kernel) -> _Kept | None:
    try:
        text = _file(job, kernel).read_bytes()
        return msgspec.json.decode(text, type=_Kept, dec_hook=records.decode_params)
    except (OSError, ValueError):
        return None
