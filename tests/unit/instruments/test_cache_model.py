"""The plugin's caches, against the plainest model that could be written."""

import ctypes
import random
import struct
from collections import OrderedDict

import pytest

from kbench.instruments import model
from kbench.results.metrics import COUNTERS
from running import command

L1_LINES, L2_LINES = 512, 16_384


@pytest.fixture(scope="module")
def caches(tmp_path_factory):
    library = tmp_path_factory.mktemp("model") / "caches.so"
    command(
        "gcc",
        "-O2",
        "-shared",
        "-fPIC",
        "-o",
        library,
        *model.CACHE_DEFINES,
        model.SOURCE / "caches.c",
    )
    return ctypes.CDLL(str(library))


def counted(caches, accesses):
    """L1 misses, L2 misses and transfers."""
    caches.caches_clear()
    counts = (ctypes.c_int64 * len(COUNTERS))()
    for cpu, address, store in accesses:
        caches.caches_access(cpu, struct.pack("QQiHH", 0, address, 0, 8, store), counts)
    return counts[2:5]


def plainly(accesses):
    cpus, counts = [(OrderedDict(), OrderedDict()) for _ in range(3)], [0, 0, 0]
    for cpu, address, store in accesses:
        for line in sorted({address // 64, (address + 7) // 64}):
            holders = [other for other in cpus if other is not cpus[cpu] and line in other[1]]
            counts[2] += any(store or l2[line] for _, l2 in holders)
            for l1, l2 in holders:
                l2[line] = False
                if store:
                    del l2[line]
                    l1.pop(line, None)
            for level, (cache, size) in enumerate(
                zip(cpus[cpu], (L1_LINES, L2_LINES), strict=True)
            ):
                counts[level] += line not in cache
                cache[line] = cache.pop(line, False) or store
                if len(cache) > size:
                    cache.popitem(last=False)
    return counts


@pytest.mark.parametrize("cpus", [1, 3])
@pytest.mark.parametrize("lines", [300, 3_000, 40_000])
def test_random_accesses_miss_and_move_as_in_the_plain_model(caches, cpus, lines):
    draw = random.Random(lines)
    accesses = [
        (draw.randrange(cpus), 2**63 + draw.randrange(lines * 64), draw.random() < 0.1)
        for _ in range(100_000)
    ]
    expected = plainly(accesses)
    assert bool(expected[2]) == (cpus > 1)
    assert counted(caches, accesses) == expected
