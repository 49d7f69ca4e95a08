"""The functions and variables that differ between two sets of objects, and their lines."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from kbench.kernel import machine_code, objects
from kbench.kernel.machine_code import Code, Item
from kbench.kernel.objects import Frame
from kbench.kernel.source_diff import FileDiff

Line = tuple[str, int]  # a file, and a number


@dataclass
class Side:
    """Some functions of one kernel, by their object and symbol."""

    functions: dict[tuple[str, str], Item] = field(default_factory=dict)

    @cached_property
    def frames(self) -> dict[tuple[str, str], Counter[Frame]]:
        """Return how many of each function's instructions each line has."""
        instructions = {
            key: [(item.definition, offset) for offset in item.offsets]
            for key, item in self.functions.items()
        }
        found = objects.frames(each for own in instructions.values() for each in own)
        return {
            key: Counter(frame for each in own for frame in found[each])
            for key, own in instructions.items()
        }

    @cached_property
    def all_frames(self) -> set[Frame]:
        return {frame for own in self.frames.values() for frame in own}

    @cached_property
    def instructions(self) -> Counter[Line]:
        found: Counter[Line] = Counter()
        for own in self.frames.values():
            for frame, count in own.items():
                found[frame.file, frame.line] += count
        return found


def whole(folder: Path, files: Iterable[str]) -> Side:
    """Return all the functions of some objects."""
    items = ((file, *item) for file in files for item in Code(folder / file).items.items())
    return Side({(file, name): item for file, name, item in items if item.definition.is_function})


@dataclass
class ObjectDiff:
    base: Side = field(default_factory=Side)
    new: Side = field(default_factory=Side)
    data: dict[str, list[str]] = field(default_factory=dict)  # the symbols that use each variable
    files: list[str] = field(default_factory=list)  # the objects in which something named changed

    @property
    def symbols(self) -> set[str]:
        return {name for side in (self.base, self.new) for _, name in side.functions}


def between(base: Path, new: Path, diffs: Mapping[str, FileDiff]) -> ObjectDiff:
    """Compare two folders of objects, whose sources differ by `diffs`."""
    moved = {pair for diff in diffs.values() for pair in diff.moved()}
    edited = {name for diff in diffs.values() for name in diff.edited_names}
    found = ObjectDiff()
    for file in objects.differing(base, new):
        before, after = Code(base / file), Code(new / file)
        names = machine_code.changed(before, after, moved, edited)
        for name in names:
            code = after if name in after.items else before
            if not code.items[name].definition.is_function:
                found.data[name] = sorted(machine_code.users(code, name))
                continue
            for side, own in ((found.base, before), (found.new, after)):
                if name in own.items:
                    side.functions[file, name] = own.items[name]
        if names:
            found.files.append(file)
        elif before.rest != after.rest:
            found.data[f"the unnamed data of {file}"] = []
    return found
