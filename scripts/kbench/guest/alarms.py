"""Whether the kernel complained while a point was measured."""

import errno
import os
import re
from pathlib import Path

from kbench.linux import Failure

# A bad page, an oops, a warning, a soft lockup.
_ALARMING_TAINTS = 1 << 5 | 1 << 7 | 1 << 9 | 1 << 14
# A record is "priority,sequence,time,flags;text". Priorities under 8 are the kernel's own.
_ALARM = re.compile(
    rb"[0-7],[^;]*;(.*(?:\bWARNING:|\bBUG[: ]|\bOops\b|\bUBSAN:|\bdetected (?:\w+ )?stall|"
    rb"general protection fault|blocked for more than).*)"
)


def _taints() -> int:
    return int(Path("/proc/sys/kernel/tainted").read_text()) & _ALARMING_TAINTS


class Alarmed(Failure):
    """The kernel complained."""


class Watch:
    """A taint is set once and for all, so only the log shows a kernel's second warning."""

    def __init__(self) -> None:
        self._taints = _taints()
        self._log = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._log, 0, os.SEEK_END)

    def _first_alarm(self) -> str:
        while True:
            try:
                record = os.read(self._log, 8192)
            except BlockingIOError:
                return ""
            except BrokenPipeError:
                raise Failure(
                    "the kernel logged more than its log holds, so a warning may be lost"
                ) from None
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                # Before 3.5 the log cannot be read in this way, which leaves only the taints.
                if self._taints:
                    raise Failure(
                        "the kernel logged a warning at boot, which would hide any other"
                    ) from None
                return ""
            if found := _ALARM.match(record):
                return found[1].decode(errors="replace")

    def check(self) -> None:
        if alarm := self._first_alarm():
            raise Alarmed(alarm)
        if _taints() != self._taints:
            raise Alarmed("the kernel has tainted itself")
