"""The kernel functions whose calls can be measured, and the module's controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kbench.errors import InputError, unknown
from kbench.protocol import Settings
from kbench.routes.addresses import Family
from kbench.workloads.keys import ALL

LEVELS = TABLE, OUTPUT, INPUT = ("table", "output", "input")
LOOKUP, CONTROL = "lookup", "control"
# The functions that the 2017 articles time, which are the defaults, and their levels.
USUAL_LEVELS = {"fib_lookup": TABLE, "ip6_route_output_flags": OUTPUT}

Case = Mapping[str, bool | int | float | str]  # the keys that a scenario sets for one point


@dataclass(frozen=True)
class Function:
    """One of the module's lookups or controls. packets.py, sockets.py and bpf.py have others."""

    name: str
    level: str
    family: str = ""  # a control has none
    is_local: bool = False  # its one destination is the lab itself, whatever the pattern

    metric = LOOKUP
    needs = ""  # a feature of the kernel
    link_kind = ""  # that the lab's links must be of
    finds_neighbour = answers_by_mac = False
    marked = True  # whether the QEMU plugin sees its batches

    @property
    def is_control(self) -> bool:
        return self.level == CONTROL

    @property
    def forwards(self) -> bool:
        """Return whether the function is asked about a packet that came in by a link."""
        return self.level not in (TABLE, OUTPUT, CONTROL)

    def obstacle(self, case: Case) -> InputError | None:
        """Return why it cannot measure this case."""
        if case.get("in_vrf") and self.level == OUTPUT:
            return InputError("the output path cannot enter a VRF by iif", "Use --function input.")
        return None

    def sampled(self, settings: Settings) -> Settings:
        """Return the module's settings for it, given those for a lookup."""
        return settings


LOOKUPS = (
    Function("fib_lookup", TABLE, "ipv4"),
    Function("ip_route_output_flow", OUTPUT, "ipv4"),
    Function("ip_route_input_noref", INPUT, "ipv4"),
    Function("fib6_lookup", TABLE, "ipv6"),
    Function("ip6_route_output_flags", OUTPUT, "ipv6"),
    Function("ip6_route_input_lookup", INPUT, "ipv6"),
)
CONTROLS = (
    *(Function(name, CONTROL) for name in ("chain_256", "chain_512", "locks_16")),
    *(Function(name, CONTROL) for name in ("chase_16k", "chase_256k", "chase_16m")),
    *(Function(name, CONTROL) for name in ("shared_line", "own_line", "loop_8", "loop_64")),
    *(Function(name, CONTROL) for name in ("fences_16", "divisions_16", "indirect_16")),
)


def default(family: Family, case: Case, picks_path: bool = False) -> Function:
    """Return the articles' function, or else the lowest level above it that can show the case."""
    lookups = [function for function in LOOKUPS if function.family == family.name]
    start = next(n for n, function in enumerate(lookups) if function.name in USUAL_LEVELS)
    return next(
        f for f in lookups[start:] if not f.obstacle(case) and not (picks_path and f.level == TABLE)
    )


def chosen(offered: Sequence[Function], words: Sequence[str], family: Family) -> list[Function]:
    """Resolve words that name a function, a level or a control. `all` means LEVELS."""
    levels = {function.level: 0 for function in offered if not function.is_control}
    known = [*(function.name for function in offered), *levels, ALL]
    found: list[Function] = []
    for word in words:
        if (name := word.lower()) not in known:
            raise unknown("function", word, known)
        of_family = (f for f in offered if f.family == family.name)
        wanted = LEVELS if name == ALL else (name,)
        found += [f for f in of_family if f.name == name or f.level in wanted]
        found += [f for f in offered if f.is_control and name == f.name]
    return list(dict.fromkeys(found))
