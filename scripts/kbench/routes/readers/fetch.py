"""Table dumps from RIPE RIS and RouteViews."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kbench import ui
from kbench.errors import InputError, LabError
from kbench.host import download, paths
from kbench.routes.readers import read

# A dump takes a while to appear, so "current" is the last one due this long ago.
_PUBLISHING_DELAY = timedelta(hours=2)
# Early dumps were made at the usual interval, but not on the hour.
_LATEST_START = timedelta(hours=8)
_STAMP = re.compile(r"\d{8}\.\d{4}(?=\.\w+$)")
_REMEDY = "Check the collector and the date: RIS dumps every 8 hours, RouteViews every 2 (UTC)."
_USAGE = "Write ris or routeviews, then any :COLLECTOR and @DATE, as in ris:rrc01@2026-05-11T08:00."


@dataclass(frozen=True)
class _Service:
    site: str
    collector: str
    every_hours: int
    path: str
    first_collector: str  # for the years before `collector`
    since: int = 0


# From ris.ripe.net/docs/mrt and the layout of archive.routeviews.org.
_SERVICES = {
    "ris": _Service(
        "https://data.ris.ripe.net", "rrc00", 8, "{}/%Y.%m/bview.%Y%m%d.%H%M.gz", "rrc00"
    ),
    "routeviews": _Service(
        "https://archive.routeviews.org",
        "route-views4",  # it has both families, and the first only IPv4
        2,
        "{}/bgpdata/%Y.%m/RIBS/rib.%Y%m%d.%H%M.bz2",
        "route-views2",
        2009,
    ),
}


def _moment(text: str | None, service: _Service, now: datetime) -> datetime:
    if not text:
        due = now - _PUBLISHING_DELAY
        return due.replace(hour=due.hour - due.hour % service.every_hours, minute=0)
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise InputError(f"{text!r} is not a date as YYYY-MM-DD[THH:MM]", _USAGE) from None
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > now:
        raise InputError(f"{text} is in the future", "Times are UTC.")
    return moment


def locate(source: str, now: datetime) -> tuple[str, str]:
    """Return the dump's URL, and its name in the cache."""
    match = re.fullmatch(r"([a-z]+)(?::([a-z0-9][a-z0-9.-]*))?(?:@(.+))?", source.lower())
    if not match or match[1] not in _SERVICES:
        raise InputError(f"there is no source {source!r}", _USAGE)
    service = _SERVICES[match[1]]
    moment = _moment(match[3], service, now)
    usual = service.collector if moment.year >= service.since else service.first_collector
    collector = match[2] or usual
    path = moment.strftime(service.path).format(collector)
    site = os.environ.get(f"KBENCH_{match[1].upper()}_MIRROR", service.site).rstrip("/")
    # RouteViews keeps its first collector at the top of the archive.
    return f"{site}/{path.removeprefix('route-views2/')}", f"{collector}-{Path(path).name}"


def _next_in_index(url: str) -> str:
    """Return the time stamp of the dump that follows an absent one, from its month's index."""
    folder, _, name = url.rpartition("/")
    with paths.scratch() as scratch:
        download.fetch(f"{folder}/", scratch / "index", _REMEDY)
        index = (scratch / "index").read_text(errors="replace")
    kind, day, time, suffix = name.split(".")
    listed = sorted(set(re.findall(rf"\b{kind}\.(\d{{8}}\.\d{{4}})\.{suffix}\b", index)))
    asked = datetime.fromisoformat(f"{day}T{time}")
    moments = {datetime.fromisoformat(stamp.replace(".", "T")): stamp for stamp in listed}
    for moment, stamp in moments.items():
        if asked < moment < asked + _LATEST_START:
            return str(stamp)
    nearest = min(moments, key=lambda moment: abs(moment - asked), default=None)
    remedy = f"The nearest is @{nearest:%Y-%m-%dT%H:%M}." if nearest else _REMEDY
    raise LabError(f"{folder}/ lists no dump at {asked:%Y-%m-%dT%H:%M} or soon after", remedy)


def fetch(source: str) -> Path:
    """Fetch the dump of the time in `source`, or else the next one, and return its path."""
    now = datetime.now(UTC)
    url, name = locate(source, now)
    try:
        return _cached(url, name, now)
    except download.NotFound:
        stamp = _next_in_index(url)
    return _cached(_STAMP.sub(stamp, url), _STAMP.sub(stamp, name), now)


def _cached(url: str, name: str, now: datetime) -> Path:
    """Download a dump once. It is cached, with its origin, only if it reads as a whole table."""
    target = paths.cache("tables", name)
    if target.exists():
        ui.say(f"Already fetched: {url}")
        return target
    with paths.staged(target) as partial:
        download.fetch(url, partial, _REMEDY)
        table = read.table(str(partial), shown_as=url)
        with partial.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        counts = {family: len(routes) for family, routes in table.routes.items()}
        origin = {"url": url, "fetched": now.isoformat(timespec="seconds"), "sha256": sha256}
        with paths.staged(read.origin_file(target)) as record:
            record.write_text(json.dumps(origin | counts, indent=2) + "\n")
    ui.say(f"{counts['ipv4']:,} IPv4 and {counts['ipv6']:,} IPv6 prefixes")
    return target
