"""Loading a firewall's file, without the statements that this kernel or its program refuses."""

import bisect
import json
import re

from kbench.guest import scripts
from kbench.guest.lab import Lab

Span = tuple[int, int]  # a statement's first and last line

_MOST_TRIES = 300
_REMEDY = "Take that out of the snapshot, or use a kernel and a program that know it."


class _Loader:
    def __init__(self, lab: Lab, name: str, command: str, error_line: str) -> None:
        self._lab, self._name, self._command, self._error_line = lab, name, command, error_line
        self._tries = 0

    def attempt(self, file: str) -> str:
        """Load a file, and return the program's complaints, or nothing if it succeeded."""
        name = f"{self._name}-load"
        if not scripts.program(self._lab, name, ["sh", "-c", self._command], file, may_fail=True):
            return ""
        return (self._lab.out / f"{name}.err").read_text(errors="replace").strip() or "it failed"

    def _failure(self, errors: str) -> scripts.Failed:
        cause = f"the lab cannot load {self._name}.txt: {errors.splitlines()[0]}"
        return scripts.Failed(cause, _REMEDY)

    def _attempt_without(self, spans: list[Span]) -> str:
        """Each line keeps its number."""
        lines = self._lab.input(self._name).split(b"\n")
        for first, last in spans:
            lines[first - 1 : last] = [b""] * (last - first + 1)
        (rest := self._lab.out / f"{self._name}.rest").write_bytes(b"\n".join(lines))
        self._tries += 1
        return self.attempt(str(rest))

    def _named(self, errors: str, spans: list[Span]) -> list[Span]:
        """Return the innermost statement at each line that the errors name.

        The end of a block names none, and after a syntax error the later ones may be its echoes.
        """
        lines = sorted(set(map(int, re.findall(self._error_line, errors))))
        found = []
        for line in lines[:1] if "syntax error" in errors else lines:
            around = [(first, last) for first, last in spans if first <= line <= last]
            if around and (line == max(around)[0] or line < max(around)[1]):
                found.append(max(around))
        return found

    def _first_to_fail(self, gone: list[Span], spans: list[Span]) -> list[Span]:
        """Find it by halving. There is none if the program fails with no statement at all."""

        def fails(count: int) -> bool:
            return bool(self._attempt_without(gone + spans[count:]))

        return spans[: bisect.bisect_left(range(len(spans)), True, key=fails)][-1:]

    def leave_out(self, errors: str) -> list[Span]:
        """Go on loading with fewer statements until that succeeds, and return those left out."""
        spans = [
            (first, last) for first, last in json.loads(self._lab.input(f"{self._name}.spans"))
        ]
        gone: list[Span] = []
        while errors:
            refused = self._named(errors, spans) or self._first_to_fail(gone, spans)
            if not refused or self._tries > _MOST_TRIES:
                raise self._failure(errors)
            gone += refused
            spans = [s for s in spans if not any(a <= s[0] and s[1] <= b for a, b in refused)]
            errors = self._attempt_without(gone)
        return gone


def load(lab: Lab, name: str, command: str, error_line: str) -> None:
    """Load the job's file `name`. NAME.refused gets the statements that were left out."""
    loader = _Loader(lab, name, command, error_line)
    errors = loader.attempt(name)
    lab.outputs[f"{name}.refused"] = json.dumps(loader.leave_out(errors) if errors else []).encode()
