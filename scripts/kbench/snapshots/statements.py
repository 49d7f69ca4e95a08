"""A firewall's text as a tree of statements, whichever program it is for."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Statement:
    text: str  # of a block, only its heading
    line: int  # of the snapshot's file
    body: tuple["Statement", ...] | None = None  # of a block, such as a table


Statements = tuple[Statement, ...]


class Malformed(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Syntax:
    """How one program writes its statements."""

    parse: Callable[[str], Statements]
    # Counts what a kernel that has loaded the statements must list, under words that name it.
    inventory: Callable[[Statements], Counter[str]]
    error_line: str  # a pattern for the number of a line that the program refuses
    opening: str = ""  # of a block, after its heading
    closing: str = ""
    preamble: str = ""
    has_separate_members: bool = True  # a block's statements can each be left out


@dataclass(frozen=True)
class Listing:
    """The text that a program is given, and the first and the last line of each statement."""

    text: str
    spans: dict[Statement, tuple[int, int]]


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        yield from walk(statement.body or ())


def without(statements: Statements, gone: Container[Statement]) -> Statements:
    kept = (each for each in statements if each not in gone)
    return tuple(
        replace(member, body=without(member.body, gone)) if member.body else member
        for member in kept
    )


def listing(statements: Statements, syntax: Syntax) -> Listing:
    """Write the statements out. In `spans`, each comes after all that it may refer to."""
    lines, spans = [syntax.preamble], dict[Statement, tuple[int, int]]()
    ranks: dict[Statement, tuple[int, bool]] = {}

    def add(statement: Statement, depth: int) -> None:
        first = len(lines) + 1
        if statement.body is None:
            lines.extend(statement.text.split("\n"))
        else:
            lines.extend(f"{statement.text}{syntax.opening}".split("\n"))
            for member in statement.body:
                add(member, depth + 1)
            lines.append(syntax.closing)
        if syntax.has_separate_members or not depth:
            spans[statement] = first, len(lines)
            ranks[statement] = depth, not statement.text.startswith("chain ")

    for statement in statements:
        add(statement, 0)
    ordered = sorted(spans, key=ranks.__getitem__)
    return Listing("\n".join(lines) + "\n", {each: spans[each] for each in ordered})
