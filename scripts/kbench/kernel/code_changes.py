"""What a patch changed in a kernel's machine code, and in which lines of its source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from kbench.kernel import bloat, macros, object_diff, source_diff, unbuilt
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.object_diff import Line, ObjectDiff
from kbench.kernel.objects import Frame
from kbench.kernel.source_diff import FileDiff
from kbench.kernel.symbols import function_of
from kbench.results.records import REMOVED, CodeChange, Hunk

_Diffs = dict[str, FileDiff]
_AROUND_A_BODY = 3  # lines, of a function's declarations or its closing braces


def _has_lines_of_its_own(file: str, diff: FileDiff, hunk: Hunk, frames: set[Frame]) -> bool:
    """Return whether a hunk lies in a macro, or within one of these frames' functions."""
    if macros.has(diff, hunk):
        return True
    bodies = defaultdict(list)
    for frame in frames:
        if frame.file == file:
            bodies[frame.function].append(frame.line)
    return any(
        min(lines) - _AROUND_A_BODY <= hunk.new_start <= max(lines) + 1 for lines in bodies.values()
    )


def _places(
    changed: ObjectDiff, diffs: _Diffs, macro_uses: set[Line], left_out: dict[str, list[str]]
) -> Iterator[tuple[str, str]]:
    """Yield each changed function of the source, with each place that shows whether it ran."""
    hunks = [(file, hunk) for file, diff in diffs.items() for hunk in diff.code_hunks]
    added = {(file, line) for file, hunk in hunks for line in hunk.added} | macro_uses
    removed = {(file, line) for file, hunk in hunks for line in hunk.removed}
    edited = {
        key: [frame for frame in own if (frame.file, frame.line) in added]
        for key, own in changed.new.frames.items()
    }
    yield from ((frame.function, frame.place) for own in edited.values() for frame in own)
    named = {frame.function for own in edited.values() for frame in own}
    for key, own in changed.base.frames.items():
        gone = [frame for frame in own if (frame.file, frame.line) in removed]
        yield from ((f.function, REMOVED + f.place) for f in gone if f.function not in named)
        edited[key] = edited.get(key, []) + gone
    # A structure changes functions whose own lines stay. After an edit within functions and
    # macros alone, such others are the compiler's doing, and must not pass for the patch.
    is_explained = any(edited.values()) and all(
        _has_lines_of_its_own(file, diffs[file], hunk, changed.new.all_frames)
        for file, hunk in hunks
        if file not in left_out and f"{file}:{hunk.new_start}" not in left_out
    )
    if not is_explained:
        yield from ((function_of(key[1]), key[1]) for key in changed.new.frames if not edited[key])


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
        changed = object_diff.between(base.objects, new.objects, diffs)
        macro_uses: set[Line] = set()
        if any(map(macros.edited, diffs.values())):
            macro_uses = macros.uses(builds[1].laid_out(), diffs.values(), changed.new.all_frames)
        left_out = unbuilt.find(builds, (base, new), diffs, changed)
        size = bloat.report(builds[1].workspace.source, base, new) if changed.files else ""
    functions = defaultdict(set)
    for function, place in _places(changed, diffs, macro_uses, left_out):
        functions[function].add(place)
    return CodeChange(
        base=base.label,
        kernel=new.label,
        functions={name: sorted(functions[name]) for name in sorted(functions)},
        data=changed.data,
        unbuilt=left_out,
        objects=changed.files,
        symbols=sorted(changed.symbols.union(*changed.data.values())),
        hunks={file: diff.hunks for file, diff in diffs.items()},
        edits_types=any(file.endswith(".h") or diff.edits_types for file, diff in diffs.items()),
        bloat=size,
    )


def changes_each(
    builds: tuple[Build, Build], base: Kernel, new: Kernel, groups: Iterable[Set[str]]
) -> bool:
    """Return whether two kernels differ in a function of each group, or in data that it uses.

    A function that these kernels have no symbol for may be inlined, so any other counts for it.
    """
    with builds[1].beside(builds[0]) as snapshots:
        diffs = source_diff.between(builds[1].workspace.repository(), *snapshots) or {}
    changed = object_diff.between(base.objects, new.objects, diffs)
    differing = {function_of(name) for name in changed.symbols.union(*changed.data.values())}
    present = new.code_sizes().keys() | base.code_sizes().keys()
    return all(differing & group or (differing and group - present) for group in groups)
