"""The object files that a kernel was linked from, which give its machine code and its lines."""

import filecmp
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from kbench.errors import InputError
from kbench.host import paths, process

_ARCHIVES = ("*/built-in.a", "arch/*/built-in.a", "arch/*/*/*.a", "lib/lib.a")


class Frame(NamedTuple):
    """A line of source. The instructions of an inlined function have its callers' lines too."""

    function: str
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


class Definition(NamedTuple):
    """Where a function or a variable lies."""

    file: Path
    section: str
    start: int
    size: int
    is_function: bool
    alignment: int  # of its section


def compiler_flags(source: Path) -> str:
    """Return the flags that add tables of lines, with paths from the top. They change no code.

    The shell fills in the build's folder, so that a copy of that folder need not be built again.
    """
    return f"-g1 -fdebug-prefix-map={source}=. -fdebug-prefix-map=`pwd`=."


def keep(build: Path, target: Path) -> None:
    """Keep a build's objects as hard links. A later build replaces a file, and never edits it."""
    archives = (file.relative_to(build) for pattern in _ARCHIVES for file in build.glob(pattern))
    listed = (process.output(["ar", "t", archive], cwd=build).split() for archive in archives)
    with paths.staged(target) as partial:
        for name in {os.path.normpath(name) for names in listed for name in names}:
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).hardlink_to(build / name)


def names(folder: Path) -> set[str]:
    return {str(file.relative_to(folder)) for file in folder.rglob("*.o")}


def _without_lines(file: Path) -> list[tuple[int, bytes]]:
    with ELFFile.load_from_path(str(file)) as elf:
        sections = (section for section in elf.iter_sections() if ".debug_" not in section.name)
        return [(section["sh_addralign"], section.data()) for section in sections]


def differing(base: Path, new: Path) -> list[str]:
    """Return the objects that only one kernel has, or that differ in more than their lines."""
    before, after = names(base), names(new)
    unlike = (name for name in before & after if not filecmp.cmp(base / name, new / name))
    changed = {name for name in unlike if _without_lines(base / name) != _without_lines(new / name)}
    return sorted(changed | (before ^ after))


def definitions(file: Path) -> dict[str, Definition]:
    """Return an object's functions and variables, by their symbols."""
    found = {}
    with ELFFile.load_from_path(str(file)) as elf:
        sections = [(section.name, section["sh_addralign"]) for section in elf.iter_sections()]
        if isinstance(table := elf.get_section_by_name(".symtab"), SymbolTableSection):
            for symbol in table.iter_symbols():
                number, kind = symbol["st_shndx"], symbol["st_info"]["type"]
                if symbol["st_size"] and isinstance(number, int):
                    section, alignment = sections[number]
                    where = section, symbol["st_value"], symbol["st_size"]
                    found[symbol.name] = Definition(file, *where, kind == "STT_FUNC", alignment)
    return found


def functions_of(folder: Path, source: str) -> set[str]:
    """Return the symbols of a source file's functions, without those that only serve booting."""
    built = (folder / f"{source.removesuffix('.c')}.o").resolve()
    if not (built.is_relative_to(folder.resolve()) and built.is_file()):
        cause = f"this kernel was not built from {source}"
        raise InputError(cause, "Name a file that its config builds, such as net/ipv4/udp.c.")
    return {
        symbol
        for symbol, definition in definitions(built).items()
        if definition.is_function and definition.section == ".text"
        if not symbol.startswith("__pfx_")
    }


known_definitions = functools.lru_cache(256)(definitions)  # for the objects of a built kernel


def defining(folder: Path, among: Iterable[str]) -> dict[str, list[Path]]:
    """Return, for each function's symbol, those of the objects `among` that define it."""
    found = defaultdict(list)
    if present := [name for name in sorted(among) if (folder / name).exists()]:
        listing = process.output(["nm", "-A", "--defined-only", "--", *present], cwd=folder)
        for name, symbol in re.findall(r"^(\S+):\w+ [tTW] (\S+)$", listing, re.MULTILINE):
            found[symbol].append(folder / name)
    return dict(found)


def functions_that_differ(base: Path, new: Path) -> set[str]:
    """Return every function of the objects that differ, which is quick even if those are many."""
    return set(defining(base, differing(base, new)))


@functools.lru_cache(1024)
def _known_frames(file: Path, section: str) -> dict[int, list[Frame]]:
    """Return the frames that were found so far, by address. Every point asks for much the same."""
    return {}


def _find_frames(file: Path, section: str, addresses: list[int]) -> dict[int, list[Frame]]:
    command: list[str | Path] = ["addr2line", "-afi", "-j", section, "-e", file]
    output = process.output(command, "".join(f"{address:x}\n" for address in addresses).encode())
    found = {}
    for address, answer in zip(addresses, re.split(r"(?m)^0x\w+\n", output)[1:], strict=True):
        lines = re.findall(r"^([^.\n]+).*\n([^?\n]+):(\d+)", answer, re.MULTILINE)
        found[address] = [Frame(f, os.path.normpath(path), int(n)) for f, path, n in lines]
    return found


def frames(instructions: Iterable[tuple[Definition, int]]) -> dict[object, list[Frame]]:
    """Return the lines, innermost first, of each instruction: a function and an offset in it."""
    sections: dict[tuple[Path, str], dict[object, int]] = defaultdict(dict)
    for function, offset in instructions:
        sections[function.file, function.section][function, offset] = function.start + offset
    found: dict[object, list[Frame]] = {}
    for (file, section), addresses in sections.items():
        known = _known_frames(file, section)
        if unknown := set(addresses.values()) - known.keys():
            known |= _find_frames(file, section, sorted(unknown))
        found |= {instruction: known[address] for instruction, address in addresses.items()}
    return found
