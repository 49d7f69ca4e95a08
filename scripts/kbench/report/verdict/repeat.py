"""The shell commands with which a reader can repeat a comparison."""

import re
import shlex
from collections.abc import Iterator

from kbench.judge.compare import DEFAULT_THRESHOLD_PERCENT, Comparison
from kbench.judge.gate import Gate
from kbench.results.records import Mode

_PLACES = ("-o", "--output", "--cluster")


def _without_places(command: str) -> list[str]:
    """Split a command into words, and drop the options for its output folder and its cluster."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in _PLACES and word.partition("=")[0] not in _PLACES and word[:2] != "-o"
    ]


def commands(comparison: Comparison, gate: Gate) -> Iterator[list[str]]:
    """Yield the words of each command: those that measure, and then the one that compares."""
    options = ["--metric", ",".join(gate.names)] if gate.names else []
    if (percent := f"{comparison.threshold * 100:g}") != f"{DEFAULT_THRESHOLD_PERCENT:g}":
        options += ["--threshold", percent]
    if comparison.manifest.public_command and not comparison.runs[1:]:
        yield [*comparison.manifest.public_command, *options]
        return
    folders = []
    names = ["before", "after"] if comparison.runs[1:] else ["again"]
    for name, run in zip(names, comparison.runs, strict=True):
        command = _without_places(run.manifest.command)
        if run.manifest.mode is Mode.BISECT:  # which has no -o, and prints its own verdict
            yield command
            return
        end = command.index("--") if "--" in command else len(command)
        arguments = command[end:] if command[end + 1 :] else []
        yield [*command[:end], "-o", name, *arguments]
        folders.append(f"{name}/{run.manifest.variant.name}" if run.manifest.variant else name)
    yield ["kbench", "compare", *folders, *options]


def _quoted(word: str) -> str:
    """Quote a word for a shell, unless it needs none. The ~ and ^ of a git revision need none."""
    return word if re.fullmatch(r"\w[\w~^./-]*", word, re.ASCII) else shlex.quote(word)


def folded(words: list[str], width: int) -> list[str]:
    """Wrap a command into continued shell lines, keeping each option with its value."""
    units: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if before.startswith("-") and not word.startswith("-"):
            units[-1] += f" {_quoted(word)}"
        else:
            units.append(_quoted(word))
    lines = units[:1]
    for unit in units[1:]:
        if len(lines[-1]) + len(unit) + len("  \\") <= width:
            lines[-1] += f" {unit}"
        else:
            lines[-1:] = [f"{lines[-1]} \\", f"    {unit}"]
    return lines
