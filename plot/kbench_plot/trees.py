"""The kernel's own trees, drawn with Graphviz: IPv4's LPC-trie and IPv6's radix tree."""

import textwrap
from collections.abc import Iterator

import graphviz

from kbench.report.graphs import trees
from kbench.report.graphs.datasets import Dataset
from kbench.report.wording import captions
from kbench.results.rows import POINT, by, pick
from kbench_plot.graph import Diagram

_CAPTION_CHARACTERS = 110
_TITLES = {"ipv4": "The IPv4 LPC-trie", "ipv6": "The IPv6 radix tree"}
_NOTES = {
    "ipv4": "From /proc/net/fib_trie. Every box is a struct key_vector. An internal node (grey) "
    "takes that many bits after its prefix, and they number its slots; a dot is an empty slot. "
    "A leaf (blue) lists a struct fib_alias for each route.",
    "ipv6": "From the module's walk. Every box is a struct fib6_node, which tests the bit after "
    "its prefix. A blue one has RTN_RTINFO set, and points to its route's struct fib6_info.",
}


def _dot(nodes: list[trees.Node]) -> graphviz.Digraph:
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
    for rows in by(dataset.rows, "kernel", *POINT).values():
        (point, _), family, measured = rows[0].readings[0], rows[0].family, pick(rows)
        shape = [row for row in measured if row.unit == "count"]
        title = f"{_TITLES[family]} of {captions.route_set(point)}, {point.routes:,} routes"
        kernel = captions.kernel(dataset.only(measured).kernels[0])
        caption = f"{_NOTES[family]} {kernel} Engine: {dataset.engine}."
        dot = _dot((trees.ipv4_trie if family == "ipv4" else trees.ipv6_radix)(point.tree or ""))
        lines = textwrap.wrap(captions.printable(caption), _CAPTION_CHARACTERS)
        yield Diagram(f"{family}-tree", captions.printable(title), shape, dot, lines)
