"""A router's firewall: its nftables ruleset, its rules of iptables, and its ipsets."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kbench.errors import InputError
from kbench.routes.addresses import FAMILIES, Family
from kbench.snapshots import bounds, files, iptables, nftables, statements
from kbench.snapshots.statements import Listing, Malformed, Statement, Statements, Syntax

_TRACKING = re.compile(
    r"\b(ct|flow|masquerade|redirect|[sd]nat)\b|-m (conntrack|state|connmark|helper)\b|"
    r"-j (MASQUERADE|[SD]NAT|REDIRECT|NETMAP|CONNMARK|CT)\b"
)
_SOURCE_NAT = re.compile(r"\b(masquerade|snat)\b|-j (MASQUERADE|SNAT)\b")
_TRANSLATED = re.compile(r"^# Warning: table (\S+) (\S+) is managed by iptables-nft", re.MULTILINE)
_FIRST_TO_WARN = [1, 0, 6]  # of nft's versions
_NAT_SOURCES = re.compile(r"(?:\bsaddr|(?<!! )-s) (\{[^}]*\}|[\w.:/]+)")
_NAT_LINKS = re.compile(r"(?:\boif(?:name)?|(?<!! )-o) (\{[^}]*\}|[^\s!]+)")


@dataclass(frozen=True)
class Tool:
    """A program that loads one of a snapshot's files."""

    file: str  # without .txt
    syntax: Syntax
    package: str  # its key in host/packages.py
    loading: str  # a shell command that reads its standard input, and may be run again
    listing: str
    family: str = ""  # whose packets it sees, if not both


def _iptables(family: str, backend: str) -> Tool:
    name = f"{nftables.FAMILIES[family]}tables-{backend}"
    return Tool(
        name, iptables.RULES, f"iptables-{backend}", f"{name}-restore", f"{name}-save", family
    )


_RULESET = Tool("ruleset", nftables.SYNTAX, "nft", "nft --file -", "nft --stateless list ruleset")
_SETS = Tool("ipsets", iptables.SETS, "ipset", "ipset destroy && ipset restore", "ipset save")
_OVER_NFTABLES = [_iptables(family, "nft") for family in FAMILIES]
# In the order in which they are loaded. Only the first has a file in every snapshot.
_TOOLS = [_RULESET, _SETS, *_OVER_NFTABLES, *(_iptables(family, "legacy") for family in FAMILIES)]


@dataclass(frozen=True)
class Part:
    tool: Tool
    statements: Statements

    @cached_property
    def listing(self) -> Listing:
        return statements.listing(self.statements, self.tool.syntax)


@dataclass(frozen=True)
class Firewall:
    parts: tuple[Part, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.parts)

    def _statements(self, family: Family) -> Iterator[Statement]:
        """Yield those that a packet of the family may meet."""
        others = set(nftables.FAMILIES.values()) - {nftables.FAMILIES[family.name]}
        for part in self.parts:
            if part.tool != _SETS and part.tool.family in ("", family.name):
                tables = (s for s in part.statements if nftables.table_name(s)[0] not in others)
                yield from (each for each in statements.walk(tables) if each.body is None)

    def _source_nat(self, family: Family) -> list[str]:
        return [s.text for s in self._statements(family) if _SOURCE_NAT.search(nftables.bare(s))]

    def tracks(self, family: Family) -> bool:
        """Return whether any rule needs conntrack."""
        return any(_TRACKING.search(nftables.bare(each)) for each in self._statements(family))

    @cached_property
    def has_nat(self) -> bool:
        return any(map(self._source_nat, FAMILIES.values()))

    def nat_sources(self, family: Family) -> list[tuple[bytes, int]]:
        """Return the prefixes that rules of source NAT name as theirs."""
        found = []
        for word in _operands(_NAT_SOURCES, self._source_nat(family)):
            with suppress(ValueError):  # it may be a range, or the name of a set
                found.append(files.prefix(word, family.af))
        return found

    @cached_property
    def nat_links(self) -> set[str]:
        """Return the names of the links that rules of source NAT name as the way out."""
        rules = [rule for family in FAMILIES.values() for rule in self._source_nat(family)]
        return set(_operands(_NAT_LINKS, rules))


def _operands(pattern: re.Pattern[str], rules: list[str]) -> list[str]:
    found = " ".join(operand for rule in rules for operand in pattern.findall(rule))
    return re.findall(r'[^\s{},"]+', found)


def _parsed(tool: Tool, file: Path) -> Statements:
    if tool is not _RULESET and not file.exists():
        return ()
    text = files.text(file)
    if tool is _RULESET:
        bounds.require_no_include(file, text)
    try:
        return tool.syntax.parse(text)
    except Malformed as error:
        remedy = f"Write the file as `{tool.listing}` prints it."
        raise InputError(f"{file}:{error.line}: {error}", remedy) from None


def _unhooked(table: Statement, listed: Statement | None) -> list[Statement]:
    """Return the empty chains that iptables-nft-save prints though the kernel does not have them.

    To load one would add a hook to every packet's way.
    """
    real = set(map(iptables.chain_of, iptables.rules(table)))
    if listed:
        real.update(nftables.chains(listed))
    accepting = (each for each in table.body or () if re.match(r":\S+ ACCEPT\b", each.text))
    return [each for each in accepting if iptables.chain_of(each) not in real]


def _unfit(table: Statement, is_translated: bool, left_out: Counter[str]) -> Iterator[Statement]:
    """Yield the statements of one of nft's tables that a lab must not be given."""
    rules = [rule for chain in nftables.chains(table).values() for rule in chain]
    cut = [rule for rule in rules if nftables.lacks_a_part(rule, table)]
    left_out["rules of iptables that nft printed only in part"] += len(cut)
    if is_translated:
        kind = "originals of rules of iptables, for which nft's translations stand in"
        left_out[kind] += len(rules) - len(cut)
    yield from cut
    for each in statements.walk(table.body or ()):
        # A comment is no rule, and a table with an owner goes when the program that made it ends.
        if re.fullmatch(r"#.*|flags( *,? *(owner|persist))+", each.text):
            yield each
        elif re.fullmatch(r"flags +offload", each.text):
            left_out["offloads of nftables to a network card"] += 1
            yield each


def _native_part(listed: Statement, saved: Statement) -> Statement | None:
    """Return the chains that nft has in a table of iptables, which iptables-nft-save passes over.

    They get a table of their own, since iptables-nft-restore empties the other.
    """
    known = {f"chain {iptables.chain_of(member)}" for member in saved.body or ()}
    members = tuple(member for member in listed.body or () if member.text not in known)
    native = replace(listed, text=f"{listed.text}-native", body=members)
    return native if nftables.chains(native) else None


def _each_table_once(found: dict[Tool, Statements]) -> dict[Tool, Statements]:
    """nft and iptables-nft-save each list the other's tables too. Keep each with its own."""
    listed = {nftables.table_name(table): table for table in found[_RULESET]}
    gone, natives = set[Statement](), []
    for tool in _OVER_NFTABLES:
        for table in found[tool]:
            twin = listed.get((nftables.FAMILIES[tool.family], table.text[1:]))
            gone.update(_unhooked(table, twin))
            if twin and nftables.is_of_iptables(twin):
                gone.add(twin)
                natives.append(_native_part(twin, table))
            elif twin:
                gone.add(table)
    kept = {tool: statements.without(parsed, gone) for tool, parsed in found.items()}
    return kept | {_RULESET: (*kept[_RULESET], *filter(None, natives))}


def read(file_of: Callable[[str], Path], nft_version: str, left_out: Counter[str]) -> Firewall:
    """Read the files, without what no lab can be given."""
    found = _each_table_once({tool: _parsed(tool, file_of(tool.file)) for tool in _TOOLS})
    warns = list(map(int, re.findall(r"[0-9]{1,9}", nft_version))) >= _FIRST_TO_WARN
    warned_of = _TRANSLATED.findall(files.text(file_of(_RULESET.file)))
    gone = set[Statement]()
    for table in found[_RULESET]:
        is_suspect = not warns and nftables.is_of_iptables(table)
        gone.update(_unfit(table, is_suspect or nftables.table_name(table) in warned_of, left_out))
    found[_RULESET] = statements.without(found[_RULESET], gone)
    return Firewall(tuple(Part(tool, parsed) for tool, parsed in found.items() if parsed))
