"""Parsing the kernel's listings of its routing trees into nodes, in depth-first order."""

import ipaddress
import re
from dataclasses import dataclass, field

_MOST_EMPTY_DRAWN = 8  # slots of one node
_TRIE_LINE = re.compile(r"( *)(?:\+-- (\S+) (\d+) (\d+) (\d+)|\|-- (\S+)|(/\d+))")


@dataclass
class Node:
    depth: int
    edge: str  # from its parent
    lines: list[str]
    holds_route: bool
    slots: list[str] = field(default_factory=list)


def ipv4_trie(text: str) -> list[Node]:
    """Parse the text of /proc/net/fib_trie."""
    nodes: list[Node] = []
    above: list[tuple[int, int, int]] = []  # each ancestor's indent, prefix length and bits
    for match in filter(None, map(_TRIE_LINE.match, text.splitlines())):
        indent, prefix, bits, full, empty, leaf, length = match.groups()
        if length:
            nodes[-1].lines.append(f"fib_alias {length}")
            continue
        above = [ancestor for ancestor in above if ancestor[0] < len(indent)]
        address, _, prefix_length = (prefix or leaf).partition("/")
        _, start, width = above[-1] if above else (0, 0, 0)
        edge = f"{int(ipaddress.ip_address(address)):032b}"[start : start + width]
        if leaf:
            nodes.append(Node(len(above), edge, [leaf], True))
        else:
            lines = [prefix, f"bits {bits}, full {full}, empty {empty}"]
            slots = []
            if int(empty) <= _MOST_EMPTY_DRAWN:
                slots = [f"{slot:0{bits}b}" for slot in range(2 ** int(bits))]
            nodes.append(Node(len(above), edge, lines, False, slots))
            above.append((len(indent), int(prefix_length), int(bits)))
    return nodes


def ipv6_radix(text: str) -> list[Node]:
    """Parse the listing of the IPv6 tree that kbench's kernel module writes."""
    edges = {"root": "", "left": "0", "right": "1", "subtree": "source"}
    nodes = []
    for line in text.splitlines():
        facts = dict(word.split("=") for word in line.split())
        holds_route = facts["route"] == "1"
        lines = [facts["prefix"], "fib6_info"] if holds_route else [facts["prefix"]]
        nodes.append(Node(int(facts["depth"]), edges[facts["branch"]], lines, holds_route))
    return nodes
