"""Writes MRT records, for the benchmarks and the tests."""

import struct
from ipaddress import IPv4Network, IPv6Network

Network = IPv4Network | IPv6Network

# ORIGIN, an AS_PATH of four, NEXT_HOP, and four communities: about a real entry's size.
_ATTRIBUTES = b"".join(
    [
        b"\x40\x01\x01\x00",
        b"\x40\x02\x12\x02\x04" + struct.pack(">4I", 64496, 64497, 64498, 64499),
        b"\x40\x03\x04\xc0\x00\x02\x01",
        b"\xc0\x08\x10" + struct.pack(">8H", 64496, 1, 64496, 2, 64496, 3, 64496, 4),
    ]
)


def record(kind: int, subtype: int, body: bytes) -> bytes:
    return struct.pack(">IHHI", 1_500_000_000, kind, subtype, len(body)) + body


def peer_table(view: str = "", peers: int = 1) -> bytes:
    peer = b"\x02" + bytes([192, 0, 2, 1]) * 2 + struct.pack(">I", 64496)
    name = struct.pack(">H", len(view)) + view.encode()
    return record(13, 1, bytes([192, 0, 2, 9]) + name + struct.pack(">H", peers) + peer * peers)


def nlri(network: Network) -> bytes:
    length = network.prefixlen
    return bytes([length]) + network.network_address.packed[: (length + 7) // 8]


def entries(count: int, add_path: bool = False) -> bytes:
    path_id = b"\0\0\0\1" if add_path else b""
    entry = struct.pack(">HI", 0, 1) + path_id + struct.pack(">H", len(_ATTRIBUTES)) + _ATTRIBUTES
    return struct.pack(">H", count) + entry * count


def rib(network: Network, paths: int = 1, add_path: bool = False) -> bytes:
    """One TABLE_DUMP_V2 record."""
    subtype = 2 if network.version == 4 else 4
    if add_path:
        subtype += 6
    return record(13, subtype, bytes(4) + nlri(network) + entries(paths, add_path))


def table_dump(network: Network) -> bytes:
    """One record of the older TABLE_DUMP."""
    address = network.network_address.packed
    fields = bytes([network.prefixlen, 1]) + bytes(4) + bytes(len(address))
    origin = _ATTRIBUTES[:4]
    body = bytes(4) + address + fields + struct.pack(">HH", 64496, len(origin)) + origin
    return record(12, 1 if network.version == 4 else 2, body)
