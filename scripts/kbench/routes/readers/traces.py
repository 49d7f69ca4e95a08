"""Destinations from real traffic: a list of addresses, or a pcap or pcapng capture."""

import io
import re
import socket
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kbench import ui
from kbench.errors import InputError
from kbench.routes.addresses import FAMILIES, IPV4, IPV6, Bytes
from kbench.routes.readers import captures, stream
from kbench.routes.readers.collector import Collector, Unreadable
from kbench.routes.readers.lines import Lines

MAX_ADDRESSES = 8_000_000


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
    """Return each family's destinations, in the file's order."""
    found = Collector(path.name)
    packed = {family.width: bytearray() for family in FAMILIES.values()}
    with stream.opened(str(path), 4096) as file:
        head = file.peek(4096)
        if captures.recognises(head):
            addresses = captures.destinations(file, found.table.skipped)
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
