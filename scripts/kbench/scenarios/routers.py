"""The routers of a scenario that names a snapshot, and what a run stores of them."""

import functools
from collections import Counter

from kbench.errors import InputError
from kbench.network import inventory
from kbench.results.records import Params, RouterFacts
from kbench.routes.readers.collector import Table
from kbench.scenarios.catalogue import Scenario
from kbench.snapshots import router, snapshot
from kbench.snapshots.router import LOSE, Router
from kbench.workloads.router import WHAT_IF


def _holds(saved: Router) -> str:
    counts, used = Counter[tuple[int, int, bool]](), set()
    for shape, count in saved.routes.counted_shapes():
        counts[shape.table, shape.type, len(saved.paths_of(shape)) > 1] += count
        used.add(shape.next_hop)
    rules = len(saved.snapshot.rules[saved.family.name])
    return inventory.sentence(saved.family, counts, rules, len(used - {0}))


class Routers:
    """Each snapshot is read once."""

    def __init__(self) -> None:
        self._read = functools.cache(snapshot.read)
        self._saved: dict[str, dict[str, Router]] = {}  # by scenario, and by family

    def saved(self, of: Scenario) -> Router | None:
        """Return the router as it was saved, or None if it forwards nothing of the family."""
        entrances = {str(case.get("iif", "")) for case in of.cases}
        if len(entrances) > 1:
            raise InputError("a snapshot's scenario has one iif", "Write a scenario for each.")
        lost = {str(case.get(WHAT_IF, "")).removeprefix(LOSE) for case in of.cases}
        found = router.of(self._read(of.beside(of.snapshot)), of.family, entrances.pop(), lost=lost)
        if not found:
            return None
        self._saved.setdefault(of.name, {})[of.family.name] = found
        return found

    def at_point(self, of: Scenario, case: Params, table: Table, size: int, seed: int) -> Router:
        saved = self._saved[of.name][of.family.name]
        sized = saved.resized(table.routes[of.family.name].excerpt(size, seed), seed)
        return sized.what_if(str(case[WHAT_IF])) if WHAT_IF in case else sized

    def facts(self) -> dict[str, RouterFacts]:
        found = {}
        for name, families in self._saved.items():
            saved = next(iter(families.values())).snapshot
            found[name] = RouterFacts(
                digest=saved.digest,
                release=saved.about.get("kernel", ""),
                cpu=saved.about.get("cpu", ""),
                holds=list(map(_holds, families.values())),
                has_firewall=bool(saved.firewall),
                entrances={
                    family: of_family.entrance.name for family, of_family in families.items()
                },
                left_out=saved.left_out,
            )
        return found


def table(saved: Router) -> Table:
    return Table(saved.snapshot.name, "snapshot", routes={saved.family.name: saved.prefixes})
