"""Caching the results of sealed labs, which repeat exactly and so need not boot again."""

import zlib
from pathlib import Path

import msgspec

from kbench.engines import sealed_files
from kbench.host import paths
from kbench.kernel.image import Kernel
from kbench.results import records
from kbench.results.records import Record
from kbench.run import fingerprint
from kbench.run.job import Job

_Kept = tuple[Record, str]  # a boot's record, and the kernel's command line


def _file(job: Job, kernel: Kernel, boot: int) -> Path:
    """Return a boot's file, whose name is a digest of all that its counts depend on.

    It lies in its kernel's folder, and so is pruned with that kernel.
    """
    inputs = (paths.digest(file.read_bytes()) for file in sorted(job.folder.iterdir()))
    lab = kernel.append, kernel.module.name, job.memory_mib, job.kernel_seed(boot)
    harness, point = job.harness, job.point
    tools = fingerprint.of(harness.engine), sealed_files.identity(), harness.whole_stacks
    asked = repr((tools, lab, point.point_key, point.scenario.time_limit))
    return kernel.image.with_name("counts") / paths.digest(asked, *inputs)


def keep(job: Job, kernel: Kernel, record: Record, cmdline: str) -> None:
    content = msgspec.json.encode((record, cmdline), enc_hook=records.encode_params)
    with paths.staged(_file(job, kernel, record.boot)) as partial:
        partial.write_bytes(zlib.compress(content, 1))


def find(job: Job, kernel: Kernel, boot: int) -> _Kept | None:
    try:
        content = zlib.decompress(_file(job, kernel, boot).read_bytes())
        return msgspec.json.decode(content, type=_Kept, dec_hook=records.decode_params)
    except (OSError, ValueError, zlib.error):
        return None
