"""One family of a snapshot as a lab gets it: with its traffic, and with one thing changed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError, unknown
from kbench.network.links import LOOPBACK, Link
from kbench.routes import addresses
from kbench.routes.addresses import Family
from kbench.routes.routeset import RouteSet, generator
from kbench.snapshots import link_messages, shapes, sides
from kbench.snapshots.firewall import Firewall
from kbench.snapshots.links import Neighbour
from kbench.snapshots.next_hops import NextHop, NextHops
from kbench.snapshots.paths import Path
from kbench.snapshots.routes import Routes
from kbench.snapshots.routing import Tables
from kbench.snapshots.shapes import Shape
from kbench.snapshots.snapshot import Snapshot
from kbench.snapshots.traffic import Inside, Traffic

OBJECTS, INLINE, NO_FIREWALL, LOSE = "objects", "inline", "no-firewall", "lose:"


def needed_first(snapshot: Snapshot, routes: Routes) -> NDArray[np.bool_]:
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
    inside: Inside
    routes: Routes
    next_hops: NextHops
    firewall: Firewall
    lost: Link | None = None
    has_saved_routes: bool = True  # so that the router's own answers hold

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.snapshot, self.routes, self.next_hops)

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.tables, self.inside)

    @property
    def entrance(self) -> Link:
        return self.inside.link

    @property
    def prefixes(self) -> RouteSet:
        return self.traffic.prefixes

    @property
    def source(self) -> str:
        """Return the address of the first host on the inside."""
        return self.family.texts(np.frombuffer(self.inside.hosts[0], np.uint8)[None])[0]

    def paths_of(self, shape: Shape) -> list[Path]:
        return self.tables.paths_of(shape)

    @cached_property
    def neighbours(self) -> list[Neighbour]:
        """Return the saved neighbours, and invented ones for the other gateways and hosts."""
        saved, links = self.snapshot, self.snapshot.links
        found = {(each.link, each.address): each for each in saved.neighbours}
        wanted = {(path.link, path.gateway) for path in saved.all_paths() if path.gateway}
        wanted.update((self.entrance.index, host) for host in self.inside.hosts)
        for number, (index, address) in enumerate(sorted(wanted - found.keys())):
            link = links.by_index[index]
            if link.is_up and not (
                link.is_point_to_point or link.kind == "vrf" or index == LOOPBACK
            ):
                mac = link_messages.invented_mac(b"n", number)
                found[index, address] = Neighbour(index, address, mac)
        return list(found.values())

    def dsts(self) -> tuple[int, int]:
        """Count the dsts of a CPU that has used one path of each prefix, and every path."""
        counted = [(s, n) for s, n in self.routes.counted_shapes() if not s.is_automatic]

        def shared(shape_counts: list[tuple[Shape, int]]) -> int:
            used = {
                replace(p, weight=1)
                for s, _ in shape_counts
                if s.next_hop
                for p in self.paths_of(s)
            }
            return len(used)

        reached = [(shape, count) for shape, count in counted if self.traffic.leads_out(shape)]
        inline = self.traffic.outward & self.routes.having(lambda shape: not shape.next_hop)
        most = sum(count * max(len(s.paths), 1) for s, count in counted if not s.next_hop)
        used = len(self.routes.prefixes[inline].distinct()) + shared(reached)
        return used, most + shared(counted)

    def resized(self, prefixes: RouteSet, seed: int) -> "Router":
        """Return the router with these prefixes. Each new one is routed as a random old one is."""
        if len(prefixes) == len(self.prefixes):
            return self
        routes, keys = self.routes, self.routes.prefixes.keys()
        free = self.traffic.outward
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
        without_carrier = {
            link.index for link in self.snapshot.links.values() if not link.has_carrier
        }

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
                or not all(w.gateway and w.link not in without_carrier for w in ways)
            ):
                return shape
            ids = [number(NextHop(way)) for way in ways]
            members = tuple((id_, path.weight) for id_, path in zip(ids, shape.paths, strict=True))
            return replace(
                shape, paths=(), next_hop=number(NextHop(None, members)) if ids[1:] else ids[0]
            )

        routes = self.routes.reshaped(change)
        new_hops = {number: hop for hop, number in numbers.items()}
        return replace(self, routes=routes, next_hops={**self.next_hops, **new_hops})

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
            if not self.firewall:
                raise InputError("the router has no firewall to do without", f"Drop {NO_FIREWALL}.")
            return replace(self, firewall=Firewall())
        lost = _named(self.snapshot, word.removeprefix(LOSE))
        if lost in self.snapshot.links.stack(self.entrance):
            cause = f"the {self.family.title} packets come in by {lost.name}, so it cannot be lost"
            raise InputError(cause, "Name another link with iif in the scenario.")
        return replace(self, lost=lost)


def _named(snapshot: Snapshot, name: str) -> Link:
    usable = {n: link for n, link in snapshot.links.items() if link.is_live}
    if name not in usable:
        raise unknown("link that is up called", name, usable)
    return usable[name]


def of(snapshot: Snapshot, family: Family, iif: str, *, lost: set[str]) -> Router | None:
    """Return the router as it was saved, or None if it does not forward this family."""
    entrance = _named(snapshot, iif) if iif else None
    if entrance and snapshot.links.is_port(entrance):
        cause = f"{iif} is a port of {entrance.master}, and routes nothing itself"
        raise InputError(cause, f"Give iif the name {entrance.master}.")
    if not (found := sides.traffic(snapshot, family, entrance, lost)):
        return None
    routes = snapshot.routes[family.name]
    return Router(snapshot, family, found.inside, routes, snapshot.next_hops, snapshot.firewall)
