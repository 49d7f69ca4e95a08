"""The records that hold a verdict's words and figures, which every format prints."""

from dataclasses import dataclass, field

from kbench.judge.ruling import Outcome


@dataclass(frozen=True)
class Cause:
    """A part of a row's change, and the function, line or slab cache that it comes from."""

    name: str
    amount: float  # in the row's unit


@dataclass(frozen=True)
class Row:
    """One figure on both kernels. Rows with the same `subject` are printed together."""

    subject: str  # such as "ipv4 table lookup, 10k routes"
    counted: str  # such as "L1 misses", or "" for the subject's whole cost
    before: str
    after: str
    unit: str
    change: str
    difference: float = 0  # in that unit
    decimals: int = 0  # of the difference and of its causes
    causes: list[Cause] = field(default_factory=list)  # the largest first
    is_essential: bool = False  # so that the short verdict keeps it
    has_changed: bool = True  # a timed lookup's count and time are shown even if they have not


@dataclass(frozen=True)
class Step:
    """What changed between two kernels, or between two settings of a scenario on one kernel."""

    title: str  # which is empty if the verdict has only one step, of a patch
    rows: list[Row] = field(default_factory=list)  # the gravest first
    hidden_rows: int = 0  # that the short verdict leaves out
    unchanged_figures: int = 0
    remarks: list[str] = field(default_factory=list)
    # Each is a heading and names, such as "Never ran" and functions. The short form cuts the names.
    lists: list[tuple[str, list[str]]] = field(default_factory=list)
    data: list[str] = field(default_factory=list)  # sentences on structures and shared lines
    size: list[str] = field(default_factory=list)  # bloat-o-meter's lines; the first sums up


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    conclusion: str  # which is empty for the cases of one kernel
    steps: list[Step]
    method: list[str]  # paragraphs, which the short verdict leaves out
    footer: str  # what measured which kernel
    commands: list[list[str]]  # that repeat it
