"""The entry point. It sets up the handling of Ctrl-C before it imports the rest of kbench."""

import os
import signal
import sys
import time

_INTERRUPTED = 130
_CLEAN_UP_S = 5
_AGAIN_S = 0.2


class _Interruption:
    """Treats SIGTERM and SIGHUP like Ctrl-C, so that kernels are stopped and files removed."""

    def __init__(self) -> None:
        self._since: float | None = None
        self._all_done = False

    def listen(self) -> None:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
                signal.signal(getattr(signal, name), self._on_signal)
        sys.unraisablehook = self._on_unraisable

    def finish(self) -> None:
        """Raise nothing from now on, since the command has ended."""
        self._all_done = True
        if self.has_come():  # Python's own handlers would come back while it shuts down
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGALRM, signal.SIG_IGN)

    def has_come(self) -> bool:
        return self._since is not None

    def _on_signal(self, *_: object) -> None:
        """Raise KeyboardInterrupt for the first signal, and ignore others during the clean-up.

        A signal after _CLEAN_UP_S exits at once. The process in host/reaper.py then cleans up.
        """
        if self._since is None and not self._all_done:
            self._since = time.monotonic()
            signal.signal(signal.SIGALRM, self._insist)
            signal.setitimer(signal.ITIMER_REAL, _AGAIN_S, _AGAIN_S)
            raise KeyboardInterrupt
        if self._since is None or time.monotonic() - self._since > _CLEAN_UP_S:
            os._exit(_INTERRUPTED)

    def _insist(self, *_: object) -> None:
        """Raise again if nothing is cleaning up, for a library may have caught the first one."""
        if not self._all_done and sys.exception() is None:
            raise KeyboardInterrupt

    def _on_unraisable(self, what: "sys.UnraisableHookArgs") -> None:
        if what.exc_type is KeyboardInterrupt:  # it came in a destructor, and would be lost
            os._exit(_INTERRUPTED)
        if not self.has_come():
            sys.__unraisablehook__(what)


def main() -> None:
    interruption = _Interruption()
    try:
        interruption.listen()
        from kbench.cli import app

        status = app.exit_status(interruption.has_come)
        interruption.finish()
    except BaseException:
        interruption.finish()
        if not interruption.has_come():
            raise
    sys.exit(_INTERRUPTED if interruption.has_come() else status)
