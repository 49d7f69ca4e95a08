"""Netlink messages that differ from each other in their shape, and so have no template."""

import struct

from kbench.network.netlink import CREATE

NESTED = 0x8000


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def u32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=I", value))


def u16(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("=H", value))


def message(kind: int, body: bytes, flags: int = CREATE) -> bytes:
    return struct.pack("=IHH8x", 16 + len(body), kind, flags) + body
