"""Timing bpf_fib_lookup() from a BPF program, in the caller's network namespace.

The program keeps its state in the packet's data, which starts with three words: the batch to look
up next, the number of batches, and the samples taken. The samples or the answers follow.
"""

import os
import socket
import statistics
import struct
from collections.abc import Callable
from contextlib import ExitStack
from itertools import compress

from kbench.linux import Wrong, bpf
from kbench.linux.bpf import ADD, AND, MOVE, R0, R1, R2, R3, R4, R6, R7, R8, R9, STACK
from kbench.protocol import Figures, Settings

BATCH = 128  # User-mode Linux's clock moves in steps of 256 ns

_AF = {"ipv4": socket.AF_INET, "ipv6": socket.AF_INET6}
_MAP_LOOKUP, _KTIME, _FIB_LOOKUP, _DROP = 1, 5, 69, 2
_DATA, _DATA_END = 76, 80  # in struct __sk_buff
# Of its results: success, a route that encapsulates, an unknown neighbour, and too low an MTU.
_FOUND = 1 << 0 | 1 << 6 | 1 << 7 | 1 << 8
_HEAD, _SAMPLE, _ANSWER = struct.Struct("=III4x"), struct.Struct("=II"), 18
_SAMPLES_A_CALL = 16  # so that one system call stays within a few milliseconds
_PACKET_BYTES = 64
MODULES_BATCH = 32  # the module's batch size, which the `count` setting assumes
# On the stack: struct bpf_fib_lookup with its fields, and the program's variables.
_PARAMS, _IFINDEX, _SOURCE, _DESTINATION, _KEY, _HITS, _START = -64, -56, -48, -32, -72, -80, -88
_TABLE, _IN_THAT_TABLE = -16, 0x9  # a further field, and the flags that use it, since Linux 6.5


class NothingToTime(Wrong):
    """No destination has the kind of answer that was to be timed."""


def packed(family: str, texts: bytes) -> bytes:
    return b"".join([socket.inet_pton(_AF[family], text) for text in texts.decode().split()])


def hits(answers: bytes) -> bytes:
    """Return a byte for each answer: 1 if a route forwards its address, and otherwise 0."""
    return answers[16::_ANSWER]


def _start(code: bpf.Program, batches: int, size: int) -> None:
    """Emit code that puts the context in R9, the packet in R6, the batch in R7, and 0 in R8."""
    code.do(MOVE, R9, R1)
    code.load(4, R6, R9, _DATA)
    code.load(4, R2, R9, _DATA_END)
    code.point(R3, R6, size)
    code.jump(bpf.IF_ABOVE, R3, R2, "end")
    code.load(4, R1, R6, 0)
    code.store(4, STACK, _KEY, R1)
    code.load_map(R1, batches)
    code.point(R2, STACK, _KEY)
    code.call(_MAP_LOOKUP)
    code.jump(bpf.IF_EQUAL, R0, 0, "end")
    code.do(MOVE, R7, R0)
    code.do(MOVE, R8, 0)


def _end(code: bpf.Program) -> bpf.Program:
    code.label("end")
    code.do(MOVE, R0, _DROP)
    code.exit()
    return code


class Probe(ExitStack):
    """Times lookups with the module's settings and result formats. Exiting it frees everything."""

    def __init__(self, family: str, settings: Settings, pause: Callable[[], None]) -> None:
        """Set up a probe that calls `pause` between two system calls."""
        super().__init__()
        self._af, self._settings, self._pause = _AF[family], settings, pause
        self._width = 4 if family == "ipv4" else 16
        self._ifindex = socket.if_nametoindex(str(settings["iif"]))
        source = str(settings.get("src", ""))
        self._source = socket.inet_pton(self._af, source) if source else b""
        self._next = 0

    def _owned(self, fd: int) -> int:
        self.callback(os.close, fd)
        return fd

    def _upload(self, addresses: bytes) -> tuple[int, int]:
        """Return a map of the addresses, and its number of batches. The last batch wraps around."""
        size = BATCH * self._width
        count = -(-len(addresses) // size)
        whole = (addresses + addresses[:size] * -(-size // len(addresses)))[: count * size]
        return self._owned(bpf.array(whole, size)), count

    def _lookup(self, code: bpf.Program, is_real: bool = True) -> None:
        """Emit a lookup of the address at R7, which leaves 1 in R1 if it has a route, or else 0."""
        code.label("next")
        for offset in range(_PARAMS, 0, 8):
            code.store(8, STACK, offset, 0)
        code.store(4, STACK, _PARAMS, self._af | socket.IPPROTO_UDP << 8)
        code.store(4, STACK, _PARAMS + 4, _PACKET_BYTES << 16)  # so it checks the MTU, as for XDP
        code.store(4, STACK, _IFINDEX, self._ifindex)
        for number, (word,) in enumerate(struct.iter_unpack("=i", self._source)):
            code.store(4, STACK, _SOURCE + 4 * number, word)
        for offset in range(0, self._width, 4):
            code.load(4, R1, R7, offset)
            code.store(4, STACK, _DESTINATION + offset, R1)
        if table := int(self._settings.get("table", 0)):
            code.store(4, STACK, _TABLE, table - (table >> 31 << 32))
        code.do(MOVE, R1, R9)
        code.point(R2, STACK, _PARAMS)
        code.do(MOVE, R3, -_PARAMS)
        code.do(MOVE, R4, _IN_THAT_TABLE if table else 0)
        code.call(_FIB_LOOKUP) if is_real else code.do(MOVE, R0, 0)
        code.do(AND, R0, 63)
        code.do(MOVE, R1, _FOUND)
        code.do(bpf.SHIFT_RIGHT, R1, R0)
        code.do(AND, R1, 1)

    def _loop(self, code: bpf.Program) -> None:
        code.do(ADD, R7, self._width)
        code.do(ADD, R8, 1)
        code.jump(bpf.IF_BELOW, R8, BATCH, "next")

    def _answerer(self, batches: int) -> bpf.Program:
        """Return a program that writes a batch's results as records of the module's `answers`."""
        _start(code := bpf.Program(), batches, _HEAD.size + BATCH * _ANSWER)
        self._lookup(code)
        code.store(1, R6, _HEAD.size + 16, R1)
        code.store(1, R6, _HEAD.size + 17, 0xFF)
        for offset in (0, 8):
            code.load(8, R1, STACK, _DESTINATION + offset)
            code.store(8, R6, _HEAD.size + offset, R1)
        code.do(ADD, R6, _ANSWER)
        self._loop(code)
        return _end(code)

    def _timer(self, batches: int, is_real: bool) -> bpf.Program:
        _start(code := bpf.Program(), batches, _HEAD.size)
        code.store(8, STACK, _HITS, 0)
        code.call(_KTIME)
        code.store(8, STACK, _START, R0)
        self._lookup(code, is_real)
        code.load(8, R2, STACK, _HITS)
        code.do(ADD, R2, R1)
        code.store(8, STACK, _HITS, R2)
        if self._settings.get("dependent"):  # zero, but the CPU must wait for the result to know
            code.load(4, R1, STACK, _IFINDEX)
            code.do(AND, R1, 0)
            code.do(ADD, R7, R1)
        self._loop(code)
        code.call(_KTIME)
        code.load(8, R1, STACK, _START)
        code.do(bpf.SUB, R0, R1)

        code.load(4, R1, R6, 0)
        code.load(4, R2, R6, 4)
        code.do(ADD, R1, 1)
        code.jump(bpf.IF_BELOW, R1, R2, "within")
        code.do(MOVE, R1, 0)
        code.label("within")
        code.store(4, R6, 0, R1)
        code.load(4, R1, R6, 8)
        code.point(R2, R1, _SAMPLE.size)
        code.store(4, R6, 8, R2)
        code.do(AND, R1, (_SAMPLES_A_CALL - 1) * _SAMPLE.size)
        code.do(ADD, R6, R1)
        code.load(4, R2, R9, _DATA_END)
        code.point(R3, R6, _HEAD.size + _SAMPLE.size)
        code.jump(bpf.IF_ABOVE, R3, R2, "end")
        code.load(8, R1, STACK, _HITS)
        code.store(4, R6, _HEAD.size, R0)
        code.store(4, R6, _HEAD.size + 4, R1)
        return _end(code)

    def answer(self, addresses: bytes) -> bytes:
        batches, count = self._upload(addresses)
        program, parts = self._owned(bpf.load(self._answerer(batches))), []
        for number in range(count):
            packet = _HEAD.pack(number, count, 0) + bytes(BATCH * _ANSWER)
            parts.append(bpf.run(program, packet)[_HEAD.size :])
            if not number % _SAMPLES_A_CALL:
                self._pause()
        return b"".join(parts)[: len(addresses) // self._width * _ANSWER]

    def prepare(self, addresses: bytes) -> bytes:
        """Keep either the hits or the misses for timing, and return the answers."""
        answers, width = addresses and self.answer(addresses), self._width
        found, self._wanted = hits(answers), int(not self._settings.get("time_misses"))
        self._counts = {"hits": str(found.count(1)), "misses": str(found.count(0))}
        each = (addresses[start : start + width] for start in range(0, len(addresses), width))
        if not (kept := b"".join(compress(each, map(self._wanted.__eq__, found)))):
            raise NothingToTime(f"{'no' if self._wanted else 'every'} destination has a route")
        batches, self._batches = self._upload(kept)
        self._real, self._empty = (
            self._owned(bpf.load(self._timer(batches, r))) for r in (True, False)
        )
        return answers

    def _take(self, program: int, start: int, count: int) -> list[tuple[int, int]]:
        """Run `count` batches from `start`, and return the nanoseconds and hits of each."""
        samples: list[tuple[int, int]] = []
        while (left := count - len(samples)) > 0:
            times = min(left, _SAMPLES_A_CALL)
            head = _HEAD.pack((start + len(samples)) % self._batches, self._batches, 0)
            packet = bpf.run(program, head + bytes(times * _SAMPLE.size), times)
            samples += _SAMPLE.iter_unpack(packet[_HEAD.size :])
            self._pause()
        return samples

    def measure(self) -> Figures:
        """Time lookups from where the last call ended, and subtract the loop's own cost."""
        settings, start = self._settings, self._next
        if settings.get("modelled"):  # counts: of two passes, one has no tick in a given batch
            passes = (self._take(self._real, 0, self._batches) for _ in range(2))
            samples = [
                (min(ns, again), hits if hits == same else -1)
                for (ns, hits), (again, same) in zip(*passes, strict=True)
            ]
        else:
            warm = int(settings.get("rewarm", 0)) // BATCH or self._batches
            self._take(self._real, start - warm, warm)
            count = -(-int(settings["count"]) * MODULES_BATCH // BATCH)
            samples, self._next = self._take(self._real, start, count), start + count
        overhead = statistics.median(
            ns for ns, _ in self._take(self._empty, start, _SAMPLES_A_CALL)
        )
        # If a route came or went since the answers, hits and misses would mix.
        costs = sorted(
            (ns - overhead) / BATCH for ns, hits in samples if hits == self._wanted * BATCH
        )
        if not costs:
            raise NothingToTime("the routes changed during the run: run it again")
        median = statistics.median(costs)
        return self._counts | {
            "median": f"{median:.3f}",
            "mad": f"{statistics.median(abs(cost - median) for cost in costs):.3f}",
            "mean": f"{statistics.fmean(costs):.3f}",
            "overhead": f"{overhead:.0f}",
            "resolution": f"{1 / BATCH:.3f}",
            "batch": str(BATCH),
            "samples": str(len(costs)),
            "discarded": str(len(samples) - len(costs)),
        }
