"""An object's functions and data in a form that does not depend on where they lie in it."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from kbench.host import process
from kbench.kernel import objects
from kbench.kernel.objects import Definition

# These sections hold line numbers for messages, or notes for tools. No running code depends on it.
_NOTES = re.compile(r"\.discard|__bug_table|__dyndbg|\.printk_index|\.orc_|\.note|\.modinfo")
# The compiler numbers a function's static variables, and the kernel its unique names.
_SERIAL = re.compile(r"\.\d+$|(?<=__UNIQUE_ID_)\w+")
_TARGET = r"(R_\w+)\s+(\S+?)([+-]0x\w+)?(?!\S)"  # of a relocation: its type, symbol and addend
_PADDING = re.compile(r"(cs |data16 )*(nop|int3|xchg +%ax,%ax)")
_IMMEDIATE = re.compile(r"\$0x(\w+)")
_CONDITIONAL_JUMP = re.compile(r"j(?!mp)\w+ +<[\w.]+\+0x(\w+)>")
_LONGEST_LOOP = 16  # bytes, of a loop that fits on one line

Moved = Collection[tuple[int, int]]  # the old and the new number of each line that may be quoted


@dataclass(frozen=True)
class Item:
    """A function or a variable."""

    definition: Definition
    body: list[str]  # each instruction, or the bytes and then each pointer
    offsets: list[int]  # of the instructions

    def runnable(self) -> set[int]:
        """Return the offsets of the instructions, without those that may be padding or traps."""
        listed = zip(self.offsets, self.body, strict=True)
        return {at for at, text in listed if not (_PADDING.match(text) or text.startswith("ud2"))}

    def unbounded(self) -> dict[int, str]:
        """Return the instructions that may take any time: a call, or a loop's jump, by offset."""
        found = {}
        for at, text in zip(self.offsets, self.body, strict=True):
            jump = _CONDITIONAL_JUMP.match(text)
            if text.startswith(("call", "rep ")):
                found[at] = text
            elif jump and at - _LONGEST_LOOP <= int(jump[1], 16) <= at:
                found[at] = "loop"
        return found

    def refers_to(self, name: str) -> bool:
        return any(f"[{name}]" in part for part in self.body)

    def equals(self, new: "Item", moved: Moved) -> bool:
        """Compare, but for the line numbers that a message such as ASSERT_RTNL()'s quotes."""
        if self.definition.section != new.definition.section:
            return False
        return len(self.body) == len(new.body) and all(
            before == after or _only_a_line_differs(before, after, moved)
            for before, after in zip(self.body, new.body, strict=True)
        )


def _only_a_line_differs(before: str, after: str, moved: Moved) -> bool:
    numbers = tuple(int(found[1], 16) for found in map(_IMMEDIATE.search, (before, after)) if found)
    return numbers in moved and _IMMEDIATE.sub("", before) == _IMMEDIATE.sub("", after)


class Code:
    """`items` has all that has a name of its own, and `rest` the remainder of each section."""

    def __init__(self, file: Path) -> None:
        self.items: dict[str, Item] = {}
        self.rest: dict[str, list[str]] = defaultdict(list)
        if not file.exists():
            return
        self._file, self._defined = file, objects.definitions(file)
        self._in_section = defaultdict(list)
        for name, definition in self._defined.items():
            self._in_section[definition.section].append(name)
        with ELFFile.load_from_path(str(file)) as elf:
            loaded = [s for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC]
            self._contents = {s.name: s.data() for s in loaded if not _NOTES.match(s.name)}
            self._strings = {s.name for s in loaded if s["sh_flags"] & SH_FLAGS.SHF_STRINGS}
            text = {s.name for s in loaded if s["sh_flags"] & SH_FLAGS.SHF_EXECINSTR}
        self._read_text()
        self._read_data(sorted(set(self._contents) - text - self._strings))

    def _owners(self, section: str, address: int) -> Iterator[tuple[str, Definition]]:
        for name in self._in_section[section]:
            if 0 <= address - (definition := self._defined[name]).start < definition.size:
                yield name, definition

    def _bytes(self, definition: Definition) -> str:
        content = self._contents.get(definition.section, b"")
        return content[definition.start : definition.start + definition.size].hex()

    def _target(self, symbol: str, addend: int) -> str:
        """Name what a relocation points at. A local symbol comes as its section and an offset."""
        if symbol in self._strings:
            return repr(self._contents[symbol][addend:].partition(b"\0")[0])
        for name, definition in self._owners(symbol, addend):
            unnamed = not definition.is_function and _SERIAL.search(name)
            content = self._bytes(definition) if unnamed else ""
            return f"[{_SERIAL.sub('', name)}]{addend - definition.start:+}{content}"
        return symbol if symbol.startswith((".", "__bug_", "__dyndbg")) else f"[{symbol}]{addend:+}"

    def _instruction(self, text: str, end: int) -> str:
        own, *relocations = re.split(r"\s+(\w+): (?=R_)", text)
        # A jump names its target by an address too, and a relocated one names no target at all.
        parts = [re.sub(r"(# )?\w+ (<.*>)", "" if relocations else r"\2", own).strip()]
        for at, relocation in zip(relocations[::2], relocations[1::2], strict=True):
            for kind, symbol, addend in re.findall(_TARGET, relocation):
                ahead = end - int(at, 16) if kind.endswith(("PC32", "PLT32")) else 0
                parts.append(self._target(symbol, int(addend or "0", 16) + ahead))
        return " ".join(parts)

    def _read_text(self) -> None:
        listing = process.output(["objdump", "-drwz", "--no-show-raw-insn", self._file])
        _, *parts = re.split(r"(?m)^Disassembly of section (.*):$", listing)
        for section, text in zip(parts[::2], parts[1::2], strict=True):
            lines = re.findall(r"(?m)^ *([0-9a-f]+):\t(.*)", text)
            starts = [int(address, 16) for address, _ in lines]
            ends = [*starts[1:], len(self._contents.get(section, b""))]
            owners: list[tuple[str, Definition]] = []
            for start, end, (_, line) in zip(starts, ends, lines, strict=False):
                if not owners or any(start >= own.start + own.size for _, own in owners):
                    owners = list(self._owners(section, start))
                instruction = self._instruction(line, end)
                for name, definition in owners:
                    item = self.items.setdefault(name, Item(definition, [], []))
                    item.body.append(instruction)
                    item.offsets.append(start - definition.start)
                if not owners and not _PADDING.match(instruction):
                    self.rest[section].append(re.sub("<.*>", "", instruction))
        self.items = {n: item for n, item in self.items.items() if not n.startswith("__pfx_")}

    def _read_data(self, sections: list[str]) -> None:
        for section in sections:
            unnamed = bytearray(self._contents[section])
            for name in self._in_section[section]:
                definition = self._defined[name]
                unnamed[definition.start : definition.start + definition.size] = bytes(
                    definition.size
                )
                if not _SERIAL.search(name):
                    self.items[name] = Item(definition, [self._bytes(definition)], [])
            # Sorted, since such tables follow the order of the functions.
            self.rest[section] = [bytes(sorted(filter(None, unnamed))).hex()]
        chosen = [f"--section={section}" for section in sections]
        listing = process.output(["objdump", "-rw", *chosen, self._file]) if chosen else ""
        _, *parts = re.split(r"(?m)^RELOCATION RECORDS FOR \[(.*)\]:$", listing)
        for section, text in zip(parts[::2], parts[1::2], strict=True):
            for at, _, symbol, addend in re.findall(rf"(?m)^([0-9a-f]+) {_TARGET}", text):
                pointer = self._target(symbol, int(addend or "0", 16))
                names = [n for n, _ in self._owners(section, int(at, 16)) if n in self.items]
                for name in names:
                    self.items[name].body.append(pointer)
                if not names:
                    self.rest[section] = sorted([*self.rest[section], pointer])


def _variables(code: Code) -> dict[str, dict[str, Definition]]:
    """Return the variables of each section."""
    found: dict[str, dict[str, Definition]] = defaultdict(dict)
    for name, item in code.items.items():
        if not item.definition.is_function:
            found[item.definition.section][name] = item.definition
    return found


def _displaced(base: Code, new: Code) -> Iterator[str]:
    """Yield the variables with another place or alignment, where no neighbour came or went."""
    after = _variables(new)
    for section, before in _variables(base).items():
        sizes = [
            {name: own.size for name, own in side.items()} for side in (before, after[section])
        ]
        if sizes[0] == sizes[1]:
            for name, old in before.items():
                if old.start != (now := after[section][name]).start or _aligned(old) != _aligned(
                    now
                ):
                    yield name


def _aligned(variable: Definition) -> int:
    """Return the alignment that a variable is sure to have in the kernel."""
    return math.gcd(variable.start, variable.alignment)


def changed(base: Code, new: Code, moved: Moved, edited: Collection[str] = ()) -> list[str]:
    """Return the functions and variables that were added, removed, changed or displaced.

    One variable displaces others, so if the `edited` names explain that, only those are given.
    """
    displaced = set(_displaced(base, new))
    displaced = displaced.intersection(edited) or displaced
    return [
        name
        for name in base.items | new.items
        if name not in base.items
        or name not in new.items
        or name in displaced
        or not base.items[name].equals(new.items[name], moved)
    ]


def users(code: Code, variable: str) -> set[str]:
    """Return the object's functions that use a variable, also by way of its other variables."""
    reached, waiting = {variable}, [variable]
    while waiting:
        used = waiting.pop()
        found = {name for name, item in code.items.items() if item.refers_to(used)} - reached
        waiting += [name for name in found if not code.items[name].definition.is_function]
        reached |= found
    return {name for name in reached - {variable} if code.items[name].definition.is_function}
