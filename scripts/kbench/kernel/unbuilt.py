"""Changed code that a config does not build, and the options that would build it."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kbench.host import process
from kbench.kernel.source_diff import FileDiff

Options = Mapping[str, str]

_LIST = re.compile(r"^\s*([\w-]+?)-(y|objs|\$\(.*?\))\s*[:+]?=(.*)", re.MULTILINE)
_DIRECTIVE = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b(.*)")
_TEST = re.compile(r"(!?)\s*(IS_ENABLED|IS_REACHABLE|)[\w\s(]*?(CONFIG_\w+)")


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


def _unmet(condition: str, negated: bool, options: Options) -> list[str]:
    """Return the settings that a plain condition lacks. One with alternatives names none."""
    tests = _TEST.findall(condition)
    if re.search(r"\|\||[<>=]|!\s*\(", condition) or (negated and "&&" in condition):
        return []
    return [
        f"{name}={'n' if is_on else 'y'}"
        for bang, or_module, name in tests
        if (is_on := options.get(name, "n") not in ("n", "" if or_module else "m"))
        == (bool(bang) != negated)
    ]


def _by_line(lines: list[str], options: Options) -> Iterator[list[str]]:
    """Yield, for each line, the settings that the #if around it lacks."""
    around: list[tuple[str, bool]] = []
    for line in lines:
        found = _DIRECTIVE.match(line)
        word, condition = found.groups() if found else ("", "")
        last = around.pop() if around and word in ("elif", "else", "endif") else ("", False)
        if word == "else":
            around.append((last[0], not last[1]))
        elif word not in ("", "endif"):
            around.append((condition, word == "ifndef"))
        is_code = line.strip() and not word
        yield [setting for test in around if is_code for setting in _unmet(*test, options)]


def in_conditions(file: str, diff: FileDiff, options: Options) -> dict[str, list[str]]:
    """Return the first line of each hunk that has code which the preprocessor leaves out."""
    before, after = (list(_by_line(lines, options)) for lines in (diff.before, diff.after))
    found = {}
    for hunk in diff.code_hunks:
        lacking = [*(before[n - 1] for n in hunk.removed), *(after[n - 1] for n in hunk.added)]
        if settings := next(filter(None, lacking), None):
            found[f"{file}:{hunk.new_start}"] = settings
    return found


def included(source: Path, build: Path, files: list[str]) -> set[str]:
    """Return those of the files that some object includes, as kbuild has listed them."""
    wanted = "".join(f" {source / file} \\\n" for file in files)
    grep: list[str | Path] = ["grep", "-rhoF", "--include=.*.cmd", "--file=-", build]
    with suppress(subprocess.CalledProcessError):  # which means that it found none
        found = process.output(grep, wanted.encode()) if files else ""
        return {line.removeprefix(f" {source}/")[:-2] for line in set(found.splitlines())}
    return set()
