"""Kernel tarballs and route tables, from a loopback server."""

import gzip
import hashlib
import io
import ipaddress
import json
import tarfile
from datetime import UTC, datetime

import pytest

from benchmarks import mrt_writer
from kbench.errors import InputError, LabError
from kbench.kernel import apt, kernel_org, sources
from kbench.routes.readers import fetch, read
from running import kbench, web_server

DUMP = gzip.compress(mrt_writer.peer_table() + mrt_writer.rib(ipaddress.ip_network("10.0.0.0/8")))
DUMP_PATH = "/rrc01/2020.03/bview.20200304.0800.gz"
SOURCE = "ris:rrc01@2020-03-04T08:00"


def _tarball():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:xz") as archive:
        for name in ("Kbuild", "Kconfig", "Makefile", "net/socket.c"):
            archive.addfile(tarfile.TarInfo(f"linux/{name}"))
    return buffer.getvalue()


def _files(cache):
    return [path.name for path in cache.rglob("*") if path.is_file() or path.name.startswith(".")]


def _release(content, listed):
    sums = f"-----BEGIN PGP\n{hashlib.sha256(listed).hexdigest()}  linux-6.12.5.tar.xz\n"
    return {"/v6.x/sha256sums.asc": sums.encode(), "/v6.x/linux-6.12.5.tar.xz": content}


def test_a_release_is_checked_unpacked_and_fetched_once(own_cache, monkeypatch):
    content = _tarball()
    with web_server(_release(content, content)) as url:
        monkeypatch.setenv("KBENCH_KERNEL_MIRROR", url)
        sources.resolve("6.12.5")
        with pytest.raises(InputError, match=r"does not list linux-6\.12\.tar\.xz"):
            sources.resolve("6.12.0")
    source = sources.resolve("6.12.5")
    source.lay_out([])
    assert (source.workspace.source / "net/socket.c").exists()


def test_a_wrong_checksum_leaves_nothing_in_the_cache(own_cache, monkeypatch):
    with web_server(_release(_tarball(), b"another")) as url:
        monkeypatch.setenv("KBENCH_KERNEL_MIRROR", url)
        done = kbench("run", "--engine", "uml", "--kernel", "6.12.5", status=3)
    assert "SHA-256" in done.stderr
    assert _files(own_cache) == []


def test_without_debian_the_default_is_held_to_its_pinned_checksum(own_cache, monkeypatch):
    monkeypatch.setattr(apt, "has_mirror", lambda: False)
    content = _tarball()
    with web_server({f"/v6.x/linux-{kernel_org.PINNED}.tar.xz": content}) as url:
        monkeypatch.setenv("KBENCH_KERNEL_MIRROR", url)
        with pytest.raises(LabError, match=f"not {kernel_org.PINNED_SHA256}"):
            sources.resolve("")
        monkeypatch.setattr(kernel_org, "PINNED_SHA256", hashlib.sha256(content).hexdigest())
        assert sources.resolve("").name == kernel_org.PINNED


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("ris", "data.ris.ripe.net/rrc00/2025.12/bview.20251231.1600.gz"),
        ("RIS:RRC06@2018-05-02", "data.ris.ripe.net/rrc06/2018.05/bview.20180502.0000.gz"),
        (
            "routeviews",
            "archive.routeviews.org/route-views4/bgpdata/2025.12/RIBS/rib.20251231.2200.bz2",
        ),
        (
            "routeviews@2005-03-01",
            "archive.routeviews.org/bgpdata/2005.03/RIBS/rib.20050301.0000.bz2",
        ),
        (
            "routeviews:route-views2",
            "archive.routeviews.org/bgpdata/2025.12/RIBS/rib.20251231.2200.bz2",
        ),
        (
            "routeviews:route-views6@2015-11-01T07:00+01:00",
            "archive.routeviews.org/route-views6/bgpdata/2015.11/RIBS/rib.20151101.0600.bz2",
        ),
    ],
)
def test_urls(source, url):
    assert fetch.locate(source, datetime(2026, 1, 1, 1, 30, tzinfo=UTC))[0] == f"https://{url}"


@pytest.mark.parametrize("source", ["caida", "ris:../x", "ris@03/04/2020", "ris@2999-01-01"])
def test_bad_sources(source):
    with pytest.raises(InputError):
        fetch.locate(source, datetime.now(UTC))


def test_a_table_is_fetched_through_a_redirect_with_its_origin(own_cache, monkeypatch):
    with web_server({DUMP_PATH: ("redirect", "/moved"), "/moved": DUMP}) as url:
        monkeypatch.setenv("KBENCH_RIS_MIRROR", url)
        path = kbench("routes", "fetch", SOURCE).stdout.strip()
    assert kbench("routes", "fetch", SOURCE).stdout.strip() == path
    assert path.rpartition("/")[2] in _files(own_cache)
    info = json.loads(kbench("routes", "info", path, "--json").stdout)
    assert (info["ipv4"], info["origin"]) == (1, url + DUMP_PATH)


@pytest.mark.parametrize(
    ("page", "status", "cause"),
    [
        (None, 3, "404"),
        (("cut", DUMP), 3, "cannot download"),
        (b"<html>Sorry</html>", 2, "web page"),
        (DUMP[:-9], 2, "cut short"),
    ],
    ids=["absent", "broken transfer", "error page", "cut on the server"],
)
def test_a_bad_transfer_leaves_nothing_in_the_cache(own_cache, monkeypatch, page, status, cause):
    with web_server({DUMP_PATH: page}) as url:
        monkeypatch.setenv("KBENCH_RIS_MIRROR", url)
        assert cause in kbench("routes", "fetch", SOURCE, status=status).stderr
    assert _files(own_cache) == []


def _month(folder, *names):
    index = "".join(f'<a href="{name}">{name}</a> 01-Apr-2005 00:00\n' for name in names)
    return {f"{folder}/": index.encode()} | {f"{folder}/{name}": DUMP for name in names}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("routeviews@2005-03-01", "route-views2-rib.20050301.0031.bz2"),
        ("routeviews@2005-03-01T02:00", "route-views2-rib.20050301.0232.bz2"),
        ("ris@2002-07-22T16:00", "rrc00-bview.20020722.2337.gz"),
    ],
)
def test_a_dump_that_is_not_on_the_hour_is_found_in_the_index(own_cache, monkeypatch, source, name):
    pages = _month("/bgpdata/2005.03/RIBS", "rib.20050301.0232.bz2", "rib.20050301.0031.bz2")
    pages |= _month("/rrc00/2002.07", "updates.20020722.1605.gz", "bview.20020722.2337.gz")
    with web_server(pages) as url:
        monkeypatch.setenv("KBENCH_ROUTEVIEWS_MIRROR", url)
        monkeypatch.setenv("KBENCH_RIS_MIRROR", url)
        path = fetch.fetch(source)
    assert path.name == name
    assert read.table(str(path)).origin.endswith(name.rpartition("-")[2])


def test_a_gap_in_the_archive_names_the_nearest_dump(own_cache, monkeypatch):
    pages = _month("/bgpdata/2005.03/RIBS", "rib.20050301.0031.bz2", "rib.20050312.0940.bz2")
    with web_server(pages) as url:
        monkeypatch.setenv("KBENCH_ROUTEVIEWS_MIRROR", url)
        done = kbench("routes", "fetch", "routeviews@2005-03-10", status=3)
    assert "The nearest is @2005-03-12T09:40." in done.stderr
    assert _files(own_cache) == []
