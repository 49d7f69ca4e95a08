"""What the kernel says of its routes and its memory."""

import functools
import os
import re
import time
from pathlib import Path

from kbench.linux import MAIN_TABLE, Wrong
from kbench.protocol import Memory

_THREAD = Path("/proc/thread-self")  # since 3.17; the worker has only one thread
_NET = (_THREAD if _THREAD.exists() else Path("/proc/self")) / "net"
_MAX_SIZE = Path("/proc/sys/net/ipv6/route/max_size")
_DROP = re.compile(r"^Ip.*(NoRoutes|Errors|Discards|Truncated|TooBig|Fails)|ReversePathFilter")
_HIDES_VMALLOC = re.compile(r"^VmallocUsed: +0 kB", re.MULTILINE)
_SLABS = Path("/sys/kernel/slab")
_TRIE_FIELDS = {
    "depth_avg": "Aver depth",
    "depth_max": "Max depth",
    "leaves": "Leaves",
    "prefixes": "Prefixes",
    "nodes": "Internal nodes",
    "pointers": "Pointers",
    "null_pointers": "Null ptrs",
    "size_kib": "Total size",
}
# The caches that hold routes, under all the names that they have had.
ROUTE_CACHES = {
    "ipv4": ("ip_fib_alias", "ip_fib_trie"),
    "ipv6": ("fib6_node", "fib6_nodes", "ip6_dst_cache"),
}


def trie_statistics(text: str, table: str = "Main") -> dict[str, str]:
    """Read one table of /proc/net/fib_triestat. A missing table gives an empty result."""
    section = text.partition(f"\n{table}:\n")[2]
    found = {key: re.search(rf"{name}:\s*([\d.]+)", section) for key, name in _TRIE_FIELDS.items()}
    return {key: match[1] for key, match in found.items() if match}


def _title(table: int) -> str:
    return "Main" if table == MAIN_TABLE else f"Id {table}"


def ipv4_shape(table: int) -> dict[str, str]:
    return trie_statistics((_NET / "fib_triestat").read_text(), _title(table))


def ipv4_trie(table: int) -> str:
    """Return one table's lines of /proc/net/fib_trie."""
    section = ("\n" + (_NET / "fib_trie").read_text()).partition(f"\n{_title(table)}:\n")[2]
    return re.split(r"^\S", section, maxsplit=1, flags=re.MULTILINE)[0]


def _ipv6_statistic(field: int) -> int:
    return int((_NET / "rt6_stats").read_text().split()[field], 16)


def route_count(family: str, table: int = MAIN_TABLE) -> int:
    """IPv6 counts all its tables together."""
    return int(ipv4_shape(table).get("prefixes", 0)) if family == "ipv4" else _ipv6_statistic(3)


def exception_count() -> int:
    return _ipv6_statistic(4)


def check_count(family: str, before: int, sent: int, table: int = MAIN_TABLE) -> None:
    if (added := route_count(family, table) - before) != sent:
        raise Wrong(f"the kernel holds {added:,} of the {sent:,} {family} routes that it should")


def ipv6_nodes() -> int:
    """Count the nodes of all the namespace's IPv6 tables."""
    return _ipv6_statistic(0)


def drops() -> str:
    """Return this namespace's counters of dropped packets that are not zero."""
    counters = []
    for name in ("snmp", "netstat"):
        lines = [line.split() for line in (_NET / name).read_text().splitlines()]
        for (group, *names), (_, *counts) in zip(lines[::2], lines[1::2], strict=False):
            counters += [(group[:-1] + n, count) for n, count in zip(names, counts, strict=False)]
    if (_NET / "snmp6").exists():
        counters += re.findall(r"(\w+)\s+(\d+)", (_NET / "snmp6").read_text())
    return ", ".join(f"{name} {n}" for name, n in counters if _DROP.search(name) and int(n))


def limited_entries() -> int:
    """Count the entries that IPv6's max_size limits."""
    return _ipv6_statistic(5)


def route_limit() -> int | None:
    return int(_MAX_SIZE.read_text()) if _MAX_SIZE.exists() else None


def lift_route_limit() -> None:
    """Before 6.3 it is 4,096. The setting belongs to this thread's namespace."""
    if _MAX_SIZE.exists():
        _MAX_SIZE.write_text(str(2**31 - 1))


def become_router(family: str) -> None:
    """Set a router's sysctls in this thread's namespace, whatever it inherited."""
    # An IPv6 host also looks a neighbour up on each hit.
    settings = {"all/forwarding": 1}
    if family == "ipv4":
        settings |= {"all/rp_filter": 0, "default/rp_filter": 0}
    else:
        lift_route_limit()
    for name, value in settings.items():
        Path("/proc/sys/net", family, "conf", name).write_text(str(value))


def _write_if_there(name: str, value: int) -> None:
    if (file := Path("/proc/sys/net/netfilter", name)).exists():
        file.write_text(str(value))


def make_room_for_flows() -> None:
    """Give conntrack, on the whole machine, a server's hash table and no limit that a lab meets."""
    _write_if_there("nf_conntrack_buckets", 1 << 18)
    _write_if_there("nf_conntrack_max", 1 << 30)


def keep_flows() -> None:
    """Keep this namespace's flows, or a packet's cost would depend on how long the lab waited."""
    for name in ("conntrack_udp_timeout", "conntrack_udp_timeout_stream", "flowtable_udp_timeout"):
        _write_if_there(f"nf_{name}", 86_400)


def tracked_flows() -> int:
    """Return how many flows conntrack holds in this namespace."""
    file = Path("/proc/sys/net/netfilter/nf_conntrack_count")
    return int(file.read_text()) if file.exists() else 0


def _merged(name: str) -> bool:
    aliases = _SLABS / name / "aliases"
    return aliases.exists() and int(aliases.read_text()) > 0


@functools.cache
def _slab_files() -> list[int]:
    """Open the slab files for good, since closing one leaves an object for some seconds."""
    caches = (
        [slab.path for slab in os.scandir(_SLABS) if not slab.is_symlink()]
        if _SLABS.exists()
        else []
    )
    shrinks = (os.open(f"{cache}/shrink", os.O_WRONLY) for cache in caches)
    return [os.open("/proc/slabinfo", os.O_RDONLY), *shrinks]


def _slabinfo() -> str:
    """SLUB counts the free objects that a CPU has set aside as live, until it is shrunk.

    A file's first use sets some aside again, so all are used twice.
    """
    if not Path("/proc/slabinfo").exists():
        return ""
    info, *shrinks = _slab_files()
    for _ in range(2):
        for shrink in shrinks:
            os.pwrite(shrink, b"1", 0)
        os.lseek(info, 0, os.SEEK_SET)
        text = b"".join(iter(lambda: os.read(info, 1 << 16), b""))
    return text.decode()


def allocations() -> dict[str, int]:
    """Return each slab cache's objects, and the KiB of the per-CPU and the vmalloc areas."""
    found = {fields[0]: int(fields[1]) for fields in map(str.split, _slabinfo().splitlines()[2:])}
    meminfo = Path("/proc/meminfo").read_text()
    areas = re.findall(r"^(Percpu|VmallocUsed): +(\d+) kB", meminfo, re.MULTILINE)
    return found | {name: int(kib) for name, kib in areas}


def missing() -> dict[str, str]:
    """Return what the kernel lacks, and why. A total without these two parts would look right."""
    meminfo = Path("/proc/meminfo").read_text()
    if "\nPercpu:" in meminfo and not _HIDES_VMALLOC.search(meminfo):
        return {}
    return {"memory": "/proc/meminfo gives both per-CPU and vmalloc memory only since 5.3"}


def memory(family: str) -> Memory:
    time.sleep(0.05)  # vfree() and per-CPU chunks are finished by workers
    slabs = {}
    for line in _slabinfo().splitlines()[2:]:
        fields = line.split()
        slab_bytes = int(fields[5]) * os.sysconf("SC_PAGE_SIZE")
        live_bytes = int(fields[1]) * slab_bytes // int(fields[4])
        slabs[fields[0]] = (live_bytes, int(fields[-2]) * slab_bytes)
    meminfo = re.findall(r"^(\w+): +(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    # MemFree leaves out the free pages that each CPU keeps at hand, tens of megabytes of them.
    at_hand = re.findall(r"^ +count: +(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)
    return {
        "slabs": slabs,
        "free_at_hand": sum(map(int, at_hand)) * os.sysconf("SC_PAGE_SIZE"),
        "merged": [name for name in ROUTE_CACHES[family] if _merged(name)],
        "meminfo": {name: int(kib) * 1024 for name, kib in meminfo},
    }


def route_slabs(family: str) -> int | None:
    """Read the routing slabs' sizes in bytes. A merged cache has no line of its own."""
    try:
        lines = map(str.split, Path("/proc/slabinfo").read_text().splitlines()[2:])
    except OSError:
        return None
    pages = [int(f[-2]) * int(f[5]) for f in lines if f[0] in ROUTE_CACHES[family]]
    whole = len(pages) == 2 and not any(map(_merged, ROUTE_CACHES[family]))
    return sum(pages) * os.sysconf("SC_PAGE_SIZE") if whole else None


def possible_cpus() -> int:
    """Per-CPU memory is set aside for each of these, online or not."""
    return int(re.findall(r"\d+", Path("/sys/devices/system/cpu/possible").read_text())[-1]) + 1
