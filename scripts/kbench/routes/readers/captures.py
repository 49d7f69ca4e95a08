"""The destinations of the packets in a pcap or pcapng file."""

import io
import struct
from collections import Counter
from collections.abc import Iterator

import dpkt

from kbench.routes.readers.collector import Unreadable

_PCAP_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x4d\x3c\xb2\xa1")
_SECTION = b"\x0a\x0d\x0d\x0a"
_BYTE_ORDERS = {b"\x1a\x2b\x3c\x4d": ">", b"\x4d\x3c\x2b\x1a": "<"}
_INTERFACE, _SIMPLE_PACKET = 1, 3
_PACKETS = {6: "I8xI4x", 2: "H10xI4x"}  # enhanced and obsolete: the interface, and the length
# By link type: where the EtherType is, if there is one, and where the packet starts.
_LINKS = {
    1: (12, 14),  # Ethernet
    113: (14, 16),  # Linux "any"
    276: (0, 20),  # Linux "any", version 2
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((12, 101, 228, 229), (None, 0)),  # bare IP
}
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_IP_TYPES, _MPLS_TYPES = (b"\x08\x00", b"\x86\xdd"), (b"\x88\x47", b"\x88\x48")
_PPPOE, _PPP_IP = b"\x88\x64", (b"\x00\x21", b"\x00\x57")
_DESTINATION = {4: slice(16, 20), 6: slice(24, 40)}
_NOT_IP = "packets that are not IP"

_Frames = Iterator[tuple[int, bytes]]  # each with its link type


def recognises(head: bytes) -> bool:
    return head[:4] in (_SECTION, *_PCAP_MAGICS)


class _WholeReads:
    """A file that raises on a short read. dpkt would take a truncated packet for a whole one."""

    name = "capture"

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size) if 0 <= size <= 1 << 24 else None
        if data is None or 0 < len(data) < size:
            raise dpkt.NeedData("cut")
        return data


def _pcap(file: _WholeReads) -> _Frames:
    reader = dpkt.pcap.Reader(file)
    return ((reader.datalink(), frame) for _, frame in reader)


def _pcapng(file: _WholeReads) -> _Frames:
    """Yield the frames. dpkt's reader knows one interface, and skips Simple Packet Blocks."""
    order, links = "", list[int]()
    while block := file.read(12):
        if block[:4] == _SECTION:
            order, links = _BYTE_ORDERS[block[8:]], []
        kind, size = struct.unpack_from(f"{order}II", block)
        block += file.read(size - 12)
        if len(block) != size or block[4:8] != block[-4:]:
            raise dpkt.NeedData("cut")
        if kind == _INTERFACE:
            links.append(struct.unpack_from(f"{order}H", block, 8)[0])
        elif kind == _SIMPLE_PACKET:
            yield links[0], block[12:-4][: struct.unpack_from(f"{order}I", block, 8)[0]]
        elif kind in _PACKETS:
            interface, length = struct.unpack_from(order + _PACKETS[kind], block, 8)
            yield links[interface], block[28:-4][:length]


def _is_whole_ip(packet: bytes) -> bool:
    """Guess whether an MPLS payload is IP. A pseudowire's MAC address may start with 4 or 6."""
    if packet[:1] and packet[0] >> 4 == 6:
        return int.from_bytes(packet[4:6]) + 40 >= len(packet) - 4  # which may be a checksum
    return b"\x45" <= packet[:1] <= b"\x4f" and int.from_bytes(packet[2:4]) >= 20


def _packet(frame: bytes, type_at: int | None, start: int) -> bytes | str:
    """Return the IP packet in a frame, or else the reason for skipping the frame."""
    if type_at is None:
        return frame[start:]
    while (kind := frame[type_at : type_at + 2]) in _VLAN_TAGS:
        type_at, start = start + 2, start + 4
    if kind in _MPLS_TYPES:
        while frame[start + 2 : start + 3] and not frame[start + 2] & 1:  # the bottom label
            start += 4
        packet = frame[start + 4 :]
        return packet if _is_whole_ip(packet) else "MPLS packets whose payload is not IP"
    if kind == _PPPOE and frame[start + 6 : start + 8] in _PPP_IP:
        return frame[start + 8 :]
    return frame[start:] if kind in _IP_TYPES else _NOT_IP


def _destination(link: int, frame: bytes) -> bytes | str:
    if link not in _LINKS:
        cause = f"its link type, {link}, is not Ethernet, Linux cooked or bare IP"
        raise Unreadable(cause, "List the destinations with tshark -T fields -e ip.dst.")
    if isinstance(packet := _packet(frame, *_LINKS[link]), str):
        return packet
    field = _DESTINATION.get(packet[0] >> 4 if packet else 4)
    if field and len(packet) < field.stop:
        return "packets that were captured without their destination"
    return packet[field] if field else _NOT_IP


def destinations(file: io.BufferedReader, skipped: Counter[str]) -> Iterator[bytes]:
    frames = _pcapng if file.peek(4)[:4] == _SECTION else _pcap
    try:
        for link, frame in frames(_WholeReads(file)):
            if isinstance(destination := _destination(link, frame), str):
                skipped[destination] += 1
            else:
                yield destination
    except (dpkt.Error, LookupError, ValueError, struct.error) as error:
        remedy = "Capture again, or rewrite it with `editcap -F pcap`."
        raise Unreadable("the capture is cut short or damaged", remedy) from error
