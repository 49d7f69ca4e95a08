"""Destinations from real traffic: a list of addresses, or a pcap or pcapng capture."""

import io
import re
import socket
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import dpkt
import numpy as np

from kbench import ui
from kbench.errors import InputError
from kbench.readers import stream
from kbench.readers.collector import Collector, Unreadable
from kbench.readers.lines import Lines
from kbench.routes.addresses import FAMILIES, IPV4, IPV6, Bytes

MAX_ADDRESSES = 8_000_000

_PCAP_MAGICS = (0xA1B2C3D4, 0xD4C3B2A1, 0xA1B23C4D, 0x4D3CB2A1)
_PCAPNG_MAGIC = 0x0A0D0D0A
# By link type: where the EtherType is, if there is one, and where the packet starts.
_LINKS = {
    1: (12, 14),  # Ethernet
    113: (14, 16),  # Linux "any"
    276: (0, 20),  # Linux "any", version 2
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((12, 101, 228, 229), (None, 0)),  # bare IP
}
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_DESTINATION = {4: slice(16, 20), 6: slice(24, 40)}
_CAPTURE_AGAIN = "Capture again, or rewrite it with `editcap -F pcap`."


def _destination(frame: bytes, type_at: int | None, start: int) -> bytes | None:
    if type_at is not None:
        while frame[type_at : type_at + 2] in _VLAN_TAGS:
            type_at, start = start + 2, start + 4
        if frame[type_at : type_at + 2] not in _IP_TYPES:
            return None
    field = _DESTINATION.get(int.from_bytes(frame[start : start + 1]) >> 4)
    address = frame[start:][field] if field else b""
    return address if field and len(address) == field.stop - field.start else None


class _WholeReads:
    """dpkt would take the stump of a cut file for a last packet."""

    name = "capture"

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size) if 0 <= size <= 1 << 24 else None
        if data is None or 0 < len(data) < size:
            raise dpkt.NeedData("cut")
        return data


def _from_capture(file: io.BufferedReader, magic: int, skipped: Counter[str]) -> Iterator[bytes]:
    try:
        reader = (dpkt.pcapng if magic == _PCAPNG_MAGIC else dpkt.pcap).Reader(_WholeReads(file))
        if reader.datalink() not in _LINKS:
            cause = f"its link type, {reader.datalink()}, is not Ethernet, Linux cooked or bare IP"
            raise Unreadable(cause, "List the destinations with tshark -T fields -e ip.dst.")
        link = _LINKS[reader.datalink()]
        for _, frame in reader:
            if address := _destination(frame, *link):
                yield address
            else:
                skipped["packets with no IP destination"] += 1
    except (dpkt.Error, ValueError, struct.error) as error:
        raise Unreadable("the capture is cut short or damaged", _CAPTURE_AGAIN) from error


def _packed(word: str) -> bytes | None:
    try:
        return socket.inet_pton((IPV6 if ":" in word else IPV4).af, word)
    except (OSError, ValueError):
        return None


_LIKE_AN_ADDRESS = re.compile(r"\d\.\d+\.\d+\.\d|::|(?:\w+:){5}|^\d{1,3}\.[\d.]*$")
_SEPARATORS = str.maketrans(",;|\"'", "     ")


def _from_list(file: io.BufferedReader, found: Collector) -> Iterator[bytes]:
    lines = Lines(stream.decoded(file), found)
    for line in lines:
        words = line.partition("#")[0].translate(_SEPARATORS).split()
        addresses = list(filter(None, map(_packed, words)))
        if len(addresses) > 1:
            remedy = "Keep only the destination, one on each line."
            raise lines.refusal("the line holds more than one address", remedy)
        yield from addresses
        if words and not addresses:
            if _LIKE_AN_ADDRESS.search(" ".join(words)):
                remedy = "Write each address bare: no port, zone, length or brackets."
                raise lines.refusal("this looks like an address but is none", remedy)
            lines.pass_over(line)


def read(path: Path) -> dict[str, Bytes]:
    """Each family's destinations, in the file's order."""
    found = Collector(path.name)
    packed = {family.width: bytearray() for family in FAMILIES.values()}
    with stream.opened(str(path), 4096) as file:
        head = file.peek(4096)
        magic = int.from_bytes(head[:4])
        if magic in (_PCAPNG_MAGIC, *_PCAP_MAGICS):
            addresses = _from_capture(file, magic, found.table.skipped)
        elif b"\0" in head:
            raise Unreadable("it is neither a capture nor UTF-8 text", "Save UTF-16 as UTF-8.")
        else:
            addresses = _from_list(file, found)
        for count, address in enumerate(addresses):
            if count == MAX_ADDRESSES:
                cause = f"it has more than {MAX_ADDRESSES:,} destinations, which is the limit"
                raise Unreadable(cause, "Keep a part, with head or `editcap -c`.")
            packed[len(address)] += address
    if not any(packed.values()):
        raise InputError(f"{path}: it holds no address", "Give one a line, or a pcap or pcapng.")
    for reason, count in found.table.skipped.items():
        ui.say(f"{path}: skipped {count:,} {reason}")
    return {
        name: np.frombuffer(packed[family.width], np.uint8).reshape(-1, family.width)
        for name, family in FAMILIES.items()
    }
