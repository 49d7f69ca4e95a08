"""The lines of C and assembler that differ between two snapshots of a kernel's source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kbench.kernel.source_snapshots import Repository
from kbench.results.records import Hunk

MAX_FILES = 1000  # more are two versions of the kernel, and no patch

_NO_KERNEL_CODE = ("Documentation", "samples", "scripts", "tools", "usr")
_PATHS = ["*.c", "*.h", "*.S", *(f":!{folder}" for folder in _NO_KERNEL_CODE)]
_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
# Macros whose message, and so whose machine code, has the number of their line.
_QUOTES_ITS_LINE = re.compile(r"WARN|BUG|ASSERT|__LINE__|might_|cond_resched|_dbg|pr_debug")
# In the kernel's style, only what opens or closes a definition starts in the first column.
_OPENS = re.compile(r"[\w{}]")
_OF_A_TYPE = re.compile(r"(typedef )?(struct|union|enum)\b[^(=]*\{|#\s*define")
_LONGEST_CALL = 4  # lines


def without_comments(lines: list[str]) -> list[str]:
    def blanked(found: re.Match[str]) -> str:
        return found[1] or " " + "\n" * found[0].count("\n")

    text = re.sub(rf"({_LITERAL})|/\*.*?\*/|//[^\n]*", blanked, "\n".join(lines), flags=re.DOTALL)
    return text.split("\n")


def _tokens(lines: list[str], numbers: range) -> list[str]:
    return re.findall(rf"{_LITERAL}|\w+|\S", " ".join(lines[number - 1] for number in numbers))


@dataclass(frozen=True)
class FileDiff:
    """One file's lines before and after, without their comments."""

    before: list[str]
    after: list[str]
    hunks: list[Hunk]

    @cached_property
    def code_hunks(self) -> list[Hunk]:
        """Return the hunks that change more than comments and white space."""
        return [
            hunk
            for hunk in self.hunks
            if _tokens(self.before, hunk.removed) != _tokens(self.after, hunk.added)
        ]

    @cached_property
    def edited_names(self) -> set[str]:
        """Return the words of the lines that changed."""
        sides = (
            ((self.before, hunk.removed) for hunk in self.code_hunks),
            ((self.after, hunk.added) for hunk in self.code_hunks),
        )
        return {word for side in sides for lines in side for word in _tokens(*lines)}

    @property
    def edits_types(self) -> bool:
        """Return whether a hunk lies in a structure, or in what may size an array of one."""
        for hunk in self.code_hunks:
            for lines, numbers in ((self.before, hunk.removed), (self.after, hunk.added)):
                above = (text for text in lines[: numbers.start - 1][::-1] if _OPENS.match(text))
                own = lines[numbers.start - 1 : numbers.stop - 1]
                if any(map(_OF_A_TYPE.match, [next(above, ""), *own])):
                    return True
        return False

    def moved(self) -> Iterator[tuple[int, int]]:
        """Yield the old and the new number of each line that machine code may quote."""
        for first, text in enumerate(self.before, 1):
            for line in (
                range(first, first + _LONGEST_CALL) if _QUOTES_ITS_LINE.search(text) else ()
            ):
                yield line, Hunk.renumbered(self.hunks, line)


def parse(text: str) -> FileDiff:
    """Read the part of a diff that follows its one @@ line, which has the whole file."""
    before: list[str] = []
    after: list[str] = []
    hunks = []
    for run in re.findall(r"(?m)^ .*\n|(?:^[-+].*\n)+", re.sub(r"(?m)^\\.*\n", "", text)):
        lines = run.split("\n")[:-1]
        removed, added = ([t[1:] for t in lines if t[0] != other] for other in "+-")
        if run[0] != " ":
            hunks.append(Hunk(len(before) + 1, len(removed), len(after) + 1, len(added)))
        before += removed
        after += added
    return FileDiff(without_comments(before), without_comments(after), hunks)


def between(repository: Repository, base: str, new: str) -> dict[str, FileDiff] | None:
    """Return each file that differs, or None if there are more than MAX_FILES."""
    if len(repository.diff(base, new, ["--name-only"], _PATHS).splitlines()) > MAX_FILES:
        return None
    whole = repository.diff(base, new, ["--patch", "--text", f"--unified={2**24}"], _PATHS)
    _, *parts = re.split(r"(?m)^diff --git .* b/(.*)\n", whole)
    return {
        file: parse(re.split(r"(?m)^@@.*\n", text, maxsplit=1)[-1])
        for file, text in zip(parts[::2], parts[1::2], strict=True)
    }
