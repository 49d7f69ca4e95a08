"""Loading a rebuilt router's firewall, and reading it back."""

import json
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from kbench.errors import LabError
from kbench.protocol import Readings, Step
from kbench.snapshots import statements
from kbench.snapshots.firewall import Firewall, Part
from kbench.snapshots.statements import Malformed, Statement
from kbench.workloads import steps
from kbench.workloads.base import Inputs, Outcome, Workload

_MOST_NAMED, _MOST_LETTERS = 5, 80
_BYTES_FOR_A_LETTER = 100  # generous, for the program that parses it and for the kernel

Refused = list[tuple[Part, Statement]]


def refused(firewall: Firewall, out: Path) -> Refused:
    """Return the statements that the lab in `out` had to leave out."""
    found: Refused = []
    for part in firewall.parts:
        spans = set(map(tuple, json.loads((out / f"{part.tool.file}.refused").read_text())))
        matching = [statement for statement, span in part.listing.spans.items() if span in spans]
        found += [(part, statement) for statement in sorted(matching, key=lambda each: each.line)]
    return found


def named(found: Refused) -> str:
    names = [
        f"{part.tool.file}.txt:{statement.line} "
        f"({textwrap.shorten(statement.text, _MOST_LETTERS, placeholder=' ...')})"
        for part, statement in found[:_MOST_NAMED]
    ]
    if more := len(found) - len(names):
        names.append(f"and {more:,} more")
    return ", ".join(names)


def _require_held(part: Part, gone: set[Statement], out: Path) -> None:
    tool, syntax = part.tool, part.tool.syntax
    try:
        listed = (out / f"{tool.file}.out").read_text(errors="surrogateescape")
        held = syntax.inventory(syntax.parse(listed))
    except Malformed as error:
        cause = f"the lab's own {tool.file} cannot be read: {error}"
        raise LabError(cause, "Please report it.") from error
    wanted = syntax.inventory(statements.without(part.statements, gone))
    for what, count in (wanted - held).items():
        part_of = f"{count:,} of " if held[what] else ""
        raise LabError(
            f"the lab loaded {tool.file}.txt, and then did not hold {part_of}the {what}",
            f"Write the file as `{tool.listing}` prints it. If it is so, please report it.",
        )


class Loaded(Workload):
    @property
    def _firewall(self) -> Firewall:
        return self.point.router.firewall if self.point.router else Firewall()

    @property
    def is_wanted(self) -> bool:
        return bool(self._firewall)

    @property
    def memory_bytes(self) -> int:
        return _BYTES_FOR_A_LETTER * sum(len(part.listing.text) for part in self._firewall.parts)

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        for part in self._firewall.parts:
            tool, listing = part.tool, part.listing
            inputs.file(tool.file, listing.text.encode(errors="surrogateescape"))
            inputs.file(f"{tool.file}.spans", json.dumps([*listing.spans.values()]).encode())
            how = {"command": tool.loading, "error_line": tool.syntax.error_line}
            yield steps.step("load_firewall", name=tool.file, **how)
        for part in self._firewall.parts:
            yield steps.program(part.tool.file, shlex.split(part.tool.listing))

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        found = refused(self._firewall, out)
        for part in self._firewall.parts:
            _require_held(part, {statement for _, statement in found}, out)
        if not found:
            return Outcome()
        return Outcome(0, [("firewall_left_out", len(found), {"reason": named(found)})])
