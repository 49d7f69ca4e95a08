"""Entering a network namespace."""

import ctypes
import os

from kbench.linux import Failure

_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter(fd: int | None = None) -> None:
    """Enter the namespace that is open as `fd`, or a new one."""
    if _LIBC.unshare(_CLONE_NEWNET) if fd is None else _LIBC.setns(fd, _CLONE_NEWNET):
        raise Failure(f"cannot enter a network namespace: {os.strerror(ctypes.get_errno())}")


def open_own() -> int:
    """Open this thread's namespace, so that it can be entered again."""
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)
