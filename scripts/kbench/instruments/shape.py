"""The shape of the kernel's tree: its statistics, and for a few routes its every node."""

from kbench.instruments.base import Findings, Instrument, Taken
from kbench.protocol import TREE, Figures
from kbench.results import metrics
from kbench.results.records import Value

_COUNTS = ("depth_max", "nodes", "null_pointers")


def values(shape: Figures) -> list[Value]:
    found = [metrics.value(name, int(shape[name])) for name in _COUNTS if name in shape]
    if "depth_avg" in shape:
        found.insert(0, metrics.value("depth_avg", float(shape["depth_avg"])))
    if "size_kib" in shape:
        found.append(metrics.value("trie_size", int(shape["size_kib"]) * 1024))
    return found


class Shape(Instrument):
    def measures(self, metric: metrics.Metric) -> bool:
        return metric.name in ("depth_avg", *_COUNTS)

    def read(self, taken: Taken) -> Findings:
        limit = map(metrics.value, ("max_size", "max_size_used"), taken.readings["max_size"])
        return Findings([*values(taken.readings["shape"]), *limit])


class Listing(Instrument):
    artifacts = (TREE,)

    def read(self, taken: Taken) -> Findings:
        return Findings(pictures={"tree": (taken.folder / TREE).read_text()})
