"""Fit the Internet model to a real table.

python -m kbench.routes.fit TABLE 'where it came from' > routes/internet-model.json
"""

import json
import re
import sys
from collections import Counter
from typing import Any

import numpy as np

from kbench.routes import addresses, model
from kbench.routes.readers import read
from kbench.routes.routeset import RouteSet


def _level(routes: RouteSet, depth: int) -> dict[str, Any]:
    """Count the outcomes at one depth. `routes` are sorted, and no shorter than it."""
    nodes = addresses.keys(routes.addresses & routes.family.masks[depth])
    starts = np.flatnonzero(np.r_[True, nodes[1:] != nodes[:-1]])
    counts = np.diff(np.r_[starts, len(nodes)])
    is_prefix = routes.lengths[starts] == depth
    right_bit = model.right_bit(routes.family, depth)
    right = np.add.reduceat((routes.addresses & right_bit).any(axis=1).astype(int), starts)
    rest = counts - is_prefix
    left = rest - right
    between = 2 + np.searchsorted(model.EDGES, left / np.maximum(rest, 1), "right")
    share = np.select([left == 0, left == right, right == 0], [0, 1, 2], between)
    outcomes = np.where(is_prefix, len(model.SHARES), 0) + share
    classes = model.size_class(counts)
    return {
        "most": int(counts.max()),
        "classes": {
            str(size): dict(sorted(Counter(outcomes[classes == size].tolist()).items()))
            for size in np.unique(classes)
        },
    }


def fit(routes: RouteSet) -> dict[str, Any]:
    depths = range(int(routes.lengths.max()) + 1)
    levels = [_level(routes[routes.lengths >= depth], depth) for depth in depths]
    return {"prefixes": len(routes), "levels": levels}


def main(path: str, credit: str) -> None:
    fitted = {name: fit(routes) for name, routes in read.table(path).routes.items() if len(routes)}
    text = json.dumps({"fitted_to": credit, **fitted}, separators=(",", ":"))
    print(re.sub(r'(?=\{"most"|"ipv[46]")', "\n", text))


if __name__ == "__main__":
    main(*sys.argv[1:])
