"""Scenarios and suites, and the route sets that they stand for."""

import functools
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kbench.errors import InputError, unknown
from kbench.host import paths
from kbench.results.records import Params
from kbench.routes import model
from kbench.routes.addresses import FAMILIES, Family
from kbench.routes.generators import GENERATORS
from kbench.routes.readers.collector import Table
from kbench.routes.routeset import RouteSet
from kbench.scenarios import definitions
from kbench.scenarios.definitions import Definition
from kbench.scenarios.sizes import ALL, SUITE
from kbench.snapshots import bounds
from kbench.snapshots.files import SCENARIO
from kbench.workloads.base import SCRIPT, SETUP
from kbench.workloads.flows import BOTH, DIRECTION, DIRECTIONS
from kbench.workloads.functions import LOOKUP
from kbench.workloads.keys import is_variable
from kbench.workloads.packets import SINGLY
from kbench.workloads.registry import CALLS, KEYS, OPERATIONS
from kbench.workloads.router import WHAT_IF, what_if
from kbench.workloads.table import INSERT

DEFAULT_SEED = 2017
COMPARED_ROUNDS = 10

_SCRIPT_SIZE = 1000
# The full view of the articles' day.
_ARTICLE_SIZE = {"ipv4": 500_000, "ipv6": 40_000}


@dataclass(frozen=True)
class Scenario:
    """One family's half of a definition."""

    name: str
    family: Family
    cases: list[Params]
    file: Path | None = None  # a user's
    home: Path | None = None  # the folder of the snapshot that brought that file
    routes: list[str] = field(default_factory=list)
    snapshot: str = ""
    generator: str = ""
    densities: list[float] = field(default_factory=list)
    sizes: list[int | str] = field(default_factory=lambda: [ALL])
    pattern: list[str] = field(default_factory=list)
    scan_range: list[str] = field(default_factory=list)
    function: list[str] = field(default_factory=list)
    operation: list[str] = field(default_factory=list)
    config: list[str] = field(default_factory=list)  # the kernel's options that it needs
    samples: int = 0
    time_limit: int = 60  # seconds

    @property
    def article_size(self) -> int:
        return _ARTICLE_SIZE[self.family.name]

    @property
    def is_users(self) -> bool:
        return self.file is not None and self.file.parent != paths.ROUTES

    @property
    def about(self) -> list[str]:
        """Return the operations that the scenario was written for, besides the lookup."""
        keys = {key for case in self.cases for key, value in case.items() if value}
        asked = [op.name for op in OPERATIONS.values() if op.key in keys]
        return self.operation or asked

    def beside(self, name: str) -> Path:
        """Resolve a path in a scenario's file, which is relative to that file's folder."""
        path = (self.file.parent if self.file else paths.ROUTES) / paths.typed(name)
        return bounds.inside(self.home, path) if self.home else path

    def script_path(self, name: str) -> Path:
        """Resolve a script's path. A snapshot's come from the command line, so may lie anywhere."""
        if self.home and not bounds.passes_through(self.home, Path(name)):
            return Path(name)
        return self.beside(name)


@dataclass(frozen=True)
class Given:
    """What the command line adds to a scenario."""

    scripts: dict[str, str] = field(default_factory=dict)  # absolute paths, by their keys
    about_routes: bool = False  # it names a table, a function or a pattern
    what_ifs: tuple[str, ...] = ()


_NOTHING = Given()


@functools.cache
def built_in() -> dict[str, Definition]:
    return definitions.read(paths.ROUTES / "scenarios.toml")


def route_sets() -> list[str]:
    """Return the scenarios that are a route set and nothing more."""
    return [name for name, found in built_in().items() if found.get("sizes") == [SUITE]]


@dataclass(frozen=True)
class Suite:
    name: str
    sizes: list[int | str]
    pattern: str
    scenarios: list[str] = field(default_factory=route_sets)
    whole: bool = False
    densities: list[float] = field(default_factory=list)
    counted: dict[str, int] = field(default_factory=dict)
    largest: dict[str, int] = field(default_factory=dict)
    samples: int = 100_000
    destinations: int | None = None
    rounds: int = 1
    compared_rounds: int = COMPARED_ROUNDS
    no_default: bool = False


@functools.cache
def entries(kind: str) -> dict[str, Any]:
    return tomllib.loads((paths.ROUTES / f"{kind}s.toml").read_text())


def entry(kind: str, name: str) -> dict[str, Any]:
    if name.lower() not in entries(kind):
        raise unknown(kind, name, entries(kind))
    return dict(entries(kind)[name.lower()])


def suite(name: str) -> Suite:
    return Suite(name.lower(), **entry("suite", name))


def _require_sound(of: Scenario) -> None:
    if of.snapshot and (
        of.routes or of.generator or set(of.operation) - {*CALLS, SCRIPT, INSERT.name}
    ):
        cause = "a snapshot brings its own routes, and has no operations but their insertion"
        raise InputError(cause, "Drop routes, generator and operation.")
    if of.generator and (of.routes or GENERATORS[of.generator].family is not of.family):
        family = GENERATORS[of.generator].family.name
        cause = f"{of.generator} makes its own routes, of {family} alone"
        raise InputError(cause, f'Give family = "{family}", and no routes.')
    if of.densities and not (of.generator and GENERATORS[of.generator].has_density):
        raise InputError("these routes have no density", "Leave densities out.")
    for name in of.operation:
        key = OPERATIONS[name].key if name in OPERATIONS else ""
        if key and not any(case.get(key) for case in of.cases):
            raise InputError(f"the operation {name} needs the key {key}", "Add it.")
    if not of.scan_range:
        return
    try:
        low, high = (of.family.parse(address).tobytes() for address in of.scan_range)
    except (OSError, ValueError) as error:
        cause = f"scan_range is not two {of.family.title} addresses"
        raise InputError(cause, "Give [first, end], and their family alone.") from error
    if low >= high:
        raise InputError("scan_range ends before it starts", "Give [first, end], in that order.")


def _is_script_alone(fields: Definition) -> bool:
    """Return whether a scenario has a script in each case, and says nothing of a table."""
    script_keys = {"cases", "family", "sizes", "config", "time_limit", "operation", "brief"}
    return (
        fields.get("operation", [SCRIPT]) == [SCRIPT]
        and fields.keys() <= script_keys
        and all(
            SCRIPT in case and all(k in (SETUP, SCRIPT) or k not in KEYS for k in case)
            for case in fields["cases"]
        )
    )


def _with_scripts(fields: Definition, given: Given) -> Definition:
    """Add the scripts of the command line, and say whether a script's lab loads routes."""
    fields = fields | {
        "cases": list({Params(case, **given.scripts): 0 for case in fields["cases"]})
    }
    if _is_script_alone(fields) and not given.about_routes:
        return {"family": ["ipv4"], "sizes": [_SCRIPT_SIZE]} | fields | {"operation": [SCRIPT]}
    if any(SCRIPT in case for case in fields["cases"]):
        named = fields.get("operation", [LOOKUP])
        return fields | {"operation": list(dict.fromkeys([*named, SCRIPT, INSERT.name]))}
    return fields


def _with_what_ifs(fields: Definition, given: Given) -> Definition:
    """Put the router as it is in front of its what-ifs, each of which changes one thing."""
    cases: list[Params] = fields["cases"]
    if "snapshot" not in fields:
        if given.what_ifs or any(WHAT_IF in case for case in cases):
            raise InputError("a what-if changes a snapshot, and there is none", "Name its folder.")
        return fields
    plain = [case.without(WHAT_IF) for case in cases]
    typed = [Params(case, what_if=what_if(word)) for word in given.what_ifs for case in plain]
    return fields | {"cases": list(dict.fromkeys(plain + (typed or cases)))}


def _with_directions(fields: Definition) -> Definition:
    """Give each case of a snapshot one direction. One that names none is measured in both."""
    cases: list[Params] = fields["cases"]
    if "snapshot" not in fields:
        if any(DIRECTION in case for case in cases):
            raise InputError("only a snapshot has directions", f"Drop {DIRECTION}, or name one.")
        return fields
    directed = (
        Params(case, direction=direction)
        for case in cases
        for direction in DIRECTIONS
        if case.get(DIRECTION, BOTH) in (direction, BOTH)
    )
    return fields | {"cases": list(dict.fromkeys(directed))}


def _require_no_code(definition: Definition, given: Given) -> None:
    """Refuse a snapshot's scenario that would choose what runs. BASH_ENV, for one, would."""
    cases = [*definition["cases"], *definition.get("brief", definition)["cases"]]
    for key, value in (pair for case in cases for pair in case.items()):
        if key in (SETUP, SCRIPT) and key not in given.scripts:
            raise InputError(
                f"a snapshot runs no script unless the command line names it, and its {key} is "
                f"{value!r}",
                f"Read that script. If you trust it, give its path to --{key}; or drop the key.",
            )
        if is_variable(key):
            raise InputError(
                f"a snapshot may set no variable for a script, and this one sets {key}",
                "Drop env, or set it in a scenario of your own, outside the snapshot's folder.",
            )


def _halves(
    name: str,
    definition: Definition,
    brief: bool,
    file: Path | None,
    given: Given,
    home: Path | None = None,
) -> list[Scenario]:
    if home:
        with definitions.located(str(file)):
            _require_no_code(definition, given)
    fields = _with_scripts(definition.get("brief", definition) if brief else definition, given)
    fields = _with_directions(_with_what_ifs(fields, given))
    fields.pop("brief", None)
    maker = GENERATORS.get(fields.get("generator", ""))
    families = fields.pop("family", [maker.family.name] if maker else FAMILIES)
    halves = [
        Scenario(name, FAMILIES[family], file=file, home=home, **fields) for family in families
    ]
    with definitions.located(str(file or name)):
        for half in halves:
            _require_sound(half)
    return halves


def named(word: str, brief: bool = False, given: Given = _NOTHING) -> list[Scenario]:
    """Return a built-in scenario, or those of a TOML file or a snapshot: one for each family."""
    is_folder = word.lower() not in built_in() and Path(word).is_dir()
    if is_folder or word.lower().endswith(".toml"):
        file = Path(word, SCENARIO) if is_folder else Path(word)
        if is_folder:
            bounds.require_readable(Path(word))
        if home := Path(word) if is_folder else bounds.folder_around(file):
            bounds.inside(home, file)
        stem = file.parent.resolve().name if file.name == SCENARIO else file.stem
        return [
            half
            for name, keys in definitions.read(file, stem).items()
            for half in _halves(name, keys, brief, file, given, home)
        ]
    if word.lower() not in built_in():
        raise unknown("scenario", word, built_in())
    return _halves(word.lower(), built_in()[word.lower()], brief, None, given)


def of_scripts(given: Given) -> list[Scenario]:
    """Return the scenario of scripts that came with none. A set-up alone is for packets."""
    fields: Definition = {"cases": [Params()]}
    if SCRIPT not in given.scripts:
        fields |= {"sizes": [_SCRIPT_SIZE], "function": [SINGLY]}
    return _halves(min(given.scripts), fields, False, Path(), given)


def grown(table: Table, of: Scenario, size: int, seed: int) -> Table:
    """Fill a table of fewer than `size` routes from the model, and say so in its name."""
    of_family = table.routes[of.family.name]
    if size <= len(of_family):
        return table
    modelled = model.table(of.family, size, seed, of.article_size)
    new = modelled[np.isin(modelled.keys(), of_family.keys(), invert=True)]
    routes = (of_family + new.excerpt(size - len(of_family), seed)).distinct()
    return replace(
        table, name=f"{table.name}+grown", routes=table.routes | {of.family.name: routes}
    )


def whole_size(of: Scenario) -> int:
    """Return the size that `all` means for a synthetic set."""
    return of.article_size if of.generator else model.whole_size(of.family)


def synthetic(of: Scenario, size: int, seed: int, density: float | None = None) -> RouteSet:
    """Return a synthetic route set, in address order."""
    if not of.generator:
        return model.table(of.family, size, seed, of.article_size)
    maker = GENERATORS[of.generator]
    params = {"density": density or (of.densities or [1])[0]} if maker.has_density else {}
    maker.require_room(size, params.get("density", 1))
    return maker.make(size, (seed, of.name), **params).distinct()
