"""Changed code that a config does not build, and the options that would build it."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kbench import ui
from kbench.host import paths, process
from kbench.kernel import kconfig, macros, most_options, object_diff, objects
from kbench.kernel.build import Build
from kbench.kernel.image import Kernel
from kbench.kernel.object_diff import ObjectDiff
from kbench.kernel.source_diff import FileDiff
from kbench.results.records import Hunk

Options = Mapping[str, str]
_Diffs = dict[str, FileDiff]

_LIST = re.compile(r"^\s*([\w-]+?)-(y|objs|\$\(.*?\))\s*[:+]?=(.*)", re.MULTILINE)
_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b(.*)")
# The kernel's style starts a definition, and nothing within one, in the first column.
_DEFINES = re.compile(r"#\s*define\s+(\w+)|(?=\w).*?(\w+)(?:\(| \{|\S* =)")
_NO_CODE = re.compile(r"[\s{}]*(else)?[\s{}]*")
# An indented line that calls, assigns or jumps, and does not declare.
_STATEMENT = re.compile(
    r"\t+(\{|asm\b|return\b|goto\b|"
    r"(?!\w+\s+[\w*]|__\w+\(|[A-Z_]+\(.*\);)[\w*(].*(\(| =|\+\+|--|[-+|&]=).*;)"
)
_SAMPLES = 2  # of the objects that include a header, unless its changes need more
# A line with fewer may have lost them to its neighbours, and not to the config.
_LEAST_INSTRUCTIONS = 3


def of_makefiles(source: Path, file: str) -> Iterator[str]:
    """Yield the options that the Makefiles ask for on the way to a file's object."""
    target, slash = Path(file).with_suffix(".o"), ""
    for folder in Path(file).parents:
        makefiles = (source / folder / name for name in ("Kbuild", "Makefile"))
        text = "".join(path.read_text(errors="replace") for path in makefiles if path.is_file())
        lists = _LIST.findall(text.replace("\\\n", " "))
        name = f"{target.relative_to(folder)}{slash}"
        # A module's own list has the object, and `obj` has the module.
        while entry := next((entry for entry in lists if name in entry[2].split()), None):
            lists.remove(entry)
            yield from re.findall(r"CONFIG_\w+", entry[1])
            name, target, slash = f"{entry[0]}.o", folder, "/"


def _conditions_around(lines: list[str], number: int) -> list[str]:
    """Return the #if lines that a line stands under."""
    around: list[str] = []
    for line in lines[: number - 1]:
        if found := _DIRECTIVE.match(line):
            earlier = around.pop() if around and not found[1].startswith("if") else ""
            if found[1] != "endif":
                around.append(f"{earlier} {found[2]}")
    return around


def options_near(diff: FileDiff, hunk: Hunk, options: Options) -> list[str]:
    """Return the options that are off, among those that a hunk or an #if around it names."""
    lines, numbers = (diff.after, hunk.added) if hunk.added else (diff.before, hunk.removed)
    near = [
        *_conditions_around(lines, numbers.start),
        *lines[max(numbers.start - 2, 0) : numbers[-1]],
    ]
    named = dict.fromkeys(re.findall(r"CONFIG_\w+", " ".join(near)))
    return [f"{name}=y" for name in named if options.get(name, "n") == "n"]


def _objects_including(source: Path, build: Path, headers: list[str]) -> dict[str, list[str]]:
    """Return the objects that include each file, as kbuild has listed them."""
    wanted = "".join(f" {source / file} \\\n" for file in headers)
    grep = ["grep", "-roF", "--include=.*.o.cmd", "--file=-"]
    found = defaultdict(list)
    with suppress(subprocess.CalledProcessError):  # which means that it found none
        for line in (
            process.output(grep, wanted.encode(), cwd=build).splitlines() if headers else ()
        ):
            listing, _, header = line.partition(f": {source}/")
            found[header[:-2]].append(str(Path(listing).with_name(Path(listing).stem[1:])))
    return found


def _definition_around(lines: list[str], number: int) -> tuple[str, range]:
    """Return the name of the function, structure or macro that has a line, and its lines."""
    starts = (n for n in range(min(number, len(lines)), 0, -1) if _DEFINES.match(lines[n - 1]))
    first = next(starts, 0)
    last = next((n for n in range(number, len(lines)) if lines[n - 1].startswith("}")), number)
    found = _DEFINES.match(lines[first - 1]) if first else None
    return next(filter(None, found.groups())) if found else "", range(first, last + 1)


def _mentions(file: Path, names: set[str]) -> set[str]:
    """Return those of the names that a file has as whole words."""
    text = file.read_bytes()
    present = (name for name in names if name.encode() in text)
    return {name for name in present if re.search(rf"\b{name}\b".encode(), text)}


def samples(source: Path, built: Path, diff: FileDiff, includers: list[str]) -> list[str]:
    """Choose a few of a header's objects, so that each changed definition has one that uses it.

    An object's table of lines names the inline functions that it uses, even through others.
    A structure, a macro or a function that this config leaves out shows only in the source.
    """
    names = {_definition_around(diff.after, hunk.new_start)[0] for hunk in diff.code_hunks} - {""}
    files = {name: (source / name).with_suffix(".c") for name in includers}
    ordered = sorted(
        (name for name, file in files.items() if file.exists() and (built / name).exists()),
        key=lambda name: (not name.startswith("net/"), name),
    )
    in_object = {name: _mentions(built / name, names) for name in ordered}
    in_source = {name: _mentions(files[name], names) for name in ordered}
    chosen = sorted(ordered, key=lambda name: not (in_object[name] or in_source[name]))[:_SAMPLES]
    for wanted in sorted(names):
        users = [name for name in ordered if wanted in in_object[name]]
        users = users or [name for name in ordered if wanted in in_source[name]]
        if set(users).isdisjoint(chosen):
            chosen += users[:1]
    return chosen


def _instructions(changed: ObjectDiff, file: str, diff: FileDiff, hunk: Hunk) -> list[int]:
    """Count each line's instructions in the changed functions. Only a body's lines count."""
    sides = (changed.base, diff.before, hunk.removed), (changed.new, diff.after, hunk.added)
    return [
        side.instructions[file, number]
        for side, lines, numbers in sides
        for number in numbers
        if lines[number - 1][:1].isspace() and not _NO_CODE.fullmatch(lines[number - 1])
    ]


def _made_code(here: ObjectDiff, file: str, diff: FileDiff, hunk: Hunk) -> bool:
    """Return whether every line of a hunk has instructions in a function that changed."""
    return min(_instructions(here, file, diff, hunk), default=0) > 0


def _with_most_options(
    builds: tuple[Build, Build], names: list[str], diffs: _Diffs, scratch: Path
) -> ObjectDiff:
    folders = scratch / "base", scratch / "new"
    for build, folder in zip(builds, folders, strict=True):
        most_options.compile_into(folder, build, names)
    return object_diff.between(*folders, diffs)


def _function_changed(file: str, diff: FileDiff, hunk: Hunk, here: ObjectDiff) -> bool:
    _, body = _definition_around(diff.after, hunk.new_start)
    return any(here.new.instructions[file, number] for number in body)


def _has_statement(diff: FileDiff, hunk: Hunk) -> bool:
    sides = (diff.before, hunk.removed), (diff.after, hunk.added)
    return any(
        _STATEMENT.match(lines[number - 1]) for lines, numbers in sides for number in numbers
    )


def _compiled_out(
    builds: tuple[Build, Build],
    kernels: tuple[Kernel, Kernel],
    diffs: _Diffs,
    here: ObjectDiff,
    names: list[str],
) -> Iterator[tuple[str, Hunk]]:
    """Yield the hunks that make code with most options and not here, or in neither config."""
    before, after = (object_diff.whole(kernel.objects, names) for kernel in kernels)
    whole = ObjectDiff(before, after)
    with paths.scratch() as scratch:
        there = _with_most_options(builds, names, diffs, scratch)
        # A macro or a structure has no instructions, and shows only in the code that uses it.
        shows_only_there = bool(there.files or there.data) and not (here.files or here.data)
        source = builds[1].laid_out()
        used_here, used_there = (
            macros.uses(source, diffs.values(), side.new.all_frames) for side in (here, there)
        )
        for file, diff in diffs.items():
            for hunk in diff.code_hunks:
                own, more = (_instructions(side, file, diff, hunk) for side in (here, there))
                has_code = any(_instructions(whole, file, diff, hunk))
                if macros.has(diff, hunk):
                    is_left_out = shows_only_there or bool(used_there and not used_here)
                elif _function_changed(file, diff, hunk, here):
                    lines = zip(own, more, strict=True)
                    is_left_out = any(not ours and n >= _LEAST_INSTRUCTIONS for ours, n in lines)
                elif has_code:
                    is_left_out = any(more)
                else:
                    is_left_out = any(more) or shows_only_there or _has_statement(diff, hunk)
                if is_left_out:
                    yield file, hunk


def find(
    builds: tuple[Build, Build], kernels: tuple[Kernel, Kernel], diffs: _Diffs, here: ObjectDiff
) -> dict[str, list[str]]:
    """Return each FILE or FILE:LINE that is not built, with the options that it seems to need.

    The caller holds the workspace's lock.
    """
    options, source = kconfig.read(kernels[1].config), builds[1].workspace.source
    linked = objects.names(kernels[0].objects) | objects.names(kernels[1].objects)
    files = [file for file, diff in diffs.items() if diff.code_hunks]
    own = {f: [name] for f in files if f[-2:] != ".h" and (name := f"{f[:-2]}.o") in linked}
    included = _objects_including(source, builds[1].folder, [f for f in files if f not in own])
    found: dict[str, list[str]] = {}
    doubtful: _Diffs = {}
    for file in files:
        if file not in own and file not in included:
            asked = dict.fromkeys(of_makefiles(source, file))
            found[file] = [f"{name}=y" for name in reversed(asked) if options.get(name) != "y"]
        elif not all(_made_code(here, file, diffs[file], h) for h in diffs[file].code_hunks):
            doubtful[file] = diffs[file]
    names = {
        name
        for file, diff in doubtful.items()
        for name in own.get(file) or samples(source, kernels[1].objects, diff, included[file])
    }
    if names:
        ui.say("Compiling the patch's files with most options on, to see what this config omits")
        for file, hunk in _compiled_out(builds, kernels, diffs, here, sorted(names)):
            if file in doubtful:
                found[f"{file}:{hunk.new_start}"] = options_near(diffs[file], hunk, options)
    return found
