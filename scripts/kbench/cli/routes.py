"""The command `kbench routes`, which describes, lists, downloads and injects routing tables."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from kbench import ui
from kbench.cli import options
from kbench.errors import InputError, LabError
from kbench.host import packages, paths
from kbench.routes.addresses import FAMILIES
from kbench.routes.readers import read
from kbench.routes.routeset import RouteSet
from kbench.scenarios import catalogue, sizes

_PLAIN_LIST = re.compile(rb"[0-9a-f.:/\n]*")  # as `export` writes it
_File = Annotated[str, Argument(metavar="FILE", help="A routing table. - means standard input.")]
_Source = Annotated[str, Argument(metavar="FILE|SCENARIO")]
_Size = Annotated[
    str,
    Option(
        "--size",
        metavar="N",
        help="How many routes to take in each family.",
    ),
]
_Density = Annotated[
    str,
    Option(
        "--density",
        metavar="D",
        help="How tightly the routes of ipv4-32 or ipv6-48 are packed. The default is 1.",
        show_default=False,
    ),
]


def _sets(source: str, size: str, density: str, seed: int) -> list[RouteSet]:
    count = None if size.lower() == sizes.ALL else sizes.parse_size(size)
    if source.lower() in catalogue.built_in():
        halves = catalogue.named(source)
        name, densities = halves[0].name, halves[0].densities
        chosen = sizes.parse_density(density, name, densities) if density else None
        ui.say(f"{name}{density and ' at density '}{density}: synthetic routes")
        return [
            catalogue.synthetic(scenario, count or catalogue.whole_size(scenario), seed, chosen)
            for scenario in halves
        ]
    if density:
        raise InputError("a file has no density", "Leave out --density.")
    sets = [routes for routes in read.table(source).routes.values() if len(routes)]
    if count and count > (most := max(map(len, sets))):
        raise InputError(f"{source} has at most {most:,} routes in a family", "Lower --size.")
    for routes in sets:
        if count and count > len(routes):
            ui.warn(f"{source} has only {len(routes):,} {routes.family.title} routes")
    return [routes.excerpt(min(count or len(routes), len(routes)), seed) for routes in sets]


def info(
    file: _File, as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False
) -> None:
    """Say what a routing table holds, and what was skipped in it."""
    table = read.table(file)
    lengths = {
        name: {str(n): int(count) for n, count in enumerate(np.bincount(routes.lengths)) if count}
        for name, routes in table.routes.items()
    }
    facts: dict[str, Any] = {
        "format": table.format,
        **{name: len(routes) for name, routes in table.routes.items()},
        "duplicates": table.duplicates,
        "host_bits_masked": table.host_bits_masked,
        "lengths": lengths,
        "skipped": table.skipped,
        "tables": list(table.tables),
        "warnings": table.warnings,
        "origin": table.origin or None,
    }
    if as_json:
        print(json.dumps(facts))
        return
    lines = [f"Format: {table.format}"]
    if table.origin:
        lines.append(f"Origin: {table.origin}")
    for name, family in FAMILIES.items():
        lines.append(f"{family.title} prefixes: {facts[name]:,}")
        cells = [f"{'/' + length:>6} {count:<9,}" for length, count in lengths[name].items()]
        lines += ["".join(cells[i : i + 5]).rstrip() for i in range(0, len(cells), 5)]
    lines.append(f"Duplicates merged: {table.duplicates:,}")
    lines.append(f"Host bits masked: {table.host_bits_masked:,}")
    lines += [f"Skipped: {count:,} {reason}" for reason, count in table.skipped.items()]
    print(ui.printable("\n".join(lines)))


def list_(
    source: _Source,
    size: _Size = sizes.ALL,
    density: _Density = "",
    seed: options.Seed = options.SEED,
) -> None:
    """Print a table or a scenario's routes, one prefix a line."""
    for routes in _sets(source, size, density, seed):
        sys.stdout.writelines(routes.text())


def export(
    folder: Annotated[Path, Argument(metavar="DIR")],
    size: _Size = sizes.ALL,
    seed: options.Seed = options.SEED,
) -> None:
    """Write the five route sets, at every density, as plain lists in DIR."""
    for name in catalogue.route_sets():
        for density in [f"{d:g}" for d in catalogue.named(name)[0].densities] or [""]:
            (routes,) = _sets(name, size, density, seed)
            target = folder / f"{name}{density and '-density-'}{density}-synthetic.txt"
            paths.require_own(target, _PLAIN_LIST.fullmatch)
            with paths.staged(target) as partial, partial.open("w") as file:
                file.writelines(routes.text())
            print(target)


def inject(
    source: _Source,
    netns: Annotated[
        str,
        Option(
            metavar="NAME", help="kbench makes this namespace if need be, and leaves it in place."
        ),
    ],
    size: _Size = sizes.ALL,
    density: _Density = "",
    seed: options.Seed = options.SEED,
) -> None:
    """Put a table or a scenario's routes into a named network namespace."""
    if reason := packages.unsupported():
        raise LabError(reason, packages.ELSEWHERE)
    from kbench.network import inject

    sets = _sets(source, size, density, seed)
    inject.inject(sets, netns)
    counts = " and ".join(f"{len(routes):,} {routes.family.title}" for routes in sets)
    ui.say(f"{counts} routes are in {netns}. To remove them: ip netns delete {netns}")


def fetch(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="The archive, which is ris or routeviews. You can add :COLLECTOR, and "
            "@YYYY-MM-DD[THH:MM] in UTC.",
        ),
    ],
) -> None:
    """Download a real table into the cache, and print its path."""
    from kbench.routes.readers import fetch

    print(fetch.fetch(source))
