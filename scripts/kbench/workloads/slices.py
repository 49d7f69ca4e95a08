"""How a lookup's samples are cut into slices, between which other labs run."""

from kbench.protocol import Settings

SMALLEST_BATCH = 8  # that the module chooses

# Lookups before each slice: several for every route, up to what fills a large cache.
_REWARM_PASSES, _LEAST_REWARM, _MOST_REWARM = 3, 8_000, 200_000
_MOST_SLICES, _LEAST_SLICES = 80, 8
_SLICE_SAMPLES = 250  # in a shorter slice, nearly all of the time would go to warming up
_MOST_ADDED_SAMPLES = 200_000  # so that a long trace is not repeated only to have more slices
_ALL_REWARMING = 1_000_000  # lookups, of which more would buy less than another boot does


def cut(settings: Settings, entries: int, least_samples: int) -> tuple[Settings, int]:
    """Return the settings of one slice, and how many to take, for `entries` routes or dsts."""
    rewarm = min(max(_REWARM_PASSES * entries, _LEAST_REWARM), _MOST_REWARM)
    samples = max(int(settings["count"]), min(_LEAST_SLICES * least_samples, _MOST_ADDED_SAMPLES))
    affordable = min(_ALL_REWARMING // rewarm, samples // _SLICE_SAMPLES)
    wanted = min(max(affordable, _LEAST_SLICES), _MOST_SLICES)
    count = max(min(wanted, samples // least_samples), 1)
    return settings | {"count": -(-samples // count), "warmup": 0, "rewarm": rewarm}, count
