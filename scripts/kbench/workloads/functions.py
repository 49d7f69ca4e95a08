"""Choosing lookup functions, among those that an instrument offers."""

from collections.abc import Sequence
from dataclasses import dataclass

from kbench.errors import unknown
from kbench.results.records import USUAL_LEVELS
from kbench.routes.addresses import Family
from kbench.scenarios.setup import Setup
from kbench.scenarios.sizes import ALL

LEVELS = TABLE, OUTPUT, INPUT = ("table", "output", "input")
PACKET, BPF, CONTROL = "packet", "bpf", "control"


@dataclass(frozen=True)
class Function:
    name: str
    level: str
    family: str = ""  # a control has none

    @property
    def is_the_articles(self) -> bool:
        return self.name in USUAL_LEVELS

    @property
    def forwards(self) -> bool:
        """Whether it is asked about a packet that came in by a link."""
        return self.level in (INPUT, PACKET, BPF)

    def obstacle(self, setup: Setup) -> tuple[str, str] | None:
        """Why it cannot measure this, and the remedy."""
        if setup.in_vrf and self.level == OUTPUT:
            return "the output path cannot enter a VRF by iif", "Use --function input."
        if self.level == PACKET and setup.churn is not None:
            return "under churn, packets would be dropped", "Use --function input."
        if self.level == BPF and (setup.readers or setup.churn is not None):
            return f"{self.name}() is timed on one CPU", "Use --function input."
        return None

    def reaches(self, setup: Setup) -> bool:
        return not self.obstacle(setup)


def default(
    offered: Sequence[Function], family: Family, setup: Setup, picks_path: bool = False
) -> Function:
    """The articles' own, or else the lowest level above it that can show the scenario."""
    own = sorted(
        (f for f in offered if f.family == family.name and f.level in LEVELS),
        key=lambda f: LEVELS.index(f.level),
    )
    start = next(n for n, function in enumerate(own) if function.is_the_articles)
    return next(
        f for f in own[start:] if f.reaches(setup) and not (picks_path and f.level == TABLE)
    )


def chosen(offered: Sequence[Function], words: Sequence[str], family: Family) -> list[Function]:
    """A word is a function of either family, a level, a control, or `all` for LEVELS."""
    known = [*(function.name for function in offered), *LEVELS, PACKET, BPF, ALL]
    found: list[Function] = []
    for word in words:
        if (name := word.lower()) not in known:
            raise unknown("function", word, known)
        own = (f for f in offered if f.family == family.name)
        found += [f for f in own if name in (f.name, f.level, ALL * (f.level in LEVELS))]
        found += [f for f in offered if f.level == CONTROL and name == f.name]
    return list(dict.fromkeys(found))
