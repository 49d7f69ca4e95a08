"""What a workload declares, and what it is told of a point and of a lab."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from kbench.errors import InputError
from kbench.network.setup import Setup
from kbench.protocol import Readings, Step
from kbench.routes import lpm
from kbench.routes.addresses import Bytes, Family
from kbench.routes.patterns import Pattern
from kbench.routes.routeset import RouteSet
from kbench.snapshots.router import Router
from kbench.workloads import steps
from kbench.workloads.answers import Expected
from kbench.workloads.functions import Case, Function
from kbench.workloads.keys import Check

ROUTES = "routes"
SETUP, SCRIPT = "setup", "script"  # the keys that name scripts
ROUTE_BYTES = 1500  # generous, for a route with its dst and its message
PROGRAMS_BYTES, FLOW_BYTES = 256 << 20, 400  # for a lab that runs programs, and for a tracked flow

_TEXTS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Operation:
    """A piece of work that gets its own metrics, graph, fit and verdict."""

    name: str
    description: str  # what follows "to"
    noun: str = ROUTES  # what its size is a number of
    key: str = ""  # the scenario's key that asks for it; with none, `operation` must name it
    sized_by: str = ROUTES  # or that key
    limited: bool = True  # whether the lab is ended when it passes the time limit
    usual: bool = False  # every point that has routes has it
    runs_programs: bool = False  # so that only the kernel's networking is its work
    waits: bool = False  # for the kernel's timers, so that its wall time says nothing

    @property
    def costs(self) -> tuple[str, str]:
        """Return the operation's metric on a timed engine, and on one that counts."""
        return self.name, f"{self.name}_instructions"

    def of_size(self, size: int) -> str:
        return f"size {size:,}" if self.runs_programs else f"{size:,} {self.noun}"

    def step(
        self,
        measured: Step,
        before: Iterable[Step] = (),
        after: Iterable[Step] = (),
        essential: bool = False,
        watch_rtnl: bool = False,
    ) -> Step:
        """Return the step that measures it. An `essential` one is done even for no figure."""
        how = {"limited": self.limited, "essential": essential, "watch_rtnl": watch_rtnl}
        around = {"before": list(before), "after": list(after)}
        return steps.step("operation", name=self.name, measured=measured, **around, **how)


@dataclass(frozen=True)
class Script:
    """One of the user's scripts, as it was when the run was planned."""

    path: Path
    text: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """All that a workload is told of a point."""

    family: Family
    case: Case
    size: int = 1
    named: Sequence[str] = ()  # by the scenario's key `operation`
    functions: Sequence[Function] = ()
    patterns: Sequence[Pattern] = ()
    samples: int = 0
    cpus: int = 1  # of the lab
    settings: dict[str, int] = field(default_factory=dict)  # the module's, over all others
    most_destinations: int | None = None  # unless it has more routes, or a scan or a trace
    extra_lookups: int = 0  # that a counted lab makes, only to catch a fault that is rare
    only_lookups: bool = False  # the lab then reads no memory, and skips the usual operations
    scripts: Mapping[str, Script] = field(default_factory=dict)  # by the key that names each
    time_limit: int = 60  # seconds
    is_of_snapshot: bool = False
    router: Router | None = None  # of that snapshot, once the point has its size

    @cached_property
    def setup(self) -> Setup:
        return Setup.of(self.case)

    @property
    def loads_routes(self) -> bool:
        """Return False if the point is about a script alone, whose size is then no table's."""
        return [*self.named] != [SCRIPT]

    def number(self, key: str, default: int = 0) -> int:
        return int(self.case.get(key, default))

    @property
    def sent(self) -> int:
        """Return how many netlink messages put the route set into one table."""
        return self.size * max(self.setup.sources, 1)

    @property
    def messages(self) -> int:
        """Return how many netlink messages put the routes into all the tables."""
        setup = self.setup
        prefixes = self.size + len(setup.other_tables) * min(setup.vrf_routes, self.size)
        return prefixes * max(setup.sources, 1)

    @property
    def entries(self) -> int:
        """Return how many routes the kernel will hold, in all its tables."""
        return self.messages * self.setup.entries_per_message(self.family.name)


@dataclass(eq=False, kw_only=True)
class Inputs:
    """The folder of a job's files, and what kind of lab they are for."""

    folder: Path
    seed: int
    make_routes: Callable[[], RouteSet]
    timed: bool
    real_time: bool  # False on a machine that is itself emulated
    sliced: bool  # the lookups take turns with others
    cache_bytes: int  # of the machine's largest cache, or 0 if it does not say
    has_module: bool
    link_kind: str
    sealed: bool = False  # the lab has none of this machine's files, but kbench's own scripts
    expected: dict[str, Expected] = field(default_factory=dict)  # by the file of destinations

    @cached_property
    def routes(self) -> RouteSet:
        return self.make_routes()

    def file(self, name: str, messages: bytes | Bytes) -> str:
        """Write a file for the lab, and return its name."""
        (self.folder / name).write_bytes(bytes(messages))
        return name

    def destinations(self, name: str, addresses: Bytes) -> Expected:
        """Write a file of addresses to look up, and work out the right answers."""
        with (self.folder / name).open("wb") as file:
            for first in range(0, len(addresses), _TEXTS_AT_ONCE):
                file.write(self.routes.family.listing(addresses[first : first + _TEXTS_AT_ONCE]))
        self.expected[name] = Expected(addresses, lpm.match(self.routes, addresses))
        return self.expected[name]


# A metric, its value, and further fields of its record.
Figure = tuple[str, int | None, Mapping[str, object]]


@dataclass
class Outcome:
    """What a workload's check found."""

    answers: int = 0  # that were checked
    figures: list[Figure] = field(default_factory=list)


class Workload:
    """One kind of thing to measure, for one point. It knows nothing of engines or units."""

    keys: ClassVar[dict[str, Check]] = {}  # of a scenario
    operations: ClassVar[tuple[Operation, ...]] = ()
    uses_routes: ClassVar[bool] = True  # a lab loads routes only if one of its workloads does

    def __init__(self, point: Parameters) -> None:
        self.point = point

    def asks_for(self, operation: Operation) -> bool:
        if operation.key:
            return bool(self.point.case.get(operation.key))
        # A script may change the table, after which only the insertion is sure to make sense.
        is_foreign = self.point.is_of_snapshot or self.point.case.keys() & {SETUP, SCRIPT}
        is_usual = operation.usual and not (is_foreign or self.point.only_lookups)
        return is_usual or operation.name in self.point.named

    @property
    def asked(self) -> list[Operation]:
        return list(filter(self.asks_for, self.operations))

    @property
    def is_wanted(self) -> bool:
        return bool(self.asked)

    def conflict(self) -> InputError | None:
        """Return why the keys of the case cannot go together."""
        return None

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        """Return why this one point cannot be measured."""
        return None

    @property
    def cpus(self) -> int:
        """Return how many CPUs must run at once for the figures to mean what they say."""
        return 1

    @property
    def needs(self) -> dict[str, object]:
        """Return whether it needs each feature that an old kernel's `lacks` file may name."""
        return {}

    @property
    def memory_bytes(self) -> int:
        """Return a generous estimate of what the workload adds to the lab's memory."""
        return 0

    def links(self, inputs: Inputs) -> list[bytes]:
        """Return the messages for links that must exist before any step."""
        return []

    def neighbours(self) -> list[bytes]:
        return []

    def sysctls(self) -> dict[str, int]:
        """Return the settings that it needs, unless the scenario gives others."""
        return {}

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        """Write its files, and yield what the lab is to do."""
        raise NotImplementedError

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        """Check, outside the lab, the answers that it left in `out`. Raise WrongAnswer for any."""
        return Outcome()
