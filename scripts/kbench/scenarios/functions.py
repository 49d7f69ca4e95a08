"""Choosing lookup functions, among those that an instrument offers."""

from collections.abc import Sequence
from dataclasses import dataclass

from kbench.errors import unknown
from kbench.records import USUAL_LEVELS
from kbench.routes.addresses import Family
from kbench.scenarios.setup import Setup
from kbench.scenarios.sizes import ALL

LEVELS = TABLE, OUTPUT, INPUT = ("table", "output", "input")
CONTROL = "control"


@dataclass(frozen=True)
class Function:
    name: str
    level: str
    family: str = ""  # a control has none

    @property
    def is_the_articles(self) -> bool:
        return self.name in USUAL_LEVELS

    def reaches(self, setup: Setup) -> bool:
        """The output path overwrites iif, by which a packet finds its VRF."""
        return not (setup.in_vrf and self.level == OUTPUT)


def default(
    offered: Sequence[Function], family: Family, setup: Setup, picks_path: bool = False
) -> Function:
    """The articles' own, or else the lowest level above it that can show the scenario."""
    own = sorted(
        (f for f in offered if f.family == family.name), key=lambda f: LEVELS.index(f.level)
    )
    start = next(n for n, function in enumerate(own) if function.is_the_articles)
    return next(
        f for f in own[start:] if f.reaches(setup) and not (picks_path and f.level == TABLE)
    )


def chosen(offered: Sequence[Function], words: Sequence[str], family: Family) -> list[Function]:
    """A word is a function of either family, a level, a control or `all`."""
    known = [*(function.name for function in offered), *LEVELS, ALL]
    found: list[Function] = []
    for word in words:
        if (name := word.lower()) not in known:
            raise unknown("function", word, known)
        found += [f for f in offered if f.family == family.name and name in (f.name, f.level, ALL)]
        found += [f for f in offered if f.level == CONTROL and name == f.name]
    return list(dict.fromkeys(found))
