"""Recognise a route file by its content, and read all of it or refuse."""

import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from kbench import ui
from kbench.readers import (
    iproute,
    json_stream,
    json_tables,
    lists,
    mrt,
    routers,
    spreadsheet,
    stream,
)
from kbench.readers.collector import Collector, Table, Unreadable
from kbench.readers.lines import ADDRESS, FORMATS, Lines

_HEAD_BYTES = 128 << 10
_Reader = Callable[[Lines], None]


def _signature(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


# Signatures are sought, in this order, in the file's head put in lower case.
_REFUSED = [
    (
        _signature(r"^[ \t]*<(?:!doctype|html|head|body|\?xml|h1)"),
        "it is a web page or XML, probably a server's error page",
        "Check the URL, and download it again.",
    ),
    (
        _signature(r"^[ \t]*codes: [a-z] -|^gateway of last resort|is (?:variably )?subnetted"),
        "it is a router's `show ip route`, where a mask may come from a line above",
        "Save `show ip bgp` instead, or on FRR `show ip route json`.",
    ),
    (
        _signature(r"^[ \t]*destination +(?:gateway|next hop) +(?:genmask|flag)"),
        "it is the output of `route` or `netstat -r`",
        "Save `ip route` instead.",
    ),
    (
        _signature(r"^bgp routing table entry for"),
        "it is the detailed form of `show ip bgp`",
        "Save the plain form, or FRR's JSON.",
    ),
    (
        _signature(r"^type: (?:table_dump|bgp4mp)"),
        "it is bgpdump's long form",
        "Give the MRT file itself, or the output of `bgpdump -m`.",
    ),
]
_FORMATS: list[tuple[re.Pattern[str], str, _Reader]] = [
    (_signature(f"^{json_stream.START.pattern}"), "json", json_tables.read),
    (routers.BGPDUMP_SIGNATURE, "bgpdump", routers.read_bgpdump),
    (routers.BIRD_SIGNATURE, "bird", routers.read_bird),
    (routers.BGP_SIGNATURE, "show-ip-bgp", routers.read_show_ip_bgp),
    (iproute.SIGNATURE, "ip-route", iproute.read),
]
_LISTS = {
    "pyasn": _signature(rf"^; ip-asn32-dat|^{ADDRESS}/\d+\t\d+$"),
    "pfx2as": _signature(rf"^{ADDRESS}\t\d+\t\d"),
    "bgp.tools": _signature(rf"^{ADDRESS}/\d+ \d+$"),
}


def _text_format(head: str) -> tuple[str, _Reader]:
    for signature, cause, remedy in _REFUSED:
        if found := signature.search(head):
            raise Unreadable(cause, remedy, f"line {head.count(chr(10), 0, found.start()) + 1}")
    for signature, name, reader in _FORMATS:
        if signature.search(head):
            return name, reader
    if mark := spreadsheet.delimiter(head):
        return "csv", partial(spreadsheet.read, mark=mark)
    return next((name for name, sign in _LISTS.items() if sign.search(head)), "list"), lists.read


def _read(file: io.BufferedReader, found: Collector) -> None:
    head = file.peek(_HEAD_BYTES)
    if not head:
        raise Unreadable("it is empty", "Save or download it again.", "offset 0")
    if b"\0" not in head[:4096]:
        text = stream.decoded(io.BytesIO(head)).read()
        found.table.format, reader = _text_format(text.lower())
        reader(Lines(stream.decoded(file), found))
        holds = f"its first line is {text.strip().partition(chr(10))[0][:80]!r}"
    elif mrt.recognises(head):
        found.table.format = "mrt"
        mrt.read(file, found)
        holds = "it is MRT, with no unicast prefix"
    else:
        raise Unreadable(
            "it is neither MRT nor UTF-8 text",
            f"Save UTF-16 text as UTF-8 and a workbook as CSV, and unpack an archive; {FORMATS}.",
            "offset 0",
        )
    if not found.entries:
        raise Unreadable(f"it holds no route: {holds}", f"Check what was saved; {FORMATS}.")


def origin_file(path: Path) -> Path:
    """Where `kbench routes fetch` records what it fetched."""
    return path.with_name(f"{path.name}.origin.json")


def table(path: str, shown_as: str = "") -> Table:
    """Read a whole file; `-` is standard input. Warnings go to standard error as well."""
    found = Collector("stdin" if path == "-" else Path(path).name)
    with stream.opened(path, _HEAD_BYTES, shown_as) as file:
        _read(file, found)
        result = found.finish()
    if len(result.tables) > 1:
        names = list(result.tables)
        listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
        result.warnings.append(f"it holds several tables or VRFs, merged here into one: {listed}")
    for warning in result.warnings:
        ui.warn(f"{shown_as or path}: {warning}")
    with suppress(OSError, ValueError, LookupError, TypeError):  # most files have no such record
        result.origin = str(json.loads(origin_file(Path(path)).read_text())["url"])
    return result
