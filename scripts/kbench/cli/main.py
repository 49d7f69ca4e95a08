"""The entry point. It sets up the handling of Ctrl-C before it imports the rest of kbench."""

import os
import signal
import sys
import time

_INTERRUPTED = 130
_CLEAN_UP_S = 5


class _Interruption:
    """Treats SIGTERM and SIGHUP like Ctrl-C, so that kernels are stopped and files removed."""

    def __init__(self) -> None:
        self._since: float | None = None
        self.all_done = False
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                signal.signal(getattr(signal, name), self._on_signal)
        sys.unraisablehook = self._on_unraisable

    def has_come(self) -> bool:
        return self._since is not None

    def _on_signal(self, *_: object) -> None:
        """Raise KeyboardInterrupt for the first signal, and ignore others during the clean-up.

        A signal after _CLEAN_UP_S exits at once. The process in host/reaper.py then cleans up.
        """
        if self._since is None and not self.all_done:
            self._since = time.monotonic()
            raise KeyboardInterrupt
        if self._since is None or time.monotonic() - self._since > _CLEAN_UP_S:
            os._exit(_INTERRUPTED)

    def _on_unraisable(self, what: "sys.UnraisableHookArgs") -> None:
        if what.exc_type is KeyboardInterrupt:  # it came in a destructor, and would be lost
            os._exit(_INTERRUPTED)
        if not self.has_come():
            sys.__unraisablehook__(what)


def main() -> None:
    interruption = _Interruption()
    try:
        from kbench.cli import app

        if interruption.has_come():  # and a library caught it while it was being imported
            raise KeyboardInterrupt
        status = app.exit_status(interruption.has_come)
        interruption.all_done = True
    except BaseException:
        if not interruption.has_come():
            raise
        status = _INTERRUPTED
    if interruption.has_come():  # Python's own handler would come back while it shuts down
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(status)
