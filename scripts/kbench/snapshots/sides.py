"""Telling a router's inside from its outside, by its routes, its rules and its NAT."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from kbench.network.links import LOOPBACK, Link
from kbench.network.rule_lookup import Packet
from kbench.routes import addresses, lpm, patterns
from kbench.routes.addresses import IPV6, Family
from kbench.snapshots import shapes
from kbench.snapshots.routing import Tables
from kbench.snapshots.snapshot import Snapshot
from kbench.snapshots.traffic import Inside, Traffic

_FAR_SOURCES = {"ipv4": "198.51.100.1", "ipv6": "2001:db8:ffff::1"}
_LONGEST_DEFAULT = 3  # VPNs write a default route as two halves, and some IPv6 routers as 2000::/3
_UNIQUE_LOCAL = b"\xfc" + bytes(15), 7
_HOSTS = 16  # so that a list of replies is not all for one address, and routed only once
_MOST_LINKS, _MOST_SUBNETS, _MOST_SOURCES, _MOST_MARKS = 16, 50, 3, 8  # that are tried


def _uplinks(saved: Snapshot) -> frozenset[int]:
    """Return the links that a default route of any table leads to, and those that NAT names."""
    found = {link.index for link in saved.links.values() if link.name in saved.firewall.nat_links}
    for routes in saved.routes.values():
        tables = Tables(saved, routes, saved.next_hops)
        for shape, _ in routes[routes.prefixes.lengths <= _LONGEST_DEFAULT].counted_shapes():
            if shape.type == shapes.UNICAST:
                found.update(path.link for path in tables.paths_of(shape))
    return frozenset(found)


def _following(start: bytes, count: int) -> list[bytes]:
    first = int.from_bytes(start)
    last = min(first + count, (first | 0xFFFF_FFFF) + 1)  # the module counts in the last 32 bits
    return [number.to_bytes(len(start)) for number in range(first, last)]


class _Sides:
    def __init__(self, saved: Snapshot, family: Family) -> None:
        self._saved, self._family = saved, family
        self._tables = Tables(saved, saved.routes[family.name], saved.next_hops)
        self._uplinks = _uplinks(saved)
        self._nat_sources = saved.firewall.nat_sources(family)
        self._gateways = {path.gateway for path in saved.all_paths()}

    def forwards(self, link: Link) -> bool:
        """Return whether a link could take packets from outside the machine, and forward them."""
        saved, name = self._saved, "all" if self._family is IPV6 else link.name
        forwarding = saved.sysctls.get(f"{self._family.name}/conf/{name}/forwarding")
        return saved.links.can_be_entrance(link) and bool(forwarding)

    @cached_property
    def _shapes_by_link(self) -> dict[int, list[int]]:
        """Return the numbers of the shapes that lead to each link."""
        found = defaultdict(list)
        for number, shape in enumerate(self._tables.routes.shapes):
            if shape.type == shapes.UNICAST and not shape.source[1]:
                for index in {path.link for path in self._tables.paths_of(shape)}:
                    found[index].append(number)
        return found

    @cached_property
    def _known_hosts(self) -> dict[int, list[bytes]]:
        found = defaultdict(list)
        for each in self._saved.neighbours:
            if len(each.address) == self._family.width and each.address not in self._gateways:
                found[each.link].append(each.address)
        return found

    def _is_behind_nat(self, address: bytes) -> bool:
        return any(addresses.covers(prefix, address) for prefix in self._nat_sources)

    def _first_hosts(self, link: Link) -> list[bytes]:
        """Return addresses that a host on the link might have, the likeliest first."""
        routes, family = self._tables.routes, self._family
        back = routes[np.isin(routes.shape_numbers, self._shapes_by_link[link.index])]
        back = back[back.prefixes.lengths > _LONGEST_DEFAULT]
        direct_first = np.argsort(~back.having(lambda shape: shape.is_direct), kind="stable")
        subnets = back.prefixes[direct_first[:_MOST_SUBNETS]]
        found = sorted(self._known_hosts[link.index])[:_MOST_SUBNETS]
        for start, mask in zip(subnets.addresses.tolist(), subnets.masks.tolist(), strict=True):
            found += [bytes([*start[:-1], start[-1] | step & ~mask[-1]]) for step in (2, 1, 0)]
        packed = np.frombuffer(b"".join(found), np.uint8).reshape(-1, family.width)
        usable = [row.tobytes() for row in patterns.forwardable(family, packed) if row[0]]

        def rank(address: bytes) -> tuple[bool, bool]:
            is_unique_local = family is IPV6 and addresses.covers(_UNIQUE_LOCAL, address)
            return not self._is_behind_nat(address), is_unique_local

        return sorted(dict.fromkeys(usable), key=rank)

    def _host_ranges(self, link: Link, firsts: list[bytes]) -> list[tuple[bytes, ...]]:
        """Return runs of addresses that are routed by the link, no two by the same route."""
        runs = [_following(first, _HOSTS) for first in firsts]
        tried = [host for run in runs for host in run]
        packed = np.frombuffer(b"".join(tried), np.uint8).reshape(-1, self._family.width)
        far = self._family.parse(_FAR_SOURCES[self._family.name]).tobytes()
        rows = self._tables.find(Packet("", self._saved.links.table_of(link), far), packed)
        back, numbers = set(self._shapes_by_link[link.index]), self._tables.routes.shape_numbers
        routed = {
            host: row
            for host, row in zip(tried, rows.tolist(), strict=True)
            if row != lpm.MISS and numbers[row] in back
        }
        found: dict[int, tuple[bytes, ...]] = {}
        for run in runs:
            if hosts := tuple(takewhile(routed.__contains__, run)):
                found.setdefault(routed[hosts[0]], hosts)
        return list(found.values())[:_MOST_SOURCES]

    def _leading_out(self, inside: Inside) -> Traffic | None:
        """Return the traffic from there, if any packet of it has a route that leads out."""
        saved = self._saved
        marks = dict.fromkeys([0, *(rule.mark for rule in saved.rules[self._family.name])])
        for mark in [*marks][: _MOST_MARKS if saved.firewall else 1]:
            traffic = Traffic(self._tables, replace(inside, mark=mark))
            if len(traffic.destinations(1, 0)):
                return traffic
        return None

    def from_link(self, link: Link, is_named: bool) -> Traffic | None:
        """Return the traffic that comes in by a link. Only a named one may do without hosts."""
        insides = [
            Inside(link, hosts) for hosts in self._host_ranges(link, self._first_hosts(link))
        ]
        if is_named and not insides:
            far = self._family.parse(_FAR_SOURCES[self._family.name]).tobytes()
            routed = self._host_ranges(link, [far])
            insides = [Inside(link, routed[0] if routed else (far,), is_routed_back=bool(routed))]
        tried = list(insides)
        if self._saved.firewall.has_nat and (uplinks := self._uplinks - {link.index}):
            tried[:0] = [replace(inside, uplinks=uplinks) for inside in insides]
        if is_named:
            tried += [replace(inside, may_turn_back=True) for inside in insides]
        return next(filter(None, map(self._leading_out, tried)), None)

    def likely_insides(self, lost: set[str]) -> list[Link]:
        """Return the links that hosts may be behind, the likeliest first.

        An uplink is one only if no other link has a subnet, be that link up or down.
        """
        saved, links = self._saved, self._saved.links
        sizes, users = Counter[int](), Counter[int]()
        for shape, count in self._tables.routes.counted_shapes():
            if not shape.is_automatic:
                sizes[self._tables.vrf_of(shape)] += count
                paths = self._tables.paths_of(shape)
                users.update({path.link: count for path in paths if path.gateway})
        with_subnet = {
            address.link
            for address in saved.addresses
            if not address.scope and address.length < 8 * len(address.local)
        }
        behind_nat = {
            address.link
            for address in saved.addresses
            if len(address.local) == self._family.width and self._is_behind_nat(address.local)
        }

        def rank(link: Link) -> tuple[int, ...]:
            return (
                *(-sizes[links.table_of(link)], link.name in lost, link.index not in behind_nat),
                *(link.name in saved.firewall.nat_links, users[link.index]),
                -len(self._known_hosts[link.index]),
            )

        usable = [link for link in links.values() if self.forwards(link)]
        if with_subnet - self._uplinks - {LOOPBACK}:
            usable = [link for link in usable if link.index not in self._uplinks]
        with_hosts = (link for link in sorted(usable, key=rank) if self._first_hosts(link))
        found = list(islice(with_hosts, _MOST_LINKS))
        return sorted(found, key=lambda link: link.index in self._uplinks)


def traffic(saved: Snapshot, family: Family, iif: Link | None, lost: set[str]) -> Traffic | None:
    """Return the router's traffic of one family, or None if it forwards none."""
    sides = _Sides(saved, family)
    if iif:
        return sides.from_link(iif, is_named=True) if sides.forwards(iif) else None
    found = (sides.from_link(link, is_named=False) for link in sides.likely_insides(lost))
    return next(filter(None, found), None)
