"""Recognise a route file by its content, and read all of it or refuse."""

import io
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from kbench import ui
from kbench.host import paths
from kbench.routes.readers import (
    daemons,
    foreign,
    iproute,
    json_documents,
    json_tables,
    lists,
    mrt,
    show_route,
    spreadsheet,
    stream,
)
from kbench.routes.readers.collector import Collector, Table, UnknownLayout, Unreadable
from kbench.routes.readers.lines import ADDRESS, FORMATS, PREFIX, Lines, as_seen

_HEAD_BYTES = 128 << 10
_Reader = Callable[[Lines], None]
_GREP_PREFIXES = (
    r"grep -Eaio '([0-9]+(\.[0-9]+){3}|(\b[0-9a-f]{1,3}|[0-9a-f]{4}|:):[0-9a-f:.]*)"
    r"/[0-9]+(\.[0-9]+)*'"
)


def _signature(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


# Signatures are sought, in this order, in the file's head put in lower case. A heading says
# more than the look of one line does, so the formats with both come twice.
_FORMATS: list[tuple[re.Pattern[str], str, _Reader]] = [
    (_signature(f"^{json_documents.START.pattern}"), "json", json_tables.read),
    (daemons.BGPDUMP_SIGNATURE, "bgpdump", daemons.read_bgpdump),
    (daemons.BIRD_SIGNATURE, "bird", daemons.read_bird),
    (daemons.BIRD_STATIC_SIGNATURE, "bird-static", daemons.read_bird_static),
    (daemons.BGP_HEADING, "show-ip-bgp", daemons.read_show_ip_bgp),
    (show_route.HEADING, "show-route", show_route.read),
    (daemons.BGP_LINE, "show-ip-bgp", daemons.read_show_ip_bgp),
    (iproute.SIGNATURE, "ip-route", iproute.read),
    (show_route.LINE, "show-route", show_route.read),
]
_LISTS = {
    "pyasn": _signature(rf"^; ip-asn32-dat|^{ADDRESS}/\d+\t\d+$"),
    "pfx2as": _signature(rf"^{ADDRESS}\t\d+\t\d"),
    "bgp.tools": _signature(rf"^{ADDRESS}/\d+ \d+$"),
}


def _text_format(head: str) -> tuple[str, _Reader]:
    foreign.refuse(head)
    for signature, name, reader in _FORMATS:
        if signature.search(head):
            return name, reader
    if mark := spreadsheet.delimiter(head):
        return "csv", partial(spreadsheet.read, mark=mark)
    return next((name for name, sign in _LISTS.items() if sign.search(head)), "list"), lists.read


def _read_text(text: str, lines: Lines) -> None:
    """Read `lines` in the format that `text`, the head of the file, shows."""
    lines.found.table.format, reader = _text_format(text.lower())
    try:
        reader(lines)
        lines.check_footers()
        if not lines.found.entries:
            first = text.strip().partition("\n")[0][:80]
            cause = f"it holds no route: its first line is {first!r}"
            raise UnknownLayout(cause, f"Check what was saved; {FORMATS}.")
    except UnknownLayout as error:
        if PREFIX.search(text):
            error.remedy += (
                " This command prints each ADDRESS/LENGTH in the file, and no other route, "
                "as a list that kbench reads:"
            )
            error.extractor = _GREP_PREFIXES
        raise


def _read(file: io.BufferedReader, found: Collector) -> None:
    head = file.peek(_HEAD_BYTES)
    if not head:
        raise Unreadable("it is empty", "Save or download it again.", "offset 0")
    if b"\0" not in head[:4096]:
        text = as_seen(stream.decoded(io.BytesIO(head)).read())
        _read_text(text, Lines(stream.decoded(file), found))
    elif mrt.recognises(head):
        found.table.format = "mrt"
        mrt.read(file, found)
        if not found.entries:
            cause = "it holds no route: it is MRT, with no unicast prefix"
            raise Unreadable(cause, f"Check what was saved; {FORMATS}.")
    else:
        raise Unreadable(
            "it is neither MRT nor UTF-8 text",
            f"Save UTF-16 text as UTF-8 and a workbook as CSV, and unpack an archive; {FORMATS}.",
            "offset 0",
        )


def origin_file(path: Path) -> Path:
    """Return the file in which `kbench routes fetch` records where `path` came from."""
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
        result.origin = str(json.loads(origin_file(paths.typed(path)).read_text())["url"])
    return result
