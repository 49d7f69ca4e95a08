"""How a lookup's samples are cut into slices, between which other labs run."""

from kbench.protocol import Settings
from kbench.routes.addresses import Family
from kbench.routes.patterns import Pattern

SMALLEST_BATCH = 8  # that the module chooses

# Lookups before each slice. It takes many passes to bring a table into the caches.
_REWARM_PASSES, _LEAST_REWARM, _MOST_REWARM = 16, 8_000, 200_000
# What a lookup brings into the caches, in a table that is too large for them.
_LOOKUP_BYTES = {"ipv4": 160, "ipv6": 1000}
_LEAST_CACHE_BYTES = 32 << 20  # a virtual machine may be told of a smaller one than it uses
_MOST_SLICES, _LEAST_SLICES = 80, 8
_SLICE_SAMPLES = 250  # in a shorter slice, nearly all of the time would go to warming up
_MOST_ADDED_SAMPLES = 200_000  # so that a long trace is not repeated only to have more slices
_ALL_REWARMING = 1_280_000  # lookups, of which more would buy less than another boot does


def most_rewarm(family: Family, pattern: Pattern | None, cache_bytes: int) -> int:
    """Limit the warming. Lookups that are spread evenly gain nothing once the cache is full."""
    if not (pattern and pattern.is_even and cache_bytes):
        return _MOST_REWARM
    return max(cache_bytes, _LEAST_CACHE_BYTES) // _LOOKUP_BYTES[family.name]


def cut(
    settings: Settings, entries: int, least_samples: int, most: int = _MOST_REWARM
) -> tuple[Settings, int]:
    """Return the settings of one slice, and how many to take, for `entries` routes or dsts."""
    rewarm = min(max(_REWARM_PASSES * entries, _LEAST_REWARM), _MOST_REWARM)
    samples = max(int(settings["count"]), min(_LEAST_SLICES * least_samples, _MOST_ADDED_SAMPLES))
    affordable = min(_ALL_REWARMING // rewarm, samples // _SLICE_SAMPLES)
    wanted = min(max(affordable, _LEAST_SLICES), _MOST_SLICES)
    count = max(min(wanted, samples // least_samples), 1)
    of_slice = {"count": -(-samples // count), "warmup": 0, "rewarm": min(rewarm, most)}
    return settings | of_slice, count
