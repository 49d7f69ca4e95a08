"""Which of the code that a patch changed was run by the work that was measured.

kbench's QEMU plugin records what ran. A place is a changed FILE:LINE, or a whole symbol.
"""

from dataclasses import dataclass, field

from kbench.results.records import REMOVED, Caller, CodeChange
from kbench.results.store import Run

_LEAST_SHARE = 0.5  # a line counts as run if this share of its instructions ran


@dataclass(frozen=True)
class Coverage:
    code: CodeChange
    ran: set[str] | None  # the places that ran, or None if the plugin did not see all the work
    partly_run: set[str] = field(default_factory=set)  # the places of which too little ran
    entered: set[str] = field(default_factory=set)  # the functions of which any line ran
    callers: list[Caller] = field(default_factory=list)  # of those that never ran

    @property
    def missed(self) -> dict[str, list[str]]:
        """Return the places that never ran, for each function that has any."""
        if self.ran is None:
            return {}
        return self._among(self.code.places - self.ran - self.partly_run)

    @property
    def hardly_ran(self) -> dict[str, list[str]]:
        return self._among(self.partly_run)

    def _among(self, places: set[str]) -> dict[str, list[str]]:
        """Group these places by the changed function that holds them."""
        found = {f: [p for p in lines if p in places] for f, lines in self.code.functions.items()}
        return {function: lines for function, lines in found.items() if lines}

    @property
    def never_ran(self) -> list[str]:
        """Return the changed functions of which nothing ran."""
        whole = (name for name, lines in self.missed.items() if lines == self.code.functions[name])
        return [name for name in whole if name not in self.entered]

    @property
    def unused(self) -> list[str]:
        """Return the changed variables that no code which ran is known to use."""
        if self.ran is None:
            return []
        return [name for name, users in self.code.data.items() if self.ran.isdisjoint(users)]

    @property
    def has_gaps(self) -> bool:
        """Return whether any changed code did not run, or was not built."""
        return bool(self.missed or self.hardly_ran or self.unused or self.code.unbuilt)

    @property
    def parts(self) -> dict[str, bool]:
        """Return whether each changed line, whole function, variable and unbuilt hunk ran."""
        places = (place for lines in self.code.functions.values() for place in lines)
        return (
            {place: place in (self.ran or ()) for place in places}
            | {name: name not in self.unused for name in self.code.data}
            | dict.fromkeys(self.code.unbuilt, False)
        )

    @property
    def is_unknown(self) -> bool:
        """Return whether the patch changes code, and the plugin cannot say what of it ran."""
        return self.ran is None and self.code.changes_code

    @property
    def nothing_changed_ran(self) -> bool:
        """Return whether the patch changes code, and no line of that code counts as run."""
        code = self.code
        return self.ran == set() and bool(code.changes_code or code.unbuilt)


def _replaces_what_ran(place: str, code: CodeChange, of_base: set[str]) -> bool:
    """Return whether a new line takes the place of one that ran in the base kernel.

    Such a line counts as run if any of it did, since most of it may be an inlined slow path.
    """
    file, _, number = place.partition(":")
    hunks = (hunk for hunk in code.hunks.get(file, ()) if int(number) in hunk.added)
    return any(f"{REMOVED}{file}:{line}" in of_base for hunk in hunks for line in hunk.removed)


def of(run: Run, code: CodeChange) -> Coverage:
    """Work out how much of the changed code ran, from the boots of both kernels."""
    # In a series, a kernel's boots serve two pairs, and list the places of both.
    sides, places = {code.base: True, code.kernel: False}, code.places
    boots = [point for point in run.points if point.kernel in sides]
    if any(point.ran is None for point in boots):
        return Coverage(code, None)
    shares = [
        (place, share)
        for point in boots
        for place, share in (point.ran or {}).items()
        if place.startswith(REMOVED) == sides[point.kernel] and place in places
    ]
    ran = {place for place, share in shares if share >= _LEAST_SHARE}
    of_base = {
        place
        for point in boots
        for place, share in (point.ran or {}).items()
        if point.kernel == code.base and share >= _LEAST_SHARE
    }
    ran |= {place for place, share in shares if share and _replaces_what_ran(place, code, of_base)}
    entered = {
        name
        for point in boots
        for value in point.values
        for symbol, lines in (value.lines or {}).items()
        for name in (symbol, *(line.rpartition(" ")[2] for line in lines))
    }
    callers = [caller for caller in run.manifest.callers if caller.kernel == code.kernel]
    return Coverage(code, ran, {place for place, _ in shares} - ran, entered, callers)
