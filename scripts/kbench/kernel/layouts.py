"""The layouts of a kernel's structures, from the debug information of one object file."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from elftools.dwarf.die import DIE
from elftools.elf.elffile import ELFFile

_QUALIFIERS = ("DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
_POINTER_BYTES = 8
_STRUCTURE, _UNION, _ARRAY = "DW_TAG_structure_type", "DW_TAG_union_type", "DW_TAG_array_type"


class Field(NamedTuple):
    path: str  # such as "ipv4.rt_genid"
    offset: int
    size: int

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def holds(self, offset: int) -> bool:
        return 0 <= offset - self.offset < self.size


@dataclass(frozen=True)
class Layout:
    name: str
    size: int
    fields: tuple[Field, ...]  # with those of each structure in it, in place of that structure
    embedded: tuple[tuple[str, int], ...]  # the name and the offset of each such structure
    element_size: int  # of the array of no fixed length that it ends with, or else 0

    def field_at(self, offset: int) -> Field | None:
        return next((field for field in self.fields if field.holds(offset)), None)


def _number(entry: DIE, attribute: str) -> int:
    found = entry.attributes.get(f"DW_AT_{attribute}")
    return int(found.value) if found else 0


def _name(entry: DIE) -> str:
    found = entry.attributes.get("DW_AT_name")
    return str(found.value.decode()) if found else ""


def _type_of(entry: DIE) -> DIE:
    """Return an entry's type, without its qualifiers."""
    kind = entry.get_DIE_from_attribute("DW_AT_type")
    return _type_of(kind) if kind.tag in _QUALIFIERS else kind


def _size(kind: DIE) -> int:
    if "DW_AT_byte_size" in kind.attributes:
        return _number(kind, "byte_size")
    if kind.tag == "DW_TAG_pointer_type":  # to which clang gives no size
        return _POINTER_BYTES
    size = _size(_type_of(kind))
    for bounds in kind.iter_children() if kind.tag == _ARRAY else ():
        has_bound = "DW_AT_upper_bound" in bounds.attributes
        size *= _number(bounds, "upper_bound") + 1 if has_bound else _number(bounds, "count")
    return size


class _Reader:
    """Reads each structure once. A typedef such as atomic_t, or a longer array, is one field."""

    def __init__(self) -> None:
        self._known: dict[int, Layout] = {}

    def layout(self, structure: DIE) -> Layout:
        if structure.offset not in self._known:
            self._known[structure.offset] = self._read(structure)
        return self._known[structure.offset]

    def _read(self, structure: DIE) -> Layout:
        fields: list[Field] = []
        embedded: list[tuple[str, int]] = []
        element_size = 0
        for member in (m for m in structure.iter_children() if m.tag == "DW_TAG_member"):
            name, kind = _name(member), _type_of(member)
            offset = _number(member, "data_member_location")
            offset += _number(member, "data_bit_offset") // 8
            if kind.tag == _ARRAY and _size(kind) == _size(_type_of(kind)):
                kind = _type_of(kind)
            if kind.tag in (_STRUCTURE, _UNION):
                inner, prefix = self.layout(kind), f"{name}." if name else ""
                fields += [Field(prefix + f.path, offset + f.offset, f.size) for f in inner.fields]
                embedded += [(inner.name, offset)] if inner.name else []
                embedded += [(own, offset + at) for own, at in inner.embedded]
                continue
            size = -(-_number(member, "bit_size") // 8) or _size(kind)
            fields.append(Field(name, offset, size))
            if kind.tag == _ARRAY and not size and offset:
                element_size = _size(_type_of(kind))
            elif size:
                element_size = 0
        size = _number(structure, "byte_size")
        return Layout(_name(structure), size, tuple(fields), tuple(embedded), element_size)


def read(file: Path) -> Iterator[Layout]:
    """Yield the named structures of an object that was compiled with -g."""
    reader = _Reader()
    with ELFFile.load_from_path(str(file)) as elf:
        for unit in elf.get_dwarf_info().iter_CUs():
            for entry in unit.get_top_DIE().iter_children():
                if entry.tag == _STRUCTURE and _name(entry) and _number(entry, "byte_size"):
                    yield reader.layout(entry)
