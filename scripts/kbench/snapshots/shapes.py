"""All of a route but its prefix. A million routes have few such shapes, and each is read once."""

import re
import socket
import struct
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

from kbench.linux import MAIN_TABLE, TABLES, encode, uapi
from kbench.linux.encode import attribute, u32
from kbench.network.links import Links
from kbench.routes.addresses import IPV6, Family
from kbench.snapshots import files, paths
from kbench.snapshots.files import Absent, LeftOut, Words
from kbench.snapshots.links import SCOPES
from kbench.snapshots.paths import Path

UNICAST, LOCAL, BLACKHOLE, THROW = 1, 2, 6, 9
TYPES = {"unicast": UNICAST, "local": LOCAL, "broadcast": 3, "anycast": 4, "multicast": 5}
TYPES |= {"blackhole": BLACKHOLE, "unreachable": 7, "prohibit": 8, "throw": THROW}
KERNEL, ADVERTISED = 2, 9
PROTOCOLS = {"unspec": 0, "redirect": 1, "kernel": KERNEL, "boot": 3, "static": 4, "ra": ADVERTISED}
PROTOCOLS |= {
    "zebra": 11,
    "bird": 12,
    "dhcp": 16,
    "babel": 42,
    "bgp": 186,
    "isis": 187,
    "ospf": 188,
}

_PREFERENCES = {"medium": 0, "high": 1, "low": 3}
# The words that set a number: its field, the names that it may have, and its bits.
_NUMBERS: dict[str, tuple[str, dict[str, int], int]] = {
    "table": ("table", TABLES, 32),
    "metric": ("metric", {}, 32),
    "proto": ("protocol", PROTOCOLS, 8),
    "scope": ("scope", SCOPES, 8),
    "tos": ("tos", {}, 8),
    "nhid": ("next_hop", {}, 32),
    "pref": ("preference", _PREFERENCES, 2),
}
_METRICS = {"mtu": 2, "advmss": 8, "hoplimit": 10}
_FOR_TCP = {"window", "rtt", "rttvar", "ssthresh", "cwnd", "reordering", "initcwnd", "features"}
_FOR_TCP |= {"rto_min", "initrwnd", "quickack", "congctl", "fastopen_no_cookie"}
_FEATURE = re.compile(r"ecn|tcp_usec_ts|0x[0-9a-f]+")
_LOSSES = dict.fromkeys(_FOR_TCP, "settings for TCP in routes")
_LOSSES |= dict.fromkeys(("realm", "realms"), "realms of routes")
_LOSSES |= {"expires": "lifetimes of routes", "ttl-propagate": "settings for MPLS in routes"}


@dataclass(frozen=True)
class Shape:
    type: int = UNICAST
    table: int = MAIN_TABLE
    metric: int = 0
    protocol: int = PROTOCOLS["boot"]
    scope: int = 0
    tos: int = 0
    preference: int = 0
    source: tuple[bytes, int] = (b"", 0)
    preferred_source: bytes = b""
    next_hop: int = 0
    paths: tuple[Path, ...] = ()
    metrics: tuple[tuple[int, int], ...] = ()
    losses: tuple[str, ...] = field(default=(), compare=False)  # what the lab's route goes without

    @property
    def is_automatic(self) -> bool:
        """Return whether the kernel makes the route by itself, for an address or a link."""
        return self.protocol == KERNEL and UNICAST < self.type < BLACKHOLE

    @property
    def is_direct(self) -> bool:
        is_inline = self.type == UNICAST and not self.next_hop
        return is_inline and not any(path.gateway or path.encap for path in self.paths)


def _paths(found: list[Path], links: Links) -> tuple[tuple[Path, ...], list[str]]:
    """Return the paths that a route can be given, and a loss for each other."""
    if not all(path.link for path in found):
        raise ValueError("it names no link with dev")
    if not all(0 < path.weight <= 256 for path in found):
        raise ValueError("a weight must be from 1 to 256")
    if not (kept := [path for path in found if links.by_index[path.link].is_up]):
        raise LeftOut("over a link that is down")
    lost = ["dead paths, over links that are down"] * (len(found) - len(kept))
    lost += [path.loss for path in kept if path.loss]
    return tuple(kept) if kept[1:] else (replace(kept[0], weight=1),), lost


def parse(kind: str, text: str, family: Family, links: Links, next_hops: Container[int]) -> Shape:
    """Read what stands before a route's prefix, and what follows it."""
    fields: dict[str, Any] = {"type": files.number(kind or "unicast", TYPES, 4)}
    words, found, metrics, losses = Words(text), [Path()], dict[int, int](), list[str]()
    while words:
        if path := paths.with_word(found[-1], word := words.keyword(), words, family.af, links):
            found[-1] = path
        elif word == "nexthop":
            found.append(Path())
        elif word in _NUMBERS:
            fields[_NUMBERS[word][0]] = words.number(*_NUMBERS[word][1:])
        elif word == "from":
            fields["source"] = files.prefix(words.take(), socket.AF_INET6)
        elif word == "src":
            fields["preferred_source"] = files.address(words.take(), family.af)
        elif word in _METRICS:
            if words.accept("lock"):
                metrics[1] = metrics.get(1, 0) | 1 << _METRICS[word]
            metrics[_METRICS[word]] = words.number()
        elif word in _LOSSES or word == "error":
            words.accept("lock")
            words.take()
            while word == "features" and _FEATURE.fullmatch(words.peek()):
                words.take()
            losses += [_LOSSES[word]] if word in _LOSSES else []
        else:
            raise ValueError(f"kbench does not know the word {word[:50]!r}")
    shape = Shape(**fields, metrics=tuple(sorted(metrics.items())))
    if shape.type not in TYPES.values():
        raise ValueError(f"there is no type of route {kind}")
    if family is IPV6 and not (shape.metric or shape.is_automatic):
        shape = replace(shape, metric=1024)
    if shape.next_hop and shape.next_hop not in next_hops:
        raise Absent(f"the snapshot has no next hop {shape.next_hop}")
    if shape.next_hop or shape.type >= BLACKHOLE:  # iproute2 also prints paths that are implied
        return replace(shape, losses=tuple(losses))
    kept, lost = _paths(found[1:] or found, links) if not shape.is_automatic else (tuple(found), [])
    return replace(shape, paths=kept, losses=(*losses, *lost))


def _gateway_and_encap(path: Path, family: Family) -> bytes:
    via = b""
    if len(path.gateway) == family.width:
        via = attribute(uapi.RTA_GATEWAY, path.gateway)
    elif path.gateway:
        via = attribute(uapi.RTA_VIA, struct.pack("=H", socket.AF_INET6) + path.gateway)
    return via + path.encap_attributes(uapi.RTA_ENCAP_TYPE, uapi.RTA_ENCAP)


def header(shape: Shape, family: Family, length: int) -> bytes:
    """Return the netlink header of a route with this shape and this length of prefix."""
    return encode.route_header(
        family.af,
        dst_len=length,
        src_len=shape.source[1],
        tos=shape.tos,
        protocol=shape.protocol,
        scope=shape.scope,
        kind=shape.type,
        flags=shape.paths[0].flags if len(shape.paths) == 1 else 0,
    )


def attributes(shape: Shape, family: Family) -> bytes:
    """Return all the netlink attributes of a route but its destination."""
    found = u32(uapi.RTA_TABLE, shape.table) + u32(uapi.RTA_PRIORITY, shape.metric)
    if len(shape.paths) == 1:
        found += u32(uapi.RTA_OIF, shape.paths[0].link) + _gateway_and_encap(shape.paths[0], family)
    elif shape.paths:
        entries = (
            encode.route_path(path.link, _gateway_and_encap(path, family), path.flags, path.weight)
            for path in shape.paths
        )
        found += attribute(uapi.RTA_MULTIPATH, b"".join(entries))
    if shape.source[0]:
        found += attribute(uapi.RTA_SRC, shape.source[0])
    if shape.preferred_source:
        found += attribute(uapi.RTA_PREFSRC, shape.preferred_source)
    if shape.preference:
        found += encode.u8(uapi.RTA_PREF, shape.preference)
    if shape.next_hop:
        found += u32(uapi.RTA_NH_ID, shape.next_hop)
    if shape.metrics:
        found += encode.nested(uapi.RTA_METRICS, b"".join(u32(*each) for each in shape.metrics))
    return found
