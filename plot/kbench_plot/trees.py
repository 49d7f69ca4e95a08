"""The kernel's own trees, drawn with Graphviz: IPv4's LPC-trie and IPv6's radix tree."""

import ipaddress
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

import graphviz

from kbench.report import captions
from kbench.report.datasets import Dataset
from kbench.results.rows import POINT, columns, pick
from kbench_plot.graph import Diagram

_MOST_EMPTY_DRAWN = 8  # slots of one node
_CAPTION_CHARACTERS = 110
_TRIE_LINE = re.compile(r"( *)(?:\+-- (\S+) (\d+) (\d+) (\d+)|\|-- (\S+)|(/\d+))")
_TITLES = {"ipv4": "The IPv4 LPC-trie", "ipv6": "The IPv6 radix tree"}
_NOTES = {
    "ipv4": "From /proc/net/fib_trie. Every box is a struct key_vector. An internal node (grey) "
    "takes that many bits after its prefix, and they number its slots; a dot is an empty slot. "
    "A leaf (blue) lists a struct fib_alias for each route.",
    "ipv6": "From the module's walk. Every box is a struct fib6_node, which tests the bit after "
    "its prefix. A blue one has RTN_RTINFO set, and points to its route's struct fib6_info.",
}


@dataclass
class _Node:
    depth: int
    edge: str  # from its parent
    lines: list[str]
    holds_route: bool
    slots: list[str] = field(default_factory=list)


def _trie(text: str) -> list[_Node]:
    nodes: list[_Node] = []
    above: list[tuple[int, int, int]] = []  # each ancestor's indent, prefix length and bits
    for match in filter(None, map(_TRIE_LINE.match, text.splitlines())):
        indent, prefix, bits, full, empty, leaf, length = match.groups()
        if length:
            nodes[-1].lines.append(f"fib_alias {length}")
            continue
        above = [ancestor for ancestor in above if ancestor[0] < len(indent)]
        address, _, own_length = (prefix or leaf).partition("/")
        _, start, width = above[-1] if above else (0, 0, 0)
        edge = f"{int(ipaddress.ip_address(address)):032b}"[start : start + width]
        if leaf:
            nodes.append(_Node(len(above), edge, [leaf], True))
        else:
            lines = [prefix, f"bits {bits}, full {full}, empty {empty}"]
            every = [f"{slot:0{bits}b}" for slot in range(2 ** int(bits))]
            nodes.append(
                _Node(len(above), edge, lines, False, every * (int(empty) <= _MOST_EMPTY_DRAWN))
            )
            above.append((len(indent), int(own_length), int(bits)))
    return nodes


def _radix(text: str) -> list[_Node]:
    edges = {"root": "", "left": "0", "right": "1", "subtree": "source"}
    nodes = []
    for line in text.splitlines():
        facts = dict(word.split("=") for word in line.split())
        holds_route = facts["route"] == "1"
        lines = [facts["prefix"], *["fib6_info"] * holds_route]
        nodes.append(_Node(int(facts["depth"]), edges[facts["branch"]], lines, holds_route))
    return nodes


def _dot(nodes: list[_Node]) -> graphviz.Digraph:
    font = {"fontname": "Helvetica", "fontsize": "10"}
    dot = graphviz.Digraph(
        "tree",
        graph_attr=font | {"ordering": "out", "ranksep": "0.3", "pad": "0.15"},
        node_attr=font | {"shape": "box", "style": "filled,rounded", "color": "#666666"},
        edge_attr=font | {"arrowsize": "0.6", "color": "#666666"},
    )
    path: list[int] = []
    children: list[dict[str, str]] = [dict.fromkeys(node.slots, "") for node in nodes]
    for number, node in enumerate(nodes):
        fill = "#cfe6f5" if node.holds_route else "#eeeeee"
        dot.node(f"n{number}", "\\n".join(map(graphviz.escape, node.lines)), fillcolor=fill)
        if path := path[: node.depth]:
            children[path[-1]][node.edge] = f"n{number}"
        path.append(number)
    for number, slots in enumerate(children):
        for edge, child in slots.items():
            if not child:
                dot.node(f"n{number}s{edge}", "", shape="point")
            dot.edge(f"n{number}", child or f"n{number}s{edge}", f" {edge}")
    return dot


def diagrams(dataset: Dataset) -> Iterator[Diagram]:
    for point in dataset.points:
        family = point.family
        own = pick(dataset.rows, **columns(point, "kernel", *POINT))
        shape = [row for row in own if row.unit == "count"]
        title = f"{_TITLES[family]} of {captions.route_set(point)}, {point.routes:,} routes"
        kernel = captions.kernel(dataset.only(own).kernels[0])
        caption = f"{_NOTES[family]} {kernel} Engine: {dataset.engine}."
        dot = _dot((_trie if family == "ipv4" else _radix)(point.tree or ""))
        lines = textwrap.wrap(captions.printable(caption), _CAPTION_CHARACTERS)
        yield Diagram(f"{family}-tree", captions.printable(title), shape, dot, lines)
