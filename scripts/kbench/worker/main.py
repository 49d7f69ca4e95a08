"""One point: a fresh namespace, its routes, and every reading of them."""

import ctypes
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

from kbench.worker import (
    HEARTBEAT,
    MAIN_TABLE,
    READINGS,
    SYMBOLS,
    Failure,
    controls,
    debugfs,
    netlink,
    pmtu,
    procfs,
    table,
)

_CLONE_NEWNET = 0x40000000


class _Heartbeat:
    """Tells the engine that the lab is alive, too seldom to show in a timing."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT)
        self._last = -float("inf")

    def __call__(self, _sent: int = 0) -> None:
        if time.monotonic() - self._last > 1:
            os.pwrite(self._fd, b".", 0)
            self._last = time.monotonic()


class _Point:
    def __init__(self, inputs: Path, out: Path) -> None:
        self._inputs, self._out = inputs, out
        self._job = job = json.loads((inputs / "job.json").read_text())
        self._family: str = job["family"]
        self._beat = _Heartbeat(out / HEARTBEAT)
        self._cpus = sorted(os.sched_getaffinity(0))[: job["cpus"]]
        if len(self._cpus) < job["cpus"]:
            raise Failure(f"the lab has {len(self._cpus)} of the {job['cpus']} CPUs that it needs")
        os.sched_setaffinity(0, self._cpus[:1])
        self._module = debugfs.Folder(self._family, self._cpus)
        if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
            raise Failure(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        procfs.become_router(self._family)
        self._sock = netlink.connect()
        self._send("links", "a link or a VRF")

    def _send(self, key: str, what: str) -> None:
        for message in self._job[key]:
            self._beat()
            try:
                netlink.send(self._sock, bytes.fromhex(message))
            except netlink.Refused as error:
                raise Failure(f"the kernel refused {what}: {error.reason}") from error

    def _memory(self) -> dict[str, Any]:
        self._beat()
        self._module.reset()
        return procfs.memory(self._family)

    def _shape(self, number: int) -> dict[str, str]:
        return procfs.ipv4_shape(number) if self._family == "ipv4" else self._module.tree(number)

    def _load(self, messages: bytes, readings: dict[str, Any]) -> int:
        """Returns how many routes the kernel counted without the set's."""
        job, family = self._job, self._family
        # Between the memory readings no file is opened for the first time: its inode would count.
        cover, others, exceptions = (
            path.read_bytes() if (path := self._inputs / name).exists() else b""
            for name in ("cover", "others", "exceptions")
        )
        procfs.route_count(family)
        self._shape(MAIN_TABLE)
        self._memory()
        readings["memory_empty"] = self._memory()

        self._send("policy", "a rule or a next hop")
        try:
            netlink.send_all(self._sock, others, self._beat)
        except netlink.Refused as error:
            raise Failure(f"the kernel refused a VRF's route: {error.reason}") from error
        before = procfs.route_count(family, job["table"])
        readings["insert"] = table.insert(messages, self._cpus[: job["writers"]], self._beat)
        procfs.check_count(family, before, job["entries"], job["table"])
        readings["shape"] = self._shape(job["table"])
        if exceptions:
            pmtu.make_exceptions(self._sock, exceptions, job["exceptions"], self._beat)
        readings["memory_inserted"] = self._memory()

        self._module.run(job["cover"], cover)
        answers = self._module.read("answers")
        readings["memory_looked_up"] = self._memory()
        (self._out / "cover.answers").write_bytes(answers)
        return before

    def _look_up(self, number: int, lookup: dict[str, Any]) -> dict[str, str]:
        self._beat()
        settings, name = lookup["settings"], lookup["destinations"]
        if reason := self._module.unavailable().get(settings["function"]):
            return {"unavailable": reason}
        destinations = (self._inputs / name).read_bytes() if name else b""
        if self._job["churn"] is None:
            figures = self._module.run(settings, destinations)
        else:
            messages = (self._inputs / "churned").read_bytes()
            with table.churn(messages, self._job["churn"], self._cpus[1]) as reached:
                figures = self._module.run(settings, destinations)
            figures |= reached
        (self._out / f"{number}.answers").write_bytes(self._module.read("answers"))
        return figures

    def measure(self) -> dict[str, Any]:
        job, module = self._job, self._module
        readings: dict[str, Any] = {
            "controls": controls.medians(module),
            "scaling": controls.scaling(module, len(self._cpus)) if job["timed"] else [],
            "clock": module.run({"function": "chain_256", "count": 1}),
            "cpus": procfs.possible_cpus(),
            "cmdline": Path("/proc/cmdline").read_text().strip(),
        }
        messages = (self._inputs / "routes").read_bytes()
        before = self._load(messages, readings)
        readings["lookups"] = [self._look_up(*numbered) for numbered in enumerate(job["lookups"])]
        if "exceptions" in job:
            pmtu.check_count(job["exceptions"]["count"])
        if job["kind"] == "tree":
            ipv4 = self._family == "ipv4"
            readings["tree"] = (
                procfs.ipv4_trie(job["table"]) if ipv4 else module.nodes(job["table"])
            )
        if job["kind"] == "profile":
            (self._out / SYMBOLS).write_bytes(Path("/proc/kallsyms").read_bytes())
        if job["timed"]:
            readings["dump_s"] = table.dump(messages, job["table"], self._beat)
            readings["delete_s"] = table.delete(messages, self._beat)
            procfs.check_count(self._family, before, 0, job["table"])
        return readings


def main() -> None:
    inputs, out = map(Path, sys.argv[1:])
    try:
        alarms = procfs.alarms()
        readings = _Point(inputs, out).measure()
        if procfs.alarms() != alarms:
            raise Failure("the kernel logged a warning or an oops during the measurement")
    except netlink.Refused as error:
        readings = {"error": error.reason, "route": error.index}
    except (Failure, OSError, MemoryError) as error:
        readings = {"error": str(error) or "out of memory"}
    (out / READINGS).write_text(json.dumps(readings))
