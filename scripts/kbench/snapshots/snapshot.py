"""Reading a snapshot's folder, whole, and listing what a lab cannot have of it."""

import functools
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from kbench.errors import InputError
from kbench.network.links import Link, Links
from kbench.routes.addresses import FAMILIES, Family
from kbench.snapshots import bounds, files, firewall, links, next_hops, paths, routes, rules, shapes
from kbench.snapshots.files import Absent, LeftOut
from kbench.snapshots.firewall import Firewall
from kbench.snapshots.links import Address, Neighbour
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
    "tc": "links with tc programs",
}
_CAME_OR_WENT = "that came or went while the router was saved"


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
    firewall: Firewall
    routes: dict[str, Routes]  # these three by family
    rules: dict[str, list[Rule]]
    answers: dict[str, list[Answer]]
    left_out: dict[str, int]

    @property
    def was_changing(self) -> bool:
        """Return whether routes or links changed while it was taken, so that its files differ."""
        return _count(self.about, "changing") > 0

    @property
    def tracked_flows(self) -> int:
        return _count(self.about, "flows")

    def shape(self, family: Family, kind: str, text: str) -> Shape:
        known = _Known(self.links, self.next_hops, self.unusable, self.was_changing)
        return known.shape(family, kind, text)

    def default_rules(self, family: Family) -> list[Rule]:
        return rules.defaults(family, any(link.kind == "vrf" for link in self.links.values()))

    def all_paths(self) -> Iterator[paths.Path]:
        yield from filter(None, (hop.path for hop in self.next_hops.values()))
        yield from (
            p
            for of_family in self.routes.values()
            for shape in of_family.shapes
            for p in shape.paths
        )


def _count(about: dict[str, str], word: str) -> int:
    text = about.get(word, "").strip()
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0


@dataclass(frozen=True)
class _Known:
    """What a route may name."""

    links: Links
    next_hops: NextHops
    unusable: dict[int, str]
    was_changing: bool

    def shape(self, family: Family, kind: str, text: str) -> Shape:
        used = re.search(r"\bnhid (\d+)", text)
        if used and int(used[1]) in self.unusable:
            raise LeftOut(f"over next hops {self.unusable[int(used[1])]}")
        if self.was_changing and used and int(used[1]) not in self.next_hops and " dev " in text:
            inline = self.shape(family, kind, text.replace(used[0], ""))
            loss = f"next-hop objects {_CAME_OR_WENT}, whose routes hold their paths"
            return replace(inline, losses=(*inline.losses, loss))
        try:
            return shapes.parse(kind, text, family, self.links, self.next_hops)
        except Absent:
            if self.was_changing:
                raise LeftOut(f"over links or next hops {_CAME_OR_WENT}") from None
            raise


def _sysctl(line: str, known: Links) -> tuple[str, int]:
    if not (found := _SYSCTL.fullmatch(line)):
        raise ValueError("it is not written as ipv4/conf/LINK/NAME:NUMBER")
    if found[2] not in (None, "all", "default"):
        links.named(known, found[2])
    return found[1], int(found[3])


def _answer(line: str, family: Family) -> Answer:
    address, vrf, text = [*line.split(None, 2), "", ""][:3]
    files.address(address, family.af)
    return Answer(address, files.number(vrf), text)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder, self.left_out = folder, Counter[str]()
        self.was_changing = False

    def file(self, name: str) -> Path:
        return bounds.inside(self._folder, self._folder / f"{name}.txt")

    def each(self, name: str, parse: Callable[[str], _Item]) -> list[_Item]:
        def parse_line(line: str) -> _Item:
            try:
                return parse(line)
            except Absent:
                if self.was_changing:
                    raise LeftOut(f"lines of {name}.txt for links {_CAME_OR_WENT}") from None
                raise

        def leave_out(kind: str) -> None:
            self.left_out[kind] += 1

        return list(files.parsed(self.file(name), parse_line, leave_out))

    def links(self) -> Links:
        taken: set[str | int] = set()

        def parse(line: str) -> Link:
            if (link := links.link(line)).name in taken or link.index in taken:
                raise ValueError("an earlier link has its name or its index")
            taken.update([link.name, link.index])
            return link

        found = Links(self.each("links", parse))
        self.left_out.update(links.losses(found))
        return found

    def neighbours(self, known: Links) -> list[Neighbour]:
        found = self.each("neighbours", lambda line: links.neighbour(line, known))
        return [neighbour for neighbour in found if neighbour]

    def next_hops(self, known: Links) -> tuple[NextHops, dict[int, str]]:
        found = dict(self.each("next-hops", lambda line: next_hops.parse(line, known)))
        unusable = {number: hop for number, hop in found.items() if isinstance(hop, str)}

        def check(line: str) -> None:
            hop = found.get(number := next_hops.id_of(line))
            for member, _ in hop.members if isinstance(hop, NextHop) else ():
                if member in unusable:
                    unusable[number] = unusable[member]
                elif member not in found and self.was_changing:
                    unusable[number] = _CAME_OR_WENT
                elif member not in found:
                    raise ValueError(f"the snapshot has no next hop {member}")

        self.each("next-hops", check)
        self.left_out.update(f"next hops {reason}" for reason in unusable.values())
        usable = {n: h for n, h in found.items() if isinstance(h, NextHop) and n not in unusable}
        self.left_out.update(hop.path.loss for hop in usable.values() if hop.path and hop.path.loss)
        return usable, unusable


def _sysctls_in_order(found: dict[str, int]) -> dict[str, int]:
    """A setting for all links may overwrite that of each. Fields count only under one policy."""
    ordered = sorted(found, key=lambda name: not re.search("/conf/(all|default)/", name))
    return {
        name: found[name]
        for name in ordered
        if "hash_fields" not in name or found.get(name.replace("fields", "policy")) == 3
    }


def read(folder: Path) -> Snapshot:
    bounds.require_readable(folder)
    if not folder.is_dir():
        raise InputError(f"there is no snapshot {folder}", "`kbench snapshot -o DIR` makes one.")
    reader = _Reader(folder)
    about = dict(reader.each("about", lambda line: line.partition(" ")[::2]))
    for word, kind in _UNSAVED.items():
        reader.left_out[kind] += _count(about, word)
    reader.was_changing = _count(about, "changing") > 0
    known = reader.links()
    hops, unusable = reader.next_hops(known)
    saved_firewall = firewall.read(reader.file, about.get("nft", ""), reader.left_out)
    if saved_firewall and _count(about, "br_netfilter"):
        bridges = sum(bool(known.ports(link)) for link in known.values())
        reader.left_out["bridges' own calls of the IP firewall, by br_netfilter"] += bridges
    saved_routes, saved_rules, answers = {}, {}, {}
    for name, family in FAMILIES.items():
        parse = functools.partial(_Known(known, hops, unusable, reader.was_changing).shape, family)
        saved_routes[name] = routes.read(
            reader.file(f"{name}-routes"), family, parse, reader.left_out
        )
        if reader.was_changing:  # a dump may then pass a route twice
            saved_routes[name] = saved_routes[name].without_repeats()
        found = reader.each(f"{name}-rules", functools.partial(rules.parse, family=family))
        saved_rules[name] = sorted(found, key=lambda rule: rule.priority)
        answers[name] = reader.each(f"{name}-answers", functools.partial(_answer, family=family))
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
        addresses=reader.each("addresses", lambda line: links.address(line, known)),
        neighbours=reader.neighbours(known),
        next_hops=hops,
        unusable=unusable,
        sysctls=_sysctls_in_order(dict(reader.each("sysctls", lambda line: _sysctl(line, known)))),
        firewall=saved_firewall,
        routes=saved_routes,
        rules=saved_rules,
        answers=answers,
        left_out=dict(+reader.left_out),
    )
