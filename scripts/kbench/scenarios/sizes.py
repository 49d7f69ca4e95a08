"""Sizes and densities as users type them."""

import re
from collections.abc import Sequence

from kbench.errors import InputError
from kbench.routes.routeset import MAX_ROUTES
from kbench.workloads import keys

ALL = keys.ALL
SUITE = "suite"  # in a scenario: the suite's sizes


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([1-9][0-9_]{0,11})([km]?)", text.strip().lower())
    if not found:
        remedy = "Give whole numbers with no thousands separator, such as 1000,50k,2M, or all."
        raise InputError(f"{text!r} is not a number of routes", remedy)
    size = int(found[1].replace("_", "")) * {"": 1, "k": 1000, "m": 1_000_000}[found[2]]
    if size > MAX_ROUTES:
        raise InputError(f"{size:,} routes are past the limit", f"Ask for {MAX_ROUTES:,} or fewer.")
    return size


def parse_share(text: str, whole: int) -> int:
    """Parse a percentage of a whole table."""
    if not re.fullmatch(r"\d{1,6}(\.\d+)? ?%", text, re.ASCII):
        raise InputError(f"{text!r} is not a share of the table", "Write 130%, or 50%.")
    return parse_size(str(max(round(whole * float(text[:-1]) / 100), 1)))


def parse_density(text: str, scenario: str, densities: Sequence[float]) -> float:
    found = float(text) if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-\d+)?", text, re.I) else None
    if found not in densities:
        known = ", ".join(f"{density:g}" for density in densities)
        raise InputError(f"{scenario} has no density {text!r}", f"It has {known or 'none'}.")
    return densities[densities.index(found)]
