"""MRT table dumps (RFC 6396 and 8050). Only prefixes matter, so attributes are jumped over."""

import struct
from typing import IO

from kbench.routes.addresses import IPV4, IPV6
from kbench.routes.readers.collector import Collector, Unreadable

MAX_RECORD_BYTES = 16 << 20

_HEADER = struct.Struct(">4xHHI")  # type, subtype, length
_TABLE_DUMP, _TABLE_DUMP_V2, _BGP4MP, _BGP4MP_ET = 12, 13, 16, 17
_OTHER_TYPES = {11: "OSPFv2", 32: "ISIS", 33: "ISIS_ET", 48: "OSPFv3", 49: "OSPFv3_ET"}
_AFI = {1: IPV4, 2: IPV6}
# Subtypes of TABLE_DUMP_V2; 8 and above are their ADD-PATH twins.
_PEER_INDEX, _GEO_PEERS = 1, 7
_UNICAST = {2: IPV4, 4: IPV6, 8: IPV4, 10: IPV6}
_MULTICAST = (3, 5, 9, 11)
_GENERIC_NLRI_AT = {6: 7, 12: 11}  # after the sequence number, AFI, SAFI and any path id
_MIN_RIB_ENTRY = 8
_RIS_2000_SHORTFALL = 4  # RIS once left the view and sequence numbers out of a record's length

_AGAIN = "Download it again."
_A_DUMP = "Give a table dump, whose name starts with bview or rib."


def recognises(head: bytes) -> bool:
    known = (_TABLE_DUMP, _TABLE_DUMP_V2, _BGP4MP, _BGP4MP_ET, *_OTHER_TYPES)
    return len(head) >= 6 and int.from_bytes(head[4:6]) in known


def _damaged(what: str) -> Unreadable:
    return Unreadable(f"the MRT data is damaged: {what}", _AGAIN)


def _check_kind(kind: int, subtype: int) -> None:
    if kind in (_BGP4MP, _BGP4MP_ET) and subtype == 2:
        cause = "it holds BGP4MP_ENTRY records, a deprecated MRT type"
        raise Unreadable(cause, "Dump the table as TABLE_DUMP_V2 (OpenBGPD: dump table-v2).")
    if kind in (_BGP4MP, _BGP4MP_ET):
        raise Unreadable("it holds BGP updates (BGP4MP records), not a table", _A_DUMP)
    if kind in _OTHER_TYPES:
        raise Unreadable(f"it holds {_OTHER_TYPES[kind]} records, not a BGP table", _A_DUMP)
    if not 1 <= subtype <= {_TABLE_DUMP: 2, _TABLE_DUMP_V2: 12}.get(kind, 0):
        raise _damaged(f"no record has type {kind} and subtype {subtype}")


class _Reader:
    def __init__(self, file: IO[bytes], found: Collector) -> None:
        self._file = file
        self._found = found
        self.offset = 0
        self._peer_tables = 0
        self._view = b""

    def table_dump(self, subtype: int, body: bytes) -> None:
        family = _AFI[subtype]
        if body[:2] != self._view:
            self._view = body[:2]
            self._found.name_table(f"view {int.from_bytes(self._view)}")
        at = 4  # after the view and sequence numbers
        while at == 4 or at < len(body):
            # An entry has a prefix, its length, status, time, peer, AS, and the attributes' length.
            attributes = at + 10 + 2 * family.width
            if len(body) < attributes or body[at + family.width] > family.bits:
                raise _damaged("an entry of a TABLE_DUMP record holds no prefix")
            self._found.add(family, body[at : at + family.width + 1])
            at = attributes + int.from_bytes(body[attributes - 2 : attributes])
        if beyond := at - len(body):
            if beyond != _RIS_2000_SHORTFALL:
                raise _damaged("a TABLE_DUMP record's length does not fit its entries")
            if len(self._file.read(beyond)) < beyond:
                raise Unreadable("it is cut short, inside a record", _AGAIN)
            self.offset += beyond

    def table_dump_v2(self, subtype: int, body: bytes) -> None:
        family, at = _UNICAST.get(subtype), 4
        if subtype == _PEER_INDEX:
            return self._peer_index(body)
        if subtype in _GENERIC_NLRI_AT and body[6:7] == b"\1":
            family, at = _AFI.get(int.from_bytes(body[4:6])), _GENERIC_NLRI_AT[subtype]
        if not family:
            other = "peer locations" if subtype == _GEO_PEERS else "routes of another family"
            return self._found.skip("multicast routes" if subtype in _MULTICAST else other)
        if len(body) <= at or body[at] > family.bits:
            raise _damaged("a RIB record holds no prefix")
        end = at + 1 + (body[at] + 7) // 8
        entries = int.from_bytes(body[end : end + 2])
        spare = len(body) - end - 2
        if spare < entries * _MIN_RIB_ENTRY or (spare and not entries):
            raise _damaged("a RIB record's length does not fit its entries")
        if not entries:
            return self._found.skip("prefixes with no path")
        address = body[at + 1 : end].ljust(family.width, b"\0")
        return self._found.add(family, address + body[at : at + 1])

    def _peer_index(self, body: bytes) -> None:
        self._peer_tables += 1
        name = body[6 : 6 + int.from_bytes(body[4:6])].decode(errors="replace")
        if not name or name in self._found.table.tables:
            name = f"{name or 'peer table'} #{self._peer_tables}"
        self._found.name_table(name)


def read(file: IO[bytes], found: Collector) -> None:
    reader = _Reader(file, found)
    handlers = {_TABLE_DUMP: reader.table_dump, _TABLE_DUMP_V2: reader.table_dump_v2}
    checked = None
    try:
        while header := file.read(_HEADER.size):
            if len(header) < _HEADER.size:
                raise Unreadable("it is cut short, inside a record's header", _AGAIN)
            kind, subtype, length = _HEADER.unpack(header)
            if (kind, subtype) != checked:
                _check_kind(kind, subtype)
                checked = (kind, subtype)
            if length > MAX_RECORD_BYTES:
                raise _damaged(f"a record claims {length:,} bytes; the limit is 16 MiB")
            body = file.read(length)
            if len(body) < length:
                raise Unreadable("it is cut short, inside a record", _AGAIN)
            handlers[kind](subtype, body)
            reader.offset += _HEADER.size + length
    except Unreadable as error:
        error.where = error.where or f"offset {reader.offset}"
        raise
