"""The format of a stored run: manifest.json is a Manifest, and a line of points.jsonl a Record.

A field with a default is one that an earlier release may not have written. Where that default
would be wrong for its runs, upgrade.py fills the field in.
"""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Annotated, Any, Literal, TypeVar

from msgspec import UNSET, Meta, Struct, UnsetType, field

FORMAT = 1
Unit = Literal["ns", "instructions"]  # of a lookup
NS: Unit = "ns"
INSTRUCTIONS: Unit = "instructions"
WRONG = "wrong"  # the only metric of a boot in which the kernel gave a wrong answer
LIVE = "live"  # the scenario of `kbench live`
SYNTHETIC = "synthetic"  # the table of a point whose routes were generated
NO_TABLE = ""  # in a point that loads no routes, whose `routes` is the size of its work
AREAS = {"Percpu": "per-CPU areas", "VmallocUsed": "vmalloc areas"}  # by their names in meminfo
WORKERS = "kworkers"
REMOVED = "-"  # in front of a line that only the base has

Setting = bool | int | float | str
Number = int | float
Stacks = dict[str, int]  # the weight of each call stack, whose frames are parted by ";"
# The blocks of a function that ran: each one's offset, the sizes of its instructions as
# hexadecimal digits, and how often it ran.
Blocks = list[tuple[int, str, float]]
_Kernel = TypeVar("_Kernel")
_Count = Annotated[int, Meta(ge=0)]


def word(setting: Setting) -> str:
    if isinstance(setting, bool):
        return "yes" if setting else "no"
    return f"{setting:g}" if isinstance(setting, float) else str(setting)


def _setting(text: str) -> Setting:
    if re.fullmatch(r"\d+(\.\d+)?", text, re.ASCII):
        return float(text) if "." in text else int(text)
    return {"yes": True, "no": False}.get(text, text)


class Params(Mapping[str, Setting]):
    """The keys that a scenario sets for one point. In files they are sorted `key=value` words."""

    def __init__(self, settings: Mapping[str, Setting] | None = None, **more: Setting) -> None:
        self._settings = dict(sorted({**(settings or {}), **more}.items()))
        self._text = " ".join(f"{key}={word(value)}" for key, value in self._settings.items())

    @classmethod
    def parse(cls, text: str) -> "Params":
        if not isinstance(text, str) or not all("=" in word for word in text.split()):
            raise ValueError("Expected key=value words")
        pairs = (word.split("=", 1) for word in text.split())
        return cls({key: _setting(value) for key, value in pairs})

    def without(self, *keys: str) -> "Params":
        return Params({key: value for key, value in self.items() if key not in keys})

    def __getitem__(self, key: str) -> Setting:
        return self._settings[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._settings)

    def __len__(self) -> int:
        return len(self._settings)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Params) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Params({self._text})"


class PointKey(Struct, frozen=True, kw_only=True):
    """Which point a figure is of."""

    scenario: str
    family: Literal["ipv4", "ipv6"]
    table: str
    routes: Annotated[int, Meta(gt=0)]
    params: Params

    @property
    def point_key(self) -> "PointKey":
        return PointKey(**self.key_fields)

    @property
    def key_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PointKey.__struct_fields__}

    @property
    def point_name(self) -> str:
        family = "" if self.scenario.startswith(self.family) else self.family
        words = [self.scenario, family, self.table and f"({self.table})", str(self.params)]
        return f"{' '.join(filter(None, words))}, {self.size_words}"

    @property
    def size_words(self) -> str:
        return f"size {self.routes:,}" if self.table == NO_TABLE else f"{self.routes:,} routes"


class Value(Struct, frozen=True, omit_defaults=True):
    """One metric in one boot. A value of None is unavailable, which is not zero."""

    metric: str
    function: str
    pattern: str
    value: Number | None
    unit: str
    resolution: float | None = None  # the least that the value can move by
    overhead: float | None = None  # this and the next few are the module's, as in docs/module.md
    batch: int | None = None
    samples: int | None = None
    slices: int | None = None  # that the samples were taken in, with other labs' between them
    slice_medians: list[float] | None = None  # in the order that they were taken
    hits: int | None = None
    misses: int | None = None
    destinations: int | None = None  # that the pattern drew
    measured: int | None = None  # how many of them the figure is of
    tables: dict[str, int] | None = None  # in a live run, how many of those each table answered
    links: dict[str, int] | None = None  # how many of a router's packets left by each
    reason: str = ""  # why it is unavailable or of only a part, or what was wrong
    over: Number | None = None  # the limit that an operation passed, which left it with no value
    meminfo: int | None = None  # what /proc/meminfo says of a memory total
    slack: int | None = None  # the part of it that lies in pages which are filled by chance
    margin: float | None = None  # how far it may be off, in a run whose labs had no seeds
    least_spread: float = 0  # between the boots of such a run, which adds to that margin
    functions: dict[str, float] | None = None  # each kernel function's part of a count
    stacks: dict[str, float] | None = None  # in a profile, each call stack's part
    calls: dict[str, float] | None = None  # in a profile, how often each function was called
    # For each function that was traced, the instructions of each "FILE:LINE FUNCTION" in it.
    lines: dict[str, dict[str, float]] | None = None
    blocks: dict[str, Blocks] | None = None  # by symbol. A run stores only what was traced of them
    touches: bytes | None = None  # as instruments/touches.py reads them. A run stores none
    cpus: int | None = None  # that a control ran on


class Load(Struct, frozen=True):
    others: float  # how many other CPUs were busy
    steal: float  # the share of the lab's CPU that a hypervisor took


class Record(PointKey, frozen=True, kw_only=True, omit_defaults=True):
    """One boot of one point: a line of points.jsonl."""

    kernel: str
    boot: _Count  # the round. Two kernels' boots are paired by this and the session
    session: str = field(name="sitting")  # shared by the labs that were measured together
    time: str
    answers_checked: _Count
    load: Load
    tsc_khz: int = 0
    tree: str | None = None  # the kernel's listing, for `kbench tree`
    stacks: dict[str, Stacks] | None = None  # perf's samples, for each function
    reused: bool = False  # the boot was an earlier run's
    routes_left_out: dict[str, int] | None = None  # that a live run cannot time, by the reason
    # For each place of changed code that the measured work reached, the share of it that ran.
    ran: dict[str, float] | None = None
    # What a counted lab's kernel still held once the lab's namespace was gone: the objects of each
    # slab cache, the KiB of AREAS, and the threads of workqueues as WORKERS.
    left_over: dict[str, int] | None = None
    boot_warning: str = ""  # the console's lines, if the kernel warned before the lab began
    exact: bool = False  # the lab was sealed, so that the same seed gives the same figures
    cpu_s: float = 0  # that a counted lab took on this machine
    values: list[Value]

    @property
    def functions(self) -> set[str]:
        """Return the kernel functions that a lookup is known to go through."""
        return {name for v in self.values if v.function for name in v.functions or ()}

    @property
    def wrong(self) -> str:
        """Return what the kernel answered wrongly in this boot, or "" if nothing."""
        return next((v.reason for v in self.values if v.metric == WRONG), "")


class EngineFacts(Struct, frozen=True):
    name: str
    unit: Unit
    blind_to: str
    shared: bool = False  # other programs run in its kernel

    @property
    def timed(self) -> bool:
        return self.unit == NS


class Machine(Struct, frozen=True, kw_only=True):
    """None where the machine does not say, as most VMs do not. On a cluster, it is the client."""

    cpu: str
    cpus: int | None = None
    pinned_to: int
    core_type: str | None = None  # of that CPU, if the machine has several
    emulated: bool = False
    governor: str | None
    boost: bool | None
    smt: bool | None
    invariant_tsc: bool
    virtual: bool = False
    host_kernel: str = ""
    huge_pages: str | None = None  # the host's policy for transparent ones, which a kvm lab gets
    tsc_khz: int | None = None
    caches: dict[str, int] = field(default_factory=dict)  # bytes of data, by level, of that CPU


class KernelFacts(Struct, frozen=True, kw_only=True):
    label: str
    key: str  # in the cache
    release: str
    commit: str
    compiler: str
    changes: list[str]
    append: str = ""
    smp: bool
    config: str
    config_digest: str
    needs: list[str] = field(default_factory=list)  # options that were added for the scenarios
    # Bytes, of the functions that a lookup of the run went through; 0 for one that it lacks.
    code_sizes: dict[str, int] = field(default_factory=dict)
    cmdline: str = ""


class Hunk(Struct, frozen=True, array_like=True):
    """Lines of a file that a patch replaced with others. Either count may be zero."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int

    @property
    def removed(self) -> range:
        return range(self.old_start, self.old_start + self.old_count)

    @property
    def added(self) -> range:
        return range(self.new_start, self.new_start + self.new_count)

    @staticmethod
    def renumbered(hunks: "list[Hunk]", line: int) -> int:
        """Return the number that an old line has after the hunks."""
        return line + sum(h.new_count - h.old_count for h in hunks if h.removed.stop <= line)


class CodeChange(Struct, frozen=True, kw_only=True):
    """How a kernel's machine code differs from that of its base.

    A place is a FILE:LINE of the kernel, one of the base after REMOVED, or a whole symbol.
    """

    base: str
    kernel: str
    # The places that changed in each function of the source.
    functions: dict[str, list[str]] = field(default_factory=dict)
    # The symbols that use each variable that changed.
    data: dict[str, list[str]] = field(default_factory=dict)
    # The options that each FILE, or FILE:LINE, would need to be built.
    unbuilt: dict[str, list[str]] = field(default_factory=dict)
    objects: list[str] = field(default_factory=list)
    symbols: list[str] = field(default_factory=list)
    hunks: dict[str, list[Hunk]] = field(default_factory=dict)
    edits_types: bool = False  # a hunk lies in a header, a structure or a macro
    bloat: str = ""  # what the kernel's scripts/bloat-o-meter printed

    @property
    def places(self) -> set[str]:
        return {place for places in (self.functions | self.data).values() for place in places}

    @property
    def changes_code(self) -> bool:
        return bool(self.symbols or self.data)


class Structure(Struct, frozen=True):
    """A structure whose layout a patch changed. Each pair has the base's figure first."""

    name: str
    sizes: tuple[int, int]
    slab_sizes: tuple[int, int]  # which are 0 if it lies on a stack, or in other structures
    # For "lookup" and "packet", the cache lines of it that they touch, from 0 at its start.
    lines: dict[str, tuple[list[int], list[int]]]


class SharedLine(Struct, frozen=True):
    """A cache line that CPUs take from each other more than in the base. "" is unknown."""

    written: str  # a variable, or STRUCTURE->FIELD
    writer: str  # a function
    used: str  # what the other CPU reads or writes on that line
    user: str
    transfers: float  # how many more there are in one lookup or packet


class DataChange(Struct, frozen=True):
    """What a patch did to a kernel's data."""

    base: str
    kernel: str
    structures: list[Structure]
    shared_lines: list[SharedLine]


class Caller(Struct, frozen=True):
    """Something that leads to a changed function which never ran."""

    kernel: str
    function: str
    name: str  # a function's ends with (). Any other is a table of pointers
    ran: bool  # in some point, though not as far as `function`


class Timing(Struct, frozen=True):
    """Where a counted run has the times of a patched kernel and its base, or why it has none."""

    kernel: str
    folder: Annotated[str, Meta(pattern=r"^(timed-\d+)?$")] = ""  # within the run's own
    obstacle: str = ""


class FaultKind(Enum):
    BUILD = "build"
    WARNING = "warning"
    CRASH = "crash"
    HANG = "hang"
    LEAK = "leak"


class Fault(Struct, frozen=True, kw_only=True):
    """Something that a kernel did wrong, other than an answer."""

    kernel: str
    kind: FaultKind
    error: str  # its first line
    point: PointKey | None = None  # in which it happened, unless that was the build
    log: str = ""  # the run's file that has the console, or the compiler's output


class Failure(Struct, frozen=True, kw_only=True):
    """A boot that gave no result, whether or not the kernel is to blame."""

    kernel: str
    point: PointKey
    cause: str


class TableFacts(Struct, frozen=True):
    name: str
    format: str
    origin: str
    ipv4: str  # digests
    ipv6: str


class RouterFacts(Struct, frozen=True, kw_only=True):
    """Of a snapshot, or of the machine that `live` ran on."""

    digest: str = ""
    release: str = ""
    cpu: str = ""
    holds: list[str]  # a sentence for each family
    has_firewall: bool = False
    flows_established: bool = True  # conntrack has seen a reply to each of the lab's flows
    entrances: dict[str, str] = field(default_factory=dict)  # the packets' link, by family
    left_out: dict[str, int] = field(default_factory=dict)


class Variant(Struct, frozen=True, omit_defaults=True):
    name: str
    title: str
    family: str = ""
    x86: bool = False


class Mode(Enum):
    """The command that made a run."""

    RUN = "run"
    HISTORY = "history"
    SERIES = "series"
    BISECT = "bisect"
    CHECK = "check"
    PROFILE = "profile"
    TREE = "tree"
    VARIANT = "variant"

    @property
    def stepwise(self) -> bool:
        """Return whether each kernel is compared with the one before, not with the first."""
        return self in (Mode.HISTORY, Mode.SERIES)

    @property
    def of_commits(self) -> bool:
        """Return whether the kernels are a base and patches to it, so that a fault is a patch's."""
        return self in (Mode.CHECK, Mode.SERIES, Mode.BISECT)

    @property
    def looks_for_faults(self) -> bool:
        """Return whether a leak or a warning at boot counts. A bisection goes by figures alone."""
        return self is not Mode.BISECT

    def bases(self, earlier: list[_Kernel]) -> list[_Kernel]:
        """Return the kernels before one, in an order. Its base is the first that is in the run."""
        return earlier[::-1] if self.stepwise else earlier

    def pairs(self, kernels: list[_Kernel]) -> list[tuple[_Kernel, _Kernel]]:
        """Return each kernel but the first, after the one that it is compared with."""
        return [(self.bases(kernels[:n])[0], kernels[n]) for n in range(1, len(kernels))]


class Manifest(Struct, frozen=True, kw_only=True):
    """manifest.json."""

    format: int = FORMAT
    kbench: str  # its version
    command: str  # as it was typed
    started: str
    route_sets: dict[str, str]  # digests, by the names of the points
    kind: str  # a mode's name or a variant's: read `mode` and `variant` instead
    engine: EngineFacts
    machine: Machine
    seed: int
    module: str  # a digest of its source
    fingerprint: dict[str, str] = field(default_factory=dict)  # the version of each tool
    tables: list[TableFacts] = field(default_factory=list)
    patterns: dict[str, str]  # digests
    suite: str = ""
    levels: dict[str, str] = field(default_factory=dict)  # by function
    own_scenarios: list[str] = field(default_factory=list)  # those from the user's files
    # What a scenario is about, where that is not the lookup.
    operations: dict[str, list[str]] = field(default_factory=dict)
    routers: dict[str, RouterFacts] = field(default_factory=dict)  # by scenario
    scripts: dict[str, str] = field(default_factory=dict)  # their text, by SCENARIO/NAME
    variant: Variant | UnsetType = UNSET
    plan: str  # a digest of the request, which a command must match to resume the run
    kernels: list[KernelFacts]
    code: list[CodeChange] = field(default_factory=list)
    data: list[DataChange] = field(default_factory=list)
    callers: list[Caller] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    complete: bool = False
    records: int | None = None  # in points.jsonl, when the run ended
    left_out: dict[str, str] = field(default_factory=dict)  # why each missing kernel is missing
    labels: list[str] = field(default_factory=list)  # of the kernels, also those that do not build
    failed_points: dict[str, int] = field(default_factory=dict)  # how many, by kernel
    failures: list[Failure] = field(default_factory=list)  # of those points
    faults: list[Fault] = field(default_factory=list)
    # The words that repeat a check, with no path of this machine and no name of a branch.
    public_command: list[str] = field(default_factory=list)
    seeded: bool = False  # a boot's number chooses the kernel's random numbers, on an emulator
    chose_points: bool = False  # kbench did, to run the changed code

    def __post_init__(self) -> None:
        if not self.variant and self.kind not in {mode.value for mode in Mode}:
            raise ValueError(f"there is no kind of run {self.kind!r}")
        if len({kernel.label for kernel in self.kernels}) < len(self.kernels):
            raise ValueError("two kernels have one label")

    @property
    def mode(self) -> Mode:
        return Mode.VARIANT if self.variant else Mode(self.kind)

    @property
    def day(self) -> str:
        return self.started[:10]


def unlike(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """Return a phrase for each tool whose version differs between two fingerprints."""
    return [
        f"{name} ({one.get(name, 'unknown')} and {other.get(name, 'unknown')})"
        for name in {**one, **other}
        if one.get(name) != other.get(name)
    ]


def encode_params(params: Params) -> str:
    """msgspec's enc_hook."""
    return str(params)


def decode_params(_kind: type, text: str) -> Params:
    """msgspec's dec_hook."""
    return Params.parse(text)
