"""Counted boots, kept in the cache. The base of one verdict need not boot again for the next."""

from pathlib import Path

import msgspec

from kbench.host import paths
from kbench.kernel.image import Kernel
from kbench.results import records
from kbench.results.records import Record
from kbench.run import fingerprint
from kbench.run.job import Job

_Kept = tuple[Record, str]  # with the kernel's command line


def _file(job: Job, kernel: Kernel) -> Path:
    """Named for all that a count depends on."""
    inputs = (paths.digest(file.read_bytes()) for file in sorted(job.folder.iterdir()))
    boot = kernel.key, kernel.append, kernel.module.read_bytes(), str(job.memory_mib)
    harness, point = job.harness, job.point
    tools = fingerprint.of(harness.engine), harness.has_plugin, harness.whole_stacks
    asked = repr((tools, point.point_key, point.scenario.time_limit))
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
