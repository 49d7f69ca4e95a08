"""Sentences that sum up a run, such as how long a failover takes or which cost grows too fast."""

from collections.abc import Iterator

from kbench.report.wording import captions, figures, router_facts
from kbench.report.wording.figures import listed
from kbench.results import growth, metrics
from kbench.results.rows import Row, by, grouped, pick
from kbench.workloads.failover import FAILOVER
from kbench.workloads.registry import OPERATIONS
from kbench.workloads.table import INSERT


def _where(row: Row, kernels: int, *but: str) -> str:
    """Name a row's scenario, family, table and parameters, and its kernel if there are several."""
    words = [row.scenario, captions.family(row.family), row.table, *captions.settings(row, *but)]
    if kernels > 1:
        words.append(row.kernel)
    return ", ".join(filter(None, words))


def _caveat(row: Row) -> str:
    unsure = row.unit == metrics.SECONDS and not row.interval
    return " These times have no interval: --repeat 3 gives them one." if unsure else ""


def steep(rows: list[Row]) -> Iterator[str]:
    """Yield a sentence for each operation whose cost grows faster than linearly with its size."""
    kernels = len(by(rows, "kernel"))
    for curve in (curve for curve in growth.curves(rows) if curve.is_steep):
        operation, (first, *_, last) = curve.operation, curve.fitted
        functions = last.readings[0][1].functions
        culprit = (
            f" The dearest function is {max(functions, key=functions.__getitem__)}()."
            if functions
            else ""
        )
        yield (
            f"{operation.name} grows faster than linearly, with an exponent of "
            f"{'at least ' if last.over else ''}{curve.exponent:.1f}: {figures.cost(first)} for "
            f"{operation.of_size(growth.size(first))}, and {figures.cost(last)} for "
            f"{growth.size(last):,} ({_where(first, kernels, operation.sized_by)}).{culprit}"
        )


def _costs_differing_in(rows: list[Row], name: str, key: str) -> list[list[Row]]:
    """Return an operation's costs at the largest size, in groups that differ only in `key`."""
    costs = [r for r in rows if r.metric in OPERATIONS[name].costs and key in r.params]
    sets = grouped(
        (row for row in costs if row.is_result),
        lambda r: (r.kernel, r.scenario, r.family, r.table, r.params.without(key)),
    )
    return [max(by(of_set, "routes").items())[1] for of_set in sets.values()]


def _failovers(rows: list[Row], kernels: int) -> Iterator[str]:
    """Yield a sentence that compares the ways to recover from a lost upstream, cheapest first."""
    locks = by(pick(rows, metric="failover_rtnl"), "kernel", "point_key")

    def way(row: Row) -> str:
        held = locks.get((row.kernel, row.point_key), [])
        notes = [f"RTNL held for {figures.cost(lock)}" for lock in held[:1]]
        if row.unit == metrics.SECONDS and row.boots > 1 and not row.over:
            slowest = figures.amount(max(row.values), row.unit)
            notes.insert(0, f"{slowest} in the slowest of {row.boots} boots")
        aside = f" ({'; '.join(notes)})" if notes else ""
        return f"{figures.cost(row)} when {captions.REPAIRS[str(row.params['repair'])]}{aside}"

    for repairs in _costs_differing_in(rows, FAILOVER.name, "repair"):
        first = repairs[0]
        verb = "takes" if first.unit == metrics.SECONDS else "costs the kernel"
        ways = listed([way(row) for row in sorted(repairs, key=lambda row: row.least)])
        yield (
            f"With {first.routes:,} routes ({_where(first, kernels, 'repair')}), recovering from a "
            f"lost upstream {verb} {ways}."
        )


def _listeners(rows: list[Row], kernels: int) -> Iterator[str]:
    """Yield a sentence on how much netlink listeners slow the insertion of routes."""
    for insertions in _costs_differing_in(rows, INSERT.name, "listeners"):
        none, *some = sorted(insertions, key=lambda row: int(row.params["listeners"]))
        if some and not none.params["listeners"]:
            costs = [
                f"{figures.cost(row)} with {row.params['listeners']} "
                f"({figures.percent(row.figure / none.figure - 1)})"
                for row in some
            ]
            yield (
                f"Inserting {none.routes:,} routes ({_where(none, kernels, 'listeners')}) takes "
                f"{figures.cost(none)} with no netlink listener, {listed(costs)}.{_caveat(none)}"
            )


def _scripts(rows: list[Row], kernels: int) -> Iterator[str]:
    """Yield a sentence on how each script's cost grows, unless `steep` already gives one."""
    for curve in growth.curves(rows):
        if curve.operation.runs_programs and curve.exponent is not None and not curve.is_steep:
            where = _where(curve.rows[0], kernels)
            yield f"The script grows with an exponent of {curve.exponent:.1f} ({where})."


def _rtnl_holds(rows: list[Row], kernels: int) -> Iterator[str]:
    """Yield a sentence on the longest hold of the RTNL lock in each scenario of operations."""
    holds = [r for r in pick(rows) if r.metric.endswith(metrics.HOLD) and r.value]
    for (scenario, _), of_scenario in by(holds, "scenario", "kernel").items():
        longest = max(of_scenario, key=lambda row: row.figure)
        if scenario in longest.manifest.operations and (held := longest.readings[0][1].functions):
            yield (
                f"The longest hold of the RTNL lock is {figures.cost(longest)}, by {min(held)}(), "
                f"at {longest.size_words} ({_where(longest, kernels)})."
            )


def _trie_sizes(rows: list[Row]) -> Iterator[str]:
    """Yield a sentence on the IPv4 trie's size if no other memory was measured, as in `live`."""
    for row in pick(rows, metric="trie_size") if not pick(rows, metric="memory") else ():
        yield f"The IPv4 trie takes {captions.mib(row.figure)}, by /proc/net/fib_triestat."


def sentences(rows: list[Row]) -> list[str]:
    """Return what a run has to say in words: of its router, its timed packets and operations."""
    kernels = len(by(rows, "kernel"))
    of_operations = [*_failovers(rows, kernels), *_listeners(rows, kernels), *steep(rows)]
    of_operations += [*_scripts(rows, kernels), *_rtnl_holds(rows, kernels)]
    of_routers = [*router_facts.directions(rows), *router_facts.not_loaded(rows)]
    return [*of_routers, *captions.timed_shares(rows), *of_operations, *_trie_sizes(rows)]
