"""Gathers prefixes as a reader finds them, in memory that grows only with the distinct ones."""

import socket
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from kbench.routes.addresses import FAMILIES, IPV4, IPV6, Family
from kbench.routes.routeset import RouteSet

MAX_PREFIXES = 10_000_000
_MAX_NAMES = 1000
_MIN_PENDING = 250_000


class Unreadable(Exception):
    """A file that cannot be read for certain. `where` is a line or an offset."""

    def __init__(self, cause: str, remedy: str, where: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.where = where
        self.extractor = ""  # a shell filter that makes a list of the file's text


class UnknownLayout(Unreadable):
    """A text that may be whole and right, in a layout that no reader knows."""


@dataclass(eq=False)
class Table:
    """The routes read from a file, with what was merged, skipped and warned of."""

    name: str
    format: str = ""
    origin: str = ""  # its URL, if kbench fetched it
    routes: dict[str, RouteSet] = field(default_factory=dict)
    duplicates: int = 0
    host_bits_masked: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    tables: dict[str, None] = field(default_factory=dict)  # names, in the file's order
    warnings: list[str] = field(default_factory=list)


def _prefix_length(family: Family, text: str) -> int:
    """Parse a netmask or a prefix length, which a spreadsheet may have written as 24.0."""
    if text.isdecimal():
        if len(text) > 3 or int(text) > family.bits:
            raise ValueError(f"an {family.title} prefix is at most {family.bits} bits long")
        return int(text)
    if text.endswith(".0") and text[:-2].isdecimal():
        return _prefix_length(family, text[:-2])
    try:
        return family.masks.tolist().index(family.parse(text).tolist())  # type: ignore[no-any-return]
    except (OSError, ValueError):
        raise ValueError("its length is neither a number nor a netmask") from None


class Collector:
    def __init__(self, name: str) -> None:
        self.table = Table(name)
        self.entries = 0
        # Rows of an address and its length, not yet merged into the table.
        self._pending = {name: bytearray() for name in FAMILIES}
        self._merge_at = _MIN_PENDING
        self._section, self._section_start = "", 0
        self.table.routes = {name: RouteSet.empty(family) for name, family in FAMILIES.items()}

    def add(self, family: Family, row: bytes) -> None:
        """Add the prefix in `row`, which is a whole address and then one byte of length."""
        self._pending[family.name] += row
        self.entries += 1
        if self.entries >= self._merge_at:
            self._merge()

    def add_text(self, address: str, length: str | None) -> None:
        """Add a prefix, or a host if `length` is None. Raise ValueError to say what is wrong."""
        family = IPV6 if ":" in address else IPV4
        try:
            packed = socket.inet_pton(family.af, address)
        except (OSError, ValueError):
            raise ValueError(f"{address[:50]!r} is not an {family.title} address") from None
        bits = family.bits if length is None else _prefix_length(family, length)
        self.add(family, packed + bytes([bits]))

    def add_many(self, addresses: list[str], lengths: list[str]) -> bool:
        """Add many prefixes of one family quickly. If any is bad, add none and return False."""
        family = IPV6 if ":" in addresses[0] else IPV4
        try:
            packed = b"".join(map(partial(socket.inet_pton, family.af), addresses))
            bits = np.frombuffer(bytes(map(int, lengths)), np.uint8)
        except (OSError, ValueError):
            return False
        if bits.max() > family.bits:
            return False
        rows = np.column_stack([np.frombuffer(packed, np.uint8).reshape(-1, family.width), bits])
        self.entries += len(rows) - 1
        self.add(family, rows.tobytes())
        return True

    def skip(self, reason: str) -> None:
        self.table.skipped[reason] += 1

    def name_table(self, name: str) -> None:
        if len(self.table.tables) < _MAX_NAMES:
            self.table.tables[name[:60]] = None

    def enter_table(self, name: str) -> None:
        """Start a table at its heading. Its name is recorded only if a route follows."""
        if self.entries > self._section_start:
            self.name_table(self._section or "default")
        self._section, self._section_start = name, self.entries

    def _merge(self) -> None:
        routes = self.table.routes
        for name, family in FAMILIES.items():
            pending, self._pending[name] = self._pending[name], bytearray()
            if pending:
                rows = np.frombuffer(pending, np.uint8).reshape(-1, family.width + 1)
                given = RouteSet(family, rows[:, :-1], rows[:, -1])
                masked = given.addresses & given.masks
                self.table.host_bits_masked += int((masked != given.addresses).any(axis=1).sum())
                routes[name] = (routes[name] + RouteSet(family, masked, given.lengths)).distinct()
        distinct = sum(map(len, routes.values()))
        if distinct > MAX_PREFIXES:
            cause = f"it has more than {MAX_PREFIXES:,} distinct prefixes, which is the limit"
            raise Unreadable(cause, "Give a part of it.")
        self.table.duplicates = self.entries - distinct
        # Waiting for as many again keeps the total work linear.
        self._merge_at = self.entries + max(_MIN_PENDING, min(distinct, MAX_PREFIXES - distinct))

    def finish(self) -> Table:
        """Merge the pending prefixes and return the table. Calling this again is safe."""
        if self._section:
            self.enter_table(self._section)
        self._merge()
        return self.table
