"""The cache keeps the kernels and the saved machines that were used last."""

import json
import os
import time

from kbench.kernel import cache


def aged(folder, days):
    os.utime(folder, (time.time() - days * 86400,) * 2)


def kernel(home, number, source):
    (folder := home / "kernels" / f"{number:016x}").mkdir(parents=True)
    facts = {"name": source, "workspace": source, "arch": "x86_64"}
    (folder / "kernel.json").write_text(json.dumps(facts))
    aged(folder, number)
    return folder


def test_each_source_keeps_its_newest_kernels(own_cache):
    patched = [kernel(own_cache, number, "busy") for number in range(cache.MOST_KERNELS + 3)]
    lone = kernel(own_cache, 1000, "quiet")
    cache.keep_within_limits([])
    assert sorted((own_cache / "kernels").iterdir()) == [*patched[: cache.MOST_KERNELS], lone]


def test_a_machine_past_the_limit_goes_unless_it_was_just_used(own_cache):
    folders = [own_cache / "machines" / f"{n:016x}" for n in range(cache.MOST_MACHINES + 2)]
    for folder in folders:
        folder.mkdir(parents=True)
    aged(folders[-1], 1)
    cache.keep_within_limits([])
    assert sorted((own_cache / "machines").iterdir()) == folders[:-1]
