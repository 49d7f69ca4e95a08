"""The order of Linux's releases."""

import re


def version_order(release: str) -> tuple[list[int], float]:
    """5.9 before 5.10, and a release candidate before its release."""
    candidate = re.search(r"[-~]rc(\d+)", release)
    numbers = re.findall(r"\d+", re.split(r"[-~+]", release)[0])
    return [*map(int, numbers), 0, 0][:3], int(candidate[1]) if candidate else float("inf")
