"""The checks of a scenario's values. Each returns the value as it is stored, or raises."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from kbench.errors import InputError, unknown

Check = Callable[[Any], Any]
ALL = "all"


def number(least: int, most: int, *words: str) -> Check:
    def check(value: Any) -> Any:
        if isinstance(value, str) and value.lower() in words:
            return value.lower()
        if type(value) is not int or not least <= value <= most:
            allowed = [
                f"a whole number from {least} to {most:_}, with no quotes",
                *map(repr, words),
            ]
            raise InputError(f"{value!r} is not allowed", f"Give {' or '.join(allowed)}.")
        return value

    return check


def choice(known: Iterable[str]) -> Check:
    def check(value: Any) -> str:
        if str(value).lower() not in known:
            raise unknown("value", value, known)
        return str(value).lower()

    return check


def typed(kind: type, remedy: str) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, kind) or "\0" in str(value):
            raise InputError(f"{value!r} is not allowed", remedy)
        return value

    return check


def matching(pattern: str, remedy: str) -> Check:
    def check(value: Any) -> Any:
        if not (isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII)):
            raise InputError(f"{value!r} is not allowed", remedy)
        return value

    return check


def is_variable(key: str) -> bool:
    """Return whether a key of a case is one of `env`, which scripts get. No other has capitals."""
    return key[0].isupper()


FLAG = typed(bool, "Give true or false, with no quotes.")
TEXT = typed(str, "Give text in quotes.")
