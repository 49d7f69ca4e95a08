"""A way out: a link, a gateway and an encapsulation. Routes and next-hop objects both have them."""

import socket
import struct
from dataclasses import dataclass, field, replace

from kbench.linux import uapi
from kbench.linux.encode import attribute, nested, u8, u16
from kbench.network.links import Links
from kbench.snapshots import files
from kbench.snapshots.files import LeftOut, Words
from kbench.snapshots.links import named

MPLS, SEG6 = 1, 5  # types of encapsulation
# What iproute2 says of a route's state, which the lab's kernel works out again.
STATES = {"linkdown", "dead", "pervasive", "offload", "trap", "notify", "unresolved"}
STATES |= {"rt_offload", "rt_trap", "rt_offload_failed"}

_SEG6_MODES = {"inline": 0, "encap": 1, "l2encap": 2, "encap.red": 3, "l2encap.red": 4}


@dataclass(frozen=True)
class Path:
    link: int = 0
    gateway: bytes = b""
    weight: int = 1
    onlink: bool = False
    encap_type: int = 0
    encap: bytes = b""  # its attributes
    loss: str = field(default="", compare=False)  # what the lab's path goes without

    @property
    def flags(self) -> int:
        return uapi.RTNH_F_ONLINK if self.onlink else 0

    def encap_attributes(self, type_kind: int, kind: int) -> bytes:
        if not self.encap_type:
            return b""
        return u16(type_kind, self.encap_type) + nested(kind, self.encap)


def _mpls(words: Words) -> bytes:
    labels = [files.number(label, bits=20) << 12 for label in words.take().split("/")]
    labels[-1] |= 1 << 8  # the bottom of the stack
    ttl = u8(2, words.number(bits=8)) if words.accept("ttl") else b""
    return attribute(1, struct.pack(f"!{len(labels)}I", *labels)) + ttl


def _seg6(path: Path, words: Words) -> Path:
    if not words.accept("mode") or (mode := words.keyword()) not in _SEG6_MODES:
        raise LeftOut("that encapsulate in a mode of SRv6 that kbench does not know")
    if words.accept("tunsrc"):
        files.address(words.take(), socket.AF_INET6)
        path = replace(path, loss="own sources of SRv6 tunnels")
    if words.peek() == "lookup":
        raise LeftOut("that encapsulate in SRv6 by a table of their own")
    if not (words.accept("segs") and words.number(bits=7) and words.accept("[")):
        raise ValueError("its segments are not written as segs N [ ADDRESS... ]")
    segments = [files.address(word, socket.AF_INET6) for word in iter(words.take, "]")]
    if words.peek() == "hmac":
        raise LeftOut("that encapsulate in SRv6 with an HMAC")
    if not 0 < len(segments) < 128:
        raise ValueError("it must have 1 to 127 segments")
    last = len(segments) - 1
    header = struct.pack("=ixBBBB3x", _SEG6_MODES[mode], 2 * len(segments), 4, last, last)
    return replace(path, encap_type=SEG6, encap=attribute(1, header + b"".join(reversed(segments))))


def with_word(path: Path, word: str, words: Words, af: int, links: Links) -> Path | None:
    """Return the path with what `word` says of it, or None if that is no word of a path."""
    if word == "via":
        named_af = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}.get(words.peek())
        if named_af:
            words.take()
        return replace(path, gateway=files.address(words.take(), named_af or af))
    if word == "dev":
        return replace(path, link=named(links, words.take()).index)
    if word == "weight":
        return replace(path, weight=words.number(bits=16))
    if word == "encap":
        if (kind := words.keyword()) not in ("mpls", "seg6"):
            raise LeftOut(f"that encapsulate in {kind[:20]}")
        if kind == "seg6":
            return _seg6(path, words)
        return replace(path, encap_type=MPLS, encap=_mpls(words))
    if word == "onlink":
        return replace(path, onlink=True)
    return path if word in STATES else None
