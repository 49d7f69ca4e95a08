"""Reading a snapshot's folder, whole, and listing what a lab cannot have of it."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from kbench.errors import InputError
from kbench.routes.addresses import FAMILIES, Family
from kbench.snapshots import bounds, files, links, next_hops, paths, routes, rules, shapes
from kbench.snapshots.files import LeftOut
from kbench.snapshots.links import Address, Links, Neighbour
from kbench.snapshots.next_hops import NextHop, NextHops
from kbench.snapshots.routes import Routes
from kbench.snapshots.rules import Rule
from kbench.snapshots.shapes import Shape

_Item = TypeVar("_Item")
_SYSCTL = re.compile(r"(ipv[46]/(?:conf/([^/]+)/)?\w+)\s*[:=]\s*(-?\d+)")
# What about.txt counts, and no lab gets.
_UNSAVED = {
    "iptables": "tables of legacy iptables",
    "mpls": "routes for packets that come in with an MPLS label",
    "ipsec": "IPsec policies",
    "unread": "nftables rulesets, if there is one, since the router has no nft",
}
_NFTABLES = ["NETFILTER", "NF_TABLES", "NF_TABLES_INET", "NF_CONNTRACK", "NFT_CT"]
# The further options of the kernel that a ruleset's words need.
_FOR_WORDS = {
    r"table netdev|hook (in|e)gress": "NF_TABLES_NETDEV NETFILTER_INGRESS",
    r"table arp": "NF_TABLES_ARP",
    r"table bridge": "BRIDGE NF_TABLES_BRIDGE",
    r"limit rate": "NFT_LIMIT",
    r"log": "NFT_LOG NF_LOG_SYSLOG",
    r"reject": "NFT_REJECT",
    r"fib": "NFT_FIB_IPV4 NFT_FIB_IPV6 NFT_FIB_INET",
    r"type nat": "NF_NAT NFT_NAT NFT_MASQ NFT_REDIR",
    r"ct (mark|count)": "NF_CONNTRACK_MARK NFT_CONNLIMIT",
    r"quota": "NFT_QUOTA",
    r"jhash|symhash|numgen": "NFT_HASH NFT_NUMGEN",
    r"flowtable": "NETFILTER_INGRESS NF_FLOW_TABLE NF_FLOW_TABLE_INET NFT_FLOW_OFFLOAD",
}
_FOR_ENCAP = {
    paths.MPLS: ["LWTUNNEL", "MPLS", "MPLS_ROUTING", "MPLS_IPTUNNEL"],
    paths.SEG6: ["IPV6_SEG6_LWTUNNEL"],
}


@dataclass(frozen=True)
class Answer:
    """What the router's kernel said of one address."""

    address: str
    vrf: int  # its index, or 0
    text: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    name: str
    digest: str
    about: dict[str, str]
    links: Links
    addresses: list[Address]
    neighbours: list[Neighbour]
    next_hops: NextHops
    unusable: dict[int, str]  # the next hops that are left out, each with the reason
    sysctls: dict[str, int]  # by their paths under /proc/sys/net
    ruleset: str
    routes: dict[str, Routes]  # these three by family
    rules: dict[str, list[Rule]]
    answers: dict[str, list[Answer]]
    left_out: dict[str, int]

    def shape(self, family: Family, kind: str, text: str) -> Shape:
        return _shape(family, self.links, self.next_hops, self.unusable, kind, text)

    def default_rules(self, family: Family) -> list[Rule]:
        return rules.defaults(family, any(link.kind == "vrf" for link in self.links.values()))

    def all_paths(self) -> Iterator[paths.Path]:
        yield from filter(None, (hop.path for hop in self.next_hops.values()))
        yield from (p for own in self.routes.values() for shape in own.shapes for p in shape.paths)

    @property
    def config(self) -> list[str]:
        """Return the options that the lab's kernel needs, beyond those of any lab."""
        names = ["VLAN_8021Q"] * any(link.parent for link in self.links.values())
        names += [n for path in set(self.all_paths()) for n in _FOR_ENCAP.get(path.encap_type, ())]
        names += _NFTABLES * bool(self.ruleset)
        words = re.sub(r'"[^"]*"|#.*', "", self.ruleset)
        for pattern, options in _FOR_WORDS.items():
            names += options.split() * bool(re.search(rf"\b({pattern})\b", words))
        return sorted({f"CONFIG_{name}" for name in names})


def _shape(
    family: Family, known: Links, hops: NextHops, unusable: dict[int, str], kind: str, text: str
) -> Shape:
    used = re.search(r"\bnhid (\d+)", text)
    if used and int(used[1]) in unusable:
        raise LeftOut(f"over next hops {unusable[int(used[1])]}")
    return shapes.parse(kind, text, family, known, hops)


def _sysctl(line: str, known: Links) -> tuple[str, int]:
    if not (found := _SYSCTL.fullmatch(line)):
        raise ValueError("it is not written as ipv4/conf/LINK/NAME:NUMBER")
    if found[2] not in (None, "all", "default"):
        known.named(found[2])
    return found[1], int(found[3])


def _answer(line: str) -> Answer:
    address, vrf, text = [*line.split(None, 2), "", ""][:3]
    files.address(address)
    return Answer(address, files.number(vrf), text)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder, self.left_out = folder, Counter[str]()

    def file(self, name: str) -> Path:
        return bounds.inside(self._folder, self._folder / f"{name}.txt")

    def each(self, name: str, parse: Callable[[str], _Item]) -> list[_Item]:
        return list(files.parsed(self.file(name), parse, lambda kind: self.left_out.update([kind])))

    def links(self) -> Links:
        found, indices = Links(), set()

        def add(line: str) -> None:
            if (link := links.link(line)).name in found or link.index in indices:
                raise ValueError("an earlier link has its name or its index")
            found[link.name] = link
            indices.add(link.index)

        self.each("links", add)
        self.left_out.update(link.loss for link in found.values() if link.loss)
        return found

    def next_hops(self, known: Links) -> tuple[NextHops, dict[int, str]]:
        found = dict(self.each("next-hops", lambda line: next_hops.parse(line, known)))
        unusable = {number: hop for number, hop in found.items() if isinstance(hop, str)}

        def check(line: str) -> None:
            number, hop = next_hops.parse(line, known)
            for member, _ in hop.members if isinstance(hop, NextHop) else ():
                if member not in found:
                    raise ValueError(f"the snapshot has no next hop {member}")
                if member in unusable:
                    unusable[number] = unusable[member]

        self.each("next-hops", check)
        self.left_out.update(f"next hops {reason}" for reason in unusable.values())
        usable = {n: h for n, h in found.items() if isinstance(h, NextHop) and n not in unusable}
        return usable, unusable

    def ruleset(self) -> str:
        """Return its text with every line in its place, for nft's messages."""
        said = [line for _, line in files.lines(self.file("ruleset"))]
        if of_iptables := sum(bool(re.search(r"\bxt (match|target)|# xt_", x)) for x in said):
            self.left_out["rules of iptables, and with them the whole ruleset"] += of_iptables
        if of_iptables or not said:
            return ""
        text = self.file("ruleset").read_text("utf-8-sig", "replace")
        bounds.require_no_include(self.file("ruleset"), text)
        return text if text.endswith("\n") else f"{text}\n"  # nft knows a comment by its end


def _sysctls_in_order(found: dict[str, int]) -> dict[str, int]:
    """A setting for all links may overwrite that of each. Fields count only under one policy."""
    ordered = sorted(found, key=lambda name: not re.search("/conf/(all|default)/", name))
    return {
        name: found[name]
        for name in ordered
        if "hash_fields" not in name or found.get(name.replace("fields", "policy")) == 3
    }


def read(folder: Path) -> Snapshot:
    if not folder.is_dir():
        raise InputError(f"there is no snapshot {folder}", "`kbench snapshot -o DIR` makes one.")
    reader = _Reader(folder)
    about = dict(reader.each("about", lambda line: line.partition(" ")[::2]))
    for word, kind in _UNSAVED.items():
        reader.left_out[kind] += int(about[word]) if about.get(word, "").isdecimal() else 0
    known = reader.links()
    hops, unusable = reader.next_hops(known)
    own_routes, own_rules, answers = {}, {}, {}
    for name, family in FAMILIES.items():
        parse = functools.partial(_shape, family, known, hops, unusable)
        own_routes[name] = routes.read(
            reader.file(f"{name}-routes"), family, parse, reader.left_out
        )
        found = reader.each(f"{name}-rules", functools.partial(rules.parse, family=family))
        own_rules[name] = sorted(found, key=lambda rule: rule.priority)
        answers[name] = reader.each(f"{name}-answers", _answer)
    digest = hashlib.sha256()
    for file in sorted(folder.glob("*.txt")):
        if bounds.inside(folder, file).is_file():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return Snapshot(
        name=folder.resolve().name,
        digest=digest.hexdigest()[:16],
        about=about,
        links=known,
        addresses=reader.each("addresses", known.address),
        neighbours=list(filter(None, reader.each("neighbours", known.neighbour))),
        next_hops=hops,
        unusable=unusable,
        sysctls=_sysctls_in_order(dict(reader.each("sysctls", lambda line: _sysctl(line, known)))),
        ruleset=reader.ruleset(),
        routes=own_routes,
        rules=own_rules,
        answers=answers,
        left_out=dict(+reader.left_out),
    )
