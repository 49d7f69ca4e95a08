"""Rules as `iptables-save` prints them, and sets as `ipset save` does.

Both programs take options in such a file, some of which run a program or write a file. A snapshot
may come from someone else, so only what they print is accepted.
"""

import re
from collections import Counter
from collections.abc import Iterator

from kbench.snapshots.statements import Malformed, Statement, Statements, Syntax

_COUNTERS = re.compile(r"^\[\d+:\d+\] *")
# getopt takes any start of a long option, and several short ones in one word.
_MODPROBE = re.compile(r"-[^-]*M.*|--m(o(d(p(r(o(be?)?)?)?)?)?)?(=.*)?")
_ARGUMENT = re.compile(r"""(?=\S)([^\s"]*)(?:"((?:[^"\\]|\\.)*)"?)?""")
_SET_COMMENT = re.compile(r' comment "[^"]*"')


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if (bare := line.strip()) and not bare.startswith("#"):
            yield number, bare


def _arguments(line: str) -> list[str]:
    """Split a line as iptables-restore does, for which a closing quote also ends an argument."""
    return [start + re.sub(r"\\(.)", r"\1", quoted) for start, quoted in _ARGUMENT.findall(line)]


def parse_rules(text: str) -> Statements:
    tables: list[Statement] = []
    table, members = None, list[Statement]()
    for number, written in _lines(text):
        line = _COUNTERS.sub("", written)
        if not table and re.fullmatch(r"\*\w+", line):
            table, members = Statement(line, number), []
        elif table and line == "COMMIT":
            tables.append(Statement(table.text, table.line, tuple(members)))
            table = None
        elif not (table and line.startswith((":", "-A "))):
            raise Malformed(number, "it is not a line that iptables-save prints there")
        elif any(map(_MODPROBE.fullmatch, _arguments(line))):
            raise Malformed(number, "a snapshot's rule may not name a program with --modprobe")
        else:
            members.append(Statement(line, number))
    if table:
        raise Malformed(table.line, "this table has no line COMMIT")
    return tuple(tables)


def rules(table: Statement) -> list[Statement]:
    return [member for member in table.body or () if member.text.startswith("-A ")]


def chain_of(member: Statement) -> str:
    return [*member.text.removeprefix(":").removeprefix("-A ").split(), ""][0]


def _rule_inventory(tables: Statements) -> Counter[str]:
    return Counter(
        f"rules of chain {chain_of(rule)} of table {table.text[1:]}"
        for table in tables
        for rule in rules(table)
    )


def parse_sets(text: str) -> Statements:
    sets: dict[str, tuple[Statement, list[Statement]]] = {}
    for number, written in _lines(text):
        line = _SET_COMMENT.sub("", written)  # which no packet meets, and may hold any word
        command, name, *rest = [*line.split(), "", ""]
        if re.search(r"""[\s"]-""", line):
            raise Malformed(number, "a snapshot's set may have no option of ipset itself")
        if command == "create" and rest[0] and name not in sets:
            sets[name] = Statement(line, number), []
        elif command == "add" and rest[0] and name in sets:
            sets[name][1].append(Statement(line, number))
        else:
            raise Malformed(number, "it is not a line that `ipset save` prints there")
    return tuple(
        Statement(creation.text, creation.line, tuple(entries))
        for creation, entries in sets.values()
    )


def _set_inventory(sets: Statements) -> Counter[str]:
    """An entry with a timeout may be gone at any time."""
    found = Counter[str]()
    for each in sets:
        name = f"set {each.text.split()[1]}"
        found[name] = 1
        if " timeout " not in each.text:
            found[f"entries of {name}"] = len(each.body or ())
    return found


RULES = Syntax(parse_rules, _rule_inventory, error_line=r"\bline:? (\d+)", closing="COMMIT")
SETS = Syntax(parse_sets, _set_inventory, r"Error in line (\d+)", has_separate_members=False)
