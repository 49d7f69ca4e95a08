"""The module's lookup functions. They are read from its source, so that no list can go stale."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kbench import paths
from kbench.errors import unknown
from kbench.routes.addresses import FAMILIES, Family
from kbench.routes.setup import Setup
from kbench.routes.sizes import ALL

LEVELS = TABLE, OUTPUT, INPUT = ("table", "output", "input")
CONTROL = "control"

_ARTICLES = {"ipv4": "fib_lookup", "ipv6": "ip6_route_output_flags"}
_DEFINITION = re.compile(r'\.name = "(\w+)",\s*\.level = KB_(\w+)')


@dataclass(frozen=True)
class Function:
    name: str
    level: str

    @property
    def is_the_articles(self) -> bool:
        return self.name in _ARTICLES.values()

    def reaches(self, setup: Setup) -> bool:
        """The output path overwrites iif, by which a packet finds its VRF."""
        return not (setup.in_vrf and self.level == OUTPUT)


def _defined_in(file: str) -> list[Function]:
    found = _DEFINITION.findall((paths.MODULE_SOURCE / f"{file}.c").read_text())
    return [Function(name, level.lower()) for name, level in found]


def default(family: Family, setup: Setup, picks_path: bool = False) -> Function:
    """The articles' own, or else the lowest level above it that can show the scenario."""
    own = sorted(_defined_in(family.name), key=lambda function: LEVELS.index(function.level))
    start = next(n for n, function in enumerate(own) if function.is_the_articles)
    return next(
        f for f in own[start:] if f.reaches(setup) and not (picks_path and f.level == TABLE)
    )


def chosen(words: Sequence[str], family: Family) -> list[Function]:
    """A word is a function of either family, a level, a control or `all`."""
    controls = _defined_in("controls")
    names = [function.name for name in FAMILIES for function in _defined_in(name)]
    known = [*names, *LEVELS, ALL, *(control.name for control in controls)]
    found: list[Function] = []
    for word in words:
        if word.lower() not in known:
            raise unknown("function", word, known)
        found += [f for f in _defined_in(family.name) if word.lower() in (f.name, f.level, ALL)]
        found += [control for control in controls if word.lower() == control.name]
    return list(dict.fromkeys(found))
