"""Reading a file of scenarios, built in or a user's, and naming whatever is wrong in it."""

import functools
import itertools
import math
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kbench.errors import InputError, unknown
from kbench.results.records import Params
from kbench.routes.addresses import FAMILIES
from kbench.routes.generators import DENSITIES, GENERATORS
from kbench.scenarios.sizes import ALL, SUITE, parse_density, parse_size
from kbench.workloads import registry
from kbench.workloads.base import SCRIPT, SETUP
from kbench.workloads.keys import TEXT, Check, choice, matching, number, typed

SYSCTL = "net."  # how the name of such a key starts
MAX_BYTES = 1 << 20
MAX_CASES = 1000
MAX_DEPTH = 20
_DEEP_KEY = re.compile(
    rf"""\.(?:[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.){{{MAX_DEPTH}}}"""
)

Definition = dict[str, Any]


def _size(value: Any) -> int | str:
    word = str(value).lower()
    return word if word in (ALL, SUITE) else parse_size(word)


def _density(value: Any) -> float:
    return float(parse_density(str(value), "a route set", DENSITIES))


def _each(check: Check) -> Check:
    """Return one value, or a list of them, as a list."""

    def check_all(value: Any) -> list[Any]:
        if value == []:
            raise InputError("the list is empty", "Give a value, or leave the key out.")
        return list(dict.fromkeys(map(check, value if isinstance(value, list) else [value])))

    return check_all


_SYSCTL_VALUE = _each(number(-(2**31), 2**63))


@contextmanager
def located(place: str) -> Iterator[None]:
    """Says where any bad input was."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error.cause}", error.remedy, error.detail) from error


def _sysctls(table: Any, start: str = "") -> Definition:
    """TOML makes nested tables of a dotted name that has no quotes."""
    found: Definition = {}
    remedy = 'Write sysctl."net.ipv4.fib_sync_mem" = 65536, or give a list of values.'
    for key, value in typed(dict, remedy)(table).items():
        name = start + key.replace("/", ".")
        if isinstance(value, dict):
            found |= _sysctls(value, f"{name}.")
        elif not re.fullmatch(r"net(\.[\w-]+){2,}", name.lower(), re.ASCII):
            raise InputError(f"{name!r} is not the whole name of a setting under net", remedy)
        else:
            with located(name):
                found[name.lower()] = _SYSCTL_VALUE(value)
    return found


def _variable(value: Any) -> int | str:
    remedy = "Give a whole number, or a word that has no spaces and is no number."
    is_number = type(value) is int and value >= 0
    return value if is_number else matching(r"(?![\d.]+$)[\w.:/,@+-]{1,100}", remedy)(value)  # type: ignore[no-any-return]


def _variables(table: Any) -> Definition:
    remedy = "Write env.RULES = 100, or give a list of values. A name is in capitals."
    found: Definition = {}
    for name, value in typed(dict, remedy)(table).items():
        with located(matching(r"(?!KBENCH_)[A-Z][A-Z0-9_]*", remedy)(name)):
            found[name] = _each(_variable)(value)
    return found


def _option(value: Any) -> str:
    word = matching(r"(?i)\w+(=[ym])?", 'Give names such as "CONFIG_VETH".')(value)
    return f"CONFIG_{word.upper().partition('=')[0].removeprefix('CONFIG_')}"


_CASE_KEYS: dict[str, Check] = {
    **{name: _each(check) for name, check in registry.KEYS.items()},
    "sysctl": _sysctls,
    "env": _variables,
}


def _checked(table: Any, keys: dict[str, Check]) -> Definition:
    """Check a table's keys. Each sysctl and each variable comes out as a key of its own."""
    found: Definition = {}
    for written, value in typed(dict, "Give a table of keys.")(table).items():
        key = written.lower().replace("-", "_")
        if key not in keys:
            raise unknown("key", written, keys)
        if key in found:
            raise InputError(f"{key} is given twice", "Keep one.")
        with located(key):
            found[key] = keys[key](value)
    settings: Definition = found.pop("sysctl", {}) | found.pop("env", {})
    return found | settings


def _cases(value: Any) -> list[Definition]:
    return [_checked(case, _CASE_KEYS) for case in (value if isinstance(value, list) else [value])]


_KEYS: dict[str, Check] = {
    "family": _each(choice(FAMILIES)),
    "routes": _each(TEXT),
    "snapshot": TEXT,
    "generator": choice(GENERATORS),
    "densities": _each(_density),
    "sizes": _each(_size),
    "pattern": _each(TEXT),
    "scan_range": _each(TEXT),
    "function": _each(TEXT),
    "operation": _each(choice([*registry.CALLS, *registry.OPERATIONS])),
    "config": _each(_option),
    "time_limit": number(1, 86_400),
    "samples": number(1, 1_000_000),
    **_CASE_KEYS,
    "case": _cases,
}
_KEYS["brief"] = functools.partial(_checked, keys=dict(_KEYS))


def _definition(found: Definition) -> Definition:
    """Turn the setup keys into `cases`: one for each combination of their values."""
    if brief := found.pop("brief", None):
        found["brief"] = _definition(found | brief)
    keys = [key for key in found if key in _CASE_KEYS or key not in _KEYS]
    shared = {key: found.pop(key) for key in keys}
    sweeps = [shared | case for case in found.pop("case", None) or [{}]]
    if sum(math.prod(map(len, sweep.values())) for sweep in sweeps) > MAX_CASES:
        raise InputError(f"its lists combine into over {MAX_CASES:,} cases", "Shorten some.")
    cases = (
        Params(dict(zip(sweep, values, strict=True)))
        for sweep in sweeps
        for values in itertools.product(*sweep.values())
    )
    return found | {"cases": list(dict.fromkeys(cases))}


def _too_deep() -> InputError:
    return InputError(f"it nests over {MAX_DEPTH} deep, which is the limit", "Write key = value.")


def _require_plain(value: Any, depth: int = 0) -> None:
    """Python can neither walk nor print what passes these limits."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError("it has a number of over 64 bits, which is the limit", "Lower it.")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _require_plain(inner, depth + 1)


def _document(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError("it is over 1 MiB", 'Name route files with routes = "FILE".')
        if _DEEP_KEY.search(text):  # tomllib would take minutes over the longest
            raise _too_deep()
        _require_plain(document := tomllib.loads(text))
        return document
    except OSError as error:
        raise InputError(str(error.strerror), "Check the path.") from error
    except RecursionError as error:
        raise _too_deep() from error
    except ValueError as error:
        remedy = (
            "Write UTF-8, key = value, with text in quotes, true or false for a flag, "
            "/ in a path, and # before a title."
        )
        raise InputError(
            f"it is not TOML: {str(error).partition('; use sys.')[0]}", remedy
        ) from error


def _is_header(key: str, document: dict[str, Any]) -> bool:
    """Return whether a table is a scenario. One may have the name of a key that is a table too."""
    if not isinstance(value := document[key], dict) or key.lower() == "case":
        return False
    if key.lower() == "env" and {SETUP, SCRIPT} & {name.lower() for name in document}:
        return False
    of_a_scenario = any(name.lower() in _KEYS and not name.isupper() for name in value)
    return key.lower() not in ("sysctl", "env") or of_a_scenario


def read(path: Path, name: str = "") -> dict[str, Definition]:
    """Read scenarios by name. A file with no [name] header is one, called `name`."""
    with located(str(path)):
        document = _document(path)
        if not document:
            raise InputError("it holds no scenario", "docs/scenarios.md has an example.")
        headed = {k: v for k, v in document.items() if _is_header(k, document)}
        common = _checked({k: v for k, v in document.items() if k not in headed}, _KEYS)
        if not headed:
            return {name or path.stem: _definition(common)}
        found = {}
        for header, table in headed.items():
            with located(f"[{header}]"):
                found[header] = _definition(common | _checked(table, _KEYS))
        return found
