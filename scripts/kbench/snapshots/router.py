"""One family of a snapshot as a lab gets it: where packets enter, and with one thing changed."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError, unknown
from kbench.routes import addresses, lpm, patterns
from kbench.routes.addresses import Family
from kbench.routes.routeset import RouteSet, generator
from kbench.snapshots import next_hops, shapes
from kbench.snapshots.links import LOOPBACK, Link
from kbench.snapshots.next_hops import NextHop, NextHops
from kbench.snapshots.paths import Path
from kbench.snapshots.routes import Routes
from kbench.snapshots.shapes import Shape
from kbench.snapshots.snapshot import Snapshot

OBJECTS, INLINE, NO_FIREWALL, LOSE = "objects", "inline", "no-firewall", "lose:"

_FAR_SOURCES = {"ipv4": "198.51.100.1", "ipv6": "2001:db8:ffff::1"}


def ground(snapshot: Snapshot, routes: Routes) -> NDArray[np.bool_]:
    """Return which routes must come first: those of the links' subnets, and those to gateways."""
    width = routes.prefixes.family.width
    gateways = {path.gateway for path in snapshot.all_paths() if len(path.gateway) == width}
    packed = np.frombuffer(b"".join(gateways), np.uint8).reshape(-1, width)
    found = routes.having(lambda shape: shape.is_direct and shape.protocol == shapes.KERNEL)
    direct = np.flatnonzero(routes.having(lambda shape: shape.is_direct))
    starts, ends = (routes.prefixes[direct].addresses, routes.prefixes[direct].last_addresses)
    keys = np.sort(addresses.keys(packed))
    first, last = np.searchsorted(keys, addresses.keys(starts)), addresses.keys(ends)
    found[direct[first < np.searchsorted(keys, last, "right")]] = True
    return found


@dataclass(frozen=True, eq=False)
class Router:
    snapshot: Snapshot
    family: Family
    entrance: Link
    routes: Routes
    next_hops: NextHops
    ruleset: str
    lost: Link | None = None
    has_saved_routes: bool = True  # so that the router's own answers hold

    def paths_of(self, shape: Shape) -> list[Path]:
        own = next_hops.paths_of(shape.next_hop, self.next_hops) if shape.next_hop else shape.paths
        return list(filter(None, own))

    def _is_reached(self, shape: Shape) -> bool:
        """Return whether the route is in the entrance's VRF or, like the entrance, in none."""
        links = self.snapshot.links
        if shape.is_automatic:
            return False
        if table := links.table_of(self.entrance):
            return shape.table == table
        return all(link.number != shape.table for link in links.values() if link.kind == "vrf")

    def _is_drawn(self, shape: Shape) -> bool:
        """Each random address on a link itself would be a new neighbour, as on no real router."""
        return self._is_reached(shape) and not shape.is_direct

    @cached_property
    def prefixes(self) -> RouteSet:
        """Return those from which destinations are drawn, whose number is the point's size."""
        return self.routes.prefixes[self.routes.having(self._is_drawn)].distinct()

    @cached_property
    def source(self) -> str:
        """Return an address whose route leads back by the entrance, as rp_filter asks."""

        def leads_back(shape: Shape) -> bool:
            by = {path.link for path in self.paths_of(shape)}
            return self._is_reached(shape) and self.entrance.index in by and not shape.source[1]

        reached = self.routes[self.routes.having(self._is_reached)]
        back = reached.having(leads_back)
        near = reached.prefixes[back][
            np.argsort(~reached.having(lambda s: s.is_direct)[back], kind="stable")[:100]
        ]
        own = {address.local for address in self.snapshot.addresses}
        for step in (2, 1, 0):
            tried = near.addresses.copy()
            tried[:, -1] |= step & ~near.masks[:, -1]
            tried = patterns.forwardable(self.family, tried)
            found = lpm.match(reached.prefixes, tried)
            for row in tried[(found != lpm.MISS) & back[found]]:
                if row.tobytes() not in own and row[0]:
                    return self.family.texts(row[None])[0]
        return _FAR_SOURCES[self.family.name]

    def dsts(self) -> tuple[int, int]:
        """Count the dsts of a CPU that has used one path of each prefix, and every path."""
        counted = [(s, n) for s, n in self.routes.counted_shapes() if not s.is_automatic]

        def shared(own: list[tuple[Shape, int]]) -> int:
            used = {replace(p, weight=1) for s, _ in own if s.next_hop for p in self.paths_of(s)}
            return len(used)

        reached = [(shape, count) for shape, count in counted if self._is_drawn(shape)]
        inline = self.routes.having(lambda shape: self._is_drawn(shape) and not shape.next_hop)
        most = sum(count * max(len(s.paths), 1) for s, count in counted if not s.next_hop)
        return len(self.routes.prefixes[inline].distinct()) + shared(reached), most + shared(
            counted
        )

    def resized(self, prefixes: RouteSet, seed: int) -> "Router":
        """Return the router with these prefixes. Each new one is routed as a random old one is."""
        if len(prefixes) == len(self.prefixes):
            return self
        routes, keys = self.routes, self.routes.prefixes.keys()
        free = routes.having(self._is_drawn)
        kept = routes[~free | np.isin(keys, prefixes.keys())]
        new = prefixes[~np.isin(prefixes.keys(), self.prefixes.keys())]
        models = routes[generator(seed, "grown").choice(np.flatnonzero(free), len(new))]
        columns = ((kept.shape_numbers, models.shape_numbers), (kept.lines, models.lines))
        both = Routes(kept.prefixes + new, routes.shapes, *map(np.concatenate, columns))
        return replace(
            self,
            routes=both[np.argsort(both.prefixes.keys(), kind="stable")],
            has_saved_routes=False,
        )

    def _with_objects(self) -> "Router":
        numbers: dict[NextHop, int] = {}
        first = max([*self.next_hops, *self.snapshot.unusable], default=0) + 1
        dark = {link.index for link in self.snapshot.links.values() if not link.has_carrier}

        def number(hop: NextHop) -> int:
            return numbers.setdefault(hop, first + len(numbers))

        def change(shape: Shape) -> Shape:
            ways = [replace(path, weight=1) for path in shape.paths]
            is_fit = (
                shape.type == shapes.UNICAST and not shape.source[1] and len(set(ways)) == len(ways)
            )
            if (
                not is_fit
                or shape.next_hop
                or not all(w.gateway and w.link not in dark for w in ways)
            ):
                return shape
            ids = [number(NextHop(way)) for way in ways]
            members = tuple((id_, path.weight) for id_, path in zip(ids, shape.paths, strict=True))
            return replace(
                shape, paths=(), next_hop=number(NextHop(None, members)) if ids[1:] else ids[0]
            )

        routes = self.routes.reshaped(change)
        made = {number: hop for hop, number in numbers.items()}
        return replace(self, routes=routes, next_hops={**self.next_hops, **made})

    def _inline(self, shape: Shape) -> Shape:
        ways = self.paths_of(shape)
        if not shape.next_hop or not all(way.gateway for way in ways) or not ways:
            return shape
        return replace(
            shape, next_hop=0, paths=tuple(ways) if ways[1:] else (replace(ways[0], weight=1),)
        )

    def what_if(self, word: str) -> "Router":
        if word == OBJECTS:
            return self._with_objects()
        if word == INLINE:
            return replace(self, routes=self.routes.reshaped(self._inline))
        if word == NO_FIREWALL:
            if not self.ruleset:
                raise InputError("the router has no ruleset to do without", f"Drop {NO_FIREWALL}.")
            return replace(self, ruleset="")
        lost = _named(self.snapshot, word.removeprefix(LOSE))
        if lost is self.entrance or lost.name == self.entrance.parent:
            cause = f"the {self.family.title} packets come in by {lost.name}, so it cannot be lost"
            raise InputError(cause, "Name another link with iif in the scenario.")
        return replace(self, lost=lost)


def _named(snapshot: Snapshot, name: str) -> Link:
    usable = {n: link for n, link in snapshot.links.items() if link.is_up and link.has_carrier}
    if name not in usable:
        raise unknown("link that is up called", name, usable)
    return usable[name]


def _entrances(snapshot: Snapshot, family: Family) -> list[Link]:
    """Return the links that could take packets from outside, and forward them."""
    links = snapshot.links
    return [
        link
        for link in links.values()
        if link.is_up and link.has_carrier and link.index != LOOPBACK and link.kind != "vrf"
        if links.table_of(link) or not link.master
        if snapshot.sysctls.get(
            f"{family.name}/conf/{'all' if family.width > 4 else link.name}/forwarding"
        )
    ]


def of(snapshot: Snapshot, family: Family, iif: str, *, lost: set[str]) -> Router | None:
    """Return the router as it was saved, or None if it does not forward this family.

    Unless `iif` names a link, packets enter the largest VRF by the link that the fewest routes use.
    """
    links, routes = snapshot.links, snapshot.routes[family.name]
    usable = _entrances(snapshot, family)
    if iif:
        usable = [link for link in [_named(snapshot, iif)] if link in usable]
    if not usable:
        return None
    router = Router(snapshot, family, usable[0], routes, snapshot.next_hops, snapshot.ruleset)
    tables, users = Counter[int](), Counter[int]()
    vrfs = {link.number for link in links.values() if link.kind == "vrf"}
    for shape, count in routes.counted_shapes():
        if not shape.is_automatic:
            tables[shape.table * (shape.table in vrfs)] += count
            users.update({path.link: count for path in router.paths_of(shape)})
    addressed = {a.link for a in snapshot.addresses if len(a.local) == family.width and not a.scope}

    def rank(link: Link) -> tuple[int, ...]:
        is_bare = link.index not in addressed
        return -tables[links.table_of(link)], link.name in lost, is_bare, users[link.index]

    return replace(router, entrance=min(usable, key=rank))
