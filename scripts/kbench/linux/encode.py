"""Encoding routing netlink messages. No other module knows how one is laid out.

A message is `message(type, header + attributes)`. Labs encode too, so this cannot use pyroute2.
"""

import socket
import struct
from collections.abc import Iterable

from kbench.linux import uapi

# A message's flags. None asks for an ACK, since a thousand of those overflow a socket's buffer.
# The kernel reports errors all the same.
REQUEST = uapi.NLM_F_REQUEST
CREATE = REQUEST | uapi.NLM_F_CREATE | uapi.NLM_F_EXCL
REPLACE = REQUEST | uapi.NLM_F_CREATE | uapi.NLM_F_REPLACE

# Offsets in a message, for code that changes many copies of one. The last is of routes only.
LENGTH_AT, FLAGS_AT, SEQUENCE_AT, BODY_AT, DST_LEN_AT = 0, 6, 8, 16, 17

_NLMSGHDR = struct.Struct("=IHHI4x")
_ACKNOWLEDGED_SEQUENCE = 255  # fixed, so that a job has the same bytes in every run


def message(kind: int, body: bytes, flags: int = CREATE, sequence: int = 0) -> bytes:
    return _NLMSGHDR.pack(BODY_AT + len(body), kind, flags, sequence) + body


def acknowledged(kind: int, body: bytes, flags: int = CREATE) -> bytes:
    """Return a message that the kernel answers even if it succeeds, as it does those of `ip`."""
    return message(kind, body, flags | uapi.NLM_F_ACK, _ACKNOWLEDGED_SEQUENCE)


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def nested(kind: int, attributes: bytes) -> bytes:
    return attribute(kind | uapi.NLA_F_NESTED, attributes)


def u8(kind: int, value: int) -> bytes:
    return attribute(kind, bytes([value]))


def u16(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=H", value))


def u32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=I", value))


def string(kind: int, text: str) -> bytes:
    return attribute(kind, text.encode() + b"\0")


def link_header(index: int = 0, flags: int = 0, changed: int = 0, af: int = 0) -> bytes:
    """Return a struct ifinfomsg. `changed` says which bits of `flags` are to be applied."""
    return struct.pack("=B3xiII", af, index, flags, changed)


# The attribute of a link that keeps it from getting an IPv6 link-local address.
NO_LINK_LOCAL = attribute(
    uapi.IFLA_AF_SPEC,
    attribute(socket.AF_INET6, u8(uapi.IFLA_INET6_ADDR_GEN_MODE, uapi.IN6_ADDR_GEN_MODE_NONE)),
)


def address_header(af: int, link: int, length: int, scope: int = 0) -> bytes:
    """Return a struct ifaddrmsg."""
    return struct.pack("=BBxBI", af, length, scope, link)


def lifetimes(seconds: int) -> bytes:
    """Return the attribute of an address that is preferred and valid for so long."""
    return attribute(uapi.IFA_CACHEINFO, struct.pack("=II8x", seconds, seconds))


def neighbour_header(af: int, link: int, state: int, flags: int) -> bytes:
    """Return a struct ndmsg."""
    return struct.pack("=B3xiHBx", af, link, state, flags)


def permanent_neighbour(af: int, link: int, address: bytes, mac: bytes) -> bytes:
    """Return the body of a neighbour. It is marked as a router, or IPv6 drops its exceptions."""
    header = neighbour_header(af, link, uapi.NUD_PERMANENT, uapi.NTF_ROUTER)
    return header + attribute(uapi.NDA_DST, address) + attribute(uapi.NDA_LLADDR, mac)


def route_header(
    af: int,
    *,
    dst_len: int = 0,
    src_len: int = 0,
    tos: int = 0,
    table: int = 0,
    protocol: int = 0,
    scope: int = 0,
    kind: int = 0,
    flags: int = 0,
) -> bytes:
    """Return a struct rtmsg. A table above 255 needs the attribute RTA_TABLE."""
    return struct.pack("=8BI", af, dst_len, src_len, tos, table, protocol, scope, kind, flags)


def route_path(link: int, attributes: bytes, flags: int = 0, weight: int = 1) -> bytes:
    """Return a struct rtnexthop with its attributes, which is one entry of RTA_MULTIPATH."""
    return struct.pack("=HBBi", 8 + len(attributes), flags, weight - 1, link) + attributes


def rule_header(
    af: int,
    *,
    dst_len: int = 0,
    src_len: int = 0,
    tos: int = 0,
    table: int = 0,
    action: int = 0,
    flags: int = 0,
) -> bytes:
    """Return a struct fib_rule_hdr. A table above 255 needs the attribute FRA_TABLE."""
    return struct.pack("=5B2xBI", af, dst_len, src_len, tos, table, action, flags)


def next_hop_header(af: int = socket.AF_UNSPEC, flags: int = 0) -> bytes:
    """Return a struct nhmsg."""
    return struct.pack("=B3xI", af, flags)


def next_hop(number: int, af: int, link: int, gateway: bytes, flags: int = 0) -> bytes:
    """Return the body of a next-hop object that leaves by a link. Its gateway may be empty."""
    body = next_hop_header(af, flags) + u32(uapi.NHA_ID, number) + u32(uapi.NHA_OIF, link)
    if gateway:
        body += attribute(uapi.NHA_GATEWAY, gateway)
    return body


def next_hop_group(number: int, members: Iterable[tuple[int, int]], buckets: int = 0) -> bytes:
    """Return the body of a group of ids with their weights. One with buckets is resilient."""
    entries = b"".join(struct.pack("=IB3x", member, weight - 1) for member, weight in members)
    body = next_hop_header() + u32(uapi.NHA_ID, number) + attribute(uapi.NHA_GROUP, entries)
    if buckets:
        body += u16(uapi.NHA_GROUP_TYPE, uapi.NEXTHOP_GRP_TYPE_RES)
        body += nested(uapi.NHA_RES_GROUP, u16(uapi.NHA_RES_GROUP_BUCKETS, buckets))
    return body
