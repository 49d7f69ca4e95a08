"""The three parts of a lookup's time, and which a call stack belongs to."""

import re
from collections.abc import Mapping, Sequence

LOOP = "timed loop"  # the outermost frame, which holds whatever was inlined into it
NAMES = {"walk": "Table walk", "rules": "Rules", "rest": "The rest"}

# Each also claims whatever it calls that is not named here. fib6_rule_lookup() is none of
# the rules: it runs without any. gcc gives some leaves no frame, which hides their caller:
# so fib_lookup_good_nhc() must be named.
_OWNERS = {
    "walk": re.compile(r"fib6?_table_lookup|fib6_node_lookup|fib_lookup_good_nhc"),
    "rules": re.compile(r"__fib_lookup|fib_rules_lookup|(__)?fib[46]?_rule_(action|match|supp)"),
    "rest": re.compile(r"ip6_pol_route"),
}


def of(frames: Sequence[str]) -> str:
    """Return the part that owns a stack's innermost owned frame. Frames are outermost first."""
    owners = (part for f in reversed(frames) for part, names in _OWNERS.items() if names.match(f))
    return next(owners, "rest")


def percents(stacks: Mapping[str, float]) -> dict[str, float]:
    """Return each part's share. `stacks` counts samples by frames, which `;` joins."""
    found = dict.fromkeys(NAMES, 0.0)
    for stack, samples in stacks.items():
        found[of(stack.split(";"))] += 100 * samples / sum(stacks.values())
    return found
