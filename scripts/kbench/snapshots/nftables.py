"""A ruleset as `nft list ruleset` prints it, or as people write it."""

import re
from collections import Counter
from collections.abc import Iterator

from kbench.snapshots.statements import Malformed, Statement, Statements, Syntax

FAMILIES = {"ipv4": "ip", "ipv6": "ip6"}

_TOKEN = re.compile(r""""[^"]*"|#.*|\\\n|[{};\n]|[^"#\\{};\n]+|.""")
_TABLE = re.compile(r"(?:add |create )?table (?:(ip6?|inet|arp|bridge|netdev) )?(\S+)")
_PROPERTY = re.compile(r"(type|policy|flags|comment|devices|define|redefine|undefine)\b")
# What nft prints for a part of a rule that only iptables understands. It would load the rest.
_OF_XTABLES = re.compile(r"\bxt (match|target)\b")
_IPTABLES_CHAINS = ("PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING", "BROUTING")


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    line = 1
    for token in _TOKEN.findall(text):
        yield line, token
        line += token.count("\n")


def _opens_block(heading: str, depth: int) -> bool:
    """Any other brace is of a set that lies within one statement."""
    if not depth:
        return bool(_TABLE.fullmatch(heading))
    return depth == 1 and "=" not in heading


def _block(tokens: Iterator[tuple[int, str]], depth: int, start: int) -> Statements:
    """Read statements up to the end of their block. In a chain, a comment may be a lost rule."""
    found: list[Statement] = []
    parts: list[str] = []
    first, braces = start, 0
    for line, token in tokens:
        if token == "{" and not braces and _opens_block(" ".join("".join(parts).split()), depth):
            heading = " ".join("".join(parts).split())
            found.append(Statement(heading, first, _block(tokens, depth + 1, line)))
            parts = []
        elif token in (";", "\n", "}") and not braces:
            if parts:
                found.append(Statement("".join(parts).strip(), first))
            parts = []
            if token == "}" and not depth:
                raise Malformed(line, "a brace closes that was not opened")
            if token == "}":
                return tuple(found)
        elif parts or not (token.isspace() or token == "\\\n" or (token[0] == "#" and depth < 2)):
            first = first if parts else line
            braces += {"{": 1, "}": -1}.get(token, 0)
            parts.append(" " if token == "\\\n" else token)
    if depth or braces:
        raise Malformed(first if braces else start, "a brace opens that is never closed")
    return tuple(found)


def parse(text: str) -> Statements:
    return _block(_tokens(f"{text}\n"), 0, 1)


def bare(statement: Statement) -> str:
    """Return a statement without its quoted text, in which any word might stand."""
    return re.sub(r'''"[^"]*"''', '""', statement.text)


def table_name(statement: Statement) -> tuple[str, str]:
    """Return a table's family and name. Both are empty for any other statement."""
    found = _TABLE.fullmatch(statement.text)
    return (found[1] or "ip", found[2].strip('"')) if found else ("", "")


def chains(table: Statement) -> dict[str, list[Statement]]:
    """Return the rules of each of a table's chains."""
    found: dict[str, list[Statement]] = {}
    for member in table.body or ():
        if member.text.startswith("chain "):
            rules = [each for each in member.body or () if not _PROPERTY.match(each.text)]
            found.setdefault(member.text.split()[1].strip('"'), []).extend(rules)
    return found


def is_of_iptables(table: Statement) -> bool:
    """Return whether a table looks as iptables makes them: by its names, and a counter a rule."""
    family, name = table_name(table)
    if family == "inet" or name not in ("filter", "nat", "mangle", "raw", "security", "broute"):
        return False
    built_in = [rules for chain, rules in chains(table).items() if chain in _IPTABLES_CHAINS]
    return bool(built_in) and all("counter" in rule.text for rules in built_in for rule in rules)


def lacks_a_part(rule: Statement, table: Statement) -> bool:
    """An older nft prints the part that it cannot translate as a comment."""
    words = bare(rule)
    is_cut = "# xt_" in words or ("#" in words and is_of_iptables(table))
    return is_cut or bool(_OF_XTABLES.search(words))


def _inventory(statements: Statements) -> Counter[str]:
    found = Counter[str]()
    for table in (each for each in statements if table_name(each)[1]):
        name = "table {} {}".format(*table_name(table))
        found[name] = 1
        for member in table.body or ():
            if member.body is not None:
                heading = member.text.replace('"', "")
                found[f"{heading} of {name}"] = 1
        for chain, rules in chains(table).items():
            found[f"rules of chain {chain} of {name}"] += len(rules)
    return found


SYNTAX = Syntax(
    parse,
    _inventory,
    error_line=r":(\d+):\d+-\d+: Error",
    opening=" {",
    closing="}",
    preamble="flush ruleset",
)
