"""What a patch changed in a kernel's machine code, and in which lines of its source."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kbench.kernel import kconfig, machine_code, objects, source_diff, unbuilt
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.machine_code import Code, Item
from kbench.kernel.objects import Frame
from kbench.kernel.source_diff import FileDiff
from kbench.kernel.symbols import function_of
from kbench.results.records import REMOVED, CodeChange

_Diffs = dict[str, FileDiff]
_AROUND_A_BODY = 3  # lines, of a function's declarations or its closing braces


@dataclass
class _Side:
    """The changed functions of one kernel, by their object and symbol."""

    is_base: bool
    functions: dict[tuple[str, str], Item] = field(default_factory=dict)

    def frames(self) -> dict[tuple[str, str], set[Frame]]:
        instructions = {
            key: [(item.definition, offset) for offset in item.offsets]
            for key, item in self.functions.items()
        }
        found = objects.frames(each for own in instructions.values() for each in own)
        return {key: {f for each in own for f in found[each]} for key, own in instructions.items()}

    def lines(self, diffs: _Diffs) -> set[tuple[str, int]]:
        """Return the lines that only this side has."""
        return {
            (file, line)
            for file, diff in diffs.items()
            for hunk in diff.code_hunks
            for line in (hunk.removed if self.is_base else hunk.added)
        }


def _unbuilt(build: Build, base: Kernel, new: Kernel, diffs: _Diffs) -> dict[str, list[str]]:
    options, source = kconfig.read(new.config), build.workspace.source
    linked = objects.names(base.objects) | objects.names(new.objects)
    files = [file for file, diff in diffs.items() if diff.code_hunks]
    built = {f for f in files if not f.endswith(".h") and str(Path(f).with_suffix(".o")) in linked}
    built |= unbuilt.included(source, build.folder, [f for f in files if f not in built])
    found: dict[str, list[str]] = {}
    for file in files:
        if file in built:
            found |= unbuilt.in_conditions(file, diffs[file], options)
        else:
            asked = dict.fromkeys(unbuilt.of_makefiles(source, file))
            found[file] = [f"{name}=y" for name in reversed(asked) if options.get(name) != "y"]
    return found


def _only_in_bodies(diffs: _Diffs, frames: set[Frame], left_out: dict[str, list[str]]) -> bool:
    """Return whether every hunk that is built lies within one of these frames' functions."""
    bodies = defaultdict(list)
    for frame in frames:
        bodies[frame.file, frame.function].append(frame.line)
    spans = [(file, min(lines), max(lines)) for (file, _), lines in bodies.items()]
    return all(
        any(
            file == own and first - _AROUND_A_BODY <= hunk.new_start <= last + 1
            for own, first, last in spans
        )
        for file, diff in diffs.items()
        for hunk in diff.code_hunks
        if file not in left_out and f"{file}:{hunk.new_start}" not in left_out
    )


def _places(
    base: _Side, new: _Side, diffs: _Diffs, left_out: dict[str, list[str]]
) -> Iterator[tuple[str, str]]:
    """Yield each changed function of the source, with each place that shows whether it ran."""
    before, after = base.frames(), new.frames()
    added, removed = new.lines(diffs), base.lines(diffs)
    edited = {key: [f for f in own if (f.file, f.line) in added] for key, own in after.items()}
    yield from ((frame.function, frame.place) for own in edited.values() for frame in own)
    named = {frame.function for own in edited.values() for frame in own}
    for key, own in before.items():
        gone = [frame for frame in own if (frame.file, frame.line) in removed]
        yield from ((f.function, REMOVED + f.place) for f in gone if f.function not in named)
        edited[key] = edited.get(key, []) + gone
    # A structure or a macro changes functions whose own lines stay. After an edit within
    # functions alone, such others are the compiler's doing, and must not pass for the patch.
    frames = {frame for own in after.values() for frame in own}
    if not (any(edited.values()) and _only_in_bodies(diffs, frames, left_out)):
        yield from ((function_of(key[1]), key[1]) for key in after if not edited[key])


def between(builds: tuple[Build, Build], base: Kernel, new: Kernel) -> CodeChange | None:
    """Return what changed, unless the two differ in their tree, config, compiler or version."""
    if builds[0].folder != builds[1].folder:
        return None
    if base.key == new.key:
        return CodeChange(base=base.label, kernel=new.label)
    with builds[1].beside(builds[0]) as snapshots:
        diffs = source_diff.between(builds[1].workspace.repository(), *snapshots)
        if diffs is None:
            return None
        left_out = _unbuilt(builds[1], base, new, diffs)
    moved = {pair for diff in diffs.values() for pair in diff.moved()}
    sides, data, files = (_Side(is_base=True), _Side(is_base=False)), {}, []
    for file in objects.differing(base.objects, new.objects):
        codes = Code(base.objects / file), Code(new.objects / file)
        names = machine_code.changed(*codes, moved)
        for name in names:
            code = codes[name in codes[1].items]
            if not code.items[name].definition.is_function:
                data[name] = sorted(machine_code.users(code, name))
                continue
            for side, own in zip(sides, codes, strict=True):
                side.functions |= {(file, name): own.items[name]} if name in own.items else {}
        if not names and codes[0].rest != codes[1].rest:
            data[f"the unnamed data of {file}"] = []
        files += [file] * bool(names)
    functions = defaultdict(set)
    for function, place in _places(*sides, diffs, left_out):
        functions[function].add(place)
    symbols = {name for side in sides for _, name in side.functions}
    return CodeChange(
        base=base.label,
        kernel=new.label,
        functions={name: sorted(functions[name]) for name in sorted(functions)},
        data=data,
        unbuilt=left_out,
        objects=files,
        symbols=sorted(symbols.union(*data.values())),
        hunks={file: diff.hunks for file, diff in diffs.items()},
    )
