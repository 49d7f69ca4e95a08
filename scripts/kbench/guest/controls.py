"""Timing work whose cost is known, to test the lab."""

from kbench.guest.debugfs import Folder

_ROUNDS = 5
_SAMPLES = 400
_PARALLEL_SAMPLES = 3000  # for each reader; long enough for a host to spread its threads


def medians(module: Folder) -> dict[str, list[str]]:
    """The two chains take turns, so that a change of clock speed falls on both."""
    names = [name for name in module.read("functions").decode().split() if "chain" in name]
    found: dict[str, list[str]] = {name: [] for name in names}
    for name in names * _ROUNDS:
        found[name].append(module.run({"function": name, "count": _SAMPLES})["median"])
    return found


def scaling(module: Folder, cpus: int) -> list[float]:
    """How many times one CPU's work all of them do together, in each round."""

    def rate(readers: int) -> int:
        count = readers * _PARALLEL_SAMPLES
        return int(
            module.run({"function": "chain_512", "readers": readers, "count": count})["rate"]
        )

    return [rate(cpus) / rate(1) for _ in range(_ROUNDS if cpus > 1 else 0)]
