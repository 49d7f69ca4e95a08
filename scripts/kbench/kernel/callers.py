"""What leads to a function: the functions that call or inline it, and the tables that name it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from kbench.host import process
from kbench.kernel import objects
from kbench.kernel.machine_code import Code
from kbench.kernel.object_diff import Side
from kbench.kernel.symbols import function_of

_MOST_OBJECTS = 8  # that are read for the callers in other files


def _importing(folder: Path, functions: Collection[str]) -> list[str]:
    """Return the objects that use any of these functions, but do not define it."""
    command = ["nm", "-A", "--undefined-only", "--", *sorted(objects.names(folder))]
    used = re.findall(r"^(\S+): +U (\S+)$", process.output(command, cwd=folder), re.MULTILINE)
    return list(dict.fromkeys(file for file, symbol in used if symbol in functions))


def _referring(code: Code, function: str) -> Iterator[str]:
    """Yield each function that calls one as NAME(), and each variable that points at it."""
    mention = re.compile(rf"[\[<]{re.escape(function)}(\.[\w.]+)?[\]>]")
    for name, item in code.items.items():
        if not name.startswith("__UNIQUE_ID") and any(map(mention.search, item.body)):
            yield f"{function_of(name)}()" if item.definition.is_function else name


def of(
    folder: Path, functions: Collection[str], files: Iterable[str], symbols: Collection[str]
) -> dict[str, list[str]]:
    """Return what leads to each function. It lies in one of these `symbols` of these objects."""
    own = {file: Code(folder / file) for file in list(files)[:_MOST_OBJECTS]}
    others = [Code(folder / file) for file in _importing(folder, functions)[:_MOST_OBJECTS]]
    hosts = Side(
        {
            (file, name): item
            for file, code in own.items()
            for name, item in code.items.items()
            if name in symbols and item.definition.is_function
        }
    )
    found = defaultdict(set)
    for (_, host), frames in hosts.frames.items():
        for function in {frame.function for frame in frames}.intersection(functions):
            found[function].add(f"{function_of(host)}()")
    for function in functions:
        for code in (*own.values(), *others):
            found[function].update(_referring(code, function))
    return {function: sorted(found[function] - {f"{function}()"}) for function in functions}
