"""The lab that the steps work in: a fresh namespace, the job's files, and the module."""

import fcntl
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path

from kbench.guest import alarms, debugfs, quirks
from kbench.guest.interleave import Interleaver
from kbench.guest.listeners import Listeners
from kbench.guest.sysctls import Sysctls
from kbench.linux import Failure, namespaces, netlink, procfs
from kbench.protocol import HEARTBEAT, JOB, READINGS, JobFile, Readings

_GRACE_S = 0.05
_RNDRESEEDCRNG = 0x5207
_COARSE_CLOCK = 6  # CLOCK_MONOTONIC_COARSE, which moves by jiffies
LATEST_FREE_S = 6  # kfree_rcu() holds a batch back for up to five


class Unavailable(Failure):
    """The kernel has not got what the point needs."""


class _Heartbeat:
    """Tells the engine that the lab is alive, too seldom to show in a timing."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_WRONLY | os.O_CREAT)
        self._last = -float("inf")

    def __call__(self, _sent: int = 0) -> None:
        if time.monotonic() - self._last > 1:
            os.pwrite(self._fd, b".", 0)
            self._last = time.monotonic()


class Lab:
    def __init__(self, inputs: Path, out: Path, export: Callable[..., None] | None) -> None:
        self._export, self.is_sealed = export, export is not None
        self.alarms = alarms.Watch()
        self.inputs, self.out = inputs, out
        self.job: JobFile = json.loads((inputs / JOB).read_text())
        self.family = self.job["family"]
        self.beat = _Heartbeat(out / HEARTBEAT)
        self.turns = Interleaver(out)
        self.loaded: dict[str, bytes] = {}  # the files that were read ahead of need
        self.outputs: dict[str, bytes] = {}  # the files that go out with the next readings
        self.counts: dict[str, int] = {}  # that a step kept for a later one
        self.wire: FileIO | None = None
        self.with_wire = ExitStack()  # closes it, and what was opened with it
        self._paused_s = 0.0
        wanted = self.job["cpus"]
        self.cpus = sorted(os.sched_getaffinity(0))[:wanted]
        if len(self.cpus) < wanted:
            raise Failure(f"the lab has {len(self.cpus)} of the {wanted} CPUs that it needs")
        os.sched_setaffinity(0, self.cpus[:1])
        folder = debugfs.Folder if self.job["module"] else debugfs.Absent
        self.module = folder(self.family, self.cpus)
        self.missing = self.module.missing() | procfs.missing()
        functions = {
            f: f"it needs {f}(), and {why}" for f, why in self.module.unavailable().items()
        }
        for need in self.job["needs"]:
            if reason := (self.missing | functions).get(need):
                raise Unavailable(reason)
        self.counts_operations = not self.job["timed"] and "counts" not in self.missing
        self.listeners = Listeners(0, False)
        self.readings = Readings(
            controls={},
            scaling=[],
            clock={"unit": "ns", "tsc_khz": "0"},
            cpus=procfs.possible_cpus(),
            cmdline=Path("/proc/cmdline").read_text().strip(),
            missing=self.missing,
            memory={},
            shape={},
            drops="",
            max_size=[],
            lookups=[],
            operations={},
            jiffy=round(time.clock_getres(_COARSE_CLOCK) * 1e9) if self.is_sealed else 0,
            left_over=None,
        )

    def build_network(self) -> None:
        sysctls = Sysctls(self.job["sysctls"], self.job["shared"])
        netlink.patient = self.family == "ipv6" and "long_sends" in self.missing
        if not self.job["shared"]:
            procfs.make_room_for_flows()
        if "link_numbers" in self.missing:
            namespaces.enter()
            quirks.use_up_numbers(self.job["links"], self.beat)
        namespaces.enter()
        self.route_limit = procfs.route_limit()
        procfs.become_router(self.family)
        procfs.keep_flows()
        self.sock = netlink.connect()
        self.request(quirks.link_messages(self.job["links"], self.missing), "a link or a VRF")
        self.request(self.job["neighbours"], "a neighbour")
        sysctls.apply()

    def input(self, name: str) -> bytes:
        """Return one of the job's files. One that the job did not need is empty."""
        if name in self.loaded:
            return self.loaded[name]
        return path.read_bytes() if (path := self.inputs / name).is_file() else b""

    def request(self, messages: list[str], what: str) -> None:
        """Send hexadecimal netlink messages one by one."""
        for message in messages:
            self.beat()
            try:
                netlink.send(self.sock, bytes.fromhex(message))
            except netlink.Refused as error:
                raise Failure(f"the kernel refused {what}: {error.reason}") from error

    def publish(self, name: str, text: str) -> None:
        """Write a file that kbench reads while the lab runs."""
        (self.out / name).write_text(text)
        if self._export:
            self._export(name)

    def write_outputs(self) -> None:
        while self.outputs:
            name, content = self.outputs.popitem()
            (self.out / name).write_bytes(content)

    def write_readings(self) -> None:
        self.write_outputs()
        (self.out / READINGS).write_text(json.dumps(self.readings))
        if self._export:
            self._export()

    def settle(self) -> None:
        """Let RCU and the workqueues finish what was left to them."""
        self.module.reset()
        time.sleep(_GRACE_S)
        self.module.reset()

    def reseed(self) -> None:
        """Start a sealed kernel's random numbers afresh, however many it has drawn so far."""
        if self.is_sealed:
            with Path("/dev/urandom").open("rb", buffering=0) as device:
                fcntl.ioctl(device, _RNDRESEEDCRNG)

    @contextmanager
    def shifted_by_seed(self) -> Iterator[None]:
        """Let the seed, and not the boot, decide when slow timers fall and new slabs are needed."""
        with ExitStack() as stack:
            if self.is_sealed:
                self.reseed()
                time.sleep(os.urandom(1)[0] / 1000)
                stack.enter_context(self.module.ballast())
            yield

    def wait_for_deferred_frees(self, always: bool = False) -> None:
        """Sleep until kfree_rcu() has freed all, on a kernel that cannot be told to hurry."""
        if always or ("free_barrier" in self.missing and "memory" not in self.missing):
            time.sleep(LATEST_FREE_S)

    def after_send(self, _sent: int = 0) -> None:
        """Let the listeners read. In a count, let RCU free, at the same point in every boot."""
        self.beat()
        if self.counts_operations or self.listeners:
            started = time.monotonic()
            if self.counts_operations:
                time.sleep(_GRACE_S)
            self.listeners.drain()
            self._paused_s += time.monotonic() - started

    def clock(self) -> float:
        """Return a time that stands still after each send, and in other labs' turns."""
        return time.monotonic() - self._paused_s - self.turns.waited_s

    def forget_clones(self) -> None:
        """Empty an old kernel's tree of the cache entries that would be counted as routes."""
        if "bare_lookups" in self.missing:
            self.module.reset()
