"""Loading and running a BPF program, with no compiler and no library."""

import ctypes
import errno
import os
import resource
import struct
from contextlib import suppress

from kbench.linux import Failure

_LIBC = ctypes.CDLL(None, use_errno=True)
_SYS_BPF = 321
_MAP_CREATE, _MAP_UPDATE, _PROG_LOAD, _TEST_RUN = 0, 2, 5, 10
_ARRAY, _TC, _ANY_ALIGNMENT = 2, 3, 2
_NAME = b"kbench"
_SIZES = {1: 0x10, 4: 0x00, 8: 0x18}
ADD, SUB, AND, SHIFT_RIGHT, MOVE = 0x00, 0x10, 0x50, 0x70, 0xB0
IF_EQUAL, IF_ABOVE, IF_BELOW = 0x10, 0x20, 0xA0


class Unsupported(Failure):
    """This kernel, or this user, cannot run the program."""


class Forbidden(Unsupported):
    """This process lacks the right to use BPF."""


class Register(int):
    pass


R0, R1, R2, R3, R4, _, R6, R7, R8, R9, STACK = map(Register, range(11))


class Program:
    """A BPF program being assembled. A `source` operand is a Register or a constant."""

    def __init__(self) -> None:
        self._code: list[tuple[int, int, int, int | str, int]] = []
        self._labels: dict[str, int] = {}

    def _with(self, code: int, target: int, source: int, offset: int | str = 0) -> None:
        if isinstance(source, Register):
            self._code.append((code | 0x08, target, source, offset, 0))
        else:
            self._code.append((code, target, 0, offset, source))

    def do(self, operation: int, target: Register, source: int) -> None:
        self._with(0x07 | operation, target, source)

    def point(self, target: Register, base: Register, offset: int) -> None:
        self.do(MOVE, target, base)
        self.do(ADD, target, offset)

    def load(self, size: int, target: Register, base: Register, offset: int) -> None:
        self._code.append((0x61 | _SIZES[size], target, base, offset, 0))

    def store(self, size: int, base: Register, offset: int, source: int) -> None:
        if isinstance(source, Register):
            self._code.append((0x63 | _SIZES[size], base, source, offset, 0))
        else:
            self._code.append((0x62 | _SIZES[size], base, 0, offset, source))

    def load_map(self, target: Register, fd: int) -> None:
        self._code += [(0x18, target, 1, 0, fd), (0, 0, 0, 0, 0)]

    def jump(self, test: int, register: Register, source: int, label: str) -> None:
        self._with(0x05 | test, register, source, label)

    def label(self, name: str) -> None:
        self._labels[name] = len(self._code)

    def call(self, helper: int) -> None:
        self._code.append((0x85, 0, 0, 0, helper))

    def exit(self) -> None:
        self._code.append((0x95, 0, 0, 0, 0))

    def __bytes__(self) -> bytes:
        words = []
        for at, (code, target, source, offset, constant) in enumerate(self._code):
            distance = self._labels[offset] - at - 1 if isinstance(offset, str) else offset
            words.append(struct.pack("=BBhi", code, source << 4 | target, distance, constant))
        return b"".join(words)


def _call(command: int, layout: str, *fields: int | bytes | ctypes.Array[ctypes.c_char]) -> int:
    """Call bpf() with the fields packed by `layout`. A buffer is passed as its address."""
    values = (ctypes.addressof(f) if isinstance(f, ctypes.Array) else f for f in fields)
    request = ctypes.create_string_buffer(struct.pack(layout, *values))
    if (result := int(_LIBC.syscall(_SYS_BPF, command, request, len(request) - 1))) >= 0:
        return result
    if (code := ctypes.get_errno()) == errno.ENOSYS:
        raise Unsupported("this kernel was built without CONFIG_BPF_SYSCALL")
    if code == errno.EPERM:
        raise Forbidden("loading a BPF program needs root, or CAP_BPF and CAP_NET_ADMIN")
    raise Failure(f"the kernel refused command {command} of bpf(): {os.strerror(code)}")


def _raise_memlock_limit() -> None:
    """Lift RLIMIT_MEMLOCK. Before Linux 5.11, maps and programs that exceed it get EPERM."""
    for limit in (resource.getrlimit(resource.RLIMIT_MEMLOCK)[1], resource.RLIM_INFINITY):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))


def array(values: bytes, size: int) -> int:
    """Create an array map of values of `size` bytes. It lasts until its descriptor is closed."""
    _raise_memlock_limit()
    fd = _call(_MAP_CREATE, "=IIII12x16s", _ARRAY, 4, size, len(values) // size, _NAME)
    key, value = ctypes.create_string_buffer(4), ctypes.create_string_buffer(size)
    for number in range(len(values) // size):
        key.raw, value.raw = struct.pack("=I", number), values[number * size : (number + 1) * size]
        _call(_MAP_UPDATE, "=I4xQQQ", fd, key, value, 0)
    return fd


def load(program: Program) -> int:
    """Load a tc program, attached to nothing. Each run of an XDP one would patch kernel code."""
    _raise_memlock_limit()
    code, licence = map(ctypes.create_string_buffer, (bytes(program), b"GPL"))
    return _call(
        _PROG_LOAD, "=IIQQ20xI16s", _TC, len(code) // 8, code, licence, _ANY_ALIGNMENT, _NAME
    )


def require_support() -> None:
    (nothing := Program()).do(MOVE, R0, 0)
    nothing.exit()
    os.close(load(nothing))


def run(fd: int, data: bytes, times: int = 1) -> bytes:
    """Run a program `times` times on one packet, `data`, and return it as the last run left it."""
    packet = ctypes.create_string_buffer(data, len(data))
    _call(_TEST_RUN, "=I4xIIQQI4x", fd, len(data), len(data), packet, packet, times)
    return packet.raw
