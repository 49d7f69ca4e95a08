"""Arrays of addresses: one row of bytes each, in network order, for either family."""

import functools
import socket
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Family:
    name: Literal["ipv4", "ipv6"]
    af: socket.AddressFamily
    width: int  # bytes

    def __reduce__(self) -> str:
        """Pickle a family by its name in this module, since the code compares them with `is`."""
        return self.name.upper()

    @property
    def bits(self) -> int:
        return 8 * self.width

    @property
    def title(self) -> str:
        return self.name.replace("ip", "IP")

    def parse(self, text: str) -> Bytes:
        return np.frombuffer(socket.inet_pton(self.af, text), np.uint8)

    def texts(self, addresses: Bytes) -> list[str]:
        packed = np.ascontiguousarray(addresses).view(f"V{self.width}").ravel().tolist()
        return list(map(functools.partial(socket.inet_ntop, self.af), packed))

    def listing(self, addresses: Bytes) -> bytes:
        """Return one address on each line, far sooner than `texts` but with IPv6 written out."""
        form = b"%d." if self.width == 4 else b"%02x"
        spelled = np.array([form % byte for byte in range(256)], "S4").view(np.uint32)
        letters = spelled[addresses].view(np.uint8).reshape(len(addresses), self.width, 4)
        if self.width == 4:
            letters[:, -1][letters[:, -1] == ord(".")] = ord("\n")
        else:
            letters[:, 1::2, 2] = list(b":::::::\n")
        return bytes(letters[letters != 0])

    @functools.cached_property
    def masks(self) -> Bytes:
        """Return the netmask of each prefix length."""
        return np.packbits(np.arange(self.bits) < np.arange(self.bits + 1)[:, None], axis=1)


IPV4 = Family("ipv4", socket.AF_INET, 4)
IPV6 = Family("ipv6", socket.AF_INET6, 16)
FAMILIES: dict[str, Family] = {family.name: family for family in (IPV4, IPV6)}


def words(rows: Bytes) -> Words:
    """Return each row of up to 16 bytes as two big-endian words, padded on the right."""
    padded = np.zeros((len(rows), 16), np.uint8)
    padded[:, : rows.shape[1]] = rows
    return padded.view(">u8").astype(np.uint64)


def keys(rows: Bytes) -> NDArray[Any]:
    """Return one key for each row, which sorts as the row does."""
    if rows.shape[1] <= 8:
        return np.ascontiguousarray(words(rows)[:, 0])
    return np.ascontiguousarray(rows).view(f"S{rows.shape[1]}").ravel()


def covers(prefix: tuple[bytes, int], address: bytes) -> bool:
    """Return whether a prefix, as its address and its length, holds an address of its family."""
    start, length = prefix
    differing = int.from_bytes(start) ^ int.from_bytes(address)
    return not length or not differing >> (8 * len(start) - length)


def firsts(rows: Bytes) -> Indices:
    """Return the place at which each distinct row first stands, in order."""
    return np.sort(np.unique(keys(rows), return_index=True)[1])


def numbered(base: Bytes, numbers: NDArray[np.integer[Any]], length: int) -> Bytes:
    """Return the /`length` prefixes with these `numbers`, counted from the aligned `base`."""
    end = length // 8
    count = min(8, end)
    rows = np.tile(base, (len(numbers), 1))
    rows[:, end - count : end] |= (
        numbers.astype(">u8").view(np.uint8).reshape(-1, 8)[:, 8 - count :]
    )
    return rows
