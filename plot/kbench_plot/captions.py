"""The words that say what a figure is of."""

import re
from collections.abc import Iterable
from typing import Any

from kbench_plot import data
from kbench_plot.data import Dataset, Row, version_order

LEVELS = {"table": "table lookup", "output": "output path", "input": "forwarding path"}

_SETTINGS = {
    "objects no": "inline next hops",
    "objects yes": "next-hop objects",
    "vrf_by iif": "iif rules",
    "vrf_by l3mdev": "VRFs behind l3mdev",
    "in_vrf yes": "lookups in the last VRF",
    "in_vrf no": "lookups in the main table",
}
_GENERATED = ("ipv4-32", "ipv6-48", "ipv6-128")


def printable(text: str) -> str:
    """A file's name may hold characters that no XML may."""
    return "".join(c if c.isprintable() else "?" for c in text)


def mib(size: float) -> str:
    return f"{size / 2**20:,.1f} MiB"


def family(name: str) -> str:
    return name.replace("ip", "IP")


def settings(row: Row, *but: str) -> list[str]:
    """Its params, in words."""
    words = (f"{key} {value}" for key, value in data.params(row).items() if key not in but)
    return [_SETTINGS.get(word, word.replace("_", " ")) for word in words]


def route_set(row: Row) -> str:
    """A generated set says so by its name; any other must say where its routes are from."""
    scenario = row["scenario"]
    notes = [
        "" if scenario.startswith(row["family"]) else family(row["family"]),
        "" if scenario in _GENERATED and row["table"] == "synthetic" else row["table"],
        *settings(row),
    ]
    detail = ", ".join(filter(None, notes))
    return printable(f"{scenario} ({detail})" if detail else scenario)


def lookup(row: Row) -> str:
    """The pattern, and any function but the usual one."""
    usual = row["function"] in data.USUAL_LEVELS
    return printable(", ".join(filter(None, ["" if usual else row["function"], row["pattern"]])))


def _compiler(text: str) -> str:
    return re.sub(r" ?\(.*\)", "", text)


def _distinct(words: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(words))


def _build(kernels: list[Row]) -> str:
    configs = (k["config"].replace("minimal", "kbench's minimal") + " config" for k in kernels)
    smp = ("SMP" if k["smp"] else "not SMP" for k in kernels)
    return ", ".join(map(_distinct, (configs, smp, (_compiler(k["compiler"]) for k in kernels))))


def kernel(facts: Row) -> str:
    label = "" if facts["label"] == facts["release"] else f" ({facts['label']})"
    return f"Linux {facts['release']}{label}, {_build([facts])}."


def engine(manifest: dict[str, Any]) -> str:
    facts = manifest["engine"]
    timed = facts["unit"] == "ns"
    where = (
        f"on {manifest['machine']['cpu']}" if timed else "(instructions counted in QEMU, not time)"
    )
    blind = f", blind to {facts['blind_to']}" if facts["blind_to"] else ""
    return f"Engine: {facts['name']} {where}{blind}."


def caption(dataset: Dataset) -> str:
    if len(dataset.kernels) == 1:
        kernels = kernel(dataset.kernels[0])
    else:
        releases = sorted({facts["release"] for facts in dataset.kernels}, key=version_order)
        span = ", ".join(releases) if len(releases) <= 5 else f"{releases[0]} to {releases[-1]}"
        kernels = f"Linux {span}; {_build(dataset.kernels)}."
    engines = dict.fromkeys(engine(run.manifest) for run in dataset.runs)
    days = sorted({run.day for run in dataset.runs})
    when = f"Measured {days[0]}"
    if len(days) > 1:
        when = f"Runs made on different days ({', '.join(days)}): the machine may have changed"
    elif len(dataset.runs) > 1:
        when += f", in {len(dataset.runs)} separate runs"
    return " ".join([kernels, *engines, f"{when}."])
