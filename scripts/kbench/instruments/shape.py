"""The shape of the kernel's tree: its statistics, and for a few routes its every node."""

from kbench import metrics
from kbench.instruments.base import Findings, Instrument, Taken
from kbench.worker import TREE

_COUNTS = ("depth_max", "nodes", "null_pointers")


class Shape(Instrument):
    def measures(self, metric: metrics.Metric) -> bool:
        return metric.name in ("depth_avg", *_COUNTS)

    def read(self, taken: Taken) -> Findings:
        shape = taken.readings["shape"]
        values = [metrics.value("depth_avg", float(shape["depth_avg"]))]
        for name in _COUNTS:
            if name in shape:
                values.append(metrics.value(name, int(shape[name])))
        if "size_kib" in shape:
            values.append(metrics.value("trie_size", int(shape["size_kib"]) * 1024))
        if limit := taken.readings["max_size"]:
            values += map(metrics.value, ("max_size", "max_size_used"), limit)
        return Findings(values)


class Listing(Instrument):
    listings = (TREE,)

    def read(self, taken: Taken) -> Findings:
        return Findings(pictures={"tree": (taken.folder / TREE).read_text()})
